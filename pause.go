package belay

import (
	"context"
	"sync"

	"github.com/belay/belay/internal/detach"
)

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
