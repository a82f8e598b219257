package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/timeline"
)

// follows in a caller's metadata marks a turn that goes on with the task of the one
// before it. They are undone as one. The first release stored a --check as such turns.
const follows = "follows"

// A history is what a session's log says of its spans.
type history struct {
	key     belay.SessionKey
	archive *Archive
	// shelf is nil if the session has no checkpoints, and branch if it has none.
	shelf   *shelf
	branch  *Branch
	calls   []*call
	byID    map[string]*call
	rewinds []timeline.Rewind
	// runs has the events that start one, and forked the one that ends what a fork has copied.
	runs         []int64
	forked, last int64
}

type turn struct {
	prompt string
	// tool is the first that it calls.
	tool string
}

func (t *turn) String() string {
	if t.prompt == "" {
		return "the call of " + strconv.Quote(t.tool)
	}
	return "the turn " + strconv.Quote(clip.Line(clip.Head(t.prompt, 1<<10), 60))
}

type call struct {
	turn *turn
	// seq is the event that started it, or else the first that names it.
	seq     int64
	started bool
	// wrote is set where it ran a command or declared a write.
	wrote bool
	// span is the first that covers it, and is set by [history.spans].
	span *span
}

func (c *call) unrecorded() bool { return c.wrote && c.span == nil }

// noCheckpoint is why a call can be unrecorded.
const noCheckpoint = "no checkpoint of it is here: it ran in another session or workspace, on another machine, or with no snapshots"

func (a *Archive) history(ctx context.Context, session *belay.Session) (*history, error) {
	h := &history{archive: a, byID: map[string]*call{}}
	turns := map[string]*turn{}
	var latest *turn
	for e, err := range session.Events(ctx, 0) {
		if err != nil {
			return nil, err
		}
		h.key, h.last = belay.SessionKey{Tenant: e.Tenant, ID: e.Session}, e.Seq
		if turns[e.Turn] == nil {
			if latest == nil || e.Caller == nil || e.Caller.Metadata[follows] == "" {
				latest = new(turn)
			}
			turns[e.Turn] = latest
		}
		switch t := turns[e.Turn]; {
		case e.Type == belay.EventForked:
			h.forked = e.Seq
		case e.Type == belay.EventRunStarted:
			h.runs = append(h.runs, e.Seq)
		case e.Type == belay.EventRewound:
			r := timeline.Rewind{At: e.Seq}
			if err := json.Unmarshal(e.Data, &r); err != nil {
				return nil, err
			}
			h.rewinds = append(h.rewinds, r)
		case e.Message != nil:
			if t.prompt == "" && e.Message.Role == belay.RoleUser {
				t.prompt = e.Message.Text
			}
			for _, c := range e.Message.ToolCalls {
				h.note(c.ID, t, e)
			}
		case e.Call != nil:
			t.tool = cmp.Or(t.tool, clip.Line(e.Call.Name, 60))
			h.note(e.Call.ID, t, e)
		}
	}
	shelves, err := a.shelves(h.key)
	if len(shelves) > 0 {
		h.shelf = shelves[0]
	}
	if b, branchErr := a.Branch(h.key); branchErr == nil {
		h.branch, h.shelf = b, a.shelf(b.stored.Shelf)
	} else if !errors.Is(branchErr, ErrNoBranch) {
		return nil, branchErr
	}
	return h, err
}

func (h *history) note(id string, t *turn, e belay.Event) {
	c := h.byID[id]
	if c == nil {
		c = &call{turn: t, seq: e.Seq}
		h.byID[id], h.calls = c, append(h.calls, c)
	}
	if e.Type == belay.EventToolStarted && !c.started {
		var intent struct{ Access belay.Access }
		_ = json.Unmarshal(e.Data, &intent) // the session has read it
		c.seq, c.started, c.wrote = e.Seq, true, intent.Access.Command != "" || len(intent.Access.Writes) > 0
	}
}

// until returns what stood just after an event.
func (h *history) until(seq int64) timeline.Timeline { return timeline.Until(seq, h.rewinds) }

func (h *history) turnOf(s *span) *turn { return h.byID[s.call].turn }

// spans returns those of the session, after a look at the places where one is open.
func (h *history) spans(ctx context.Context, db *database) ([]*span, error) {
	spans, err := db.spans(`session = ?`, h.key.ID)
	if i := slices.IndexFunc(spans, func(s *span) bool { return s.state == open }); i >= 0 && err == nil {
		if _, err = db.look(ctx, h.key.Tenant, h.placeOf(spans[i])); err == nil {
			spans, err = db.spans(`session = ?`, h.key.ID)
		}
	}
	// A session with the same id can be in another store.
	spans = slices.DeleteFunc(spans, func(s *span) bool { return h.byID[s.call] == nil })
	for _, s := range slices.Backward(spans) {
		h.byID[s.call].span = s
	}
	var run *span // of format 1
	for _, c := range h.calls {
		if c.span != nil && c.span.turn == "" {
			run = c.span
		} else if c.span == nil && run != nil && h.turnOf(run) == c.turn {
			c.span = run
		}
	}
	return spans, err
}

func (h *history) placeOf(s *span) *place {
	if h.branch != nil && h.branch.Dir == s.workspace {
		return h.branch.place()
	}
	return &place{dir: s.workspace, tree: h.archive.treeOf(s.workspace), guessHidden: true}
}

// turnsOf returns the turns of the calls that are selected, in order.
func (h *history) turnsOf(selects func(*call) bool) (turns []*turn) {
	for _, c := range h.calls {
		if selects(c) {
			turns = append(turns, c.turn)
		}
	}
	return slices.Compact(turns)
}
