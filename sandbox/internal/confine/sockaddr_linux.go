//go:build amd64 || arm64

package confine

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// maxSockaddr is the size of struct sockaddr_storage.
const maxSockaddr = 128

// withAddress answers a bind or a connect.
func (b *broker) withAddress(n *notification, act func(socket string, address netip.AddrPort) error) response {
	size := n.integer(2)
	if size < 2 || size > maxSockaddr {
		return result(unix.EINVAL)
	}
	raw := make([]byte, size)
	if err := n.read(n.args[1], raw); err != nil {
		return result(err)
	}
	if binary.NativeEndian.Uint16(raw) == unix.AF_UNIX {
		if b.abi < ABIUnixSockets {
			return result(unix.EACCES)
		}
		return proceed // this Landlock judges the path, and refuses a TCP socket that is swapped in
	}
	address, err := parseSockaddr(raw)
	if err != nil {
		return result(err)
	}
	socket, err := n.descriptor(0)
	if err != nil {
		return result(err)
	}
	return result(act(socket, address))
}

func parseSockaddr(raw []byte) (netip.AddrPort, error) {
	if len(raw) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}, unix.EINVAL
	}
	port := binary.BigEndian.Uint16(raw[2:])
	switch binary.NativeEndian.Uint16(raw) {
	case unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port), nil
	case unix.AF_INET6:
		if len(raw) < 24 { // the scope that follows is optional
			return netip.AddrPort{}, unix.EINVAL
		}
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])), port), nil
	}
	return netip.AddrPort{}, unix.EAFNOSUPPORT
}

func formatSockaddr(address netip.AddrPort) []byte {
	family, size, offset := unix.AF_INET6, unix.SizeofSockaddrInet6, 8
	if address.Addr().Is4() {
		family, size, offset = unix.AF_INET, unix.SizeofSockaddrInet4, 4
	}
	raw := make([]byte, size)
	binary.NativeEndian.PutUint16(raw, uint16(family))
	binary.BigEndian.PutUint16(raw[2:], address.Port())
	copy(raw[offset:], address.Addr().AsSlice())
	return raw
}

// returnAddress fills in the second and third arguments, as getsockname does.
func (n *notification) returnAddress(address netip.AddrPort) error {
	raw, size := formatSockaddr(address), make([]byte, 4)
	if err := n.read(n.args[2], size); err != nil {
		return err
	}
	room := int(int32(binary.NativeEndian.Uint32(size)))
	if room < 0 {
		return unix.EINVAL
	}
	if err := n.write(n.args[1], raw[:min(room, len(raw))]); err != nil {
		return err
	}
	binary.NativeEndian.PutUint32(size, uint32(len(raw)))
	return n.write(n.args[2], size)
}
