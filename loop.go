package belay

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/detach"
)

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
