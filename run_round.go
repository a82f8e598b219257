package belay

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/loopguard"
	"github.com/belay/belay/internal/text/clip"
)

// A round is the newest calls, and what became of them.
type round struct {
	kind      roundKind
	after     int64 // the sequence number before its first event
	calls     []*callState
	approvals []*approvalState
	// decisions counts settled approvals, so that the loop can tell that one has arrived.
	decisions int
}

// A roundKind says who asked for a round's calls.
type roundKind int

const (
	modelRound  roundKind = iota
	directRound           // the program, with CallTool
	checkRound            // the turn's Check
)

type callState struct {
	ToolCall
	intent *intent
	result *Result
	// started and ended are the times of those two.
	started, ended time.Time
}

// ran reports whether a call that has its result was started, and came to an end.
func (c *callState) ran() bool {
	return c.intent != nil && c.result.Code != CodeInterrupted && c.result.Code.Status() != StatusBlocked
}

// sleeps needs a duration after the word, since a search for it is no wait.
var sleeps = regexp.MustCompile(`(?i)\bsleep[ \t(]+(-[a-z]+ )?"?(\$|[0.]*[1-9])`)

// waited returns how long the call waited on purpose: it ran sleep, or it took a second or
// more and succeeded. A slow call that fails, such as a test, is no wait.
func (c *callState) waited() time.Duration {
	if c.intent == nil {
		return 0
	}
	took := c.ended.Sub(c.started)
	if sleeps.MatchString(c.intent.Access.Command) || took >= time.Second && c.result.Code.Status() == StatusOK {
		return took
	}
	return 0
}

// subject returns the command that the call ran, or else its tool and arguments.
func (c *callState) subject() string {
	if c.intent != nil && c.intent.Access.Command != "" {
		return c.intent.Access.Command
	}
	return c.Name + " " + string(c.Args)
}

// describe says in a few words how the call ended.
func (c *callState) describe() string {
	p := c.result.Process
	if c.result.Code == CodeNonZeroExit && p != nil && p.ExitCode != nil {
		return fmt.Sprint("exit code ", *p.ExitCode)
	}
	return string(c.result.Code)
}

type approvalState struct {
	Approval
	decision *Decision
	changes  int
}

func (r *round) open() bool {
	return slices.ContainsFunc(r.calls, func(c *callState) bool { return c.result == nil })
}

func (r *round) call(id string) *callState {
	for _, c := range r.calls {
		if c.ID == id {
			return c
		}
	}
	return nil
}

func (r *round) start(in intent, at time.Time) error {
	c := r.call(in.CallID)
	if c == nil {
		return errOutOfPlace
	}
	c.intent, c.started = &in, at
	// A child that still waits will ask again.
	r.approvals = slices.DeleteFunc(r.approvals, func(a *approvalState) bool {
		return strings.HasPrefix(a.CallID, c.ID+childSeparator) || a.CallID == c.ID && a.decision == nil
	})
	return nil
}

func (r *round) approval(callID string) *approvalState {
	for _, a := range r.approvals {
		if a.CallID == callID {
			return a
		}
	}
	return nil
}

// request replaces any earlier request for the same call, and its decision.
func (r *round) request(a Approval) {
	if old := r.approval(a.CallID); old != nil {
		*old = approvalState{Approval: a, changes: old.changes + 1}
		return
	}
	r.approvals = append(r.approvals, &approvalState{Approval: a})
}

// decide returns the request that d decides, if there is one.
func (r *round) decide(d Decision) *approvalState {
	a := r.approval(d.CallID)
	if a == nil || a.decision != nil || a.Digest != d.Digest {
		return nil
	}
	a.decision = &d
	r.decisions++
	return a
}

// waiting returns the requests that can still be settled.
func (r *round) waiting(now time.Time) []Approval {
	var list []Approval
	for _, a := range r.approvals {
		own, _, _ := strings.Cut(a.CallID, childSeparator)
		c := r.call(own)
		if c != nil && c.result == nil && a.decision == nil && !a.expired(now) {
			list = append(list, a.Approval)
		}
	}
	return list
}

// lastExpiry returns when the last of some requests expires, if they all do.
func lastExpiry(requests []Approval) (last time.Time) {
	for _, a := range requests {
		if a.Expires.IsZero() {
			return time.Time{}
		}
		if a.Expires.After(last) {
			last = a.Expires
		}
	}
	return last
}

// message gives the model the results in call order, whatever order they came in.
func (r *round) message() Message {
	m := Message{Role: RoleTool, ToolOutputs: make([]ToolOutput, len(r.calls))}
	for i, c := range r.calls {
		m.ToolOutputs[i] = ToolOutput{
			CallID: c.ID, Tool: c.Name, Text: c.result.render(),
			Failed: c.result.Code.Status() != StatusOK, Files: len(c.result.Attachments),
		}
		m.Attachments = append(m.Attachments, c.result.Attachments...)
	}
	return m
}

// abandon returns the events that close the round's open calls without running them.
func (r *round) abandon(why string) []Event {
	var events []Event
	for _, c := range r.calls {
		if c.result != nil {
			continue
		}
		result, a := notRun(why), r.approval(c.ID)
		if c.intent != nil {
			result = mayHaveRun()
		} else if a != nil && a.decision != nil && !a.decision.Approved {
			result = a.decision.refusal()
		}
		events = append(events, resultEvent(c.ToolCall, result))
	}
	return events
}

func notRun(why string) Result {
	return Result{Code: CodeInterrupted, Text: "This call did not run: " + why + "."}
}

func mayHaveRun() Result {
	return Result{Code: CodeInterrupted, Text: "This call was interrupted and its outcome is unknown. " +
		"It may have run, in whole or in part, or be running still. Check its effects before you repeat it."}
}

// failures are a turn's failed calls, in order.
type failures []failure

type failure struct {
	call      *callState
	recovered bool
}

func (f *failures) observe(c *callState) {
	if c.result.Code.Status() != StatusOK {
		*f = append(*f, failure{call: c})
		return
	}
	for i, earlier := range *f {
		(*f)[i].recovered = earlier.recovered || recovers(c, earlier.call)
	}
}

// recoverAll follows a check that has passed, which shows that the work is done in spite of them.
func (f failures) recoverAll() {
	for i := range f {
		f[i].recovered = true
	}
}

// recovers reports whether a call that succeeded did what a failed one was for.
func recovers(ok, failed *callState) bool {
	switch {
	case failed.result.Code == CodeUnknownTool:
		return true
	case failed.result.Code == CodeArgumentError && failed.intent == nil:
		return ok.Name == failed.Name
	case ok.intent != nil && failed.intent != nil:
		a, b := ok.intent.Access, failed.intent.Access
		switch {
		case b.Command != "":
			return a.Command == b.Command && a.Dir == b.Dir
		case len(b.Writes) > 0:
			return slices.Equal(a.Writes, b.Writes)
		case len(b.Reads) > 0:
			return ok.Name == failed.Name && slices.Equal(a.Reads, b.Reads)
		}
	}
	return ok.Name == failed.Name && bytes.Equal(jsonx.Canonical(ok.Args), jsonx.Canonical(failed.Args))
}

func (f failures) split() (recovered, unrecovered []string) {
	for _, one := range f {
		if one.recovered {
			recovered = append(recovered, one.call.ID)
		} else {
			unrecovered = append(unrecovered, one.call.ID)
		}
	}
	return recovered, unrecovered
}

// maxIdleRounds is how many rounds in a row may have no call that runs.
const maxIdleRounds = 5

// A guard detects a turn that gets nowhere.
type guard struct {
	loops loopguard.Detector
	idle  int // the last rounds in which no call could run
	last  *callState
}

func (g *guard) observe(calls []*callState) {
	g.idle++
	var waited time.Duration
	round := make([]loopguard.Call, len(calls))
	for i, c := range calls {
		round[i] = loopguard.Call{Tool: c.Name, Args: string(jsonx.Canonical(c.Args)), Code: string(c.result.Code), Result: c.result.Text}
		if c.result.Full != nil { // a cut text names its own call, so only the whole can be compared
			round[i].Result = c.result.Full.SHA256
		}
		for _, a := range c.result.Attachments {
			round[i].Attachments += a.SHA256
		}
		if c.intent != nil {
			g.idle = 0
		}
		g.last, waited = c, max(waited, c.waited())
	}
	g.loops.Add(round, waited)
}

func (g *guard) check() *Error {
	switch {
	case g.idle >= maxIdleRounds:
		return errorf(ToolExecutionFailed, "no call could run in %d rounds in a row; the last, to %s, got %s: %s",
			g.idle, clip.Line(g.last.Name, 100), g.last.result.Code, clip.Line(g.last.result.Text, 300))
	case g.loops.Repeats() >= loopguard.StopAt:
		return errorf(ToolLoopGuard,
			"the model made the same calls %d times over with the same results, the last to %s, and a warning did not stop it: give it more to go on, or try another model",
			loopguard.StopAt, clip.Line(g.last.Name, 100))
	}
	return nil
}
