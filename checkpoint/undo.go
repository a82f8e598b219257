package checkpoint

// This file chooses the spans that an undo, a redo or a rewind takes back and brings back.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/timeline"
)

// Options say what to do about the files of a [Conflict].
type Options struct {
	// Skip leaves them as they are, and does the rest.
	Skip bool
	// Force takes back the changes that someone else may have made, and removes files that may
	// be the only copy of older data. A redo brings those back. It overwrites no later edit.
	Force bool
}

var (
	errNothingToUndo = errors.New("the session has no changes to undo")
	errNothingToRedo = errors.New("the session has no undo or rewind to take back")
)

// Undo takes back the changes of the latest turn that has any, and tells the model. Edits that
// others have made to other lines of a file stay. Where a path cannot be put back without a loss,
// it fails with a [*Conflict]. One that was cut short can be repeated.
func (a *Archive) Undo(ctx context.Context, session *belay.Session, o Options) (Report, error) {
	return a.move(ctx, session, o, (*move).undo)
}

// Redo takes back the latest [Archive.Undo], or an [Archive.Rewind] that no run has followed.
func (a *Archive) Redo(ctx context.Context, session *belay.Session, o Options) (Report, error) {
	return a.move(ctx, session, o, (*move).redo)
}

// Rewind is [belay.Session.Rewind] that puts the files back too, as [Archive.Undo] does.
func (a *Archive) Rewind(ctx context.Context, session *belay.Session, before int64, o Options) (Report, error) {
	return a.move(ctx, session, o, func(m *move, ctx context.Context) error { return m.rewind(ctx, before, "Rewound the session.") })
}

// A move takes a session's files from one set of its spans to another.
type move struct {
	*history
	Options
	session *belay.Session
	spans   []*span
	flips   map[*span][]int64
	report  Report
}

func (a *Archive) move(ctx context.Context, session *belay.Session, o Options, f func(*move, context.Context) error) (Report, error) {
	session, release, err := session.Hold(ctx)
	if err != nil {
		return Report{}, err
	}
	defer release()
	m, err := a.newMove(ctx, session, o)
	if err == nil {
		err = f(m, ctx)
	}
	if err != nil {
		return Report{}, err
	}
	return m.report, nil
}

// newMove has a transaction of its own, so that what a crashed call did is on disk before any of it is undone.
func (a *Archive) newMove(ctx context.Context, session *belay.Session, o Options) (*move, error) {
	h, err := a.history(ctx, session)
	if err != nil {
		return nil, err
	}
	m := &move{history: h, Options: o, session: session, flips: map[*span][]int64{}}
	return m, m.use(ctx, func(db *database) (err error) {
		m.spans, err = h.spans(ctx, db)
		for _, s := range m.spans {
			if err == nil {
				m.flips[s], err = db.flips(s)
			}
		}
		return err
	})
}

func (m *move) undo(ctx context.Context) error {
	var t *turn
	var spans []*span
	err := m.use(ctx, func(db *database) error {
		for _, s := range slices.Backward(m.spans) {
			if s.state == undone || t != nil && t != m.turnOf(s) {
				continue
			}
			changes, err := db.changes(s)
			if err != nil {
				return err
			}
			if spans = append(spans, s); t == nil && (len(changes) > 0 || s.problem != "") {
				t = m.turnOf(s)
			}
		}
		return nil
	})
	spans = slices.DeleteFunc(spans, func(s *span) bool { return m.turnOf(s) != t })
	since := m.forked
	if len(spans) > 0 {
		since = m.calls[slices.IndexFunc(m.calls, func(c *call) bool { return c.turn == t })].seq - 1
	}
	now := m.until(m.last)
	unknown := m.turnsOf(func(c *call) bool { return c.seq > since && now.Has(c.seq) && c.unrecorded() })
	switch {
	case err != nil:
		return err
	case t == nil && len(unknown) > 0:
		return errors.New("the last turn cannot be undone, since " + noCheckpoint)
	case t == nil:
		return errNothingToUndo
	}
	return m.flip(ctx, t, spans, nil, unknown)
}

// redo takes back whichever came last.
func (m *move) redo(ctx context.Context) error {
	now := m.until(m.last)
	undoneAt := func(s *span) int64 {
		flips := slices.DeleteFunc(slices.Clone(m.flips[s]), func(seq int64) bool { return !now.Has(seq) })
		if s.state != undone || len(flips)%2 == 0 || !now.Has(m.byID[s.call].seq) {
			return -1
		}
		return flips[len(flips)-1]
	}
	// Format 1 has no event for an undo, but its time.
	later := func(a, b *span) int {
		if undoneAt(a) == 0 && undoneAt(b) == 0 {
			return a.began.Compare(b.began)
		}
		return cmp.Compare(undoneAt(a), undoneAt(b))
	}
	spans := slices.DeleteFunc(slices.Clone(m.spans), func(s *span) bool { return undoneAt(s) < 0 })
	var last *span
	if len(spans) > 0 {
		last = slices.MaxFunc(spans, later)
	}
	switch rewind := m.lastRewind(now); {
	case rewind > 0 && (last == nil || rewind > undoneAt(last)):
		if slices.ContainsFunc(m.runs, func(seq int64) bool { return seq > rewind && now.Has(seq) }) {
			return fmt.Errorf("the session has gone on since it was rewound: to leave that work for what came before, rewind to event %d", rewind)
		}
		return m.rewind(ctx, rewind, "Took back the rewind.")
	case last == nil:
		return errNothingToRedo
	}
	spans = slices.DeleteFunc(spans, func(s *span) bool { return later(s, last) != 0 || m.turnOf(s) != m.turnOf(last) })
	return m.flip(ctx, m.turnOf(last), nil, spans, nil)
}

// lastRewind returns the event of the latest that stands, other than those that only take back another.
func (h *history) lastRewind(now timeline.Timeline) int64 {
	for _, r := range slices.Backward(h.rewinds) {
		if now.Has(r.At) && !slices.ContainsFunc(h.rewinds, func(other timeline.Rewind) bool { return other.At == r.To+1 }) {
			return r.At
		}
	}
	return 0
}

// flip undoes or redoes the spans of a turn.
func (m *move) flip(ctx context.Context, t *turn, back, forward []*span, unknown []*turn) error {
	if waiting, err := m.session.Waiting(ctx); err != nil {
		return err
	} else if len(waiting) > 0 {
		return fmt.Errorf("call %s waits for approval: approve or deny it first", waiting[0].CallID)
	}
	if err := m.use(ctx, func(db *database) error { return m.restore(ctx, db, back, forward, unknown) }); err != nil {
		return err
	}
	did, advice := "Undid", ", and do not redo that work unless you are asked to"
	if forward != nil {
		did, advice = "Redid", ""
	}
	// The spans are marked last, so that no crash leaves an undo of which the model has not heard.
	ctx = context.WithoutCancel(ctx)
	notice := fmt.Sprintf("The user %s the changes that %s made to the workspace. %s Read a file again before you rely on it%s.",
		strings.ToLower(did), t, m.report, advice)
	m.report.did = fmt.Sprintf("%s %s.", did, t)
	if err := m.session.Notify(ctx, notice); err != nil {
		return fmt.Errorf("the files are back, but the model was not told, so do this again: %w", err)
	}
	var noticed int64
	for e, err := range m.session.Events(ctx, m.last) {
		if err != nil {
			return err
		}
		if e.Type == belay.EventNotice {
			noticed = e.Seq
		}
	}
	return m.use(ctx, func(db *database) (err error) {
		for _, s := range slices.Concat(back, forward) {
			err = cmp.Or(err, db.exec(`INSERT INTO flip VALUES (?, ?)`, s.id, noticed))
		}
		return cmp.Or(err, db.mark(back, forward))
	})
}

func (db *database) mark(back, forward []*span) (err error) {
	for state, spans := range map[spanState][]*span{undone: back, closed: forward} {
		for _, s := range spans {
			err = cmp.Or(err, db.exec(`UPDATE span SET state = ? WHERE id = ?`, state, s.id))
		}
	}
	return err
}

// rewind moves the files first, so that it can be repeated after a crash.
func (m *move) rewind(ctx context.Context, before int64, did string) error {
	if err := m.checkEvent(before); err != nil {
		return err
	}
	if err := m.restoreTo(ctx, before, true); err != nil {
		return err
	}
	m.report.did = did
	if err := m.session.Rewind(context.WithoutCancel(ctx), before); err != nil {
		return fmt.Errorf("the files are back, but the conversation is not, so do this again: %w", err)
	}
	return nil
}

// restoreTo puts the files as they were before an event. With mark, they are the session's own.
func (m *move) restoreTo(ctx context.Context, before int64, mark bool) error {
	back, forward, unknown := m.towards(before)
	if m.shelf == nil {
		return m.restore(ctx, nil, nil, nil, unknown)
	}
	return m.use(ctx, func(db *database) error {
		if err := m.restore(ctx, db, back, forward, unknown); err != nil || !mark {
			return err
		}
		return db.mark(back, forward)
	})
}

func (h *history) checkEvent(seq int64) error {
	if seq < 1 || seq > h.last {
		return fmt.Errorf("session %q has no event %d: its events are 1 to %d", h.key.ID, seq, h.last)
	}
	return nil
}

// towards returns the spans to take back and to bring back, for the files to be as they were before
// an event. Those turns are unknown that have a call of which it cannot tell the changes.
func (m *move) towards(before int64) (back, forward []*span, unknown []*turn) {
	now, then := m.until(m.last), m.until(before-1)
	holds := func(s *span, line timeline.Timeline) bool {
		holds := line.Has(m.byID[s.call].seq)
		for _, seq := range m.flips[s] {
			holds = holds != (line.Has(seq) && line.Has(m.byID[s.call].seq))
		}
		return holds
	}
	for _, s := range m.spans {
		switch wanted := holds(s, then); {
		case wanted == holds(s, now):
		case !wanted && s.state != undone:
			back = append(back, s)
		case wanted && s.state == undone:
			forward = append(forward, s)
		}
	}
	return back, forward, m.turnsOf(func(c *call) bool {
		// A span of format 1 cannot be cut.
		return c.wrote && now.Has(c.seq) != then.Has(c.seq) && (c.span == nil || then.Has(c.seq) != then.Has(m.byID[c.span.call].seq))
	})
}

// use does nothing where the session has no checkpoints.
func (m *move) use(ctx context.Context, f func(*database) error) error {
	if m.shelf == nil {
		return nil
	}
	return m.shelf.use(ctx, f)
}

func (m *move) restore(ctx context.Context, db *database, back, forward []*span, unknown []*turn) error {
	r := &restoration{db: db, Options: m.Options, reasons: unknownChanges(unknown)}
	all := slices.Concat(back, forward)
	if len(all) == 0 {
		m.report = r.report()
		return r.conflict()
	}
	if r.place = m.placeOf(all[0]); m.branch != nil {
		r.place = m.branch.place()
	}
	edits, err := r.editsOf(ctx, back, forward)
	if err == nil {
		m.report, err = r.run(ctx, edits)
	}
	if err == nil {
		m.report.Stays = remains(ctx, db, m.placeOf(all[0]), back)
	}
	return err
}

func unknownChanges(turns []*turn) (reasons []string) {
	for _, t := range turns {
		reasons = append(reasons, fmt.Sprintf("What %s changed is not known, since %s.", t, noCheckpoint))
	}
	return reasons
}
