package belay

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/jsonx"
)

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
