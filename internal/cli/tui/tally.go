package tui

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay"
)

// A tally is what the chat needs to know of all the events of a session.
type tally struct {
	used belay.Usage
	// context is the tokens of the last request and its reply, or zero if that is out of date.
	context   int
	stored    bool
	resumable bool
	// direct is set where the last turn is a program's own call, such as a script's.
	direct bool
}

func (t *tally) count(e belay.Event) {
	t.stored = true
	if u := e.Usage; u != nil {
		t.used.Add(*u)
	}
	if e.Message != nil || e.Caller != nil { // a new turn is direct until it has a prompt
		t.direct = e.Message == nil
	}
	switch {
	case e.Message != nil && e.Usage != nil:
		t.context = e.Usage.InputTokens + e.Usage.OutputTokens
	case e.Turn == "" && (e.Message != nil || e.Type == belay.EventNotice): // from Seed or Notify, which ends the turn before
		t.resumable = false
	case e.Type == belay.EventCompacted:
		t.context = 0
	case e.Type == belay.EventReset:
		t.context, t.resumable = 0, false
	case e.Type == belay.EventRunStarted:
		t.resumable = true
	case e.Outcome != nil:
		t.resumable = e.Outcome.Status != belay.RunSuccess
	}
}

func usageFacts(u belay.Usage) (facts []string) {
	if u.InputTokens+u.OutputTokens > 0 {
		cached := ""
		if u.CachedTokens > 0 {
			cached = " (" + shortCount(u.CachedTokens) + " cached)"
		}
		about := ""
		if u.Estimated {
			about = "about "
		}
		facts = append(facts, about+shortCount(u.InputTokens)+" tokens in"+cached+", "+shortCount(u.OutputTokens)+" out")
	}
	if u.Cost >= 0.1 {
		facts = append(facts, fmt.Sprintf("%s$%.2f", u.CostBound.Prefix(), u.Cost))
	} else if u.Cost > 0 {
		facts = append(facts, fmt.Sprintf("%s$%.4f", u.CostBound.Prefix(), u.Cost))
	}
	return facts
}

func shortCount(n int) string {
	switch {
	case n < 1000:
		return strconv.Itoa(n)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.2fM", float64(n)/1e6)
}

// describeSize returns, for example, "3 lines" or "80 bytes".
func describeSize(text string) string {
	if lines := strings.Count(strings.TrimSuffix(text, "\n"), "\n") + 1; lines > 1 {
		return strconv.Itoa(lines) + " lines"
	}
	return strconv.Itoa(len(text)) + " bytes"
}
