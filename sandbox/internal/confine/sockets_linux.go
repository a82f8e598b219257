//go:build amd64 || arm64

package confine

import (
	"encoding/binary"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// maxIdleSockets bounds the helper's descriptors for sockets that neither listen nor are connected.
	maxIdleSockets = 1024
	// maxSockaddr is the size of struct sockaddr_storage.
	maxSockaddr = 128
)

// A socketTable has the sockets that the broker made for commands, until they are in use.
type socketTable struct {
	mu sync.Mutex
	// idle has those that are yet to listen or connect, by their names in /proc.
	idle map[string]*heldSocket
}

type heldSocket struct {
	// fd is the broker's duplicate, as containers refuse the call that would fetch one. It
	// is closed once the socket is in use, or the peer would never see the command close it.
	fd      int
	family  int
	queue   int // of the command that asked for it
	binding     // of a TCP socket
}

// newHeldSocket ties a TCP socket to the loopback device, which only a capability could undo.
// So a listen that the broker does not see, on a swapped descriptor, opens nothing to the network.
func newHeldSocket(family, kind int) (*heldSocket, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if family != unix.AF_UNIX {
		if err := unix.BindToDevice(fd, "lo"); err != nil {
			closeAll(fd)
			return nil, err
		}
	}
	return &heldSocket{fd: fd, family: family}, nil
}

// socket makes a socket of one of the kinds that [sharedMachine] lets through.
func (t *socketTable) socket(n *notification) response {
	if n.integer(0) == unix.AF_NETLINK {
		return routeSocket(n)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle) >= maxIdleSockets {
		t.dropClosed()
	}
	if len(t.idle) >= maxIdleSockets {
		return result(unix.ENOBUFS)
	}
	s, err := newHeldSocket(n.integer(0), n.integer(1))
	if err != nil {
		return result(err)
	}
	fd, err := n.give(s.fd, uint32(n.integer(1)&unix.SOCK_CLOEXEC))
	if err != nil {
		closeAll(s.fd)
		return result(err)
	}
	s.queue = n.queue
	t.idle[socketName(inodeOf(s.fd))] = s
	return response{value: int64(fd)}
}

// routeSocket makes a socket that can ask for the machine's addresses, and without a capability
// change nothing. It is bound already, so the caller's own bind need not proceed.
func routeSocket(n *notification) response {
	fd, err := unix.Socket(unix.AF_NETLINK, n.integer(1)|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return result(err)
	}
	_ = unix.Bind(fd, &unix.SockaddrNetlink{}) // or else its first message binds it
	return n.handOver(fd, n.integer(1))
}

// dropEnded closes the duplicates of the idle sockets that a command has left at its end.
func (t *socketTable) dropEnded(queue int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(func(_ string, s *heldSocket) bool { return s.queue == queue })
}

// dropClosed closes the duplicates of the idle sockets that no command has any more.
func (t *socketTable) dropClosed() {
	open := map[string]bool{}
	for _, pid := range descendants() {
		for _, fd := range folderNames(procPath(pid, "fd")) {
			name, _ := os.Readlink(procPath(pid, "fd/"+fd))
			open[name] = true
		}
	}
	t.drop(func(name string, _ *heldSocket) bool { return !open[name] })
}

func (t *socketTable) drop(unused func(name string, s *heldSocket) bool) {
	for name, s := range t.idle {
		if unused(name, s) {
			closeAll(s.fd)
			delete(t.idle, name)
		}
	}
}

func (b *broker) bindOrConnect(w *walk) response {
	n := w.notification
	size := n.integer(2)
	if size < 2 || size > maxSockaddr {
		return result(unix.EINVAL)
	}
	raw := make([]byte, size)
	if err := n.read(n.args[1], raw); err != nil {
		return result(err)
	}
	socket, err := n.descriptor(0)
	if err != nil {
		return result(err)
	}
	binds := n.call == unix.SYS_BIND
	family := binary.NativeEndian.Uint16(raw)
	if family == unix.AF_NETLINK && binds {
		return result(nil)
	}
	if family == unix.AF_UNIX {
		switch {
		case binds && w.guardsSocket(raw):
			return result(unix.EACCES)
		case b.unixSockets == nil:
			return proceed // this Landlock judges the path, and refuses a TCP socket that is swapped in
		case binds:
			return b.unixSockets.bind(socket, raw)
		}
		return w.later(func() response {
			return result(b.asCommand(func() error { return b.unixSockets.connect(w, socket, raw) }))
		})
	}
	address, err := parseSockaddr(raw)
	switch {
	case err != nil:
		return result(err)
	case binds:
		return result(b.loopback.bind(socket, address))
	}
	return w.later(func() response { return result(b.loopback.connect(socket, address)) })
}

func (b *broker) listen(n *notification) response {
	socket, err := n.descriptor(0)
	if err != nil {
		return result(err)
	}
	b.sockets.mu.Lock()
	defer b.sockets.mu.Unlock()
	s := b.sockets.idle[socket]
	switch {
	case s == nil && b.unixSockets == nil:
		return proceed // a Unix socket, or one that listens already
	case s == nil:
		// It listens already, and keeps its backlog. To proceed would let another socket be
		// swapped in, with an address that the broker has not checked.
		return result(nil)
	case s.family == unix.AF_UNIX:
		err = b.unixSockets.listen(s, n.integer(1))
	default:
		err = b.loopback.listen(s, n.integer(1))
	}
	if err == nil {
		closeAll(s.fd)
		delete(b.sockets.idle, socket)
	}
	return result(err)
}

func inodeOf(fd int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Ino
}

func socketName(inode uint64) string { return "socket:[" + strconv.FormatUint(inode, 10) + "]" }
