//go:build linux

package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/llamatest"
)

func TestRunAgainstLlamaServer(t *testing.T) {
	origin := llamatest.Start(t, 16384, "write", `{"path":"note.txt","content":"from llama"}`)
	for prefix, baseURL := range map[string]string{"llamacpp": origin + "/v1", "openai": origin + "/v1", "anthropic": origin} {
		t.Run(prefix, func(t *testing.T) {
			home, workspace := t.TempDir(), t.TempDir()
			// The model starts no process, and the sandbox has tests of its own.
			cmd := exec.Command(binary, "run", "--json", "--sandbox", "off", "--workspace", workspace,
				"--model", prefix+"/tiny", "--base-url", baseURL, "Write a note.")
			cmd.Env = []string{"HOME=" + home, "BELAY_HOME=" + filepath.Join(home, "belay"), "OPENAI_API_KEY=unused", "ANTHROPIC_API_KEY=unused"}
			var stderr bytes.Buffer
			cmd.Stderr = &stderr
			stdout, err := cmd.Output()
			if err != nil {
				t.Fatalf("belay run: %v\n%s%s", err, stdout, &stderr)
			}

			var got []string
			for line := range bytes.Lines(stdout) {
				var e belay.Event
				if err := json.Unmarshal(line, &e); err != nil {
					t.Fatalf("%v in %s", err, line)
				}
				switch e.Type {
				case belay.EventAttemptFailed:
					got = append(got, e.Attempt.Reason)
				case belay.EventToolResult:
					got = append(got, e.Call.Name, string(e.Result.Code))
				case belay.EventRunFinished:
					got = append(got, string(e.Outcome.Status), e.Outcome.Text)
				}
			}
			if want := []string{"write", "ok", "success", llamatest.Answer}; !slices.Equal(got, want) {
				t.Errorf("got %q, want %q", got, want)
			}
			if note, err := os.ReadFile(filepath.Join(workspace, "note.txt")); string(note) != "from llama" {
				t.Errorf("the note is %q, %v", note, err)
			}
		})
	}
}

// The task alone is over the server's default length of 4,096 tokens, each of which is a byte.
func TestRunAgainstOllama(t *testing.T) {
	d, task := newDesk(t), strings.Repeat("Write a note. ", 350)
	d.env = append(d.env, "OLLAMA_HOST="+strings.TrimPrefix(llamatest.StartOllama(t), "http://"))
	d.write(filepath.Join(d.home, "config.toml"), fmt.Sprintf(`[providers.ollama]
extra_body = { format = { enum = [{ name = "write", arguments = { path = "note.txt", content = "from Ollama" } }, %q] } }`, llamatest.Answer))

	stdout, _ := d.exits(0, "run", "--json", "--model", "ollama/tiny", task)
	if note, err := os.ReadFile(filepath.Join(d.dir, "note.txt")); string(note) != "from Ollama" {
		t.Errorf("the note is %q, %v", note, err)
	}
	if used := d.events(stdout, belay.EventRunFinished)[0].Outcome.Usage; used.InputTokens < 2*len(task) {
		t.Errorf("two requests read only %d tokens:\n%s", used.InputTokens, stdout)
	}

	stdout, _ = d.exits(1, "run", "--json", "--model", "ollama/tiny", "--context-window", "4096", task)
	if !strings.Contains(stdout, string(belay.ContextOverflow)) {
		t.Errorf("a task that cannot fit should overflow:\n%s", stdout)
	}
}
