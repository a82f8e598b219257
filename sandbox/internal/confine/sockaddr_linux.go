//go:build amd64 || arm64

package confine

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

func familyOf(address netip.AddrPort) int {
	if address.Addr().Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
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
	size, offset := unix.SizeofSockaddrInet6, 8
	if address.Addr().Is4() {
		size, offset = unix.SizeofSockaddrInet4, 4
	}
	raw := make([]byte, size)
	binary.NativeEndian.PutUint16(raw, uint16(familyOf(address)))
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
