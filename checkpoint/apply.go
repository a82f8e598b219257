package checkpoint

// This file writes what a restoration has decided on.

import (
	"fmt"
	"path"
	"slices"
)

func (r *restoration) apply() error {
	for _, w := range r.writes {
		if _, err := r.db.content(w.to); err != nil {
			return fmt.Errorf("%s: %w", w.path, err)
		}
	}
	inward, outward := r.writes, slices.Clone(r.writes)
	slices.Reverse(outward)
	// Ignored files go first, so that no build takes one for newer than its source.
	isSource := func(w write) bool { return w.to.hasContent() && !w.ignored }
	built := slices.DeleteFunc(slices.Clone(inward), isSource)
	sources := slices.DeleteFunc(slices.Clone(inward), func(w write) bool { return !isSource(w) })
	// A read-only folder, as in Go's module cache, is writable while its files change.
	for _, phase := range []struct {
		do     func(write) error
		writes []write
	}{{r.unlock, inward}, {r.clear, outward}, {r.put, built}, {r.put, sources}, {r.relock, outward}} {
		for _, w := range phase.writes {
			if err := phase.do(w); err != nil {
				return fmt.Errorf("%s: %w", w.path, err)
			}
		}
	}
	return nil
}

func (v version) unlocked() version {
	v.perm |= 0o700
	return v
}

func (r *restoration) unlock(w write) error {
	if w.from.kind != folder || w.from == w.from.unlocked() {
		return nil
	}
	return r.setFolder(w.path, w.from.unlocked())
}

func (r *restoration) relock(w write) error {
	if w.to.kind != folder || w.to == w.to.unlocked() {
		return nil
	}
	return r.setFolder(w.path, w.to)
}

// setFolder makes it, if need be.
func (r *restoration) setFolder(name string, v version) error {
	dir, err := r.parent(name+"/any", true)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Chmod(v.perm)
}

// clear removes what is to go, or to become another kind of thing.
func (r *restoration) clear(w write) error {
	if w.found == nil || w.to.kind == w.from.kind || w.to.hasContent() && !w.found.IsDir() {
		return nil
	}
	dir, err := r.parent(w.path, false)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Remove(w.found)
}

func (r *restoration) put(w write) error {
	switch w.to.kind {
	case absent:
		return nil
	case folder:
		return r.setFolder(w.path, w.to.unlocked())
	}
	data, err := r.db.content(w.to)
	if err != nil {
		return err
	}
	dir, err := r.parent(w.path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	if w.from.kind == folder {
		w.found = nil
	}
	if w.to.kind == link {
		return dir.Link(path.Base(w.path), w.found, string(data))
	}
	return dir.Replace(path.Base(w.path), w.found, data, w.to.perm)
}
