package belay

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
)

// A Hook can pass, change or block what moves through an agent. Hooks run in
// order, each seeing the changes of those before it, and the first block ends
// the chain. A hook that panics blocks. Any field may be nil.
//
// Hooks are called concurrently, and the context answers [CallFrom].
type Hook struct {
	// Input sees what a user sends, before it is stored. Blocked input is not
	// stored, and the sender gets a [ContentFiltered] error.
	Input func(ctx context.Context, in *Input) Verdict
	// Text sees an assistant's text before it is stored. While any hook has this
	// field, text is held back until the hooks have passed it. Blocked text fails
	// the run with [ContentFiltered].
	Text func(ctx context.Context, text *string) Verdict
	// Call sees a valid call before policy does, and may change its name and
	// arguments. The changed call is validated again. It is the only hook that
	// can [Ask]. It sees a call again when the session is resumed, and should
	// then make the same change, since an approval covers only what was shown.
	Call func(ctx context.Context, call *ToolCall) Verdict
	// Result sees the whole result of a call that ran, and may change its text,
	// attachments and notes. Code, process facts and artifacts stay as measured.
	Result func(ctx context.Context, call ToolCall, result *Result) Verdict
}

// A Policy has the last word on a call, after every hook. It is called
// concurrently, and again before an approved call runs.
type Policy func(ctx context.Context, call Call) Verdict

// A Verdict is the answer of a [Hook] or a [Policy]. The zero value passes.
type Verdict struct {
	// Code, if set, blocks. Its status should be blocked.
	Code Code
	// Ask makes the call wait for approval, unless something blocks it.
	Ask bool
	// Reason is for the model after a block, and for the approver after an Ask.
	Reason string
}

// Block returns the verdict with which a hook blocks.
func Block(reason string) Verdict { return Verdict{Code: CodeHookBlocked, Reason: reason} }

// Ask returns the verdict that makes a call wait for approval.
func Ask(reason string) Verdict { return Verdict{Ask: true, Reason: reason} }

// Strictest returns the policy that applies several: the first block wins, and else
// a call waits if any of them asks, for all of their reasons. Nil policies are skipped,
// and if there are no others the result is nil.
func Strictest(policies ...Policy) Policy {
	policies = slices.DeleteFunc(slices.Clone(policies), func(p Policy) bool { return p == nil })
	switch len(policies) {
	case 0:
		return nil
	case 1:
		return policies[0]
	}
	return func(ctx context.Context, call Call) (v Verdict) {
		for _, p := range policies {
			v = v.And(p(ctx, call))
			if v.Code != "" {
				break
			}
		}
		return v
	}
}

// And joins two verdicts by the rule of [Strictest], which the gate also applies to
// hooks, policy and a tool's own request for approval.
func (v Verdict) And(next Verdict) Verdict {
	switch {
	case v.Code != "":
		return v
	case next.Code != "" || !v.Ask:
		return next
	case !next.Ask || next.Reason == "" || strings.Contains("; "+v.Reason+"; ", "; "+next.Reason+"; "):
		return v
	case v.Reason == "":
		return next
	}
	return Ask(v.Reason + "; " + next.Reason)
}

// protect calls a hook or a policy. One that panics has passed nothing.
func (s *Session) protect(f func() Verdict) (v Verdict) {
	defer func() {
		if p := recover(); p != nil {
			s.logPanic(p)
			v = Block(fmt.Sprint("a check on the host failed: ", p))
		}
	}()
	v = f()
	if v.Code != "" && v.Code.Status() != StatusBlocked {
		v.Code = CodeHookBlocked
	}
	return v
}

// contain calls a user's function whose panic must not end the run.
func (s *Session) contain(f func()) {
	s.protect(func() Verdict { f(); return Verdict{} })
}

func (s *Session) logPanic(p any) {
	s.agent.config().Logger.Error("belay: recovered a panic", "session", s.key.ID, "panic", p, "stack", string(debug.Stack()))
}

// stops reports whether v stops something that cannot wait for approval.
func (v Verdict) stops() bool { return v.Code != "" || v.Ask }

func (v Verdict) reason() string { return cmp.Or(validText(v.Reason), "no reason was given") }

// hookInput takes input through the hooks, and checks what comes out.
func (s *Session) hookInput(ctx context.Context, hooks []Hook, in *Input) error {
	ctx = (&activeCall{Call: Call{Agent: s.agent, Session: s.key.ID, Caller: s.caller}}).context(ctx)
	in.Attachments = slices.Clone(in.Attachments)
	for _, h := range hooks {
		if h.Input == nil {
			continue
		}
		if v := s.protect(func() Verdict { return h.Input(ctx, in) }); v.stops() {
			return &Error{Code: ContentFiltered, Reason: "a hook blocked the input: " + v.reason()}
		}
	}
	return in.check()
}

func (r *run) hookText(ctx context.Context, text *string) *Error {
	for _, h := range r.config.Hooks {
		if h.Text == nil {
			continue
		}
		if v := r.session.protect(func() Verdict { return h.Text(ctx, text) }); v.stops() {
			return &Error{Code: ContentFiltered, Reason: "a hook blocked the model's text: " + v.reason()}
		}
	}
	*text = validText(*text)
	return nil
}

// hookCall returns the hooks' verdicts, joined.
func (r *run) hookCall(ctx context.Context, call *ToolCall) (verdict Verdict) {
	for _, h := range r.config.Hooks {
		if h.Call == nil {
			continue
		}
		changed := ToolCall{call.ID, call.Name, slices.Clone(call.Args)}
		v := r.session.protect(func() Verdict { return h.Call(ctx, &changed) })
		call.Name, call.Args = changed.Name, changed.Args
		verdict = verdict.And(v)
		if verdict.Code != "" {
			break
		}
	}
	return verdict
}

// hookResult lets hooks change what a result says, but not what was measured.
func (r *run) hookResult(ctx context.Context, call ToolCall, result Result) Result {
	for _, h := range r.config.Hooks {
		if h.Result == nil {
			continue
		}
		shown := result
		shown.Process, shown.Artifacts = result.Process.clone(), slices.Clone(result.Artifacts)
		if v := r.session.protect(func() Verdict { return h.Result(ctx, call, &shown) }); v.stops() {
			return Result{Code: CodeResultWithheld, Process: result.Process, Text: fmt.Sprintf(
				"The call ran and ended as %s, but its result was withheld: %s", result.Code, v.reason())}
		}
		result.Text, result.Notes, result.Attachments = shown.Text, shown.Notes, shown.Attachments
	}
	return result
}

func (p *Process) clone() *Process {
	if p == nil {
		return nil
	}
	c := *p
	if p.ExitCode != nil {
		c.ExitCode = new(*p.ExitCode)
	}
	return &c
}
