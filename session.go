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
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/jsonx"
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
	held   *Claim

	// These are set in a child.
	parent string
	call   *activeCall // that made the handle
	sends  *sendCounter
	forced bool // the parent was taken by force, so its old driver may hold the child too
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
	if caller.Tenant != s.key.Tenant {
		as.held = nil
	}
	as.caller, as.key.Tenant = caller, caller.Tenant
	as.caller.Metadata = maps.Clone(caller.Metadata)
	if as.err == nil {
		as.err = caller.validate()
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
	in.Key = cmp.Or(in.Key, s.sends.nextKey())
	return s.run(ctx, sendRequest(in))
}

func sendRequest(in Input) request {
	return request{start: runStart{Key: in.Key, Digest: in.digest()}, input: &in}
}

// Resume goes on with the last turn after a crash, an interrupt, a failure or an
// approval, with the agent's present instructions and tools. It yields as Send
// does. A turn that has succeeded only repeats its outcome.
func (s *Session) Resume(ctx context.Context, options ...Option) iter.Seq2[Event, error] {
	return s.run(ctx, resumeRequest(keyOf(options)))
}

func resumeRequest(key string) request {
	req := request{start: runStart{Resumed: true}}
	if key != "" {
		req.start.Key, req.start.Digest = key, digest("resume")
	}
	return req
}

// An Option qualifies a write to a session.
type Option struct{ key string }

// WithKey makes a write idempotent, as [Input.Key] does a prompt: repeated under the same
// key, it happens once. A session's keys are one set, so any other write under that key
// is [ErrMismatch]. An empty key is none.
func WithKey(key string) Option { return Option{key} }

func keyOf(options []Option) (key string) {
	for _, o := range options {
		key = cmp.Or(o.key, key)
	}
	return key
}

// ResumeWith is [Session.Resume] with a check in the place of any that the turn had.
// A turn that has succeeded is checked too, and goes on if the check fails.
func (s *Session) ResumeWith(ctx context.Context, check Check) iter.Seq2[Event, error] {
	return s.run(ctx, request{start: runStart{Resumed: true, Check: &check}})
}

// LastTurn says how the session's latest turn stands. It reads the log and claims nothing.
func (s *Session) LastTurn(ctx context.Context) (Turn, error) {
	j, err := s.readExisting(ctx)
	if err != nil {
		return Turn{}, err
	}
	if j.state.turn.id == "" {
		closed := j.state.previous.seenBy(s.agent)
		closed.Closed, closed.Due = closed.ID != "", false
		return closed, nil
	}
	return j.state.describeTurn(time.Now()).seenBy(s.agent), nil
}

// CallTool starts a turn in which the host calls one tool, with no model. The call
// passes the same gate as a model's, so it can be blocked, wait for approval and
// be resumed. It yields as Send does. Its result is whole, and no model sees it.
// The turn succeeds once the call has a result: look at that for its status.
func (s *Session) CallTool(ctx context.Context, tool string, args json.RawMessage, options ...Option) iter.Seq2[Event, error] {
	return s.run(ctx, callRequest(cmp.Or(keyOf(options), s.sends.nextKey()), tool, args))
}

func callRequest(key, tool string, args json.RawMessage) request {
	if len(args) == 0 {
		args = json.RawMessage("{}")
	}
	req := request{call: &ToolCall{Name: tool, Args: args}}
	if key != "" {
		req.start = runStart{Key: key, Digest: digest(tool, string(jsonx.Canonical(args)))}
	}
	return req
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

// Hold keeps others from driving the session until release is called, so that a program can
// change the session together with something else, such as its files. Only the handle that
// it returns can send, notify or rewind meanwhile. It fails with [ErrBusy] during a run.
func (s *Session) Hold(ctx context.Context) (held *Session, release func(), _ error) {
	if _, err := s.Info(ctx); err != nil {
		return nil, nil, err
	}
	claim, err := s.store.Claim(ctx, s.key, false)
	if err != nil {
		return nil, nil, s.wrap(err)
	}
	held = new(*s)
	held.held = &Claim{Epoch: claim.Epoch, Release: func() {}}
	return held, claim.Release, nil
}

// Interrupt asks whichever process drives the session to stop, as if its context
// were cancelled. That takes about half a second at most, which Interrupt does not wait for.
func (s *Session) Interrupt(ctx context.Context) error {
	return s.post(ctx, Event{Type: EventInterruptRequested})
}

// Events yields the stored events whose Seq is above after.
func (s *Session) Events(ctx context.Context, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		last, more := s.yieldStored(ctx, after, yield)
		if more && last == 0 {
			yield(Event{}, s.wrap(ErrNotFound))
		}
	}
}

// Follow is [Session.Events] that goes on as events are stored, by any process,
// until ctx ends. It holds up no run, however slowly it is read.
func (s *Session) Follow(ctx context.Context, after int64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		last, more := s.yieldStored(ctx, after, yield)
		for more {
			if _, err := s.store.Follow(ctx, s.key, last); err != nil {
				yield(Event{}, s.wrap(err))
				return
			}
			last, more = s.yieldStored(ctx, last, yield)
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

func (c Caller) validate() error {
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

// Steer queues a message for the turn in progress, from any process. The model
// reads it before its next round, and the turn does not succeed until it has.
// With no turn in progress, Steer fails with [ErrIdle]: use [Session.Send].
func (s *Session) Steer(ctx context.Context, text string, options ...Option) error {
	j, err := s.readExisting(ctx)
	if err != nil {
		return err
	}
	hooks, err := s.hooksFor(ctx, j.state.turn.start.Caller.Role, j)
	if err != nil {
		return err
	}
	in := Input{Text: text, Key: keyOf(options)}
	sum, err := hooks.input(&in)
	if err != nil {
		return err
	}
	body := steering{Text: in.storedText()}
	if sum != "" {
		body.Key, body.Digest = in.Key, digest("steer", sum)
	}
	e := dataEvent(EventSteered, body)
	e.Text = body.Text
	for {
		t, earlier := &j.state.turn, j.state.withKey(body.Key, time.Now())
		switch {
		case earlier != nil && earlier.digest == body.Digest:
			return nil
		case earlier != nil:
			return s.wrap(keyMismatch(body.Key))
		case !t.unfinished() || t.call != nil:
			return s.wrap(ErrIdle)
		}
		e.Turn = t.id
		stored, err := j.appendIfCurrent(e)
		if stored || err != nil {
			return err
		}
	}
}

// Seed adds plain user and assistant messages to the history, as if they had
// been said, without calling the model. Only their Role and Text are read. The
// Input and Text hooks see them, and if one is blocked, none is stored.
func (s *Session) Seed(ctx context.Context, messages ...Message) error {
	hooks, err := s.hooksFor(ctx, s.caller.Role, nil)
	if err != nil {
		return err
	}
	events := make([]Event, len(messages))
	for i, m := range messages {
		if m.Role != RoleUser && m.Role != RoleAssistant || m.Text == "" || len(m.Text) > maxPromptSize {
			return invalidInput("message %d must be a user's or an assistant's, with from 1 byte to %d MiB of text", i, maxPromptSize>>20)
		}
		text, err := hooks.history(m.Role, m.Text)
		if err != nil {
			return err
		}
		events[i] = Event{Type: EventMessage, Message: &Message{Role: m.Role, Text: text}}
	}
	if len(events) == 0 {
		return nil
	}
	return s.addBetweenTurns(ctx, events...)
}

// Notify tells the model of something that the program did between turns, such as
// undoing its changes. It is stored as an [EventNotice], so it cannot be taken for the
// user's words. Like Seed, it passes the Input hooks, calls no model and ends an unfinished turn.
func (s *Session) Notify(ctx context.Context, text string) error {
	if text == "" || len(text) > maxPromptSize {
		return invalidInput("a notice must have from 1 byte to %d MiB of text", maxPromptSize>>20)
	}
	hooks, err := s.hooksFor(ctx, s.caller.Role, nil)
	if err != nil {
		return err
	}
	text, err = hooks.history(RoleUser, text)
	if err != nil {
		return err
	}
	return s.addBetweenTurns(ctx, noticeEvent(noticeProgram, text))
}

func (s *Session) addBetweenTurns(ctx context.Context, events ...Event) error {
	j, err := s.claim(ctx, false)
	if err != nil {
		return err
	}
	defer j.close()
	const why = "the conversation went on without it"
	if _, err := j.closeOpenCalls(why); err != nil {
		return err
	}
	return j.append(append(j.state.closeTurn(why), events...)...)
}

// Reset makes the model forget the session so far. The log keeps everything.
// Open calls are closed without running, and no approval outlives the reset.
func (s *Session) Reset(ctx context.Context) error {
	j, err := s.claim(ctx, false)
	if err != nil {
		return err
	}
	defer j.close()
	if j.state.seq == 0 {
		return nil
	}
	return j.append(append(j.state.closeTurn("the session was reset"), Event{Type: EventReset})...)
}
