package changes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
)

// A Conflict is why an undo or a redo changed nothing. One that skips them goes through.
type Conflict struct{ reasons []string }

func (c *Conflict) Error() string { return "no file was touched. " + strings.Join(c.reasons, " ") }

// A Direction is the way in which [Archive.Move] goes. Its value is a verb.
type Direction string

const (
	// Undo takes back the changes of the latest turn that has any. It replaces
	// nothing of which there is no copy, so Redo can always take it back in turn.
	Undo Direction = "undo"
	// Redo takes back the latest Undo.
	Redo Direction = "redo"
)

var errNothingTo = map[Direction]error{
	Undo: errors.New("the session has no changes to undo"),
	Redo: errors.New("the session has no undo to take back"),
}

// Move undoes or redoes a turn, tells the model, and returns a summary. Where a
// path cannot be put back without a loss it fails with a [*Conflict], or with skip
// leaves that path as it is. One that was cut short can be repeated. The session
// must be kept in store.
func (a Archive) Move(ctx context.Context, store belay.Store, session *belay.Session, way Direction, skip bool) (summary string, err error) {
	h, err := readHistory(ctx, session)
	if err != nil {
		return "", err
	}
	shelves, err := a.shelves(h.key)
	switch {
	case err != nil:
		return "", err
	case len(shelves) == 0 && way == Undo && slices.ContainsFunc(h.turns, (*turn).unrecorded):
		return "", errors.New("the last turn cannot be undone, since " + noSnapshot)
	case len(shelves) == 0:
		return "", errNothingTo[way]
	}
	u := &undo{session: session, shelf: shelves[0], way: way, skip: skip}
	if err := u.restoreClaimed(ctx, store, h.key); err != nil {
		return "", err
	}
	state, did, advice := undone, "Undid", ", and do not redo that work unless you are asked to"
	if way == Redo {
		state, did, advice = closed, "Redid", ""
	}
	// The spans are marked last, so that no crash leaves an undo of which the model has not heard.
	ctx = context.WithoutCancel(ctx)
	notice := fmt.Sprintf("The user %s the changes that %s made to the workspace. %s "+
		"Read a file again before you rely on it%s.", strings.ToLower(did), u.turn, u.outcome, advice)
	if err := session.Notify(ctx, notice); err != nil {
		return "", fmt.Errorf("the files are back, but the model was not told, so %s again: %w", way, err)
	}
	now := time.Now()
	return fmt.Sprintf("%s %s. %s", did, u.turn, u.outcome), u.shelf.use(ctx, func(db *database) (err error) {
		for _, s := range u.spans {
			s.state, s.began = state, now
			err = errors.Join(err, db.updateSpan(s))
		}
		return err
	})
}

type undo struct {
	session *belay.Session
	shelf   shelf
	way     Direction
	skip    bool

	turn    *turn
	spans   []*span
	outcome string
}

// restoreClaimed keeps the session from running while its files are put back.
func (u *undo) restoreClaimed(ctx context.Context, store belay.Store, key belay.SessionKey) error {
	claim, err := store.Claim(ctx, key, false)
	if err != nil {
		return fmt.Errorf("session %q: %w", key.ID, err)
	}
	defer claim.Release()
	if waiting, err := u.session.Waiting(ctx); err != nil {
		return err
	} else if len(waiting) > 0 {
		return fmt.Errorf("call %s waits for approval: approve or deny it first", waiting[0].CallID)
	}
	h, err := readHistory(ctx, u.session) // which may have grown before the claim
	if err != nil {
		return err
	}
	// In a transaction of its own, so that what a crashed run did is on disk before any of it is undone.
	if err := u.shelf.use(ctx, func(db *database) error { return u.shelf.recover(ctx, db, key) }); err != nil {
		return err
	}
	return u.shelf.use(ctx, func(db *database) error {
		if err := u.choose(ctx, h, db); err != nil {
			return err
		}
		return u.restore(db)
	})
}

// choose sets the turn and its spans.
func (u *undo) choose(ctx context.Context, h *history, db *database) (err error) {
	var spans []*span
	if u.way == Redo {
		spans, err = h.lastUndone(db)
	} else {
		spans, err = h.spans(ctx, u.shelf, db)
	}
	if err != nil {
		return err
	}
	for _, s := range slices.Backward(spans) {
		if t := h.calls[s.call]; (len(s.changes) > 0 || s.problem != "") && (u.turn == nil || u.turn == t) {
			u.turn, u.spans = t, slices.Insert(u.spans, 0, s)
		}
	}
	if u.turn == nil {
		return errNothingTo[u.way]
	}
	for _, later := range h.turns[slices.Index(h.turns, u.turn)+1:] {
		if later.unrecorded() && u.way == Undo && !u.skip {
			return &Conflict{[]string{fmt.Sprintf("What %s changed is not known, since %s.", later, noSnapshot)}}
		}
	}
	return nil
}

// sum returns what the turn's runs changed together. A path that someone else
// changed between two of them is doubtful. For a redo, each is the other way round.
func (u *undo) sum() []change {
	byPath := map[string]change{}
	for _, s := range u.spans {
		for _, c := range s.changes {
			if earlier, ok := byPath[c.path]; ok {
				c.old, c.doubtful = earlier.old, c.doubtful || earlier.doubtful || earlier.new != c.old
			}
			byPath[c.path] = c
		}
	}
	changes := slices.DeleteFunc(slices.Collect(maps.Values(byPath)), func(c change) bool { return c.old == c.new })
	sortChanges(changes)
	if u.way == Redo {
		for i, c := range changes {
			changes[i] = change{path: c.path, old: c.new, new: c.old}
		}
	}
	return changes
}

func (u *undo) restore(db *database) error {
	r := &restoration{workspace: u.spans[0].workspace, db: db}
	if err := r.plan(u.sum()); err != nil {
		return err
	}
	var left []string
	for _, s := range u.spans {
		if s.problem != "" {
			left = append(left, fmt.Sprintf("What it changed was not recorded, since %s.", s.problem))
		}
	}
	left = slices.Concat(slices.Compact(left), sentence("Changed since", r.changed),
		sentence("Changed while none of its calls was running", r.doubtful), sentence("Too large or unreadable, so there is no copy", r.unkept))
	if len(left) > 0 && !u.skip {
		return &Conflict{left}
	}
	if err := r.apply(); err != nil {
		return fmt.Errorf("%w. Some files may be back already: put that right, and %s again", err, u.way)
	}
	said := slices.Concat(sentence("Restored", r.restored), sentence("Removed", r.removed))
	if len(left) > 0 {
		said = append(append(said, "The rest stays as it is."), left...)
	} else if len(said) == 0 {
		said = []string{"No file had to change."}
	}
	u.outcome = strings.Join(said, " ")
	return nil
}

func sentence(what string, paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	return []string{what + ": " + list(slices.Sorted(slices.Values(paths))) + "."}
}
