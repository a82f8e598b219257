package server

import (
	"context"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
)

// bodyTimeout is how long a client may take to send a request's body.
const bodyTimeout = 2 * time.Minute

// An exchange is one request and its response.
type exchange struct {
	*Handler
	w      http.ResponseWriter
	r      *http.Request
	ctx    context.Context
	kind   routeKind
	caller belay.Caller
	body   []byte
	key    string // the idempotency key
}

func (x *exchange) id() string { return x.r.PathValue("id") }

// session returns a handle in the caller's tenant.
func (x *exchange) session(id string) (*belay.Session, error) {
	return x.config.Host.Session(x.ctx, x.caller, id)
}

// awaitBody sets the time that is left for the body, or lifts the limit.
func (x *exchange) awaitBody(d time.Duration) {
	var deadline time.Time
	if d > 0 {
		deadline = time.Now().Add(d)
	}
	_ = http.NewResponseController(x.w).SetReadDeadline(deadline) // a user's middleware may hide it
}

func (x *exchange) reply(status int, body any) error {
	data, err := jsonx.Marshal(body)
	if err == nil {
		x.replyJSON(status, data)
	}
	return err
}

func (x *exchange) replyJSON(status int, data []byte) {
	x.w.Header().Set("Content-Type", "application/json")
	x.w.WriteHeader(status)
	if len(data) <= maxUnsent {
		_, _ = x.w.Write(append(data, '\n')) // if the client has gone, there is nobody to tell
		return
	}
	out := &spool{w: x.w, failed: func(error) {}}
	out.write(data, []byte("\n"))
	out.wait()
}

// done answers a request that has no result.
func (x *exchange) done(err error) error {
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// A deadlineWriter gives up on a client that has stopped reading. A deadline
// for the whole response would also cut off streams and long downloads.
type deadlineWriter struct {
	http.ResponseWriter
	writeTimeout time.Duration
}

func (w deadlineWriter) Write(data []byte) (written int, err error) {
	const piece = 64 << 10
	for written < len(data) && err == nil {
		_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.writeTimeout))
		var n int
		n, err = w.ResponseWriter.Write(data[written:min(written+piece, len(data))])
		written += n
	}
	return written, err
}

func (w deadlineWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
