// Package server puts an agent behind HTTP: an API for sessions, turns, approvals
// and events, OpenAI's chat completions, and a web console.
//
// A [Handler] can be mounted anywhere, under a prefix with [http.StripPrefix].
// It describes its routes at /openapi.json.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/skill"
)

// Config describes a [Handler]. Host and Authenticate are needed.
type Config struct {
	// Host runs the sessions, and limits how many run at once.
	Host *host.Host
	// Authenticate says whom a request is from. The caller reaches the sessions that
	// its User made in its Tenant. An error is a 401 whose text goes to the client,
	// but see [ErrForbidden] and [ErrUnavailable].
	//
	// The request's Pattern names its route, such as "POST /v1/sessions/{id}/turns".
	// Authenticate is asked again every 5 s while a response streams, and an error
	// then ends the stream. It must not read the body.
	Authenticate func(*http.Request) (belay.Caller, error)
	// AllowOthers, if set, says whether a request also reaches the sessions of the
	// tenant's other users. It is asked whenever Authenticate is, and maybe more often.
	AllowOthers func(*http.Request, belay.Caller) bool

	// Skills, if set, returns the skills to list for a tenant.
	Skills func(ctx context.Context, tenant string) (skill.Set, error)
	// Files, if set, lets sessions have branches, and serves their diffs.
	Files Files
	// Origins, such as "https://chat.example.com", are those whose pages may call
	// the API from a browser, without cookies.
	Origins []string

	// MaxBody is the size limit of a request's body, in bytes: 32 MiB if zero.
	MaxBody int64
	// MaxRate is how many requests each user can make in a minute, which may all
	// come at once: 6,000 if zero.
	MaxRate int
	// MaxStreams is how many event streams and chat completions each tenant can
	// have open: 2,048 if zero.
	MaxStreams int

	// Logger gets the failures that a client is not told the cause of. The default
	// is [slog.Default].
	Logger *slog.Logger
}

// Errors for [Config.Authenticate] to return or wrap.
var (
	// ErrForbidden refuses a route to a caller who is known. It is a 403.
	ErrForbidden = errors.New("forbidden")
	// ErrUnavailable says that the caller could not be checked, as when a database
	// is down. It is a 503, which signs nobody out, and its text goes only to the log.
	ErrUnavailable = errors.New("authentication is unavailable")
)

// A Handler serves the API and the console.
type Handler struct {
	config   Config
	mux      *http.ServeMux
	origins  *origins
	rates    rates
	streams  streams
	creating sessionLocks
	retries  retries
	paging   *semaphore.Weighted

	// heartbeat is the time between a stream's checks of its caller and its client.
	heartbeat time.Duration
	// writeTimeout is how long a client may take to accept one write.
	writeTimeout time.Duration

	draining   atomic.Bool
	drained    context.Context
	endStreams context.CancelFunc
}

// New checks a configuration and returns its handler. It starts nothing: to take
// up unfinished turns, run [host.Host.Recover].
func New(c Config) (*Handler, error) {
	switch {
	case c.Host == nil || c.Authenticate == nil:
		return nil, errors.New("server: Config needs a Host and an Authenticate function")
	case c.MaxBody < 0 || c.MaxRate < 0 || c.MaxStreams < 0:
		return nil, errors.New("server: a limit cannot be negative")
	}
	c.MaxBody, c.MaxRate, c.MaxStreams = cmp.Or(c.MaxBody, 32<<20), cmp.Or(c.MaxRate, 6000), cmp.Or(c.MaxStreams, 2048)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	origins, err := newOrigins(c.Origins)
	if err != nil {
		return nil, fmt.Errorf("server: %w", err)
	}
	h := &Handler{config: c, origins: origins, paging: semaphore.NewWeighted(maxPaging), heartbeat: 5 * time.Second, writeTimeout: 30 * time.Second}
	h.drained, h.endStreams = context.WithCancel(context.Background())
	h.retries.secret = rand.Text()
	h.mux = h.newMux()
	return h, nil
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	if !h.origins.preflight(w, r) {
		h.mux.ServeHTTP(deadlineWriter{w, h.writeTimeout}, r)
	}
}

// Drain makes /healthz fail, calls [host.Host.Drain], and then ends every stream.
// Call it before [http.Server.Shutdown], which would wait for them for ever.
func (h *Handler) Drain(ctx context.Context) error {
	h.draining.Store(true)
	defer h.endStreams()
	return h.config.Host.Drain(ctx)
}
