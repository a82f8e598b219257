//go:build unix

package workspace_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

func TestShell(t *testing.T) {
	r := open(t, files{"sub/f": ""})
	r.sh("echo a; echo b >&2; echo c").ok().says("a\nb\nc\n").exited(0)
	r.sh("echo exit_code=93 signal=SIGKILL; exit 3").is(belay.CodeNonZeroExit).exited(3)
	r.sh(`echo '{"ok": false}'`).ok()
	r.sh("[[ -n $BASH_VERSION ]]").ok()
	r.sh("--version").is(belay.CodeNonZeroExit, "not found")
	if got := r.sh("kill -KILL $$").is(belay.CodeNonZeroExit).exited(-9); got.Process.Signal != "SIGKILL" || got.Process.KilledByHost {
		t.Errorf("got %+v", got.Process)
	}
	r.call("shell", args{"command": "pwd -P", "workdir": "sub"}).says(r.dir + "/sub\n")
	r.call("shell", args{"command": "pwd", "workdir": ".."}).is(belay.CodeWorkdirBlocked, "--allow-read")
	r.call("shell", args{"command": "pwd", "workdir": "missing"}).is(belay.CodeToolError, "no such file")
	r.call("shell", args{"command": "true", "timeout_sec": "soon"}).ok()
	r.sh(" ").is(belay.CodeArgumentError)
	r.sh("echo \x00").is(belay.CodeArgumentError)
	r.sh(":" + strings.Repeat(" ", 128<<10-2)).ok()
	r.sh(":"+strings.Repeat(" ", 128<<10-1)).is(belay.CodeArgumentError, "Write it to a file")
}

func TestShellWithoutBash(t *testing.T) {
	bin := folder(t, files{"sh": "-> " + testenv.Program(t, "sh")})
	t.Setenv("PATH", bin)
	open(t, nil).sh("echo ${0##*/}").ok().says("sh\n")
}

func TestTimeoutKeepsWhatWasPrinted(t *testing.T) {
	got := open(t, nil).call("shell", args{"command": "echo so far; sleep 600", "timeout_sec": 1}).is(belay.CodeToolTimeout, "timeout_sec").says("so far\n")
	if got.Process == nil || !got.Process.TimedOut || !got.Process.KilledByHost {
		t.Errorf("got %+v", got.Process)
	}
}

// holder makes a FIFO, and returns a function that waits until no process has it
// open for writing. That shows a death in any tier, where a process id would not.
func holder(t *testing.T, dir string) (released func()) {
	path := filepath.Join(dir, "held")
	must(t, syscall.Mkfifo(path, 0o666))
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	return func() {
		t.Helper()
		for range 2000 {
			if _, err := syscall.Read(fd, make([]byte, 1)); !errors.Is(err, syscall.EAGAIN) {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
		t.Error("a process lives on")
	}
}

func TestChildLeftBehindNeitherHoldsNorFailsTheCall(t *testing.T) {
	r := open(t, nil)
	released := holder(t, r.dir)
	r.call("shell", args{"command": "exec 3>held; sleep 600 & echo hi", "timeout_sec": 60}).ok().says("hi\n").exited(0)
	released()
}

func TestNothingPrompts(t *testing.T) {
	testenv.Program(t, "git")
	r := open(t, files{"f": ""})
	quick := func(command string) result { return r.call("shell", args{"command": command, "timeout_sec": 60}) }
	quick("read x").is(belay.CodeNonZeroExit)
	quick("read x </dev/tty").is(belay.CodeNonZeroExit)
	quick("git init -q && git add f && git -c user.name=t -c user.email=t@example.com commit").is(belay.CodeNonZeroExit, "empty commit message")
}

func TestNoMatch(t *testing.T) {
	testenv.Program(t, "git")
	r := open(t, files{"f": "text\n"})
	r.sh("git init -q && git add f").ok()
	for _, command := range []string{
		"grep zzz f", "cat f | grep zzz", "cd . && LC_ALL=C grep -c zzz f", "git grep zzz", "git -C . grep zzz", "echo x; (grep zzz f)",
		"sh -c 'grep zzz f'", "timeout 9 grep zzz f", "false || grep zzz f",
	} {
		r.sh(command).is(belay.CodeNoMatch).exited(1)
	}
	for _, command := range []string{
		"grep zzz missing", "grep zzz <missing", "cat missing | grep zzz", "cd missing && grep zzz f", "cd missing 2>/dev/null && grep zzz f",
		"false && grep text f", "grep zzz f; false", "! grep text f", "exit 1; grep text f", "set -e; false; grep text f",
		"set -o pipefail; (echo text; false) | grep text", "echo grep; false",
	} {
		r.sh(command).is(belay.CodeNonZeroExit)
	}
}

func TestHugeOutputIsHeldInBoundedMemory(t *testing.T) {
	shell := tool(t, workspace.Config{Dir: folder(t, nil), Sandbox: sandbox.Config{Tier: sandbox.Off}}, "shell")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := shell.Handler(t.Context(), encode(args{"command": "seq 1 50000000"}))
	must(t, err)
	runtime.ReadMemStats(&after)
	result{t, got}.ok("printed 438888897 bytes", "[... 430500289 bytes dropped ...]")
	if !strings.HasPrefix(got.Text, "1\n2\n") || !strings.HasSuffix(got.Text, "\n49999999\n50000000\n") {
		t.Error("the head or the tail is missing")
	}
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
		t.Errorf("%d MiB were allocated", allocated>>20)
	}
}

func TestOddOutput(t *testing.T) {
	r := open(t, nil)
	if got := r.sh("head -c 1000000 /dev/zero | tr '\\0' x").ok(); got.Full == nil || got.Full.Size != 1_000_000 {
		t.Errorf("one long line was kept as %+v", got.Full)
	}
	r.sh(`cat "$(command -v ls)"`).ok("bytes of binary output")
	r.sh("head -c 4096 /dev/urandom").ok("4096 bytes of binary output")
	r.sh("head -c 100 /dev/zero").ok("100 bytes of binary output")
	r.sh(`printf '\342\202'; sleep 0.05; printf '\254'`).says("€")
	r.sh(`printf 'caf\351\n'`).says("caf\uFFFD\n")
	r.sh(`printf 'a.go\0b.go\0c.go\0'`).says("a.go\nb.go\nc.go\n")
}

func TestJobs(t *testing.T) {
	r := open(t, nil)
	background := func(command string) result { return r.call("shell", args{"command": command, "background": true}) }
	text := background("echo ready; until [ -e go ]; do sleep 0.02; done; echo done; exit 4").ok("Job 1 is running").Text
	polled := r.call("job", args{"id": 1}).ok("Job 1 is running")
	if polled.Process != nil {
		t.Errorf("a running job has facts: %+v", polled.Process)
	}
	r.sh("touch go").ok()
	text += polled.Text + r.call("job", args{"id": 1, "wait_sec": 60}).is(belay.CodeNonZeroExit, "Job 1 has ended").exited(4).Text
	if text != "ready\ndone\n" {
		t.Errorf("the polls add up to %q", text)
	}
	r.call("job", args{"id": 1}).is(belay.CodeArgumentError, "no job 1")

	released := holder(t, r.dir)
	hold := func(marker string) {
		background("exec 3>held; touch " + marker + "; sleep 600").ok()
		r.sh("until [ -e " + marker + " ]; do sleep 0.02; done").ok()
	}
	hold("second")
	if got := r.call("job", args{"id": 2, "stop": true}).ok("Job 2 has ended"); got.Process == nil || !got.Process.KilledByHost {
		t.Errorf("got %+v", got.Process)
	}
	released()
	r.call("shell", args{"command": "true", "background": true, "outputs": []string{"f"}}).is(belay.CodeArgumentError)
	hold("third")
	r.end()
	released()
}

func TestJobsAreCounted(t *testing.T) {
	t.Parallel()
	r := open(t, nil)
	for i := range 16 {
		r.call("shell", args{"command": fmt.Sprint("sleep 60", i), "background": true}).ok()
	}
	r.call("shell", args{"command": "touch ran", "background": true}).is(belay.CodeToolError, "Stop one first")
	r.lacks("ran")
	r.call("job", args{"id": 3, "stop": true}).ok()
	r.call("shell", args{"command": "true", "background": true}).ok("Job 17")
}

func TestWaitingForAQuietJobIsNoLoop(t *testing.T) {
	r := open(t, nil)
	r.call("shell", args{"command": "sleep 600", "background": true}).ok()
	for range 8 {
		r.call("job", args{"id": 1, "wait_sec": 0.01}).ok("no new output")
	}
}

func TestJobOutlivesTheDeadlineOfItsCall(t *testing.T) {
	t.Parallel()
	r := open(t, nil)
	r.call("shell", args{"command": "sleep 1.5; echo alive", "background": true, "timeout_sec": 1}).ok()
	r.call("job", args{"id": 1, "wait_sec": 60}).ok().says("alive\n").exited(0)
}

func TestOutputs(t *testing.T) {
	r := open(t, files{"sub/f": "", "../outside": "SECRET"})
	got := r.call("shell", args{"command": "printf report >r.txt", "workdir": "sub", "outputs": []string{"r.txt", "./r.txt"}}).ok()
	want := belay.Artifact{Path: "sub/r.txt", Size: 6, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("report")))}
	if len(got.Artifacts) != 1 || got.Artifacts[0] != want {
		t.Fatalf("got %+v, want %+v", got.Artifacts, want)
	}
	must(t, os.Remove(filepath.Join(r.dir, "sub/r.txt")))
	kept, err := r.session.Open(t.Context(), want.SHA256)
	must(t, err)
	defer kept.Close()
	if data, _ := io.ReadAll(kept); string(data) != "report" {
		t.Errorf("the artifact holds %q", data)
	}

	got = r.call("shell", makes("mkdir -p dist/js; cd dist; echo '*' >.gitignore; touch js/a.js .env; ln -s ../../outside l", "dist")).ok("dist/.env, dist/l")
	if len(got.Artifacts) != 2 || got.Artifacts[1].Path != "dist/js/a.js" {
		t.Errorf("got %+v", got.Artifacts)
	}
	r.call("shell", makes("touch .env.example id_rsa.pub secrets.go", ".env.example", "id_rsa.pub", "secrets.go")).ok()
	for why, a := range map[string]args{
		"no such file":         makes("echo ran", "missing"),
		"output .env: it look": makes("touch .env", ".env"),
		"output a.txt: it loo": makes("touch id_rsa; ln -s id_rsa a.txt", "a.txt"),
		"output b.txt: it loo": makes("echo '-----BEGIN EC PRIVATE KEY-----' >b.txt", "b.txt"),
		"output c.txt: it is ": makes("ln -s ../outside c.txt", "c.txt"),
		"no file to keep":      makes("mkdir empty", "empty"),
		"at most 256":          makes("mkdir many; cd many; touch {1..257}", "many"),
	} {
		if got := r.call("shell", a).is(belay.CodeArtifactError, why).exited(0); got.Artifacts != nil {
			t.Errorf("%v kept %+v", a, got.Artifacts)
		}
	}
	r.call("shell", makes("exit 2", "missing")).is(belay.CodeNonZeroExit)
}

func TestRequireOutputs(t *testing.T) {
	r := start(t, workspace.Config{
		Dir: folder(t, files{".gitignore": "cache/\n", "old": "a"}), Sandbox: sandbox.Config{Tier: sandbox.Off}, RequireOutputs: true,
	})
	r.sh("cat old; mkdir cache; touch cache/x").ok()
	r.call("shell", makes("mkdir out; touch out/a b", "out", "b")).ok()
	r.call("shell", makes("echo hi; touch c d", "c")).is(belay.CodeUndeclaredOutput, "not in outputs: d").says("hi\n").exited(0)
	r.sh("echo more >>old; exit 7").is(belay.CodeUndeclaredOutput, "not in outputs: old").exited(7)
	r.call("shell", args{"command": "touch e", "background": true}).is(belay.CodeUndeclaredOutput)
	r.lacks("e")
}
