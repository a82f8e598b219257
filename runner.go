package belay

import (
	"context"
	"errors"
	"fmt"
	"sync"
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

// A draining process pauses its detached runs between two steps. One step of a
// parent can be many of its children's, so those pause too.

// pauseSignal returns the channel that asks this run to pause, if it can. A child
// can only if every call above it will be made again.
func (r *run) pauseSignal() <-chan struct{} {
	switch call := r.parent; {
	case r.terms != nil:
		return r.terms.Pause
	case r.session.parent != "" && call.isRunning() && call.Tool.Repeatable && call.lull.cancel != nil:
		return call.run.pauseSignal()
	}
	return nil
}

// paused reports whether the run should leave its turn for the next process.
func (r *run) paused() bool {
	if r.state.turn.stopAsked {
		return false
	}
	select {
	case <-r.pauseSignal():
		return true
	case <-r.lifetime:
		return r.terms != nil
	default:
		return false
	}
}

// pause returns the error that ends a paused run. A child's tool must not take
// that for a result, so the child holds it back until the call is cancelled.
func (r *run) pause() error {
	if r.terms == nil {
		r.parent.lull.await()
	}
	return &Error{Code: ControlInterrupted, Reason: detach.ErrPaused.Error(), Err: context.Canceled}
}

// A lull cancels a call once one of its children has paused and none is in a step.
type lull struct {
	cancel    context.CancelFunc
	cancelled <-chan struct{}

	mu     sync.Mutex
	busy   int
	wanted bool
}

// count adds to the number of children that are at work.
func (l *lull) count(n int, pausing bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.busy, l.wanted = l.busy+n, l.wanted || pausing
	if l.wanted && l.busy == 0 {
		l.cancel()
	}
}

func (l *lull) await() {
	l.count(-1, true)
	<-l.cancelled
	l.count(+1, true)
}

func (l *lull) came() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.wanted
}
