//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox/internal/confine"
)

// A row that a tier cannot offer must be in its report.
func TestOrdinaryWork(t *testing.T) {
	rows := []struct {
		name, program, script, want string
		// gap is part of what the landlock-only tier reports, below version until, or always if that is zero.
		gap   string
		until int
	}{
		{name: "git", program: "git", want: "second", script: `
			echo a > a; git status -s; git add a; git commit -qm first; git stash list; git gc -q
			git worktree add -q tree -b side; git -C tree commit -q --allow-empty -m second
			git worktree remove tree; git merge -q side; git branch -d side; git log -1`},
		{name: "python Pool", program: "python3", want: "[1, 2]",
			script: `python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]))'`},
		{name: "python Manager", program: "python3", want: "[3]", gap: "Manager", until: confine.ABIUnixSockets,
			script: `python3 -c 'import multiprocessing as m; print(m.Manager().list([3]))'`},
		{name: "pseudo-terminal", program: "python3", want: "True", gap: "pseudo-terminals",
			script: `python3 -c 'import os; print(os.isatty(os.openpty()[1]))'`},
		{name: "controlling terminal", program: "python3", want: "typed", gap: "pseudo-terminals",
			script: `python3 -c 'import pty; pty.spawn(["sh", "-c", "chmod 600 $(tty) && : > $(tty) && echo typed > /dev/tty"])'`},
		{name: "python SharedMemory", program: "python3", want: "shared", script: `python3 -c '
from multiprocessing.shared_memory import SharedMemory as S
a = S(create=True, size=6); a.buf[:] = b"shared"; b = S(a.name); print(bytes(b.buf)); a.unlink()'`},
		{name: "/proc", program: "bash", want: "sleep", script: `
			ln -s /proc/meminfo memory; grep -q MemTotal memory; (cd /proc; grep -q Name self/status); grep -q proc /proc/mounts; head -c1 /proc/thread-self/environ /proc/self/exe
			sleep 600 & until grep -aqv bash /proc/$!/comm; do :; done; cat /proc/[0-9]*/cmdline 2> /dev/null || kill $!`},
		{name: "priorities", program: "renice", script: "nice true; sleep 600 & renice -n 19 -p $!; taskset -p ffffffff $!; ionice -c 3 -p $!; kill $!"},
		{name: "go", program: "go", want: "built", script: `
			echo 'module m' > go.mod; echo 'package main; func main() { println("built") }' > main.go; go build; ./m`},
		{name: "node", program: "node", want: "child", script: `node -e 'console.log(require("child_process").execSync("echo child") + "")'`},
		{name: "list the addresses", program: "node", want: "127.0.0.1", gap: "no network", script: `node -p 'os.networkInterfaces()'`},
		{name: "cc and make", program: "make", want: "compiled", script: `
			mkdir c; cd c; printf '#include <stdio.h>\nint main(void) { puts("compiled"); }' > hi.c; make hi; ./hi`},
		{name: "java", program: "java", want: "java.io.tmpdir = /", script: "java -XshowSettings:properties -version 2>&1 | tee out; mktemp -p $(sed -n 's/.*java.io.tmpdir = //p' out)"},
		{name: "shell", program: "bash", want: "a\nb", script: `cat <(echo a) > /dev/stdout; cat <<< b > /dev/stderr; mktemp; head -c1 /dev/urandom > /dev/null`},
		{name: "/tmp", program: "bash", script: "rm $(mktemp -p /tmp)", gap: "/tmp"},
		{name: "own loopback port", program: "bash", script: "probe loopback", gap: "loopback"},
	}
	each(t, allKernels, func(t *testing.T, v variant) {
		dir := t.TempDir()
		testenv.Program(t, "git")
		onHost(t, dir, "git init -q")
		b := v.open(t, withWarmGoCache(t, Config{Workspace: dir}))
		for _, row := range rows {
			t.Run(row.name, func(t *testing.T) {
				b.t = t
				testenv.Program(t, row.program)
				if (v.tier == LandlockOnly && row.gap != "" || v.tier == Landlock && row.gap == "/tmp") && (row.until == 0 || b.report.LandlockABI < row.until) {
					b.fails(row.script)
					contains(t, strings.Join(b.report.Gaps, "\n"), row.gap)
				} else {
					contains(t, b.succeeds(row.script), row.want)
				}
			})
		}
	})
}

// withWarmGoCache saves compiling the standard library for each sandbox.
func withWarmGoCache(t *testing.T, config Config) Config {
	testenv.Program(t, "go")
	cache := onHost(t, "/", `mkdir -p "$(go env GOCACHE)"; go env GOCACHE`)
	config.Write, config.Env = []string{cache}, []string{"GOCACHE=" + cache}
	return config
}

func TestGoTest(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		b := v.open(t, withWarmGoCache(t, Config{}))
		write(t, b.workspace+"/go.mod", "module m\n")
		write(t, b.workspace+"/m_test.go", `package m; import "testing"; func TestIt(t *testing.T) { t.TempDir() }`)
		contains(t, b.succeeds("go test -v"), "--- PASS: TestIt")
	})
}

func TestToolchainsInTheHome(t *testing.T) {
	each(t, bothTiers, func(t *testing.T, v variant) {
		home := t.TempDir()
		for path, content := range map[string]string{
			".pyenv/shims/snake":                 `exec "$PYENV_ROOT/versions/3/bin/snake"`,
			".pyenv/versions/3/bin/snake":        "echo pyenv",
			".nvm/versions/node/v1/bin/knot":     `cat "${0%/*}/../lib/name"`,
			".nvm/versions/node/v1/lib/name":     "\nnvm",
			".cargo/bin/crab":                    `exec "$RUSTUP_HOME/toolchains/stable/bin/crab"`,
			".rustup/toolchains/stable/bin/crab": "echo rustup",
			".local/share/pipx/venvs/x/bin/tool": "echo pipx",
			".local/bin/other":                   "",
			"project/bin/task":                   "echo project",
		} {
			write(t, filepath.Join(home, path), "#!/bin/sh\n"+content+"\n")
		}
		secrets := []string{".ssh/id", ".cargo/credentials.toml", ".local/share/keyrings/login", ".netrc", "project/.env", ".nvm/.npmrc"}
		for _, path := range secrets {
			write(t, filepath.Join(home, path), "secret")
		}
		// The repository chooses what is in these two folders on PATH.
		onHost(t, home, `ln -s ../share/pipx/venvs/x/bin/tool .local/bin; mkdir -p work/bin; ln -s ../../.ssh/id work/bin; ln -s ../.ssh work/tools`)
		path := os.Getenv("PATH")
		for _, dir := range []string{".pyenv/shims", ".nvm/versions/node/v1/bin", ".cargo/bin", ".local/bin", "project/bin", "work/bin", "work/tools", "."} {
			path += ":" + filepath.Join(home, dir)
		}
		t.Setenv("HOME", home)
		t.Setenv("PATH", path)
		for _, m := range managers {
			t.Setenv(m.variable, "")
		}

		b := v.open(t, Config{Workspace: "~/work", Env: []string{"REAL=" + home}})
		contains(t, b.succeeds("snake; knot; crab; tool; task"), "pyenv", "nvm", "rustup", "pipx", "project")
		for _, path := range secrets {
			b.fails("cat $REAL/" + path)
		}
		b.fails("touch $REAL/.pyenv/shims/new")
	})
}

func TestEnvironment(t *testing.T) {
	for _, name := range []string{"OPENAI_API_KEY", "OTEL_EXPORTER_OTLP_HEADERS", "LANGFUSE_SECRET_KEY", "TRACEPARENT", "SSH_AUTH_SOCK", "LC_TOKEN", "BELAY_TOKEN"} {
		t.Setenv(name, "hunter2")
	}
	t.Setenv("GOPROXY", "https://me:hunter2@example.com")
	t.Setenv("PASSED", "from the host")
	each(t, allTiers, func(t *testing.T, v variant) {
		b := v.open(t, Config{Env: []string{"PASSED", "SET=a=b", "NEVER_SET_ANYWHERE", "BOTH=config"}})
		var out strings.Builder
		must(b.Run(t.Context(), Command{Args: []string{"env"}, Env: []string{"BOTH=command"}, Stdout: &out}))(t)
		env := strings.Split(out.String(), "\n")
		for _, want := range []string{"PASSED=from the host", "SET=a=b", "BOTH=command", "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0", "PAGER=cat"} {
			if !slices.Contains(env, want) {
				t.Errorf("%s is missing", want)
			}
		}
		for _, unwanted := range []string{"hunter2", "NEVER_SET", "BOTH=config", "\nHOME=" + os.Getenv("HOME") + "\n"} {
			if strings.Contains(out.String(), unwanted) {
				t.Errorf("%q is in the environment", unwanted)
			}
		}
	})
}

func TestCachesPersistAndScratchDoesNot(t *testing.T) {
	each(t, allTiers, func(t *testing.T, v variant) {
		config := Config{Cache: filepath.Join(t.TempDir(), "new", "cache")}
		first := v.open(t, config)
		first.succeeds("mkdir $GOCACHE; touch $GOCACHE/kept ~/lost $TMPDIR/lost")
		first.succeeds("test -e ~/lost")
		v.open(t, config).succeeds("test -e $GOCACHE/kept -a ! -e ~/lost -a ! -e $TMPDIR/lost")
		v.open(t, Config{}).succeeds("test ! -e $GOCACHE/kept; mkdir -p $GOCACHE")
	})
}
