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
// The file is replaced in one step, keeping its mode, owner and extended attributes,
// so that a crash or a full disk leaves the old contents or the new. One with several
// hard links is overwritten in place instead, since replacing it would split them.
func (d Dir) Write(name string, old fs.FileInfo, data []byte) error {
	if old != nil {
		// A rename needs no right to the file itself, so ask for that here.
		f, err := d.open(old, os.O_WRONLY)
		if err != nil {
			return err
		}
		if HardLinked(old) {
			return errors.Join(d.overwrite(f, old, data), f.Close())
		}
		_ = f.Close()
		return d.Replace(name, old, data, old.Mode().Perm())
	}
	return d.swap(name, nil, func(temp string) error {
		f, err := d.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		return errors.Join(fill(f, data), f.Close())
	})
}

// Replace puts a new file of exactly these permissions in the place of old, which
// may be nil, a file or a link. Other hard links to old keep its contents.
func (d Dir) Replace(name string, old fs.FileInfo, data []byte, perm fs.FileMode) error {
	return d.swap(name, old, func(temp string) error {
		f, err := d.root.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if old != nil {
			copyOwner(f, old)
			err = d.copyXattrs(f, old)
		}
		return errors.Join(err, f.Chmod(perm), fill(f, data), f.Close())
	})
}

// Link is [Dir.Replace] with a symbolic link.
func (d Dir) Link(name string, old fs.FileInfo, target string) error {
	return d.swap(name, old, func(temp string) error { return d.root.Symlink(target, temp) })
}

// Remove removes an entry that has not changed, or a folder that is empty.
func (d Dir) Remove(old fs.FileInfo) error {
	if now, err := d.root.Lstat(old.Name()); err != nil || !Same(old, now) && (!old.IsDir() || !now.IsDir()) {
		return ErrChanged
	}
	return d.root.Remove(old.Name())
}

// Chmod sets the permissions of d itself.
func (d Dir) Chmod(perm fs.FileMode) error {
	info, err := d.root.Stat(".")
	if err != nil {
		return err
	}
	return d.root.Chmod(".", info.Mode()&(fs.ModeSetgid|fs.ModeSticky)|perm)
}

// swap renames what create makes to name, unless that has changed from old.
func (d Dir) swap(name string, old fs.FileInfo, create func(temp string) error) error {
	temp := ".belay-" + rand.Text()[:12] + ".tmp"
	err := create(temp)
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

func fill(f *os.File, data []byte) error {
	if _, err := f.Write(data); err != nil {
		return err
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
