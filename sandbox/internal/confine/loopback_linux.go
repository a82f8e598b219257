//go:build amd64 || arm64

package confine

import (
	"errors"
	"net/netip"

	"golang.org/x/sys/unix"
)

// A loopback gives the sandbox TCP ports of its own. Whatever address a command binds, the
// socket gets a free port of the host's 127.0.0.1, and commands connect to no others.
type loopback struct {
	*socketTable
	listeners *listenerSet
}

// A binding is an address as the sandbox knows it, with the host's port behind it.
type binding struct {
	address   netip.AddrPort
	dualStack bool
	reusePort bool
	hostPort  int
}

// accepts reports whether a connection to the address would arrive here.
func (b binding) accepts(to netip.AddrPort) bool {
	own, other := b.address.Addr().Unmap(), to.Addr().Unmap()
	return b.address.Port() == to.Port() && (own == other || own.IsUnspecified() && (own.Is4() == other.Is4() || own.Is6() && b.dualStack))
}

func (b binding) overlaps(other binding) bool {
	return (!b.reusePort || !other.reusePort) && (b.accepts(other.address) || other.accepts(b.address))
}

func newLoopback(table *socketTable) (*loopback, error) {
	trial, err := newHeldSocket(unix.AF_INET, unix.SOCK_STREAM)
	if err != nil {
		return nil, failed("make a socket on the loopback", err)
	}
	closeAll(trial.fd)
	listeners, err := newListenerSet()
	return &loopback{socketTable: table, listeners: listeners}, err
}

func (s *heldSocket) ipv6() bool { return s.family == unix.AF_INET6 }

// onHost returns a port of the host's 127.0.0.1, in the socket's own family.
func (s *heldSocket) onHost(port int) unix.Sockaddr {
	if !s.ipv6() {
		return &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}
	}
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0) // it fails once bound, when it is already off
	return &unix.SockaddrInet6{Port: port, Addr: [16]byte{10: 0xff, 11: 0xff, 12: 127, 15: 1}}
}

// bindOnHost binds to a free port by its number. With a port that the kernel chose, the
// command could shut the listener down and move it, and leave the old port for the host to take.
func (s *heldSocket) bindOnHost() (port int, err error) {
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
	s, err := newHeldSocket(unix.AF_INET, unix.SOCK_STREAM)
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
	s, err := newHeldSocket(unix.AF_INET, unix.SOCK_STREAM)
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

// hostPortOf returns the host's port behind a server on the sandbox's localhost.
func (l *loopback) hostPortOf(port int) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ipv6 := range []bool{false, true} {
		to := netip.AddrPortFrom(localhost(ipv6), uint16(port))
		if listener, ok := l.listeners.find(func(b binding) bool { return b.accepts(to) }); ok {
			return listener.hostPort, nil
		}
	}
	return 0, unix.ECONNREFUSED
}

func localhost(ipv6 bool) netip.Addr {
	if ipv6 {
		return netip.IPv6Loopback()
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func (l *loopback) bind(socket string, address netip.AddrPort) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.idle[socket]
	switch host := address.Addr().Unmap(); {
	case s == nil || s.hostPort != 0:
		return unix.EINVAL
	case s.family != familyOf(address):
		return unix.EAFNOSUPPORT
	case !host.IsLoopback() && !host.IsUnspecified():
		return unix.EADDRNOTAVAIL
	}
	return l.assign(s, address)
}

func (l *loopback) assign(s *heldSocket, address netip.AddrPort) (err error) {
	reuse, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT)
	b := binding{address: address, reusePort: reuse != 0}
	if s.ipv6() {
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

// listen needs the table's lock.
func (l *loopback) listen(s *heldSocket, backlog int) error {
	if s.hostPort == 0 {
		wildcard := netip.IPv4Unspecified()
		if s.ipv6() {
			wildcard = netip.IPv6Unspecified()
		}
		if err := l.assign(s, netip.AddrPortFrom(wildcard, 0)); err != nil {
			return err
		}
	}
	return l.listeners.add(s, backlog)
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
func (l *loopback) route(socket string, to netip.AddrPort) (*heldSocket, int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, host := l.idle[socket], to.Addr().Unmap()
	switch {
	case s == nil:
		return nil, 0, unix.EISCONN
	case s.family != familyOf(to):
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
