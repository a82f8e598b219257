package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
)

const maxPatchSize = 256 << 20

// A Diff is what a session has changed, and not undone.
type Diff struct {
	// Patch is for git apply. Its paths start at the workspace.
	Patch string
	// Missing names the changes that it lacks.
	Missing []string
	// Notes name what it holds that may not be the session's, and the like.
	Notes []string
}

// Diff can be had while the session runs, and after its workspace is gone. Of a session
// with a branch, it is what [Archive.Merge] would bring.
func (a *Archive) Diff(ctx context.Context, session *belay.Session) (Diff, error) {
	h, err := a.history(ctx, session)
	var d Diff
	switch {
	case err != nil:
	case h.branch != nil:
		d, _, err = h.branch.diff(ctx)
		return d, err
	case h.shelf != nil:
		err = h.shelf.view(ctx, func(db *database) (err error) { d, err = h.diff(ctx, db); return err })
	}
	if err != nil {
		return Diff{}, err
	}
	now := h.until(h.last)
	for _, t := range h.turnsOf(func(c *call) bool { return c.seq > h.forked && now.Has(c.seq) && c.unrecorded() }) {
		d.Missing = append(d.Missing, fmt.Sprintf("the changes of %s, since %s", t, noCheckpoint))
	}
	if h.forked > 0 {
		d.Notes = append(d.Notes, "This session is a fork. What was changed before that is in the diff of its original.")
	}
	return d, nil
}

func (h *history) diff(ctx context.Context, db *database) (Diff, error) {
	spans, err := h.spans(ctx, db)
	spans = slices.DeleteFunc(spans, func(s *span) bool { return s.state == undone })
	changes, loadErr := db.changes(spans...)
	if err := cmp.Or(err, loadErr); err != nil {
		return Diff{}, err
	}
	d, err := db.diff(ctx, net(changes))
	for _, s := range spans {
		if missing := fmt.Sprintf("changes of %s, since %s", h.turnOf(s), s.problem); s.problem != "" && !slices.Contains(d.Missing, missing) {
			d.Missing = append(d.Missing, missing)
		}
	}
	return d, err
}

func (db *database) diff(ctx context.Context, edits []*edit) (d Diff, _ error) {
	var patch strings.Builder
	var unknown, mixed []string
	for _, e := range edits {
		if e.ignored {
			continue
		}
		if !e.isKept() {
			unknown = append(unknown, e.path)
			continue
		}
		old, now, apart, err := db.sides(e)
		if (!apart || e.doubtful) && old != now {
			mixed = append(mixed, e.path)
		}
		if err := cmp.Or(ctx.Err(), err, writePatch(&patch, e.path, old, now)); err != nil {
			return Diff{}, fmt.Errorf("%s: %w", e.path, err)
		} else if patch.Len() > maxPatchSize {
			return Diff{}, fmt.Errorf("the patch would be over the limit of %d MiB", maxPatchSize>>20)
		}
	}
	if unknown != nil {
		d.Missing = append(d.Missing, fmt.Sprintf("what is over %d MiB, cannot be read or did not fit: %s", maxFileSize>>20, list(unknown)))
	}
	if mixed != nil {
		d.Notes = append(d.Notes, "The patch may hold edits that are not the session's in: "+list(mixed))
	}
	d.Patch = patch.String()
	return d, nil
}

func (db *database) side(v version) (side, error) {
	data, err := db.content(v)
	switch {
	case v.kind == link:
		return side{modeLink, string(data)}, err
	case v.kind == file && v.perm&0o100 != 0:
		return side{modeProgram, string(data)}, err
	case v.kind == file:
		return side{modeFile, string(data)}, err
	}
	return side{}, nil
}
