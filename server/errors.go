package server

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
)

// A refusal is an error as a client gets it.
type refusal struct {
	Code    string `json:"code"`
	Message string `json:"message"`

	status     int
	retryAfter time.Duration // zero if a retry would fail too
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "invalid_request", format, args...)
}

func notFound(format string, args ...any) *refusal {
	return refuse(http.StatusNotFound, "not_found", format, args...)
}

func (r *refusal) retryIn(d time.Duration) *refusal {
	r.retryAfter = d
	return r
}

// classify says what a client is told of an error. The cause of one that is the
// server's own goes only to the log: it may name paths and hosts.
func (x *exchange) classify(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	failure, typed := errors.AsType[*belay.Error](err)
	switch {
	case errors.Is(err, belay.ErrNotFound):
		return notFound("%v", err)
	case errors.Is(err, belay.ErrBusy):
		return refuse(http.StatusConflict, "busy", "%v: wait for the run, steer it or interrupt it", err)
	case errors.Is(err, belay.ErrWaiting):
		return refuse(http.StatusConflict, "waiting", "%v: settle the session's approvals, and its turn then goes on", belay.ErrWaiting)
	case errors.Is(err, belay.ErrSettled):
		return refuse(http.StatusConflict, "settled", "%v", err)
	case errors.Is(err, belay.ErrIdle):
		return refuse(http.StatusConflict, "idle", "%v", err)
	case errors.Is(err, belay.ErrMismatch):
		return refuse(http.StatusConflict, "key_reused", "%v: give a new request a new Idempotency-Key", err)
	case errors.Is(err, host.ErrFull):
		return refuse(http.StatusTooManyRequests, "too_many_runs", "%v", err).retryIn(time.Second)
	case errors.Is(err, host.ErrDraining):
		return refuse(http.StatusServiceUnavailable, "draining", "the server is shutting down").retryIn(time.Second)
	case typed && failure.Code == belay.InputInvalid:
		return invalid("%s", failure.Reason)
	case typed && failure.Code == belay.ContentFiltered:
		return refuse(http.StatusBadRequest, string(failure.Code), "%s", failure.Reason)
	case x.ctx.Err() == nil:
		x.config.Logger.Error("a request failed", "route", x.r.Pattern, "tenant", x.caller.Tenant, "error", err)
	}
	return refuse(http.StatusInternalServerError, "internal", "the server failed, and its log says why")
}

func (x *exchange) fail(err error) {
	r, header := x.classify(err), x.w.Header()
	if r.retryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(r.retryAfter.Seconds()))))
		if x.r.Header.Get(retryHeader) != "" {
			x.retries.refuse(x.caller)
		}
	} else if x.kind == openAI {
		// OpenAI's clients repeat a 409, 429 or 5xx unless told not to, and tools may have run.
		header.Set("X-Should-Retry", "false")
	}
	if r.status == http.StatusUnauthorized {
		header.Set("WWW-Authenticate", "Bearer")
	}
	_ = x.reply(r.status, x.errorBody(r)) // strings always encode
}

type errorBody struct {
	Error struct {
		*refusal
		*openAIError
	} `json:"error"`
}

// openAIError has the fields that OpenAI's errors have besides.
type openAIError struct {
	Type  string  `json:"type"`
	Param *string `json:"param"`
}

func (x *exchange) errorBody(r *refusal) (body errorBody) {
	body.Error.refusal = r
	if x.kind == openAI {
		body.Error.openAIError = &openAIError{Type: "invalid_request_error"}
		if r.status == http.StatusTooManyRequests {
			body.Error.Type = "rate_limit_error"
		} else if r.status >= 500 {
			body.Error.Type = "server_error"
		}
	}
	return body
}
