package changes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// A Conflict is why an undo changed nothing. One that skips them goes through.
type Conflict struct{ reasons []string }

func (c *Conflict) Error() string { return "nothing was undone. " + strings.Join(c.reasons, " ") }

var errNothingToUndo = errors.New("the session has no changes to undo")

// Undo takes back the changes of the latest turn that has any, tells the model,
// and returns a summary. Where a path cannot be put back without a loss it fails
// with a [*Conflict], or with skip leaves that path as it is. One that was cut
// short can be repeated. The session must be kept in store.
func (a Archive) Undo(ctx context.Context, store belay.Store, session *belay.Session, skip bool) (summary string, err error) {
	h, err := readHistory(ctx, session)
	if err != nil {
		return "", err
	}
	shelves, err := a.shelves(h.key)
	switch {
	case err != nil:
		return "", err
	case len(shelves) == 0 && slices.ContainsFunc(h.turns, (*turn).unrecorded):
		return "", errors.New("the last turn cannot be undone, since " + noSnapshot)
	case len(shelves) == 0:
		return "", errNothingToUndo
	}
	u := &undo{session: session, shelf: shelves[0], skip: skip}
	if err := u.restoreClaimed(ctx, store, h.key); err != nil {
		return "", err
	}
	// The spans are marked last, so that no crash leaves an undo of which the model has not heard.
	ctx = context.WithoutCancel(ctx)
	notice := fmt.Sprintf("[Notice from the runtime] The user undid the changes that %s made to the workspace. %s "+
		"Read a file again before you rely on it, and do not redo that work unless you are asked to.", u.turn, u.outcome)
	if err := session.Seed(ctx, belay.Message{Role: belay.RoleUser, Text: notice}); err != nil {
		return "", fmt.Errorf("the files are back, but the model was not told, so undo again: %w", err)
	}
	return fmt.Sprintf("Undid %s. %s", u.turn, u.outcome), u.shelf.use(ctx, func(db *database) (err error) {
		for _, s := range u.spans {
			s.state = undone
			err = errors.Join(err, db.updateSpan(s))
		}
		return err
	})
}

type undo struct {
	session *belay.Session
	shelf   shelf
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
		spans, err := h.spans(ctx, u.shelf, db)
		if err != nil {
			return err
		}
		for _, s := range slices.Backward(spans) {
			if t := h.calls[s.call]; (len(s.changes) > 0 || s.problem != "") && (u.turn == nil || u.turn == t) {
				u.turn, u.spans = t, slices.Insert(u.spans, 0, s)
			}
		}
		if u.turn == nil {
			return errNothingToUndo
		}
		for _, later := range h.turns[slices.Index(h.turns, u.turn)+1:] {
			if later.unrecorded() && !u.skip {
				return &Conflict{[]string{fmt.Sprintf("What %s changed is not known, since %s.", later, noSnapshot)}}
			}
		}
		return u.restore(db)
	})
}

// sum returns what the turn's runs changed together. A path that someone else
// changed between two of them is doubtful.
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
		return fmt.Errorf("%w. Some files may be back already: put that right, and undo again", err)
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
