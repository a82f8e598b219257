package provider

import (
	"context"
	"errors"
	"io"
	"time"
)

const (
	maxResponse = 256 << 20
	// trailerTimeout is the wait for what follows a whole reply, such as its usage.
	trailerTimeout = 5 * time.Second
	// drainTimeout is the wait for the end of a body, which frees its connection.
	drainTimeout = 100 * time.Millisecond
)

var (
	errSilent           = errors.New("the server is silent")
	errResponseTooLarge = errors.New("the response is larger than 256 MiB")
)

// A watchdog reads a response body, and cancels its request when the server is
// silent for too long. Time that the caller spends between reads does not count.
type watchdog struct {
	body       io.Reader
	timeout    time.Duration
	timer      *time.Timer
	cancel     context.CancelCauseFunc
	pacer      pacer
	size, last int
	err        error
}

// watch returns the context for a request, and starts the wait for its headers.
func watch(ctx context.Context, timeout time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &watchdog{timeout: timeout, cancel: cancel, timer: time.AfterFunc(timeout, func() { cancel(errSilent) })}
}

func (w *watchdog) Read(p []byte) (n int, err error) {
	if w.err != nil {
		return 0, w.err
	}
	w.pacer.pause(w.last)
	w.timer.Reset(w.timeout)
	n, w.err = w.body.Read(p)
	w.timer.Stop()
	w.last = n
	w.size += n
	if w.size > maxResponse {
		w.err = errResponseTooLarge
	}
	return n, w.err
}

// drain reads to the end of the body, so that the connection can be used again.
func (w *watchdog) drain() {
	if w.err == nil {
		w.timer.Reset(drainTimeout)
		_, _ = io.Copy(io.Discard, w.body)
	}
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}
