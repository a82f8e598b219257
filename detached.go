package belay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/internal/detach"
)

// This file is the loop's side of package host.

// terms returns nil unless ctx is that of a detached run of this very session.
func (s *Session) terms(ctx context.Context) *detach.Terms {
	if t := detach.From(ctx); t != nil && (SessionKey{t.Tenant, t.Session}) == s.key {
		return t
	}
	return nil
}

// forced reports whether to take the claim from a driver that still has it.
func (s *Session) forced(ctx context.Context) bool {
	t := detach.From(ctx)
	return t != nil && t.Force && (s.parent != "" || s.terms(ctx) != nil)
}

// claimDetached is claim for a run that begins only if the log says it should.
// It outwaits a claim that is about to end, since a follower sees a run's outcome
// a moment before its driver lets go.
func (s *Session) claimDetached(ctx context.Context, terms *detach.Terms, start runStart) (*journal, error) {
	// Look first where a needless claim could fence a driver: by force, or if its own has lapsed.
	if terms.Automatic && (terms.Queue || terms.Force) {
		j, err := s.read(ctx)
		// A frozen driver is to lose even a turn that it has ended, or it would block the next.
		if err == nil && (!terms.Force || !j.state.turn.detached) {
			err = j.state.refuseDetached(terms, start)
		}
		if err != nil {
			return nil, err
		}
	}
	for wait := time.Millisecond; ; wait *= 2 {
		j, err := s.claim(ctx)
		busy := errors.Is(err, ErrBusy)
		if busy {
			j, err = s.read(ctx)
		}
		if err != nil {
			return nil, err
		}
		refusal := j.state.refuseDetached(terms, start)
		if !busy {
			if refusal == nil {
				return j, nil
			}
			j.close()
		}
		if t := &j.state.turn; refusal == nil && (wait > time.Second || t.id != "" && t.end == nil && !t.queued) {
			refusal = ErrBusy
		}
		if refusal != nil {
			return nil, s.wrap(refusal)
		}
		sleep(ctx, wait)
	}
}

// refuseDetached says why a detached run should not begin, if it should not.
func (s *state) refuseDetached(terms *detach.Terms, start runStart) error {
	t, due := &s.turn, s.due()
	needless := &detach.Needless{Turn: t.id, After: t.after, Status: string(RunInterrupted)}
	if due {
		needless.Status = string(RunUnfinished)
	} else if t.end != nil {
		needless.Status = string(t.end.Outcome.Status)
	}
	if t.detached && needless.Status == string(RunWaiting) {
		needless.Until = s.round.expiry()
	}
	earlier, ended := s.keyed[start.Key]
	switch present := start.Key != "" && start.Key == t.start.Key; {
	case s.seq == 0 && start.Resumed:
		return ErrNotFound
	case terms.Automatic:
		// Even one that may run nothing can end a turn that was asked to stop.
		if !due || terms.Look || terms.Queue && !t.stopAsked {
			return needless
		}
	case start.Resumed:
		if due || needless.Status == string(RunSuccess) {
			return needless
		}
	case present && start.Digest == t.start.Digest:
		return needless
	case !present && ended && start.Digest == earlier.digest:
		return &detach.Needless{Turn: earlier.end.Turn, After: earlier.after, Status: string(earlier.end.Outcome.Status)}
	case present || ended:
		return fmt.Errorf("key %q: %w", start.Key, ErrMismatch)
	case due:
		return ErrBusy
	}
	return nil
}

// due reports whether a detached turn has work that nobody need ask for.
func (s *state) due() bool {
	t := &s.turn
	return t.detached && (t.end == nil || t.settled || t.stopAsked || t.end.Outcome.Status == RunWaiting && len(s.round.waiting(time.Now())) == 0)
}

// marked returns start with what the log must know of this run's terms.
func (r *run) marked(start runStart) runStart {
	if t := r.terms; t != nil {
		start.Detached, start.Automatic, start.Queued = true, t.Automatic, t.Queue && !t.Automatic
	}
	return start
}

// maxFruitless bounds the automatic resumes that get a turn no further, so that
// one that crashes its process, or that the store refuses, is not tried for ever.
const maxFruitless = 10

var errFruitless = &Error{Code: RuntimeUnknown, Reason: fmt.Sprintf(
	"the turn was taken up %d times and got no further: find the cause in the service's log, and then resume it", maxFruitless)}
