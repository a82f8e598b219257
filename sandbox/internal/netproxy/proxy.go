// Package netproxy is a sandbox's only way to the network: an HTTP proxy, run by the
// host, that reaches the allowed hosts and no others.
package netproxy

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	idleTimeout    = 30 * time.Second
)

// A Proxy serves CONNECT and plain HTTP. Its fields may be changed until it first serves.
type Proxy struct {
	Resolve  func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Upstream func(*http.Request) (*url.URL, error)

	life    context.Context
	end     context.CancelFunc
	serving sync.WaitGroup

	mu       sync.Mutex
	allowed  []Rule
	refusals []Refusal
}

// New returns a proxy that allows nothing yet. It uses the host's resolver, and its HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
func New() *Proxy {
	p := &Proxy{Resolve: net.DefaultResolver.LookupNetIP, Dial: new(net.Dialer).DialContext, Upstream: http.ProxyFromEnvironment}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Close closes the listeners and ends every connection.
func (p *Proxy) Close() {
	p.end()
	p.serving.Wait()
}

// Serve answers proxy requests on a listener until Close. It returns at once.
func (p *Proxy) Serve(l net.Listener) {
	server := &http.Server{
		Handler: http.HandlerFunc(p.handle), BaseContext: func(net.Listener) context.Context { return p.life },
		ReadHeaderTimeout: idleTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes, ErrorLog: silent(),
	}
	context.AfterFunc(p.life, func() { server.Close() })
	p.serving.Go(func() { _ = server.Serve(limit(p.life, l)) })
}

// Forward joins each connection on a listener to a target until Close. It returns at once.
// This is how the host's loopback is reached, for which clients never ask a proxy.
func (p *Proxy) Forward(l net.Listener, target Rule) {
	r := Relay(p.life, l, func() (net.Conn, error) {
		r, err := p.route(p.life, "https", target.String())
		if err != nil {
			return nil, err
		}
		return p.connect(p.life, r)
	})
	p.serving.Go(func() { <-p.life.Done(); r.Close() })
}

func (p *Proxy) handle(w http.ResponseWriter, request *http.Request) {
	var err error
	switch scheme := request.URL.Scheme; {
	case request.Method == http.MethodConnect:
		err = p.handleConnect(w, request)
	case request.Method == http.MethodTrace:
		err = errBadTarget // an upstream proxy would echo the password that it was given
	case scheme == "http" || scheme == "https":
		err = p.handlePlain(w, request)
	default:
		err = errBadTarget
	}
	if err != nil {
		fail(w, request, err)
	}
}

func fail(w http.ResponseWriter, _ *http.Request, err error) {
	status := http.StatusBadGateway
	if _, refused := errors.AsType[*Refusal](err); refused {
		status = http.StatusForbidden
	} else if errors.Is(err, errBadTarget) {
		status = http.StatusBadRequest
	}
	http.Error(w, "belay: "+err.Error(), status)
}

func (p *Proxy) handleConnect(w http.ResponseWriter, request *http.Request) error {
	r, err := p.route(p.life, "https", request.Host)
	if err != nil {
		return err
	}
	server, err := p.connect(p.life, r)
	if err != nil {
		return err
	}
	defer server.Close()
	client, pending, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n"); err == nil {
		splice(p.life, buffered{client, pending.Reader}, server)
	}
	return nil
}

func (p *Proxy) handlePlain(w http.ResponseWriter, request *http.Request) error {
	r, err := p.route(request.Context(), request.URL.Scheme, withPort(request.URL))
	if err != nil {
		return err
	}
	// A transport for each request: a pooled connection would skip the check of its address.
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true, Proxy: http.ProxyURL(r.upstream), DialContext: p.Dial}
	if r.upstream == nil {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return p.connect(ctx, r) }
	}
	relay := httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: transport, FlushInterval: -1, ErrorHandler: fail, ErrorLog: silent(),
	}
	relay.ServeHTTP(w, request)
	return nil
}

// silent returns a logger that discards, so that commands cannot write to the host's log.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }
