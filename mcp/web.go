package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/mcp/internal/lines"
)

// dialWeb asks for the new era, in which a restart of the server loses nothing.
func (p *peer) dialWeb(ctx context.Context) (*link, error) {
	if p.SSE {
		return p.greetWeb(ctx, &link{sse: true}, lastOldProtocol)
	}
	first := new(link)
	l, err := p.greetWeb(ctx, first, firstNewProtocol)
	if err == nil || ctx.Err() != nil {
		return l, err
	}
	// The SDK has itself fallen back to the old handshake, unless the answer to its
	// probe broke the connection. Servers from before streamable HTTP refuse a POST.
	status := first.web.status.Load()
	sse := status == http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed
	if sse || status/100 == 2 {
		if l, again := p.greetWeb(ctx, &link{sse: sse}, lastOldProtocol); again == nil {
			return l, nil
		}
	}
	return nil, err
}

func (p *peer) greetWeb(ctx context.Context, l *link, protocol string) (*link, error) {
	l.web = p.newWeb()
	client := &http.Client{Transport: l.web}
	var transport sdk.Transport = &sdk.StreamableClientTransport{Endpoint: p.URL, HTTPClient: client, MaxEventSize: lines.MaxSize, MaxRetries: 2}
	if l.sse {
		transport = lasting{&sdk.SSEClientTransport{Endpoint: p.URL, HTTPClient: client, MaxEventSize: lines.MaxSize}}
	}
	if err := p.greet(ctx, l, transport, protocol); err != nil {
		return nil, err
	}
	return l, nil
}

// lasting keeps a transport's stream open past the deadline for connecting.
type lasting struct{ sdk.Transport }

func (t lasting) Connect(ctx context.Context) (sdk.Connection, error) {
	connection, err := t.Transport.Connect(context.WithoutCancel(ctx))
	return mendingConnection{connection}, err
}

// A web makes the HTTP requests of one link.
type web struct {
	origin    *url.URL
	headers   map[string]string
	transport *http.Transport
	life      context.Context
	abort     context.CancelFunc // every request
	// status is that of the last answer, other than to the GET for announcements.
	status atomic.Int32
	// exceeded is the limit that a message has passed, which the SDK does not always pass on.
	exceeded atomic.Pointer[lines.LimitError]
}

func (p *peer) newWeb() *web {
	w := &web{headers: p.Headers, transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true}}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		w.transport = standard.Clone()
	}
	w.origin, _ = url.Parse(p.URL) // it has been checked
	w.life, w.abort = context.WithCancel(context.Background())
	return w
}

func (w *web) close() {
	w.abort()
	w.transport.CloseIdleConnections()
}

func origin(u *url.URL) string {
	host := strings.ToLower(u.Host)
	return u.Scheme + "://" + strings.TrimSuffix(host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}

// RoundTrip adds the headers, and notes whether a call can have arrived.
func (w *web) RoundTrip(request *http.Request) (*http.Response, error) {
	if to := origin(request.URL); to != origin(w.origin) {
		return nil, fmt.Errorf("it points to %s, which gets neither calls nor headers: if that is meant, make it the url", to)
	}
	var wrote atomic.Bool
	ctx, cancel := context.WithCancel(request.Context())
	detach := context.AfterFunc(w.life, cancel)
	request = request.Clone(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { wrote.Store(true) }}))
	for name, value := range w.headers {
		// The protocol's own headers stand. A key read from a file may end in a line break.
		if request.Header.Get(name) == "" {
			request.Header.Set(name, strings.TrimSpace(value))
		}
	}

	response, err := w.transport.RoundTrip(request)
	status := 0
	if err == nil {
		status = response.StatusCode
		response.Body = &body{Closer: response.Body, metered: lines.Metered(response.Body, framing(response)), web: w, done: func() { detach(); cancel() }}
		if request.Method == http.MethodPost && ctx.Value(listingKey{}) != nil {
			response.Body = mendBody(response.Body, isStream(response))
		}
	} else {
		detach()
		cancel()
	}
	if request.Method == http.MethodPost || request.Method == http.MethodGet && w.status.Load() == 0 {
		w.status.Store(int32(status))
	}
	if d := deliveryOf(ctx); request.Method == http.MethodPost {
		d.status.Store(int32(status))
		if (wrote.Load() || err == nil) && (status < 300 || status >= 500) {
			d.mayHaveRun.Store(true)
		}
	}
	return response, err
}

func isStream(r *http.Response) bool {
	return r.StatusCode < 300 && strings.HasPrefix(strings.ToLower(r.Header.Get("Content-Type")), "text/event-stream")
}

func framing(r *http.Response) lines.Framing {
	if isStream(r) {
		return lines.Events
	}
	return lines.Whole
}

type body struct {
	io.Closer
	metered io.Reader
	web     *web
	done    func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.metered.Read(p)
	if limit, ok := errors.AsType[lines.LimitError](err); ok {
		b.web.exceeded.Store(&limit)
	}
	return n, err
}

func (b *body) Close() error {
	defer b.done()
	return b.Closer.Close()
}

// explain names the server by its origin only.
func (w *web) explain(err error) error {
	if status := int(w.status.Load()); status >= 400 {
		return w.statusError(status, err)
	}
	return fmt.Errorf("%s: %w", origin(w.origin), w.cause(err))
}

// cause returns the limit that ended an answer, once, or else err. A nil web has no limit to report.
func (w *web) cause(err error) error {
	if w != nil {
		if limit := w.exceeded.Swap(nil); limit != nil {
			return *limit
		}
	}
	return plain(err)
}

func (w *web) statusError(status int, err error) error {
	text := fmt.Sprintf("%s answered %d %s", origin(w.origin), status, http.StatusText(status))
	if e := refusal(err); e != nil {
		text += " (" + e.Message + ")"
	}
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		text += `: put a valid token in its "headers", since there is no sign-in with OAuth`
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		text += ": check the path of its url, which often ends in /mcp"
	}
	return errors.New(text)
}
