//go:build linux

package cli

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/testing/mockllm"
)

const chaosSessions, chaosSlots = 200, 20

// A chaos sends sessions in three waves, one for each fault. A session runs two
// commands, each of which adds a line to the file "effects", and every fifth waits for
// an approval between them. Until its wave's gate opens, each is held either in its
// first command or in the model call after it, so that a fault finds every slot busy.
type chaos struct {
	*site
	server *host.Host
	gates  [3]*gate

	followers sync.WaitGroup
	mu        sync.Mutex
	asking    []step // the model calls that were held
	// told is what clients were told of each session's log, by a reply or by its stream.
	told map[string]map[int64]belay.EventType
	done map[string]bool
}

// A step is a line of "effects", or a model call.
type step struct {
	worker, session string
	command         int
}

func sessionName(i int) string { return fmt.Sprint("s", i) }

func waveOf(session string) (i, wave int) {
	_, _ = fmt.Sscanf(session, "s%d", &i)
	return i, i * 3 / chaosSessions
}

// A gate holds commands with a lock on a file, and model calls with a channel.
type gate struct {
	opened chan struct{}
	open   func()
}

func (c *chaos) newGate(wave int) *gate {
	file, err := os.Create(filepath.Join(c.workspace, fmt.Sprint("gate", wave)))
	c.check(err)
	c.check(syscall.Flock(int(file.Fd()), syscall.LOCK_EX))
	g := &gate{opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { file.Close(); close(g.opened) })
	c.Cleanup(g.open)
	return g
}

func (c *chaos) respond(r *mockllm.Request) mockllm.Reply {
	session := r.Messages[0].Text
	i, wave := waveOf(session)
	command := func(n int, then string) mockllm.Call {
		return mockllm.Call{Name: "shell", Args: fmt.Sprintf(`{"command": "echo $WORKER %s %d >> effects%s"}`, session, n, then)}
	}
	calls := []mockllm.Call{command(1, fmt.Sprintf("; flock -s gate%d true; echo %s >> ended", wave, session)), command(2, "")}
	if i%5 == 0 {
		calls = slices.Insert(calls, 1, mockllm.Call{Name: "write", Args: fmt.Sprintf(`{"path": %q, "content": "approved"}`, session)})
	}
	round := len(r.Messages) / 2
	if i%3 == 0 {
		calls[0] = command(1, "")
		if round == 1 {
			c.mu.Lock()
			c.asking = append(c.asking, step{worker: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer key-of-"), session: session})
			c.mu.Unlock()
			<-c.gates[wave].opened
		}
	}
	if round >= len(calls) || r.Last().Text == "again" {
		return mockllm.Reply{Text: "done"}
	}
	return mockllm.Reply{Calls: calls[round : round+1]}
}

func (c *chaos) lines(file string) []string {
	data, _ := os.ReadFile(filepath.Join(c.workspace, file))
	return strings.Split(string(data), "\n")
}

func (c *chaos) effects() (all []step) {
	for _, line := range c.lines("effects") {
		var s step
		if n, _ := fmt.Sscan(line, &s.worker, &s.session, &s.command); n == 3 {
			all = append(all, s)
		}
	}
	return all
}

// held waits until the wave's gate holds a session in each of the worker's slots.
func (c *chaos) held(worker string, wave int) (inCommand, inModel []string) {
	c.eventually("worker "+worker+" is full", func() bool {
		inCommand, inModel = nil, nil
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, s := range append(c.effects(), c.asking...) {
			i, its := waveOf(s.session)
			switch {
			case s.worker != worker || its != wave:
			case s.command == 0:
				inModel = append(inModel, s.session)
			case i%3 != 0:
				inCommand = append(inCommand, s.session)
			}
		}
		return len(inCommand)+len(inModel) >= chaosSlots
	})
	if len(inCommand) == 0 {
		c.Fatalf("worker %s holds no command", worker)
	}
	return inCommand, inModel
}

// send starts a turn and follows it to its end, approving what it asks.
func (c *chaos) send(session, prompt string) {
	started, err := c.server.Send(c.Context(), belay.Caller{}, session, belay.Text(prompt))
	c.check(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.done[session] = false
	if c.told[session] == nil {
		c.told[session] = map[int64]belay.EventType{}
	}
	c.told[session][started.After+1] = belay.EventRunStarted
	c.followers.Go(func() {
		for e, err := range c.server.Follow(c.Context(), belay.Caller{}, session, started.After) {
			if err == nil && e.Outcome != nil && e.Outcome.Status == belay.RunWaiting {
				err = c.server.Settle(c.Context(), belay.Caller{}, session, belay.Decision{CallID: e.Outcome.Waiting[0].CallID, Approved: true})
			}
			if err != nil && c.Context().Err() == nil {
				c.Errorf("following %s: %v", session, err)
			}
			over := err != nil || e.Outcome != nil && e.Outcome.Status != belay.RunWaiting
			c.mu.Lock()
			c.told[session][e.Seq], c.done[session] = e.Type, over
			c.mu.Unlock()
			if over {
				return
			}
		}
	})
}

func (c *chaos) sendWave(wave int) {
	for i := range chaosSessions {
		if _, its := waveOf(sessionName(i)); its == wave {
			c.send(sessionName(i), sessionName(i))
		}
	}
}

func (c *chaos) awaitEnd(sessions ...string) {
	c.eventually("the sessions finish", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return !slices.ContainsFunc(sessions, func(s string) bool { return !c.done[s] })
	})
}

func TestChaos(t *testing.T) {
	c := &chaos{site: newSite(t), told: map[string]map[int64]belay.EventType{}, done: map[string]bool{}}
	t.Cleanup(c.followers.Wait)
	model := mockllm.New(t)
	model.Respond = c.respond
	c.useModel(model)
	for wave := range c.gates {
		c.gates[wave] = c.newGate(wave)
	}
	c.server = c.newHost()
	work := func(name string) *member {
		return c.start([]string{"BELAY_API_KEY=key-of-" + name}, "worker", "--env=WORKER="+name, "--ask-tool=write",
			"--heartbeat=5s", fmt.Sprint("--max-runs=", chaosSlots))
	}
	a, b := work("a"), work("b")

	c.sendWave(0)
	killed, killedAsking := c.held("a", 0)
	c.held("b", 0)
	a.Stop(syscall.SIGKILL)
	a = work("c") // as its supervisor would
	c.gates[0].open()

	c.sendWave(1)
	frozen, frozenAsking := c.held("b", 1)
	c.check(syscall.Kill(b.PID, syscall.SIGSTOP))
	c.eventually("the worker is stopped", func() bool { return procStat(b.PID)[0] == "T" })
	c.gates[1].open() // so that it has results and replies to store when it thaws
	c.awaitEnd(slices.Concat(frozen, frozenAsking)...)
	c.send(frozen[0], "again") // though the frozen worker has never let go of it
	c.awaitEnd(frozen[0])
	c.check(syscall.Kill(b.PID, syscall.SIGCONT))

	c.sendWave(2)
	cutOff, _ := c.held("b", 2) // so it works again
	others, _ := c.held("c", 2)
	cutOff = append(cutOff, others...)
	c.database.Stop()
	c.gates[2].open()
	c.eventually("commands end with nowhere to store their results", func() bool {
		ended := c.lines("ended")
		return slices.ContainsFunc(cutOff, func(s string) bool { return slices.Contains(ended, s) })
	})
	c.check(c.database.Start(t.Context()))

	c.awaitEnd(slices.Collect(maps.Keys(c.told))...)
	a.quit()
	b.quit()

	logs := map[string][]belay.Event{}
	for i := range chaosSessions {
		logs[sessionName(i)] = c.log(sessionName(i))
	}
	effects := c.effects()
	for _, fault := range audit(logs, c.told, effects) {
		t.Error(fault)
	}

	// Each fault hit sessions in flight, and left its mark on them.
	firstResult := func(session string) belay.Code { return commandResults(logs[session])[0] }
	for _, session := range slices.Concat(killed, frozen) {
		if firstResult(session) != belay.CodeInterrupted {
			t.Errorf("%s lost its worker during a command, whose result is %s", session, firstResult(session))
		}
	}
	for _, session := range slices.Concat(killed, killedAsking, frozen[1:], frozenAsking) {
		if !c.timedOut(session) {
			t.Errorf("%s lost its worker, and Temporal saw no timeout", session)
		}
	}
	kept := len(slices.DeleteFunc(slices.Clone(cutOff), func(s string) bool { return firstResult(s) != belay.CodeOK }))
	if kept == 0 {
		t.Error("no command's result outlasted the database")
	}
	t.Logf("killed in %d commands and %d model calls, frozen in %d and %d; %d of %d results outlasted the database; %d effects",
		len(killed), len(killedAsking), len(frozen), len(frozenAsking), kept, len(cutOff), len(effects))

	// And the audit would have noticed.
	short := maps.Clone(logs)
	short["s7"] = short["s7"][:len(short["s7"])-1]
	faults := fmt.Sprint(audit(short, c.told, append(effects, effects[0])), audit(logs, c.told, nil))
	for _, want := range []string{"s7 did not succeed", "s7 has lost", "ran 2 times", "ran 0 times"} {
		if !strings.Contains(faults, want) {
			t.Errorf("the audit of spoiled evidence does not say %q", want)
		}
	}
}

func commandResults(log []belay.Event) (codes []belay.Code) {
	for _, e := range log {
		if e.Type == belay.EventToolResult && e.Call.Name == "shell" {
			codes = append(codes, e.Result.Code)
		}
	}
	return codes
}

// audit holds the logs against what clients were told and what commands really did.
func audit(logs map[string][]belay.Event, told map[string]map[int64]belay.EventType, effects []step) (faults []string) {
	ran := map[step]int{}
	for _, s := range effects {
		ran[step{session: s.session, command: s.command}]++
	}
	for session, log := range logs {
		fault := func(format string, args ...any) { faults = append(faults, session+" "+fmt.Sprintf(format, args...)) }
		if end := log[len(log)-1].Outcome; end == nil || end.Status != belay.RunSuccess {
			fault("did not succeed: %+v", end)
		}
		for seq, kind := range told[session] {
			if seq < 1 || seq > int64(len(log)) || log[seq-1].Type != kind {
				fault("has lost event %d, a %s", seq, kind)
			}
		}
		if len(log) > len(told[session]) {
			fault("has %d events, of which its stream gave %d", len(log), len(told[session]))
		}
		codes := commandResults(log)
		if len(codes) != 2 {
			fault("has the results %s", codes)
		}
		for i, code := range codes {
			if n := ran[step{session: session, command: i + 1}]; n > 1 || code != belay.CodeInterrupted && (code != belay.CodeOK || n != 1) {
				fault("command %d ran %d times, and its result is %s", i+1, n, code)
			}
		}
	}
	return faults
}
