//go:build amd64 || arm64

package confine

import (
	"net/netip"
	"testing"
)

func FuzzSockaddr(f *testing.F) {
	for _, text := range []string{"127.0.0.1:80", "[::1]:65535", "[::ffff:127.0.0.1]:0"} {
		address := netip.MustParseAddrPort(text)
		raw := formatSockaddr(address)
		if got, err := parseSockaddr(raw); got != address {
			f.Errorf("%s came back as %s, %v", text, got, err)
		}
		for size := range len(raw) + 1 {
			f.Add(raw[:size])
		}
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if len(raw) >= 2 {
			if name, abstract := parseUnixName(raw); (name[0] == '@') != abstract {
				t.Errorf("%q: abstract is %t", name, abstract)
			}
		}
		address, err := parseSockaddr(raw)
		if err != nil {
			return
		}
		if again, err := parseSockaddr(formatSockaddr(address)); again != address {
			t.Errorf("%s came back as %s, %v", address, again, err)
		}
	})
}
