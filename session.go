package belay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"strings"
	"sync/atomic"
	"unicode"
	"unicode/utf8"
)

// A Session is a handle on one conversation. It holds nothing that is not in
// the store, so any process can make another with [Agent.Session].
//
// One sender drives a session at a time, and others get [ErrBusy]. Reading,
// settling and interrupting work at any time.
type Session struct {
	agent  *Agent
	store  Store
	key    SessionKey
	caller Caller
	err    error // why the handle is of no use

	// These are set in a child.
	parent string
	sends  *atomic.Int64
}

// Session returns the session with an id, which is made by the first thing sent
// to it. An id is one line of from 1 to 256 bytes.
func (a *Agent) Session(id string) *Session {
	s := &Session{agent: a, store: a.config().Store, key: SessionKey{ID: id}, err: checkLabel("a session's id", id)}
	if id == "" {
		s.err = invalidInput("a session's id is empty: name one, or use Agent.Scratch for a session that is not kept")
	}
	return s
}

// Scratch returns a new session that is in no store, and lasts as long as its handle.
func (a *Agent) Scratch() *Session {
	return &Session{agent: a, store: NewMemoryStore(), key: SessionKey{ID: newID(12)}}
}

// As returns the session of the same id in the caller's tenant, with new turns
// running for that caller.
func (s *Session) As(caller Caller) *Session {
	as := *s
	as.caller, as.key.Tenant = caller, caller.Tenant
	as.caller.Metadata = maps.Clone(caller.Metadata)
	if as.err == nil {
		as.err = caller.check()
	}
	return &as
}

// sibling returns the handle on another session of the same store and caller.
func (s *Session) sibling(id string) *Session {
	return &Session{agent: s.agent, store: s.store, caller: s.caller, key: SessionKey{s.key.Tenant, id}, err: checkLabel("a session's id", id)}
}

// ID returns the session's id.
func (s *Session) ID() string { return s.key.ID }

// Send starts a turn and yields its events as they happen, up to an
// [EventRunFinished]. If the run failed or was interrupted, an [*Error] follows
// that. An error alone means that nothing was started.
//
// Cancelling ctx or leaving the loop stops the model and the tools, and leaves a
// turn that can be resumed. Sending while a turn is unfinished closes its calls
// without running them, unless one waits for approval: that is [ErrWaiting].
func (s *Session) Send(ctx context.Context, in Input) iter.Seq2[Event, error] {
	in.Key = cmp.Or(in.Key, s.nextKey())
	start := runStart{Key: in.Key, Digest: in.digest()}
	return s.drive(ctx, start, func(ctx context.Context, r *run) error { return r.beginTurn(ctx, start, in) })
}

// Resume goes on with the last turn after a crash, an interrupt, a failure or an
// approval, with the agent's present instructions and tools. It yields as Send
// does. A turn that has succeeded only repeats its outcome.
func (s *Session) Resume(ctx context.Context) iter.Seq2[Event, error] {
	return s.drive(ctx, runStart{Resumed: true}, func(_ context.Context, r *run) error { return r.resumeTurn() })
}

// CallTool starts a turn in which the host calls one tool, with no model. The call
// passes the same gate as a model's, so it can be blocked, wait for approval and
// be resumed. It yields as Send does. Its result is whole, and no model sees it.
// The turn succeeds once the call has a result: look at that for its status.
func (s *Session) CallTool(ctx context.Context, tool string, args json.RawMessage) iter.Seq2[Event, error] {
	key := s.nextKey()
	return s.drive(ctx, runStart{}, func(_ context.Context, r *run) error { return r.beginCall(key, tool, args) })
}

// nextKey numbers what a child is sent, so that sending it again repeats nothing.
func (s *Session) nextKey() string {
	if s.sends == nil {
		return ""
	}
	return fmt.Sprint("send-", s.sends.Add(1))
}

// Run is [Finish] of [Session.Send].
func (s *Session) Run(ctx context.Context, in Input) (Outcome, error) { return Finish(s.Send(ctx, in)) }

// Finish drains a run's events and returns its outcome. The error is nil only
// after a success. A run that waits for approval gives [ErrWaiting].
func Finish(events iter.Seq2[Event, error]) (Outcome, error) {
	var last Event
	var outcome Outcome
	for e, err := range events {
		if err != nil {
			return outcome, err
		}
		if e.Outcome != nil {
			last, outcome = e, *e.Outcome
		}
	}
	if outcome.Status == RunWaiting {
		return outcome, &waitingError{last.Session, outcome.Waiting}
	}
	return outcome, nil
}

// Interrupt asks whichever process drives the session to stop, as if its context
// were cancelled. That takes about half a second at most, which Interrupt does not wait for.
func (s *Session) Interrupt(ctx context.Context) error {
	return s.post(ctx, Event{Type: EventInterruptRequested})
}

// Events yields the stored events whose Seq is above after.
func (s *Session) Events(ctx context.Context, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if last, more := s.yieldStored(ctx, after, yield); more && last == 0 {
			yield(Event{}, s.wrap(ErrNotFound))
		}
	}
}

// Follow is [Session.Events] that goes on as events are stored, by any process,
// until ctx ends. It holds up no run, however slowly it is read.
func (s *Session) Follow(ctx context.Context, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for last, more := s.yieldStored(ctx, after, yield); more; last, more = s.yieldStored(ctx, last, yield) {
			if _, err := s.store.Follow(ctx, s.key, last); err != nil {
				yield(Event{}, s.wrap(err))
				return
			}
		}
	}
}

func (s *Session) yieldStored(ctx context.Context, after int64, yield func(Event, error) bool) (last int64, more bool) {
	if s.err != nil {
		yield(Event{}, s.err)
		return after, false
	}
	for record, err := range s.store.Read(ctx, s.key, after) {
		var e Event
		if err == nil {
			e, err = decodeRecord(s.key, record)
		}
		if !yield(e, err) || err != nil {
			return after, false
		}
		after = record.Seq
	}
	return after, true
}

// Open opens one of the session's artifacts or attachments by its hash.
func (s *Session) Open(ctx context.Context, sha256 string) (io.ReadSeekCloser, error) {
	if s.err != nil {
		return nil, s.err
	}
	blob, err := s.store.OpenBlob(ctx, s.key, sha256)
	if err != nil {
		return nil, s.wrap(fmt.Errorf("blob %q: %w", sha256, err))
	}
	return blob, nil
}

func (s *Session) wrap(err error) error { return fmt.Errorf("session %q: %w", s.key.ID, err) }

func checkLabel(what, label string) error {
	if len(label) > maxLabelSize || !utf8.ValidString(label) || strings.ContainsFunc(label, unicode.IsControl) {
		return invalidInput("%s must be one line of text, of at most %d bytes", what, maxLabelSize)
	}
	return nil
}

const maxMetadataSize = 1 << 20

func (c Caller) check() error {
	size := 0
	for name, value := range c.Metadata {
		size += len(name) + len(value)
	}
	if size > maxMetadataSize {
		return invalidInput("a caller's metadata can have at most %d KiB", maxMetadataSize>>10)
	}
	for _, label := range []string{c.Tenant, c.User, c.Role} {
		if err := checkLabel("a tenant, user or role", label); err != nil {
			return err
		}
	}
	return nil
}
