//go:build amd64 || arm64

package confine

import (
	"errors"
	slash "path"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	rightsList = unix.LANDLOCK_ACCESS_FS_READ_DIR
	rightsRead = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | rightsList
	// rightsUse are for a file that exists.
	rightsUse = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	// rightsOnFiles are all that a rule for something other than a folder may carry.
	rightsOnFiles = rightsUse | unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	rightsAll     = unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX<<1 - 1
	rightsWrite   = rightsAll &^ (unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK)
	// rightsGuarded are for a writable folder that holds a guard. The broker does the rest.
	rightsGuarded = rightsRead | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	// rightsShared serve POSIX semaphores in the host's /dev/shm, without showing what else is there.
	rightsShared = rightsUse | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE
)

func landlockABI() (int, error) {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0, errno
	}
	return int(abi), nil
}

// A ruleset is built once and applied by each command, which so gets a domain of its
// own. Sockets are left to the network namespace or to seccomp, which see more of them.
type ruleset struct {
	attr  unix.LandlockRulesetAttr
	paths []unix.LandlockPathBeneathAttr
	fd    int
}

func newRuleset(spec *Spec, abi int) (_ *ruleset, err error) {
	r := &ruleset{}
	r.attr.Handled_access_fs = rightsAll
	for _, newer := range [...]struct {
		abi   int
		right uint64
	}{
		{ABIRefer, unix.LANDLOCK_ACCESS_FS_REFER},
		{ABITruncate, unix.LANDLOCK_ACCESS_FS_TRUNCATE},
		{ABIDeviceIoctl, unix.LANDLOCK_ACCESS_FS_IOCTL_DEV},
		{ABIUnixSockets, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX},
	} {
		if abi < newer.abi {
			r.attr.Handled_access_fs &^= newer.right
		}
	}
	if spec.Tier != Namespaces && abi >= ABITCP {
		// With no rule, this refuses all. Only the broker binds and connects.
		r.attr.Handled_access_net = unix.LANDLOCK_ACCESS_NET_BIND_TCP | unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	if abi >= ABIScopes {
		r.attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
		if spec.Tier != Namespaces {
			r.attr.Scoped |= unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
		}
	}

	for _, path := range devices {
		err = errors.Join(err, r.allow(path, rightsUse))
	}
	switch spec.Tier {
	case Namespaces:
		err = errors.Join(err, r.allow("/proc", rightsRead), r.allow("/", rightsList), r.allow("/dev/pts", rightsUse),
			r.allow("/dev/shm", rightsWrite), r.allow("/tmp", rightsWrite))
	case LandlockOnly:
		err = errors.Join(err, r.allow("/proc", rightsRead), r.allow("/dev/shm", rightsShared))
	}
	var hidden []string
	if spec.Tier != Namespaces {
		for _, rule := range spec.Rules {
			if rule.Access == Hide {
				hidden = append(hidden, rule.Path)
			}
		}
	}
	for _, rule := range spec.Rules {
		switch {
		case rule.Access == Read:
			err = errors.Join(err, r.allowAround(rule.Path, hidden, spec.Unlisted))
		case rule.Access == Write && spec.Tier == Landlock && holds(spec.Rules, rule.Path, ReadOnly, Hide):
			err = errors.Join(err, r.allow(rule.Path, rightsGuarded))
		case rule.Access == Write:
			err = errors.Join(err, r.allow(rule.Path, rightsWrite))
		}
	}
	if err != nil {
		return nil, err
	}
	r.fd, err = r.create(r.paths)
	return r, err
}

// allow grants rights on a path. It skips one that has vanished or that the user cannot
// open.
func (r *ruleset) allow(path string, rights uint64) error {
	fd, err := openPath(path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EACCES) {
		return nil
	} else if err != nil {
		return failed("open "+path, err)
	}
	switch fileType(fd) {
	case unix.S_IFLNK:
		closeAll(fd)
		return nil
	case unix.S_IFDIR:
	default:
		rights &= rightsOnFiles
	}
	r.paths = append(r.paths, unix.LandlockPathBeneathAttr{Allowed_access: rights & r.attr.Handled_access_fs, Parent_fd: int32(fd)})
	return nil
}

// allowAround opens a folder to reading, except for the hidden paths in it. Landlock can
// only add rights, so each sibling of a hidden path needs its own rule. The right to list
// a folder covers all below it, so the folders above an unlisted path do not get it.
func (r *ruleset) allowAround(path string, hidden, unlisted []string) (err error) {
	if slices.Contains(hidden, path) {
		return nil
	}
	below := func(h string) bool { return Within(h, path) }
	if !slices.ContainsFunc(hidden, below) {
		return r.allow(path, rightsRead)
	}
	if !isFolder(path) {
		return nil
	}
	if !slices.ContainsFunc(unlisted, func(h string) bool { return below(h) && isFolder(h) }) {
		err = r.allow(path, rightsList)
	}
	for _, name := range folderNames(path) {
		err = errors.Join(err, r.allowAround(slash.Join(path, name), hidden, unlisted))
	}
	return err
}

func (r *ruleset) create(paths []unix.LandlockPathBeneathAttr) (int, error) {
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&r.attr)), unsafe.Sizeof(r.attr), 0)
	if errno != 0 {
		return 0, failed("create a Landlock ruleset", errno)
	}
	for i := range paths {
		_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, fd, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&paths[i])), 0, 0, 0)
		// A file that has no path, such as a memfd, takes no rule and needs none.
		if errno != 0 && errno != unix.EBADFD {
			closeAll(int(fd))
			return 0, failed("add a Landlock rule", errno)
		}
	}
	return int(fd), nil
}

// forStreams returns the ruleset for a command. One whose streams are files or terminals
// gets its own, in which it can open them again as /dev/stdout and the like.
func (r *ruleset) forStreams(fds []int) (int, error) {
	paths := slices.Clip(r.paths)
	for _, fd := range fds {
		if kind := fileType(fd); kind != unix.S_IFREG && kind != unix.S_IFCHR {
			continue
		}
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err != nil {
			return 0, err
		}
		rights := uint64(rightsUse)
		switch flags & unix.O_ACCMODE {
		case unix.O_RDONLY:
			rights = unix.LANDLOCK_ACCESS_FS_READ_FILE
		case unix.O_WRONLY:
			rights &^= unix.LANDLOCK_ACCESS_FS_READ_FILE
		}
		paths = append(paths, unix.LandlockPathBeneathAttr{Allowed_access: rights & r.attr.Handled_access_fs, Parent_fd: int32(fd)})
	}
	if len(paths) == len(r.paths) {
		return r.fd, nil
	}
	return r.create(paths)
}
