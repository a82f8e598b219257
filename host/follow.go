package host

import (
	"context"
	"fmt"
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
		stored, stop := h.relay(ctx, s, key, after)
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
func (h *Host) relay(ctx context.Context, s *belay.Session, key belay.SessionKey, after int64) (steps <-chan step, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	out, left := make(chan step), make(chan struct{})
	var done sync.WaitGroup
	done.Go(func() {
		for {
			batch := h.read(ctx, s, after)
			for i, next := range batch {
				batch[i], after = step{}, next.event.Seq
				select {
				case out <- next:
				case <-left:
					return
				}
				if next.err != nil {
					return
				}
			}
			if _, err := h.store.Follow(ctx, key, after); err != nil {
				select {
				case out <- step{err: fmt.Errorf("session %q: %w", key.ID, err)}:
				case <-left:
				}
				return
			}
		}
	})
	return out, func() { close(left); cancel(); done.Wait() }
}

// An event can have megabytes, and every follower decodes a copy of its own. So only a
// few read at once, and each stops after about a megabyte.
const (
	maxReading = 4
	batchBytes = 1 << 20
)

func (h *Host) read(ctx context.Context, s *belay.Session, after int64) (batch []step) {
	if err := h.reading.Acquire(ctx, 1); err != nil {
		return []step{{err: err}}
	}
	defer h.reading.Release(1)
	size := 0
	for e, err := range s.Events(ctx, after) {
		batch = append(batch, step{e, err})
		size += roughSize(e)
		if size >= batchBytes {
			break
		}
	}
	return batch
}

func roughSize(e belay.Event) int {
	size := 512 + len(e.Text) + len(e.Data)
	switch {
	case e.Message != nil:
		size += len(e.Message.Text) + len(e.Message.Reasoning)
		for _, call := range e.Message.ToolCalls {
			size += len(call.Args)
		}
	case e.Result != nil:
		size += len(e.Result.Text)
	case e.Outcome != nil:
		size += len(e.Outcome.Text)
	}
	return size
}
