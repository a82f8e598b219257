package belay

// This file is the pure core: next decides what to do from the state, and apply
// folds an event into it. Neither has a context or does any I/O.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/belay/belay/internal/loopguard"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/textcall"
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

	previous turnRecord             // the last turn, once a seed or a reset has closed it
	keyed    map[string]*turnRecord // how each write with a key last ended
	callIDs  map[string]bool        // every one so far
	full     map[string]Artifact    // the whole texts of cut results, by call id
	allowed  map[string]bool        // tools that were approved for the rest of the session
	emitted  map[EventType][]Event

	situation    string     // as the history last has it
	statedWindow int        // the limit that an overflow showed
	count        tokenCount // what the provider last counted
	toolsTakenBy string     // the model that last replied, if the tools have not changed since
	redacted     bool       // the history's thinking was signed over a prompt that is not stored
}

// A turn is the work on one input, over all of its runs.
type turn struct {
	id    string
	start runStart
	owner identity
	// resume is the run_started of the latest resume.
	resume runStart
	after  int64 // the sequence number before its first event
	// call and result are set where the program asked for a call, and no model takes part.
	call   *ToolCall
	result *Event
	answer *string
	// answerCall is the call whose result is the answer, if that is not a model's text.
	answerCall *callState
	end        *Event // the run_finished, until the turn is resumed

	detached, queued bool // as its latest run was
	settled          bool // a call was settled after the end
	stopAsked        bool // an interrupt came, and no run has ended on it yet
	stalledResumes   int  // automatic resumes since the turn last made progress

	prompted bool
	steering []string // queued
	model    string   // that wrote the last message
	usage    Usage
	rounds   int
	notices  map[noticeKind]int
	guard    guard
	failures failures
	attempt  attemptState
	// checked is the check of the present answer, once it has a result.
	checked      *callState
	failedChecks []*callState
	// unsummarised counts the messages that a compaction in progress has yet to take.
	unsummarised int
}

// attemptState describes the attempt in progress.
type attemptState struct {
	failed    int // earlier attempts of the turn
	streak    int // failures in a row, in this run
	overflows int // since the model last replied
	tools     int
	compacted bool
	// fault is why the last attempt failed, until it has been dealt with.
	fault   ErrorCode
	retryAt time.Time
}

func newState() *state {
	return &state{
		callIDs: map[string]bool{}, full: map[string]Artifact{}, allowed: map[string]bool{},
		keyed: map[string]*turnRecord{}, emitted: map[EventType][]Event{},
	}
}

// The decision.

// conditions are all that the next step depends on, beside the log.
type conditions struct {
	*profile
	contextWindow int // as the model advertises it
	now           time.Time
	previous      step // of this run

	decodes      func(answer string) error // nil, or the caller's own test of an answer
	compactOnly  bool                      // the run is a [Session.Compact]
	updated      bool                      // the agent has a newer configuration than profile
	pausing      bool                      // the process wants to leave the turn to another
	stopped      *Error                    // why the run's context has ended
	parentBudget *Error                    // which budget of a parent run is spent
}

// A step is the one thing that a run does next.
type step struct {
	action        action
	events        []Event   // for doAppend and doFinish
	failure       *Error    // for doFail
	until         time.Time // for doSleep
	entries, room int       // for doSummarise
	decisions     int       // for doCallTools: how many approvals were settled before it
}

type action string

const (
	doAppend      action = "append"
	doCallModel   action = "call the model"
	doCallTools   action = "call tools"
	doCheck       action = "check"
	doSummarise   action = "summarise"
	doSleep       action = "sleep"
	doReconfigure action = "reconfigure"
	doFinish      action = "finish"
	doSuspend     action = "suspend" // stop with no outcome, for another process to go on
	doFail        action = "fail"
)

func appendStep(events ...Event) step { return step{action: doAppend, events: events} }

func noticeStep(kind noticeKind, text string) step { return appendStep(noticeEvent(kind, text)) }

func failStep(failure *Error) step { return step{action: doFail, failure: failure} }

func finishStep(outcome *Outcome, before ...Event) step {
	return step{action: doFinish, events: append(before, Event{Type: EventRunFinished, Outcome: outcome})}
}

// maxStalledResumes keeps a turn that crashes its process, or that the store refuses,
// from being taken up for ever.
const maxStalledResumes = 10

// next decides what a run does now. The cases are in order of precedence.
func (s *state) next(c conditions) step {
	t, open := &s.turn, s.round.open()
	// Open calls go through the gate once in each run, and again after each decision.
	justGated := open && (c.previous.action == doCallTools || c.previous.action == doCheck) && c.previous.decisions == s.round.decisions
	switch {
	case c.compactOnly:
		return s.nextToCompact(c)
	case t.checked != nil && t.checked.ran() && t.checked.result.Code != CodeOK:
		return noticeStep(noticeCheck, checkNotice(t.checked))
	case t.start.Check != nil && len(t.failedChecks) >= cmp.Or(t.start.Check.Tries, defaultCheckTries):
		last := t.failedChecks[len(t.failedChecks)-1]
		return failStep(errorf(ToolExecutionFailed, "the check has not passed (tries: %d): %s: %s", len(t.failedChecks), clip.Line(last.subject(), 300), last.describe()))
	case !open && len(t.steering) > 0:
		return appendStep(Event{Type: EventMessage, Message: &Message{Role: RoleUser, Text: t.steering[0]}})
	case !open && t.answer != nil:
		return s.nextAfterAnswer(c)
	case c.stopped != nil:
		return failStep(c.stopped)
	case justGated && len(s.round.waiting(c.now)) > 0:
		outcome := t.outcome(nil)
		outcome.Status, outcome.Waiting = RunWaiting, s.round.waiting(c.now)
		return finishStep(outcome)
	case c.pausing:
		return step{action: doSuspend}
	case t.stalledResumes > maxStalledResumes:
		return failStep(errorf(RuntimeUnknown,
			"the turn was taken up %d times and got no further: find the cause in the service's log, and then resume it", maxStalledResumes))
	case open && s.round.kind == checkRound:
		return step{action: doCheck, decisions: s.round.decisions}
	case open:
		return step{action: doCallTools, decisions: s.round.decisions}
	case c.updated:
		return step{action: doReconfigure}
	}
	return s.nextTowardsModel(c)
}

// nextTowardsModel calls the model, once that is worth doing and the request will fit.
func (s *state) nextTowardsModel(c conditions) step {
	t := &s.turn
	if failure := cmp.Or(t.guard.check(), c.config.Budget.check(t.usage), c.parentBudget); failure != nil {
		return failStep(failure)
	}
	switch {
	case c.now.Before(t.attempt.retryAt):
		return step{action: doSleep, until: t.attempt.retryAt}
	case t.guard.loops.Repeats() >= loopguard.WarnAt && t.notices[noticeLoop] == 0:
		return noticeStep(noticeLoop, "You keep making the same calls and getting the same results. "+
			"Try something different, or answer with what you have. If you repeat them further, the run will be stopped.")
	case t.rounds >= c.config.MaxRounds && t.notices[noticeRoundLimit] == 0:
		return noticeStep(noticeRoundLimit, "You have used all of your tool rounds. Call no more tools. "+
			"Answer now from what you know, and say what is left undone.")
	case t.attempt.fault == ToolReplayMismatch:
		return appendStep(Event{Type: EventHistoryRepaired})
	}
	w := window{s, c.overhead, c.contextWindow}
	if n := w.toSummarise(); n > 0 {
		return step{action: doSummarise, entries: n, room: w.room(t.attempt.overflows, 0)}
	}
	if n := s.history.toLeaveOut(c.config.MaxMessages); n > 0 {
		return appendStep(s.history.leaveOut(n, w.userBytes()).event())
	}
	return step{action: doCallModel}
}

// maxUnfinishedAnswers is how often a model can answer in words where a Final call is
// required, or write a call as text.
const maxUnfinishedAnswers = 3

// nextAfterAnswer ends the turn with its answer, or sends that back to the model.
func (s *state) nextAfterAnswer(c conditions) step {
	t := &s.turn
	outcome := t.outcome(nil)
	var misfit error
	outcome.Text, misfit = fitAnswer(*t.answer, t.start.Schema, c.decodes)
	fitsSchema := t.start.Schema != nil && misfit == nil
	switch {
	case t.answerCall != nil && misfit != nil:
		return failStep(errorf(ToolExecutionFailed, "the tool %s ended the turn with a result that is not the answer asked for (%s): make it return that, or do not make it Final",
			t.answerCall.Name, clip.Middle(misfit.Error(), 1000)))
	case t.answerCall != nil:
		outcome.CallID, outcome.Code = t.answerCall.ID, t.answerCall.result.Code
	case !fitsSchema && textcall.Is(*t.answer, c.tools.names()):
		return t.correctTextCall()
	case t.start.RequireFinal:
		return t.requireFinal(c)
	case misfit != nil:
		return t.repairAnswer(misfit, c.config.MaxAttempts)
	}
	switch {
	case t.call != nil:
		return finishStep(outcome)
	case t.start.Check != nil && (t.checked == nil || t.checked.result.Code != CodeOK):
		return s.nextToCheck(c)
	}
	return finishStep(outcome, Event{Type: EventAttemptSucceeded, Attempt: t.describeAttempt(AttemptSuccess, t.model)})
}

func (t *turn) correctTextCall() step {
	if times := t.notices[noticeTextCall] + 1; times >= maxUnfinishedAnswers {
		return failStep(errorf(ToolExecutionFailed,
			"the model wrote a tool call as text %d times in a row, so nothing ran: turn on the server's tool-call parser, or use a model that can call tools", times))
	}
	return noticeStep(noticeTextCall, "You wrote a tool call as text, so nothing ran. Make the call through the tool-calling interface, "+
		"or give your answer. To only show a call, put it in a code block after a sentence.")
}

func (t *turn) requireFinal(c conditions) step {
	final := strings.Join(c.tools.finalNames(), " or ")
	if t.rounds >= c.config.MaxRounds {
		return failStep(errorf(ToolLoopGuard, "the model used all of its rounds and did not call %s: raise the round limit, or ask for less", final))
	}
	if answers := t.notices[noticeFinal] + 1; answers >= maxUnfinishedAnswers {
		return failStep(errorf(ToolExecutionFailed, "the model answered %d times without calling %s: use a model that can call tools", answers, final))
	}
	return noticeStep(noticeFinal, "You are not done: words alone change nothing. Do what is left with the tools, and then call "+final+".")
}

func (t *turn) repairAnswer(misfit error, maxTries int) step {
	reason := clip.Middle(misfit.Error(), 1000)
	if tries := t.notices[noticeSchema] + 1; tries >= maxTries {
		return failStep(errorf(RuntimeUnknown, "the answer did not fit its schema in %d tries (%s): simplify the schema, or try another model", tries, reason))
	}
	return noticeStep(noticeSchema, "Your answer was not accepted: "+reason+". Answer again with JSON alone that fits the schema.")
}

// nextToCheck handles an answer whose check has not run.
func (s *state) nextToCheck(c conditions) step {
	t := &s.turn
	switch {
	case t.checked != nil: // it was refused, which is nothing that the model could fix
		result := t.checked.result
		return failStep(errorf(ToolExecutionFailed, "the check could not run (%s): %s", result.Code, clip.Line(result.Text, 1000)))
	case c.stopped != nil:
		return failStep(c.stopped)
	}
	id := fmt.Sprint("check_", s.seq+1)
	for s.callIDs[id] {
		id += "_"
	}
	return appendStep(callEvent(ToolCall{id, t.start.Check.Tool, t.start.Check.Args}, true))
}

// nextToCompact summarises everything but the last answer, and then finishes.
func (s *state) nextToCompact(c conditions) step {
	n := s.history.beforeAnswer()
	switch {
	case !s.history.gains(n):
		return step{action: doFinish}
	case c.stopped != nil:
		return failStep(c.stopped)
	case c.now.Before(s.turn.attempt.retryAt):
		return step{action: doSleep, until: s.turn.attempt.retryAt}
	}
	return step{action: doSummarise, entries: n, room: window{s, c.overhead, c.contextWindow}.roomForAll()}
}

// A plan is what a request comes to, given the log. The zero plan opens a new turn.
type plan struct {
	resume bool
	// existing, if set, is the turn that leaves the request nothing to start.
	existing *turnRecord
}

// plan decides how a run begins.
func (s *state) plan(req request, now time.Time) (plan, error) {
	t, start := &s.turn, req.start
	if s.seq == 0 && (start.Resumed || req.compact) {
		return plan{}, ErrNotFound
	}
	last, earlier := s.describeTurn(now), s.withKey(start.Key, now)
	switch {
	case earlier != nil && earlier.digest != start.Digest:
		return plan{}, keyMismatch(start.Key)
	case earlier != nil && (start.Key != t.start.Key || start.Detached):
		return plan{existing: earlier}, nil
	case earlier == nil && !start.Resumed && start.Detached && last.Due:
		return plan{}, ErrBusy
	case earlier == nil && !start.Resumed:
		return plan{}, nil
	}

	// The request is a resume, or the last turn's own input again. It runs only if that turn needs it.
	var needed bool
	succeeded := last.Status == RunSuccess
	switch {
	case start.Automatic && t.stopAsked: // any runner can end a turn, since that runs nothing
		needed = last.Due && !req.agent.namedOtherThan(t.owner)
	case start.Automatic:
		needed = last.Due && !req.runner.Queue && req.mayTake(t.owner)
	case start.Detached:
		needed = !succeeded && (!last.Due || !req.agent.owns(t.owner))
	default:
		needed = !succeeded || start.Check != nil || req.decodes != nil && req.decodes(last.Outcome.Text) != nil
	}
	if !needed {
		return plan{existing: last}, nil
	}
	return plan{resume: true}, nil
}

// The fold.

var errOutOfPlace = errors.New("it does not follow from the events before it")

func (s *state) apply(e Event) error {
	s.seq, s.history.seq = e.Seq, e.Seq
	if e.Usage != nil {
		s.turn.usage.Add(*e.Usage)
	}
	switch e.Type {
	case EventMessage, EventToolResult, EventCompacted, EventChildUsage, EventRunFinished:
		s.turn.stalledResumes = 0
	}
	if err := s.fold(e); err != nil {
		return damaged(e, err)
	}
	return nil
}

func (s *state) fold(e Event) error {
	t := &s.turn
	switch e.Type {
	case EventRunStarted:
		return withBody(e, func(start runStart) error { s.startRun(e, start); return nil })
	case EventConfigured:
		return withBody(e, s.configure)
	case EventMessage:
		return s.addMessage(e)
	case EventNotice:
		return withBody(e, func(n notice) error { return s.addNotice(e, n) })
	case EventSteered:
		return withBody(e, s.steer)
	case EventLeftOut:
		return withBody(e, s.leaveOut)
	case EventCallRequested:
		if t.prompted {
			s.openRound(checkRound, *e.Call)
		} else {
			t.call = e.Call
			s.openRound(directRound, *e.Call)
		}
	case EventToolStarted:
		return withBody(e, func(in intent) error { return s.round.start(in, e.Time) })
	case EventToolResult:
		return s.addResult(e)
	case EventApprovalRequested:
		s.round.request(*e.Approval)
	case EventApprovalSettled:
		t.settled = t.end != nil
		asked := s.round.decide(*e.Decision)
		if asked != nil && asked.Child == "" && e.Decision.Approved && e.Decision.Always {
			s.allowed[asked.Tool] = true
		}
	case EventInterruptRequested:
		t.stopAsked = t.unfinished() || t.settled
	case EventAttemptFailed:
		s.failAttempt(e)
	case EventCompacted:
		return withBody(e, s.compact)
	case EventHistoryRepaired:
		s.history.flatten()
		t.attempt.fault, s.count.counted = "", 0
	case EventRunFinished:
		t.end, t.settled, t.stopAsked, t.attempt.streak = new(e), false, false, 0
		if t.start.Key != "" {
			s.keyed[t.start.Key] = s.describeTurn(e.Time)
		}
		if t.resume.Key != "" {
			s.keyed[t.resume.Key] = s.describeTurn(e.Time)
			s.keyed[t.resume.Key].digest = t.resume.Digest
		}
	case EventForked:
		clear(s.keyed)
		s.parent, t.start.Key, t.resume.Key = "", "", ""
	case EventReset:
		s.replaceTurn(turn{}, e.Time)
		s.history, s.turn, s.round, s.count, s.statedWindow = history{}, turn{}, round{}, tokenCount{}, 0
		s.toolsTakenBy, s.situation = "", ""
		clear(s.allowed)
		clear(s.emitted)
	default:
		if e.Type.isEmitted() {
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

func (s *state) startRun(e Event, start runStart) {
	if s.redacted {
		s.count.counted = 0
		s.history.dropThinking()
	}
	s.redacted = start.Redacted
	if !start.Resumed {
		s.replaceTurn(turn{id: e.Turn, start: start, owner: start.Agent, after: s.seq - 1, detached: start.Detached, queued: start.Queued}, e.Time)
		s.owner, s.parent = cmp.Or(s.owner, start.Caller.User), start.Parent
		return
	}
	t := &s.turn
	t.owner = cmp.Or(start.Agent, t.owner)
	if !start.Automatic || t.end != nil { // or this run only goes on with the one that was asked for
		t.resume = start
	}
	t.attempt.streak = 0 // each run has all of its attempts
	// Whoever resumes a turn that has failed wants it tried afresh.
	if t.end != nil && t.end.Outcome.Status == RunFailed {
		t.guard, t.attempt.overflows, t.failedChecks = guard{}, 0, nil
		delete(t.notices, noticeLoop)
		delete(t.notices, noticeSchema)
		delete(t.notices, noticeFinal)
		delete(t.notices, noticeTextCall)
	}
	if start.Check != nil {
		t.start.Check, t.checked, t.failedChecks = start.Check, nil, nil
	}
	if t.checked != nil && !t.checked.ran() {
		t.checked = nil
	}
	t.end, t.settled, t.detached, t.queued = nil, false, start.Detached, start.Queued
	if start.Automatic {
		t.stalledResumes++
	} else {
		t.stopAsked, t.stalledResumes = false, 0
	}
}

// replaceTurn keeps any steering that the last turn did not get to.
func (s *state) replaceTurn(next turn, now time.Time) {
	t := &s.turn
	if t.unfinished() {
		t.end = new(t.abandon("a later turn took its place"))
		if t.start.Key != "" {
			s.keyed[t.start.Key] = s.describeTurn(now)
		}
	}
	if next.id == "" && t.id != "" {
		s.previous = *s.describeTurn(now)
	}
	for _, text := range t.steering {
		s.history.add(Message{Role: RoleUser, Text: text}, plainEntry)
		s.history.quote(s.seq, text)
	}
	s.history.retireTask()
	s.turn = next
}

func (s *state) steer(m steering) error {
	if m.Text != "" {
		s.turn.steering = append(s.turn.steering, m.Text)
	}
	if m.Key != "" {
		s.keyed[m.Key] = &turnRecord{digest: m.Digest}
	}
	return nil
}

func (s *state) configure(next setup) error {
	if next.Digest != s.setup.Digest {
		s.history.dropThinking()
		s.toolsTakenBy, s.count.counted = "", 0
		// A tool that was refused may have been mended.
		omitted := maps.Clone(s.history.omitted)
		maps.DeleteFunc(omitted, func(p part, _ bool) bool { return p.Tool != "" })
		s.history.omit(omitted)
	}
	if !next.sameModel(s.setup) {
		s.statedWindow, s.count = 0, tokenCount{}
		s.history.omit(nil)
	}
	s.setup = next
	return nil
}

func (s *state) leaveOut(o omission) error {
	s.history.omit(s.history.omitted.with(o.Parts, true))
	s.count.counted, s.turn.attempt.streak, s.turn.attempt.fault = 0, 0, ""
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
		s.replaceTurn(turn{}, e.Time)
		s.history.add(m, plainEntry)
	case m.Role == RoleUser && !t.prompted:
		t.prompted, m.Text = true, t.start.prompt(m.Text)
		s.history.add(m, taskEntry)
	case m.Role == RoleUser:
		t.steering, t.answer, t.checked = t.steering[min(1, len(t.steering)):], nil, nil
		s.history.add(m, plainEntry)
	default:
		sent := s.history.bytes
		s.history.add(m, plainEntry)
		if e.Usage != nil && !e.Usage.Estimated && e.Usage.Searches == 0 {
			s.count = tokenCount{
				usage: *e.Usage, sent: sent, counted: s.history.bytes, model: m.Model, messages: len(s.history.entries) - 1,
				reasoned: s.count.reasoned || m.Reasoning != "" || m.Opaque != nil,
			}
		}
		s.toolsTakenBy = m.Model
		t.model, t.attempt.streak, t.attempt.overflows, t.attempt.fault = m.Model, 0, 0, ""
		if len(m.ToolCalls) == 0 {
			t.answer, t.answerCall = &m.Text, nil
		} else {
			delete(t.notices, noticeTextCall) // the model can make calls after all
		}
		s.openRound(modelRound, m.ToolCalls...)
	}
	if m.Role == RoleUser {
		s.history.quote(s.seq, e.Message.Text)
	}
	return nil
}

func (s *state) addNotice(e Event, n notice) error {
	if s.round.open() {
		return errOutOfPlace
	}
	t := &s.turn
	if e.Turn == "" { // from Notify, which leaves no turn to resume
		s.replaceTurn(turn{}, e.Time)
	}
	if n.Kind == noticeSituation {
		s.situation = n.Text
	}
	if n.Kind == noticeCheck { // the model gets all of its rounds again, for the fix
		t.rounds, t.guard, t.notices = 0, guard{}, nil
	}
	if t.notices == nil {
		t.notices = map[noticeKind]int{}
	}
	t.notices[n.Kind]++
	t.answer, t.checked = nil, nil
	s.history.add(Message{Role: RoleUser, Text: noticePrefix + n.Text}, plainEntry)
	return nil
}

func (s *state) openRound(kind roundKind, calls ...ToolCall) {
	s.round = round{kind: kind, after: s.seq - 1}
	for _, c := range calls {
		s.callIDs[c.ID] = true
		s.round.calls = append(s.round.calls, &callState{ToolCall: c})
	}
}

func (s *state) addResult(e Event) error {
	c, t, result := s.round.call(e.Call.ID), &s.turn, e.Result
	if c == nil || c.result != nil {
		return errOutOfPlace
	}
	c.result, c.ended = result, e.Time
	if result.Full != nil {
		s.full[c.ID] = *result.Full
	}
	switch s.round.kind {
	case checkRound:
		t.checked = c
		if result.Code == CodeOK {
			t.failures.recoverAll()
		} else if c.ran() {
			t.failedChecks = append(t.failedChecks, c)
		}
	case directRound:
		t.failures.observe(c)
		t.result, t.answer, t.answerCall = new(e), &result.Text, c
	case modelRound:
		t.attempt.tools++
		t.failures.observe(c)
		if t.answer == nil && c.intent != nil && c.intent.Final && result.Code == CodeOK {
			t.answer, t.answerCall = &result.Text, c
		}
		if !s.round.open() {
			t.rounds++
			t.guard.observe(s.round.calls)
			s.history.addResults(&s.round)
		}
	}
	return nil
}

func (s *state) failAttempt(e Event) {
	before := s.turn.attempt
	next := attemptState{failed: before.failed + 1, overflows: before.overflows}
	if e.Attempt.Status == AttemptRetry {
		next.streak, next.fault = before.streak+1, e.Attempt.ErrorCode
		next.retryAt = e.Time.Add(time.Duration(e.Attempt.RetryInMS) * time.Millisecond)
	}
	if e.Attempt.ErrorCode == ContextOverflow {
		next.overflows++
		s.statedWindow = cmp.Or(e.Attempt.ContextWindow, e.Attempt.RefusedTokens, s.statedWindow)
	}
	s.turn.attempt = next
}

func (s *state) compact(c compaction) error {
	entries := s.history.entries
	if c.Dropped < 1 || c.Remaining < 0 || s.round.open() ||
		!startsRound(entries, c.Dropped) || !startsRound(entries, c.Dropped+c.Remaining) {
		return errOutOfPlace
	}
	s.history.compact(c)
	s.count.counted, s.situation = 0, ""
	s.turn.unsummarised = c.Remaining
	s.turn.attempt.compacted = true
	if c.byModel() {
		s.turn.attempt.streak, s.turn.attempt.fault = 0, ""
	}
	return nil
}
