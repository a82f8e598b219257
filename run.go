package belay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/belay/belay/internal/detach"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/scope"
)

// A run is one spell of driving a session: from a Send or a Resume to its
// run_finished. It knows nothing that matters after a crash.
type run struct {
	// offer changes only between rounds, and under log.view.
	*offer
	latest  *edition // of the agent, when the offer was taken
	logger  *slog.Logger
	session *Session
	log     *journal
	// state may be read freely, except while tools run: then through log.view.
	state *state
	// parent is the tool call that this run is part of, if any.
	parent  *callScope
	stop    context.CancelCauseFunc
	watcher *watcher
	route   route
	tracer  tracer
	// terms are set in a detached run, and lifetime is then its process's.
	terms    *detach.Terms
	lifetime <-chan struct{}

	yield func(Event, error) bool
	gone  bool // the consumer has left

	// Any goroutine appends, but only the consumer's may yield. Events wait here.
	mu            sync.Mutex
	outbox, spare []Event
	posted        chan struct{}
}

var (
	errConsumerLeft = errors.New("the caller stopped reading events")
	errAskedToStop  = errors.New("an interrupt was requested")
)

// drive claims the session, lets begin open or reopen a turn, and runs the loop.
func (s *Session) drive(ctx context.Context, start runStart, begin func(context.Context, *run) error) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		e := s.agent.edition.Load()
		r := &run{offer: e.offers[""], logger: e.config.Logger, session: s, parent: scopeOf(ctx), yield: yield, posted: make(chan struct{}, 1)}
		defer r.tracer.end()
		err := r.hold(ctx, start, begin)
		// The claim is released by now, so whoever sees run_finished can send again.
		r.flush()
		if err != nil && !r.gone {
			yield(Event{}, err)
		}
	}
}

// hold does the part of a run that needs the claim.
func (r *run) hold(ctx context.Context, start runStart, begin func(context.Context, *run) error) (err error) {
	if r.terms, r.lifetime = r.session.terms(ctx), ctx.Done(); r.terms != nil {
		r.log, err = r.session.claimDetached(ctx, r.terms, start)
	} else {
		r.log, err = r.session.claim(ctx)
	}
	if err != nil {
		return err
	}
	defer r.log.close()
	r.state, r.log.seen = r.log.state, r.post

	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.watcher = r.session.watch(ctx, r.state.seq, func() { r.stop(errAskedToStop) })
	defer r.watcher.close()
	ctx, cancel := r.config.Budget.limitTime(ctx)
	defer cancel()
	ctx, endScope := scope.Begin(ctx)
	defer func() {
		if err := endScope(); err != nil {
			r.logger.Warn("belay: cleaning up after a run", "session", r.session.key.ID, "error", err)
		}
	}()

	if err := begin(ctx, r); err != nil {
		if over, ok := errors.AsType[*turnOver](err); ok {
			r.repeat(over.result)
			r.repeat(over.end)
			return over.end.Outcome.err()
		}
		if _, refused := errors.AsType[*Error](err); refused && r.terms != nil && r.terms.Automatic {
			return r.fail(err) // or it would be tried for ever
		}
		return err
	}
	if r.state.turn.queued {
		return detach.ErrPaused
	} else if r.state.turn.stopAsked {
		r.stop(errAskedToStop)
	}
	if r.parent != nil {
		r.parent.lull.count(+1, false)
		defer r.parent.lull.count(-1, false)
	}
	return r.loop(r.beginTrace(r.enter(ctx, Call{})))
}

// enter returns the context of a hook or a tool.
func (r *run) enter(ctx context.Context, call Call) context.Context {
	t := &r.state.turn
	call.Agent, call.Session, call.Caller = cmp.Or(r.agent, r.session.agent), r.session.key.ID, t.start.Caller
	c := &callScope{Call: call, run: r, resultLimit: r.resultLimit(), turn: t.id, direct: t.direct}
	c.scope = c
	return context.WithValue(ctx, callKey{}, c)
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

// live returns an event that is not stored.
func (r *run) live(t EventType) Event {
	return Event{Type: t, Tenant: r.session.key.Tenant, Session: r.session.key.ID, Turn: r.state.turn.id}
}

func sleep(ctx context.Context, d time.Duration) {
	if d <= 0 {
		return
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}

// errFinished is how a step says that it has stored the run's outcome.
var errFinished = errors.New("the run has finished")

// loop is the only loop there is. Each step reads the state, does one thing and
// appends what came of it, so the loop can be cut anywhere and started again.
func (r *run) loop(ctx context.Context) error {
	for {
		r.flush()
		switch err := r.step(ctx); {
		case err == nil, errors.Is(err, errStale):
		case errors.Is(err, errFinished):
			return nil
		case r.terms != nil && errors.Is(err, errNotStored):
			return err // as after a crash, the turn is taken up again
		case r.terms != nil && r.paused() && classify(err).Code == ControlInterrupted:
			return detach.ErrPaused
		default:
			return r.fail(err)
		}
	}
}

func (r *run) step(ctx context.Context) error {
	s, t := r.state, &r.state.turn
	switch {
	case len(t.steering) > 0 && !s.round.open():
		return r.takeSteering()
	case t.answer != nil && !s.round.open():
		return r.conclude()
	case ctx.Err() != nil:
		return stopped(ctx)
	case r.paused():
		return r.pause()
	case t.fruitless > maxFruitless:
		return errFruitless
	case s.round.open():
		return r.callTools(ctx)
	case r.latest != r.session.agent.edition.Load():
		return r.takeUpdate()
	}

	// All else leads to a model call. First, is one still worth making?
	if err := t.guard.check(); err != nil {
		return err
	}
	if err := r.checkBudget(); err != nil {
		return err
	}

	switch {
	case time.Now().Before(t.attempt.retryAt):
		sleep(ctx, time.Until(t.attempt.retryAt))
		return nil
	case t.guard.repeats() >= warnAtRepeats && t.notices[noticeLoop] == 0:
		return r.record(noticeEvent(noticeLoop, loopWarning))
	case r.atRoundLimit() && t.notices[noticeRoundLimit] == 0:
		return r.record(noticeEvent(noticeRoundLimit, roundLimitNotice))
	case t.attempt.fault == ToolReplayMismatch:
		return r.record(Event{Type: EventHistoryRepaired})
	}
	if n := r.toSummarise(); n > 0 {
		return r.summarise(ctx, n)
	}
	if n := r.toLeaveOut(); n > 0 {
		return r.leaveOut(n)
	}
	return r.callModel(ctx)
}

const roundLimitNotice = "You have used all of your tool rounds. Call no more tools. " +
	"Answer now from what you know, and say what is left undone."

func (r *run) atRoundLimit() bool { return r.state.turn.rounds >= r.config.MaxRounds }

// stopped says why ctx ended.
func stopped(ctx context.Context) *Error {
	cause := context.Cause(ctx)
	if failure, ok := errors.AsType[*Error](cause); ok {
		return failure
	}
	if !errors.Is(cause, ctx.Err()) {
		return &Error{Code: ControlInterrupted, Reason: cause.Error(), Err: errors.Join(cause, ctx.Err())}
	}
	return &Error{Code: ControlInterrupted, Reason: cause.Error(), Err: cause}
}

// finish stores an outcome that anything newly appended, such as an approval,
// could make wrong. The loop then takes another step instead.
func (r *run) finish(outcome *Outcome, before ...Event) error {
	events := inTurn(r.state.turn.id, append(before, Event{Type: EventRunFinished, Outcome: outcome}))
	if err := r.log.appendIfCurrent(events...); err != nil {
		return err
	}
	return errFinished
}

// fail ends the run with a failure, which the consumer hears of even where the
// store cannot.
func (r *run) fail(err error) error {
	failure := classify(err)
	end := r.live(EventRunFinished)
	end.Outcome = r.state.outcome(failure)
	if r.record(end) != nil {
		r.session.agent.observe(end)
		r.post(end)
	}
	return failure
}

// outcome sums up the turn so far.
func (s *state) outcome(failure *Error) *Outcome {
	t := &s.turn
	o := &Outcome{Status: RunSuccess, Usage: t.usage, RoundLimit: t.notices[noticeRoundLimit] > 0}
	o.Recovered, o.Unrecovered = t.failures.split()
	if failure != nil {
		o.Status, o.ErrorCode, o.Reason = RunFailed, failure.Code, failure.Reason
		if failure.Code == ControlInterrupted {
			o.Status = RunInterrupted
		}
	}
	return o
}

func (o *Outcome) err() error {
	if o.ErrorCode == "" {
		return nil
	}
	return &Error{Code: o.ErrorCode, Reason: o.Reason}
}

// A turnOver is how a turn ended. As an error, it tells drive to repeat that.
type turnOver struct {
	digest string
	after  int64
	result *Event // of the host's own call
	end    *Event
}

func (*turnOver) Error() string { return "the turn is over" }

var errNoModel = invalidInput("the agent has no model: set Config.Model")

// repeatTurn reports whether start has the key of an earlier turn, and if so,
// takes that turn up.
func (r *run) repeatTurn(start runStart) (bool, error) {
	over, ended := r.state.keyed[start.Key]
	present := start.Key != "" && start.Key == r.state.turn.start.Key
	switch {
	case present && start.Digest == r.state.turn.start.Digest:
		return true, r.resumeTurn()
	case !present && ended && start.Digest == over.digest:
		return true, over
	case present || ended:
		return true, r.session.wrap(fmt.Errorf("key %q: %w", start.Key, ErrMismatch))
	}
	return false, nil
}

// beginTurn stores the prompt with all that must precede it, in one append.
func (r *run) beginTurn(ctx context.Context, start runStart, in Input) error {
	if repeated, err := r.repeatTurn(start); repeated {
		return err
	}
	if r.config.Model == nil {
		return errNoModel
	}
	closing, err := r.log.makeWay("a new message came first")
	if err != nil {
		return err
	}
	configured, err := r.adopt(r.session.caller.Role)
	if err != nil {
		return err
	}
	if err := r.session.screenInput(ctx, &in); err != nil {
		return err
	}
	attachments, err := r.keepAll(ctx, in.Attachments)
	if err != nil {
		return err
	}

	stored := in.storedText()
	start.Language, start.Schema, start.Redacted = validText(in.Language), in.Schema, stored != in.Text
	prompt := Event{Type: EventMessage, Message: &Message{Role: RoleUser, Text: stored, Attachments: attachments}}
	if err := r.openTurn(closing, start, append(configured, prompt)...); err != nil {
		return err
	}
	if start.Redacted {
		r.state.history.reveal(start.prompt(in.Text))
	}
	return nil
}

func (r *run) beginCall(key, tool string, args json.RawMessage) error {
	if len(args) == 0 {
		args = json.RawMessage("{}")
	}
	if !jsonx.Valid(args) || len(args) > maxArgsSize {
		return invalidInput("the arguments must be JSON, of at most %d MiB", maxArgsSize>>20)
	}
	start := runStart{Key: key}
	if key != "" {
		start.Digest = digest(tool, string(jsonx.Canonical(args)))
	}
	if repeated, err := r.repeatTurn(start); repeated {
		return err
	}
	closing, err := r.log.makeWay("another call came first")
	if err == nil {
		_, err = r.adopt(r.session.caller.Role) // which the model is told of in its own next turn
	}
	if err != nil {
		return err
	}
	call := ToolCall{ID: newCallID(), Name: validText(tool), Args: jsonx.Compact([]byte(validText(string(args))))}
	request := dataEvent(EventCallRequested, newCallBody(call))
	request.Call = &call
	return r.openTurn(closing, start, request)
}

func (r *run) openTurn(closing []Event, start runStart, rest ...Event) error {
	if parent := r.state.parent; parent != r.session.parent && parent != "" {
		return invalidInput("session %q is a child of %q: send to that one, or to a fork of this", r.session.key.ID, parent)
	}
	start.Caller, start.Parent = r.session.caller, r.session.parent
	events := append([]Event{dataEvent(EventRunStarted, r.marked(start))}, rest...)
	events[0].Caller = new(start.Caller)
	return r.log.append(append(closing, inTurn(newID(16), events)...)...)
}

func (r *run) resumeTurn() error {
	t := &r.state.turn
	switch {
	case r.state.seq == 0:
		return r.session.wrap(ErrNotFound)
	case t.id == "":
		return invalidInput("session %q has no turn to resume: send it a prompt", r.session.key.ID)
	case t.end != nil && t.end.Outcome.Status == RunSuccess:
		return t.over(t.end)
	case t.start.Parent != "" && r.session.parent == "": // only its parent's tool knows what it was narrowed to
		return invalidInput("session %q is a child of %q: resume that one", r.session.key.ID, t.start.Parent)
	case r.config.Model == nil && !t.direct:
		return errNoModel
	}
	configured, err := r.adopt(t.start.Caller.Role)
	if err != nil {
		return err
	}
	r.repeat(t.result)
	return r.record(append([]Event{dataEvent(EventRunStarted, r.marked(runStart{Resumed: true}))}, configured...)...)
}

func (t *turn) over(end *Event) *turnOver { return &turnOver{t.start.Digest, t.after, t.result, end} }

// record appends events to the present turn.
func (r *run) record(events ...Event) error { return r.log.append(inTurn(r.state.turn.id, events)...) }

func inTurn(id string, events []Event) []Event {
	for i := range events {
		events[i].Turn = id
	}
	return events
}

// adopt takes up what the agent now offers a role, and returns the event that
// says so, if a model would see a difference.
func (r *run) adopt(role string) ([]Event, error) {
	r.latest = r.session.agent.edition.Load()
	o, err := r.latest.offerFor(role)
	if err != nil {
		return nil, err
	}
	r.log.view(func(*state) { r.offer, r.route = o, route{} })
	if r.terms != nil && r.terms.Queue {
		return nil, nil // the process that runs the turn has the setup that counts
	}
	if before := r.state.setup; o.config.Model == nil || o.setup.sameModel(before) && o.setup.Digest == before.Digest {
		return nil, nil
	}
	return []Event{dataEvent(EventConfigured, o.setup)}, nil
}

// takeUpdate adopts a change that was made during the run.
func (r *run) takeUpdate() error {
	configured, err := r.adopt(r.state.turn.start.Caller.Role)
	switch {
	case err == nil && r.config.Model == nil:
		return errNoModel
	case len(configured) > 0:
		return r.record(configured...)
	}
	return err
}

// makeWay returns the events that close the last turn's open calls, unless that
// would throw away one that someone is being asked about.
func (j *journal) makeWay(why string) ([]Event, error) {
	if waiting := j.state.round.waiting(time.Now()); len(waiting) > 0 {
		return nil, &waitingError{j.session.key.ID, waiting}
	}
	return inTurn(j.state.turn.id, j.state.round.abandon(why)), nil
}

// closeTurn returns the events that end an unfinished turn and run nothing.
func (s *state) closeTurn(why string) []Event {
	events := s.round.abandon(why)
	if s.turn.unfinished() {
		events = append(events, s.abandoned(why))
	}
	return inTurn(s.turn.id, events)
}

func (t *turn) unfinished() bool {
	return t.id != "" && (t.end == nil || t.end.Outcome.Status == RunWaiting)
}

func (s *state) abandoned(why string) Event {
	return Event{Type: EventRunFinished, Turn: s.turn.id, Outcome: s.outcome(&Error{Code: ControlInterrupted, Reason: why})}
}
