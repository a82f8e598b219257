//go:build linux

package cli

import (
	"os"
	"strings"
	"testing"
)

func TestSilentPipe(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--max-time", "100ms", "Hi"}, 1, "did not end within --max-time 100ms"},
		{[]string{"--max-time", "100ms", "--no-stdin", "--attach", "/dev/stdin"}, 1, "did not end within"},
		{[]string{"--no-stdin", "Hi"}, 0, "done"},
		{[]string{"--no-stdin"}, 2, "there is no prompt"},
		{strings.Fields(strings.Repeat("--attach /dev/stdin ", 33)), 2, "33 attachments"},
	} {
		d := newDesk(t)
		d.script()
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		defer w.Close()
		cmd := d.command(append([]string{"run"}, c.args...)...)
		cmd.Stdin = r
		if out, err := cmd.CombinedOutput(); exitCode(err) != c.code || !strings.Contains(string(out), c.want) {
			t.Errorf("%q: %v, want exit code %d and %q:\n%s", c.args, err, c.code, c.want, out)
		}
	}
}
