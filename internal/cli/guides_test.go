//go:build linux

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

// mock gives the desk a model that replies so.
func (d *desk) mock(replies ...mockllm.Reply) *mockllm.Server {
	server := mockllm.New(d.T, replies...)
	d.env = append(d.env, "BELAY_MODEL=compat/m", "BELAY_BASE_URL="+mockllm.Chat.BaseURL(server.Start()))
	return server
}

// fill makes files in the desk's folder. A text that starts with "-> " makes a link.
func (d *desk) fill(files map[string]string) {
	d.Helper()
	for name, text := range files {
		path := filepath.Join(d.dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, ok := strings.CutPrefix(text, "-> "); ok && err == nil {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(text), 0o600)
		}
		if err != nil {
			d.Fatal(err)
		}
	}
}

func (d *desk) gitInit() {
	d.Helper()
	if out, err := exec.Command(testenv.Program(d.T, "git"), "init", "-b", "trunk", d.dir).CombinedOutput(); err != nil {
		d.Fatalf("%v: %s", err, out)
	}
}

// counts checks how often each word is in a text.
func (d *desk) counts(text string, words map[string]int) {
	d.Helper()
	for word, want := range words {
		if got := strings.Count(text, word); got != want {
			d.Errorf("%q is there %d times, want %d, in:\n%.9000s", word, got, want, text)
		}
	}
}

func lastBody(server *mockllm.Server) string {
	requests := server.Requests()
	return string(requests[len(requests)-1].Body)
}

func reads(path string) mockllm.Reply { return mockllm.Use("read", `{"path": "`+path+`"}`) }

func TestGuidesComeFromTheRepositorysRootDown(t *testing.T) {
	for _, flags := range [][]string{nil, {"--branch"}} {
		d := newDesk(t)
		d.fill(map[string]string{"AGENTS.md": "beyond_rule"})
		d.dir += "/repo"
		d.gitInit()
		d.fill(map[string]string{
			"AGENTS.md": "root_rule", "CLAUDE.md": "shadowed_rule", "a/CLAUDE.md": "middle_rule", "a/b/AGENTS.md": "-> ../../../AGENTS.md",
			"a/b/c/AGENTS.md": "own_rule", "a/b/c/d/CLAUDE.md": "nested_rule", "a/b/c/d/f": "x", "other/AGENTS.md": "other_rule",
		})
		server := d.mock(reads("d/f"), mockllm.Say("done"))
		_, warned := d.exits(0, append([]string{"run", "--workspace", "a/b/c", "Go"}, flags...)...)
		d.counts(warned, map[string]int{"a/b/AGENTS.md is not used": 1})
		d.counts(lastBody(server), map[string]int{"nested_rule": 1, "shadowed_rule": 0, "other_rule": 0, "beyond_rule": 0})
		d.counts(server.Requests()[0].Instructions, map[string]int{"nested_rule": 0, "root_rule\n\nThe project's ../../CLAUDE.md": 1, "middle_rule\n\nThe project's AGENTS.md": 1, "own_rule": 1})
	}
}

func TestANestedGuideIsGivenOnceAndWhole(t *testing.T) {
	d := newDesk(t)
	d.fill(map[string]string{"a/AGENTS.md": strings.Repeat("long_rule é\n", 1000), "a/b/agents.md": "deep_rule", "a/b/f": "x", "c/AGENTS.md": "shell_rule"})
	both := reads("a/b/f")
	both.Calls = append(both.Calls, mockllm.Use("glob", `{"pattern": "f", "path": "a/b"}`).Calls...)
	server := d.mock(both, mockllm.Use("shell", `{"command": "true", "workdir": "c"}`), reads("a/b/f"), mockllm.Say("done"))
	d.exits(3, "run", "--session", "s", "--ask-tool", "shell", "Go")
	d.exits(0, "resume", "s", "--approve", "all")
	d.counts(lastBody(server), map[string]int{"long_rule é": 1000, "deep_rule": 1, "shell_rule": 1})
}

func TestANestedGuideComesAgainAfterACompaction(t *testing.T) {
	w := newChatWindow(t, 80, 24, reads("a/f"), mockllm.Say("first"), mockllm.Say("SUMMARY"), reads("a/f"), mockllm.Say("second"))
	w.fill(map[string]string{"a/AGENTS.md": "a_rule", "a/f": "x"})
	w.start("belay")
	w.say("One", "first")
	w.say("/compact", "Summarised")
	w.say("Two", "second")
	w.counts(lastBody(w.model), map[string]int{"a_rule": 1})
}

func TestGuidesLeakNothing(t *testing.T) {
	d := newDesk(t)
	d.fill(map[string]string{"outside": "leaked"})
	d.dir += "/repo"
	d.gitInit()
	d.fill(map[string]string{
		"private/notes": "leaked", ".env": "NAME=leaked\nAPI_TOKEN=zq81Lm0pXw7Rt5Vb", ".git/notes": "leaked", "denied/notes": "leaked",
		"AGENTS.md": "-> .env", "open/a/AGENTS.md": "-> ../../../outside", "open/b/AGENTS.md": "-> ../../private/notes", "open/c/AGENTS.md": "-> ../../.env",
		"open/d/AGENTS.md": "-> ../../.git/notes", "open/e/AGENTS.md": "-> ../../denied/notes",
		"open/f/AGENTS.md": "fine_rule" + strings.Repeat(" ", guideNoteSize-17) + "zq81Lm0pXw7Rt5Vb",
	})
	d.write(filepath.Join(d.home, "config.toml"), "[policy]\nread = ['open']")
	var all mockllm.Reply
	for _, name := range "abcdef" {
		all.Calls = append(all.Calls, reads("open/"+string(name)+"/missing").Calls...)
	}
	server := d.mock(all, mockllm.Say("done"))
	d.exits(0, "run", "--hide", "private", "Go")
	d.counts(lastBody(server), map[string]int{"leaked": 0, "zq81Lm0p": 0, "fine_rule": 1})
}
