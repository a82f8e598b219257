//go:build amd64 || arm64

package confine

import (
	"errors"
	"net/netip"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// maxIdleSockets bounds the helper's descriptors for sockets that neither listen nor are connected.
const maxIdleSockets = 1024

// A loopback gives the sandbox TCP ports of its own. Whatever address a command binds, the
// socket gets a free port of the host's 127.0.0.1, and commands connect to no others.
type loopback struct {
	mu sync.Mutex
	// idle has the sockets that are yet to listen or connect, by their names in /proc.
	idle      map[string]*tcpSocket
	listeners *listenerSet
}

// A tcpSocket is one that the broker made for a command.
type tcpSocket struct {
	// fd is the broker's duplicate, as containers refuse the call that would fetch one. It
	// is closed once the socket is in use, or the peer would never see the command close it.
	fd   int
	ipv6 bool
	binding
}

// A binding is an address as the sandbox knows it, with the host's port behind it.
type binding struct {
	address   netip.AddrPort
	dualStack bool
	hostPort  int
}

// accepts reports whether a connection to the address would arrive here.
func (b binding) accepts(to netip.AddrPort) bool {
	own, other := b.address.Addr().Unmap(), to.Addr().Unmap()
	return b.address.Port() == to.Port() && (own == other || own.IsUnspecified() && (own.Is4() == other.Is4() || own.Is6() && b.dualStack))
}

func (b binding) overlaps(other binding) bool {
	return b.accepts(other.address) || other.accepts(b.address)
}

func newLoopback() (*loopback, error) {
	trial, err := newTCPSocket(unix.AF_INET, 0)
	if err != nil {
		return nil, failed("make a socket on the loopback", err)
	}
	closeAll(trial.fd)
	listeners, err := newListenerSet()
	return &loopback{idle: map[string]*tcpSocket{}, listeners: listeners}, err
}

// newTCPSocket ties the socket to the loopback device, which only a capability could undo.
// So a listen that the broker does not see, on a swapped descriptor, opens nothing to the network.
func newTCPSocket(family, flags int) (*tcpSocket, error) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|flags, unix.IPPROTO_TCP)
	if err != nil {
		return nil, err
	}
	if err := unix.BindToDevice(fd, "lo"); err != nil {
		closeAll(fd)
		return nil, err
	}
	return &tcpSocket{fd: fd, ipv6: family == unix.AF_INET6}, nil
}

// onHost returns a port of the host's 127.0.0.1, in the socket's own family.
func (s *tcpSocket) onHost(port int) unix.Sockaddr {
	if !s.ipv6 {
		return &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}
	}
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // it fails once bound, when it is already off
	return &unix.SockaddrInet6{Port: port, Addr: [16]byte{10: 0xff, 11: 0xff, 12: 127, 15: 1}}
}

// bindOnHost binds to a free port by its number. With a port that the kernel chose, the
// command could shut the listener down and move it, and leave the old port for the host to take.
func (s *tcpSocket) bindOnHost() (port int, err error) {
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 0) // the port is not to be shared with the host
	for range 16 {
		if port, err = freePort(); err != nil {
			break
		}
		if err = unix.Bind(s.fd, s.onHost(port)); !errors.Is(err, unix.EADDRINUSE) {
			break
		}
	}
	return port, err
}

func freePort() (int, error) {
	s, err := newTCPSocket(unix.AF_INET, 0)
	if err != nil {
		return 0, err
	}
	defer closeAll(s.fd)
	if err := unix.Bind(s.fd, s.onHost(0)); err != nil {
		return 0, err
	}
	address, err := unix.Getsockname(s.fd)
	if err != nil {
		return 0, err
	}
	return address.(*unix.SockaddrInet4).Port, nil
}

// open listens on a port of the sandbox, or on any for zero, for the host to serve.
func (l *loopback) open(port int) (int, error) {
	s, err := newTCPSocket(unix.AF_INET, 0)
	if err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.assign(s, netip.AddrPortFrom(localhost(false), uint16(port))); err != nil {
		return 0, err
	}
	return s.fd, l.listeners.add(s, unix.SOMAXCONN)
}

func localhost(ipv6 bool) netip.Addr {
	if ipv6 {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func (l *loopback) socket(n *notification) response {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.idle) >= maxIdleSockets {
		l.dropClosed()
	}
	if len(l.idle) >= maxIdleSockets {
		return result(unix.ENOBUFS)
	}
	s, err := newTCPSocket(n.integer(0), n.integer(1)&unix.SOCK_NONBLOCK) // the filter lets only TCP through
	if err != nil {
		return result(err)
	}
	fd, err := n.give(s.fd, uint32(n.integer(1)&unix.SOCK_CLOEXEC))
	if err != nil {
		closeAll(s.fd)
		return result(err)
	}
	l.idle[socketName(inodeOf(s.fd))] = s
	return response{value: int64(fd)}
}

// dropClosed closes the duplicates of the idle sockets that no command has any more.
func (l *loopback) dropClosed() {
	open := map[string]bool{}
	for _, pid := range descendants() {
		for _, fd := range folderNames(procPath(pid, "fd")) {
			name, _ := os.Readlink(procPath(pid, "fd/"+fd))
			open[name] = true
		}
	}
	for name, s := range l.idle {
		if !open[name] {
			closeAll(s.fd)
			delete(l.idle, name)
		}
	}
}

func (l *loopback) bind(socket string, address netip.AddrPort) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.idle[socket]
	switch host := address.Addr().Unmap(); {
	case s == nil || s.hostPort != 0:
		return unix.EINVAL
	case s.ipv6 != address.Addr().Is6():
		return unix.EAFNOSUPPORT
	case !host.IsLoopback() && !host.IsUnspecified():
		return unix.EADDRNOTAVAIL
	}
	return l.assign(s, address)
}

func (l *loopback) assign(s *tcpSocket, address netip.AddrPort) (err error) {
	b := binding{address: address}
	if s.ipv6 {
		only, _ := unix.GetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
		b.dualStack = only == 0
	}
	if _, taken := l.listeners.find(b.overlaps); taken {
		return unix.EADDRINUSE
	}
	if b.hostPort, err = s.bindOnHost(); err != nil {
		return err
	}
	if address.Port() == 0 {
		b.address = netip.AddrPortFrom(address.Addr(), uint16(b.hostPort))
	}
	s.binding = b
	return nil
}

func (l *loopback) listen(n *notification) response {
	socket, err := n.descriptor(0)
	if err != nil {
		return result(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.idle[socket]
	if s == nil {
		return proceed // a Unix socket, or one that listens already
	}
	if s.hostPort == 0 {
		wildcard := netip.IPv4Unspecified()
		if s.ipv6 {
			wildcard = netip.IPv6Unspecified()
		}
		if err := l.assign(s, netip.AddrPortFrom(wildcard, 0)); err != nil {
			return result(err)
		}
	}
	if err := l.listeners.add(s, n.integer(1)); err != nil {
		return result(err)
	}
	closeAll(s.fd)
	delete(l.idle, socket)
	return result(nil)
}

func (l *loopback) connect(socket string, to netip.AddrPort) error {
	s, port, err := l.route(socket, to)
	if err != nil {
		return err
	}
	defer closeAll(s.fd)
	return unix.Connect(s.fd, s.onHost(port)) // which may block, so the lock is not held
}

// route finds the host's port for a connection, and hands over the socket's duplicate.
func (l *loopback) route(socket string, to netip.AddrPort) (*tcpSocket, int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, host := l.idle[socket], to.Addr().Unmap()
	switch {
	case s == nil:
		return nil, 0, unix.EISCONN
	case s.ipv6 != to.Addr().Is6():
		return nil, 0, unix.EAFNOSUPPORT
	case host.IsUnspecified():
		to = netip.AddrPortFrom(localhost(host.Is6()), to.Port())
	case !host.IsLoopback():
		return nil, 0, unix.ENETUNREACH
	}
	listener, ok := l.listeners.find(func(b binding) bool { return b.accepts(to) })
	if !ok {
		return nil, 0, unix.ECONNREFUSED
	}
	delete(l.idle, socket)
	return s, listener.hostPort, nil
}

// name answers getsockname with the address that the command bound.
func (l *loopback) name(n *notification) response {
	socket, err := n.descriptor(0)
	if err != nil {
		return result(err)
	}
	l.mu.Lock()
	b := l.listeners.bindings[socket]
	if s := l.idle[socket]; s != nil {
		b = s.binding
	}
	l.mu.Unlock()
	if b.hostPort == 0 {
		return proceed
	}
	return result(n.returnAddress(b.address))
}

func inodeOf(fd int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Ino
}

func socketName(inode uint64) string { return "socket:[" + strconv.FormatUint(inode, 10) + "]" }

func descriptorPath(pid, fd int) string { return procPath(pid, "fd/"+strconv.Itoa(fd)) }
