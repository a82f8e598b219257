//go:build amd64 || arm64

package confine

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxLinks = 40
	// maxHeld bounds the descriptors of one walk.
	maxHeld = 512
)

// A walk finds what the paths in one call lead to. It follows links itself, since
// /proc/self and /dev/stdout would lead the kernel to the broker's own.
type walk struct {
	*notification
	*caller
	held  []int
	links int
	// status is the calling thread's, once it has been read.
	status string
}

// A place is a name in an open folder. With no name, it is the open file itself.
type place struct {
	fd   int
	name string
	// path has no links. It is "pipe:[1]" or the like for a file that is in no folder.
	path string
	// stat is set by [walk.file], and is zero for a name that nothing has.
	stat unix.Stat_t
}

func (p *place) is(kind uint32) bool { return p.stat.Mode&unix.S_IFMT == kind }

func (p *place) anonymous() bool {
	return !strings.HasPrefix(p.path, "/") || p.name == "" && strings.HasPrefix(p.path, "/memfd:") && strings.HasSuffix(p.path, deleted)
}

func (w *walk) close() {
	closeAll(w.held...)
	w.held = nil
}

func (w *walk) hold(fd int, err error) (int, error) {
	if err != nil {
		return -1, err
	}
	if w.held = append(w.held, fd); len(w.held) > maxHeld {
		return -1, unix.ELOOP
	}
	return fd, nil
}

func (w *walk) step(dir int, path string, flags uint64) (int, error) {
	return w.hold(unix.Openat2(dir, path, &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}))
}

// pin returns a descriptor for the file at a place, or for the link if it is one.
func (w *walk) pin(p *place) (int, error) {
	if p.name == "" {
		return p.fd, nil
	}
	return w.step(p.fd, p.name, unix.O_NOFOLLOW)
}

// procLink returns the link to one of the caller's descriptors, or to its working folder.
func (w *walk) procLink(fd int) string {
	if fd == unix.AT_FDCWD {
		return procPath(int(w.tid), "cwd")
	}
	return procPath(int(w.tid), "fd/"+strconv.Itoa(fd))
}

func (w *walk) borrow(fd int) (int, error) {
	own, err := w.hold(unix.Open(w.procLink(fd), unix.O_PATH|unix.O_CLOEXEC, 0))
	if errors.Is(err, unix.ENOENT) {
		return -1, unix.EBADF
	}
	return own, err
}

// start returns the folder at which a path of the caller's begins.
func (w *walk) start(fd int, path string) (dir int, err error) {
	if path == "" {
		return -1, unix.ENOENT
	}
	if path[0] != '/' {
		if dir, err = w.borrow(fd); err != nil {
			return -1, err
		}
	}
	return dir, w.waiting()
}

// enter opens a folder.
func (w *walk) enter(dir int, path string) (int, error) {
	fd, err := w.step(dir, path, unix.O_DIRECTORY)
	if !errors.Is(err, unix.ELOOP) {
		return fd, err
	}
	if path[0] == '/' {
		if dir, err = w.step(dir, "/", 0); err != nil {
			return -1, err
		}
	}
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		p, err := w.file(dir, name, true)
		if err == nil {
			dir, err = w.pin(p)
		}
		if err == nil && !p.is(unix.S_IFDIR) {
			err = unix.ENOTDIR
		}
		if err != nil {
			return -1, err
		}
	}
	return dir, nil
}

// entry finds the last name of a path, as a call does that makes or removes one. Slashes
// after the name stay with it, and such calls follow no link for them.
func (w *walk) entry(dir int, path string) (p *place, err error) {
	trimmed := strings.TrimRight(path, "/")
	cut := strings.LastIndexByte(trimmed, '/') + 1
	name := trimmed[cut:]
	if name == "" || name == "." || name == ".." {
		return w.opened(w.enter(dir, path))
	}
	if cut > 0 {
		if dir, err = w.enter(dir, path[:cut]); err != nil {
			return nil, err
		}
	}
	folder, err := w.pathOf(dir)
	p = &place{fd: dir, name: path[cut:], path: strings.TrimSuffix(folder, "/") + "/" + name}
	if folder == "/dev/shm" && w.rules.judge(p.path) == (verdict{access: Hide}) {
		p.fd, p.path = w.shared.fd, w.shared.path+"/"+name
	}
	return p, err
}

// file finds what a path names. That need not exist, if its folder does.
func (w *walk) file(dir int, path string, follow bool) (*place, error) {
	if strings.HasSuffix(path, "/") {
		return w.opened(w.enter(dir, path))
	}
	p, err := w.entry(dir, path)
	if err != nil || p.name == "" {
		return p, err
	}
	if err := unix.Fstatat(p.fd, p.name, &p.stat, unix.AT_SYMLINK_NOFOLLOW); err != nil && !errors.Is(err, unix.ENOENT) {
		return nil, err
	}
	if !follow || !p.is(unix.S_IFLNK) {
		return p, nil
	}
	if w.links++; w.links > maxLinks {
		return nil, unix.ELOOP
	}
	var target string
	switch pid, _ := splitProcPath(p.path); {
	case p.path == "/proc/self":
		target = w.field("Tgid")
	case p.path == "/proc/thread-self":
		target = w.field("Tgid") + "/task/" + strconv.Itoa(int(w.tid))
	case pid != 0 && w.owns(pid): // such a link leads to an open file, whatever it reads
		return w.opened(w.hold(unix.Openat(p.fd, p.name, unix.O_PATH|unix.O_CLOEXEC, 0)))
	case pid != 0:
		return nil, unix.EACCES
	default:
		target, err = readLink(p.fd, p.name)
	}
	switch {
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOENT):
		target = p.name // it has just been replaced
	case err != nil:
		return nil, err
	}
	return w.file(p.fd, target, true)
}

func (w *walk) opened(fd int, err error) (*place, error) {
	if err != nil {
		return nil, err
	}
	p := &place{fd: fd}
	if p.path, err = w.pathOf(fd); err != nil {
		return nil, err
	}
	return p, unix.Fstat(fd, &p.stat)
}

// pathOf returns where an open file is. A folder that is too deep for the kernel to name gets
// the path of one above it, if no rule lies below that.
func (w *walk) pathOf(fd int) (string, error) {
	path, err := readLink(w.descriptors, strconv.Itoa(fd))
	for above := fd; errors.Is(err, unix.ENAMETOOLONG); {
		next, failure := unix.Openat(above, "..", unix.O_PATH|unix.O_CLOEXEC, 0)
		if above != fd {
			closeAll(above)
		}
		if failure != nil {
			break
		}
		above = next
		if path, err = readLink(w.descriptors, strconv.Itoa(above)); !errors.Is(err, unix.ENAMETOOLONG) {
			closeAll(above)
			if err == nil && w.rules.judge(path).pinned {
				return "", unix.ENAMETOOLONG
			}
		}
	}
	return path, err
}

// entryAt is [walk.entry] for a descriptor and a path among the call's arguments.
func (w *walk) entryAt(fd, path int) (*place, error) {
	text, err := w.text(w.args[path])
	if err != nil {
		return nil, err
	}
	dir, err := w.start(w.integer(fd), text)
	if err != nil {
		return nil, err
	}
	return w.entry(dir, text)
}

// fileAt is [walk.file] for the first two arguments, with the flags of fchownat.
func (w *walk) fileAt(flags int) (*place, error) {
	text, err := w.text(w.args[1])
	if err != nil {
		return nil, err
	}
	if text == "" && flags&unix.AT_EMPTY_PATH != 0 {
		return w.descriptorAt()
	}
	dir, err := w.start(w.integer(0), text)
	if err != nil {
		return nil, err
	}
	return w.file(dir, text, flags&unix.AT_SYMLINK_NOFOLLOW == 0)
}

// descriptorAt finds the file that the first argument refers to.
func (w *walk) descriptorAt() (*place, error) {
	fd, err := w.borrow(w.integer(0))
	if err != nil {
		return nil, err
	}
	p := &place{fd: fd}
	if p.path, err = w.pathOf(fd); err != nil {
		return nil, err
	}
	return p, w.waiting()
}

func readLink(dir int, name string) (string, error) {
	var buffer [unix.PathMax]byte
	n, err := unix.Readlinkat(dir, name, buffer[:])
	if err != nil {
		return "", err
	}
	return string(buffer[:n]), nil
}
