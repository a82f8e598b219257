package belay

import (
	"context"
	"runtime"
	"time"
)

// callTools takes the open calls through the gate in order. Neighbours that may
// do so run together, and any other call runs alone.
func (r *run) callTools(ctx context.Context) error {
	calls, decisions := r.state.round.calls, r.state.round.decisions
	b := &batch{run: r, ended: make(chan callEnd, len(calls))}
	ctx, b.cancel = context.WithCancel(ctx)
	defer b.abort()
	for _, c := range calls {
		if !b.add(ctx, c) {
			break
		}
	}
	b.waitFor(0)

	round := &r.state.round
	if b.err != nil || ctx.Err() != nil || !round.open() || round.decisions != decisions {
		return b.err
	}
	outcome := r.state.outcome(nil)
	outcome.Status, outcome.Waiting = RunWaiting, round.waiting(time.Now())
	if len(outcome.Waiting) == 0 {
		return nil // they have just expired
	}
	return r.finish(outcome)
}

// A batch is the calls that are running.
type batch struct {
	*run
	cancel  context.CancelFunc
	ended   chan callEnd
	running int
	// held is set once a call waits for approval. Only its parallel neighbours may pass it.
	held bool
	err  error
}

type callEnd struct {
	parked bool
	err    error
}

// add starts, refuses or holds a call, and reports whether later ones may follow.
func (b *batch) add(ctx context.Context, open *callState) bool {
	var c callState
	var asked approvalState
	b.log.view(func(s *state) {
		if c = *open; s.round.approval(c.ID) != nil {
			asked = *s.round.approval(c.ID)
		}
	})
	if c.result != nil {
		return true
	}
	// Hooks and policy must see the world as the calls before have left it.
	named := b.tools.byName[c.Name]
	parallel := named == nil || named.Parallel
	if !b.makeRoom(ctx, parallel) {
		return false
	}
	t, events := b.admit(ctx, &c, &asked)
	if t == nil {
		if len(events) > 0 {
			b.tellBlocked(ctx, named, c.ToolCall, events[len(events)-1].Result)
			b.fail(b.record(events...))
		}
		if len(events) > 0 && events[len(events)-1].Result != nil {
			return true
		}
		b.held = true
		return parallel
	}
	// A hook may have chosen another tool.
	intent := t.intent()
	if !b.makeRoom(ctx, t.Tool.Parallel) || b.fail(b.record(intent)) {
		return false
	}
	b.flush()
	b.running++
	traced := b.tracer.begin(ctx, intent)
	go func() {
		growStack()
		b.ended <- b.execute(traced, t)
	}()
	if !t.Tool.Parallel {
		b.waitFor(0)
		return !b.held
	}
	return true
}

func (b *batch) tellBlocked(ctx context.Context, tool *boundTool, call ToolCall, result *Result) {
	if tool == nil || tool.Blocked == nil || result == nil || result.Code.Status() != StatusBlocked {
		return
	}
	ctx = b.enter(ctx, Call{ToolCall: call, Tool: &tool.Tool})
	scopeOf(ctx).setRunning(true)
	defer scopeOf(ctx).setRunning(false)
	b.session.judge(func() Verdict { tool.Blocked(ctx, call.Args, *result); return Verdict{} })
}

// makeRoom waits until a call may start, and reports whether it still should.
func (b *batch) makeRoom(ctx context.Context, parallel bool) bool {
	if parallel {
		b.waitFor(b.config.MaxParallel - 1)
	} else {
		b.waitFor(0)
	}
	return ctx.Err() == nil && (parallel || !b.held)
}

// waitFor passes events on until no more than n calls are running.
func (b *batch) waitFor(n int) {
	for b.flush(); b.running > n; b.flush() {
		select {
		case <-b.posted:
		case end := <-b.ended:
			b.running--
			b.held = b.held || end.parked
			b.fail(end.err)
		}
	}
}

// fail stops the batch if err, which is the store's, is not nil.
func (b *batch) fail(err error) bool {
	if err != nil && b.err == nil {
		b.err = err
		b.cancel()
	}
	return err != nil
}

// abort leaves no call running, even if the consumer has panicked.
func (b *batch) abort() {
	b.cancel()
	for ; b.running > 0; b.running-- {
		<-b.ended
	}
}

// growStack gives a new goroutine the stack that storing a result needs, while
// there is next to nothing to copy. Doubling it on the way down costs far more.
//
//go:noinline
func growStack() {
	var frame [12 << 10]byte
	runtime.KeepAlive(&frame)
}
