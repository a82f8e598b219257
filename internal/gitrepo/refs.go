package gitrepo

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/safefs/nofollow"
)

const (
	maxPackedRefs = 64 << 20
	// clockTick is how long after a change another may get the same time.
	clockTick = 50 * time.Millisecond
)

// Refs are the refs of a repository at one time.
type Refs struct {
	layout Layout
	// parts are by their paths in the git folder.
	parts map[string]*refList
}

// A refList is a file of refs, or a folder of them. Git changes either by renaming.
type refList struct {
	info    fs.FileInfo
	at      time.Time
	refs    map[string]string
	folders []string
}

// Top returns the top of the nearest checkout that holds dir, or "".
func Top(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// ReadRefs returns the refs of the checkout that holds dir. It reads again only what has
// changed since earlier, which may be nil.
func ReadRefs(dir string, earlier *Refs) *Refs {
	if earlier == nil || earlier.layout.Dir == "" {
		earlier = &Refs{}
		if top := Top(dir); top != "" {
			earlier.layout = Inspect(top)
		}
	}
	r := &Refs{layout: earlier.layout, parts: map[string]*refList{}}
	if r.layout.Dir == "" {
		return r
	}
	r.read(r.layout.Dir, "HEAD", earlier)
	for _, name := range []string{"packed-refs", "refs", "reftable/tables.list"} {
		r.read(r.layout.Common, name, earlier)
	}
	return r
}

func (r *Refs) read(gitDir, name string, earlier *Refs) {
	path, now := filepath.Join(gitDir, name), time.Now()
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	list := earlier.parts[name]
	if list == nil || !nofollow.Same(list.info, info) || list.at.Sub(info.ModTime()).Abs() < clockTick {
		list = &refList{info: info, at: now, refs: map[string]string{}}
		list.fill(gitDir, path, name)
	}
	r.parts[name] = list
	for _, folder := range list.folders {
		r.read(gitDir, folder, earlier)
	}
}

// fill follows no link, or a command could have the names in any folder reported as refs.
func (l *refList) fill(gitDir, path, name string) {
	if !l.info.IsDir() {
		path = filepath.Dir(path)
	}
	dir, err := nofollow.Open(gitDir, path, false)
	if err != nil {
		return
	}
	defer dir.Close()
	text := func(info fs.FileInfo, limit int64) string {
		f, err := dir.OpenEntry(info)
		if err != nil {
			return ""
		}
		defer f.Close()
		data, _ := io.ReadAll(io.LimitReader(f, limit))
		return strings.TrimSpace(string(data))
	}
	switch {
	case l.info.IsDir():
		infos, _ := dir.List()
		for _, info := range infos {
			if ref := name + "/" + info.Name(); info.IsDir() {
				l.folders = append(l.folders, ref)
			} else if !strings.HasSuffix(ref, ".lock") {
				l.refs[ref] = text(info, 1<<10)
			}
		}
	case name == "packed-refs":
		for line := range strings.Lines(text(l.info, maxPackedRefs)) {
			if id, ref, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(ref, "refs/") {
				l.refs[ref] = id
			}
		}
	case name == "HEAD":
		l.refs[name] = text(l.info, 1<<10)
	default:
		l.refs["refs"] = text(l.info, maxFileSize) // a reftable, which says only that some have moved
	}
}

// MovedSince returns the refs that have been made, moved or deleted, in order.
func (r *Refs) MovedSince(before *Refs) (names []string) {
	if maps.Equal(r.parts, before.parts) {
		return nil
	}
	old, now := before.all(), r.all()
	for name, value := range now {
		if old[name] != value {
			names = append(names, name)
		}
		delete(old, name)
	}
	return slices.Sorted(slices.Values(slices.AppendSeq(names, maps.Keys(old))))
}

func (r *Refs) all() map[string]string {
	all := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(r.parts)) { // so loose refs follow packed ones, and override them
		maps.Copy(all, r.parts[name].refs)
	}
	return all
}
