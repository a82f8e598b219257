package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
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

	// justCopied leaves the stamps that a branch has from its original, which saves writing them all.
	justCopied bool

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
	var err error
	if slices.Contains(paths, "") {
		err = s.walk(ctx)
	} else {
		err = s.visit(ctx, outermost(paths))
	}
	if err != nil {
		return nil, err
	}
	s.noteHidden()
	if err := s.readFiles(ctx); err != nil {
		return nil, err
	}
	return compare(s.before, s.found), s.db.replaceEntries(s.tree, s.before, s.found)
}

// noteHidden keeps an entry for each hidden path, also while nothing is there, for a later look that must guess them.
func (s *scan) noteHidden() {
	for name, was := range s.before {
		if was.version == hiddenPath && s.found[name].kind == absent && (s.guessHidden || s.hides(name)) {
			s.found[name] = was
		}
	}
}

// outermost drops the paths that lie below others.
func outermost(paths []string) (kept []string) {
	for _, name := range slices.SortedFunc(slices.Values(paths), func(a, b string) int { return strings.Compare(a+"/", b+"/") }) {
		if n := len(kept); n == 0 || name != kept[n-1] && !below(name, kept[n-1]) {
			kept = append(kept, name)
		}
	}
	return kept
}

func (s *scan) walk(ctx context.Context) error {
	if err := s.db.entries(s.before, s.tree, ""); err != nil {
		return err
	}
	for _, hidden := range s.hidden {
		if name, inside := strings.CutPrefix(filepath.ToSlash(hidden), s.prefix()); inside {
			s.found[name] = entry{version: hiddenPath}
		}
	}
	root, err := s.open()
	if err == nil {
		defer root.Close()
		var listed bool
		if listed, err = s.addFolder(ctx, root, "", inherited(s.dir)); listed {
			return err
		}
	}
	return treeError("the workspace cannot be read: " + err.Error())
}

// visit passes over a path whose folder is not tracked, or has just gone, of which the watcher will tell.
func (s *scan) visit(ctx context.Context, paths []string) error {
	byFolder := map[string][]string{}
	for _, name := range paths {
		prefix, _ := path.Split(name)
		byFolder[prefix] = append(byFolder[prefix], name)
	}
	for prefix, names := range byFolder {
		if prefix != "" {
			if e, err := s.db.entry(s.tree, prefix[:len(prefix)-1]); err != nil {
				return err
			} else if e.kind != folder || s.hides(prefix) {
				continue
			}
		}
		if err := s.visitFolder(ctx, prefix, names); err != nil {
			return err
		}
	}
	return nil
}

func (s *scan) visitFolder(ctx context.Context, prefix string, names []string) error {
	dir, err := s.parent(names[0], false)
	if err != nil {
		return nil //nolint:nilerr // it has just gone
	}
	defer dir.Close()
	var infos []fs.FileInfo
	for _, name := range names {
		info, err := dir.Lstat(path.Base(name))
		if err == nil {
			infos = append(infos, info)
		} else if !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err := s.db.entries(s.before, s.tree, name); err != nil {
			return err
		}
		// A session that hides it has dropped its copy, but the event shows that it has changed.
		if s.watcher != nil && s.before[name].version == hiddenPath && !s.hides(name) {
			s.before[name] = entry{version: version{kind: unkept, sum: hiddenPath.sum}}
		}
	}
	rules, ok := s.watcher.rulesOf(prefix)
	if !ok {
		rules, _ = s.rulesFor(names[0])
	}
	return s.add(ctx, dir, prefix, rules, infos)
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
			if prefix == "" || !info.IsDir() || s.hides(name) {
				continue
			}
			e = entry{version: ignoredFolder, ignored: true} // so that a nested repository's loss is named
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
			e.version, err = s.addSubfolder(ctx, dir, info, name, rules)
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

func (s *scan) addSubfolder(ctx context.Context, parent nofollow.Dir, info fs.FileInfo, name string, rules *gitignore.Rules) (version, error) {
	if dir, err := parent.Sub(info.Name()); err == nil {
		defer dir.Close()
		if listed, err := s.addFolder(ctx, dir, name+"/", rules); listed {
			return version{kind: folder, perm: info.Mode().Perm()}, err
		}
	}
	return unkeptVersion(info), nil
}

// addFolder notes all that is in a folder, whose path is prefix: empty, or with a slash at its end.
func (s *scan) addFolder(ctx context.Context, dir nofollow.Dir, prefix string, rules *gitignore.Rules) (listed bool, _ error) {
	if strings.Count(prefix, "/") > maxDepth {
		return false, nil
	}
	s.watcher.watch(prefix)
	infos, err := dir.List()
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(infos, hasRules) {
		rules = rulesIn(dir, s.prefix()+prefix, rules)
	}
	s.watcher.noteRules(prefix, rules)
	return true, s.add(ctx, dir, prefix, rules, infos)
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
	if strings.HasSuffix(was.stamp, ".") && strings.HasPrefix(now, was.stamp) && was.kind == file { // see [copyEntries]
		if s.justCopied {
			now = was.stamp
		}
		return was.version, now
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
