package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
)

// A restoration makes edits to a place as it is now. It decides on all of them before it touches one.
type restoration struct {
	*place
	Options
	db *database
	// merging only changes its words.
	merging bool

	// changes are what the edits sum up, in the direction in which they are made. A merge has none.
	changes []change

	writes []write
	// left has the edits that it will not make, by the reason.
	left map[obstacle][]*edit
	// reasons are conflicts that have no path.
	reasons []string
}

// An obstacle is why an edit is not made.
type obstacle string

const (
	changedSince obstacle = "Changed since"
	inDoubt      obstacle = "Perhaps changed by someone else"
	noCopy       obstacle = "Too large, unreadable or ignored, so there is no copy"
	lastCopy     obstacle = "Perhaps the only copy of data that was moved or removed"
)

// A write takes a path from what was found there to another version.
type write struct {
	*edit
	step
	found fs.FileInfo // nil if nothing was
}

// editsOf returns the edits that take some spans back, and then bring others back.
func (r *restoration) editsOf(ctx context.Context, back, forward []*span) ([]*edit, error) {
	for _, s := range slices.Concat(back, forward) {
		if reason := fmt.Sprintf("What a call changed was not recorded, since %s.", s.problem); s.problem != "" && !slices.Contains(r.reasons, reason) {
			r.reasons = append(r.reasons, reason)
		}
	}
	taken, err := r.db.changes(back...)
	brought, broughtErr := r.db.changes(forward...)
	for i := range brought {
		brought[i].doubtful = false // if it was left, it is there still
	}

	mayHoldIt := holders(taken, r.lastLoss(ctx, taken))
	r.changes = append(reversed(taken), brought...)
	edits := net(r.changes)
	for _, e := range edits {
		e.onlyCopy = mayHoldIt[e.path]
	}
	return edits, cmp.Or(err, broughtErr)
}

// run takes edits in the order of their paths.
func (r *restoration) run(ctx context.Context, edits []*edit) (Report, error) {
	dir, err := r.open()
	if err != nil {
		return Report{}, fmt.Errorf("the session's workspace is gone: %w", err)
	}
	dir.Close()
	r.removeTemporary(edits)
	for again := true; again; again = r.keepMovedFiles() {
		if err := r.plan(edits); err != nil {
			return Report{}, err
		}
	}
	if err := cmp.Or(r.conflict(), ctx.Err()); err != nil {
		return Report{}, err
	}
	if err := r.apply(); err != nil {
		return Report{}, fmt.Errorf("%w. Some files may have changed already: put that right, and do this again", err)
	}
	return r.report(), r.tidy(context.WithoutCancel(ctx))
}

// removeTemporary clears away what a restoration of the same edits has left, if it was killed.
func (r *restoration) removeTemporary(edits []*edit) {
	seen := map[string]bool{}
	for _, e := range edits {
		if seen[path.Dir(e.path)] {
			continue
		}
		seen[path.Dir(e.path)] = true
		entries, _ := os.ReadDir(r.path(path.Dir(e.path)))
		for _, entry := range entries {
			if temporaryName.MatchString(entry.Name()) {
				r.removeAll([]string{path.Join(path.Dir(e.path), entry.Name())})
			}
		}
	}
}

func (r *restoration) leave(why obstacle, e *edit) { r.left[why] = append(r.left[why], e) }

func (r *restoration) plan(edits []*edit) error {
	r.writes, r.left = nil, map[obstacle][]*edit{}
	leaving := map[string]bool{}
	// Backward, since whether a folder can go depends on what it holds.
	for _, e := range slices.Backward(edits) {
		now, err := r.inspect(e.path)
		unreadable := err != nil
		want, ok, err := r.target(e, now)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", e.path, err)
		case !unreadable && now.version == e.last() && len(e.steps) == 1, ok && want == now.version:
		case unreadable, !e.isKept(), e.last().kind == skipped:
			r.leave(noCopy, e)
		case now.kind == folder && e.last().kind != folder && !r.empties(e.path, leaving):
			if e.last().kind != absent { // a new folder can stay for the sake of what is in it
				r.leave(changedSince, e)
			}
		case !ok:
			r.leave(changedSince, e)
		case e.doubtful && !r.Force:
			r.leave(inDoubt, e)
		case e.onlyCopy && now.hasContent() && !r.Force:
			r.leave(lastCopy, e)
		default:
			leaving[e.path] = want.kind != now.kind
			r.writes = append(r.writes, write{e, step{now.version, want}, now.info})
		}
	}
	slices.Reverse(r.writes)
	r.writes = slices.DeleteFunc(r.writes, func(w write) bool {
		blocked := w.to.kind != absent && r.blocked(w.path, leaving)
		if blocked {
			r.leave(changedSince, w.edit)
		}
		return blocked
	})
	return nil
}

// keepMovedFiles keeps half of a move from being made: where a path is left, those stay that its content was
// to come from. It reports whether that changes the plan. A file that was moved and then edited has another
// sum, so for one that was to appear, any file that the same call changed may be the source.
func (r *restoration) keepMovedFiles() (changed bool) {
	type origin struct {
		span *span
		sum  string
	}
	sources, needs := map[origin][]string{}, map[string][]origin{}
	queue, _ := r.explain(true)
	for _, c := range r.changes {
		if c.doubtful { // even where the sum of the changes to its path is none
			queue = append(queue, c.path)
		}
		if c.span.reach == declaredPaths {
			continue
		}
		if c.old.hasContent() {
			for _, o := range []origin{{c.span, c.old.sum}, {c.span, ""}} {
				sources[o] = append(sources[o], c.path)
			}
		}
		if c.new.hasContent() && c.old.hasContent() {
			needs[c.path] = append(needs[c.path], origin{c.span, c.new.sum})
		} else if c.new.hasContent() {
			needs[c.path] = append(needs[c.path], origin{c.span, ""})
		}
	}
	stays := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		for _, o := range needs[queue[0]] {
			for _, name := range sources[o] {
				queue, stays[name] = append(queue, name), true
			}
			delete(sources, o)
		}
	}
	for _, w := range r.writes {
		if stays[w.path] && !w.onlyCopy {
			w.onlyCopy, changed = true, true
		}
	}
	return changed
}

// target returns what an edit makes of a path, or false for a conflict.
func (r *restoration) target(e *edit, now sighting) (want version, ok bool, err error) {
	// These two are what a restoration leaves that was cut short.
	switch first, last := e.first(), e.last(); {
	case now.kind == folder && (now.version == first.unlocked() || now.version == last.unlocked()),
		now.kind == absent && len(e.steps) == 1 && (first.kind == folder) != (last.kind == folder):
		return last, true, nil
	}
	if want = now.version; want != e.first() && want != e.last() {
		r.db.hasGarbage = true
		want, err = r.db.keep(now.version, now.data) // for the merge
	}
	for _, s := range e.steps {
		if err == nil {
			want, ok, err = r.db.carry(want, s)
		}
		if !ok {
			break
		}
	}
	return want, ok, err
}

// empties reports whether all that a folder holds is leaving.
func (r *restoration) empties(name string, leaving map[string]bool) bool {
	dir, err := r.parent(name+"/any", false)
	if err != nil {
		return false
	}
	defer dir.Close()
	entries, err := dir.List()
	return err == nil && !slices.ContainsFunc(entries, func(e fs.FileInfo) bool { return !leaving[name+"/"+e.Name()] })
}

// blocked reports whether a file or a link will stand where a path needs a folder.
func (r *restoration) blocked(name string, leaving map[string]bool) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if now, _ := r.inspect(dir); now.kind == folder {
			return false
		} else if now.kind != absent {
			return !leaving[dir]
		}
	}
	return false
}

// explain returns the paths that are left and why, with or without those that git ignores.
func (r *restoration) explain(ignoredToo bool) (paths, reasons []string) {
	reasons = slices.Clone(r.reasons)
	for _, why := range slices.Sorted(maps.Keys(r.left)) {
		var names []string
		for _, e := range r.left[why] {
			if ignoredToo || !e.ignored {
				names = append(names, e.path)
			}
		}
		if why == changedSince && r.merging {
			why = "Changed on both sides"
		}
		paths, reasons = append(paths, names...), append(reasons, sentence(string(why), names)...)
	}
	slices.Sort(paths)
	return paths, reasons
}

// conflict is nil for ignored files alone, which builds and running programs change all the time.
func (r *restoration) conflict() error {
	if _, reasons := r.explain(false); len(reasons) == 0 || r.Skip {
		return nil
	}
	paths, reasons := r.explain(true)
	return &Conflict{paths, len(r.left[inDoubt])+len(r.left[lastCopy]) > 0, reasons}
}

func (r *restoration) report() Report {
	report := Report{merged: r.merging}
	report.Left, report.left = r.explain(true)
	for _, w := range r.writes {
		if w.to.hasContent() {
			report.Written = append(report.Written, w.path)
		} else if w.from.hasContent() {
			report.Removed = append(report.Removed, w.path)
		}
	}
	return report
}

// tidy keeps the edits from being taken for the work of a call that is running in another session.
func (r *restoration) tidy(ctx context.Context) error {
	var paths []string
	for _, w := range r.writes {
		paths = append(paths, w.path)
	}
	if len(paths) == 0 {
		return nil
	}
	r.db.hasGarbage = true
	_, err := (&scan{place: r.place, db: r.db}).run(ctx, paths)
	return err
}
