package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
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

func (x *exchange) readBody() ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(x.r.Body, x.config.MaxBody+1))
	switch {
	case err != nil:
		return nil, invalid("the body could not be read: %v", err)
	case int64(len(data)) > x.config.MaxBody:
		return nil, x.tooLarge()
	}
	x.awaitBody(0)
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

// takeBody returns the body once, so that a long response does not keep it in memory.
func (x *exchange) takeBody() []byte {
	body := x.body
	x.body = nil
	return body
}

func (x *exchange) tooLarge() error {
	x.w.Header().Set("Connection", "close") // rather than wait for the rest
	return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over the limit of %d bytes", x.config.MaxBody)
}

// decode reads the body into a struct. No body is an empty object. A field that
// the struct lacks is refused, since it is more likely a slip than meant to do nothing.
func (x *exchange) decode(into any) error {
	data := x.takeBody()
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(into); err != nil {
		return badJSON(err)
	}
	if len(bytes.TrimSpace(data[dec.InputOffset():])) > 0 {
		return invalid("the body has more after its JSON object")
	}
	return nil
}

// badJSON says what is wrong in the terms of the API, not those of its structs.
func badJSON(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case !ok:
		return invalid("the body is not the JSON that /openapi.json describes: %s", clip.Line(strings.TrimPrefix(err.Error(), "json: "), 200))
	case wrong.Field == "":
		return invalid("the body must be a JSON object")
	case wrong.Type == reflect.TypeFor[[]byte]():
		return invalid("%s must be a string of base64", wrong.Field)
	}
	return invalid("%s cannot be a JSON %s: see /openapi.json", wrong.Field, clip.Line(wrong.Value, 40))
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
	_, _ = x.w.Write(data) // if the client has gone, there is nobody to tell
	_, _ = io.WriteString(x.w, "\n")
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
