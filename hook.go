package belay

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
)

// A Hook can pass, change or block what moves through an agent. Hooks run in
// order, each seeing the changes of those before it, and the first block ends
// the chain. A hook that panics blocks. Any field may be nil.
//
// Hooks are called concurrently, and the context answers [CallFrom].
type Hook struct {
	// Input sees what a user sends, before it is stored: prompts, steering, and with
	// [Call.History] set, seeded messages, notices and [Input.Stored]. Blocked input
	// is not stored, and the sender gets a [ContentFiltered] error.
	Input func(ctx context.Context, in *Input) Verdict
	// Text sees what an assistant says, before it is stored: replies, a Final tool's
	// answer, and with [Call.History] set, reasoning, citations, summaries and seeded messages.
	// While any hook has this field, nothing streams until the hooks have passed it.
	// Blocked reasoning and citations are dropped, and other blocked text fails the run with [ContentFiltered].
	Text func(ctx context.Context, text *string) Verdict
	// Call sees a valid call before policy does, and may change its name and
	// arguments. The changed call is validated again. It is the only hook that
	// can [Ask]. It sees a call again when the session is resumed, and should
	// then make the same change, since an approval covers only what was shown.
	Call func(ctx context.Context, call *ToolCall) Verdict
	// Result sees the whole result of a call that ran, and may change its text,
	// attachments and notes. Code, process facts, changes and artifacts stay as measured.
	Result func(ctx context.Context, call ToolCall, result *Result) Verdict

	// Measure is called just before a call runs, and the function that
	// it returns when the call has ended in any way. That gives [Result.Changes].
	Measure func(ctx context.Context) (end func() *Changes)
	// Total is called as a run ends, and gives [Outcome.Changes].
	Total func(ctx context.Context) *Changes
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

// textHooks applies the Input and Text hooks of a role.
type textHooks struct {
	ctx     context.Context
	session *Session
	hooks   []Hook
}

// hooksFor returns the hooks for use outside a run's loop. If j is nil, the log is read when it is needed.
func (s *Session) hooksFor(ctx context.Context, role string, j *journal) (textHooks, error) {
	if s.err != nil {
		return textHooks{}, s.err
	}
	p, err := s.agent.revision.Load().profileFor(role)
	if err != nil {
		return textHooks{}, err
	}
	call := &activeCall{Call: Call{Agent: cmp.Or(p.agent, s.agent), Session: s.key.ID, Caller: s.caller}}
	call.active, call.log = call, sync.OnceValue(func() *journal {
		if j == nil {
			j, _ = s.read(ctx) // the write that follows reports the failure
		}
		return cmp.Or(j, &journal{state: newState()})
	})
	return textHooks{call.context(ctx), s, p.config.Hooks}, nil
}

func (r *run) textHooks(ctx context.Context) textHooks {
	return textHooks{ctx, r.session, r.config.Hooks}
}

// forHistory returns hooks whose context has [Call.History] set.
func (t textHooks) forHistory() textHooks {
	call := CallFrom(t.ctx)
	call.History = true
	t.ctx = (&activeCall{Call: call}).context(t.ctx)
	return t
}

// input takes input through the hooks, and checks what comes out. If the input has a key,
// it returns the digest to store. That leaves out what the hooks add, which may differ on a
// retry, and what they take out, which could be guessed from it.
func (t textHooks) input(in *Input) (sum string, _ error) {
	in.Attachments = slices.Clone(in.Attachments)
	masker := t.session.masker(t.ctx)
	maskInput(masker, in)
	given := *in
	given.Stored = new(in.storedText())
	sum, files, stored := in.digest(), in.attachmentsDigest(), in.Stored
	for _, h := range t.hooks {
		if h.Input == nil {
			continue
		}
		v := t.session.protect(func() Verdict { return h.Input(t.ctx, in) })
		if v.stops() {
			return "", errorf(ContentFiltered, "a hook blocked the input: %s", v.reason())
		}
	}
	// Text that the caller wants stored instead has not been through the hooks yet.
	unseen := stored != nil && in.Stored == stored && strings.TrimSpace(*stored) != ""
	if len(t.hooks) > 0 {
		maskInput(masker, in) // what they have added
	}
	if unseen {
		text, err := t.history(RoleUser, *stored)
		if err != nil {
			return "", err
		}
		in.Stored = &text
	}
	if sum != "" && (!strings.Contains(in.storedText(), *given.Stored) || in.attachmentsDigest() != files) {
		given.Stored, given.Attachments = new(wordsLeft(*given.Stored, in.storedText())), in.Attachments
		sum = given.digest()
	}
	return sum, in.validate()
}

// word also ends at what separates values in JSON, and clauses in scripts that have no spaces.
var word = regexp.MustCompile(`[^\s",;，。、；]+`)

// wordsLeft returns the words of given that changed still has, in either case.
func wordsLeft(given, changed string) string {
	has := map[string]bool{}
	for _, w := range word.FindAllString(strings.ToLower(changed), -1) {
		has[w] = true
	}
	words := word.FindAllString(strings.ToLower(given), -1)
	return strings.Join(slices.DeleteFunc(words, func(w string) bool { return !has[w] }), " ")
}

// history returns the text to store for a message that is no new prompt or reply.
func (t textHooks) history(role MessageRole, text string) (string, error) {
	t, text = t.forHistory(), t.session.masker(t.ctx).Mask(text)
	if role == RoleAssistant {
		if failure := t.text(&text); failure != nil {
			return "", failure
		}
		return text, nil
	}
	in := Text(text)
	if !slices.ContainsFunc(t.hooks, func(h Hook) bool { return h.Input != nil }) {
		return validText(text), nil
	}
	_, err := t.input(&in)
	return in.storedText(), err
}

// holdsText reports whether any hook wants to see a reply before the caller does.
func (t textHooks) holdsText() bool {
	return slices.ContainsFunc(t.hooks, func(h Hook) bool { return h.Text != nil })
}

func (t textHooks) text(text *string) *Error {
	for _, h := range t.hooks {
		if h.Text == nil || *text == "" {
			continue
		}
		v := t.session.protect(func() Verdict { return h.Text(t.ctx, text) })
		if v.stops() {
			return &Error{Code: ContentFiltered, Reason: "a hook blocked the model's text: " + v.reason(), byHook: true}
		}
	}
	*text = validText(*text)
	return nil
}

// reply takes a reply's reasoning and text through the hooks.
func (t textHooks) reply(m *Message) *Error {
	before := *m
	if t.forHistory().text(&m.Reasoning) != nil {
		m.Reasoning = ""
	}
	failure := t.text(&m.Text)
	m.Citations = t.forHistory().citations(m.Citations)
	if !strings.Contains(m.Text, before.Text) || !strings.Contains(m.Reasoning, before.Reasoning) || !slices.Equal(m.Citations, before.Citations) {
		m.Opaque = nil // the provider's own copy has what the hook took out
	}
	return failure
}

// citations drops those that a hook blocks, or whose address it changes: that would lead elsewhere.
func (t textHooks) citations(all []Citation) (passed []Citation) {
	for _, c := range all {
		address := c.URL
		if t.text(&address) == nil && address == c.URL && t.text(&c.Title) == nil {
			passed = append(passed, c)
		}
	}
	return passed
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
		shown.Process, shown.Artifacts, shown.Changes = result.Process.clone(), slices.Clone(result.Artifacts), result.Changes.masked(nil)
		if v := r.session.protect(func() Verdict { return h.Result(ctx, call, &shown) }); v.stops() {
			return withheld(result, v.reason())
		}
		result.Text, result.Notes, result.Attachments = shown.Text, shown.Notes, shown.Attachments
	}
	return result
}

func withheld(result Result, reason string) Result {
	return Result{Code: CodeResultWithheld, Process: result.Process, Changes: result.Changes, Text: fmt.Sprintf(
		"The call ran and ended as %s, but its result was withheld: %s", result.Code, reason)}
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
