package changes

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// Follows in a caller's metadata marks a turn that goes on with the task of the
// one before it. They are undone as one. The first release stored a --check as such turns.
const Follows = "follows"

// A history is what a session's log says of its spans.
type history struct {
	key    belay.SessionKey
	turns  []*turn // since the fork, if it is one
	calls  map[string]*turn
	forked bool
}

type turn struct {
	prompt string
	// wrote is set where a call ran a command or declared a write.
	wrote bool
	// recorded is set by [history.spans].
	recorded bool
}

func (t *turn) unrecorded() bool { return t.wrote && !t.recorded }

// noSnapshot is why a turn can be unrecorded.
const noSnapshot = "no snapshot of it is here: it ran in a child session, in another workspace, under another BELAY_HOME or with no snapshots"

func (t *turn) String() string {
	if t.prompt == "" {
		return "a turn with no prompt"
	}
	return "the turn " + strconv.Quote(clip.Line(clip.Head(t.prompt, 1<<10), 60))
}

func readHistory(ctx context.Context, session *belay.Session) (*history, error) {
	h := &history{calls: map[string]*turn{}}
	byID := map[string]*turn{}
	for e, err := range session.Events(ctx, 0) {
		if err != nil {
			return nil, err
		}
		h.key = belay.SessionKey{Tenant: e.Tenant, ID: e.Session}
		t := byID[e.Turn]
		if t == nil && e.Caller != nil && e.Caller.Metadata[Follows] != "" && len(h.turns) > 0 {
			t = h.turns[len(h.turns)-1]
			byID[e.Turn] = t
		} else if t == nil {
			t = new(turn)
			byID[e.Turn], h.turns = t, append(h.turns, t)
		}
		switch {
		case e.Type == belay.EventForked:
			h.forked, h.turns = true, nil
		case e.Message != nil:
			if t.prompt == "" && e.Message.Role == belay.RoleUser {
				t.prompt = e.Message.Text
			}
			for _, call := range e.Message.ToolCalls {
				h.calls[call.ID] = t
			}
		case e.Call != nil:
			h.calls[e.Call.ID] = t
			t.wrote = t.wrote || e.Type == belay.EventToolStarted && declaresWrites(e.Data)
		}
	}
	return h, nil
}

func declaresWrites(intent json.RawMessage) bool {
	var body struct{ Access belay.Access }
	return json.Unmarshal(intent, &body) == nil && (body.Access.Command != "" || len(body.Access.Writes) > 0)
}

// spans returns those of the session that are not undone, with their changes.
func (h *history) spans(ctx context.Context, s shelf, db *database) (spans []*span, _ error) {
	all, err := db.spans(h.key.ID)
	if err != nil {
		return nil, err
	}
	for _, span := range all {
		t := h.calls[span.call]
		if t == nil { // of a session with the same id, in another store
			continue
		}
		t.recorded = true
		switch span.state {
		case open:
			err = db.measure(ctx, span, intervals{{span.began, s.lastAlive(h.key)}}, nil)
		case closed:
			err = db.loadChanges(span)
		default:
			continue
		}
		if err != nil {
			return nil, err
		}
		spans = append(spans, span)
	}
	return spans, nil
}

// lastUndone returns the spans that the latest undo took back, with their changes.
func (h *history) lastUndone(db *database) ([]*span, error) {
	spans, err := db.spans(h.key.ID)
	spans = slices.DeleteFunc(spans, func(s *span) bool { return s.state != undone || h.calls[s.call] == nil })
	if err != nil || len(spans) == 0 {
		return nil, err
	}
	last := slices.MaxFunc(spans, func(a, b *span) int { return a.began.Compare(b.began) })
	spans = slices.DeleteFunc(spans, func(s *span) bool { return !s.began.Equal(last.began) || h.calls[s.call] != h.calls[last.call] })
	for _, s := range spans {
		err = errors.Join(err, db.loadChanges(s))
	}
	return spans, err
}
