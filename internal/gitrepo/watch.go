package gitrepo

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const refusedMark = ".refused-"

// A Watch undoes what commands write to make git run programs, in any repository below
// its roots. What changes while no command runs is the user's. It only ever takes away, so
// two that watch one folder cannot bring back what the other removed. It is safe for concurrent use.
type Watch struct {
	roots map[string]*folder
	skip  map[string]bool

	mu      sync.Mutex
	running int
	trusted map[string]file
	// places has the git folders of the last look, to know one that has been moved.
	places map[string]fs.FileInfo
}

// A role is what git does with a file.
type role int

const (
	configRole role = iota
	hookRole
	// A file of pointerRole leads git to another folder for its config and hooks.
	pointerRole
)

// A file is one that git obeys.
type file struct {
	role role
	// gitDir is the repository that obeys it.
	gitDir string
	mode   fs.FileMode
	// target is where a link or a pointer leads.
	target, text string
}

// An Undone is a file that was renamed, so that git no longer obeys it.
type Undone struct {
	Path, KeptAs string
	// Settings names what was taken out, where the file was replaced by one with the rest.
	Settings []string
	// Err is set if the file is still in force.
	Err error
}

// NewWatch watches the roots, but for the paths in skip. All are free of links.
func NewWatch(roots, skip []string) *Watch {
	w := &Watch{roots: map[string]*folder{}, skip: map[string]bool{}}
	for _, root := range roots {
		w.roots[root] = &folder{}
	}
	for _, path := range skip {
		w.skip[path] = true
	}
	return w
}

// Customised returns the checkouts that have hooks, or settings that may name a program.
func (w *Watch) Customised() (checkouts []string) {
	s := w.scan()
	defer w.relock(s)
	for _, f := range w.files(s, false) {
		custom := f.role == hookRole || f.role == configRole && slices.ContainsFunc(parseConfig(f.text), func(s setting) bool { return !s.inert() })
		if custom && filepath.Base(f.gitDir) == ".git" {
			checkouts = append(checkouts, filepath.Dir(f.gitDir))
		}
	}
	slices.Sort(checkouts)
	return slices.Compact(checkouts)
}

// Begin is called before a command starts.
func (w *Watch) Begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running++
	if w.running > 1 {
		return
	}
	s := w.scan()
	defer w.relock(s)
	w.trusted, w.places = w.files(s, false), map[string]fs.FileInfo{}
	for _, dir := range s.gitDirs {
		w.places[dir], _ = os.Lstat(dir)
	}
}

// End is called once a command and all that it started have ended.
func (w *Watch) End() (undone []Undone) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running--
	s := w.scan()
	defer w.relock(s)
	files := w.files(s, true)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		now := files[path]
		before, known := w.before(path, now)
		unchanged := known && before.mode == now.mode && before.target == now.target && before.text == now.text
		if unchanged || now.role == pointerRole && slices.Contains(s.gitDirs, now.target) {
			continue
		}
		u := Undone{Path: path, KeptAs: path + refusedMark + time.Now().Format("20060102T150405.000000000")}
		var kept []setting
		if now.role == configRole {
			kept, u.Settings = w.filter(now, parseConfig(before.text))
			if u.Settings == nil && now.mode.IsRegular() && now.mode&0o400 != 0 && isPlain(now.text) {
				continue
			}
		}
		w.unlock(s, filepath.Dir(path))
		u.Err = w.inRoot(path, func(root *os.Root, name string) error {
			if err := root.Rename(name, name+u.KeptAs[len(path):]); err != nil || kept == nil {
				return err
			}
			out, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644&now.mode|0o600)
			if err != nil {
				return err
			}
			_, err = out.WriteString(formatConfig(kept))
			return errors.Join(err, out.Close())
		})
		if !errors.Is(u.Err, fs.ErrNotExist) {
			undone = append(undone, u)
		}
	}
	return undone
}

// before returns a file as the user left it, even if its repository has been moved since.
func (w *Watch) before(path string, now file) (file, bool) {
	if f, ok := w.trusted[path]; ok {
		return f, true
	}
	info, _ := os.Lstat(now.gitDir)
	for dir, old := range w.places {
		if rel, err := filepath.Rel(now.gitDir, path); err == nil && os.SameFile(old, info) {
			f, ok := w.trusted[filepath.Join(dir, rel)]
			return f, ok
		}
	}
	return file{}, false
}

// filter parts the settings that are inert or the user's from the keys of the others.
func (w *Watch) filter(f file, users []setting) (kept []setting, dropped []string) {
	for _, s := range parseConfig(f.text) {
		// A submodule names its checkout. One elsewhere would have git write there.
		ownCheckout := s.Key == "core.worktree" && w.rootOf(realPath(f.gitDir, s.Value)) != ""
		if s.inert() || ownCheckout || slices.Contains(users, s) {
			kept = append(kept, s)
		} else {
			dropped = append(dropped, s.Key)
		}
	}
	return kept, dropped
}

// files reads what git obeys in the repositories that a scan found.
func (w *Watch) files(s *scan, judging bool) map[string]file {
	r := reader{w, judging, map[string]file{}}
	for _, path := range s.pointers {
		r.add(path, pointerRole, "")
	}
	for _, dir := range s.gitDirs {
		r.add(filepath.Join(dir, "commondir"), pointerRole, dir)
		r.add(filepath.Join(dir, "config"), configRole, dir)
		r.add(filepath.Join(dir, "config.worktree"), configRole, dir)
		r.addHooks(filepath.Join(dir, "hooks"), dir)
	}
	return r.files
}

type reader struct {
	*Watch
	// judging is set where commands may have written the files.
	judging bool
	files   map[string]file
}

// add reads a file, and reports whether it is there and new to the reader.
func (r reader) add(path string, as role, gitDir string) bool {
	info, err := os.Lstat(path)
	if _, seen := r.files[path]; seen || err != nil {
		return false
	}
	f := file{role: as, gitDir: gitDir, mode: info.Mode(), text: readFile(path)}
	dir, name := filepath.Split(path)
	switch {
	case as == pointerRole && f.text != "" && name == ".git":
		f.target = pointer(dir, name, "gitdir: ")
	case as == pointerRole && f.text != "":
		f.target = pointer(dir, name, "")
	case info.Mode()&fs.ModeSymlink != 0:
		f.target = realPath(dir, name)
	}
	if !r.skip[path] && r.rootOf(path) != "" {
		r.files[path] = f
	}
	if as == configRole {
		r.addConfigured(path, f)
	}
	return true
}

// addConfigured follows the user's own settings to more hooks and settings. Those that a
// command wrote are dropped, and lead to files that are none of git's business.
func (r reader) addConfigured(path string, f file) {
	settings := parseConfig(f.text)
	if before, _ := r.before(path, f); r.judging && !r.skip[path] {
		users := parseConfig(before.text)
		settings = slices.DeleteFunc(settings, func(s setting) bool { return !slices.Contains(users, s) })
	}
	from := func(dir, name string) string {
		if !filepath.IsAbs(name) {
			name = filepath.Join(dir, name)
		}
		return filepath.Join(realPath(dir, filepath.Dir(name)), filepath.Base(name))
	}
	checkout := filepath.Dir(f.gitDir)
	for _, s := range settings {
		switch {
		case s.Key == "core.hookspath" && !strings.HasPrefix(checkout+"/", from(checkout, s.Value)+"/"):
			r.addHooks(from(checkout, s.Value), f.gitDir)
		case s.Key == "include.path" || strings.HasPrefix(s.Key, "includeif."):
			if included := from(filepath.Dir(path), s.Value); r.rootOf(included) != "" && !r.skip[included] {
				r.add(included, configRole, f.gitDir)
			}
		}
	}
}

func (r reader) addHooks(dir, gitDir string) {
	info, err := os.Lstat(dir)
	if err != nil || r.skip[dir] || r.rootOf(dir) == "" {
		return
	}
	if !info.IsDir() {
		// What lies behind a link is judged only if the user made the link.
		added := r.add(dir, hookRole, gitDir)
		link := r.files[dir]
		if before, _ := r.before(dir, link); added && link.target != "" && (!r.judging || before.target == link.target) {
			r.addHooks(link.target, gitDir)
		}
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); !strings.HasSuffix(name, ".sample") && !strings.Contains(name, refusedMark) {
			r.addHooks(filepath.Join(dir, name), gitDir)
		}
	}
}
