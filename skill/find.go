package skill

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/skill/internal/archive"
)

const (
	maxDepth          = 6
	maxFolders        = 20_000
	maxProjectFolders = 2000
	maxProjectBytes   = 32 << 20
)

// A finder searches folders for skills, level by level, so that of two with one
// name the shallower comes first.
type finder struct {
	// fsys is nil for the disk. Links are followed only there.
	fsys fs.FS
	// within, if set, is an untrusted folder that no link may leave.
	within string
	// root is within, held open: a command may put a link in a path that has been checked.
	root *os.Root

	seen      map[string]bool
	bytesRead atomic.Int64
}

// A folder has the path by which it was reached, and the one that is free of links.
type folder struct {
	path, real string
	depth      int
}

func (f *finder) open(paths ...string) Set {
	if f.within != "" {
		var err error
		if f.root, err = os.OpenRoot(f.within); err != nil {
			return Set{problems: []Problem{{f.within, withoutPath(err)}}}
		}
		defer f.root.Close()
	}
	var sets []Set
	for _, path := range paths {
		var set Set
		if abs, err := filepath.Abs(path); err == nil {
			path = abs
		}
		switch real, isDir, err := f.follow(path); {
		case err != nil:
			set.fail(path, err)
		case isDir:
			set = f.walk(folder{path: path, real: real})
		default:
			dir, _ := resolve(filepath.Dir(path))
			f.add(&set, folder{path: filepath.Dir(path), real: dir, depth: -1}, filepath.Base(path), real, new(bytes.Buffer))
		}
		sets = append(sets, set)
	}
	return Join(sets...)
}

// follow returns the folder or regular file to which a path leads.
func (f *finder) follow(path string) (real string, isDir bool, err error) {
	if f.fsys != nil {
		return "", false, errors.New("it is not a regular file or a folder")
	}
	if real, err = resolve(path); err != nil {
		return "", false, err
	}
	if f.within != "" && !fspath.Within(f.within, real) {
		return "", false, errors.New("it is a link out of the workspace, which a project's skills may not be: to trust it, name it with --skills")
	}
	info, err := os.Stat(real)
	if err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file or a folder")
	}
	return real, err == nil && info.IsDir(), withoutPath(err)
}

func (f *finder) walk(root folder) (all Set) {
	limit := maxFolders
	if f.within != "" {
		limit = maxProjectFolders
	}
	if f.seen == nil {
		f.seen = map[string]bool{}
	}
	for next := []folder{root}; len(next) > 0; {
		var level []folder
		for _, dir := range next {
			if !f.seen[dir.real] && len(f.seen) <= limit {
				f.seen[dir.real] = true
				level = append(level, dir)
			}
		}
		next = nil
		for _, v := range f.visitAll(level) {
			all.skills, all.problems = append(all.skills, v.skills...), append(all.problems, v.problems...)
			next = append(next, v.below...)
		}
		if len(f.seen) > limit || f.overBudget() {
			all.fail(root.path, fmt.Errorf("the search ended early, after %d folders and %d MiB: name narrower folders with --skills", len(f.seen), f.bytesRead.Load()>>20))
			break
		}
	}
	return all
}

func (f *finder) overBudget() bool { return f.within != "" && f.bytesRead.Load() > maxProjectBytes }

// A visit is what one folder holds.
type visit struct {
	Set
	below []folder
}

func (f *finder) visitAll(level []folder) []visit {
	visits := make([]visit, len(level))
	var next atomic.Int64
	work := func() {
		var buf bytes.Buffer
		for i := int(next.Add(1)) - 1; i < len(level) && !f.overBudget(); i = int(next.Add(1)) - 1 {
			visits[i] = f.visit(level[i], &buf)
		}
	}
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(level)/16) {
		workers.Go(work)
	}
	work()
	workers.Wait()
	return visits
}

func (f *finder) visit(dir folder, buf *bytes.Buffer) (v visit) {
	entries, err := f.list(dir.real)
	if err != nil {
		v.fail(dir.path, withoutPath(err))
		return v
	}
	own := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return isSkillFile(e.Name()) })
	for i, e := range entries {
		name := e.Name()
		// Beside the skills' folders, each Markdown file may be a skill of its own.
		wanted := i == own || own < 0 && dir.depth == 0 && strings.EqualFold(path.Ext(name), ".md") && name[0] != '.'
		if !wanted && (e.Type().IsRegular() || dir.depth == maxDepth || skipsFolder(name, own >= 0)) {
			continue
		}
		real, isDir := f.join(dir.real, name), e.IsDir()
		if !isDir && !e.Type().IsRegular() {
			if real, isDir, err = f.follow(real); err != nil {
				if wanted || own < 0 {
					v.fail(f.join(dir.path, name), err)
				}
				continue
			}
		}
		if isDir {
			v.below = append(v.below, folder{f.join(dir.path, name), real, dir.depth + 1})
		} else if wanted {
			f.add(&v.Set, dir, name, real, buf)
		}
	}
	return v
}

// skipsFolder reports whether a folder is not searched. A skill may hold other
// skills, but a SKILL.md among its resources is a sample.
func skipsFolder(name string, inSkill bool) bool {
	switch name {
	case ".git", "node_modules", "__pycache__", "__MACOSX", ".venv":
		return true
	case "scripts", "references", "assets":
		return inSkill
	}
	return strings.HasPrefix(name, stagePrefix)
}

func (f *finder) add(set *Set, dir folder, name, real string, buf *bytes.Buffer) {
	path, hasFolder := f.join(dir.path, name), isSkillFile(name)
	fallback := strings.TrimSuffix(name, filepath.Ext(name))
	if hasFolder {
		fallback = strings.TrimPrefix(filepath.Base(dir.path), ".")
	}
	var s *Skill
	err := f.read(real, buf)
	if err == nil {
		s, err = parse(buf.Bytes(), fallback)
	}
	// A command that can write to the folder could aim a link at any file of the user's.
	if err == nil && s.Header == nil && real != f.join(dir.real, name) {
		err = errors.New("it is a link to a file that has no front matter")
	}
	switch asked := hasFolder || dir.depth < 0; {
	case !asked && (s != nil && s.Description == "" && s.Header["name"] == nil || err != nil && !bytes.Contains(buf.Bytes(), []byte("---"))): // a README
	case err != nil && archive.Is(buf.Bytes()):
		set.fail(path, errors.New("it is an archive: unpack it with belay skills install"))
	case err != nil:
		set.fail(path, withoutPath(err))
	default:
		s.Path = path
		if hasFolder && !holdsHome(dir.real) {
			s.Dir, s.within = dir.real, f.within
		}
		set.skills = append(set.skills, s)
	}
}

// holdsHome keeps a stray SKILL.md from opening all of the user's files.
func holdsHome(dir string) bool {
	home, err := os.UserHomeDir()
	return err == nil && (fspath.Within(dir, filepath.Clean(home)) || fspath.Within(dir, realHome()))
}

var realHome = sync.OnceValue(func() string {
	home, _ := os.UserHomeDir()
	real, _ := resolve(cmp.Or(home, "/"))
	return real
})

func (f *finder) join(dir, name string) string {
	if f.fsys != nil {
		return path.Join(dir, name)
	}
	return strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator) + name
}

func (f *finder) list(dir string) ([]fs.DirEntry, error) {
	if f.fsys != nil {
		return fs.ReadDir(f.fsys, dir)
	}
	if f.root == nil {
		return os.ReadDir(dir)
	}
	folder, err := openFolder(f.root, nameIn(f.within, dir))
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return fs.ReadDir(folder.FS(), ".")
}

// openFolder ends the name in a dot, so that a pipe in the folder's place cannot block.
func openFolder(root *os.Root, name string) (*os.Root, error) { return root.OpenRoot(name + "/.") }

// nameIn returns the name of a path in a file system that is rooted at dir.
func nameIn(dir, path string) string {
	name, _ := filepath.Rel(dir, path)
	return filepath.ToSlash(name)
}

func (f *finder) read(path string, buf *bytes.Buffer) (err error) {
	buf.Reset()
	var file io.ReadCloser
	const flags = os.O_RDONLY | syscall.O_NONBLOCK // it may have become a pipe
	switch {
	case f.fsys != nil:
		file, err = f.fsys.Open(path)
	case f.root != nil:
		file, err = f.root.OpenFile(nameIn(f.within, path), flags, 0)
	default:
		file, err = os.OpenFile(path, flags, 0)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	n, err := buf.ReadFrom(io.LimitReader(file, maxFileSize+1))
	f.bytesRead.Add(n)
	if n > maxFileSize {
		return fmt.Errorf("it is over the limit of %d KiB: move most of it to other files", maxFileSize>>10)
	}
	return err
}
