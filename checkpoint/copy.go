package checkpoint

// This file copies a checkout for a branch.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belay/belay/internal/gitignore"
	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/internal/safefs"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
)

const (
	// maxIgnoredCopy is the size of the largest ignored file or folder that a branch gets.
	maxIgnoredCopy = 2 << 30
	// minLinked is the size from which a file among git's objects, which never changes, is linked and not copied.
	minLinked = 8 << 20
	// maxScript is the size of the largest file in which the workspace's path is replaced.
	maxScript = 256 << 10
	// fileTick is longer than a step of the clock by which a kernel stamps files.
	fileTick = 20 * time.Millisecond
)

// A copier copies parts of the folder from to the folder to.
type copier struct {
	from, to string
	hidden   []string
	// git is that of from, and its copy is the .git of to.
	git gitrepo.Layout

	mu sync.Mutex
	// later has the ignored folders and large ignored files that it passed over, and linked the
	// files that it did not copy. Both start at to.
	later, linked []string
	// folders get their modes at the end, since one may be read-only.
	folders []copiedFolder
}

type copiedFolder struct {
	path string
	info fs.FileInfo
}

// A part says how the files of one folder are copied.
type part struct {
	from, to string
	// rules are set in the checkout itself.
	rules      *gitignore.Rules
	inCheckout bool
	// skip has names to leave out of this folder alone.
	skip []string
	// inGit is set in a git folder, isObjects among its objects, and isInstalled in an ignored folder or a virtual environment.
	inGit, isObjects, isInstalled bool
}

func (c *copier) copyCheckout(ctx context.Context) error {
	c.git = gitrepo.Inspect(c.from)
	if err := c.copy(ctx, part{from: c.from, to: c.to, rules: inherited(c.from), inCheckout: true, skip: []string{".git"}}); err != nil {
		return err
	}
	layout := c.git
	if layout.Dir == "" || fspath.Covers(c.hidden, layout.Common) {
		return nil
	}
	// Objects go last, so that a commit that is made meanwhile leaves no ref without them.
	gitDir := filepath.Join(c.to, ".git")
	parts := []part{{from: layout.Common, to: gitDir, skip: []string{"objects", "lfs", "worktrees", "index.lock"}}}
	if layout.Dir != layout.Common { // a linked worktree has its own HEAD, index and work in progress
		own, _ := os.ReadDir(layout.Dir)
		for _, e := range own {
			if e.Name() != "refs" && e.Name() != "logs" {
				parts[0].skip = append(parts[0].skip, e.Name())
			}
		}
		parts[0].skip = append(parts[0].skip, "MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")
		parts = append(parts, part{from: layout.Dir, to: gitDir, skip: []string{"refs", "logs", "commondir", "gitdir", "locked", "index.lock"}})
	}
	for _, name := range []string{"objects", "lfs"} {
		if info, err := os.Lstat(filepath.Join(layout.Common, name)); err == nil && info.IsDir() {
			parts = append(parts, part{from: filepath.Join(layout.Common, name), to: filepath.Join(gitDir, name), isObjects: true})
		}
	}
	for _, p := range parts {
		p.inGit = true
		if err := c.copy(ctx, p); err != nil {
			return err
		}
	}
	return configureGit(filepath.Join(gitDir, "config"))
}

// configureGit has git trust its index for the copies, and work on them wherever its config says that they were.
func configureGit(path string) error {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("git's config is missing, hidden or a link: %w", cmp.Or(err, fs.ErrInvalid))
	}
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	added := "\n[core]\n\tbare = false\n\tcheckStat = minimal\n\ttrustctime = false\n"
	if bytes.Contains(config, []byte("worktree =")) {
		added += "\tworktree = ..\n"
	}
	return os.WriteFile(path, append(config, added...), 0o600)
}

// copy copies a folder, several of its subfolders at a time.
func (c *copier) copy(ctx context.Context, p part) error {
	anchor := p.from
	if fspath.Within(c.from, p.from) {
		anchor = c.from
	}
	dir, err := nofollow.Open(anchor, p.from, false)
	if err != nil {
		return err
	}
	info, err := dir.Lstat(".")
	if err != nil {
		dir.Close()
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0) + 1)
	group.Go(func() error { return c.copyFolder(ctx, group, dir, info, p) })
	err = group.Wait()
	for _, f := range slices.Backward(c.folders) {
		err = cmp.Or(err, os.Chmod(f.path, f.info.Mode().Perm()))
	}
	c.folders = nil
	return err
}

func (c *copier) note(list *[]string, path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append(*list, path[len(c.to)+1:])
}

// copyFolder closes dir. What has gone or cannot be read is left out, as no command could read it either.
func (c *copier) copyFolder(ctx context.Context, group *errgroup.Group, dir nofollow.Dir, info fs.FileInfo, p part) error {
	defer dir.Close()
	if err := os.Mkdir(p.to, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	c.mu.Lock()
	c.folders = append(c.folders, copiedFolder{p.to, info})
	c.mu.Unlock()
	infos, err := dir.List()
	if p.inCheckout && slices.ContainsFunc(infos, hasRules) {
		p.rules = rulesIn(dir, asPrefix(p.from), p.rules)
	}
	p.isInstalled = p.isInstalled || slices.ContainsFunc(infos, func(e fs.FileInfo) bool { return e.Name() == "pyvenv.cfg" })
	for _, info := range infos {
		inner := p
		inner.from, inner.to, inner.skip = filepath.Join(p.from, info.Name()), filepath.Join(p.to, info.Name()), nil
		mayWait := p.inCheckout && (info.IsDir() || info.Size() > maxFileSize)
		switch {
		case err != nil, slices.Contains(p.skip, info.Name()), fspath.Covers(c.hidden, inner.from):
		case mayWait && p.rules.Ignores(filepath.ToSlash(inner.from), info.IsDir()):
			c.note(&c.later, inner.to)
		case info.IsDir():
			inner.inGit = p.inGit || info.Name() == ".git"
			inner.inCheckout = p.inCheckout && !inner.inGit
			err = c.copySubfolder(ctx, group, dir, info, inner)
		default:
			err = c.copyFile(dir, info, inner)
		}
		err = cmp.Or(unlessUnreadable(err), ctx.Err())
	}
	return unlessUnreadable(err)
}

func unlessUnreadable(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, nofollow.ErrSwapped) || errors.Is(err, nofollow.ErrSpecial) {
		return nil
	}
	return err
}

func (c *copier) copySubfolder(ctx context.Context, group *errgroup.Group, parent nofollow.Dir, info fs.FileInfo, p part) error {
	dir, err := parent.Sub(info.Name())
	if err != nil {
		return err
	}
	if copy := func() error { return c.copyFolder(ctx, group, dir, info, p) }; !group.TryGo(copy) {
		return copy()
	}
	return nil
}

// copyFile keeps the time of the content, by which git and builds know that it has not changed.
func (c *copier) copyFile(dir nofollow.Dir, info fs.FileInfo, p part) error {
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := dir.Readlink(info.Name())
		if err != nil {
			return err
		}
		return os.Symlink(moved(target, c.from, c.to), p.to)
	}
	if p.isObjects && info.Size() >= minLinked && info.Mode().IsRegular() && os.Link(p.from, p.to) == nil {
		if linked, err := os.Lstat(p.to); err == nil && os.SameFile(info, linked) {
			c.note(&c.linked, p.to)
			return nil
		}
		return os.Remove(p.to) // a link has led elsewhere
	}
	from, err := dir.OpenEntry(info)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(p.to, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600) // which spares package os from setting it
	if err != nil {
		return err
	}
	source := io.LimitReader(from, info.Size()) // which the kernel copies, or shares where the file system can
	if relocate := c.relocation(p); relocate != nil && info.Size() <= maxScript {
		data, err := io.ReadAll(io.LimitReader(from, maxScript))
		if source = bytes.NewReader(data); err == nil && !bytes.Contains(data, []byte{0}) {
			source = strings.NewReader(relocate(string(data)))
		}
	}
	_, err = io.Copy(to, source)
	// If it has been written meanwhile, it must not pass for the file that was listed.
	if now, statErr := from.Stat(); statErr == nil {
		info = now
	}
	return errors.Join(err, to.Chmod(info.Mode().Perm()), to.Close(), os.Chtimes(p.to, time.Time{}, info.ModTime()))
}

var (
	gitPointer  = regexp.MustCompile(`^(gitdir: )([^\r\n]+)`)
	gitWorktree = regexp.MustCompile(`(?m)^(\s*worktree = )([^\r\n"]+)$`)
)

// relocation returns what leads a file's paths to the copy, or nil if it is to stay as it is. Without
// that, git would work on the original, and the copy of the hooks that its config names would have no guard.
func (c *copier) relocation(p part) func(string) string {
	switch name := filepath.Base(p.from); {
	case name == ".git":
		return func(text string) string { return c.repoint(p, gitPointer, text) }
	case p.inGit && (name == "config" || name == "config.worktree"):
		return func(text string) string { return relocator(c.from, c.to)(c.repoint(p, gitWorktree, text)) }
	case p.isInstalled && namesItsFolder(p.from):
		return relocator(c.from, c.to)
	}
	return nil
}

// repoint rewrites the paths that a pattern's second group finds, which start at the file's folder.
func (c *copier) repoint(p part, pattern *regexp.Regexp, text string) string {
	counterpart := func(path string) string {
		for _, dir := range []string{c.git.Dir, c.git.Common} {
			if dir != "" && fspath.Within(dir, path) {
				return moved(path, dir, filepath.Join(c.to, ".git"))
			}
		}
		return moved(path, c.from, c.to)
	}
	return pattern.ReplaceAllStringFunc(text, func(line string) string {
		found, dir := pattern.FindStringSubmatch(line), filepath.Dir(p.from)
		target, err := fspath.Resolve(dir, found[2])
		name, relErr := filepath.Rel(counterpart(dir), counterpart(target))
		if err != nil || relErr != nil || counterpart(target) == target {
			return line
		}
		return found[1] + filepath.ToSlash(name)
	})
}

// namesItsFolder reports whether an installed file may have the workspace's path, as a virtual environment's scripts do.
func namesItsFolder(path string) bool {
	folder, name := filepath.Base(filepath.Dir(path)), filepath.Base(path)
	return folder == "bin" || folder == ".bin" || name == "pyvenv.cfg" || strings.HasPrefix(name, "__editable__") ||
		strings.HasSuffix(name, ".pth") || strings.HasSuffix(name, ".egg-link")
}

// pathStart matches the end of a text after which a path can begin, and pathEnd the start of one that can follow a folder's name.
var (
	pathStart = regexp.MustCompile(`(^|[^\w./~-]|file://)$`)
	pathEnd   = regexp.MustCompile(`^([^\w.-]|\.?$|\.\s)`)
)

// relocator returns the function that replaces one folder's path in a text with another's.
func relocator(from, to string) func(string) string {
	return func(text string) string {
		var out strings.Builder
		for at := 0; ; {
			i := strings.Index(text[at:], from)
			if i < 0 {
				return out.String() + text[at:]
			}
			start, end := at+i, at+i+len(from)
			if pathStart.MatchString(text[max(0, start-len("file://")):start]) && pathEnd.MatchString(text[end:]) {
				out.WriteString(text[at:start] + to)
			} else {
				out.WriteString(text[at:end])
			}
			at = end
		}
	}
}

const pendingSuffix = ".pending"

// A pending list is what a branch has yet to get.
type pending struct {
	From  string   `json:"from"`
	Paths []string `json:"paths"`
}

func (b *Branch) pending() (p pending) {
	data, _ := os.ReadFile(b.file(pendingSuffix))
	_ = json.Unmarshal(data, &p) // with no list, nothing is pending
	return p
}

// Fill copies the ignored folders now. Call it before anything but the session's own calls uses them.
func (b *Branch) Fill(ctx context.Context) error {
	if b.pending().From == "" {
		return nil
	}
	return lock(ctx, b.archive.dir, b.id, func() error {
		list := b.pending()
		c := &copier{from: list.From, to: b.Checkout, git: gitrepo.Inspect(list.From)}
		for _, path := range b.stored.Hidden {
			c.hidden = append(c.hidden, moved(path, b.stored.Top, list.From))
		}
		var failures error
		for _, name := range list.Paths {
			if err := unlessUnreadable(b.fill(ctx, c, name)); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				failures = errors.Join(failures, fmt.Errorf("the branch goes without %s: %w", name, err))
			}
		}
		time.Sleep(fileTick) // or the copies would have the time of the next call, and pass for its work
		return errors.Join(failures, safefs.RemoveAll(b.file(pendingSuffix)))
	})
}

// fill copies one path beside the branch, and then moves it in.
func (b *Branch) fill(ctx context.Context, c *copier, name string) error {
	p := part{from: filepath.Join(c.from, name), to: b.Checkout + ".part", isInstalled: true}
	if !fits(ctx, p.from, min(maxIgnoredCopy, freeSpace(c.to)/2)) {
		return errors.New("it is over 2 GiB, or over half of the free space")
	}
	dir, err := nofollow.Open(c.from, filepath.Dir(p.from), false)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Lstat(filepath.Base(name))
	root, rootErr := os.OpenRoot(b.file(""))
	if err := cmp.Or(err, rootErr, safefs.RemoveAll(p.to)); err != nil {
		return err
	}
	defer root.Close()
	defer func() { _ = safefs.RemoveAll(p.to) }() // after a failure
	target := filepath.Join(filepath.Base(c.to), name)
	if _, err := root.Lstat(target); err == nil {
		return nil // before a crash
	}
	if info.IsDir() {
		err = c.copy(ctx, p)
	} else {
		err = c.copyFile(dir, info, p)
	}
	if err != nil {
		return err
	}
	return root.Rename(filepath.Base(p.to), target)
}

func fits(ctx context.Context, path string, room int64) bool {
	_ = filepath.WalkDir(path, func(_ string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			if info, err := e.Info(); err == nil {
				room -= info.Size()
			}
		}
		if room < 0 {
			return fs.SkipAll
		}
		return ctx.Err()
	})
	return room >= 0
}

// needs reports whether a call could use what the branch has yet to get.
func (b *Branch) needs(anywhere bool, paths []string) bool {
	return slices.ContainsFunc(b.pending().Paths, func(name string) bool {
		return anywhere || slices.ContainsFunc(paths, func(path string) bool { return fspath.Within(filepath.Join(b.Checkout, name), path) })
	})
}
