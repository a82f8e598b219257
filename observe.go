package belay

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

const backlog = 4096

// Subscribe yields every event that this agent, or one derived from it, stores
// from now until ctx ends, in all sessions: each call that ran and the sandbox
// that it ran in, each refusal, each approval. That is the audit trail, and the
// log is its lasting copy. It also yields [EventAgentUpdated].
//
// A subscriber slows no run. One that falls 4,096 events behind misses some, is
// told so by an error, and can go on.
func (a *Agent) Subscribe(ctx context.Context) iter.Seq2[Event, error] {
	f, sub := &a.feed, &subscriber{events: make(chan Event, backlog)}
	f.add(sub)
	stop := context.AfterFunc(ctx, func() { f.remove(sub) })
	return func(yield func(Event, error) bool) {
		defer f.remove(sub)
		defer stop()
		for e := range sub.events {
			if n := sub.missed.Swap(0); n > 0 && !yield(Event{}, fmt.Errorf("belay: a slow subscriber has missed %d events, which the log has", n)) {
				return
			}
			if !yield(e, nil) {
				return
			}
		}
	}
}

type subscriber struct {
	events chan Event
	missed atomic.Int64
}

// A feed takes events to those who watch an agent, and never waits for them.
type feed struct {
	mu          sync.Mutex
	subscribers map[*subscriber]bool
	// queue is for observers. A goroutine drains it, and lives only while it has work.
	queue    []observation
	draining bool
	missed   int
}

type observation struct {
	event  Event
	config *Config
}

func (f *feed) add(sub *subscriber) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscribers == nil {
		f.subscribers = map[*subscriber]bool{}
	}
	f.subscribers[sub] = true
}

func (f *feed) remove(sub *subscriber) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.subscribers[sub] {
		delete(f.subscribers, sub)
		close(sub.events)
	}
}

// publish tells subscribers and observers.
func (a *Agent) publish(events ...Event) {
	f := &a.feed
	f.mu.Lock()
	for sub := range f.subscribers {
		for _, e := range events {
			select {
			case sub.events <- e:
			default:
				sub.missed.Add(1)
			}
		}
	}
	f.mu.Unlock()
	for _, e := range events {
		a.observe(e)
	}
}

// observe tells observers alone.
func (a *Agent) observe(e Event) {
	f, config := &a.feed, &a.revision.Load().config
	if len(config.Observers) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// Deltas give way first, so that a burst of them costs no stored event.
	if len(f.queue) >= 2*backlog || len(f.queue) >= backlog && e.Seq == 0 {
		f.missed++
		return
	}
	if f.queue = append(f.queue, observation{e, config}); !f.draining {
		f.draining = true
		go f.drain()
	}
}

func (f *feed) drain() {
	for {
		f.mu.Lock()
		queue, missed := f.queue, f.missed
		f.queue, f.missed, f.draining = nil, 0, len(queue) > 0
		f.mu.Unlock()
		if len(queue) == 0 {
			return
		}
		if missed > 0 {
			queue[0].config.Logger.Warn("belay: slow observers have missed events", "count", missed)
		}
		for _, o := range queue {
			for i, observer := range o.config.Observers {
				if err := callObserver(observer, o.event); err != nil {
					o.config.Logger.Warn("belay: an observer failed", "observer", i, "session", o.event.Session, "event", o.event.Type, "error", err)
				}
			}
		}
	}
}

func callObserver(observer func(Event) error, e Event) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return observer(e)
}

// A tracer passes the events of one run to Config.Trace. The zero tracer does nothing.
type tracer struct {
	trace   func(context.Context, Event) context.Context
	session *Session
	// ctx is the run's, as trace returned it.
	ctx context.Context
	// first is the run's run_started. What precedes it belongs to earlier runs.
	first Event
}

// beginTrace returns the context of a run whose run_started is in the outbox.
func (r *run) beginTrace(ctx context.Context) context.Context {
	if r.config.Trace == nil {
		return ctx
	}
	t := tracer{trace: r.config.Trace, session: r.session, first: r.startForTrace()}
	t.ctx = t.begin(ctx, t.first)
	r.tracer = t
	return t.ctx
}

// startForTrace returns the run_started that opens the run's trace. The log states a
// turn's terms once, but each of its runs has a trace of its own.
func (r *run) startForTrace() Event {
	terms := r.state.turn.start
	first := r.live(EventRunStarted)
	if r.compact { // which stores no run_started
		first.Seq, terms = r.state.seq, runStart{Caller: terms.Caller, Compaction: true}
	}
	for _, e := range r.outbox {
		if e.Type == EventRunStarted {
			var stored runStart
			_ = json.Unmarshal(e.Data, &stored) // the state has read it already
			first, terms.Resumed = e, stored.Resumed
		}
	}
	first.Data = dataEvent(EventRunStarted, terms).Data
	return first
}

// traceModel returns the context of a model call.
func (r *run) traceModel(ctx context.Context, model string, req *Request) context.Context {
	if r.tracer.trace == nil {
		return ctx
	}
	return r.tracer.begin(ctx, Event{Type: EventModelStarted, Attempt: r.state.turn.describeAttempt("", model), Text: req.Instructions})
}

// begin returns the context of the work that e begins.
func (t *tracer) begin(ctx context.Context, e Event) context.Context {
	if t.trace == nil {
		return ctx
	}
	e.Tenant, e.Session, e.Turn = t.first.Tenant, t.first.Session, t.first.Turn
	if e.Time.IsZero() {
		e.Time = time.Now().UTC()
	}
	t.session.contain(func() {
		if traced := t.trace(ctx, e); traced != nil {
			ctx = traced
		}
	})
	return ctx
}

// pass takes every event of the run, and skips those that went through begin.
func (t *tracer) pass(e Event) {
	if t.trace == nil || e.Type == EventToolStarted || e.Seq > 0 && e.Seq <= t.first.Seq {
		return
	}
	t.begin(t.ctx, e)
	if e.Type == EventRunFinished {
		t.trace = nil
	}
}

// end finishes the trace of a run that has reported no outcome.
func (t *tracer) end() {
	if t.trace != nil {
		t.pass(Event{Type: EventRunFinished, Outcome: &Outcome{
			Status: RunInterrupted, ErrorCode: ControlInterrupted, Reason: "the run was left without an outcome",
		}})
	}
}
