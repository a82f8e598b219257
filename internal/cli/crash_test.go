//go:build linux

package cli

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
)

func TestSIGKILLAtAnyMoment(t *testing.T) {
	const rounds = 12
	d, server := newDesk(t), mockllm.New(t) // which refuses a request that is badly paired
	server.Respond = func(req *mockllm.Request) (reply mockllm.Reply) {
		round := len(req.Messages)/2 - 1 // after the situation and the prompt
		if round >= rounds {
			return mockllm.Say("done")
		}
		for _, half := range "ab" {
			reply.Calls = append(reply.Calls,
				mockllm.Call{ID: fmt.Sprintf("look_%d%c", round, half), Name: "glob", Args: `{"pattern":"*"}`},
				mockllm.Call{ID: fmt.Sprintf("pay_%d%c", round, half), Name: "shell", Args: fmt.Sprintf(`{"command":"echo pay_%d%c >>effects; sleep 0.01"}`, round, half)})
		}
		return reply
	}
	args := []string{"run", "--session", "s", "--json", "--model", "compat/m", "--base-url", mockllm.Chat.BaseURL(server.Start()), "Pay."}

	random := rand.New(rand.NewPCG(1, 2))
	var acknowledged []string
	kills := 0
	for ; ; kills++ {
		cmd := d.command(args...)
		cmd.Stderr = os.Stderr
		out, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// Kill it some events in, and then a moment more, so as to land between them too.
		for lines, left := bufio.NewReader(out), 1+random.IntN(8); ; {
			line, err := lines.ReadString('\n')
			if err != nil {
				break
			}
			if !strings.Contains(line, `"seq":`) {
				continue
			}
			acknowledged, left = append(acknowledged, line), left-1
			if left == 0 {
				time.Sleep(time.Duration(random.IntN(12_000)) * time.Microsecond)
				_ = cmd.Process.Kill()
			}
		}
		if code := exitCode(cmd.Wait()); code == 0 {
			break
		} else if code != -1 {
			t.Fatalf("run %d ended with exit code %d", kills, code)
		}
		args = []string{"resume", "s", "--json"}
	}

	log, _ := d.exits(0, "sessions", "show", "s", "--json")
	for _, line := range acknowledged {
		if !strings.Contains(log, line) {
			t.Errorf("this was acknowledged, and is not stored: %s", line)
		}
	}
	results, interrupted := d.events(log, belay.EventToolResult), 0
	for _, e := range results {
		ran := strings.Count(d.read("effects"), e.Call.ID+"\n")
		code := e.Result.Code
		switch {
		case e.Call.Name == "glob" && code.Status() == belay.StatusOK, code == belay.CodeOK && ran == 1:
		case e.Call.Name == "shell" && code == belay.CodeInterrupted && ran <= 1:
			interrupted++
		default:
			t.Errorf("%s had its effect %d times, and is recorded as %s", e.Call.ID, ran, code)
		}
	}
	if prompts := strings.Count(log, `"role":"user"`); prompts != 1 || len(results) != 4*rounds || kills < 3 || interrupted == 0 {
		t.Errorf("%d prompts and %d results, after %d kills of which %d cut a command", prompts, len(results), kills, interrupted)
	}
}

// eventually waits for something that is about to happen.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

// sleeping counts the processes that run "sleep" with an argument.
func sleeping(argument string) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); string(line) == "sleep\x00"+argument+"\x00" {
			n++
		}
	}
	return n
}

// startSleeper starts a run whose command leaves a daemon and then waits.
func (d *desk) startSleeper(flags ...string) (cmd *exec.Cmd, marker string, stderr *bytes.Buffer) {
	marker, stderr = fmt.Sprint("600.", rand.Uint32()), new(bytes.Buffer)
	d.script("(setsid sleep " + marker + " &); echo started; sleep " + marker + "; true")
	cmd = d.command(append([]string{"run", "--session", "s", "Wait."}, flags...)...)
	cmd.Stderr = stderr
	if cmd.Start() != nil {
		d.Fatal("belay did not start")
	}
	eventually(d.T, "the command starts", func() bool { return sleeping(marker) == 2 })
	return cmd, marker, stderr
}

func TestCommandsDieWithTheirDriverAndTheSessionIsFreeAtOnce(t *testing.T) {
	for _, tier := range []string{"namespaces", "landlock", "off"} {
		t.Run(tier, func(t *testing.T) {
			d := newDesk(t)
			cmd, marker, _ := d.startSleeper("--sandbox", tier)
			if _, stderr := d.exits(1, "run", "--session", "s", "Me too."); !strings.Contains(stderr, "being run by someone else") {
				t.Errorf("a second sender was told: %s", stderr)
			}
			if list, _ := d.exits(0, "sessions", "list"); !strings.Contains(list, " running ") {
				t.Errorf("while it lives:\n%s", list)
			}
			_ = cmd.Process.Kill()
			_, _ = cmd.Process.Wait()
			if list, _ := d.exits(0, "sessions", "list"); !strings.Contains(list, " unfinished ") {
				t.Errorf("once it is dead:\n%s", list)
			}
			if answer, progress := d.exits(0, "resume", "s"); answer != "done\n" || !strings.Contains(progress, "✗ interrupted") {
				t.Errorf("resumed with %q after:\n%s", answer, progress)
			}
			eventually(t, "the command and its daemon die", func() bool { return sleeping(marker) == 0 })
		})
	}
}

func TestAnInterruptKeepsWhatWasPrintedAndSaysHowToGoOn(t *testing.T) {
	for name, interrupt := range map[string]func(*desk, *os.Process){
		"SIGINT":          func(_ *desk, p *os.Process) { _ = p.Signal(syscall.SIGINT) },
		"SIGTERM":         func(_ *desk, p *os.Process) { _ = p.Signal(syscall.SIGTERM) },
		"another process": func(d *desk, _ *os.Process) { d.exits(0, "sessions", "interrupt", "s") },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			cmd, marker, stderr := d.startSleeper()
			interrupt(d, cmd.Process)
			if code := exitCode(cmd.Wait()); code != 130 || !strings.Contains(stderr.String(), "belay resume s\n") || sleeping(marker) > 0 {
				t.Errorf("exit code %d, with %d processes left, after:\n%s", code, sleeping(marker), stderr)
			}
			log, _ := d.exits(0, "sessions", "export", "s")
			if r := d.events(log, belay.EventToolResult)[0].Result; r.Code != belay.CodeInterrupted || r.Text != "started\n" || !r.Process.KilledByHost || r.Process.TimedOut {
				t.Errorf("got %+v with %+v", r, r.Process)
			}
			d.exits(0, "resume", "s")
		})
	}
}

func TestHugeOutputTakesLittleMemory(t *testing.T) {
	d := newDesk(t)
	d.script("seq 1 50000000")
	for _, args := range [][]string{{"run", "--json", "Count."}, {"exec", "--json", "--", "seq", "1", "50000000"}} {
		cmd := d.command(args...)
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		text := d.events(string(out), belay.EventToolResult)[0].Result.Text
		peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss * 1024
		t.Logf("%s peaked at %d MB", args[0], peak/1e6)
		if peak > 100e6 || !strings.HasPrefix(text, "1\n2\n") || !strings.HasSuffix(text, "\n50000000\n") {
			t.Errorf("%s took %d MB for a result of %d bytes", args[0], peak/1e6, len(text))
		}
	}
}
