package wire

import (
	"cmp"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/rawjson"
)

// Progress says how much of a response has come.
type Progress int

// The stages of a response.
const (
	Unrecognized Progress = iota // nothing of this wire format, so far
	Started
	Finished // the reply is whole, though its usage may follow
	Closed   // nothing follows
)

// A Builder assembles a reply, and passes on its deltas.
type Builder struct {
	Meter
	Emit func(belay.Delta)
	// OutputLimit is the one that the request had, if any.
	OutputLimit int
	// Unopened expects reasoning that only a closing tag marks, so that its deltas are not passed
	// on as text. [Builder.Reply] sets it to what the next reply can be expected to have.
	Unopened bool

	// A decoder sets these.

	Usage belay.Usage
	Cut   bool
	// UnknownStop is a reason for the end that the decoder does not know.
	UnknownStop string
	// Paused reports that the server stopped between its own searches, and goes on if it gets the reply back.
	Paused bool
	Parts  []Part

	progress        Progress
	text, reasoning strings.Builder
	think, preview  thinkFilter // of the reply, and of the deltas while Unopened is set
	calls           []belay.ToolCall
	citations       []belay.Citation
}

// Resume readies b for the response that continues a paused one.
func (b *Builder) Resume() { b.Usage, b.Paused, b.progress = belay.Usage{}, false, Unrecognized }

// maxCitations bounds the search for a page that is already cited.
const maxCitations = 256

// Cite adds a page that the text rests on, unless it is known or has no address.
func (b *Builder) Cite(url, title string) {
	known := slices.ContainsFunc(b.citations, func(c belay.Citation) bool { return c.URL == url })
	if url != "" && !known && len(b.citations) < maxCitations && b.Hold(len(url)+len(title)) {
		b.citations = append(b.citations, belay.Citation{URL: url, Title: title})
	}
}

// CiteAll cites each element of a list that has a url, itself or under key.
func (b *Builder) CiteAll(list []byte, key string) {
	s := rawjson.Scan(list)
	for range s.Elements {
		page := s.Raw()
		if inner := rawjson.Get(page, key); inner != nil {
			page = inner
		}
		b.Cite(rawjson.Str(page, "url"), rawjson.Str(page, "title"))
	}
}

// Advance records that the response has come at least as far as p.
func (b *Builder) Advance(p Progress) { b.progress = max(b.progress, p) }

// Progress returns how far the response has come.
func (b *Builder) Progress() Progress { return b.progress }

// Text adds to the answer. A leading <think> element becomes reasoning.
func (b *Builder) Text(text []byte) {
	if !b.holdText(len(text)) {
		return
	}
	if b.think.state != answering {
		var reasoning []byte
		reasoning, text = b.think.split(text)
		b.addReasoning(reasoning)
	}
	b.addText(text)
}

func (b *Builder) addText(text []byte) {
	if len(text) == 0 {
		return
	}
	if b.Unopened && b.text.Len()+b.reasoning.Len() == 0 {
		b.preview.state = thinking
	}
	delta := grow(&b.text, text)
	if b.preview.state == thinking || b.preview.state == thought {
		reasoning, rest := b.preview.split(text)
		if len(reasoning) > 0 {
			b.Emit(belay.Delta{Reasoning: string(reasoning)})
		}
		delta = string(rest)
	}
	if delta != "" {
		b.Emit(belay.Delta{Text: delta})
	}
}

// ReplaceText takes text for the whole answer, whatever the deltas said.
func (b *Builder) ReplaceText(text []byte) {
	whole := Builder{Emit: func(belay.Delta) {}}
	whole.Text(text)
	whole.flush()
	b.exceeded = cmp.Or(b.exceeded, whole.exceeded)
	b.text.Reset()
	b.text.WriteString(whole.text.String())
	b.think = whole.think
}

// Reasoning adds to the reasoning that people can read.
func (b *Builder) Reasoning(text []byte) {
	if b.holdText(len(text)) {
		b.addReasoning(text)
	}
}

// Paragraph adds a new paragraph to the reasoning.
func (b *Builder) Paragraph(text []byte) {
	if b.reasoning.Len() > 0 {
		b.Reasoning([]byte("\n\n"))
	}
	b.Reasoning(text)
}

func (b *Builder) addReasoning(text []byte) {
	if len(text) > 0 {
		b.Emit(belay.Delta{Reasoning: grow(&b.reasoning, text)})
	}
}

// grow appends text, and returns it as a string that costs no allocation.
func grow(all *strings.Builder, text []byte) string {
	all.Grow(len(text)) // doubles, where Write would add a quarter
	all.Write(text)
	return all.String()[all.Len()-len(text):]
}

// Append is append for what comes in many pieces. It doubles, where append would add a
// quarter and so allocate five times the final size.
func Append(all, piece []byte) []byte {
	if len(piece) > cap(all)-len(all) {
		all = append(make([]byte, 0, 2*len(all)+len(piece)), all...)
	}
	return append(all, piece...)
}

// TextSize returns the length of the answer so far.
func (b *Builder) TextSize() int { return b.text.Len() }

// PartialUsage returns the usage of a reply that failed. Providers count output in their last
// chunk, and the agent sees no delta of a call, so calls are estimated here.
func (b *Builder) PartialUsage() belay.Usage {
	u, args := b.Usage, b.earlierArgs+b.latestArgs
	// A true count can be below the estimate, but not by half.
	if tokens := (b.Meter.text + args + 3) / 4; args > 0 && u.OutputTokens < (tokens+1)/2 {
		u.OutputTokens, u.Estimated = tokens, true
	}
	return u
}

// Streamed reports whether any delta was passed on.
func (b *Builder) Streamed() bool { return b.text.Len()+b.reasoning.Len() > 0 }

// Call adds a whole call, and keeps args. data goes back with the call.
func (b *Builder) Call(id, name string, args, data []byte) {
	b.calls = append(b.calls, belay.ToolCall{ID: id, Name: name, Args: args})
	b.Parts = append(b.Parts, Part{Kind: CallPart, Data: data})
}

func (b *Builder) flush() {
	reasoning, text := b.think.flush()
	b.addReasoning(reasoning)
	b.addText(text)
}

// Reply returns the finished reply.
func (b *Builder) Reply(origin string, tools *Toolset) *belay.Reply {
	b.flush()
	text, reasoning := b.text.String(), b.reasoning.String()
	if b.preview.state == thinking { // no tag came, so it was the answer after all
		b.preview.state = answering
		b.Emit(belay.Delta{Text: text})
	}
	thought, answer, lone := cutLoneClose(text)
	if lone = lone && (reasoning == "" || strings.TrimSpace(thought) == ""); lone {
		text, reasoning = answer, reasoning+strings.TrimSpace(thought)
	}
	b.Unopened = lone || b.Unopened && (b.Cut || text == "")
	for i := range b.calls {
		call := &b.calls[i]
		call.Name = tools.original(call.Name)
		call.Args = tools.argsFromWire[call.Name].args(call.Args)
		if len(call.Args) == 0 && !b.Cut {
			call.Args = []byte("{}")
		}
	}
	return &belay.Reply{
		Message: belay.Message{
			Role:      belay.RoleAssistant,
			Text:      text,
			Reasoning: reasoning,
			ToolCalls: b.calls,
			Citations: b.citations,
			Opaque:    opaque(origin, b.Parts),
		},
		Cut:   b.Cut,
		Usage: b.Usage,
	}
}
