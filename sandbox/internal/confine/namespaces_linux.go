//go:build amd64 || arm64

package confine

import (
	"errors"
	"os"
	slash "path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// devices are those that every command may use.
var devices = [...]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_RDONLY
	// A device can be written to on a read-only mount, but its mode cannot be changed.
	device = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

// enterNamespaces sets up the empty namespaces that the helper was started in.
func enterNamespaces(spec *Spec) error {
	if !spec.OverrideOwner {
		for _, file := range [][2]string{
			{"setgroups", "deny"},
			{"uid_map", strconv.Itoa(spec.UID) + " " + strconv.Itoa(spec.UID) + " 1"},
			{"gid_map", strconv.Itoa(spec.GID) + " " + strconv.Itoa(spec.GID) + " 1"},
		} {
			if err := os.WriteFile("/proc/self/"+file[0], []byte(file[1]), 0); err != nil {
				return err
			}
		}
	}
	if err := raiseLoopback(); err != nil {
		return failed("bring up the loopback", err)
	}
	return buildRoot(spec)
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// A builder makes a root that holds the granted paths and nothing else, so that the
// sandbox holds even without Landlock. It stops at its first error.
type builder struct {
	err error
	// frames are file systems that only hold mount points. They end up read-only.
	frames []int
}

func (b *builder) do(step string, call func() error) {
	if b.err == nil {
		b.err = failed(step, call())
	}
}

func (b *builder) blamePath() error { return &reply{reason: b.err.Error(), path: true} }

func buildRoot(spec *Spec) error {
	var b builder
	b.do("make the mounts private", func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") })

	// Every tree is cloned from the host's first, and mounted after the host's root is
	// detached. A link in the workspace then cannot redirect a mount.
	trees := map[string]int{}
	take := func(source string, attributes uint64) (tree int) {
		b.do("open "+source, func() (err error) { tree, err = cloneTree(source, attributes); return err })
		return tree
	}
	tmp := take(slash.Join(spec.Scratch, "tmp"), writable)
	var nodes [len(devices)]int
	for i, path := range devices {
		nodes[i] = take(path, device)
	}
	if b.err != nil {
		return b.err
	}
	for _, r := range spec.Rules {
		if !r.Access.Grants() {
			continue
		}
		attributes := uint64(readOnly)
		if r.Access == Write {
			attributes = writable
		}
		if Within(r.Path, "/dev") {
			attributes &^= unix.MOUNT_ATTR_NODEV
		}
		tree := take(r.Path, attributes)
		switch {
		case b.err == nil:
			trees[r.Path] = tree
		case r.Access == Read && errors.Is(b.err, unix.EACCES):
			b.err = nil // root's PATH may lead into another user's home, which no command could enter
		default:
			return b.blamePath()
		}
	}

	b.frame(spec.Scratch)
	// The kernel mounts a new /proc only while the old one is in sight. It is read-only
	// because root may write to /proc/sys without any capability.
	b.mount("proc", slash.Join(spec.Scratch, "proc"), unix.MS_RDONLY|unix.MS_NODEV|unix.MS_NOEXEC, "")
	b.do("enter the new root", func() error { return unix.Chdir(spec.Scratch) })
	b.do("change the root", func() error { return unix.PivotRoot(".", ".") })
	b.do("drop the old root", func() error { return unix.Unmount(".", unix.MNT_DETACH) })

	for i, path := range devices {
		b.attach(nodes[i], path)
	}
	b.mount("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620")
	shm := "mode=1777"
	if spec.Limits.Memory > 0 {
		shm += ",size=" + strconv.FormatInt(spec.Limits.Memory, 10)
	}
	b.mount("tmpfs", "/dev/shm", unix.MS_NODEV, shm)
	b.attach(tmp, "/tmp")
	if b.err != nil {
		return b.err
	}

	for _, r := range spec.Rules {
		tree, taken := trees[r.Path]
		if r.Access.Grants() && !taken {
			continue
		}
		b.apply(spec, r, tree)
		if b.err != nil {
			return b.blamePath()
		}
	}
	b.finish(spec.Links)
	return b.err
}

// opensPartOf reports whether a grant, or a link on the way to one, lies below a path.
func (s *Spec) opensPartOf(path string) bool {
	return slices.ContainsFunc(s.Rules, func(r Rule) bool { return r.Access.Grants() && Within(r.Path, path) }) ||
		slices.ContainsFunc(s.Links, func(l Link) bool { return Within(l.Path, path) })
}

func (b *builder) apply(spec *Spec, r Rule, tree int) {
	switch {
	case r.Access.Grants():
		// The folders that lead to a path in /tmp are framed too. A write beside the
		// workspace would otherwise seem to succeed, and be lost.
		if parts := strings.SplitN(r.Path, "/", 4); len(parts) == 4 && parts[1] == "tmp" && !isFolder("/tmp/"+parts[2]) {
			b.frame("/tmp/" + parts[2])
		}
		b.attach(tree, r.Path)
	case r.Access == Hide && isFolder(r.Path) && spec.opensPartOf(r.Path):
		b.frame(r.Path)
	default:
		b.do("guard "+r.Path, func() error { return guard(r) })
	}
}

// finish makes the links that are missing, and seals the frames.
func (b *builder) finish(links []Link) {
	for _, l := range append([]Link{
		{"/dev/ptmx", "pts/ptmx"}, {"/dev/fd", "/proc/self/fd"},
		{"/dev/stdin", "fd/0"}, {"/dev/stdout", "fd/1"}, {"/dev/stderr", "fd/2"},
	}, links...) {
		if _, err := os.Lstat(l.Path); err != nil {
			b.do("link "+l.Path, func() error {
				return errors.Join(os.MkdirAll(slash.Dir(l.Path), 0o755), os.Symlink(l.Target, l.Path))
			})
		}
	}
	for _, fd := range b.frames {
		b.do("seal the root", func() error {
			defer closeAll(fd)
			return unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: readOnly})
		})
	}
}

func (b *builder) mount(kind, path string, flags uintptr, options string) {
	b.do("mount "+kind, func() error {
		if err := os.MkdirAll(path, 0o755); err != nil {
			return err
		}
		return unix.Mount(kind, path, kind, flags|unix.MS_NOSUID, options)
	})
}

func (b *builder) frame(path string) {
	b.mount("tmpfs", path, unix.MS_NODEV, "mode=0755")
	b.do("open "+path, func() error {
		fd, err := openPath(path)
		b.frames = append(b.frames, fd)
		return err
	})
}

// attach mounts a tree, making its mount point if need be.
func (b *builder) attach(tree int, path string) {
	b.do("mount "+path, func() error {
		defer closeAll(tree)
		if _, err := os.Lstat(path); err != nil {
			if err = os.MkdirAll(slash.Dir(path), 0o755); err != nil {
				return err
			}
			if fileType(tree) == unix.S_IFDIR {
				err = unix.Mkdir(path, 0o755)
			} else {
				err = unix.Mknod(path, unix.S_IFREG|0o644, 0)
			}
			if err != nil {
				return err
			}
		}
		return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
	})
}

// cloneTree returns a detached copy of the mounts at a path.
func cloneTree(path string, attributes uint64) (int, error) {
	fd, err := openPath(path)
	if err != nil {
		return 0, err
	}
	defer closeAll(fd)
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_EMPTY_PATH)
	if err != nil {
		return 0, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes}); err != nil {
		closeAll(tree)
		return 0, err
	}
	return tree, nil
}

// openPath follows no link. The host has resolved them all, so one found now was put
// there since, perhaps by a command in another sandbox.
func openPath(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

func fileType(fd int) uint32 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Mode & unix.S_IFMT
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}
