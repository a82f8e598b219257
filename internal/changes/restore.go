package changes

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/safefs/nofollow"
)

// A restoration puts paths back as they were. It decides on all of them before it touches one.
type restoration struct {
	workspace string
	db        *database

	steps []step
	// These are what it will do, and why it will leave the rest.
	restored, removed         []string
	changed, doubtful, unkept []string
}

// A step takes a path from what was found there to its old version.
type step struct {
	change
	found fs.FileInfo // nil if nothing was
}

// parent opens the folder of a path.
func (r *restoration) parent(name string, create bool) (nofollow.Dir, error) {
	return nofollow.Open(r.workspace, filepath.Join(r.workspace, filepath.FromSlash(path.Dir(name))), create)
}

// inspect returns what a path is now. Below a file or a link there is nothing.
func (r *restoration) inspect(name string) (version, fs.FileInfo, error) {
	dir, err := r.parent(name, false)
	var info fs.FileInfo
	if err == nil {
		defer dir.Close()
		info, err = dir.Lstat(path.Base(name))
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, nofollow.ErrNotFolder), errors.Is(err, nofollow.ErrSwapped):
		return version{}, nil, nil
	case err != nil:
		return version{}, nil, err
	case info.IsDir():
		return version{kind: folder, perm: info.Mode().Perm()}, info, nil
	case info.Mode().Type()&^fs.ModeSymlink != 0:
		return version{kind: ignored}, info, nil
	}
	v, data := read(dir, info)
	if v.hasContent() {
		v.sum = hash(data)
	}
	return v, info, nil
}

// plan takes changes in the order of their paths.
func (r *restoration) plan(changes []change) error {
	dir, err := openWorkspace(r.workspace)
	if err != nil {
		return fmt.Errorf("the session's workspace is gone: %w", err)
	}
	dir.Close()
	leaving := map[string]bool{}
	// Backward, since whether a folder can go depends on what it holds.
	for _, c := range slices.Backward(changes) {
		now, info, err := r.inspect(c.path)
		if now.kind == folder && (now == c.new.unlocked() || now == c.old.unlocked()) { // by an undo that was cut short
			c.new = now
		}
		switch {
		case err == nil && now == c.old:
		case err != nil, c.old.kind == unkept, c.new.kind == unkept:
			r.unkept = append(r.unkept, c.path)
		case now.kind == folder && c.old.kind != folder && !r.empties(c.path, leaving):
			if c.old.kind != absent { // a new folder can stay for the sake of what is in it
				r.changed = append(r.changed, c.path)
			}
		// To or from a folder there are two steps, and an earlier undo may have stopped between them.
		case now != c.new && (now.kind != absent || (c.old.kind == folder) == (c.new.kind == folder)):
			r.changed = append(r.changed, c.path)
		case c.doubtful && now.kind != absent:
			r.doubtful = append(r.doubtful, c.path)
		default:
			c.new, leaving[c.path] = now, c.old.kind != now.kind
			r.steps = append(r.steps, step{c, info})
		}
	}
	slices.Reverse(r.steps)
	r.steps = slices.DeleteFunc(r.steps, func(s step) bool {
		blocked := s.old.kind != absent && r.blocked(s.path, leaving)
		switch {
		case blocked:
			r.changed = append(r.changed, s.path)
		case s.old.hasContent():
			r.restored = append(r.restored, s.path)
		case s.new.kind != folder && s.new.kind != absent:
			r.removed = append(r.removed, s.path)
		}
		return blocked
	})
	return nil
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
		if now, _, _ := r.inspect(dir); now.kind == folder {
			return false
		} else if now.kind != absent {
			return !leaving[dir]
		}
	}
	return false
}

func (r *restoration) apply() error {
	for _, s := range r.steps {
		if _, err := r.db.content(s.old); err != nil {
			return fmt.Errorf("%s: %w", s.path, err)
		}
	}
	// A read-only folder, as in Go's module cache, is writable while its files change.
	for i, phase := range []func(step) error{r.unlock, r.clear, r.put, r.relock} {
		order := slices.All(r.steps)
		if i%2 == 1 {
			order = slices.Backward(r.steps) // what a folder holds comes first
		}
		for _, s := range order {
			if err := phase(s); err != nil {
				return fmt.Errorf("%s: %w", s.path, err)
			}
		}
	}
	return nil
}

func (v version) unlocked() version {
	v.perm |= 0o700
	return v
}

func (r *restoration) unlock(s step) error {
	if s.new.kind != folder || s.new == s.new.unlocked() {
		return nil
	}
	return r.setFolder(s.path, s.new.unlocked())
}

func (r *restoration) relock(s step) error {
	if s.old.kind != folder || s.old == s.old.unlocked() {
		return nil
	}
	return r.setFolder(s.path, s.old)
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
func (r *restoration) clear(s step) error {
	if s.found == nil || s.old.kind == s.new.kind || s.old.hasContent() && !s.found.IsDir() {
		return nil
	}
	dir, err := r.parent(s.path, false)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Remove(s.found)
}

func (r *restoration) put(s step) error {
	switch s.old.kind {
	case absent:
		return nil
	case folder:
		return r.setFolder(s.path, s.old.unlocked())
	}
	data, err := r.db.content(s.old)
	if err != nil {
		return err
	}
	dir, err := r.parent(s.path, true)
	if err != nil {
		return err
	}
	defer dir.Close()
	if s.new.kind == folder {
		s.found = nil
	}
	if s.old.kind == link {
		return dir.Link(path.Base(s.path), s.found, string(data))
	}
	return dir.Replace(path.Base(s.path), s.found, data, s.old.perm)
}
