//go:build amd64 || arm64

package confine

import (
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// files does for commands what Landlock cannot allow in part. A writable folder that holds a
// guard is read-only to Landlock, and the broker makes each change to the rest of it. So a
// call that the broker will not make may proceed, and Landlock refuses it. The exception is
// a call that could make a socket file, which Landlock allows for the sake of bind.
type files struct {
	rules *ruleTree
	// readsAll is set where Landlock would let a hidden path be read. No open may then proceed.
	readsAll    bool
	maxFileSize int64
	// descriptors is the helper's /proc/self/fd.
	descriptors int
	// shared stands in for /dev/shm, and empty for a hidden folder.
	shared, empty *place
	terminals     terminals
	pipeReaders   pipeReaders
	// special has the devices of the file systems whose files the broker opens even for reading.
	special []uint64

	// The helper's threads share a umask, which is set to the caller's for each new file.
	umaskMu sync.Mutex
	umask   int
}

func newFiles(spec *Spec) (*files, error) {
	f := &files{readsAll: HidesInWritable(spec.Rules), maxFileSize: spec.Limits.FileSize, umask: -1}
	folder := func(name string) (p *place, err error) {
		p = &place{path: spec.Scratch + "/" + name}
		if err = unix.Mkdir(p.path, 0o700); err == nil {
			p.fd, err = openPath(p.path)
		}
		return p, failed("make "+p.path, err)
	}
	var err error
	if f.shared, err = folder("shm"); err != nil {
		return nil, err
	}
	if f.empty, err = folder("empty"); err != nil {
		return nil, err
	}
	f.rules = newRuleTree(spec.Rules)
	for _, path := range []string{"/proc", "/dev", "/dev/pts", "/dev/shm"} {
		id, _ := identify(path + "/")
		f.special = append(f.special, id.device)
	}
	f.descriptors, err = unix.Open(descriptorFolder, unix.O_PATH|unix.O_CLOEXEC, 0)
	return f, failed("open "+descriptorFolder, err)
}

func (f *files) judge(p *place) verdict {
	if p.anonymous() || Within(p.path, f.shared.path) {
		return verdict{access: Write, direct: p.anonymous()}
	}
	return f.rules.judge(p.path)
}

// replaceable reports whether a name may be removed, or given to a link or to a file that exists.
func (f *files) replaceable(p *place) bool {
	v := f.judge(p)
	return p.name != "" && v.access == Write && !v.pinned
}

// create makes a call under the caller's umask. Masking the mode would override a default ACL.
func (w *walk) create(call func() error) error {
	if w.masked != w.tid {
		mask, err := strconv.ParseInt(w.field("Umask"), 8, 0)
		if err != nil {
			return unix.ESRCH
		}
		w.mask, w.masked = int(mask), 0
		if w.field("Threads") == "1" { // another thread could be about to change it
			w.masked = w.tid
		}
	}
	w.umaskMu.Lock()
	defer w.umaskMu.Unlock()
	if w.umask != w.mask {
		w.umask = w.mask
		unix.Umask(w.umask)
	}
	return call()
}

// unresolved answers a call whose path led nowhere. One that could not be read is left to
// Landlock, so that a program that is executable but unreadable can still load its libraries.
func unresolved(err error) response {
	if errors.Is(err, errUnreadable) {
		return proceed
	}
	return result(err)
}

// cannotMake is the error for a name that a command may not make.
func cannotMake(p *place) error {
	if p.name == "" || unix.Fstatat(p.fd, p.name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil {
		return unix.EEXIST
	}
	return unix.EACCES
}

func (w *walk) mkdir() response { return w.makeNode(unix.Mkdirat) }

func (w *walk) mknod() response {
	kind := w.args[2] & unix.S_IFMT
	if kind == unix.S_IFCHR || kind == unix.S_IFBLK {
		return result(unix.EPERM)
	}
	r := w.makeNode(func(dir int, name string, mode uint32) error { return unix.Mknodat(dir, name, mode, 0) })
	if r == proceed && kind == unix.S_IFSOCK {
		return result(unix.EACCES)
	}
	return r
}

func (w *walk) makeNode(call func(dir int, name string, mode uint32) error) response {
	p, err := w.entryAt(0, 1)
	switch {
	case err != nil:
		return unresolved(err)
	// A command could not enter a folder in its /dev/shm, as not every call can be led there.
	case p.name == "" || w.judge(p).access != Write || p.fd == w.shared.fd:
		return proceed
	}
	return result(w.create(func() error { return call(p.fd, p.name, uint32(w.args[2])) }))
}

func (w *walk) unlink() response {
	p, err := w.entryAt(0, 1)
	switch {
	case err != nil:
		return unresolved(err)
	case !w.replaceable(p):
		return proceed
	}
	return result(unix.Unlinkat(p.fd, p.name, w.integer(2)))
}

func (w *walk) symlink() response {
	target, err := w.text(w.args[0])
	if err != nil {
		return unresolved(err)
	}
	p, err := w.entryAt(1, 2)
	switch {
	case err != nil:
		return unresolved(err)
	case !w.replaceable(p):
		return proceed
	}
	return result(unix.Symlinkat(target, p.fd, p.name))
}

func (w *walk) rename() response {
	from, err := w.entryAt(0, 1)
	if err != nil {
		return unresolved(err)
	}
	to, err := w.entryAt(2, 3)
	switch flags := uint(w.integer(4)); {
	case err != nil:
		return unresolved(err)
	case !w.replaceable(from) || !w.replaceable(to) || flags&unix.RENAME_WHITEOUT != 0:
		return proceed
	default:
		return result(unix.Renameat2(from.fd, from.name, to.fd, to.name, flags))
	}
}

// link never proceeds: Landlock would give a hidden socket a second name, or any socket a guarded one.
func (w *walk) link() response {
	flags := w.integer(4)
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	from, err := w.fileAt(flags)
	if err != nil {
		return result(err)
	}
	to, err := w.entryAt(2, 3)
	switch {
	case err != nil:
		return result(err)
	case from.name != "" && from.stat.Mode == 0:
		return result(unix.ENOENT)
	case !w.replaceable(to):
		return result(cannotMake(to))
	case w.judge(from).access != Write:
		return result(unix.EXDEV) // for which programs copy instead
	case from.name == "":
		return result(unix.Linkat(w.descriptors, strconv.Itoa(from.fd), to.fd, to.name, unix.AT_SYMLINK_FOLLOW))
	}
	return result(unix.Linkat(from.fd, from.name, to.fd, to.name, 0))
}
