package host

import (
	"context"
	"iter"
	"sync"

	"github.com/belay/belay"
)

// Follow is [belay.Session.Follow] with deltas between the stored events, where
// the run is in this process. Stored events come with no gap and no repeat.
//
// The deltas before a message always spell the start of it, or all of it: one who
// joins during a reply gets it from its beginning, and a slow reader gets longer
// pieces or only the message. No reader holds up a run.
func (h *Host) Follow(ctx context.Context, caller belay.Caller, id string, after int64) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		key := belay.SessionKey{Tenant: caller.Tenant, ID: id}
		s, err := h.Session(ctx, caller, id)
		if err != nil {
			yield(belay.Event{}, err)
			return
		}
		reader := draftReader{draft: h.drafts.open(key), since: after}
		defer h.drafts.close(key)
		stored, stop := relay(ctx, s, after)
		defer stop()
		for {
			grown := reader.draft.grown()
			if !reader.catchUp(after, yield) {
				return
			}
			select {
			case <-grown:
			case next := <-stored:
				if next.err != nil {
					yield(belay.Event{}, next.err)
					return
				}
				if !reader.catchUp(after, yield) || !yield(next.event, nil) {
					return
				}
				switch after = next.event.Seq; next.event.Type {
				case belay.EventMessage, belay.EventAttemptFailed, belay.EventRunStarted, belay.EventRunFinished:
					reader.since = after
				}
			}
		}
	}
}

type step struct {
	event belay.Event
	err   error
}

// relay turns a session's log into a channel, whose last step is an error.
func relay(ctx context.Context, s *belay.Session, after int64) (steps <-chan step, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	out, left := make(chan step), make(chan struct{})
	var done sync.WaitGroup
	done.Go(func() {
		for e, err := range s.Follow(ctx, after) {
			select {
			case out <- step{e, err}:
			case <-left:
				return
			}
		}
	})
	return out, func() { close(left); cancel(); done.Wait() }
}
