package belay

import (
	"slices"
	"strings"
	"time"
)

// A round is the calls of the newest assistant message, and what became of them.
type round struct {
	calls     []*callState
	approvals []*approvalState
	// decisions counts settled approvals, so that the loop can tell that one has arrived.
	decisions int
}

type callState struct {
	ToolCall
	intent *intent
	result *Result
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

func (r *round) start(in intent) error {
	c := r.call(in.CallID)
	if c == nil {
		return errOutOfPlace
	}
	c.intent = &in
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

// settle returns the request that d decides, if there is one.
func (r *round) settle(d Decision) *approvalState {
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
		if c := r.call(own); c != nil && c.result == nil && a.decision == nil && !a.expired(now) {
			list = append(list, a.Approval)
		}
	}
	return list
}

// expiry returns when the last of the waiting requests expires, if they all do.
func (r *round) expiry() (last time.Time) {
	for _, a := range r.waiting(time.Now()) {
		if a.Expires.IsZero() {
			return time.Time{}
		} else if a.Expires.After(last) {
			last = a.Expires
		}
	}
	return last
}

// message gives the model the results in call order, whatever order they came in.
func (r *round) message() Message {
	m := Message{Role: RoleTool, ToolOutputs: make([]ToolOutput, len(r.calls))}
	for i, c := range r.calls {
		m.ToolOutputs[i] = ToolOutput{CallID: c.ID, Tool: c.Name, Text: c.result.render(), Failed: c.result.Code.Status() != StatusOK}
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
		result := notRun(why)
		if a := r.approval(c.ID); c.intent != nil {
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
