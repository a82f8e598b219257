package changes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/gitignore"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// The limits, which docs/reference/cli.md states.
const (
	maxFileSize = 16 << 20
	maxTreeSize = 512 << 20
	maxPaths    = 100_000
	maxDepth    = 128
)

// A treeError says why a workspace cannot be looked at. It is stored with the
// span, and the run goes on.
type treeError string

func (e treeError) Error() string { return string(e) }

// A scan is one look at a workspace.
type scan struct {
	root string // with slashes, and one at the end
	// hidden paths are ignored. So is what before ignored, and nothing else that it
	// held: an edit to .gitignore must not make files seem new or deleted.
	hidden []string
	before tree

	known tree
	found tree
	size  int64
	// keep is nil while the tree is only being measured.
	keep func([]byte) (sum string, err error)
	// unread counts the files that have to be read.
	unread int
}

// look returns the tree of a workspace, whose contents the database then has.
func (db *database) look(ctx context.Context, workspace string, hidden []string, before tree) (tree, error) {
	known, err := db.tree(lastSeen)
	if err != nil {
		return nil, err
	}
	s := &scan{root: asPrefix(workspace), hidden: hidden, before: before, known: known}
	// The first walk reads no file, so a tree that is over a limit costs little.
	if err = s.walk(ctx, workspace); err == nil && s.unread > 0 {
		s.keep = db.keep
		err = s.walk(ctx, workspace)
	}
	if err != nil {
		return nil, err
	}
	return s.found, db.replaceLastSeen(known, s.found)
}

func asPrefix(dir string) string { return strings.TrimSuffix(filepath.ToSlash(dir), "/") + "/" }

// openWorkspace refuses one that has been replaced by a link.
func openWorkspace(workspace string) (nofollow.Dir, error) {
	if resolved, err := fspath.Resolve("", workspace); err != nil || resolved != workspace {
		return nofollow.Dir{}, fmt.Errorf("%s has become a link", workspace)
	}
	return nofollow.Open(workspace, workspace, false)
}

func (s *scan) walk(ctx context.Context, workspace string) error {
	dir, err := openWorkspace(workspace)
	var entries []fs.FileInfo
	if err == nil {
		defer dir.Close()
		entries, err = dir.List()
	}
	if err != nil {
		return treeError("the workspace cannot be read: " + err.Error())
	}
	s.found, s.size = tree{}, 0
	return s.folder(ctx, dir, entries, s.root, inherited(workspace), 0)
}

func (s *scan) folder(ctx context.Context, dir nofollow.Dir, entries []fs.FileInfo, prefix string, rules *gitignore.Rules, depth int) error {
	if slices.ContainsFunc(entries, func(e fs.FileInfo) bool { return e.Name() == ".git" || e.Name() == ".gitignore" }) {
		rules = rulesIn(dir, prefix, rules)
	}
	for _, info := range entries {
		full := prefix + info.Name()
		name, e := full[len(s.root):], entry{touched: touched(info)}
		var err error
		switch {
		case strings.EqualFold(info.Name(), ".git"):
			continue
		case s.ignores(full, info, rules):
			e.kind = ignored
		case info.IsDir():
			e.version, err = s.subfolder(ctx, dir, info, full+"/", rules, depth+1)
		default:
			e, err = s.file(dir, info, name)
		}
		s.found[name] = e
		switch {
		case err != nil:
			return err
		case len(s.found) > maxPaths:
			return treeError(fmt.Sprintf("the workspace has over %d paths that .gitignore does not exclude", maxPaths))
		case s.size > maxTreeSize:
			return treeError(fmt.Sprintf("the workspace has over %d MiB that .gitignore does not exclude", maxTreeSize>>20))
		case ctx.Err() != nil:
			return ctx.Err()
		}
	}
	return nil
}

func (s *scan) ignores(full string, info fs.FileInfo, rules *gitignore.Rules) bool {
	if info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 || fspath.Covers(s.hidden, filepath.FromSlash(full)) {
		return true
	}
	if was, ok := s.before[full[len(s.root):]]; ok {
		return was.kind == ignored
	}
	return rules.Ignores(full, info.IsDir())
}

func (s *scan) subfolder(ctx context.Context, parent nofollow.Dir, info fs.FileInfo, prefix string, rules *gitignore.Rules, depth int) (version, error) {
	dir, err := parent.Sub(info.Name())
	var entries []fs.FileInfo
	if err == nil {
		defer dir.Close()
		entries, err = dir.List()
	}
	if err != nil || depth > maxDepth {
		return unkeptVersion(info), nil
	}
	return version{kind: folder, perm: info.Mode().Perm()}, s.folder(ctx, dir, entries, prefix, rules, depth)
}

// racy is the coarsest step of a file system's clock. A file that was written so
// lately can be written again with no change to its stamp.
const racy = 2 * time.Second

func (s *scan) file(dir nofollow.Dir, info fs.FileInfo, name string) (_ entry, err error) {
	e := entry{stamp: stamp(info), touched: touched(info)}
	if info.Size() <= maxFileSize {
		s.size += info.Size()
	}
	if known := s.known[name]; known.stamp == e.stamp {
		e.version = known.version
		return e, nil
	}
	if s.keep == nil {
		s.unread++
		return e, nil
	}
	if time.Since(e.touched) < racy {
		e.stamp = ""
	}
	var data []byte
	if e.version, data = read(dir, info); e.hasContent() {
		e.sum, err = s.keep(data)
	}
	return e, err
}

// read returns a file or a link, less the sum of its content.
func read(dir nofollow.Dir, info fs.FileInfo) (version, []byte) {
	if info.Mode()&fs.ModeSymlink != 0 {
		if target, err := dir.Readlink(info.Name()); err == nil {
			return version{kind: link}, []byte(target)
		}
	} else if data, err := readFile(dir, info, maxFileSize); err == nil {
		return version{kind: file, perm: info.Mode().Perm()}, data
	}
	return unkeptVersion(info), nil
}

func unkeptVersion(info fs.FileInfo) version {
	return version{unkept, info.Mode() & (fs.ModeDir | fs.ModePerm), stamp(info)}
}

func readFile(dir nofollow.Dir, info fs.FileInfo, limit int64) ([]byte, error) {
	if info.Size() > limit {
		return nil, errors.New("it is too large")
	}
	f, err := dir.OpenEntry(info)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // it is being written, so its stamp will differ
	}
	return data[:n], err
}

// inherited returns the rules of the repository that a workspace is a part of,
// unless they ignore the workspace itself.
func inherited(workspace string) (rules *gitignore.Rules) {
	top := filepath.Dir(workspace)
	for ; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			break
		}
	}
	if top == filepath.Dir(top) {
		return nil
	}
	for _, name := range fspath.Names(workspace[len(top):]) {
		if dir, err := nofollow.Open(top, top, false); err == nil {
			rules = rulesIn(dir, asPrefix(top), rules)
			dir.Close()
		}
		if top = filepath.Join(top, name); rules.Ignores(filepath.ToSlash(top), true) {
			return nil
		}
	}
	return rules
}

// rulesIn adds a folder's own rules to those from above, which end at a repository.
func rulesIn(dir nofollow.Dir, prefix string, rules *gitignore.Rules) *gitignore.Rules {
	if _, err := dir.Lstat(".git"); err == nil {
		rules = (*gitignore.Rules)(nil).With(prefix, ignoreFile(dir, ".git", "info", "exclude"))
	}
	return rules.With(prefix, ignoreFile(dir, ".gitignore"))
}

func ignoreFile(dir nofollow.Dir, names ...string) string {
	if len(names) > 1 {
		sub, err := dir.Sub(names[0])
		if err != nil {
			return ""
		}
		defer sub.Close()
		return ignoreFile(sub, names[1:]...)
	}
	info, err := dir.Lstat(names[0])
	if err != nil {
		return ""
	}
	data, _ := readFile(dir, info, gitignore.MaxSize)
	return string(data)
}

func stamp(info fs.FileInfo) string {
	return fmt.Sprintf("%x.%x.%x.%x", uint32(info.Mode()), info.Size(), info.ModTime().UnixNano(), touched(info).UnixNano())
}
