package checkpoint

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/diff3"
)

// An edit is the sum of the changes to one path.
type edit struct {
	path string
	// steps has more than one only where someone else changed the path between two.
	steps             []step
	ignored, doubtful bool
	// onlyCopy is set where to go back would remove what may be the only copy of older data.
	onlyCopy bool
}

type step struct{ from, to version }

func (e *edit) first() version { return e.steps[0].from }

func (e *edit) last() version { return e.steps[len(e.steps)-1].to }

// net sums up changes by path, and puts each folder before what it holds.
func net(changes []change) (edits []*edit) {
	byPath := map[string]*edit{}
	for _, c := range changes {
		e := byPath[c.path]
		if e == nil {
			e = &edit{path: c.path, ignored: true}
			byPath[c.path] = e
		}
		e.ignored, e.doubtful = e.ignored && c.ignored, e.doubtful || c.doubtful
		next := step{c.old, c.new}
		if n := len(e.steps); n > 0 && e.last() == c.old {
			next.from, e.steps = e.steps[n-1].from, e.steps[:n-1]
		}
		if next.from != next.to {
			e.steps = append(e.steps, next)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		if len(byPath[name].steps) > 0 {
			edits = append(edits, byPath[name])
		}
	}
	return edits
}

// reversed returns the changes that take these back.
func reversed(changes []change) (back []change) {
	for _, c := range slices.Backward(changes) {
		c.old, c.new = c.new, c.old
		back = append(back, c)
	}
	return back
}

// maxReported is how many files a result or an outcome lists.
const maxReported = 200

// fileChange is false for an edit of a folder.
func (e *edit) fileChange() (belay.FileChange, bool) {
	isFile := func(v version) bool { return v.hasContent() || v.kind == unkept && !v.perm.IsDir() }
	f := belay.FileChange{Path: e.path, Kind: belay.FileModified, Ignored: e.ignored, Doubtful: e.doubtful}
	if !isFile(e.first()) {
		f.Kind = belay.FileAdded
	} else if !isFile(e.last()) {
		f.Kind = belay.FileDeleted
	}
	return f, isFile(e.first()) || isFile(e.last())
}

// summarise returns nil for no change. Where there are too many, ignored files are the first to go, uncounted.
func summarise(edits []*edit, refs []string) *belay.Changes {
	c := &belay.Changes{Refs: refs[:min(len(refs), maxReported)]}
	for _, e := range edits {
		if f, ok := e.fileChange(); ok {
			c.Files = append(c.Files, f)
		}
	}
	if len(c.Files) > maxReported {
		c.Files = slices.DeleteFunc(c.Files, func(f belay.FileChange) bool { return f.Ignored })
		c.More = max(0, len(c.Files)-maxReported)
		c.Files = slices.Clone(c.Files[:len(c.Files)-c.More])
	}
	if len(c.Files)+len(refs) == 0 {
		return nil
	}
	if len(refs) == 0 {
		c.Refs = nil
	}
	return c
}

// countLines fills in the line counts of a summary of the edits.
func (db *database) countLines(c *belay.Changes, edits []*edit) (err error) {
	for i := range c.Files {
		f := &c.Files[i]
		at, _ := slices.BinarySearchFunc(edits, f.Path, func(e *edit, name string) int { return cmp.Compare(e.path, name) })
		if f.Added, f.Removed, err = db.lines(edits[at]); err != nil {
			return err
		}
	}
	return nil
}

// lines counts none in a binary file.
func (db *database) lines(e *edit) (added, removed int, _ error) {
	old, now, _, err := db.sides(e)
	if err == nil && e.isKept() && !old.isBinary() && !now.isBinary() {
		added, removed = diff3.Count(old.data, now.data)
	}
	return added, removed, err
}

func (e *edit) isKept() bool {
	return !slices.ContainsFunc(e.steps, func(s step) bool { return s.from.kind == unkept || s.to.kind == unkept })
}

// sides returns a path before and after an edit, less what others did between its steps. It
// reports false where the two cannot be had apart.
func (db *database) sides(e *edit) (old, now side, apart bool, err error) {
	v, apart := e.first(), true
	for _, s := range e.steps {
		next, ok, err := db.carry(v, s)
		if err != nil {
			return side{}, side{}, false, err
		}
		if v = next; !ok {
			v, apart = s.to, apart && !s.to.hasContent()
		}
	}
	old, err = db.side(e.first())
	now, nowErr := db.side(v)
	return old, now, apart, cmp.Or(err, nowErr)
}

// carry makes a step's change to a version that may not be the one that it was made to. It reports false for a conflict.
func (db *database) carry(v version, s step) (_ version, ok bool, _ error) {
	switch {
	case v == s.from || v == s.to:
		return s.to, true, nil
	case v.kind != file || s.from.kind != file || s.to.kind != file:
		return v, false, nil
	}
	v.perm, ok = pick(s.from.perm, v.perm, s.to.perm)
	if sum, oneSided := pick(s.from.sum, v.sum, s.to.sum); oneSided || !ok {
		v.sum = sum
		return v, ok, nil
	}
	base, err1 := db.side(s.from)
	ours, err2 := db.side(v)
	theirs, err3 := db.side(s.to)
	if err := cmp.Or(err1, err2, err3); err != nil || base.isBinary() || ours.isBinary() || theirs.isBinary() {
		return v, false, err
	}
	merged, ok := diff3.Merge(base.data, ours.data, theirs.data)
	if !ok {
		return v, false, nil
	}
	db.hasGarbage = true
	v, err := db.keep(v, []byte(merged))
	return v, err == nil, err
}

// pick merges a value that has no parts.
func pick[T comparable](base, ours, theirs T) (T, bool) {
	if ours == base {
		return theirs, true
	}
	return ours, theirs == base || theirs == ours
}

func movedRefs(spans []*span) (refs []string) {
	for _, s := range spans {
		refs = append(refs, s.refs...)
	}
	slices.Sort(refs)
	return slices.Compact(refs)
}
