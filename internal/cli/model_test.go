//go:build linux

package cli

import (
	"bytes"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/testing/mockllm"
)

func TestTheModelGetsThePromptTheGuideAndTheAttachments(t *testing.T) {
	d, server := newDesk(t), mockllm.New(t, mockllm.Say("no JSON"), mockllm.Say(`{"ok": true}`))
	d.env = append(d.env, "OPENAI_MODEL=m", "OPENAI_BASE_URL="+mockllm.Chat.BaseURL(server.Start()), "OPENAI_API_KEY=the-key")
	server.Key = "the-key"
	d.write(filepath.Join(d.dir, "agents.md"), "\xef\xbb\xbfUse tabs.\r\nAlways.\r\n")
	d.write(filepath.Join(d.dir, "notes.txt"), "the notes")
	d.write(filepath.Join(d.dir, "schema.json"), "\xef\xbb\xbf{\r\n\"required\": [\"ok\"]}")

	cmd := d.command("run", "--attach", "notes.txt", "--schema", "schema.json", "--language", "Welsh", "--instructions", "Be brief.", "Sum", "up")
	cmd.Stdin = strings.NewReader("the piped text\n")
	if out, err := cmd.Output(); err != nil || string(out) != `{"ok": true}`+"\n" {
		t.Fatalf("got %q, %v", out, err)
	}
	req := server.Requests()[0]
	sent := req.Instructions + req.Last().Text
	for _, want := range []string{"The workspace is " + d.dir, "no network", "Be brief.", "\n\nUse tabs.\nAlways.", "Sum up\n\nthe piped text", "the notes", "Reply in Welsh", `{"required":["ok"]}`} {
		if !strings.Contains(sent, want) {
			t.Errorf("%q is missing from:\n%s", want, sent)
		}
	}
}

func TestAKeyAppearsNowhere(t *testing.T) {
	const key = "sk-ant-the-very-secret-key"
	d, server := newDesk(t), mockllm.New(t,
		mockllm.Use("shell", `{"command":"env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'; echo end"}`),
		mockllm.Reply{Status: http.StatusUnauthorized, Text: "the key " + key + " has been revoked"})
	d.env = append(d.env, "ANTHROPIC_API_KEY="+key)
	flags := []string{"--model", "anthropic/m", "--base-url", server.Start()}
	stdout, stderr := d.exits(1, append([]string{"run", "--json", "--record", filepath.Join(d.home, "recording"), "Go"}, flags...)...)
	if result := d.events(stdout, belay.EventToolResult)[0].Result; !strings.Contains(result.Text, "PATH=") || !strings.Contains(stdout, "has been revoked") {
		t.Fatalf("the command or the error did not come through:\n%s", stdout)
	}
	diagnosis, _ := d.exits(0, append([]string{"doctor"}, flags...)...)
	everything := stdout + stderr + diagnosis + string(server.Requests()[1].Body)
	err := filepath.WalkDir(d.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			everything += string(data)
		}
		return err
	})
	if err != nil || strings.Contains(everything, key) {
		t.Errorf("the key was written somewhere, or the state was not read: %v", err)
	}
}

func TestTheVendorsVariablesAloneGiveARunAndReachNoCommand(t *testing.T) {
	for model, variables := range map[string]string{
		"anthropic/m":     "ANTHROPIC_BASE_URL=ORIGIN?key=hidden-query ANTHROPIC_AUTH_TOKEN=hidden-key",
		"openai/m":        "OPENAI_BASE_URL=ORIGIN/v1 OPENAI_API_KEY=hidden-key",
		"gemini/m":        "GOOGLE_GEMINI_BASE_URL=ORIGIN GOOGLE_API_KEY=hidden-key",
		"azure/m":         "AZURE_OPENAI_ENDPOINT=ORIGIN AZURE_OPENAI_API_KEY=hidden-key",
		"ollama/m":        "OLLAMA_HOST=ORIGIN OLLAMA_API_KEY=hidden-key",
		"bedrock/m":       "AWS_ENDPOINT_URL=ORIGIN AWS_REGION=us-east-1 AWS_ACCESS_KEY_ID=ID AWS_SECRET_ACCESS_KEY=hidden-secret AWS_SESSION_TOKEN=hidden-key AWS_EC2_METADATA_DISABLED=true",
		"vertex/claude-m": "ANTHROPIC_VERTEX_BASE_URL=ORIGIN GOOGLE_APPLICATION_CREDENTIALS=FILE GOOGLE_CLOUD_PROJECT=p",
	} {
		t.Run(model, func(t *testing.T) {
			d, server := newDesk(t), mockllm.New(t, mockllm.Use("shell", `{"command":"env; cat /proc/[0-9]*/environ | tr '\\0' '\\n'; echo end"}`),
				mockllm.Reply{Status: http.StatusForbidden, Text: "hidden-key has been revoked"})
			tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				_, _ = fmt.Fprint(w, `{"access_token":"hidden-key"}`)
			}))
			defer tokens.Close()
			file := filepath.Join(t.TempDir(), "google.json")
			d.write(file, fmt.Sprintf(`{"type":"authorized_user","refresh_token":"hidden-refresh","token_uri":%q}`, tokens.URL))
			d.env = append(d.env, strings.Fields(strings.NewReplacer("ORIGIN", server.Start(), "FILE", file).Replace(variables))...)

			stdout, stderr := d.exits(1, "run", "--json", "--model", model, "Go")
			requests := server.Requests()
			if len(requests) != 2 || !strings.Contains(fmt.Sprint(requests[0].Header), "hidden-key") || !strings.Contains(stdout, "PATH=") || !strings.Contains(stdout, "has been revoked") {
				t.Fatalf("the key, the command or the error did not come through:\n%s%s", stdout, stderr)
			}
			if all := stdout + stderr + string(requests[1].Body); strings.Contains(all, "hidden-") {
				t.Errorf("a secret is in:\n%s", all)
			}
		})
	}
}

func TestANamedProviderInAzuresShapeWithAKeyThatExpires(t *testing.T) {
	d, server := newDesk(t), mockllm.New(t, mockllm.Say("hello"))
	server.Key, server.ExpectRefusals = "key-2", true
	tls := httptest.NewTLSServer(server)
	defer tls.Close()
	ca, counter := filepath.Join(d.home, "ca.pem"), filepath.Join(d.home, "count")
	d.write(ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: tls.Certificate().Raw})))
	d.write(filepath.Join(d.home, "config.toml"), fmt.Sprintf(`
model = "work/gpt"
temperature = 0

[providers.work]
wire = "chat"
url = "%s/openai/v1"
query = { api-version = "2026-06-01" }
headers = { X-Team = "climbers" }
ca_file = %q
key_header = "api-key"
key_command = ["sh", "-c", "echo >>$0; echo key-$(wc -l <$0)", %q]
extra_body = { top_p = 0.5 }

[models."work/gpt"]
prices = { input = 0, output = 1_000_000 }
`, tls.URL, ca, counter))

	stdout, _ := d.exits(0, "run", "--json", "--max-cost", "100", "Hi")
	if o := d.events(stdout, belay.EventRunFinished)[0].Outcome; o.Text != "hello" || o.Usage.Cost != mockllm.OutputTokens {
		t.Errorf("got %#v", o)
	}
	req := server.Requests()[1]
	got := fmt.Sprint(req.URL, " ", req.Header.Get("X-Team"), " ", req.Header.Get("Api-Key"))
	if got != "/openai/v1/chat/completions?api-version=2026-06-01 climbers key-2" ||
		!strings.Contains(string(req.Body), `"top_p":0.5`) || !strings.Contains(string(req.Body), `"temperature":0`) {
		t.Errorf("got %s with %s", got, req.Body)
	}
}

func TestStdoutHasOnlyTheAnswerWhateverWasRetried(t *testing.T) {
	first := mockllm.Use("glob", `{"pattern":"*"}`)
	first.Text = "Let me look."
	d, server := newDesk(t), mockllm.New(t, first, mockllm.Reply{Text: "a cut ans", End: mockllm.EOF}, mockllm.Say("the answer"))
	stdout, stderr := d.exits(0, "run", "--model", "compat/m", "--base-url", mockllm.Chat.BaseURL(server.Start()), "Go")
	if stdout != "the answer\n" || !strings.Contains(stderr, "Let me look.") || !strings.Contains(stderr, "Trying again in") {
		t.Errorf("got %q on stdout, and on stderr:\n%s", stdout, stderr)
	}
}

// The vendors' variables name a server of the test's too, so that a mistake reaches no vendor.
func TestABaseURLStaysWithItsProvider(t *testing.T) {
	const toGateway = "--model openai/a --base-url GATEWAY --fallback openai/b"
	for name, c := range map[string]struct {
		config   string
		commands []string // of which only the last succeeds
	}{
		"a file's":      {"model = 'openai/a'\nbase_url = 'GATEWAY'", []string{"run --model anthropic/c --fallback openai/b Go"}},
		"a resume's":    {"", []string{"run --session s " + toGateway + " Go", "resume s --model anthropic/c"}},
		"a bare flag's": {"model = 'openai/a'", []string{"run --session s --base-url GATEWAY Go", "resume s --model anthropic/c --fallback openai/b"}},
		"a script's":    {"", []string{"script --model OpenAI/a --base-url GATEWAY s.star"}},
	} {
		t.Run(name, func(t *testing.T) {
			d, vendor, gateway := newDesk(t), mockllm.New(t), mockllm.New(t)
			var up atomic.Bool
			vendor.Respond = func(*mockllm.Request) mockllm.Reply { return mockllm.Reply{Status: http.StatusPaymentRequired} }
			gateway.Respond = func(r *mockllm.Request) mockllm.Reply {
				if !up.Load() {
					return vendor.Respond(r)
				}
				if bytes.Contains(r.Body, []byte(`"finish"`)) {
					return mockllm.Use("finish", `{"kind":"pass"}`)
				}
				return mockllm.Say("ok")
			}
			origin, fill := vendor.Start(), strings.NewReplacer("GATEWAY", gateway.Start()+"/v1").Replace
			d.env = append(d.env, "OPENAI_BASE_URL="+origin+"/v1", "OPENAI_API_KEY=gateway-key", "ANTHROPIC_BASE_URL="+origin, "ANTHROPIC_API_KEY=vendor-key")
			d.write(filepath.Join(d.home, "config.toml"), fill(c.config))
			d.write(filepath.Join(d.dir, "s.star"), "def f():\n    \"\"\"natural\n    Go.\n    \"\"\"\nscope(f, model = 'openai/b')\n")
			for i, command := range c.commands {
				code := 1
				if i == len(c.commands)-1 {
					code = 0
					up.Store(true)
				}
				d.exits(code, strings.Fields(fill(command))...)
			}
			for key, server := range map[string]*mockllm.Server{"gateway-key": vendor, "vendor-key": gateway} {
				for _, r := range server.Requests() {
					if strings.Contains(fmt.Sprint(r.Header), key) {
						t.Errorf("%s went to the other server", key)
					}
				}
			}
		})
	}
}

func TestTheChatsOtherModelLeavesAFallbackAtItsGateway(t *testing.T) {
	const gateway = "http://127.0.0.1:1/v1"
	for url, want := range map[string]string{gateway: "", gateway + "?key=secret": "was not stored"} {
		o := options{process: process{env: config.Env{"BELAY_HOME=" + t.TempDir()}}}
		o.Workspace, o.Flags = t.TempDir(), []config.Value{{Name: "model", Text: "compat/a"}, {Name: "base-url", Text: url}, {Name: "fallback", Text: "compat/b"}}
		open := func(o options) (*config.Settings, error) {
			s, err := o.settings()
			if err == nil {
				_, err = s.Models() // compat/ has no server of its own
			}
			return s, err
		}
		changed := withModel(o, "ollama/c")
		s, err := open(changed)
		if err != nil {
			t.Fatal(err)
		}
		stored, resumed := changed.caller(t.Context(), nil, s).Metadata, options{process: o.process}
		resumed.Workspace = o.Workspace
		_ = json.Unmarshal([]byte(stored["flags"]), &resumed.Remembered)
		_ = json.Unmarshal([]byte(stored["servers"]), &resumed.Servers)
		s, err = open(resumed)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) || s.BaseURL != "" || strings.Contains(fmt.Sprint(stored), "secret") {
			t.Errorf("%v was resumed with %q, %v", stored, s.BaseURL, err)
		}
	}
}
