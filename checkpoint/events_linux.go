package checkpoint

import (
	"bytes"
	"encoding/binary"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// events is an inotify instance. It is read only at a checkpoint: a call that overflows
// its queue has taken longer than the walk that follows.
//
// fsnotify hands events to a goroutine, so it cannot say that all up to now have been seen.
type events struct {
	fd      int
	folders map[int32]string
	buffer  [16 << 10]byte
}

// localFileSystems raise an event for every write. One that is shared with another machine does not.
var localFileSystems = []uint32{
	unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC,
	unix.F2FS_SUPER_MAGIC, unix.BCACHEFS_SUPER_MAGIC, 0x2fc12fc1, // ZFS
}

func newEvents() *events {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &events{fd: fd, folders: map[int32]string{}}
}

// add watches the folder dir, whose events go by name. It reports false if they cannot be had.
func (e *events) add(dir, name string) bool {
	// A closing is the only sign of a write to a mapping.
	const mask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE |
		unix.IN_MOVE_SELF | unix.IN_DELETE_SELF | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_EXCL_UNLINK
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) == nil && !slices.Contains(localFileSystems, uint32(stat.Type)) {
		return false
	}
	watch, err := unix.InotifyAddWatch(e.fd, dir, mask)
	if err == nil {
		e.folders[int32(watch)] = name
	}
	return err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) // of which its parent tells
}

// drain returns the paths that events have named, and whether that is all of them.
func (e *events) drain() (paths []string, complete bool) {
	complete = true
	for range 1 << 10 { // a busy writer could keep the queue from ever being empty
		n, err := unix.Read(e.fd, e.buffer[:])
		if err != nil {
			return paths, complete && errors.Is(err, unix.EAGAIN)
		}
		for rest := e.buffer[:n]; len(rest) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name, folder := string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")), e.folders[watch]
			switch rest = rest[end:]; {
			case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0, name == "" && folder == "":
				complete = false
			case mask&unix.IN_IGNORED != 0:
				delete(e.folders, watch)
			case name == ".gitignore", name == ".git" && mask&(unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE) != 0:
				paths = append(paths, folder)
			case name != "":
				paths = append(paths, path.Join(folder, name))
			}
		}
	}
	return paths, false
}

func (e *events) close() {
	go unix.Close(e.fd) // which takes the kernel several milliseconds
}
