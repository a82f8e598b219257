package netproxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// A Rule opens a host.
type Rule struct {
	// Host is a lower-case name, "*." and a name, or an address in its usual form.
	Host string
	// Port is zero for every port.
	Port int
}

// ParseRule reads HOST[:PORT].
func ParseRule(text string) (Rule, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "/") {
		return Rule{}, errors.New("give the host alone, as in example.com or example.com:443, with no scheme, path or mask")
	}
	var rule Rule
	if host, port, err := net.SplitHostPort(text); err == nil {
		n, err := strconv.ParseUint(port, 10, 16)
		if err != nil || n == 0 {
			return Rule{}, fmt.Errorf("the port %q is not a number from 1 to 65535", port)
		}
		text, rule.Port = host, int(n)
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		rule.Host = address.Unmap().String()
		return rule, nil
	}
	text = strings.TrimSuffix(text, ".")
	if !isName(strings.TrimPrefix(text, "*.")) {
		return Rule{}, errors.New("give a name, *.name or an address, in ASCII (an international name in its xn-- form)")
	}
	rule.Host = strings.ToLower(text)
	return rule, nil
}

func isName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.ContainsFunc(label, func(r rune) bool {
			return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '-' && r != '_'
		}) {
			return false
		}
	}
	return len(name) <= 253
}

func (r Rule) String() string {
	if r.Port == 0 {
		return r.Host
	}
	return net.JoinHostPort(r.Host, strconv.Itoa(r.Port))
}

// Loopback reports whether the rule names the host's own loopback.
func (r Rule) Loopback() bool {
	address, err := netip.ParseAddr(r.Host)
	return r.Host == "localhost" || err == nil && address.IsLoopback()
}

func (r Rule) opens(target Rule) bool {
	if r.Port != 0 && r.Port != target.Port {
		return false
	}
	if suffix, ok := strings.CutPrefix(r.Host, "*"); ok {
		_, err := netip.ParseAddr(target.Host)
		return err != nil && strings.HasSuffix(target.Host, suffix)
	}
	// "localhost" is a name for two addresses, and no name server has a say in it.
	return r.Host == target.Host || r.Host == "localhost" && (target.Host == "127.0.0.1" || target.Host == "::1")
}

// public reports whether an address leads away from this machine and its networks.
func public(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	in := func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(address) }
	b := address.As16()
	switch {
	case !address.IsGlobalUnicast() || address.IsPrivate():
		return false
	case in("64:ff9b::/96"): // NAT64
		return public(netip.AddrFrom4([4]byte(b[12:])))
	case in("2002::/16"): // 6to4
		return public(netip.AddrFrom4([4]byte(b[2:6])))
	case address.Is6():
		return in("2000::/3") && !in("2001::/32") // Teredo
	}
	// Carriers' and overlay networks, reserved blocks, and Azure's endpoint for its guests.
	return !in("100.64.0.0/10") && !in("0.0.0.0/8") && !in("192.0.0.0/24") && !in("240.0.0.0/4") && !in("168.63.129.16/32")
}
