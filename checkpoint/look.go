package checkpoint

// This file is the checkpoint itself: it finds what has changed, and says whose that is.

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
)

// A writer is an open span.
type writer struct {
	*span
	declared []change
	// died is its last sign of life, if its process is gone.
	died time.Time
}

// look brings the stored tree of a place up to date, and gives what differs to the spans that are open
// there. It closes those that a crash has left, and those that end now. The problem is why it could not see.
func (db *database) look(ctx context.Context, tenant string, p *place, ending ...*span) (problem treeError, _ error) {
	writers, err := db.writers(tenant, p)
	if err != nil {
		return "", err
	}
	changes, err := db.differences(ctx, p, writers)
	problem, _ = errors.AsType[treeError](err)
	if err != nil && problem == "" {
		return "", err
	}
	if err := db.attribute(p, changes, writers); err != nil {
		return "", err
	}
	for _, w := range writers {
		ends := slices.IndexFunc(ending, func(s *span) bool { return s.id == w.id })
		if ends < 0 && w.died.IsZero() {
			continue
		}
		if ends >= 0 {
			w.refs = ending[ends].refs
		}
		if w.reach != declaredPaths {
			w.problem = string(problem)
		}
		if err := cmp.Or(db.measureDeclared(p, w), db.closeSpan(w.span)); err != nil {
			return "", err
		}
	}
	return problem, nil
}

func (db *database) writers(tenant string, p *place) (writers []*writer, _ error) {
	spans, err := db.spans(`state = 'open' AND workspace = ?`, []byte(p.dir))
	for _, s := range spans {
		w := &writer{span: s}
		if mark := db.shelf.mark(belay.SessionKey{Tenant: tenant, ID: s.session}); !isLocked(mark, s.id) {
			w.died = cmp.Or(lastAlive(mark), s.began)
		}
		if s.reach == declaredPaths && err == nil {
			w.declared, err = db.changes(s)
			w.declared = slices.DeleteFunc(w.declared, func(c change) bool { return c.old != c.new })
		}
		writers = append(writers, w)
	}
	return writers, err
}

func isLocked(mark string, span int64) bool {
	file, err := os.Open(mark)
	if err != nil {
		return false
	}
	defer file.Close()
	return bytelock.IsHeld(file, span)
}

// differences returns what has changed since the last look of any process.
func (db *database) differences(ctx context.Context, p *place, writers []*writer) (changes []change, _ error) {
	w := db.watcher(p)
	if w != nil && w.problem != "" && time.Now().Before(w.audit) {
		return nil, w.problem
	}
	forgotten, err := db.takeForgotten(p)
	if err != nil {
		return nil, err
	}
	// What an audit finds is from before, so it waits until no call could be blamed.
	for paths := slices.Concat(w.changed(len(writers) == 0), forgotten); len(paths) > 0; paths = everything {
		s, began := &scan{place: p, db: db, watcher: w, steady: len(writers) > 0}, time.Now()
		found, err := s.run(ctx, paths)
		if err != nil || slices.Contains(paths, "") {
			w.walked(time.Since(began), err)
		}
		if err != nil {
			return changes, err
		}
		changes = append(changes, found...)
		if !slices.ContainsFunc(writers, func(w *writer) bool { return w.died.IsZero() }) {
			p.removeAll(s.temporary)
		}
		if w == nil || !w.lost {
			break
		}
	}
	return changes, nil
}

// attribute gives a change to the call that declared its path, or else to those that could write anywhere.
func (db *database) attribute(p *place, changes []change, writers []*writer) error {
	replaced := map[string]bool{}
	for _, c := range changes {
		replaced[c.old.sum] = true
	}
	for _, c := range changes {
		authors := authorsOf(c.path, writers)
		db.hasGarbage = db.hasGarbage || len(authors) == 0 && c.old.hasContent()
		for _, w := range authors {
			if slices.ContainsFunc(w.declared, func(d change) bool { return d.path == c.path }) {
				continue // which it measures itself
			}
			c.span = w.span
			c.doubtful = len(authors) > 1 || w.reach == byJob || !w.died.IsZero() && !p.changedBefore(c.path, w.died)
			c.arrived = c.new.hasContent() && !replaced[c.new.sum] && p.isOlder(c.path, w.began)
			if err := db.saveChange(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// authorsOf returns one writer for each session that can have changed a path.
func authorsOf(name string, writers []*writer) (authors []*writer) {
	declared := func(w *writer) bool {
		return slices.ContainsFunc(w.declared, func(d change) bool { return d.path == name || below(name, d.path) || below(d.path, name) })
	}
	isDeclared := slices.ContainsFunc(writers, declared)
	for _, w := range slices.Backward(writers) {
		if isDeclared && !declared(w) || !isDeclared && w.reach == declaredPaths {
			continue
		}
		if i := slices.IndexFunc(authors, func(a *writer) bool { return a.session == w.session }); i < 0 {
			authors = append(authors, w)
		} else if authors[i].reach == byJob {
			authors[i] = w
		}
	}
	return authors
}

// declare keeps the files that a call says it will write, also those that a scan passes over.
func (db *database) declare(p *place, s *span, names []string) error {
	for _, name := range names {
		now, err := db.keepFile(p, name)
		if err == nil {
			err = db.saveChange(change{span: s, path: name, old: now, new: now})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (db *database) keepFile(p *place, name string) (version, error) {
	now, err := p.inspect(name)
	if err != nil {
		return version{kind: unkept}, nil //nolint:nilerr // the call will fail too
	}
	return db.keep(now.version, now.data)
}

func (db *database) measureDeclared(p *place, w *writer) (err error) {
	for _, c := range w.declared {
		if c.new, err = db.keepFile(p, c.path); err != nil {
			return err
		}
		_, c.ignored = p.rulesFor(c.path)
		c.doubtful = !w.died.IsZero() && !p.changedBefore(c.path, w.died)
		if c.new == c.old {
			err = db.exec(`DELETE FROM change WHERE id = ?`, c.id)
		} else {
			err = db.saveChange(c)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// changedBefore reports whether a path, or the folder that it has left, has stayed as it is since a time.
func (p *place) changedBefore(name string, t time.Time) bool {
	for ; ; name = path.Dir(name) {
		if info, err := os.Lstat(p.path(name)); err == nil || name == "." {
			return err == nil && touched(info).Before(t)
		}
	}
}

// isOlder reports whether a file was made and filled before a time.
func (p *place) isOlder(name string, t time.Time) bool {
	info, err := os.Lstat(p.path(name))
	return err == nil && info.ModTime().Before(t) && born(p.path(name), info).Before(t)
}

func (p *place) removeAll(names []string) {
	for _, name := range names {
		if dir, err := p.parent(name, false); err == nil {
			if info, err := dir.Lstat(path.Base(name)); err == nil {
				_ = dir.Remove(info) // or a later walk does
			}
			dir.Close()
		}
	}
}
