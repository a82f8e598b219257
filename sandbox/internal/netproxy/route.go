package netproxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	// attemptTimeout keeps one dead address from using up the whole of connectTimeout.
	attemptTimeout = 5 * time.Second
	connectTimeout = 30 * time.Second
	maxRefusals    = 32
)

// A Refusal is a request that the rules did not allow.
type Refusal struct {
	// Target is what was asked for. It has passed [ParseRule], so it is safe to print.
	Target Rule
	// Needs is the rule that was missing: the target, or the private address it led to.
	Needs Rule
	Time  time.Time
}

func (r *Refusal) Error() string {
	if r.Needs != r.Target {
		return fmt.Sprintf("the sandbox refused %s, which leads to a private address: --allow-net %s would allow it", r.Target, r.Needs)
	}
	return fmt.Sprintf("the sandbox refused %s: --allow-net %s would allow it", r.Target, r.Needs)
}

// Refusals returns the latest refusals, oldest first.
func (p *Proxy) Refusals() []Refusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.refusals)
}

func (p *Proxy) refuse(target, needs Rule) error {
	refusal := Refusal{Target: target, Needs: needs, Time: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refusals = slices.DeleteFunc(p.refusals, func(r Refusal) bool { return r.Target == target })
	p.refusals = append(p.refusals[max(0, len(p.refusals)-maxRefusals+1):], refusal)
	return &refusal
}

// Allow opens more hosts.
func (p *Proxy) Allow(rules ...Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.allowed = append(p.allowed, rules...)
}

func (p *Proxy) allows(target Rule) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.allowed, func(r Rule) bool { return r.opens(target) })
}

// A route is a way to a target that has passed the rules.
type route struct {
	target    Rule
	addresses []netip.Addr
	upstream  *url.URL
}

var errBadTarget = errors.New("the request names no valid host and port")

// route checks a target. A name is looked up only if it is allowed, since the lookup
// itself would carry data out, and only once, so that it cannot change after the check.
func (p *Proxy) route(ctx context.Context, scheme, hostPort string) (*route, error) {
	target, err := ParseRule(hostPort)
	if err != nil || target.Port == 0 || strings.HasPrefix(target.Host, "*") {
		return nil, errBadTarget
	}
	if !p.allows(target) {
		return nil, p.refuse(target, target)
	}
	r := &route{target: target}
	if !target.Loopback() {
		if r.upstream, err = p.Upstream(&http.Request{URL: &url.URL{Scheme: scheme, Host: target.String()}}); err != nil {
			return nil, errors.New("the host's proxy variables are malformed") // the cause would show their password
		}
	}

	var found []netip.Addr
	if address, err := netip.ParseAddr(target.Host); err == nil {
		found = []netip.Addr{address}
	} else if target.Host == "localhost" {
		found = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	} else if found, err = p.Resolve(ctx, "ip", target.Host); err != nil || len(found) == 0 {
		if r.upstream != nil {
			return r, nil // behind a proxy, often only the proxy can resolve
		}
		return nil, fmt.Errorf("cannot resolve %s", target.Host)
	}
	var needs Rule
	for _, address := range found {
		if literal := (Rule{address.Unmap().WithZone("").String(), target.Port}); public(address) || p.allows(literal) {
			r.addresses = append(r.addresses, address.Unmap())
		} else if needs.Host == "" {
			needs = literal
		}
	}
	// An upstream proxy picks the address itself, so there every one must pass.
	if len(r.addresses) == 0 || r.upstream != nil && needs.Host != "" {
		return nil, p.refuse(target, needs)
	}
	return r, nil
}

// connect opens a stream to the target.
func (p *Proxy) connect(ctx context.Context, r *route) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if r.upstream != nil {
		return p.tunnel(ctx, r)
	}
	for i, address := range r.addresses {
		timeout := attemptTimeout
		if i == len(r.addresses)-1 {
			timeout = connectTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err = p.Dial(attempt, "tcp", netip.AddrPortFrom(address, uint16(r.target.Port)).String())
		cancel()
		if err == nil {
			break
		}
	}
	return conn, err
}

// tunnel connects through the host's own proxy.
func (p *Proxy) tunnel(ctx context.Context, r *route) (net.Conn, error) {
	if r.upstream.Scheme != "http" && r.upstream.Scheme != "https" {
		return nil, fmt.Errorf("the host's proxy speaks %s: set HTTPS_PROXY to an http or https proxy", r.upstream.Scheme)
	}
	plain, err := p.Dial(ctx, "tcp", withPort(r.upstream))
	if err != nil {
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { plain.Close() })()
	conn := plain
	if r.upstream.Scheme == "https" {
		conn = tls.Client(plain, &tls.Config{ServerName: r.upstream.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.target.String()}, Host: r.target.String(), Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	reader := bufio.NewReader(conn)
	var response *http.Response
	if err = request.Write(conn); err == nil {
		response, err = http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	}
	if err == nil && response.StatusCode/100 != 2 {
		err = fmt.Errorf("it answered %d", response.StatusCode)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the host's proxy: %w", err)
	}
	return buffered{conn, reader}, nil
}

func withPort(u *url.URL) string {
	switch {
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}
