package changes

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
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
	// ignored is what git ignores, what is hidden, and pipes, sockets and devices.
	ignored kind = "ignored"
)

// A version is one state of a path.
type version struct {
	kind kind
	perm fs.FileMode // of a file or a folder
	sum  string      // of a file's bytes or a link's target, or the stamp of what is unkept
}

func (v version) hasContent() bool { return v.kind == file || v.kind == link }

type entry struct {
	version
	// stamp, if set, differs once the path has been written to.
	stamp string
	// touched is not stored.
	touched time.Time
}

// A tree holds paths from the workspace, with slashes.
type tree map[string]entry

// conceals reports whether name lies in a folder that was not entered.
func (t tree) conceals(name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if t[dir].kind == unkept && t[dir].perm.IsDir() {
			return true
		}
	}
	return false
}

// A change is what became of one path.
type change struct {
	path     string
	old, new version
	// doubtful is set where the path was written while no call was running.
	doubtful bool
}

// compare returns the changes by path. ours says whether only the run wrote one.
func compare(before, after tree, ours func(name string) bool) (changes []change) {
	all := maps.Clone(before)
	maps.Copy(all, after)
	for name := range all {
		old, now := before[name], after[name]
		if old.kind == ignored || old.kind == absent && now.kind == ignored || old.version == now.version || before.conceals(name) || after.conceals(name) {
			continue
		}
		// To put back what was deleted, or to remove an empty folder, destroys nothing.
		doubtful := now.kind != absent && now.kind != folder && !ours(name)
		changes = append(changes, change{name, old.version, now.version, doubtful})
	}
	sortChanges(changes)
	return changes
}

// sortChanges puts each folder before what it holds.
func sortChanges(changes []change) {
	slices.SortFunc(changes, func(a, b change) int { return strings.Compare(a.path, b.path) })
}
