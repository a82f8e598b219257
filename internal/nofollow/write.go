package nofollow

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
)

// ErrChanged is the error of a write that would undo someone else's.
var ErrChanged = errors.New("it changed while it was being written, so nothing was written; read it again")

// Write gives a file new contents. old describes the file as the caller read it,
// and is nil for a new one.
//
// The file is replaced in one step, keeping its mode and owner, so that a crash
// or a full disk leaves the old contents or the new. One with several hard links
// is overwritten in place instead, since replacing it would split them.
func (d Dir) Write(name string, old fs.FileInfo, data []byte) error {
	if old != nil {
		// A rename needs no right to the file itself, so ask for that here.
		f, err := d.open(old, os.O_WRONLY)
		if err != nil {
			return err
		}
		if hardLinked(old) {
			return errors.Join(d.overwrite(f, old, data), f.Close())
		}
		_ = f.Close()
	}
	temp := ".belay-" + rand.Text()[:12] + ".tmp"
	perm := fs.FileMode(0o666)
	if old != nil {
		perm = 0o600 // until it has the old file's
	}
	f, err := d.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = errors.Join(fill(f, old, data), f.Close())
	if err == nil {
		err = d.unchanged(name, old)
	}
	if err == nil {
		err = d.root.Rename(temp, name)
	}
	if err != nil {
		_ = d.root.Remove(temp)
		return err
	}
	// The result is about to be recorded, so the rename must outlast a power cut.
	// Not every system can sync a folder.
	if dir, err := d.root.Open("."); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

func fill(f *os.File, old fs.FileInfo, data []byte) error {
	if _, err := f.Write(data); err != nil {
		return err
	}
	if old != nil {
		copyOwner(f, old)
		if err := f.Chmod(old.Mode().Perm()); err != nil {
			return err
		}
	}
	return f.Sync()
}

func (d Dir) overwrite(f *os.File, old fs.FileInfo, data []byte) error {
	if err := d.unchanged(old.Name(), old); err != nil {
		return err
	}
	// Grow first: a full disk then fails before an old byte is touched.
	kept := min(int64(len(data)), old.Size())
	if _, err := f.WriteAt(data[kept:], kept); err != nil {
		return errors.Join(err, f.Truncate(old.Size()))
	}
	if _, err := f.WriteAt(data[:kept], 0); err != nil {
		return err
	}
	return errors.Join(f.Truncate(int64(len(data))), f.Sync())
}

func (d Dir) unchanged(name string, old fs.FileInfo) error {
	now, err := d.root.Lstat(name)
	if old == nil && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if old == nil || err != nil || !Same(old, now) {
		return ErrChanged
	}
	return nil
}

// Same reports whether a and b describe one file in one state.
func Same(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
