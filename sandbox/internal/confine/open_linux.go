//go:build amd64 || arm64

package confine

import (
	slash "path"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// tmpFile is O_TMPFILE's own bit.
const tmpFile = unix.O_TMPFILE &^ unix.O_DIRECTORY

// openFilter lets through an open that gives no access. The broker could not hand that over.
func openFilter() (p program) {
	for _, open := range openCalls {
		p = slices.Concat(p, is(open.call, argument(open.flags), when(bpf.JumpBitsSet, unix.O_PATH, allow()), notify()))
	}
	return p
}

func exclusive(flags int) bool { return flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0 }

func (w *walk) open() response {
	flags := w.integer(2)
	var p *place
	var err error
	switch {
	case !w.readsAll && flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_TRUNC) == 0 && w.seemsOrdinary():
		return proceed
	case exclusive(flags):
		p, err = w.entryAt(0, 1)
	case flags&unix.O_NOFOLLOW != 0:
		p, err = w.fileAt(unix.AT_SYMLINK_NOFOLLOW)
	default:
		p, err = w.fileAt(0)
	}
	if err != nil && w.readsAll {
		return result(err)
	} else if err != nil {
		return unresolved(err)
	}
	writes := flags&(unix.O_ACCMODE|unix.O_TRUNC|tmpFile) != 0 || flags&unix.O_CREAT != 0 && p.stat.Mode == 0
	switch v := w.judge(p); {
	case !w.readsAll && v.access != Hide && (v.direct || !writes && !Within(p.path, w.shared.path)):
		return proceed
	case v.access == Write:
		return w.grant(p, flags)
	case p.path == "/dev/ptmx" || p.path == "/dev/pts/ptmx":
		return w.openTerminal(p, flags)
	case w.ownTerminal(p), !writes && w.showsProc(p.path):
		return w.grant(p, flags&^unix.O_CREAT)
	case !w.readsAll:
		return proceed

	// What follows is what Landlock would do, but for hidden paths.
	case exclusive(flags):
		return result(cannotMake(p))
	case p.path == "/dev/tty":
		return w.openControllingTerminal(flags)
	case !writes && v.access != Hide, slices.Contains(devices[:], p.path), w.isStream(p, flags):
		return w.grant(p, flags&^unix.O_CREAT)
	case !writes && v.pinned && p.is(unix.S_IFDIR) && w.rules.judge(slash.Dir(p.path)).access != Hide:
		return w.grant(w.empty, flags) // or a search of the folder around it would fail
	case p.stat.Mode == 0 && flags&unix.O_CREAT == 0:
		return result(unix.ENOENT)
	}
	return result(unix.EACCES)
}

// seemsOrdinary is a quick guess that a path leads nowhere in /proc or /dev. Where it is wrong,
// Landlock refuses the open.
func (w *walk) seemsOrdinary() bool {
	path, err := w.text(w.args[1])
	if err != nil || Within(path, "/proc") || Within(path, "/dev") {
		return false
	}
	if Within(path, "/usr") || Within(path, "/lib") { // each program starts with dozens of these
		return true
	}
	absolute := slash.IsAbs(path)
	if !absolute {
		path = w.procLink(w.integer(0)) + "/" + path
	}
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return absolute
	}
	return !slices.Contains(w.special, stat.Dev)
}

// isStream reports whether a file was given to the command as a standard stream, with that access.
func (w *walk) isStream(p *place, flags int) bool {
	given, ok := w.streams[fileID{p.stat.Dev, p.stat.Ino}]
	return ok && p.name == "" && (given == unix.O_RDWR || given == flags&unix.O_ACCMODE) && (given != unix.O_RDONLY || flags&unix.O_TRUNC == 0)
}

// openAt opens a place for the broker to give away, and never waits for the other end of a pipe.
func (w *walk) openAt(p *place, flags int) (fd int, err error) {
	dir, name, own := p.fd, p.name, flags|unix.O_NOFOLLOW
	if name == "" {
		dir, name, own = w.descriptors, strconv.Itoa(p.fd), flags&^unix.O_NOFOLLOW
	}
	if p.is(unix.S_IFIFO) {
		w.pipeReaders.outwaitKilled()
	}
	if !exclusive(flags) {
		own |= unix.O_NONBLOCK
	}
	call := func() (err error) {
		fd, err = unix.Openat(dir, name, own|unix.O_NOCTTY|unix.O_CLOEXEC, uint32(w.args[3]))
		return err
	}
	if flags&(unix.O_CREAT|tmpFile) != 0 {
		err = w.create(call)
	} else {
		err = call()
	}
	if err != nil {
		return -1, err
	}
	// A second /proc, mounted in an allowed folder, would open the broker's own memory.
	if p.stat.Size == 0 && p.is(unix.S_IFREG) && !Within(p.path, "/proc") && inProc(fd) {
		err = unix.EACCES
	} else if (own^flags)&unix.O_NONBLOCK != 0 {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
	}
	if err != nil {
		closeAll(fd)
	}
	return fd, err
}

func (w *walk) grant(p *place, flags int) response {
	if p.is(unix.S_IFIFO) && !p.anonymous() && flags&(unix.O_NONBLOCK|tmpFile) == 0 && flags&unix.O_ACCMODE != unix.O_RDWR {
		return w.awaitPipe(p, flags)
	}
	// A program cannot be run while it is open for writing, even in a child that the helper is starting.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if flags&unix.O_TRUNC != 0 && flags&unix.O_ACCMODE != unix.O_RDONLY && p.is(unix.S_IFREG) {
		return w.grantEmptied(p, flags&^unix.O_TRUNC)
	}
	fd, err := w.openAt(p, flags)
	if err != nil {
		return result(err)
	}
	r := w.handOver(fd, flags)
	if exclusive(flags) && r.errno == -int32(unix.EMFILE) { // or a second try would find its own lock file
		_ = unix.Unlinkat(p.fd, p.name, 0)
	}
	return r
}

// grantEmptied truncates a file only once the caller has it, as the caller may have no descriptor free.
func (w *walk) grantEmptied(p *place, flags int) response {
	fd, err := w.openAt(p, flags)
	if err != nil {
		return result(err)
	}
	defer closeAll(fd)
	theirs, err := w.give(fd, uint32(flags&unix.O_CLOEXEC))
	if err == nil {
		err = uninterrupted(func() error { return unix.Ftruncate(fd, 0) })
	}
	if err != nil {
		return result(err)
	}
	return response{value: int64(theirs)}
}
