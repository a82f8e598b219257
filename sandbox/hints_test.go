//go:build linux

package sandbox

import (
	"strings"
	"testing"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
)

func TestHints(t *testing.T) {
	testenv.Program(t, "python3")
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := repository(t)
		write(t, dir+"/out side/secret", "")
		write(t, dir+"/secret", "")
		write(t, dir+"/state/db", "")
		write(t, dir+"/docs/page", "")
		write(t, dir+"/main/x_test.go", "")
		write(t, dir+"/main/.env", "")
		b := v.open(t, Config{
			Workspace: dir + "/main", Read: []string{dir + "/docs"}, Hide: []string{dir + "/state", ".env"}, Protect: []string{"*_test.go"}, Env: []string{"D=" + dir},
		})
		rows := [][2]string{
			{"cat $D/secret", "--allow-read " + dir + "/secret "},
			{"cat $D/secret 2>&1 | tail", "--allow-read " + dir + "/secret "},
			{"nohup sleep 600 >/dev/null 2>&1 &", "was killed"},
			{"cat ../secret", "--allow-read " + dir + "/secret "},
			{`python3 -c "open('$D/out side/secret')"`, "--allow-read '" + dir + "/out side/secret' "},
			{"touch $D/new", "--allow-write " + dir + " "},
			{"echo > $D/docs/page", "--allow-write " + dir + "/docs "},
			{"cat $D/state/db", "is hidden"},
			{"cat .env", "is hidden"},
			{"echo > x_test.go", "has protected"},
			{"git config a.b c", "config is kept read-only"},
			{"cat ~/.aws/config", "--env HOME"},
			{"probe echo tcp 127.0.0.1:9", "--allow-net"},
			{"echo 'curl: (6) Could not resolve host: example.com'; exit 6", "--allow-net HOST"},

			{"false", ""},
			{"cat src/absent", ""},
			{"cat /no/such/folder", ""},
			{"/bin/sh -c no-such-program", ""},
			{"ls /usr/absent", ""},
			{"echo 'RUN mkdir /var/app'", ""},
			{"echo 'GET /api/users: not found'; exit 1", ""},
		}
		if v.tier == Landlock {
			rows = append(rows, [2]string{"mktemp -p /tmp", "$TMPDIR"})
		}
		for _, row := range rows {
			p, out := b.sh(row[0])
			if hints := b.Hints(p, out); len(hints) != min(1, len(row[1])) || !strings.Contains(strings.Join(hints, ""), row[1]) {
				t.Errorf("%s: got %q, want %q, for\n%s", row[0], hints, row[1], out)
			}
		}
	})
	b := off.open(t, Config{})
	if hints := b.Hints(b.sh("cat /var/absent/file")); hints != nil {
		t.Errorf("with the sandbox off: %q", hints)
	}
}

// Hints are the host's words, so output must not get a line or a control code into one.
func FuzzHints(f *testing.F) {
	f.Add("cat: '/var/a\x1b[2Jb': Permission denied")
	f.Add("open ../\u202e/x: no such file\nmkdir '/': Read-only file system")
	b := namespaces.open(f, Config{})
	code := 1
	f.Fuzz(func(t *testing.T, output string) {
		for _, hint := range b.Hints(belay.Process{ExitCode: &code}, output) {
			if strings.ContainsFunc(hint, func(r rune) bool { return !unicode.IsPrint(r) }) {
				t.Errorf("got %q", hint)
			}
		}
	})
}
