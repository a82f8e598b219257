package belay

// This file goes back in a session: in place, or in a copy.

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"slices"

	"github.com/belay/belay/internal/timeline"
)

// Rewind puts the conversation back to just before an event, such as a prompt or a call's
// tool_started. A reply goes with its first call, so that a resume asks the model anew, and
// other open calls are closed without running. No file is touched: package checkpoint does both.
//
// The log only grows, so before can be an event that a rewind took back, or that rewind itself.
func (s *Session) Rewind(ctx context.Context, before int64) error {
	j, err := s.claim(ctx, false)
	if err != nil {
		return err
	}
	defer j.close()
	if parent := j.state.parent; parent != "" {
		return invalidInput("session %q is a child of %q: rewind that one", s.key.ID, parent)
	}
	then, err := s.stateBefore(ctx, before, j.state.seq)
	if err != nil {
		return err
	}
	const why = "the session was rewound"
	if err := j.append(j.state.closeTurn(why)...); err != nil {
		return err
	}
	rewound := dataEvent(EventRewound, timeline.Rewind{To: then.seq})
	then.seq, j.state = j.state.seq, then
	return j.append(append([]Event{rewound}, then.closeTurn(why)...)...)
}

// lastStatus is that of the last turn. A list cannot be made to show none.
func (s *state) lastStatus() RunStatus {
	if s.turn.end != nil {
		return s.turn.end.Outcome.Status
	}
	return cmp.Or(s.previous.Status, RunInterrupted)
}

// History is [Session.Events] without those that rewinds have taken back.
func (s *Session) History(ctx context.Context) iter.Seq2[Event, error] {
	return s.standing(ctx, math.MaxInt64)
}

// standing yields the events that stood just after the event end.
func (s *Session) standing(ctx context.Context, end int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		line, err := s.timeline(ctx, end)
		if err != nil {
			yield(Event{}, err)
			return
		}
		for e, err := range s.Events(ctx, 0) {
			if (err != nil || line.Has(e.Seq)) && !yield(e, err) {
				return
			}
		}
	}
}

// timeline ends at the event end, or where the log does now.
func (s *Session) timeline(ctx context.Context, end int64) (timeline.Timeline, error) {
	if s.err != nil {
		return timeline.Timeline{}, s.err
	}
	var rewinds []timeline.Rewind
	var last int64
	for record, err := range s.store.Read(ctx, s.key, 0) {
		if err != nil {
			return timeline.Timeline{}, s.wrap(err)
		}
		if last = record.Seq; record.Type != EventRewound {
			continue
		}
		r := timeline.Rewind{At: record.Seq}
		if err := json.Unmarshal(record.Data, &r); err != nil {
			return timeline.Timeline{}, damaged(Event{Type: record.Type, Session: s.key.ID, Seq: record.Seq}, err)
		}
		rewinds = append(rewinds, r)
	}
	return timeline.Until(min(end, last), rewinds), nil
}

// stateAt folds the log as it was just after the event end.
func (s *Session) stateAt(ctx context.Context, end int64) (*state, error) {
	line, err := s.timeline(ctx, end)
	if err != nil {
		return nil, err
	}
	state := newState()
	for e, err := range s.Events(ctx, 0) {
		switch {
		case err != nil:
		case line.Has(e.Seq):
			err = state.apply(e)
		default:
			state.passOver(e)
		}
		if err != nil {
			return nil, err
		}
	}
	return state, nil
}

// passOver notes the ids and keys of an event that does not stand, so that none is used twice.
func (s *state) passOver(e Event) {
	var keyed struct{ Key string }
	switch e.Type {
	case EventToolResult:
		s.callIDs[e.Call.ID] = true
	case EventRunStarted, EventSteered:
		if json.Unmarshal(e.Data, &keyed) == nil && keyed.Key != "" && s.keyed[keyed.Key] == nil {
			s.keyed[keyed.Key] = &turnRecord{digest: string(EventRewound)}
		}
	}
}

// stateBefore returns the state to go back to, in a log that ends at last. It leaves no
// turn without its input, and no round that has not begun.
func (s *Session) stateBefore(ctx context.Context, before, last int64) (*state, error) {
	switch {
	case last == 0:
		return nil, s.wrap(ErrNotFound)
	case before < 1 || before > last:
		return nil, invalidInput("session %q has no event %d: its events are 1 to %d", s.key.ID, before, last)
	}
	state, err := s.stateAt(ctx, before-1)
	if err != nil {
		return nil, err
	}
	begun := slices.ContainsFunc(state.round.calls, func(c *callState) bool { return c.intent != nil || c.result != nil })
	switch t := &state.turn; {
	case t.id != "" && !t.prompted && (t.call == nil || !begun):
		return s.stateAt(ctx, t.after)
	case state.round.open() && !begun:
		return s.stateAt(ctx, state.round.after)
	}
	return state, nil
}

// Fork copies the session to a new one, whose id is made up if it is empty. The
// fork closes pending calls without running them, and inherits no approval. The
// original is unchanged, and may be running.
func (s *Session) Fork(ctx context.Context, id string) (*Session, error) {
	source, err := s.stateAt(ctx, math.MaxInt64)
	if err != nil {
		return nil, err
	}
	return s.fork(ctx, id, source)
}

// ForkAt is [Session.Fork] of the session as [Session.Rewind] would leave it. The fork has
// nothing of what came later.
func (s *Session) ForkAt(ctx context.Context, id string, before int64) (*Session, error) {
	info, err := s.Info(ctx)
	if err != nil {
		return nil, err
	}
	source, err := s.stateBefore(ctx, before, info.Events)
	if err != nil {
		return nil, err
	}
	return s.fork(ctx, id, source)
}

func (s *Session) fork(ctx context.Context, id string, source *state) (*Session, error) {
	if id == "" {
		id = newID(12)
	}
	var events []Event
	renumbered := map[int64]int64{}
	for e, err := range s.standing(ctx, source.seq) {
		switch {
		case err != nil:
			return nil, err
		case e.Type == EventApprovalRequested, e.Type == EventApprovalSettled, e.Type == EventRewound:
			continue
		case e.Type == EventLeftOut:
			e.Data = renumberParts(e, renumbered)
		}
		events = append(events, e)
		renumbered[e.Seq] = int64(len(events))
	}
	closing := source.closeTurn("the session was forked")
	events = append(slices.Concat(events, closing), dataEvent(EventForked, forkPoint{s.key.ID, source.seq}))

	fork := s.sibling(id)
	j, err := fork.claim(ctx, false)
	if err != nil {
		return nil, err
	}
	defer j.close()
	if j.state.seq > 0 {
		return nil, invalidInput("session %q exists already: give the fork another id", id)
	}
	for _, e := range events {
		for _, blob := range e.Blobs() {
			if err := s.copyBlob(ctx, blob.SHA256, fork); err != nil {
				return nil, err
			}
		}
	}
	j.owner = source.owner
	if err := j.append(events...); err != nil {
		return nil, err
	}
	return fork, nil
}

// renumberParts returns the body of a left_out event, which names messages by their place in the log.
func renumberParts(e Event, renumbered map[int64]int64) json.RawMessage {
	var o omission
	_ = json.Unmarshal(e.Data, &o) // it has been folded
	for i, p := range o.Parts {
		o.Parts[i].Seq = renumbered[p.Seq]
	}
	return dataEvent(e.Type, o).Data
}

func (s *Session) copyBlob(ctx context.Context, sum string, to *Session) error {
	blob, err := s.Open(ctx, sum)
	if errors.Is(err, ErrNotFound) {
		return nil // a tool can list an artifact that it keeps elsewhere
	} else if err != nil {
		return err
	}
	defer blob.Close()
	_, err = to.store.PutBlob(ctx, to.key, blob)
	return err
}
