package sandbox

import (
	"net"
	"slices"

	"github.com/belay/belay/sandbox/internal/netproxy"
)

// ports returns the ports for the helper to listen on, and those of the host's loopback
// that a tier without a loopback of its own lets through.
func (s *Sandbox) ports(tier Tier) (listen, direct []int) {
	if len(s.hosts) == 0 || tier == Off {
		return nil, nil
	}
	for _, rule := range s.forwarded() {
		if tier != Seatbelt {
			listen = append(listen, rule.Port)
		} else {
			direct = append(direct, rule.Port)
		}
	}
	return append(listen, 0), direct // the proxy's is last, so that it takes none of theirs
}

// forwarded returns the allowed ports of the host's loopback, each once.
func (s *Sandbox) forwarded() (rules []netproxy.Rule) {
	for _, rule := range s.hosts {
		if rule.Loopback() && rule.Port != 0 && !slices.ContainsFunc(rules, func(r netproxy.Rule) bool { return r.Port == rule.Port }) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// serveNetwork serves the helper's listeners, and returns the variables that lead to the proxy.
func (s *Sandbox) serveNetwork(in *instance) (env []string, err error) {
	files := in.helper.Listeners
	if len(files) == 0 {
		return nil, nil
	}
	defer func() {
		for _, file := range files {
			file.Close()
		}
	}()
	in.proxy = s.newProxy(s.hosts)
	var address string
	for i, file := range files {
		listener, err := net.FileListener(file)
		if err != nil {
			return nil, err
		}
		if i < len(files)-1 {
			in.proxy.Forward(listener, s.forwarded()[i])
		} else {
			in.proxy.Serve(listener)
			address = "http://" + listener.Addr().String()
		}
	}
	// The loopback is the sandbox's own, unless all of the host's was allowed.
	direct := "localhost,127.0.0.1,::1"
	if slices.ContainsFunc(s.hosts, func(r netproxy.Rule) bool { return r.Loopback() && r.Port == 0 }) {
		direct = ""
	}
	return []string{
		"HTTP_PROXY=" + address, "http_proxy=" + address, "HTTPS_PROXY=" + address, "https_proxy=" + address,
		"NO_PROXY=" + direct, "no_proxy=" + direct, "NODE_USE_ENV_PROXY=1",
	}, nil
}
