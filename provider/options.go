package provider

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/wire"
)

// An option is a part of a request that the request can do without.
type option struct {
	omit wire.Quirks
	// words are those by which a refusal may name it.
	words []string
	// setting names it to the user, if they asked for it.
	setting string
}

// options are in the order in which they are given up.
var options = [...]option{
	{omit: wire.OmitSchema, words: []string{"schema", "format", "mime type", "grammar"}},
	{omit: wire.OmitRequireCall, words: toolChoiceWords},
	{omit: wire.OmitForbidCalls, words: toolChoiceWords},
	{omit: wire.FilesAfterResults, words: []string{"function_response", "function response", "tool_result", ".output"}},
	{omit: wire.OmitSummary, words: []string{"summar", "display", "thoughts"}},
	{omit: wire.OmitEager, words: []string{"eager"}},
	{omit: wire.OmitSearchParts, words: []string{"server_side_tool", "serversidetool", "circulation"}},
	{omit: wire.OmitTemperature, words: []string{"temperature"}, setting: "temperature"},
	{omit: wire.OmitEffort, words: []string{"effort", "thinking", "reasoning"}, setting: "effort"},
	{omit: wire.OmitSearch, words: []string{"search"}, setting: "web search"},
	{omit: wire.OmitCache, words: []string{"cache"}},
	{omit: wire.OmitUsageOption, words: []string{"include_usage"}},
	{omit: wire.OmitOutputLimit, words: []string{"max_tokens", "max_output_tokens", "maxoutputtokens", "max_completion_tokens"}, setting: "output limit"},
	{omit: wire.FewTools},
}

var toolChoiceWords = []string{"tool_choice", "tool choice", "calling_config", "callingconfig"}

// perRun are the options that a server may take in one request and refuse in another.
const perRun = wire.OmitSchema

// configured returns the options that the user asked for.
func (m *model) configured() wire.Quirks {
	return wire.OmitTemperature.If(m.temperature != nil) | wire.OmitEffort.If(m.effort != "") |
		wire.OmitSearch.If(m.webSearch) | wire.OmitOutputLimit.If(m.maxOutput > 0)
}

// inUse returns the options that the latest attempt had, as far as its wire has them.
func (x *exchange) inUse() wire.Quirks {
	s, q := x.settings(), x.traits.quirks
	return (x.configured() | wire.OmitSummary | wire.OmitCache | wire.OmitUsageOption |
		wire.OmitSchema.If(s.Schema != nil) | wire.OmitRequireCall.If(s.RequireCall) | wire.OmitForbidCalls.If(s.ForbidCalls) |
		wire.OmitSearchParts.If(s.WebSearch) | wire.OmitOutputLimit.If(s.OutputLimit > 0) |
		wire.OmitEager.If(q.Has(wire.EagerTools) && x.toolset.Offered > 0) | wire.FewTools.If(x.toolset.Offered > wire.FewToolsLimit) |
		wire.FilesAfterResults.If(x.filesInResults)) &^ q
}

// suspects returns the options of the latest attempt that no request has yet succeeded with.
func (x *exchange) suspects() (suspects wire.Quirks) {
	const inPrompt = wire.OmitEager | wire.FewTools | wire.FilesAfterResults | wire.OmitSearch
	unproven := x.inUse() &^ x.traits.proven
	sent, _ := x.tail()
	for _, o := range options {
		if !unproven.Has(o.omit) {
			continue
		}
		without := *x
		without.traits.quirks |= o.omit
		without.sentLimit = without.outputLimit()
		tail, _ := without.tail()
		suspects |= o.omit.If(inPrompt.Has(o.omit) || !bytes.Equal(tail, sent))
	}
	return suspects
}

// A trial is the search for the options that a server refuses. A refusal costs nothing, so
// each try is the real request, and the first that succeeds gives the reply.
type trial struct {
	refusal     *fault.Failure // the first, which is reported if nothing helps
	suspects    wire.Quirks
	omitted     wire.Quirks // in the latest try
	named       wire.Quirks // by any refusal so far
	next, tried []wire.Quirks
}

// omitOptions leaves out first the options that f names, then each suspect alone, and last all of
// them. It reports false when there is nothing more to try.
func (x *exchange) omitOptions(f *fault.Failure) bool {
	t := &x.trial
	if t.refusal == nil {
		t.refusal, t.suspects = f, x.suspects()
		for _, o := range options {
			// The agent sends several probes, so each gets few tries.
			if t.suspects.Has(o.omit) && o.omit != t.suspects && !x.req.Probe {
				t.next = append(t.next, o.omit)
			}
		}
		t.next = append(t.next, t.suspects)
	}
	var try wire.Quirks
	for _, o := range options {
		if (t.suspects &^ t.named).Has(o.omit) && f.Says(o.words...) {
			t.named |= o.omit
			try = o.omit | t.omitted.If(f.Summary != t.refusal.Summary) // a new complaint shows that the last try helped
			break
		}
	}
	for try == 0 || slices.Contains(t.tried, try) {
		if len(t.next) == 0 {
			return false
		}
		try, t.next = t.next[0], t.next[1:]
	}
	x.traits.quirks = x.traits.quirks&^t.omitted | try
	t.omitted, t.tried = try, append(t.tried, try)
	return true
}

// warn adds to reply what its session has not yet been told.
func (x *exchange) warn(reply *belay.Reply) {
	tell := func(format string, args ...any) {
		text := x.info.Name + ": " + fmt.Sprintf(format, args...)
		if x.known.told.add([]byte(x.req.Session + "\x00" + text)) {
			reply.Warnings = append(reply.Warnings, text)
		}
	}
	if x.droppedReasoning {
		tell("the server refused the model's earlier reasoning, so requests go without it")
	}
	for _, reason := range x.toolset.Omitted {
		tell("%s", reason)
	}
	for _, o := range options {
		if (x.configured() & x.traits.quirks).Has(o.omit) {
			tell("the server does not take the %s that is set, so requests go without it: change or remove that setting for this model", o.setting)
		}
	}
}
