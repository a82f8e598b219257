package changes

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"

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

// Diff can be had while the session runs, and after its workspace is gone.
func (a Archive) Diff(ctx context.Context, session *belay.Session) (Diff, error) {
	h, err := readHistory(ctx, session)
	if err != nil {
		return Diff{}, err
	}
	shelves, err := a.shelves(h.key)
	d := new(differ)
	if err == nil && len(shelves) > 0 {
		err = shelves[0].view(ctx, func(db *database) error { d.db = db; return d.write(ctx, h, shelves[0]) })
	}
	if err != nil {
		return Diff{}, err
	}
	for _, t := range h.turns {
		if t.unrecorded() {
			d.Missing = append(d.Missing, fmt.Sprintf("the changes of %s, since %s", t, noSnapshot))
		}
	}
	if h.forked {
		d.Notes = append(d.Notes, "This session is a fork. What was changed before that is in the diff of its original.")
	}
	d.Patch = d.patch.String()
	return d.Diff, nil
}

type differ struct {
	Diff
	db    *database
	patch strings.Builder
	// mixed are the paths whose patch may hold someone else's work.
	mixed []string
}

func (d *differ) write(ctx context.Context, h *history, shelf shelf) error {
	spans, err := h.spans(ctx, shelf, d.db)
	if err != nil {
		return err
	}
	byPath := map[string][]change{}
	for _, s := range spans {
		if s.problem != "" {
			d.Missing = append(d.Missing, fmt.Sprintf("the changes of %s, since %s", h.calls[s.call], s.problem))
		}
		for _, c := range s.changes {
			byPath[c.path] = append(byPath[c.path], c)
		}
	}
	var unknown []string
	for _, path := range slices.Sorted(maps.Keys(byPath)) {
		first, last := byPath[path][0], byPath[path][len(byPath[path])-1]
		if first.old.kind == unkept || last.new.kind == unkept {
			unknown = append(unknown, path)
			continue
		}
		if err := cmp.Or(ctx.Err(), d.writePath(byPath[path])); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		} else if d.patch.Len() > maxPatchSize {
			return fmt.Errorf("the patch would be over the limit of %d MiB", maxPatchSize>>20)
		}
	}
	if unknown != nil {
		d.Missing = append(d.Missing, fmt.Sprintf("what is over %d MiB or cannot be read: %s", maxFileSize>>20, list(unknown)))
	}
	if d.mixed != nil {
		d.Notes = append(d.Notes, "The patch may hold edits that are not the session's in: "+list(d.mixed))
	}
	return nil
}

// writePath writes the sum of the changes to one path, less what others did between them.
func (d *differ) writePath(changes []change) error {
	old, err := d.side(changes[0].old)
	if err != nil {
		return err
	}
	ours, mixed := old, false
	for _, c := range changes {
		from, err := d.side(c.old)
		to, toErr := d.side(c.new)
		if err := cmp.Or(err, toErr); err != nil {
			return err
		}
		var apart bool
		ours, apart = carry(ours, from, to)
		mixed = mixed || !apart || c.doubtful
	}
	if mixed && old != ours {
		d.mixed = append(d.mixed, changes[0].path)
	}
	return writePatch(&d.patch, changes[0].path, old, ours)
}

func (d *differ) side(v version) (side, error) {
	data, err := d.db.content(v)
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

// carry makes to ours the change that was made from one side to another. It
// reports false where that cannot be had apart from what makes ours differ from from.
func carry(ours, from, to side) (_ side, apart bool) {
	if ours == from || to == (side{}) {
		return to, true
	}
	if !ours.isText() || !from.isText() || !to.isText() {
		return to, false
	}
	edits, ok := udiff.Merge(udiff.Lines(from.data, ours.data), udiff.Lines(from.data, to.data))
	if !ok {
		return to, false
	}
	merged, err := udiff.Apply(from.data, edits)
	if err != nil {
		return to, false
	}
	if from.mode == to.mode {
		to.mode = ours.mode
	}
	return side{to.mode, merged}, true
}

const maxListed = 20

// list names paths in one line.
func list(paths []string) string {
	var names []string
	for _, path := range paths[:min(len(paths), maxListed)] {
		if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path || strings.ContainsAny(path, " ,") {
			path = quoted
		}
		names = append(names, path)
	}
	if more := len(paths) - maxListed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
