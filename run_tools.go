package belay

// This file is the gate, the one way to a tool. From the top: admit (validation,
// hooks, policy, approval), the stored intent, execute under a deadline, and
// storeResult. The batch at the end decides which calls go through together.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

// An admission is the gate's answer to a call.
type admission struct {
	kind admissionKind
	// call is ready to run, if it was admitted.
	call *activeCall
	// result is the call's end, if it was refused.
	result Result
	// events are stored first: a request for approval, or its expiry.
	events []Event
}

type admissionKind int

const (
	admitted admissionKind = iota
	refused
	held // for approval
)

func refuse(result Result, events ...Event) admission {
	return admission{kind: refused, result: result, events: events}
}

// admit decides whether an open call runs. asked is its request for approval, or zero.
func (r *run) admit(ctx context.Context, c callState, asked approvalState) admission {
	// 1. What the log has decided already.
	started := c.intent != nil // and was running when its driver stopped
	switch {
	case started && !c.intent.Repeatable:
		return refuse(mayHaveRun())
	case asked.decision != nil && !asked.decision.Approved:
		return refuse(asked.decision.refusal())
	case asked.decision == nil && asked.expired(time.Now()):
		d := Decision{CallID: c.ID, Digest: asked.Digest, By: "timeout", Reason: "nobody answered in time"}
		return refuse(d.refusal(), Event{Type: EventApprovalSettled, Decision: &d})
	}

	// 2. Validation, hooks and policy.
	call, verdict, refusal := r.inspect(ctx, c.ToolCall)
	switch {
	case started && (refusal != nil || !call.Tool.Repeatable): // "it did not run" would be untrue
		return refuse(mayHaveRun())
	case refusal != nil:
		return refuse(*refusal)
	}

	// 3. Approval, which covers only the very call that was shown.
	if !verdict.Ask && asked.Digest != "" && asked.decision == nil {
		verdict = Ask(asked.Reason) // once asked, someone has to answer
	}
	if !verdict.Ask || !call.Tool.ExplicitApproval && r.alwaysAllowed(call.Name) {
		return admission{kind: admitted, call: call}
	}
	request := r.approvalRequest(ctx, call, verdict.reason())
	switch {
	case request.Digest == asked.Digest && asked.decision != nil:
		return admission{kind: admitted, call: call}
	case request.Digest == asked.Digest:
		return admission{kind: held}
	case asked.changes == maxChanges:
		return refuse(Result{Code: CodePolicyBlocked, Text: "This call did not run: it has changed each time that approval was asked for it."})
	}
	return admission{kind: held, events: []Event{{Type: EventApprovalRequested, Approval: request}}}
}

// maxChanges ends the asking where a hook or a preview is different every time.
const maxChanges = 3

const changedNote = "The host changed this call."

// inspect takes a call through validation, the hooks and policy.
func (r *run) inspect(ctx context.Context, original ToolCall) (_ *activeCall, _ Verdict, refusal *Result) {
	kind := r.state.round.kind
	call := Call{
		ToolCall:       original,
		IdempotencyKey: digest(r.session.key.Tenant, r.session.key.ID, r.state.turn.id, original.ID),
		Direct:         kind != modelRound,
	}
	if refusal := r.tools.validate(&call, kind); refusal != nil {
		return nil, Verdict{}, refusal
	}

	valid := call.ToolCall
	verdict := r.hookCall(r.enter(ctx, call), &call.ToolCall)
	changed := call.Name != valid.Name || !bytes.Equal(call.Args, valid.Args)
	if changed && verdict.Code == "" {
		if refusal := r.tools.validate(&call, kind); refusal != nil {
			refusal.Notes = []string{changedNote}
			return nil, Verdict{}, refusal
		}
	}

	ctx = r.enter(ctx, call)
	active := activeCallOf(ctx)
	active.changed = changed
	if verdict.Code == "" {
		verdict = verdict.And(r.session.protect(func() Verdict { return r.applyPolicy(ctx, &active.Call) }))
	}
	if verdict.Code != "" {
		return nil, verdict, &Result{Code: verdict.Code, Text: "This call was blocked and did not run: " + clip.Chars(verdict.reason(), maxNoteChars)}
	}
	return active, verdict, nil
}

func (r *run) applyPolicy(ctx context.Context, call *Call) (verdict Verdict) {
	if call.Tool.Access != nil {
		call.Access = call.Tool.Access(ctx, call.Args)
	}
	call.Access.Ask = cmp.Or(call.Access.Ask, call.Tool.Ask)
	if r.config.Policy != nil {
		verdict = r.config.Policy(ctx, *call)
		for _, name := range call.Tool.Covers {
			other := *call
			other.Name = name
			verdict = verdict.And(r.config.Policy(ctx, other))
		}
	}
	if verdict.Code != "" && verdict.Code.Status() != StatusBlocked {
		verdict.Code = CodePolicyBlocked
	}
	return verdict.And(Verdict{Ask: call.Access.Ask != "", Reason: call.Access.Ask})
}

func (r *run) alwaysAllowed(tool string) (allowed bool) {
	r.log.view(func(s *state) { allowed = s.allowed[tool] })
	return allowed
}

const maxPreviewSize = 256 << 10

// approvalRequest returns what an approver would be shown now.
func (r *run) approvalRequest(ctx context.Context, call *activeCall, reason string) *Approval {
	a := &Approval{CallID: call.ID, Tool: call.Name, Args: jsonx.Compact(call.Args), Reason: clip.Chars(reason, maxNoteChars), Explicit: call.Tool.ExplicitApproval}
	var preview string // the digest covers it whole, so that a change in the part that is cut counts too
	if call.Tool.Preview != nil {
		r.session.contain(func() { preview = validText(call.Tool.Preview(call.context(ctx), call.Args)) })
	}
	a.Preview = clip.Middle(r.session.masker(ctx).Mask(preview), maxPreviewSize)
	if timeout := r.config.ApprovalTimeout; timeout > 0 {
		a.Expires = time.Now().UTC().Add(timeout)
	}
	a.Digest = digest(slices.Concat([]string{call.Name, string(call.Args), preview, call.Access.Dir}, call.Access.Reads, []string{""}, call.Access.Writes)...)
	return a
}

// intent returns the event that is stored before the call runs, so that a resume knows it may have.
func (c *activeCall) intent() Event {
	call := ToolCall{c.ID, c.Name, jsonx.Compact(c.Args)}
	e := dataEvent(EventToolStarted, intent{
		callBody: newCallBody(call), Access: c.Access, TimeoutMS: c.Timeout.Milliseconds(),
		Repeatable: c.Tool.Repeatable, Final: c.Tool.Final,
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
func (r *run) execute(ctx context.Context, call *activeCall) callEnd {
	measured := r.measure(call.context(ctx))
	if ctx.Err() != nil {
		measured()
		return r.interrupted(ctx, call, notRun("the run was stopped first"))
	}
	call.setRunning(true)
	end, returned := r.supervise(call.context(ctx), call)
	call.setRunning(false)
	call.changes = measured()

	// Going on after a pause or a wait is running the handler again.
	if call.pauses.hasPaused() {
		return callEnd{parked: true}
	}
	if events := call.park(end.err); events != nil {
		if call.Tool.Repeatable {
			return callEnd{parked: true, err: r.record(events...)}
		}
		end.err = errors.New("its child needs an approval, which only a Repeatable tool can wait for")
	}
	failure := call.childFailure(end.err)
	if failure != nil && end.ctxErr == nil && call.Direct && call.Tool.Repeatable {
		return callEnd{err: failure} // which leaves the call open, for a resume
	}
	result := end.classify()
	switch {
	case !returned && ctx.Err() != nil:
		return r.interrupted(ctx, call, mayHaveRun())
	case !returned:
		result = Result{Code: CodeToolTimeout, Text: fmt.Sprintf("The call passed its deadline of %v and did not stop. "+
			"Its work may go on, so check its effects before you repeat it.", call.Timeout)}
	case end.ctxErr == nil:
	case ctx.Err() == nil && result.Code != CodeToolTimeout:
		result.Code = CodeToolTimeout
		result.Notes = append(result.Notes, fmt.Sprintf("The call passed its deadline of %v, and may have done some or all of its work.", call.Timeout))
	case ctx.Err() != nil && (end.err != nil || result.Code == CodeInterrupted || result.Code == CodeToolTimeout):
		result.Code = CodeInterrupted
		result.Notes = append(result.Notes, "The run was stopped during this call, which may have done part of its work.")
		return r.interrupted(ctx, call, result)
	}
	return callEnd{err: r.storeResult(ctx, call, result)}
}

// interrupted leaves a call that is safe to repeat open, for a resume to run.
func (r *run) interrupted(ctx context.Context, call *activeCall, result Result) callEnd {
	if call.Tool.Repeatable {
		return callEnd{}
	}
	return callEnd{err: r.storeResult(ctx, call, result)}
}

// supervise waits for the handler as long as its traits allow.
func (r *run) supervise(ctx context.Context, call *activeCall) (end ending, returned bool) {
	ended := make(chan ending, 1)
	if call.Tool.MustFinish {
		go r.handle(context.WithoutCancel(ctx), call, ended)
		return r.awaitMustFinish(call, ended), true
	}
	ctx, cancel := context.WithTimeout(ctx, call.Timeout)
	defer cancel()
	call.pauses.cancel, call.pauses.cancelled = cancel, ctx.Done()
	go r.handle(ctx, call, ended)
	select {
	case end = <-ended:
		return end, true
	case <-ctx.Done():
	}
	select {
	case end = <-ended:
		return end, true
	case <-time.After(grace):
		go r.recordLateEnd(context.WithoutCancel(ctx), call, ended)
		return end, false
	}
}

func (r *run) handle(ctx context.Context, call *activeCall, ended chan<- ending) {
	end := ending{err: errors.New("the tool ended its goroutine without returning")}
	defer func() {
		if p := recover(); p != nil {
			r.session.logPanic(p)
			end.err = fmt.Errorf("the tool panicked: %v", p)
		}
		end.ctxErr = ctx.Err()
		ended <- end
	}()
	end.result, end.err = call.Tool.Handler(ctx, call.Args)
}

// awaitMustFinish waits for a must-finish tool, and reports it if it is late.
func (r *run) awaitMustFinish(call *activeCall, ended <-chan ending) ending {
	select {
	case end := <-ended:
		return end
	case <-time.After(call.Timeout):
	}
	// If the store has failed, storing the result will say so.
	_ = r.record(Event{Type: EventToolLate, Call: &ToolCall{ID: call.ID, Name: call.Name}})
	end := <-ended
	end.result.Notes = append(end.result.Notes, fmt.Sprintf("The call ended late, after its deadline of %v.", call.Timeout))
	return end
}

// recordLateEnd outlives the run if it has to. It stores facts only, since no
// hook has seen the text.
func (r *run) recordLateEnd(ctx context.Context, call *activeCall, ended <-chan ending) {
	result := (<-ended).classify()
	if call.Tool.Cleanup != nil {
		r.session.contain(func() { call.Tool.Cleanup(ctx) })
	}
	late := Event{Type: EventToolLate, Turn: call.Turn, Call: &ToolCall{ID: call.ID, Name: call.Name}, Result: &Result{Code: result.Code, Process: result.Process}}
	if err := r.session.post(ctx, late); err != nil {
		r.logger.Warn("belay: a call's late end was not stored", "session", call.Session, "call", call.ID, "error", err)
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

// storeResult takes a classified result through the hooks, caps it and stores it,
// also after the run has been stopped.
func (r *run) storeResult(ctx context.Context, call *activeCall, result Result) error {
	ctx = call.context(context.WithoutCancel(ctx))
	result.Changes = call.changes
	result = r.hookResult(ctx, call.ToolCall, result)
	maskResult(r.session.masker(ctx), &result)
	result.Text = validText(result.Text)
	var blocked *Error
	if call.Tool.Final && !call.Direct && result.Code == CodeOK { // so its text is the turn's answer
		blocked = r.textHooks(ctx).text(&result.Text)
	}
	if blocked != nil {
		result = withheld(result, blocked.Reason)
	}
	if call.changed {
		result.Notes = append(result.Notes, changedNote)
	}

	result.Keep = result.Keep && result.Code.Status() == StatusOK
	offered := result.Attachments
	result.Attachments = nil
	if result.Code.Status() == StatusOK && len(offered) > 0 {
		var err error
		if result.Attachments, err = r.session.storeAttachments(ctx, offered); err != nil {
			result.Notes = append(result.Notes, "Nothing was attached: "+classify(err).Reason)
		}
	}
	r.capText(ctx, call, &result)
	result.Notes = slices.Clone(result.Notes[max(0, len(result.Notes)-maxNotes):])
	for i, note := range result.Notes {
		result.Notes[i] = clip.Chars(validText(note), maxNoteChars)
	}
	err := r.record(resultEvent(call.ToolCall, result))
	if err == nil && blocked != nil {
		return blocked
	}
	return err
}

// callTools takes the open calls through the gate in order. Neighbours that may
// do so run together, and any other call runs alone.
func (r *run) callTools(ctx context.Context) error {
	calls := r.state.round.calls
	b := &batch{run: r, ended: make(chan callEnd, len(calls))}
	ctx, b.cancel = context.WithCancel(ctx)
	defer b.abort()
	for _, c := range calls {
		if !b.add(ctx, c) {
			break
		}
	}
	b.waitFor(0)
	return b.err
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
		c = *open
		if a := s.round.approval(c.ID); a != nil {
			asked = *a
		}
	})
	if c.result != nil {
		return true
	}
	// Hooks and policy must see the world as the calls before have left it.
	named := b.tools.find(c.Name, b.state.round.kind)
	parallel := named == nil || named.Parallel
	if !b.makeRoom(ctx, parallel) {
		return false
	}

	a := b.admit(ctx, c, asked)
	switch a.kind {
	case refused:
		b.tellBlocked(ctx, named, c.ToolCall, a.result)
		b.fail(b.record(append(a.events, resultEvent(c.ToolCall, a.result))...))
		return true
	case held:
		b.fail(b.record(a.events...))
		b.held = true
		return parallel
	default:
		return b.start(ctx, a.call)
	}
}

// start stores a call's intent, runs the call, and reports whether later ones may follow.
func (b *batch) start(ctx context.Context, call *activeCall) bool {
	// A hook may have chosen another tool, which has to run alone.
	if !b.makeRoom(ctx, call.Tool.Parallel) {
		return false
	}
	intent := call.intent()
	if b.fail(b.record(intent)) {
		return false
	}
	b.flush()
	b.running++
	traced := b.tracer.begin(ctx, intent)
	go func() { b.ended <- b.execute(traced, call) }()
	if call.Tool.Parallel {
		return true
	}
	b.waitFor(0)
	return !b.held
}

func (b *batch) tellBlocked(ctx context.Context, tool *boundTool, call ToolCall, result Result) {
	if tool == nil || tool.Blocked == nil || result.Code.Status() != StatusBlocked {
		return
	}
	ctx = b.enter(ctx, Call{ToolCall: call, Tool: &tool.Tool})
	activeCallOf(ctx).setRunning(true)
	defer activeCallOf(ctx).setRunning(false)
	b.session.contain(func() { tool.Blocked(ctx, call.Args, result) })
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
	b.flush()
	for b.running > n {
		select {
		case <-b.posted:
		case end := <-b.ended:
			b.running--
			b.held = b.held || end.parked
			b.fail(end.err)
		}
		b.flush()
	}
}

// fail stops the batch if err, which ends the run, is not nil.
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
