//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// renewGuards covers the guarded paths that have appeared since the last command, and
// those that the host has replaced: saving a file by renaming takes its mount away.
func renewGuards(rules []Rule) error {
	for _, r := range rules {
		if r.Access.Grants() {
			continue
		}
		found, mounted, err := inspect(r.Path)
		if found && !mounted {
			err = unfiltered(func() error { return guard(r) })
		}
		if err != nil {
			return failed("guard "+r.Path, err)
		}
	}
	return nil
}

func inspect(path string) (found, mounted bool, err error) {
	var stat unix.Statx_t
	err = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat)
	switch errno, _ := errors.AsType[unix.Errno](err); errno {
	case unix.ENOENT, unix.ENOTDIR, unix.EACCES, unix.ELOOP, unix.ENAMETOOLONG: // the name leads nowhere
		return false, false, nil
	}
	return err == nil, stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, err
}

// guard mounts over a path, if it exists. Nothing is ever made for the purpose, since
// it would show up in the user's workspace.
func guard(r Rule) error {
	if found, _, err := inspect(r.Path); !found {
		return err
	}
	source, attributes := r.Path, uint64(readOnly)
	switch {
	case r.Access == Pin:
		attributes = writable
	case r.Access == Hide && isFolder(r.Path):
		// It can be listed, so that searches pass, but not entered, or git would take its files for deleted.
		return unix.Mount("tmpfs", r.Path, "tmpfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV, "mode=0444")
	case r.Access == Hide:
		source = os.DevNull // which cannot be opened on a mount without devices
	}
	tree, err := cloneTree(source, attributes)
	if err != nil {
		return err
	}
	defer closeAll(tree)
	return unix.MoveMount(tree, "", unix.AT_FDCWD, r.Path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
