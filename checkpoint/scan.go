package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/gitignore"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// The limits, which docs/guide/rewind.md states.
const (
	maxFileSize    = 16 << 20
	maxIgnoredSize = 1 << 20
	// maxIgnoredAlike is for the ignored files of one folder and extension, so that "*.o" leaves room for ".env".
	maxIgnoredAlike = 100
	// maxCopied bounds what one checkpoint adds to the archive.
	maxCopied = 1 << 30
	maxPaths  = 500_000
	maxDepth  = 128
)

// A treeError says why a workspace cannot be looked at. It is stored with the
// span, and the run goes on.
type treeError string

func (e treeError) Error() string { return string(e) }

// A scan reads some paths of a place, with all that is below them.
type scan struct {
	*place
	db *database
	// watcher, if set, is told of each folder before that is read.
	watcher *watcher
	// steady keeps a folder in sight that a running call has had git ignore.
	steady bool

	// original, if set, is the tree of which this is a fresh copy.
	original tree

	before, found tree
	unread        []unread
	// temporary has the files that a write of Belay's has yet to rename, or has left behind.
	temporary []string
}

type unread struct {
	name string
	info fs.FileInfo
}

// run brings the stored tree up to date at the paths, where "" is all, and returns what has changed.
func (s *scan) run(ctx context.Context, paths []string) ([]change, error) {
	s.before, s.found = tree{}, tree{}
	root, err := s.open()
	if err != nil {
		return nil, treeError("the workspace cannot be read: " + err.Error())
	}
	defer root.Close()
	if err := s.visit(ctx, root, "", inherited(s.dir), outermost(paths)); err != nil {
		return nil, err
	}
	if err := s.readFiles(ctx); err != nil {
		return nil, err
	}
	return compare(s.before, s.found), s.db.replaceEntries(s.tree, s.before, s.found)
}

// outermost drops the paths that lie below others, and puts those of one folder together.
func outermost(paths []string) (kept []string) {
	for _, name := range slices.SortedFunc(slices.Values(paths), func(a, b string) int { return strings.Compare(a+"/", b+"/") }) {
		if name == "" {
			return []string{""}
		}
		if n := len(kept); n == 0 || name != kept[n-1] && !below(name, kept[n-1]) {
			kept = append(kept, name)
		}
	}
	return kept
}

// visit goes down to the paths, all of which are in dir. Its own path is prefix, with a slash unless empty.
func (s *scan) visit(ctx context.Context, dir nofollow.Dir, prefix string, rules *gitignore.Rules, paths []string) error {
	if paths[0] == "" {
		if err := s.db.entries(s.before, s.tree, ""); err != nil {
			return err
		}
		infos, err := s.list(dir, "")
		if err != nil {
			return treeError("the workspace cannot be read: " + err.Error())
		}
		return s.add(ctx, dir, "", rulesIn(dir, s.prefix(), rules), infos)
	}
	rules = rulesIn(dir, s.prefix()+prefix, rules)
	var infos []fs.FileInfo
	for len(paths) > 0 {
		name, _, deeper := strings.Cut(paths[0][len(prefix):], "/")
		n := 1
		for n < len(paths) && below(paths[n], prefix+name) {
			n++
		}
		var err error
		if deeper {
			err = s.visitFolder(ctx, dir, prefix+name, rules, paths[:n])
		} else if info, statErr := dir.Lstat(name); statErr == nil || errors.Is(statErr, fs.ErrNotExist) {
			if err = s.db.entries(s.before, s.tree, prefix+name); statErr == nil {
				infos = append(infos, info)
			}
		}
		if err != nil {
			return err
		}
		paths = paths[n:]
	}
	return s.add(ctx, dir, prefix, rules, infos)
}

// visitFolder passes over one that is not tracked, or has just gone, of which the watcher will tell.
func (s *scan) visitFolder(ctx context.Context, parent nofollow.Dir, name string, rules *gitignore.Rules, paths []string) error {
	if e, err := s.db.entry(s.tree, name); err != nil || e.kind != folder || s.hides(name) {
		return err
	}
	dir, err := parent.Sub(path.Base(name))
	if err != nil {
		return nil //nolint:nilerr // see above
	}
	defer dir.Close()
	return s.visit(ctx, dir, name+"/", rules, paths)
}

func (s *scan) list(dir nofollow.Dir, name string) ([]fs.FileInfo, error) {
	s.watcher.watch(name)
	return dir.List()
}

var temporaryName = regexp.MustCompile(`^\.belay-[A-Z2-7]{12}\.tmp$`)

// add notes entries of one folder.
func (s *scan) add(ctx context.Context, dir nofollow.Dir, prefix string, rules *gitignore.Rules, infos []fs.FileInfo) error {
	alike := map[string]int{}
	for _, info := range infos {
		name := prefix + info.Name()
		was, e := s.before[name], entry{ignored: rules.Ignores(s.prefix()+name, info.IsDir())}
		var err error
		switch {
		case strings.EqualFold(info.Name(), ".git"):
			continue
		case strings.HasPrefix(info.Name(), ".belay-") && temporaryName.MatchString(info.Name()):
			s.temporary = append(s.temporary, name)
			continue
		case s.hides(name):
			e.version = hiddenPath
		case s.guessHidden && was.kind == skipped:
			e = was
		case info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0:
			e.version = specialFile
		case info.IsDir() && e.ignored && (!s.steady || was.kind != folder):
			e.version = ignoredFolder
		case info.IsDir():
			e.version, err = s.addFolder(ctx, dir, info, name, rules)
		default:
			e.version, e.stamp = s.addFile(name, info, e.ignored, alike)
		}
		s.found[name] = e
		if len(s.found) > maxPaths {
			return treeError(fmt.Sprintf("the workspace has over %d paths outside the folders that .gitignore excludes", maxPaths))
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) addFolder(ctx context.Context, parent nofollow.Dir, info fs.FileInfo, name string, rules *gitignore.Rules) (version, error) {
	dir, err := parent.Sub(info.Name())
	var infos []fs.FileInfo
	if err == nil {
		defer dir.Close()
		infos, err = s.list(dir, name)
	}
	if err != nil || strings.Count(name, "/") >= maxDepth {
		return unkeptVersion(info), nil
	}
	if slices.ContainsFunc(infos, hasRules) {
		rules = rulesIn(dir, s.prefix()+name+"/", rules)
	}
	return version{kind: folder, perm: info.Mode().Perm()}, s.add(ctx, dir, name+"/", rules, infos)
}

const (
	// racy is the coarsest step of a file system's clock. A file that was written so
	// lately can be written again with no change to its stamp, which then gets racyMark.
	racy     = 2 * time.Second
	racyMark = "~"
)

// addFile returns a file as it was last seen, or else as unkept until it has been read.
func (s *scan) addFile(name string, info fs.FileInfo, ignored bool, alike map[string]int) (version, string) {
	s.watcher.noteLinks(name, info)
	now := stamp(info)
	if ignored {
		alike[path.Ext(name)]++
	}
	was := s.before[name]
	if was.stamp == now {
		return was.version, now
	}
	// A stamp ends with the one time that a copy does not keep.
	if same := s.original[name]; same.kind == file && strings.HasPrefix(same.stamp, now[:strings.LastIndexByte(now, '.')+1]) {
		return same.version, now
	}
	// A file that has a copy keeps one, or the call that had git ignore it could not be taken back.
	small := !ignored || was.hasContent() && !was.ignored || info.Size() <= maxIgnoredSize && (was.hasContent() || alike[path.Ext(name)] <= maxIgnoredAlike)
	if small && info.Size() <= maxFileSize {
		s.unread = append(s.unread, unread{name, info})
	}
	if time.Since(info.ModTime()).Abs() < racy {
		now = racyMark + now
	}
	return unkeptVersion(info), now
}

// readFiles keeps the contents that are new. If they do not all fit, the largest are left out.
func (s *scan) readFiles(ctx context.Context) error {
	if len(s.unread) == 0 {
		return nil
	}
	// A transaction takes its room twice, and the user's work needs some too.
	room, fits := min(maxCopied, freeSpace(s.db.shelf.dir)/4), map[string]bool{}
	for _, u := range slices.SortedFunc(slices.Values(s.unread), func(a, b unread) int { return cmp.Compare(a.info.Size(), b.info.Size()) }) {
		room -= u.info.Size()
		fits[u.name] = room >= 0
	}
	folders := &folders{place: s.place}
	defer folders.close()
	for _, u := range s.unread {
		dir, err := folders.of(u.name)
		if err != nil || !fits[u.name] {
			continue
		}
		e := s.found[u.name]
		if e.version, err = s.db.keep(read(dir, u.info)); err != nil || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
		s.found[u.name] = e
	}
	return nil
}

func unkeptVersion(info fs.FileInfo) version {
	return version{unkept, info.Mode() & (fs.ModeDir | fs.ModePerm), stamp(info)}
}

func stamp(info fs.FileInfo) string {
	return fmt.Sprintf("%x.%x.%x.%x", uint32(info.Mode()), info.Size(), info.ModTime().UnixNano(), touched(info).UnixNano())
}
