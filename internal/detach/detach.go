// Package detach is how package host tells the loop that a run has no caller
// waiting on it, and may be handed from one process to another.
package detach

import (
	"context"
	"errors"
	"time"
)

// Terms change how one run begins and ends. The end of such a run's context is
// no interrupt: it stores no outcome, and leaves the turn for the next process.
type Terms struct {
	// Tenant and Session say whose terms they are, since a tool's context has them too.
	Tenant, Session string
	// Queue stores the start of a turn and runs nothing.
	Queue bool
	// Automatic marks a resume that nobody asked for. It takes up only a detached
	// turn that has work to do, and honours an interrupt that no run has seen.
	Automatic bool
	// Look, with Queue and Automatic, stores nothing at all.
	Look bool
	// Force takes the session, and its children, from a driver that still has them.
	Force bool
	// Pause, once closed, ends the run before its next step.
	Pause <-chan struct{}
}

// ErrPaused ends a run that has left its turn for the next process.
var ErrPaused = errors.New("the turn was left for another process")

// Needless is the error of a run that would add nothing: its input is stored
// already, or its turn has no work for it.
type Needless struct {
	Turn string
	// After is the sequence number before the turn's first event.
	After int64
	// Status is that of a session's summary.
	Status string
	// Until, if set, is when the turn will have work though its log has not grown.
	Until time.Time
}

func (*Needless) Error() string { return "there is nothing to start" }

type key struct{}

// With returns the context for a run on these terms.
func With(ctx context.Context, terms Terms) context.Context {
	return context.WithValue(ctx, key{}, &terms)
}

// From returns the terms of the nearest detached run, or nil.
func From(ctx context.Context) *Terms {
	terms, _ := ctx.Value(key{}).(*Terms)
	return terms
}
