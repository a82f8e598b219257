//go:build linux

package sandbox

import (
	"os"
	"strings"
	"testing"
)

func TestDailyProtect(t *testing.T) {
	each(t, bothTiers, testProtect)
}

func TestDailyProtectFromAJob(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		dir := t.TempDir()
		write(t, dir+"/x_test.go", "")
		b := v.open(t, Config{Workspace: dir, Protect: []string{"*_test.go"}})
		must(b.Start(t.Context(), b.command("touch main_test.go; sleep 600")))(t)
		eventually(t, "the job has written", func() bool { return exists(dir + "/main_test.go") })
		p, out := b.sh("echo *.go")
		if out != "x_test.go\n" {
			t.Errorf("the command saw %q", out)
		}
		contains(t, strings.Join(b.Hints(p, out), "\n"), "main_test.go.refused-")
	})
}

func testProtect(t *testing.T, v variant) {
	config := Config{Workspace: t.TempDir(), Protect: []string{"*_test.go", "test_*"}}
	onHost(t, config.Workspace, "mkdir -p a/b/__pycache__; echo real > a/b/x_test.go; touch a/b/__pycache__/test_x.pyc")
	t.Cleanup(func() { _ = os.Chmod(config.Workspace+"/a/b", 0o700) })
	b := v.open(t, config)
	for _, script := range []string{
		"echo > a/b/x_test.go", "rm a/b/x_test.go", "mv a/b/x_test.go a/b/x", "touch y; mv y a/b/x_test.go", "ln a/b/x_test.go z", "mv a/b a/c", "mv a c",
	} {
		b.fails(script)
	}
	contains(t, b.noted("touch a/b/main_test.go; chmod 500 a/b"), "main_test.go.refused-")
	write(t, config.Workspace+"/a/b/users_test.go", "")
	b.succeeds("chmod 100 a/b")
	if notes := b.noted("chmod 700 a/b; rm -r a/b/__pycache__; mkdir copy; cp a/b/x_test.go copy"); notes != "" {
		t.Errorf("got %q", notes)
	}
	b.succeeds("chmod 100 a/b")
	v.open(t, config).fails("chmod 700 a/b; echo > a/b/x_test.go")
	if got := onHost(t, config.Workspace, "chmod 700 a/b; cd a/b; echo *.go; cat x_test.go"); got != "users_test.go x_test.go\nreal" {
		t.Errorf("got %q", got)
	}
}
