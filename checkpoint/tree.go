package checkpoint

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A kind says what a path is. The values are stored.
type kind string

const (
	absent kind = ""
	file   kind = "file"
	link   kind = "link"
	folder kind = "folder"
	// unkept is what is too large, or cannot be read. Only that it changed can be told.
	unkept kind = "unkept"
	// skipped are the folders that git ignores, what is hidden, and pipes, sockets and devices.
	skipped kind = "ignored"
)

// A version is one state of a path.
type version struct {
	kind kind
	perm fs.FileMode // of a file or a folder
	sum  string      // of a file's bytes or a link's target, or the stamp of what is unkept
}

var (
	ignoredFolder = version{kind: skipped, perm: fs.ModeDir}
	hiddenPath    = version{kind: skipped, sum: "hidden"}
	specialFile   = version{kind: skipped, sum: "special"}
)

func (v version) hasContent() bool { return v.kind == file || v.kind == link }

type entry struct {
	version
	// stamp, if set, differs once the path has been written to.
	stamp string
	// ignored is git's verdict.
	ignored bool
}

// A tree holds paths from the workspace, with slashes.
type tree map[string]entry

// conceals reports whether name lies in a folder that was not entered.
func (t tree) conceals(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if e := t[dir]; e.kind == skipped && e.version != specialFile || e.kind == unkept && e.perm.IsDir() {
			return true
		}
	}
	return false
}

// entries adds to t those of a stored tree that are at or below a path, or all for "".
func (db *database) entries(t tree, id int64, top string) error {
	var name string
	var e entry
	const query = `SELECT path, kind, perm, sum, stamp, ignored FROM entry WHERE tree = ?`
	fields, add := []any{&name, &e.kind, &e.perm, &e.sum, &e.stamp, &e.ignored}, func() { t[name] = e }
	if top == "" {
		return db.each(query, []any{id}, fields, add)
	}
	var err error
	if t[top], err = db.entry(id, top); err != nil || t[top].kind == absent {
		delete(t, top)
		return err
	}
	return db.each(query+` AND path > ? AND path < ?`, []any{id, []byte(top + "/"), []byte(top + "0")}, fields, add) // "0" follows "/"
}

func (db *database) entry(id int64, name string) (e entry, _ error) {
	err := db.each(`SELECT kind, perm, sum, stamp, ignored FROM entry WHERE tree = ? AND path = ?`, []any{id, []byte(name)},
		[]any{&e.kind, &e.perm, &e.sum, &e.stamp, &e.ignored}, func() {})
	return e, err
}

// replaceEntries writes only what differs from old.
func (db *database) replaceEntries(id int64, old, now tree) (err error) {
	for name := range old {
		if _, stays := now[name]; !stays && err == nil {
			err = db.exec(`DELETE FROM entry WHERE tree = ? AND path = ?`, id, []byte(name))
		}
	}
	for name, e := range now {
		if e != old[name] && err == nil {
			err = db.exec(`REPLACE INTO entry VALUES (?, ?, ?, ?, ?, ?, ?)`, id, []byte(name), e.kind, e.perm, e.sum, e.stamp, e.ignored)
		}
	}
	return err
}

// A change is what became of one path.
type change struct {
	id       int64
	span     *span
	path     string
	old, new version
	// ignored is git's verdict on what was there before, or else on what is new.
	ignored bool
	// doubtful is set where someone else may have made it.
	doubtful bool
	// arrived is set for a file that was moved here from where no copy is kept.
	arrived bool
}

// compare returns the changes by path. What only comes into sight, or goes out of it, is none.
func compare(before, after tree) (changes []change) {
	add := func(name string) {
		old, now := before[name], after[name]
		switch {
		case old.version == now.version, before.conceals(name), after.conceals(name):
		case old.kind == skipped && (old.version != ignoredFolder || now.kind != absent && !now.hasContent()):
		case now.kind == skipped && (!old.hasContent() || now.version == hiddenPath):
		case old.kind == unkept && old.sum == now.fullStamp():
		default:
			changes = append(changes, change{path: name, old: old.version, new: now.version, ignored: old.ignored || old.kind == absent && now.ignored})
		}
	}
	for name := range before {
		add(name)
	}
	for name := range after {
		if _, seen := before[name]; !seen {
			add(name)
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.path, b.path) })
	return changes
}

// fullStamp is the stamp, also of a file that is too new for it to be relied on.
func (e entry) fullStamp() string { return strings.TrimPrefix(e.stamp, racyMark) }

func below(name, dir string) bool { return strings.HasPrefix(name, dir+"/") }
