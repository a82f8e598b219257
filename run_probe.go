package belay

// This file questions a server with probes, where its answer alone does not say what is
// wrong: which part of a request it refuses, and whether it drops input without a word.

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/text/clip"
)

// probe sends a request whose reply is thrown away, and stores what that used.
func (r *run) probe(ctx context.Context, model Model, req Request) (Usage, error) {
	req.Probe = true
	reply, err := model.Generate(ctx, &req, func(Delta) {})
	usage := meter(model.Info(), &req, reply, err, 0)
	r.charge(usage)
	if storeErr := r.record(Event{Type: EventProbed, Usage: &usage}); storeErr != nil {
		return usage, storeErr
	}
	return usage, err
}

// A part is a piece of a request that can be left out: a tool, or of the message that was
// complete at Seq, a file, a result or else the text. Files and results count from one.
type part struct {
	Tool   string `json:"tool,omitempty"`
	Seq    int64  `json:"message,omitempty"`
	File   int    `json:"file,omitempty"`
	Result int    `json:"result,omitempty"`
}

type partSet map[part]bool

func (set partSet) with(parts []part, in bool) partSet {
	next := partSet{}
	maps.Copy(next, set)
	for _, p := range parts {
		next[p] = in
	}
	return next
}

// omit returns the entry's message without the parts, and with a note in the place of each.
func (set partSet) omit(e entry) *Message {
	const note = "[%s was left out, because the model's provider refused the request that had it.]"
	m, changed := *e.message, false
	m.Attachments, m.ToolOutputs = nil, slices.Clone(m.ToolOutputs)
	if set[part{Seq: e.seq}] {
		m.Text, changed = fmt.Sprintf(note, "This message"), true
	}
	var owners []*ToolOutput // of each file
	for i := range m.ToolOutputs {
		out := &m.ToolOutputs[i]
		owners = append(owners, slices.Repeat([]*ToolOutput{out}, out.Files)...)
		if set[part{Seq: e.seq, Result: i + 1}] {
			out.Text, changed = fmt.Sprintf(note, "The call ran, but its result"), true
		}
	}
	for i, a := range e.message.Attachments {
		if !set[part{Seq: e.seq, File: i + 1}] {
			m.Attachments = append(m.Attachments, a)
			continue
		}
		text := &m.Text
		if i < len(owners) {
			text = &owners[i].Text
			owners[i].Files--
		}
		*text, changed = *text+"\n"+fmt.Sprintf(note, fmt.Sprintf("The file %q", a.Name)), true
	}
	if !changed {
		return e.message
	}
	return &m
}

func (set partSet) omitTools(tools []*Tool) []*Tool {
	if len(set) == 0 {
		return tools
	}
	return slices.DeleteFunc(slices.Clone(tools), func(t *Tool) bool { return set[part{Tool: t.Name}] })
}

// suspects are the parts of a request that the model has not yet taken.
type suspects struct{ tools, texts, files []part }

func (r *run) suspects(model string) (s suspects) {
	entries := r.state.history.entries
	if r.state.toolsTakenBy != model {
		// The runtime's own, and then in the order given, so that a limit on their number costs those added last.
		own := slices.DeleteFunc(slices.Clone(r.tools.sorted), func(t *Tool) bool {
			return slices.ContainsFunc(r.config.Tools, func(given *Tool) bool { return given.Name == t.Name })
		})
		for _, t := range slices.Concat(own, r.config.Tools) {
			s.tools = append(s.tools, part{Tool: t.Name})
		}
	}
	answered := false // by any model, after the entry
	for _, e := range slices.Backward(entries) {
		m := e.message
		if m.Role == RoleAssistant && m.Model == model {
			break
		}
		answered = answered || m.Role == RoleAssistant
		for i := range m.Attachments {
			s.files = append(s.files, part{Seq: e.seq, File: i + 1})
		}
		if answered {
			continue
		}
		for i := range m.ToolOutputs {
			s.texts = append(s.texts, part{Seq: e.seq, Result: i + 1})
		}
		if e.kind == plainEntry && e.quotes != nil && e.seq <= r.state.turn.after { // the prompt of a turn that failed
			s.texts = append(s.texts, part{Seq: e.seq})
		}
	}
	for _, list := range []*[]part{&s.tools, &s.texts, &s.files} {
		*list = slices.DeleteFunc(*list, func(p part) bool { return r.state.history.omitted[p] })
	}
	return s
}

// suspectsOf narrows the suspects of a failure that mostly has a cause outside the request.
func (r *run) suspectsOf(failure *Error, model string) suspects {
	all := r.suspects(model)
	few := suspects{files: all.files}
	switch failure.Code {
	case InputInvalid:
		return all
	case ContentFiltered, AuthInvalid: // a filter or a firewall ends the turn, but not the next one too
		few.texts = slices.DeleteFunc(all.texts, func(p part) bool { return p.Seq > r.state.turn.after })
	case ProviderTemporary: // as local servers report a schema that they cannot make a grammar of
		if reason := strings.ToLower(failure.Reason); strings.Contains(reason, "schema") || strings.Contains(reason, "grammar") {
			few.tools = all.tools
		}
	}
	return few
}

const (
	// maxProbes bounds one search. It is enough to find several tools among hundreds.
	maxProbes = 64
	// maxRefusedInARow ends a search that has met a limit on the number of tools or files.
	maxRefusedInARow = 16
)

// A search finds the least that a server needs left out of a request.
type search struct {
	*run
	ctx    context.Context
	model  Model
	req    *Request
	code   ErrorCode // of the refusal
	probes int
	// refused counts the probes since the last that was taken.
	refused int
	// unsure is set by a failure other than the refusal, after which no probe proves anything.
	unsure bool
}

// takes reports whether the server takes the entries without some parts.
func (s *search) takes(entries []entry, without partSet) bool {
	if s.unsure || s.probes == maxProbes || s.refused == maxRefusedInARow {
		return false
	}
	s.probes++
	req := *s.req
	req.Tools, req.Messages = without.omitTools(req.Tools), nil
	for _, e := range entries {
		req.Messages = append(req.Messages, without.omit(e))
	}
	_, err := s.probe(s.ctx, s.model, req)
	if err == nil {
		s.refused = 0
		return true
	}
	s.refused++
	s.unsure = classify(err).Code != s.code
	return false
}

// takesPadded reports whether the server takes the entries with filler in place of all the others.
func (s *search) takesPadded(entries []entry) bool {
	w, kept := s.window(), s.overhead
	for _, e := range entries {
		kept += e.size
	}
	// With a quarter more, since filler makes fewer tokens than most text does.
	missing := max(0, w.estimate()-int(w.tokensPerByte()*float64(kept))) * 5 / 4
	filler := entry{message: &Message{Role: RoleUser, Text: padding(missing + 1)}}
	return s.takes(append([]entry{filler}, entries...), s.state.history.omitted)
}

// padding returns text that every tokenizer makes at least so many tokens of.
func padding(tokens int) string { return strings.Repeat("the ", tokens) }

// takesFlattened reports whether the server takes the history as a repair would leave it.
func (s *search) takesFlattened() bool {
	flat := s.state.history
	flat.omitted = maps.Clone(flat.omitted)
	flat.flatten()
	return s.takes(flat.entries, flat.omitted)
}

// putBack returns without, less as many of the parts as the server takes, and reports
// whether that is all of them. refused says that it is already known not to be.
func (s *search) putBack(without partSet, parts []part, refused bool) (partSet, bool) {
	fewer := without.with(parts, false)
	switch {
	case len(parts) == 0 || !refused && s.takes(s.state.history.entries, fewer):
		return fewer, true
	case len(parts) == 1:
		return without, false
	}
	half := len(parts) / 2
	without, all := s.putBack(without, parts[:half], false)
	without, _ = s.putBack(without, parts[half:], all)
	return without, false
}

// mend looks for the cause of a refusal by trying without what is new in the request. It
// returns the events that leave that out from now on, or else the failure as it now knows it.
func (r *run) mend(ctx context.Context, model Model, req *Request, failure *Error) ([]Event, *Error) {
	h, name := &r.state.history, model.Info().Name
	s := &search{run: r, ctx: ctx, model: model, req: req, code: failure.Code}
	suspected := r.suspectsOf(failure, name)

	newest := h.newestRound()
	maybeSize := failure.Code == InputInvalid && len(newest) < len(h.entries)
	if len(suspected.tools)+len(suspected.texts)+len(suspected.files) == 0 && !maybeSize {
		return nil, failure
	}
	// A file is the cause of an overflow only if no summary would make room for it.
	if failure.Code == ContextOverflow && len(newest) < len(h.entries) && s.takes(newest, h.omitted) {
		return nil, failure
	}
	// A refusal that is not repeated would make any change look like the cure.
	if s.takes(h.entries, h.omitted) {
		if r.state.turn.attempt.streak > 0 {
			return nil, failure
		}
		return nil, errorf(ProviderTemporary, "the provider refused the request, and then took it: %s", failure.Reason)
	}

	// Files and tools first. Then the size and the form, since those cures lose less than a result that is left out.
	parts := slices.Concat(suspected.tools, suspected.files)
	taken := len(parts) > 0 && s.takes(h.entries, h.omitted.with(parts, true))
	olderAtFault := !taken && maybeSize && s.takes(newest, h.omitted)
	switch {
	case taken:
		suspected.texts = nil
	case olderAtFault && !s.takesPadded(newest):
		return nil, errorf(ContextOverflow, "the provider takes no request of this size: %s", failure.Reason)
	case failure.Code == InputInvalid && h.hasRounds() && s.takesFlattened():
		return nil, errorf(ToolReplayMismatch, "the provider takes the earlier calls only as text, and without their reasoning: %s", failure.Reason)
	case olderAtFault:
		cause := errorf(ContextOverflow, "the provider takes the request only without its older messages: %s", failure.Reason)
		cause.notOfSize = true
		return nil, cause
	default:
		parts = append(parts, suspected.texts...)
		taken = len(suspected.texts) > 0 && s.takes(h.entries, h.omitted.with(parts, true))
	}
	if !taken {
		return nil, failure
	}

	without := h.omitted.with(parts, true)
	for _, group := range [][]part{suspected.texts, suspected.tools, suspected.files} {
		without, _ = s.putBack(without, group, false)
	}
	parts = slices.DeleteFunc(parts, func(p part) bool { return !without[p] })
	if s.unsure || len(parts) == 0 {
		return nil, errorf(ProviderTemporary, "the provider refused the request, and probes found no part of it at fault: %s", failure.Reason)
	}
	return r.leaveOutEvents(name, parts, failure), nil
}

// leaveOutEvents record the parts, and tell the user and the model. A message has its own note.
func (r *run) leaveOutEvents(model string, parts []part, failure *Error) []Event {
	var names, tools []string
	for _, p := range parts {
		names = append(names, r.state.history.describe(p))
		if p.Tool != "" {
			tools = append(tools, p.Tool)
		}
	}
	events := []Event{
		dataEvent(EventLeftOut, omission{Model: model, Parts: parts}),
		warningEvent(fmt.Sprintf("%s takes the request only without %s, so the session goes on without: %s",
			model, clip.Chars(strings.Join(names, ", "), 2000), clip.Line(failure.Reason, 500))),
	}
	if tools != nil {
		events = append(events, noticeEvent(noticeLeftOut, "The provider refuses these tools, so you do not have them: "+
			clip.Chars(strings.Join(tools, ", "), 2000)+". Say so if the task needs one."))
	}
	return events
}

func (h *history) describe(p part) string {
	if p.Tool != "" {
		return "the tool " + p.Tool
	}
	m := h.entries[slices.IndexFunc(h.entries, func(e entry) bool { return e.seq == p.Seq })].message
	switch {
	case p.File > 0:
		return fmt.Sprintf("the file %q", m.Attachments[p.File-1].Name)
	case p.Result > 0:
		return "the result of " + m.ToolOutputs[p.Result-1].CallID
	}
	return fmt.Sprintf("the message %q", title(m.Text))
}

// newestRound returns the task, and what has come since the model's last reply with that reply.
func (h *history) newestRound() []entry {
	from := len(h.entries)
	for from > 0 && (from == len(h.entries) || h.entries[from].message.Role != RoleAssistant) {
		from--
	}
	var newest []entry
	for i, e := range h.entries {
		if i >= from || e.kind == taskEntry {
			e.message = unsigned(e.message)
			newest = append(newest, e)
		}
	}
	for len(newest) > 1 && newest[0].message.Role != RoleUser { // as servers require
		newest = newest[1:]
	}
	return newest
}

// checkTruncation fails a call of which the server read only a part, as some do beyond their window.
// A count that is too low raises the suspicion, but it may only leave out cached tokens.
// So a probe adds words at the start, which a server that reads everything must count.
func (r *run) checkTruncation(ctx context.Context, model Model, req *Request, counted Usage) *Error {
	const (
		leastWindow = 1000 // a count below it is no server's limit
		tolerance   = 256
	)
	info := model.Info()
	if info.Scripted || counted.Estimated || counted.InputTokens < leastWindow || r.state.history.bytes < r.readWhole*2 {
		return nil
	}
	missing := r.leastTokens(info.Name, req, counted) - counted.InputTokens
	tooLow := missing >= tolerance
	if !tooLow && !looksCapped(counted.InputTokens, req) {
		return nil
	}
	missing = max(missing, 1)
	added := 2 * (missing + tolerance)
	padded := *req
	padded.Instructions = padding(added) + req.Instructions
	padded.Messages = nil
	for _, m := range req.Messages {
		padded.Messages = append(padded.Messages, unsigned(m))
	}
	probed, err := r.probe(ctx, model, padded)
	grown := probed.InputTokens - counted.InputTokens
	if !tooLow && grown > tolerance/2 { // the count was that length by chance
		return nil
	}
	if err != nil || probed.Estimated || grown >= added*9/10 || !r.countsInput(ctx, model, counted) {
		r.readWhole = r.state.history.bytes
		return nil
	}
	window := max(counted.InputTokens, probed.InputTokens)
	return &Error{Code: ContextOverflow, ContextWindow: window, Reason: fmt.Sprintf(
		"the server read only %d tokens of at least %d, and dropped the rest without an error: raise its context length",
		counted.InputTokens, counted.InputTokens+missing)}
}

// countsInput reports whether a short request is counted as less. Some gateways report a fixed number.
func (r *run) countsInput(ctx context.Context, model Model, counted Usage) bool {
	short, err := r.probe(ctx, model, Request{Session: r.conversation(), Messages: []*Message{{Role: RoleUser, Text: "Hi"}}})
	return err != nil || short.InputTokens < counted.InputTokens
}

// looksCapped reports whether a count is a usual context length, of a request that can have more tokens.
func looksCapped(tokens int, req *Request) bool {
	const least, slack = 2048, 8
	length := 1 << (bits.Len(uint(tokens+slack)) - 1)
	return length >= least && tokens <= length+slack && req.size() > tokens
}

// leastTokens returns what a request has at the least, since no token spans two words.
func (r *run) leastTokens(model string, req *Request, counted Usage) (least int) {
	last := r.state.count
	// Reasoning is dropped from earlier turns by some servers, and tools by some where calls are forbidden.
	if last.counted > 0 && last.model == model && !last.reasoned && !req.NoTools && len(req.Messages) > last.messages {
		least = last.usage.InputTokens + countWords(req.Messages[last.messages:]...)
	}
	if counted.InputTokens < r.window().requestBytes()/(bytesPerToken+1) { // or counting all is not worth it
		least = max(least, countWords(req.Messages...))
	}
	return least
}

// countWords counts a long run of letters as several words, since some scripts have no spaces.
func countWords(messages ...*Message) (n int) {
	const longestToken = 8 // in bytes, on average
	count := func(text string) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			n += max(1, len(word)/longestToken)
		}
	}
	for _, m := range messages {
		count(m.Text)
		for _, out := range m.ToolOutputs {
			count(out.Text)
		}
	}
	return n
}
