//go:build amd64 || arm64

package confine

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// unixSockets serves Unix stream sockets where Landlock cannot judge them. A command reaches
// the sockets in its writable folders, and abstract ones of its own sandbox.
type unixSockets struct {
	*socketTable
	// prefix is put before each abstract name, as those are shared with the host.
	prefix string
}

func newUnixSockets(table *socketTable) *unixSockets {
	return &unixSockets{table, "@belay" + strconv.Itoa(os.Getpid()) + strconv.FormatInt(time.Now().UnixNano(), 36) + "/"}
}

// parseUnixName returns the path or the name of a struct sockaddr_un. A name begins with
// "@", which no returned path does.
func parseUnixName(raw []byte) (name string, abstract bool) {
	raw = raw[2:]
	if len(raw) == 0 || raw[0] == 0 {
		return "@" + string(raw[min(1, len(raw)):]), true
	}
	path, _, _ := bytes.Cut(raw, []byte{0})
	if path[0] == '@' {
		return "./" + string(path), false
	}
	return string(path), false
}

// private leaves alone a name that has the prefix, such as one from getsockname.
func (u *unixSockets) private(name string) unix.Sockaddr {
	if !strings.HasPrefix(name, u.prefix) {
		name = u.prefix + name[1:]
	}
	// Programs differ in whether they pad a name, and a padded one has no room for the prefix.
	return &unix.SockaddrUnix{Name: strings.TrimRight(name, "\x00")}
}

func (u *unixSockets) bind(socket string, raw []byte) response {
	u.mu.Lock()
	defer u.mu.Unlock()
	s := u.idle[socket]
	if s == nil || s.family != unix.AF_UNIX {
		return result(unix.EINVAL)
	}
	name, abstract := parseUnixName(raw)
	switch {
	case !abstract:
		// Landlock judges the path. An address that is swapped in is caught by listen.
		return proceed
	case len(raw) == 2: // the caller asks for any name
		name += socket
	}
	err := unix.Bind(s.fd, u.private(name))
	if errors.Is(err, unix.EADDRINUSE) { // perhaps only by the duplicate of a socket that never listened
		if u.dropClosed(); u.idle[socket] == s {
			err = unix.Bind(s.fd, u.private(name))
		}
	}
	return result(err)
}

// listen needs the table's lock.
func (u *unixSockets) listen(s *heldSocket, backlog int) error {
	// The library's getsockname cannot tell an abstract name from a path that begins with "@".
	raw, size := make([]byte, maxSockaddr), uint32(maxSockaddr)
	_, _, errno := unix.Syscall(unix.SYS_GETSOCKNAME, uintptr(s.fd), uintptr(unsafe.Pointer(&raw[0])), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return errno
	}
	// An unbound socket is refused too, or it could be bound between this check and the call.
	if name, abstract := parseUnixName(raw[:size]); abstract && !strings.HasPrefix(name, u.prefix) {
		return unix.EINVAL
	}
	return unix.Listen(s.fd, backlog)
}

func (u *unixSockets) connect(w *walk, socket string, raw []byte) error {
	u.mu.Lock()
	s := u.idle[socket]
	if s == nil || s.family != unix.AF_UNIX {
		u.mu.Unlock()
		return unix.EISCONN
	}
	delete(u.idle, socket) // connecting may block, and nothing else may close the duplicate meanwhile
	u.mu.Unlock()

	var err error
	if name, abstract := parseUnixName(raw); abstract {
		err = w.awaitServer(s.fd, u.private(name))
	} else {
		err = w.connectPath(s.fd, name)
	}
	if err == nil {
		closeAll(s.fd)
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.idle[socket] = s
	return err
}

// connectPath opens the path once, checks where that led, and connects to the very file.
func (w *walk) connectPath(socket int, path string) error {
	p, err := w.socketFile(path, true)
	if err != nil {
		return err
	}
	file, err := w.pin(p)
	if err != nil {
		return err
	}
	if w.judge(p).access != Write {
		return unix.EACCES
	}
	return w.awaitServer(socket, &unix.SockaddrUnix{Name: pathTo(file)})
}

// awaitServer connects. It waits for a server whose queue is full in short spells, since a
// connect that blocked would outlive a caller that is killed.
func (w *walk) awaitServer(socket int, address unix.Sockaddr) error {
	connect := func() error { return uninterrupted(func() error { return unix.Connect(socket, address) }) }
	flags, _ := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	own, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err != nil || flags&unix.O_NONBLOCK != 0 || own.Nano() != 0 {
		return connect()
	}
	spell := unix.NsecToTimeval(int64(longestPause))
	_ = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &spell)
	defer func() { _ = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, own) }()
	for err == nil {
		if err = connect(); !errors.Is(err, unix.EAGAIN) {
			break
		}
		err = w.interrupted()
	}
	return err
}

// guardsSocket reports whether a command asks to bind in a guarded place. Only its own bind
// gives a socket the address that it asked for, so Landlock allows one in all of a writable
// folder. A command that changes the address in time leaves a file there that holds nothing.
func (w *walk) guardsSocket(raw []byte) bool {
	path, abstract := parseUnixName(raw)
	if abstract {
		return false
	}
	p, err := w.socketFile(path, false)
	return err == nil && w.judge(p).access != Write
}

func (w *walk) socketFile(path string, follow bool) (*place, error) {
	dir, err := w.start(unix.AT_FDCWD, path)
	if err != nil {
		return nil, err
	}
	return w.file(dir, path, follow)
}
