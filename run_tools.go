package belay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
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

// The gate is the one way to a tool: validate, hooks, policy, approval, intent
// (this file), a deadline (execute.go), then classify, cap and store (result_keep.go).

// A ticket is a call that has passed the gate, ready to run.
type ticket struct {
	*callScope
	changed bool // by a hook
}

// admit returns a ticket, or the events that refuse the call or make it wait.
// With neither, the call is waiting already.
func (r *run) admit(ctx context.Context, c *callState, asked *approvalState) (*ticket, []Event) {
	if events := foregone(c, asked); events != nil {
		return nil, events
	}
	t, verdict, refusal := r.inspect(ctx, c.ToolCall)
	if c.intent != nil && (refusal != nil || !t.Tool.Repeatable) {
		refusal = new(mayHaveRun())
	}
	if refusal != nil {
		return nil, c.refuse(*refusal)
	}
	if events, passes := r.seekApproval(ctx, t, verdict, c, asked); !passes {
		return nil, events
	}
	return t, nil
}

// foregone returns the end of a call that the log has decided already.
func foregone(c *callState, asked *approvalState) []Event {
	switch {
	case c.intent != nil && !c.intent.Repeatable: // it was running when its driver stopped
		return c.refuse(mayHaveRun())
	case asked.decision != nil && !asked.decision.Approved:
		return c.refuse(asked.decision.refusal())
	case asked.decision == nil && asked.expired(time.Now()):
		d := Decision{CallID: c.ID, Digest: asked.Digest, By: "timeout", Reason: "nobody answered in time"}
		return append([]Event{{Type: EventApprovalSettled, Decision: &d}}, c.refuse(d.refusal())...)
	}
	return nil
}

func (c *callState) refuse(result Result) []Event { return []Event{resultEvent(c.ToolCall, result)} }

// seekApproval passes a call that needs no approval, or has one for what it now is.
func (r *run) seekApproval(ctx context.Context, t *ticket, verdict Verdict, c *callState, asked *approvalState) (_ []Event, passes bool) {
	if !verdict.Ask && asked.Digest != "" && asked.decision == nil {
		verdict = Ask(asked.Reason) // once asked, someone has to answer
	}
	if !verdict.Ask || r.allowedForGood(t.Name) {
		return nil, true
	}
	switch now := r.request(ctx, t, verdict.reason()); {
	case now.Digest == asked.Digest:
		return nil, asked.decision != nil
	case asked.changes == maxChanges:
		return c.refuse(Result{Code: CodePolicyBlocked, Text: "This call did not run: it has changed each time that approval was asked for it."}), false
	default:
		return []Event{{Type: EventApprovalRequested, Approval: now}}, false
	}
}

// inspect takes a call through validation, the hooks and policy.
func (r *run) inspect(ctx context.Context, original ToolCall) (*ticket, Verdict, *Result) {
	call := Call{
		ToolCall:       original,
		IdempotencyKey: digest(r.session.key.Tenant, r.session.key.ID, r.state.turn.id, original.ID),
	}
	if refusal := r.tools.validate(&call); refusal != nil {
		return nil, Verdict{}, refusal
	}
	valid := call.ToolCall
	verdict := r.screenCall(r.enter(ctx, call), &call.ToolCall)
	changed := call.Name != valid.Name || !bytes.Equal(call.Args, valid.Args)
	if changed && verdict.Code == "" {
		if refusal := r.tools.validate(&call); refusal != nil {
			refusal.Notes = []string{changedNote}
			return nil, Verdict{}, refusal
		}
	}

	ctx = r.enter(ctx, call)
	t := &ticket{scopeOf(ctx), changed}
	if verdict.Code == "" {
		verdict = verdict.then(r.session.judge(func() Verdict { return r.applyPolicy(ctx, &t.Call) }))
	}
	if verdict.Code != "" {
		return nil, verdict, &Result{Code: verdict.Code, Text: "This call was blocked and did not run: " + clip.Chars(verdict.reason(), maxNoteChars)}
	}
	return t, verdict, nil
}

// maxChanges ends the asking where a hook or a preview is different every time.
const maxChanges = 3

const changedNote = "The host changed this call."

func (r *run) applyPolicy(ctx context.Context, call *Call) (verdict Verdict) {
	if call.Tool.Access != nil {
		call.Access = call.Tool.Access(ctx, call.Args)
	}
	call.Access.Ask = cmp.Or(call.Access.Ask, call.Tool.Ask)
	if r.config.Policy != nil {
		verdict = r.config.Policy(ctx, *call)
	}
	if verdict.Code != "" && verdict.Code.Status() != StatusBlocked {
		verdict.Code = CodePolicyBlocked
	}
	return verdict.then(Verdict{Ask: call.Access.Ask != "", Reason: call.Access.Ask})
}

func (r *run) allowedForGood(tool string) (allowed bool) {
	r.log.view(func(s *state) { allowed = s.allowed[tool] })
	return allowed
}

const maxPreviewSize = 256 << 10

// request returns what an approver would be shown now.
func (r *run) request(ctx context.Context, t *ticket, reason string) *Approval {
	a := &Approval{CallID: t.ID, Tool: t.Name, Args: jsonx.Compact(t.Args), Reason: clip.Chars(reason, maxNoteChars)}
	if t.Tool.Preview != nil {
		r.session.judge(func() Verdict {
			a.Preview = clip.Middle(validText(t.Tool.Preview(t.context(ctx), t.Args)), maxPreviewSize)
			return Verdict{}
		})
	}
	if timeout := r.config.ApprovalTimeout; timeout > 0 {
		a.Expires = time.Now().UTC().Add(timeout)
	}
	a.Digest = digest(slices.Concat([]string{t.Name, string(t.Args), a.Preview, t.Access.Dir}, t.Access.Reads, []string{""}, t.Access.Writes)...)
	return a
}

func (t *ticket) context(ctx context.Context) context.Context {
	return context.WithValue(ctx, callKey{}, t.callScope)
}

func (t *ticket) intent() Event {
	call := ToolCall{t.ID, t.Name, jsonx.Compact(t.Args)}
	e := dataEvent(EventToolStarted, intent{
		callBody: newCallBody(call), Access: t.Access, TimeoutMS: t.Timeout.Milliseconds(),
		Repeatable: t.Tool.Repeatable, Final: t.Tool.Final,
	})
	e.Call = &call
	return e
}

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

const (
	maxNotes     = 32
	maxNoteChars = 4000
)

// classify gives a result its code, from the whole of it.
func (e ending) classify() Result {
	result := e.result
	result.Full, result.Process, result.Notes = nil, result.Process.clone(), slices.Clone(result.Notes)
	result, e.err = withCode(result, e.err)
	switch {
	case e.err != nil:
		if result.Code.Status() == StatusOK {
			result.Code = CodeToolError
		}
		result.Text = strings.TrimLeft(result.Text+"\n"+e.err.Error(), "\n")
	case result.Code == "" && reportsFailure(result.Text):
		result.Code = CodeToolReportedFailure
	case result.Code == "":
		result.Code = CodeOK
	case !isName(string(result.Code)):
		result.Notes = append(result.Notes, "The tool set a code that is not a short name: "+clip.Line(string(result.Code), 100))
		result.Code = CodeToolError
	}
	return result
}

// withCode moves an error that has a code into the result.
func withCode(result Result, err error) (Result, error) {
	code, ok := errors.AsType[Code](err)
	if !ok {
		return result, err
	}
	result.Code, result.Text = code, strings.TrimLeft(result.Text+"\n"+err.Error(), "\n")
	return result, nil
}

// reportsFailure reports whether text is a JSON object whose "ok" is false.
func reportsFailure(text string) bool {
	if !strings.HasPrefix(strings.TrimLeft(text, " \t\r\n"), "{") || !strings.Contains(text, "false") {
		return false
	}
	var members map[string]json.RawMessage // a struct would take "OK" too
	return json.Unmarshal([]byte(text), &members) == nil && string(members["ok"]) == "false"
}

// keepResult takes a classified result through the hooks, caps it and stores it,
// also after the run has been stopped.
func (r *run) keepResult(ctx context.Context, t *ticket, result Result) error {
	ctx = t.context(context.WithoutCancel(ctx))
	result = r.screenResult(ctx, t.ToolCall, result)
	result.Text = validText(result.Text)
	if t.changed {
		result.Notes = append(result.Notes, changedNote)
	}

	result.Keep = result.Keep && result.Code.Status() == StatusOK
	offered := result.Attachments
	result.Attachments = nil
	if result.Code.Status() == StatusOK && len(offered) > 0 {
		var err error
		if result.Attachments, err = r.keepAll(ctx, offered); err != nil {
			result.Notes = append(result.Notes, "Nothing was attached: "+classify(err).Reason)
		}
	}
	r.capText(ctx, t, &result)
	result.Notes = slices.Clone(result.Notes[max(0, len(result.Notes)-maxNotes):])
	for i, note := range result.Notes {
		result.Notes[i] = clip.Chars(validText(note), maxNoteChars)
	}
	return r.record(resultEvent(t.ToolCall, result))
}
