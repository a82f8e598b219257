package workspace_test

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

func madeUp() string { return "Z9" + rand.Text() }

func TestNoToolShowsASecret(t *testing.T) {
	key, deep, passed, line, token := madeUp(), madeUp(), madeUp(), madeUp()+madeUp(), madeUp()+madeUp()
	dir := folder(t, files{
		".gitignore": ".env*\nlocal/\n", ".env": "PORT=80\nAPI_KEY=" + key + "\n", "local/a/b/.env.production": "DEEP_TOKEN=" + deep,
		"certs/tls.key": "-----BEGIN " + "PRIVATE KEY-----\n" + line + "\n-----END " + "PRIVATE KEY-----\n",
		"wide.txt":      "x" + strings.Repeat(" ", 285) + key, "wider.txt": strings.Repeat(" ", 30<<10-14) + key, "notes.txt": "gh" + "p_" + token,
	})
	r := start(t, workspace.Config{Dir: dir, Sandbox: sandbox.Config{Tier: sandbox.Off, Env: []string{"PASSED=" + passed, "PORT=80"}}})
	r.call("read", args{"path": ".env"}).says("PORT=80\nAPI_KEY=[masked:API_KEY]\n")
	r.call("read", args{"path": "certs/tls.key", "offset": 2, "limit": 1}).ok("[masked:")
	r.call("read", args{"path": "wider.txt"}).without(key[:8])
	r.call("grep", grep(".")).ok("[masked:github-token:").without(key[:8]).without(line[:8])
	r.call("grep", grep(`\[masked:API_KEY]`)).ok("wide.txt", "stands for a secret")
	r.call("edit", edit("wide.txt", "x  y", "z")).is(belay.CodeToolError).without(key[:8])
	r.sh(`. ./.env; echo $PORT ${#API_KEY} $API_KEY $PASSED ${#PASSED}; cut -d= -f2 local/a/b/.env.*`).ok("80 28 [masked:API_KEY] [masked:PASSED] 28\n[masked:DEEP_TOKEN]")
	r.sh(`echo "NEW_SECRET=$(echo $PASSED | tr Z9 Y8)" > local/.env; cut -d= -f2 local/.env`).ok("[masked:NEW_SECRET]")

	r.call("shell", args{"background": true, "command": `printf 'is %s' "${PASSED:0:12}"; touch half; until [ -e go ]; do sleep 0.01; done; echo "${PASSED:12}"`}).without(passed[:8])
	r.sh("until [ -e half ]; do sleep 0.01; done").ok()
	r.call("job", args{"id": 1}).without(passed[:8])
	r.sh("touch go").ok()
	r.call("job", args{"id": 1, "wait_sec": 60}).ok("[masked:PASSED]")

	long := r.sh(`seq 20000; echo $PASSED; seq 20000`)
	kept := r.call("shell", makes("cat .env > report.txt", "report.txt")).ok()
	for _, sum := range []string{long.Full.SHA256, kept.Artifacts[0].SHA256} {
		blob, err := r.session.Open(t.Context(), sum)
		must(t, err)
		data, _ := io.ReadAll(blob)
		blob.Close()
		if text := string(data); !strings.Contains(text, "[masked:") || strings.Contains(text, key) || strings.Contains(text, passed) {
			t.Errorf("a blob holds %.100q", text)
		}
	}
	r.call("shell", makes(`(head -c 9 /dev/zero; cat .env) > packed.bin`, "packed.bin")).is(belay.CodeArtifactError, "holds a secret")
}

func TestSecretsInAllowedPathsAreMasked(t *testing.T) {
	dir := folder(t, files{
		"../api/deep/.env": "DB_PASSWORD=hunter2hunter2\n", "../out/.env": "TOKEN=letmein4242\n", "../prod.env": "API_KEY=opensesame99\n",
	})
	r := start(t, workspace.Config{Dir: dir, Sandbox: sandbox.Config{Tier: sandbox.Off, Read: []string{"../api", "../prod.env"}, Write: []string{"../out"}}})
	r.sh("cat ../api/deep/.env ../out/.env ../prod.env").ok("[masked:DB_PASSWORD]", "[masked:TOKEN]", "[masked:API_KEY]")
	r.sh("echo NEW_SECRET=$((1234567 * 7654321))x >>../out/.env; cat ../out/.env").ok("[masked:NEW_SECRET]")
}

func TestAMaskCannotDestroyItsValue(t *testing.T) {
	a, b := madeUp(), madeUp()
	r := open(t, files{".env": "KEY=" + a + "\r\n# KEY=" + b + "\r\n"})
	shown := r.call("read", args{"path": ".env"}).says("KEY=[masked:KEY]\n# KEY=[masked:KEY#2]\n").Text
	r.call("write", args{"path": ".env", "content": "PORT=80\n" + shown}).ok()
	r.call("edit", edit(".env", "\nKEY=[masked:KEY]", "\nNEW_KEY='[masked:KEY]'")).ok()
	r.call("edit", edit(".env", "[masked:KEY#", "x")).is(belay.CodeToolError, "part of a mask")
	r.call("write", args{"path": ".env", "content": "KEY=[masked:OTHER]"}).is(belay.CodeToolError, "does not hold")
	r.sh("echo 'KEY=[masked:KEY]' > .env").is(belay.CodeArgumentError, "is a mask")
	r.holds(".env", "PORT=80\r\nNEW_KEY='"+a+"'\r\n# KEY="+b+"\r\n")
	r.call("write", args{"path": "public.js", "content": "[masked:KEY]"}).is(belay.CodeToolError, "does not hold")
	r.lacks("public.js")
}

func TestInputAndPreviewsAreMasked(t *testing.T) {
	key, foreign := madeUp(), madeUp()
	tools, err := workspace.Tools(workspace.Config{Dir: folder(t, files{".env": "KEY=" + key + "\nPORT=80\n"}), Sandbox: sandbox.Config{Tier: sandbox.Off}})
	must(t, err)
	for _, tool := range tools {
		tool.Ask = "to see the preview"
	}
	model := make(puppet, 1)
	model <- []belay.ToolCall{{Name: "edit", Args: encode(edit(".env", "80", "81"))}}
	agent, err := belay.New(belay.Config{Model: model, Tools: tools, Instructions: "Use " + key})
	must(t, err)
	session := agent.Session("test")
	var log strings.Builder
	for event := range session.Send(t.Context(), belay.Input{Text: "why " + key, Attachments: []belay.Attachment{{Name: "other.env", Data: []byte("TOKEN=" + foreign)}}}) {
		must(t, json.NewEncoder(&log).Encode(event))
		if event.Message != nil && len(event.Message.Attachments) > 0 {
			blob, err := session.Open(t.Context(), event.Message.Attachments[0].SHA256)
			must(t, err)
			_, _ = io.Copy(&log, blob)
			blob.Close()
		}
	}
	for _, want := range []string{"why [masked:KEY]", " KEY=[masked:KEY]", "TOKEN=[masked:TOKEN]"} {
		if !strings.Contains(log.String(), want) || strings.Contains(log.String(), key) {
			t.Fatalf("want %q and no secret in %s", want, &log)
		}
	}
}
