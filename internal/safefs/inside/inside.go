// Package inside confines a tool's file access to one folder.
package inside

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/belay/belay/internal/safefs/fspath"
)

const maxPath = 4096

// ErrOutside is the error of a name that leads out of the folder, or to something hidden.
var ErrOutside = errors.New("it is outside the workspace, or hidden")

// A Folder is resolved once, so that a link made later does not move it.
type Folder struct {
	Dir    string
	hidden []string
}

// New returns a folder, less the paths to hide. A relative one of those starts
// at dir, and "~/" at the user's home.
func New(dir string, hide []string) (f Folder, err error) {
	if f.Dir, err = filepath.Abs(dir); err == nil {
		f.Dir, err = filepath.EvalSymlinks(f.Dir)
	}
	if err != nil {
		return f, fmt.Errorf("cannot use the workspace: %w", err)
	}
	f.hidden = []string{"/proc", "/sys", "/dev"} // in a workspace of "/", they describe the host
	home, _ := os.UserHomeDir()
	for _, name := range hide {
		name = fspath.ExpandHome(home, name)
		path, err := fspath.Resolve(f.Dir, name)
		if err != nil {
			return f, err
		}
		// The innermost decides, so a workspace within a hidden folder is open.
		if path == f.Dir || !fspath.Within(path, f.Dir) {
			f.hidden = append(f.hidden, path)
		}
	}
	return f, nil
}

// Resolve returns the path, free of links, to which a name leads.
func (f Folder) Resolve(name string) (string, error) {
	if name == "" || len(name) > maxPath || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("a path must have from 1 to %d bytes, and no NUL", maxPath)
	}
	path, err := fspath.Resolve(f.Dir, name)
	if err == nil && (!fspath.Within(f.Dir, path) || fspath.Covers(f.hidden, path)) {
		return "", ErrOutside
	}
	return path, err
}

// Read returns up to limit bytes of the regular file at a path from Resolve. It fails if a
// part of the path has become a link since.
func (f Folder) Read(path string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { root.Close() }()
	rel, _ := filepath.Rel(f.Dir, path)
	names := strings.Split(rel, string(filepath.Separator))
	for _, name := range names[:len(names)-1] {
		next, err := root.OpenRoot(name)
		if err != nil {
			return nil, err
		}
		opened, err := next.Stat(".")
		err = cmp.Or(err, isEntry(root, name, opened))
		root.Close()
		root = next
		if err != nil {
			return nil, err
		}
	}
	name := names[len(names)-1]
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a pipe must not hang the call
	if err != nil {
		return nil, err
	}
	defer file.Close()
	opened, err := file.Stat()
	if err = cmp.Or(err, isEntry(root, name, opened)); err != nil {
		return nil, err
	}
	if !opened.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return io.ReadAll(io.LimitReader(file, limit))
}

// isEntry checks that what was opened is the entry itself, and not the target of a link.
func isEntry(root *os.Root, name string, opened os.FileInfo) error {
	if entry, err := root.Lstat(name); err != nil || !os.SameFile(entry, opened) {
		return errors.New("it was replaced while it was being opened")
	}
	return nil
}
