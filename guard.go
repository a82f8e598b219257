package belay

import (
	"fmt"
	"hash/maphash"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/jsonx"
)

const (
	longestCycle  = 4
	warnAtRepeats = 3
	stopAtRepeats = 5
	stopAtIdle    = 5

	loopWarning = "You keep making the same calls and getting the same results. " +
		"Try something different, or answer with what you have. If you repeat them further, the run will be stopped."
)

// A guard sees a turn that gets nowhere.
type guard struct {
	// recent holds a hash of each late round's calls and results. Polling that
	// makes progress has new results, and so new hashes.
	recent []uint64
	// idle counts the last rounds in which no call could run.
	idle int
	last *callState
}

var guardSeed = maphash.MakeSeed()

func (g *guard) observe(calls []*callState) {
	var round uint64
	g.idle++
	for _, c := range calls {
		var h maphash.Hash
		h.SetSeed(guardSeed)
		_, _ = h.Write(jsonx.Canonical(c.Args))
		_, _ = h.WriteString(c.Name + "\x00" + string(c.result.Code))
		// A cut text names its own call, so only the whole can be compared.
		if c.result.Full != nil {
			_, _ = h.WriteString(c.result.Full.SHA256)
		} else {
			_, _ = h.WriteString(c.result.Text)
		}
		for _, a := range c.result.Attachments {
			_, _ = h.WriteString(a.SHA256)
		}
		round += h.Sum64() // a sum, so that the order of calls does not matter
		if g.last = c; c.intent != nil {
			g.idle = 0
		}
	}
	if g.recent = append(g.recent, round); len(g.recent) > longestCycle*stopAtRepeats {
		g.recent = g.recent[1:]
	}
}

// repeats returns how many times in a row the last few rounds have happened.
func (g *guard) repeats() int {
	most := 0
	for period := 1; period <= longestCycle; period++ {
		same := 0
		for i := len(g.recent) - 1; i >= period && g.recent[i] == g.recent[i-period]; i-- {
			same++
		}
		most = max(most, 1+same/period)
	}
	return most
}

func (g *guard) check() error {
	switch {
	case g.idle >= stopAtIdle:
		return &Error{Code: ToolExecutionFailed, Reason: fmt.Sprintf("no call could run in %d rounds in a row; the last, to %s, got %s: %s",
			g.idle, clip.Line(g.last.Name, 100), g.last.result.Code, clip.Line(g.last.result.Text, 300))}
	case g.repeats() >= stopAtRepeats:
		return &Error{Code: ToolLoopGuard, Reason: fmt.Sprintf(
			"the model made the same calls %d times over with the same results, the last to %s, and a warning did not stop it: give it more to go on, or try another model",
			stopAtRepeats, clip.Line(g.last.Name, 100))}
	}
	return nil
}
