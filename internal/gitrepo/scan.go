package gitrepo

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// clockSlack covers the coarsest clock that a file system stamps changes with.
const clockSlack = 2 * time.Second

// A folder is what a scan remembers of one, so that the next need not list it again.
type folder struct {
	// changed is zero if the folder was listed too soon after a change to tell it from the next.
	changed  time.Time
	children map[string]*folder
	// isGitDir is set if git would take the folder for a repository, whatever its name.
	isGitDir bool
	// hasPointer is set if its ".git" is a file or a link.
	hasPointer bool
}

// A scan finds the repositories below some folders. It follows no link.
type scan struct {
	gitDirs, pointers []string
	// unlocked holds the modes of the folders that had to be opened to their owner.
	unlocked []unlocked
}

type unlocked struct {
	path string
	mode fs.FileMode
}

func (w *Watch) scan() *scan {
	s := &scan{}
	for root, f := range w.roots {
		w.visit(s, root, f)
	}
	return s
}

func (w *Watch) visit(s *scan, path string, f *folder) {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return
	}
	if info.Mode()&0o500 != 0o500 { // git can work in a folder that cannot be listed
		w.unlock(s, path)
	}
	if changed := changeTime(info); !changed.Equal(f.changed) {
		f.changed = time.Time{}
		if time.Since(changed) > clockSlack {
			f.changed = changed
		}
		f.list(path)
	}
	if f.isGitDir {
		s.gitDirs = append(s.gitDirs, path)
	}
	if f.hasPointer {
		s.pointers = append(s.pointers, filepath.Join(path, ".git"))
	}
	for name, child := range f.children {
		if below := path + string(filepath.Separator) + name; w.roots[below] == nil && !w.skip[below] {
			w.visit(s, below, child)
		}
	}
}

// Holding returns the folders that held a folder of this name at the last look.
func (w *Watch) Holding(name string) (paths []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var search func(path string, f *folder)
	search = func(path string, f *folder) {
		for child, below := range f.children {
			if child == name {
				paths = append(paths, path)
			} else if below.children != nil {
				search(path+string(filepath.Separator)+child, below)
			}
		}
	}
	for root, f := range w.roots {
		search(root, f)
	}
	return paths
}

func (f *folder) list(path string) {
	known := f.children
	f.children, f.hasPointer = nil, false
	entries, _ := os.ReadDir(path)
	var head, objects, common bool
	for _, entry := range entries {
		name := entry.Name()
		head = head || strings.EqualFold(name, "HEAD")
		objects = objects || strings.EqualFold(name, "objects")
		common = common || strings.EqualFold(name, "commondir")
		if !entry.IsDir() {
			f.hasPointer = f.hasPointer || strings.EqualFold(name, ".git")
			continue
		}
		if f.children == nil {
			f.children = map[string]*folder{}
		}
		f.children[name] = known[name]
		if known[name] == nil {
			f.children[name] = &folder{}
		}
	}
	f.isGitDir = head && (objects || common)
}

// unlock gives a folder's owner all rights to it until [Watch.relock].
func (w *Watch) unlock(s *scan, path string) {
	_ = w.inRoot(path, func(root *os.Root, name string) error {
		info, err := root.Lstat(name)
		if err != nil || !info.IsDir() || info.Mode()&0o700 == 0o700 {
			return err
		}
		s.unlocked = append(s.unlocked, unlocked{path, info.Mode()})
		return root.Chmod(name, info.Mode()|0o700)
	})
}

func (w *Watch) relock(s *scan) {
	for i := len(s.unlocked) - 1; i >= 0; i-- {
		_ = w.inRoot(s.unlocked[i].path, func(root *os.Root, name string) error { return root.Chmod(name, s.unlocked[i].mode) })
	}
}

// inRoot makes a change through the outermost root that holds path, so that a command
// which is still running cannot lead it outside with a link.
func (w *Watch) inRoot(path string, change func(root *os.Root, name string) error) error {
	dir := w.rootOf(path)
	// No command can replace the root itself, but one can take away its permissions.
	if info, err := os.Lstat(dir); err == nil && info.Mode()&0o500 != 0o500 {
		_ = os.Chmod(dir, info.Mode()|0o500)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return change(root, "."+path[len(dir):])
}

// rootOf returns the outermost root that holds path, or nothing.
func (w *Watch) rootOf(path string) (outermost string) {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if w.roots[path] != nil {
			outermost = path
		}
	}
	return outermost
}
