//go:build amd64 || arm64

package confine

import (
	"bytes"
	"os"
	"runtime"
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
	spec *Spec
	// prefix is put before each abstract name, as those are shared with the host.
	prefix string
}

func newUnixSockets(table *socketTable, spec *Spec) *unixSockets {
	return &unixSockets{table, spec, "@belay" + strconv.Itoa(os.Getpid()) + strconv.FormatInt(time.Now().UnixNano(), 36) + "/"}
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
	return result(unix.Bind(s.fd, u.private(name)))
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

func (u *unixSockets) connect(n *notification, socket string, raw []byte) error {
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
		err = unix.Connect(s.fd, u.private(name))
	} else {
		err = u.connectPath(n, s.fd, name)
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
func (u *unixSockets) connectPath(n *notification, fd int, path string) error {
	folder, err := unix.Open(procPath(int(n.tid), "cwd"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer closeAll(folder)
	if err := n.waiting(); err != nil {
		return err
	}
	return u.asCommand(func() error {
		// A link in /proc could lead into another mount namespace, whose paths read like ours.
		file, err := unix.Openat2(folder, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS})
		if err != nil {
			return err
		}
		defer closeAll(file)
		link := descriptorFolder + "/" + strconv.Itoa(file)
		if found, err := os.Readlink(link); err != nil || AccessTo(u.spec.Rules, found) != Write {
			return unix.EACCES
		}
		return unix.Connect(fd, &unix.SockaddrUnix{Name: link})
	})
}

// asCommand runs a function with no more right to files than a command has.
func (u *unixSockets) asCommand(f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and so the thread ends with the goroutine
		header, sets := commandCapabilities(u.spec)
		if err := unix.Capset(header, &sets[0]); err != nil {
			done <- err
			return
		}
		done <- f()
	}()
	return <-done
}
