//go:build linux

package cli

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

func TestApprovalsOnATerminal(t *testing.T) {
	d, program, socket := newDesk(t), testenv.Program(t, "tmux"), filepath.Join(t.TempDir(), "tmux")
	d.script("touch one # \x1b[2K\rharmless", "touch two", "touch three", "touch four", "touch five")
	tmux := func(args ...string) string {
		cmd := exec.Command(program, append([]string{"-u", "-S", socket}, args...)...)
		cmd.Dir, cmd.Env = d.dir, d.env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("tmux %s: %v: %s", args[0], err, out)
		}
		return string(out)
	}
	tmux("new-session", "-d", "-x", "120", "-y", "60", "echo Go | "+binary+` run --session s --ask-tool shell; echo "exit code $?"; cat`)
	defer tmux("kill-server")
	var screen string
	shows := func(text string, times int) {
		eventually(t, text, func() bool { screen = tmux("capture-pane", "-p"); return strings.Count(screen, text) >= times })
	}
	// The second "y" is typed ahead, and must not approve the call after.
	for i, keys := range []string{"a bad idea\r", "n not that one\r", "y\ry\r", "", "a\r"} {
		shows("l: later >", i+1)
		tmux("send-keys", "-l", keys)
		if keys == "" {
			d.exits(0, "deny", "s", "call_3_1", "--by", "elsewhere")
		}
	}
	shows("exit code 0", 1)

	for _, want := range []string{`│ touch one # \x1b[2K\x0dharmless`, "The reason given: not that one", "denied by elsewhere", "\ndone\n"} {
		if strings.Count(screen, want) != 1 {
			t.Errorf("want %q once on:\n%s", want, screen)
		}
	}
	if made, _ := filepath.Glob(filepath.Join(d.dir, "*")); len(made) != 3 || strings.Contains(strings.Join(made, " "), "/one") {
		t.Errorf("the commands made %q", made)
	}
}
