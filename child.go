package belay

import (
	"context"
	"strings"
	"sync/atomic"
)

// childSeparator joins the parts of the id of an approval that a child waits for:
// the parent's call, a tag for the child, and the child's call. No call's own id has it.
const childSeparator = "/"

// Child returns a session of a that belongs to the tool call of ctx, which tells
// its children apart by name. A child lives in the parent's store, runs for the
// parent's caller, counts against the parent's budget, and is deleted with it.
//
// The same call gets the same children after a crash. What it sends them again,
// in the same order, is repeated from their logs or goes on where it stopped, so
// such a tool should be Repeatable. If it is, and returns the [ErrWaiting] of a
// child, or those of several joined, the parent waits too, and lists their
// approvals as its own.
//
// A name that starts with a slash is the session's rather than the call's, so a
// later call gets that child too.
func (a *Agent) Child(ctx context.Context, name string) *Session {
	c := scopeOf(ctx)
	if c == nil || c.IdempotencyKey == "" {
		return &Session{agent: a, err: errNoCall}
	}
	owner := c.IdempotencyKey
	if strings.HasPrefix(name, "/") {
		owner = c.Session
	}
	child := c.run.session.sibling("child-" + digest(owner, name)[:20]).As(c.Caller)
	child.agent, child.parent, child.sends = a, c.Session, new(atomic.Int64)
	c.children.Store(child.key.ID, true)
	return child
}

// park returns the events that make a call wait, if err says that its children do.
func (c *callScope) park(err error) []Event {
	var events []Event
	for _, child := range waitingIn(err) {
		if _, own := c.children.Load(child.session); !own {
			continue
		}
		tag := child.session[len(child.session)-8:]
		for _, a := range child.waiting {
			a.CallID, a.Child = strings.Join([]string{c.ID, tag, a.CallID}, childSeparator), child.session
			events = append(events, Event{Type: EventApprovalRequested, Approval: &a})
		}
	}
	if events == nil {
		return nil
	}
	return append([]Event{{Type: EventToolParked, Call: &ToolCall{ID: c.ID, Name: c.Name}}}, events...)
}

// childsCallID undoes what park did to an id.
func childsCallID(id string) string {
	parts := strings.SplitN(id, childSeparator, 3)
	return parts[len(parts)-1]
}

// waitingIn is errors.As for every match in an error's tree.
func waitingIn(err error) (all []*waitingError) {
	switch err := err.(type) { //nolint:errorlint // this is the walk
	case *waitingError:
		return []*waitingError{err}
	case interface{ Unwrap() error }:
		return waitingIn(err.Unwrap())
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			all = append(all, waitingIn(inner)...)
		}
	}
	return all
}

// charge counts usage against every run that this one is a tool call of.
func (r *run) charge(usage Usage) {
	if parent := r.parent; parent != nil && usage != (Usage{}) {
		// A parent that has given up on the call, or cannot store, has stopped counting.
		_ = parent.whileRunning(func() error {
			parent.run.charge(usage)
			return parent.run.record(Event{Type: EventChildUsage, Usage: &usage})
		})
	}
}
