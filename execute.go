package belay

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// grace is how long a handler has to return once its context has ended.
const grace = 2 * time.Second

// An ending is what a handler returned, and the state of its context then.
type ending struct {
	result Result
	err    error
	ctxErr error
}

// execute runs a call whose intent is stored, and stores what came of it.
func (r *run) execute(ctx context.Context, t *ticket) callEnd {
	if ctx.Err() != nil {
		return r.interrupted(ctx, t, notRun("the run was stopped first"))
	}
	t.setRunning(true)
	end, returned := r.supervise(t.context(ctx), t)
	t.setRunning(false)

	// Going on after a pause or a wait is running the handler again.
	if t.lull.came() {
		return callEnd{parked: true}
	}
	if events := t.park(end.err); events != nil && t.Tool.Repeatable {
		return callEnd{parked: true, err: r.record(events...)}
	} else if events != nil {
		end.err = errors.New("its child needs an approval, which only a Repeatable tool can wait for")
	}
	result := end.classify()
	switch {
	case !returned && ctx.Err() != nil:
		return r.interrupted(ctx, t, mayHaveRun())
	case !returned:
		result = Result{Code: CodeToolTimeout, Text: fmt.Sprintf("The call passed its deadline of %v and did not stop. "+
			"Its work may go on, so check its effects before you repeat it.", t.Timeout)}
	case end.ctxErr == nil:
	case ctx.Err() == nil && result.Code != CodeToolTimeout:
		result.Code = CodeToolTimeout
		result.Notes = append(result.Notes, fmt.Sprintf("The call passed its deadline of %v, and may have done some or all of its work.", t.Timeout))
	case ctx.Err() != nil && (end.err != nil || result.Code == CodeInterrupted || result.Code == CodeToolTimeout):
		result.Code = CodeInterrupted
		result.Notes = append(result.Notes, "The run was stopped during this call, which may have done part of its work.")
		return r.interrupted(ctx, t, result)
	}
	return callEnd{err: r.keepResult(ctx, t, result)}
}

// interrupted leaves a call that is safe to repeat open, for a resume to run.
func (r *run) interrupted(ctx context.Context, t *ticket, result Result) callEnd {
	if t.Tool.Repeatable {
		return callEnd{}
	}
	return callEnd{err: r.keepResult(ctx, t, result)}
}

// supervise waits for the handler as long as its traits allow.
func (r *run) supervise(ctx context.Context, t *ticket) (end ending, returned bool) {
	ended := make(chan ending, 1)
	if t.Tool.MustFinish {
		go r.handle(context.WithoutCancel(ctx), t, ended)
		return r.waitOut(t, ended), true
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	t.lull.cancel, t.lull.cancelled = cancel, ctx.Done()
	go r.handle(ctx, t, ended)
	select {
	case end = <-ended:
		return end, true
	case <-ctx.Done():
	}
	select {
	case end = <-ended:
		return end, true
	case <-time.After(grace):
		go r.recordLateEnd(context.WithoutCancel(ctx), t, ended)
		return end, false
	}
}

func (r *run) handle(ctx context.Context, t *ticket, ended chan<- ending) {
	end := ending{err: errors.New("the tool ended its goroutine without returning")}
	defer func() {
		if p := recover(); p != nil {
			r.session.logPanic(p)
			end.err = fmt.Errorf("the tool panicked: %v", p)
		}
		end.ctxErr = ctx.Err()
		ended <- end
	}()
	end.result, end.err = t.Tool.Handler(ctx, t.Args)
}

// waitOut waits for a must-finish tool, and reports it if it is late.
func (r *run) waitOut(t *ticket, ended <-chan ending) ending {
	select {
	case end := <-ended:
		return end
	case <-time.After(t.Timeout):
	}
	// If the store has failed, storing the result will say so.
	_ = r.record(Event{Type: EventToolLate, Call: &ToolCall{ID: t.ID, Name: t.Name}})
	end := <-ended
	end.result.Notes = append(end.result.Notes, fmt.Sprintf("The call ended late, after its deadline of %v.", t.Timeout))
	return end
}

// recordLateEnd outlives the run if it has to. It stores facts only, since no
// hook has seen the text.
func (r *run) recordLateEnd(ctx context.Context, t *ticket, ended <-chan ending) {
	result := (<-ended).classify()
	if t.Tool.Cleanup != nil {
		r.session.judge(func() Verdict { t.Tool.Cleanup(ctx); return Verdict{} })
	}
	late := Event{Type: EventToolLate, Turn: t.turn, Call: &ToolCall{ID: t.ID, Name: t.Name}, Result: &Result{Code: result.Code, Process: result.Process}}
	if err := r.session.post(ctx, late); err != nil {
		r.logger.Warn("belay: a call's late end was not stored", "session", t.Session, "call", t.ID, "error", err)
	}
}
