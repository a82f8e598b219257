package skill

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
	"syscall"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
)

const (
	maxInputs      = 100
	maxCopiedFiles = 20_000
	maxCopiedBytes = 256 << 20
)

func (r *runner) locateInputs(names []string) (paths []string, err error) {
	if len(names) > maxInputs {
		return nil, fmt.Errorf("there are over %d inputs: pass their folder", maxInputs)
	}
	for _, name := range names {
		if name == "" || len(name) > 4096 || strings.Contains(name, "\x00") {
			return nil, errors.New("an input must be a path")
		}
		path, err := r.locate(name)
		if err != nil {
			return nil, fmt.Errorf("input %s: %w", name, err)
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// copyInputs copies each input into dir, under the last part of its name.
func (e *execution) copyInputs(ctx context.Context, dir string) error {
	paths, err := e.locateInputs(e.in.Inputs)
	if err != nil || paths == nil {
		return err
	}
	if call := belay.CallFrom(ctx); call.Tool != nil && !slices.Equal(paths, call.Access.Reads) {
		return blockedError{errors.New("an input now leads elsewhere than when the call was checked")}
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	zones := append(e.resolvePaths(append([]string{"."}, e.Inputs...)...), e.set.Folders(ctx)...) // so one run can take another's output
	c := &copier{ctx: ctx, hidden: append(e.resolvePaths(e.Sandbox.Hide...), "/proc", "/sys", "/dev")}
	for i, path := range paths {
		given := e.in.Inputs[i]
		name := filepath.Base(given)
		if !filepath.IsLocal(name) || name == "." {
			name = filepath.Base(path)
		}
		switch zone := outermost(zones, path); {
		case zone == "":
			err = blockedError{errors.New("it is outside the workspace; the user can allow it with --allow-read")}
		case c.hides(path, zones):
			err = blockedError{errors.New("it is hidden from the tools")}
		default:
			err = c.copy(zone, path, filepath.Join(dir, name))
		}
		if errors.Is(err, fs.ErrExist) {
			err = errors.New("another input has that name: pass their folder")
		}
		if err != nil {
			return fmt.Errorf("input %s: %w", given, withoutPath(err))
		}
	}
	return nil
}

// A copier copies files and folders within a budget. It follows no link: one in a
// folder is copied as a link, which leads only where the sandbox lets it.
type copier struct {
	ctx    context.Context
	hidden []string
	files  int
	bytes  int64
}

// hides reports whether path is hidden, and in no zone within what hides it.
func (c *copier) hides(path string, zones []string) bool {
	return slices.ContainsFunc(c.hidden, func(hidden string) bool {
		return fspath.Covers([]string{hidden}, path) && !slices.ContainsFunc(zones, func(zone string) bool {
			return len(zone) > len(hidden) && fspath.Within(zone, path)
		})
	})
}

// isHidden reports whether path itself is hidden, whatever it lies in.
func (c *copier) isHidden(path string) bool {
	return slices.ContainsFunc(c.hidden, func(hidden string) bool { return len(hidden) == len(path) && fspath.Covers([]string{hidden}, path) })
}

// copy copies path, which lies in zone. Only zone is trusted not to change meanwhile.
func (c *copier) copy(zone, path, target string) error {
	if info, err := os.Lstat(zone); err == nil && !info.IsDir() {
		zone = filepath.Dir(zone)
	}
	dir, err := os.OpenRoot(zone)
	if err != nil {
		return err
	}
	defer dir.Close()
	names := append([]string{"."}, fspath.Names(path[len(zone):])...)
	for _, name := range names[:len(names)-1] {
		if dir, err = enter(dir, name); err != nil {
			return err
		}
		defer dir.Close()
	}
	return c.entry(dir, names[len(names)-1], path, target)
}

var errSwapped = blockedError{errors.New("it was replaced while it was being copied")}

// enter opens a folder of dir, and not a link that has taken its place.
func enter(dir *os.Root, name string) (*os.Root, error) {
	listed, err := dir.Lstat(name)
	if err != nil {
		return nil, err
	}
	sub, err := dir.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if got, err := sub.Stat("."); err != nil || !os.SameFile(listed, got) {
		sub.Close()
		return nil, errSwapped
	}
	return sub, nil
}

func (c *copier) entry(dir *os.Root, name, path, target string) error {
	info, err := dir.Lstat(name)
	c.files++
	switch {
	case err != nil:
		return err
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case c.files > maxCopiedFiles:
		return fmt.Errorf("there are over %d files to copy", maxCopiedFiles)
	case info.IsDir():
		return c.folder(dir, name, path, target)
	case info.Mode()&fs.ModeSymlink != 0:
		link, err := dir.Readlink(name)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is a pipe, socket or device", name)
	}
	from, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	if got, err := from.Stat(); err != nil || !os.SameFile(info, got) {
		return errSwapped
	}
	c.bytes += info.Size()
	if c.bytes > maxCopiedBytes {
		return fmt.Errorf("there are over %d MiB to copy", maxCopiedBytes>>20)
	}
	return writeNew(target, io.LimitReader(from, info.Size()), 0o600|info.Mode()&0o100)
}

func (c *copier) folder(parent *os.Root, name, path, target string) error {
	dir, err := enter(parent, name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err == nil {
		err = os.Mkdir(target, 0o700)
	}
	for _, entry := range entries {
		// A repository's config may hold a token.
		if inner := filepath.Join(path, entry.Name()); err == nil && entry.Name() != ".git" && !c.isHidden(inner) {
			err = c.entry(dir, entry.Name(), inner, filepath.Join(target, entry.Name()))
		}
	}
	return err
}

func writeNew(path string, r io.Reader, perm fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, r)
	return errors.Join(err, f.Close())
}
