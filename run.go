package belay

// This file is the loop. Read it from the top: a run claims its session, stores
// the start of a turn, and then performs the steps that state.next decides.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/scope"
)

// A request is what a run is started for. With no input, call or compact, it is to
// resume the last turn.
type request struct {
	start   runStart
	input   *Input
	call    *ToolCall
	compact bool
	// decodes, if set, judges an answer in place of the schema that the model was shown.
	decodes func(answer string) error
	agent   identity
	// runner is set if the run is detached from its caller.
	runner *Runner
}

// A run is one stretch of work on a session, from a Send or a Resume to its
// run_finished. It holds nothing that matters after a crash.
type run struct {
	request
	// profile changes only between rounds, and under log.view.
	*profile
	revision *revision // of the agent, when the profile was taken
	logger   *slog.Logger
	session  *Session
	log      *journal
	// state may be read freely, except while tools run: then through log.view.
	state *state
	// existing is the turn that made the request unnecessary, if one did.
	existing *turnRecord

	// parent is the tool call whose child the session is, if it is one.
	parent *activeCall
	// callerDone is closed when the context that the run was given ends.
	callerDone <-chan struct{}
	stop       context.CancelCauseFunc
	watcher    *watcher
	route      route
	tracer     tracer
	// readWhole is the size of a history that a probe showed the server to read in full.
	readWhole int

	yield func(Event, error) bool
	gone  bool // the consumer has left

	// Any goroutine appends, but only the consumer's may yield. Events wait here.
	mu            sync.Mutex
	outbox, spare []Event
	posted        chan struct{}
}

// The causes with which a run cancels its own context.
var (
	errConsumerLeft = errors.New("the caller stopped reading events")
	errAskedToStop  = errors.New("an interrupt was requested")
)

var errNoModel = invalidInput("the agent has no model: set Config.Model")

// run returns the events of a run, which happens while they are read.
func (s *Session) run(ctx context.Context, req request) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r := s.newRun(ctx, req, yield)
		if err := r.drive(ctx); err != nil && !r.gone {
			yield(Event{}, err)
		}
	}
}

func (s *Session) newRun(ctx context.Context, req request, yield func(Event, error) bool) *run {
	p := s.agent.revision.Load().profiles[""]
	req.agent = s.agent.identity
	return &run{
		request: req, profile: p, logger: p.config.Logger, session: s,
		parent: s.call, callerDone: ctx.Done(), yield: yield, posted: make(chan struct{}, 1),
	}
}

func (r *run) drive(ctx context.Context) error {
	defer r.tracer.end()
	err := r.driveClaimed(ctx)
	// The claim is released by now, so whoever sees run_finished can send again.
	r.flush()
	return err
}

func (r *run) driveClaimed(ctx context.Context) error {
	if err := checkLabel("a key", r.start.Key); err != nil {
		return err
	}
	log, plan, err := r.claim(ctx)
	if errors.Is(err, ErrMismatch) && r.input != nil && r.digestAfterHooks(ctx) {
		log, plan, err = r.claim(ctx)
	}
	if err != nil {
		return err
	}
	defer log.close()
	r.log, r.state, r.existing = log, log.state, plan.existing
	log.seen = r.post

	ctx, release := r.scope(ctx)
	defer release()
	switch {
	case plan.existing != nil:
		return r.repeatOutcome(plan.existing)
	case plan.resume:
		err = r.resumeTurn()
	case r.compact:
		err = r.beginCompaction()
	case r.call != nil:
		err = r.beginCall(*r.call)
	default:
		err = r.beginTurn(ctx, *r.input)
	}
	if _, refused := errors.AsType[*Error](err); refused && r.start.Automatic {
		return r.fail(r.enter(ctx, Call{}), err) // or every sweep would try it again
	}
	if err != nil || r.start.Queued {
		return err
	}
	if r.state.turn.stopAsked && !r.compact {
		r.stop(errAskedToStop)
	}
	if r.parent != nil {
		r.parent.pauses.enter()
		defer r.parent.pauses.leave()
	}
	return r.loop(r.beginTrace(r.enter(ctx, Call{})))
}

// claim takes the session for a run, and decides how the run begins.
func (r *run) claim(ctx context.Context) (*journal, plan, error) {
	if r.runner != nil {
		return r.claimDetached(ctx)
	}
	log, err := r.session.claim(ctx, r.session.forced)
	if err != nil {
		return nil, plan{}, err
	}
	p, err := log.state.plan(r.request, time.Now())
	if err != nil {
		log.close()
		return nil, plan{}, r.session.wrap(err)
	}
	return log, p, nil
}

// digestAfterHooks gives the request the digest that it would be stored with, and reports
// whether that is another. It is if a hook takes something out of the input.
func (r *run) digestAfterHooks(ctx context.Context) bool {
	hooks, err := r.session.hooksFor(ctx, r.session.caller.Role, nil)
	if err != nil {
		return false
	}
	given := r.start.Digest
	r.start.Digest, err = hooks.input(new(*r.input))
	return err == nil && r.start.Digest != given
}

// loop is the only loop there is. Each step appends what came of it, so the loop can
// be cut anywhere and started again.
func (r *run) loop(ctx context.Context) error {
	var next step
	for {
		r.flush()
		next = r.state.next(r.conditions(ctx, next))

		var err error
		switch next.action {
		case doAppend:
			err = r.record(maskNotices(r.session, next.events)...)
		case doCallModel:
			err = r.callModel(ctx)
		case doCallTools:
			err = r.callTools(ctx)
		case doCheck:
			err = r.runCheck(ctx)
		case doSummarise:
			err = r.summarise(ctx, next.entries, next.room)
		case doSleep:
			sleep(ctx, time.Until(next.until))
		case doReconfigure:
			err = r.reconfigure()
		case doFinish:
			var finished bool
			if finished, err = r.finish(ctx, next.events); finished {
				return nil
			}
		case doSuspend:
			return r.suspend()
		case doFail:
			failure := *next.failure
			failure.Reason = r.session.lastMasker().Mask(failure.Reason)
			err = &failure
		}
		if err != nil {
			return r.fail(ctx, err)
		}
	}
}

// conditions gathers what the next step depends on, beside the log.
func (r *run) conditions(ctx context.Context, previous step) conditions {
	return conditions{
		profile:       r.profile,
		contextWindow: r.contextWindow(),
		now:           time.Now(),
		previous:      previous,
		compactOnly:   r.compact,
		decodes:       r.decodes,
		updated:       r.revision != r.session.agent.revision.Load(),
		pausing:       r.pausing(),
		stopped:       stopped(ctx),
		parentBudget:  r.parent.checkBudget(),
	}
}

// callModel asks for the next assistant message and stores it.
func (r *run) callModel(ctx context.Context) error {
	req, err := r.nextRequest()
	if err != nil {
		return err
	}
	t := &r.state.turn
	req.NoTools = t.rounds >= r.config.MaxRounds
	req.Schema, req.RequireCall = t.start.Schema, t.start.RequireFinal && !req.NoTools

	hooks := r.textHooks(ctx)
	stream := func(d Delta) {
		r.stream(EventReasoningDelta, d.Reasoning)
		r.stream(EventTextDelta, d.Text)
	}
	emit := stream
	if hooks.holdsText() {
		emit = func(Delta) {}
	}
	accept := func(reply *Reply) ([]Event, *Error) {
		m := r.normalise(reply)
		if events, failure := r.checkReply(req, reply, &m); failure != nil {
			return events, failure
		}
		if hooks.holdsText() {
			if failure := hooks.reply(&m); failure != nil {
				return nil, failure
			}
			stream(Delta{Reasoning: m.Reasoning, Text: m.Text})
		}
		return []Event{{Type: EventMessage, Message: &m, Usage: &reply.Usage}}, nil
	}
	return r.attempt(ctx, modelCall{req: req, emit: emit, accept: accept, canMend: true})
}

// nextRequest returns the conversation so far, less what the server has refused.
func (r *run) nextRequest() (*Request, error) {
	if err := r.loadAttachments(); err != nil {
		return nil, err
	}
	h := &r.state.history
	return &Request{Session: r.conversation(), Instructions: r.config.Instructions, Tools: h.omitted.omitTools(r.tools.sorted), Messages: h.messages()}, nil
}

// runCheck shares no [RunValue] with the model's calls, so that the check neither passes
// nor fails on what they left behind, such as a background job or a temporary file.
func (r *run) runCheck(ctx context.Context) error {
	r.logCleanup(scope.Reset(ctx))
	defer func() { r.logCleanup(scope.Reset(ctx)) }()
	return r.callTools(ctx)
}

func (r *run) logCleanup(err error) {
	if err != nil {
		r.logger.Warn("belay: cleaning up after a run", "session", r.session.key.ID, "error", err)
	}
}

// finish stores a run's last events, unless another process has just appended
// something that could make them wrong, such as an approval. The loop then decides again.
func (r *run) finish(ctx context.Context, events []Event) (finished bool, _ error) {
	if r.compact { // A compaction is not a turn, so its end is not stored.
		r.post(r.finishedEvent(&Outcome{Status: RunSuccess}))
		return true, nil
	}
	r.total(ctx, events[len(events)-1].Outcome)
	return r.log.appendIfCurrent(inTurn(r.state.turn.id, events)...)
}

// fail ends the run with a failure, which the consumer hears of even if the store is down.
func (r *run) fail(ctx context.Context, err error) error {
	failure := classify(err)
	if r.parent != nil {
		r.parent.childFailures.Store(failure, true)
	}
	switch {
	case r.compact:
		r.post(r.finishedEvent(new(turn).outcome(failure)))
		return failure
	case r.runner != nil && errors.Is(err, errNotStored):
		return err // the turn stays due, as after a crash
	case r.runner != nil && r.pausing() && failure.Code == ControlInterrupted:
		return r.suspend()
	}
	end := r.finishedEvent(r.state.turn.outcome(failure))
	r.total(ctx, end.Outcome)
	if r.record(end) != nil {
		r.session.agent.observe(end)
		r.post(end)
	} else if r.runner != nil {
		return nil // a Runner reports a stored failure in its Turn
	}
	return failure
}

func (r *run) finishedEvent(outcome *Outcome) Event {
	e := r.live(EventRunFinished)
	e.Outcome = outcome
	return e
}

// The start of a run.

// scope returns the context of the run's work. An interrupt or the time budget ends
// it, and it holds the values of [RunValue] until release.
func (r *run) scope(ctx context.Context) (_ context.Context, release func()) {
	ctx, r.stop = context.WithCancelCause(ctx)
	r.watcher = r.session.watch(ctx, r.state.seq, func() { r.stop(errAskedToStop) })
	ctx, cancel := r.config.Budget.limitTime(ctx)
	ctx, closeValues := scope.Begin(ctx, r.parent != nil)
	return ctx, func() {
		r.logCleanup(closeValues())
		cancel()
		r.watcher.close()
		r.stop(nil)
	}
}

// beginTurn stores the prompt with all that must precede it, in one append.
func (r *run) beginTurn(ctx context.Context, in Input) error {
	if r.config.Model == nil {
		return errNoModel
	}
	closing, err := r.log.closeOpenCalls("a new message came first")
	if err != nil {
		return err
	}
	configured, err := r.adopt(r.session.caller.Role)
	if err != nil {
		return err
	}
	hooks, err := r.session.hooksFor(ctx, r.session.caller.Role, r.log)
	if err != nil {
		return err
	}
	if r.start.Digest, err = hooks.input(&in); err != nil {
		return err
	}
	if in.RequireFinal && len(r.tools.finalNames()) == 0 {
		return invalidInput("the input has RequireFinal, and none of the agent's tools is Final")
	}
	check, err := r.tools.validateCheck(in.Check)
	if err != nil {
		return err
	}
	attachments, err := r.session.storeAttachments(ctx, in.Attachments)
	if err != nil {
		return err
	}
	if in.Situation != "" {
		situation, err := hooks.history(RoleUser, in.Situation)
		if err != nil {
			return err
		}
		if situation != r.state.situation {
			configured = append(configured, noticeEvent(noticeSituation, situation))
		}
	}

	start, stored := r.start, in.storedText()
	start.Language, start.Schema, start.Redacted = validText(in.Language), in.Schema, stored != in.Text
	start.Check, start.RequireFinal = check, in.RequireFinal
	prompt := Event{Type: EventMessage, Message: &Message{Role: RoleUser, Text: stored, Attachments: attachments}}
	if err := r.openTurn(closing, start, append(configured, prompt)...); err != nil {
		return err
	}
	if start.Redacted {
		r.state.history.reveal(start.prompt(in.Text))
	}
	return nil
}

func (r *run) beginCall(call ToolCall) error {
	if !jsonx.Valid(call.Args) || len(call.Args) > maxArgsSize {
		return invalidInput("the arguments must be JSON, of at most %d MiB", maxArgsSize>>20)
	}
	closing, err := r.log.closeOpenCalls("another call came first")
	if err != nil {
		return err
	}
	// No configured event is stored: the model's next turn will have its own.
	if _, err := r.adopt(r.session.caller.Role); err != nil {
		return err
	}
	args := jsonx.Compact(bytes.ToValidUTF8(call.Args, []byte("\uFFFD")))
	return r.openTurn(closing, r.start, callEvent(ToolCall{newCallID(), validText(call.Name), args}, false))
}

func (r *run) openTurn(closing []Event, start runStart, rest ...Event) error {
	if parent := r.state.parent; parent != r.session.parent && parent != "" {
		return invalidInput("session %q is a child of %q: send to that one, or to a fork of this", r.session.key.ID, parent)
	}
	start.Caller, start.Parent, start.Agent = r.session.caller, r.session.parent, r.session.agent.identity
	events := append([]Event{dataEvent(EventRunStarted, start)}, rest...)
	events[0].Caller = new(start.Caller)
	return r.log.append(append(closing, inTurn(newID(16), events)...)...)
}

func (r *run) resumeTurn() error {
	t, me := &r.state.turn, r.session.agent.identity
	switch {
	case t.id == "":
		return invalidInput("session %q has no turn to resume: send it a prompt", r.session.key.ID)
	case t.start.Parent != "" && r.session.parent == "": // only the parent's tool knows how the child was narrowed
		return invalidInput("session %q is a child of %q: resume that one", r.session.key.ID, t.start.Parent)
	case me.namedOtherThan(t.owner):
		return invalidInput("the last turn of session %q belongs to the agent %q, and this is %q: resume it with that one, or send a new prompt",
			r.session.key.ID, t.owner.Name, me.Name)
	case t.call == nil && r.config.Model == nil:
		return errNoModel
	case t.call != nil && r.start.Check != nil:
		return invalidInput("the last turn of session %q is a call with no model, so it can have no check", r.session.key.ID)
	}
	configured, err := r.adopt(t.start.Caller.Role)
	if err != nil {
		return err
	}
	start := r.start
	if !start.Resumed { // the turn's own input, sent again
		start = runStart{Resumed: true}
	}
	if !start.Automatic {
		start.Agent = me
	}
	if start.Check, err = r.tools.validateCheck(r.start.Check); err != nil {
		return err
	}
	if start.Check == nil && !t.stopAsked {
		// The turn's own check may name a tool that this agent lacks. Find that out before the work.
		if _, err := r.tools.validateCheck(t.start.Check); err != nil {
			return err
		}
	}
	var closing []Event
	if start.Check != nil && r.state.round.kind == checkRound {
		closing = r.state.round.abandon("another check took its place")
	}
	r.repeat(t.result)
	return r.record(slices.Concat(closing, []Event{dataEvent(EventRunStarted, start)}, configured)...)
}

func (r *run) beginCompaction() error {
	if r.config.Model == nil {
		return errNoModel
	}
	closing, err := r.log.closeOpenCalls("the history was compacted first")
	if err != nil {
		return err
	}
	configured, err := r.adopt(r.state.turn.start.Caller.Role)
	if err != nil {
		return err
	}
	return r.record(append(closing, configured...)...)
}

// repeatOutcome gives the consumer the end of a turn that is over already.
func (r *run) repeatOutcome(t *turnRecord) error {
	if r.runner != nil {
		return nil // a Runner returns the Turn instead
	}
	r.repeat(t.result)
	r.repeat(t.end)
	return t.end.Outcome.err()
}

// adopt takes up the agent's present profile for a role. It returns the event that
// says so, if a model would see a difference.
func (r *run) adopt(role string) ([]Event, error) {
	r.revision = r.session.agent.revision.Load()
	p, err := r.revision.profileFor(role)
	if err != nil {
		return nil, err
	}
	r.log.view(func(*state) { r.profile, r.route = p, route{} })
	if r.runner != nil && r.runner.Queue {
		return nil, nil // the process that runs the turn will store its own
	}
	if before := r.state.setup; p.config.Model == nil || p.setup.sameModel(before) && p.setup.Digest == before.Digest {
		return nil, nil
	}
	return []Event{dataEvent(EventConfigured, p.setup)}, nil
}

// reconfigure adopts an [Agent.Update] that was made during the run.
func (r *run) reconfigure() error {
	configured, err := r.adopt(r.state.turn.start.Caller.Role)
	if err != nil {
		return err
	}
	if r.config.Model == nil {
		return errNoModel
	}
	return r.record(configured...)
}

// enter returns the context of a hook or a tool.
func (r *run) enter(ctx context.Context, call Call) context.Context {
	t := &r.state.turn
	call.Agent, call.Session, call.Caller = cmp.Or(r.profile.agent, r.session.agent), r.session.key.ID, t.start.Caller
	call.Turn, call.ResultLimit = t.id, r.resultLimit()
	c := &activeCall{Call: call, run: r, log: func() *journal { return r.log }}
	c.active = c
	if call.IdempotencyKey != "" && t.start.Agent != (identity{}) { // a turn of the first release has sent keys with none
		c.keySuffix = "-" + call.IdempotencyKey[:16]
	}
	return c.context(ctx)
}

// Events, on their way to the log and to the consumer.

// record appends events to the present turn.
func (r *run) record(events ...Event) error { return r.log.append(inTurn(r.state.turn.id, events)...) }

func inTurn(id string, events []Event) []Event {
	for i := range events {
		events[i].Turn = id
	}
	return events
}

// live returns an event that is not stored.
func (r *run) live(t EventType) Event {
	return Event{Type: t, Tenant: r.session.key.Tenant, Session: r.session.key.ID, Turn: r.state.turn.id}
}

// stream passes on a delta.
func (r *run) stream(t EventType, text string) {
	if text != "" {
		e := r.live(t)
		e.Text = text
		r.session.agent.observe(e)
		r.emit(e)
	}
}

// repeat tells the consumer of an event of an earlier run, if there is one.
func (r *run) repeat(earlier *Event) {
	if earlier != nil {
		e := *earlier
		e.Tenant, e.Session = r.session.key.Tenant, r.session.key.ID
		r.post(e)
	}
}

// post queues an event for the consumer.
func (r *run) post(e Event) {
	if e.Type == EventInterruptRequested {
		r.stop(errAskedToStop)
	}
	r.watcher.heard(r.state.seq)
	r.mu.Lock()
	r.outbox = append(r.outbox, e)
	r.mu.Unlock()
	select {
	case r.posted <- struct{}{}:
	default:
	}
}

// flush hands the queued events to the consumer, on the consumer's goroutine.
func (r *run) flush() {
	r.mu.Lock()
	events := r.outbox
	r.outbox, r.spare = r.spare, nil
	r.mu.Unlock()
	for _, e := range events {
		r.emit(e)
		if e.Approval != nil && r.config.OnApproval != nil {
			r.config.OnApproval(r.log.ctx, r.session, *e.Approval)
		}
	}
	clear(events)
	r.spare = events[:0]
}

func (r *run) emit(e Event) {
	r.tracer.pass(e)
	if !r.gone && !r.yield(e, nil) {
		r.gone = true
		r.stop(errConsumerLeft)
	}
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
