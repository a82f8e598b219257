package gitrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func git(t *testing.T, dir string, args ...string) string {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "git"), args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestIdentityIsTheOneGitSees(t *testing.T) {
	for name, config := range map[string]string{
		"plain":            "[user]\n\tname = A  User \n",
		"BOM and CRLF":     "\ufeff[User]\r\nNAME=Zoë\r\n",
		"one line":         "[user] name = A # comment",
		"quotes":           "[user]\nname = \" A \\\"B\\\" ; \" C\\\\ ; comment\n",
		"continued":        "[user]\nname = A \\\nB\n",
		"last wins":        "[user]\nname = A\n[alias]\nname = X\n[user \"x\"]\nname = Y\n[user]\nname = B\n",
		"include":          "[user]\nname = A\n[include]\npath = other\n",
		"include first":    "[include]\npath = ~/other\n[user]\nname = A\n",
		"condition holds":  "[user]\nname = A\n[includeIf \"gitdir:~/work/\"]\npath = other\n",
		"in another case":  "[user]\nname = A\n[includeIf \"gitdir/i:WORK/\"]\npath = other\n",
		"condition fails":  "[user]\nname = A\n[includeIf \"gitdir:~/play/\"]\npath = other\n",
		"missing included": "[user]\nname = A\n[include]\npath = absent\n",
	} {
		t.Run(name, func(t *testing.T) {
			home, _ := filepath.EvalSymlinks(t.TempDir())
			t.Setenv("HOME", home)
			t.Setenv("XDG_CONFIG_HOME", "")
			write(t, home+"/.gitconfig", config)
			write(t, home+"/other", "[user]\nname = Other\n")
			git(t, home, "init", "-q", "work/project")
			private, _ := UserFiles(home, home+"/work/project/.git", func(string) bool { return true })
			write(t, home+"/private", private)
			if got, want := git(t, home, "config", "-f", "private", "user.name"), git(t, home+"/work/project", "config", "user.name"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestIncludesThatLoopOrAreNotTrusted(t *testing.T) {
	home := t.TempDir()
	write(t, home+"/.gitconfig", "[include]\npath = .gitconfig\npath = .gitconfig\n[user]\nname = A\n")
	if config, _ := UserFiles(home, "", func(string) bool { return true }); !strings.Contains(config, `name = "A"`) {
		t.Errorf("got %q", config)
	}
	if config, _ := UserFiles(home, "", func(string) bool { return false }); strings.Contains(config, `"A"`) {
		t.Errorf("got %q", config)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add("[a \"b\\\"\"]\nc = \"d\\n\" e \\\n f ; g\nh")
	f.Add("x\"\n[core]\nfsmonitor = evil")
	f.Fuzz(func(t *testing.T, text string) {
		parseConfig(text)
		if got := parseConfig("[a]\nb = " + quote(text)); len(got) != 1 || got[0] != (setting{"a.b", text}) {
			t.Errorf("%q came back as %q", text, got)
		}
	})
}
