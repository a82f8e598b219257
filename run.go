package belay

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"sync"
	"time"

	"github.com/belay/belay/internal/detach"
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
