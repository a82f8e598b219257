package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"

	"github.com/belay/belay/sandbox/internal/netproxy"
)

// A network is an instance's way to the allowed hosts. The Sandbox's lock guards it.
type network struct {
	proxy   *netproxy.Proxy // nil until a host is allowed
	address string          // of the proxy, once it serves
	// forwarded are the ports of the host's loopback that commands reach.
	forwarded []int
}

// ParseHost checks HOST[:PORT], as in [Config.Net], and returns its usual spelling.
func ParseHost(text string) (string, error) {
	rule, err := netproxy.ParseRule(text)
	return rule.String(), err
}

// Allow adds a host to [Config.Net], and disturbs no job. One that started while no host
// was allowed does not know of the proxy.
func (s *Sandbox) Allow(ctx context.Context, host string) error {
	rule, err := netproxy.ParseRule(host)
	if err != nil {
		return fmt.Errorf("host %q: %w", host, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Contains(s.hosts, rule) {
		return nil
	}
	in, err := s.instance(ctx)
	if err == nil {
		err = s.openHosts(in, rule)
	}
	if err != nil {
		return fmt.Errorf("cannot allow %s: %w", rule, err)
	}
	s.hosts = append(s.hosts, rule)
	return nil
}

func (s *Sandbox) openHosts(in *instance, rules ...netproxy.Rule) (err error) {
	if len(rules) == 0 || in.tier == Off {
		return nil
	}
	if in.tier == LandlockOnly {
		return errors.New("the landlock-only tier has no network")
	}
	n := &in.network
	if n.proxy == nil {
		n.proxy = s.newProxy()
	}
	for _, rule := range rules {
		var forward net.Listener
		if rule.Loopback() && rule.Port != 0 && !slices.Contains(n.forwarded, rule.Port) {
			if forward, err = asListener(in.helper.Listen(rule.Port)); err != nil {
				return err
			}
			n.forwarded = append(n.forwarded, rule.Port)
		}
		n.proxy.Allow(rule)
		if forward != nil {
			n.proxy.Forward(forward, rule)
		}
	}
	if n.address == "" { // last, so that it takes none of their ports
		l, err := asListener(in.helper.Listen(0))
		if err != nil {
			return err
		}
		n.address = "http://" + l.Addr().String()
		n.proxy.Serve(l)
	}
	return nil
}

func asListener(file *os.File, err error) (net.Listener, error) {
	if file == nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

// env returns the variables that lead to the proxy.
func (n *network) env(hosts []netproxy.Rule) []string {
	if n.address == "" {
		return nil
	}
	// The loopback is the sandbox's own, unless all of the host's was allowed.
	direct := "localhost,127.0.0.1,::1"
	if slices.ContainsFunc(hosts, func(r netproxy.Rule) bool { return r.Loopback() && r.Port == 0 }) {
		direct = ""
	}
	return []string{
		"HTTP_PROXY=" + n.address, "http_proxy=" + n.address, "HTTPS_PROXY=" + n.address, "https_proxy=" + n.address,
		"NO_PROXY=" + direct, "no_proxy=" + direct, "NODE_USE_ENV_PROXY=1",
	}
}

// Publish leads a port of the host's 127.0.0.1 to the same port in the sandbox, until the
// result or the sandbox is closed. Any program on the machine can then reach the server
// that a command runs there. In the Off tier it has nothing to do.
func (s *Sandbox) Publish(ctx context.Context, port int) (io.Closer, error) {
	report, err := s.Check(ctx)
	switch {
	case err != nil:
		return nil, err
	case port < 1 || port > 65535:
		return nil, fmt.Errorf("cannot publish port %d: a port is a number from 1 to 65535", port)
	case report.Tier == Off:
		return io.NopCloser(nil), nil
	case report.Tier == Seatbelt || report.Tier == LandlockOnly:
		return nil, fmt.Errorf("cannot publish port %d: commands can run no server in the %s tier", port, report.Tier)
	}
	l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		if inner, ok := errors.AsType[*os.SyscallError](err); ok {
			err = inner.Err
		}
		return nil, fmt.Errorf("cannot publish port %d: %w: choose another, or end the program that has it", port, err)
	}
	return netproxy.Relay(s.life, l, func() (net.Conn, error) { return s.connect(port) }), nil
}

// connect reaches a command's server.
func (s *Sandbox) connect(port int) (net.Conn, error) {
	s.mu.Lock()
	in := s.warm
	loops := in != nil && slices.Contains(in.network.forwarded, port) // back to the host's
	s.mu.Unlock()
	if in == nil || loops {
		return nil, net.ErrClosed
	}
	file, err := in.helper.Connect(port)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileConn(file)
}
