package belay

import (
	"context"
	"encoding/json"
	"time"
)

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
	t := tracer{trace: r.config.Trace, session: r.session}
	for _, e := range r.outbox {
		if e.Type == EventRunStarted {
			t.first = e
		}
	}
	// The log states a turn's terms once, but each of its runs has a trace of its own.
	var stored runStart
	_ = json.Unmarshal(t.first.Data, &stored) // the state has read it already
	terms := r.state.turn.start
	terms.Resumed = stored.Resumed
	t.first.Data = dataEvent(EventRunStarted, terms).Data

	t.ctx = t.begin(ctx, t.first)
	r.tracer = t
	return t.ctx
}

// traceModel returns the context of a model call.
func (r *run) traceModel(ctx context.Context, model string, req *Request) context.Context {
	if r.tracer.trace == nil {
		return ctx
	}
	return r.tracer.begin(ctx, Event{Type: EventModelStarted, Attempt: r.state.attempt("", model), Text: req.Instructions})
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
	t.session.judge(func() Verdict {
		if traced := t.trace(ctx, e); traced != nil {
			ctx = traced
		}
		return Verdict{}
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
