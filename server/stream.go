package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/text/clip"
)

const eventStream = "text/event-stream"

// A stream is a response that follows a session. It ends when its client goes
// away or stops reading, its caller is no longer admitted, or the server drains.
type stream struct {
	x      *exchange
	ctx    context.Context
	end    context.CancelCauseFunc
	detach func() bool
	// sse is false where the response is one object, at the end.
	sse bool
	// paced is set where the log can be any length ahead of the client.
	paced bool
	out   spool

	mu    sync.Mutex // the heartbeat writes too
	begun bool       // the status has been sent
}

func (x *exchange) openStream(sse bool) (*stream, error) {
	if err := x.streams.enter(x.caller.Tenant, x.config.MaxStreams); err != nil {
		return nil, err
	}
	s := &stream{x: x, sse: sse}
	s.ctx, s.end = context.WithCancelCause(x.ctx)
	s.out.w, s.out.failed = x.w, func(err error) { s.end(fmt.Errorf("writing a stream: %w", err)) }
	s.detach = context.AfterFunc(x.drained, func() { s.end(host.ErrDraining) })
	return s, nil
}

func (s *stream) close() {
	s.out.wait()
	s.detach()
	s.end(nil)
	s.x.streams.leave(s.x.caller.Tenant)
}

// follow yields a session's events, and at last the error that ended the stream.
// The heartbeat runs only meanwhile, so afterwards nothing else writes to the response.
func (s *stream) follow(id string, after int64) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		defer s.startHeartbeat(id)()
		x := s.x
		for behind := true; behind; {
			behind = false
			for e, err := range x.config.Host.Follow(s.ctx, x.caller, id, after) {
				if s.ctx.Err() != nil {
					break
				}
				if !yieldInPieces(e, err, yield) || err != nil {
					return
				}
				after = max(after, e.Seq)
				behind = e.Seq > 0 && s.isBehind()
				if behind {
					break // and let go of the events that were read ahead
				}
			}
			if behind {
				s.out.wait()
				if err := s.readmit(id); err != nil { // the id may have passed to another user meanwhile
					s.end(err)
				}
			}
		}
		cause := context.Cause(s.ctx)
		if cause == nil || errors.Is(cause, host.ErrDraining) {
			// A run that ended during the drain still has its end delivered.
			session, err := x.session(id)
			if err != nil {
				yield(belay.Event{}, err)
				return
			}
			for e, err := range session.Events(x.ctx, after) {
				if !yield(e, err) || err != nil {
					return
				}
				if s.isBehind() {
					s.out.wait()
				}
			}
			cause = host.ErrDraining
		}
		yield(belay.Event{}, cause)
	}
}

func (s *stream) isBehind() bool { return s.paced && s.out.held() > maxPageBytes }

// yieldInPieces divides a long delta, whose text all followers share until each encodes it.
func yieldInPieces(e belay.Event, err error, yield func(belay.Event, error) bool) bool {
	const piece = 32 << 10
	for e.Seq == 0 && len(e.Text) > piece {
		head := e
		head.Text = cmp.Or(clip.Head(e.Text, piece), e.Text[:piece]) // which may not be UTF-8
		e.Text = e.Text[len(head.Text):]
		if !yield(head, nil) {
			return false
		}
	}
	return yield(e, err)
}

// startHeartbeat has the caller checked again from time to time, and keeps proxies
// from closing a quiet stream. It costs a timer, not a goroutine.
func (s *stream) startHeartbeat(id string) (stop func()) {
	var mu sync.Mutex // held through a beat, so that stop waits for one in progress
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(s.x.heartbeat, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		if err := s.readmit(id); err != nil {
			s.end(err)
			return
		}
		if s.sse {
			s.comment()
		}
		timer.Reset(s.x.heartbeat)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// readmit fails once the caller has lost its token, its grant or the session.
func (s *stream) readmit(id string) error {
	caller, err := s.x.authenticate()
	if err != nil {
		return err
	}
	// A store that is down for a moment ends no stream.
	if _, err := s.x.find(caller, id); errors.Is(err, belay.ErrNotFound) {
		return err
	}
	return nil
}

func (s *stream) comment() { s.write([]byte(":\n\n")) }

// send writes one message of JSON, with an id unless that is zero.
func (s *stream) send(id int64, data []byte) {
	head := []byte("data: ")
	if id > 0 {
		head = fmt.Appendf(nil, "id: %d\ndata: ", id)
	}
	// In JSON a line break can only be space between values, but here it would end the field.
	if bytes.ContainsAny(data, "\r\n") {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r"), []byte(" ")), []byte("\n"), []byte(" "))
	}
	s.write(head, data, []byte("\n\n"))
}

func (s *stream) write(frame ...[]byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.x.w
	if !s.begun {
		s.begun = true
		w.Header().Set("Content-Type", eventStream)
		w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
	}
	s.out.write(frame...)
}
