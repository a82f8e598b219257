// Package nofollow opens files one name at a time, and follows no link.
//
// An [os.Root] stays inside its folder but follows links there, and a folder that the
// tools may use can hold paths that they may not. So the tools resolve a path, check the
// result, and open exactly that here. If a command has put a link in the path meanwhile,
// the open fails.
package nofollow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/belay/belay/internal/safefs/fspath"
)

// Errors about the kind of a file.
var (
	ErrSwapped   = errors.New("it was replaced while it was being opened; try again")
	ErrFolder    = errors.New("it is a folder")
	ErrNotFolder = errors.New("a file stands where a folder is needed")
	ErrSpecial   = errors.New("it is a pipe, socket or device, not a regular file")
)

// A Dir is an open folder. Its methods take one name, not a path.
type Dir struct{ root *os.Root }

// Open opens the folder path, which is anchor or lies below it. Only anchor is
// trusted not to change. With create, missing folders are made.
func Open(anchor, path string, create bool) (Dir, error) {
	// The trailing dot, here and in Sub, has the name opened as a folder, which
	// cannot block on a FIFO.
	root, err := os.OpenRoot(anchor + string(filepath.Separator) + ".")
	if err != nil {
		return Dir{}, err
	}
	dir := Dir{root}
	for _, name := range fspath.Names(path[len(anchor):]) {
		if create {
			if err := dir.root.Mkdir(name, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
				dir.Close()
				return Dir{}, err
			}
		}
		sub, err := dir.Sub(name)
		dir.Close()
		if err != nil {
			return Dir{}, err
		}
		dir = sub
	}
	return dir, nil
}

// Close releases the folder.
func (d Dir) Close() { _ = d.root.Close() }

// Lstat describes an entry.
func (d Dir) Lstat(name string) (fs.FileInfo, error) { return d.root.Lstat(name) }

// Readlink returns the target of a link.
func (d Dir) Readlink(name string) (string, error) { return d.root.Readlink(name) }

// Sub opens a folder within d.
func (d Dir) Sub(name string) (Dir, error) {
	want, err := d.root.Lstat(name)
	switch {
	case err != nil:
		return Dir{}, err
	case want.Mode()&fs.ModeSymlink != 0:
		return Dir{}, ErrSwapped
	case !want.IsDir():
		return Dir{}, ErrNotFolder
	}
	root, err := d.root.OpenRoot(name + "/.")
	if err != nil {
		return Dir{}, err
	}
	if got, err := root.Stat("."); err != nil || !os.SameFile(want, got) {
		_ = root.Close()
		return Dir{}, ErrSwapped
	}
	return Dir{root}, nil
}

// List describes the entries of d, in no order.
func (d Dir) List() ([]fs.FileInfo, error) {
	f, err := d.root.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdir(-1)
}

// Open opens a regular file for reading.
func (d Dir) Open(name string) (*os.File, fs.FileInfo, error) {
	info, err := d.root.Lstat(name)
	if err != nil {
		return nil, nil, err
	}
	f, err := d.OpenEntry(info)
	return f, info, err
}

// OpenEntry opens for reading the regular file that List or Lstat described.
func (d Dir) OpenEntry(entry fs.FileInfo) (*os.File, error) { return d.open(entry, os.O_RDONLY) }

func (d Dir) open(want fs.FileInfo, flag int) (*os.File, error) {
	switch {
	case want.IsDir():
		return nil, ErrFolder
	case want.Mode()&fs.ModeSymlink != 0:
		return nil, ErrSwapped
	case !want.Mode().IsRegular():
		return nil, ErrSpecial
	}
	f, err := d.root.OpenFile(want.Name(), flag|syscall.O_NONBLOCK, 0) // it may be a FIFO by now
	if err != nil {
		return nil, err
	}
	// An inode's number is used again at once, so the kind is checked too.
	if got, err := f.Stat(); err != nil || !os.SameFile(want, got) || !got.Mode().IsRegular() {
		_ = f.Close()
		return nil, ErrSwapped
	}
	return f, nil
}
