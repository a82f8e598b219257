//go:build linux

package cli

import (
	"crypto/rand"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestNoSecretIsPrintedOrStored(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	inFile, passed, token := "f1"+rand.Text(), "a made-up phrase", "gh"+"p_"+rand.Text()+rand.Text()
	d.write(filepath.Join(d.dir, ".env"), "PORT=80\nAPI_KEY="+inFile+"\n")
	d.script(`cat .env; echo "$GIVEN"; . ./.env; echo "$API_KEY $GIVEN" > used`)
	cmd := d.command("run", "--json", "--no-snapshots", "--env", "GIVEN="+passed, "--attach", ".env", "--instructions", "Use "+inFile, "Why?")
	cmd.Stdin = strings.NewReader("it fails with " + token)
	out, err := cmd.CombinedOutput()
	all := string(out)
	for _, want := range []string{`PORT=80\nAPI_KEY=[masked:API_KEY]\n[masked:GIVEN]`, "it fails with [masked:github-token:"} {
		if err != nil || !strings.Contains(all, want) {
			t.Fatalf("%v, and no %q in %s", err, want, all)
		}
	}
	if got := d.read("used"); got != inFile+" "+passed+"\n" {
		t.Errorf("the command got %q", got)
	}

	d.write(filepath.Join(d.dir, "a.star"), "print(len(args[0]))")
	if printed, _ := d.exits(0, "script", "--no-snapshots", "a.star", token); printed != "56\n" {
		t.Errorf("the script printed %q", printed)
	}
	serve := d.command("mcp", "serve", "--no-snapshots")
	serve.Stdin = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_agent","arguments":{"prompt":"try ` + token + `"}}}
`)
	if out, err := serve.CombinedOutput(); err != nil || !strings.Contains(string(out), `"done"`) {
		t.Errorf("mcp serve: %v: %s", err, out)
	}

	_ = filepath.WalkDir(d.home, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		all += string(data)
		return nil
	})
	for _, secret := range []string{inFile, passed, token} {
		if strings.Contains(all, secret) {
			t.Errorf("%s was printed or stored", secret)
		}
	}
}

func TestAFailedChecksCommandIsMaskedForTheModel(t *testing.T) {
	t.Parallel()
	d, key := newDesk(t), "f1"+rand.Text()
	d.write(filepath.Join(d.dir, ".env"), "API_KEY="+key)
	d.script("true")
	out, _ := d.exits(1, "run", "--json", "--max-checks", "1", "--check", "KEY="+key+" false", "Go")
	var masked int
	for line := range strings.Lines(out) {
		if strings.HasPrefix(line, `{"type":"notice"`) || strings.HasPrefix(line, `{"type":"run_finished"`) {
			masked += min(1, strings.Count(line, "KEY=[masked:API_KEY] false"))
		}
	}
	if masked != 3 { // the situation, the failure and the outcome
		t.Error(out)
	}
}
