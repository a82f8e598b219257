package belay

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"
)

// state is a session's log, folded. Only apply changes it, so a session that is
// read back after a crash is in the very state that its driver was in.
type state struct {
	seq     int64
	owner   string // the first turn's user
	parent  string // of a child
	titled  bool
	setup   setup
	history history
	turn    turn
	round   round

	callIDs map[string]bool      // every one so far
	full    map[string]Artifact  // the whole texts of cut results, by call id
	allowed map[string]bool      // tools that were approved for the rest of the session
	keyed   map[string]*turnOver // how each turn with a key last ended
	emitted map[EventType][]Event

	window   int   // the limit that a provider stated
	gauge    gauge // what the provider last counted
	redacted bool  // the history's thinking was signed over a prompt that is not stored
}

// A turn is the work on one input, over all of its runs.
type turn struct {
	id    string
	start runStart
	after int64 // the sequence number before its first event
	// direct is set where the host asked for a call, and no model takes part.
	direct   bool
	result   *Event // of that call
	answer   *string
	answerer *callState // whose result the answer is, if it is not a model's text
	end      *Event     // the run_finished, until the turn is resumed

	detached, queued bool // as its latest run was
	settled          bool // a call was, since the end
	stopAsked        bool // and no run has ended on that yet
	fruitless        int  // automatic resumes since the turn last got further

	prompted bool
	steering []string // queued
	model    string   // that wrote the last message
	usage    Usage
	rounds   int
	notices  map[noticeKind]int
	warned   bool
	guard    guard
	failures failures
	attempt  attemptState
	// unsummarised counts the messages that a compaction in progress has yet to take.
	unsummarised int
}

// attemptState describes the attempt in progress.
type attemptState struct {
	failed    int // earlier attempts of the turn
	streak    int // those of them since a model call last succeeded
	overflows int // since the model last replied
	tools     int
	compacted bool
	// fault is why the last attempt failed, until it has been dealt with.
	fault   ErrorCode
	retryAt time.Time
}

var errOutOfPlace = errors.New("it does not follow from the events before it")

func newState() *state {
	return &state{
		callIDs: map[string]bool{}, full: map[string]Artifact{}, allowed: map[string]bool{},
		keyed: map[string]*turnOver{}, emitted: map[EventType][]Event{},
	}
}

func (s *state) apply(e Event) error {
	s.seq = e.Seq
	if e.Usage != nil {
		s.turn.usage.Add(*e.Usage)
	}
	switch e.Type {
	case EventMessage, EventToolResult, EventCompacted, EventChildUsage, EventRunFinished:
		s.turn.fruitless = 0
	}
	if err := s.fold(e); err != nil {
		return damaged(e, err)
	}
	return nil
}

func (s *state) fold(e Event) error {
	switch e.Type {
	case EventRunStarted:
		return withBody(e, func(start runStart) error { s.startRun(e.Turn, start); return nil })
	case EventConfigured:
		return withBody(e, s.configure)
	case EventMessage:
		return s.addMessage(e)
	case EventNotice:
		return withBody(e, s.addNotice)
	case EventSteered:
		if e.Text != "" {
			s.turn.steering = append(s.turn.steering, e.Text)
		}
	case EventWarning:
		s.turn.warned = true
	case EventCallRequested:
		s.turn.direct = true
		s.openRound([]ToolCall{*e.Call})
	case EventToolStarted:
		return withBody(e, s.round.start)
	case EventToolResult:
		if s.turn.direct {
			s.turn.result = &e
		}
		return s.addResult(e.Call.ID, e.Result)
	case EventApprovalRequested:
		s.round.request(*e.Approval)
	case EventInterruptRequested:
		s.turn.stopAsked = s.turn.unfinished() || s.turn.settled
	case EventApprovalSettled:
		s.turn.settled = s.turn.end != nil
		if asked := s.round.settle(*e.Decision); asked != nil && asked.Child == "" && e.Decision.Approved && e.Decision.Always {
			s.allowed[asked.Tool] = true
		}
	case EventAttemptFailed:
		s.failAttempt(e)
	case EventCompacted:
		return withBody(e, s.compact)
	case EventHistoryRepaired:
		s.history.flatten()
		s.turn.attempt.fault = ""
	case EventRunFinished:
		s.turn.settled, s.turn.stopAsked = false, false
		if s.turn.end = &e; s.turn.start.Key != "" {
			s.keyed[s.turn.start.Key] = s.turn.over(&e)
		}
	case EventForked:
		clear(s.keyed)
		s.parent, s.turn.start.Key = "", ""
	case EventReset:
		s.history, s.turn, s.round, s.gauge, s.window = history{}, turn{}, round{}, gauge{}, 0
		clear(s.allowed)
		clear(s.emitted)
	default:
		if e.Type.isTools() {
			s.emitted[e.Type] = append(s.emitted[e.Type], e)
		}
	}
	return nil
}

func withBody[Body any](e Event, f func(Body) error) error {
	var body Body
	if err := json.Unmarshal(e.Data, &body); err != nil {
		return err
	}
	return f(body)
}

func (s *state) startRun(id string, start runStart) {
	if s.redacted {
		s.history.dropThinking()
	}
	s.redacted = start.Redacted
	if !start.Resumed {
		s.replaceTurn(turn{id: id, start: start, after: s.seq - 1, detached: start.Detached, queued: start.Queued})
		s.owner, s.parent = cmp.Or(s.owner, start.Caller.User), start.Parent
		return
	}
	// Each run has all of its attempts, and whoever resumes a turn that has failed
	// wants it tried afresh.
	t := &s.turn
	t.attempt.streak = 0
	if t.end != nil && t.end.Outcome.Status == RunFailed {
		t.guard, t.attempt.overflows = guard{}, 0
		delete(t.notices, noticeLoop)
		delete(t.notices, noticeSchema)
	}
	t.end, t.settled, t.detached, t.queued = nil, false, start.Detached, start.Queued
	t.stopAsked = t.stopAsked && start.Automatic
	if t.fruitless++; !start.Automatic {
		t.fruitless = 0
	}
}

// replaceTurn loses no steering that the last turn did not get to.
func (s *state) replaceTurn(next turn) {
	t := &s.turn
	if t.start.Key != "" && t.unfinished() {
		s.keyed[t.start.Key] = t.over(new(s.abandoned("a later turn took its place")))
	}
	for _, text := range t.steering {
		s.history.add(Message{Role: RoleUser, Text: text}, plainEntry)
	}
	s.history.retireTask()
	s.turn = next
}

func (s *state) configure(next setup) error {
	if next.Digest != s.setup.Digest {
		s.history.dropThinking()
	}
	if !next.sameModel(s.setup) {
		s.window, s.gauge = 0, gauge{}
	}
	s.setup = next
	return nil
}

func (s *state) addMessage(e Event) error {
	m, t := *e.Message, &s.turn
	if s.round.open() || len(m.ToolOutputs) > 0 || m.Role != RoleUser && m.Role != RoleAssistant {
		return errOutOfPlace
	}
	s.titled = s.titled || m.Role == RoleUser && title(m.Text) != ""
	switch {
	case e.Turn == "": // seeded, which leaves no turn to resume
		s.replaceTurn(turn{})
		s.history.add(m, plainEntry)
	case m.Role == RoleUser && !t.prompted:
		t.prompted, m.Text = true, t.start.prompt(m.Text)
		s.history.add(m, taskEntry)
	case m.Role == RoleUser:
		t.steering, t.answer = t.steering[min(1, len(t.steering)):], nil
		s.history.add(m, plainEntry)
	default:
		sent := s.history.bytes
		s.history.add(m, plainEntry)
		if e.Usage != nil {
			s.gauge = gauge{usage: *e.Usage, sent: sent, counted: s.history.bytes}
		}
		t.model, t.attempt.streak, t.attempt.overflows, t.attempt.fault = m.Model, 0, 0, ""
		if len(m.ToolCalls) == 0 {
			t.answer, t.answerer = &m.Text, nil
		}
		s.openRound(m.ToolCalls)
	}
	return nil
}

func (s *state) addNotice(n notice) error {
	if s.round.open() {
		return errOutOfPlace
	}
	if s.turn.notices == nil {
		s.turn.notices = map[noticeKind]int{}
	}
	s.turn.notices[n.Kind]++
	s.turn.answer = nil
	s.history.add(Message{Role: RoleUser, Text: "[Notice from the runtime] " + n.Text}, plainEntry)
	return nil
}

func (s *state) openRound(calls []ToolCall) {
	s.round = round{}
	for _, c := range calls {
		s.callIDs[c.ID] = true
		s.round.calls = append(s.round.calls, &callState{ToolCall: c})
	}
}

func (s *state) addResult(id string, result *Result) error {
	c, t := s.round.call(id), &s.turn
	if c == nil || c.result != nil {
		return errOutOfPlace
	}
	c.result = result
	if result.Full != nil {
		s.full[id] = *result.Full
	}
	t.attempt.tools++
	t.failures.observe(c)
	if t.answer == nil && (t.direct || c.intent != nil && c.intent.Final && result.Code == CodeOK) {
		t.answer, t.answerer = &result.Text, c
	}
	if !s.round.open() && !t.direct {
		t.rounds++
		t.guard.observe(s.round.calls)
		s.history.add(s.round.message(), plainEntry)
		for _, c := range s.round.calls {
			if c.result.Keep {
				s.history.keep(c.result.Text)
			}
		}
	}
	return nil
}

func (s *state) failAttempt(e Event) {
	before := s.turn.attempt
	s.turn.attempt = attemptState{failed: before.failed + 1, streak: before.streak + 1, overflows: before.overflows}
	now := &s.turn.attempt
	if e.Attempt.Status == AttemptRetry {
		now.fault = e.Attempt.ErrorCode
		now.retryAt = e.Time.Add(time.Duration(e.Attempt.RetryInMS) * time.Millisecond)
	}
	if e.Attempt.ErrorCode == ContextOverflow {
		now.overflows++
		s.window = cmp.Or(e.Attempt.ContextWindow, s.window)
	}
}

func (s *state) compact(c compaction) error {
	entries := s.history.entries
	if c.Dropped < 1 || c.Remaining < 0 || s.round.open() ||
		!startsRound(entries, c.Dropped) || !startsRound(entries, c.Dropped+c.Remaining) {
		return errOutOfPlace
	}
	s.history.compact(c.Dropped, summaryPreface+c.Text)
	s.gauge.counted = 0
	s.turn.unsummarised = c.Remaining
	s.turn.attempt.compacted = true
	if c.Usage != nil {
		s.turn.attempt.streak, s.turn.attempt.fault = 0, ""
	}
	return nil
}
