package wire

import (
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/provider/internal/rawjson"
)

// A PartKind says what a [Part] is.
type PartKind string

// The kinds of part.
const (
	TextPart PartKind = "text"
	CallPart PartKind = "call"
	DataPart PartKind = "data" // reasoning, which is all in Data
)

// A Part is one piece of an assistant message, in the provider's order. A list
// of them is the Data of a [belay.Opaque]. It holds the place of text and calls
// but not their content, which hooks and the agent may change.
type Part struct {
	Kind PartKind `json:"kind"`
	// Size is the length in bytes of a text part.
	Size int `json:"size,omitempty"`
	// Data is an object of the provider's own members, such as a signature.
	Data json.RawMessage `json:"data,omitempty"`

	// [Parts] sets these.

	Text string          `json:"-"`
	Call *belay.ToolCall `json:"-"`
}

// opaque returns the stored form of parts, or nil if the message says it all.
func opaque(origin string, parts []Part) *belay.Opaque {
	if !slices.ContainsFunc(parts, func(p Part) bool { return p.Data != nil }) {
		return nil
	}
	data, err := jsonx.Marshal(parts)
	if err != nil {
		return nil // a request without it is still legal
	}
	return &belay.Opaque{Origin: origin, Data: rawjson.ToValidUTF8(data)}
}

// Parts lays m's text and calls out between its provider data. Whatever that
// data says, the parts hold all of the text and each call once, in order.
func Parts(m *belay.Message) []Part {
	var stored []Part
	if m.Opaque != nil && json.Unmarshal(m.Opaque.Data, &stored) != nil {
		stored = nil
	}
	parts := make([]Part, 0, len(stored)+len(m.ToolCalls)+1)
	text, calls, intact := m.Text, m.ToolCalls, divides(stored, m.Text)
	addText := func(p Part, size int) {
		p.Text, text = text[:size], text[size:]
		parts = append(parts, p)
	}
	addCall := func(p Part) {
		if text != "" && !intact {
			addText(Part{Kind: TextPart}, len(text))
		}
		p.Call, calls = &calls[0], calls[1:]
		parts = append(parts, p)
	}
	for _, p := range stored {
		switch {
		case p.Kind == DataPart && p.Data != nil:
			parts = append(parts, p)
		case p.Kind == CallPart && len(calls) > 0:
			addCall(p)
		case p.Kind == TextPart && (intact || p.Size == 0): // an empty part may carry a signature
			addText(p, p.Size)
		case p.Kind == TextPart && text != "":
			addText(p, len(text))
		}
	}
	if text != "" {
		addText(Part{Kind: TextPart}, len(text))
	}
	for len(calls) > 0 {
		addCall(Part{Kind: CallPart})
	}
	return parts
}

// divides reports whether the sizes of the text parts still fit text.
func divides(parts []Part, text string) bool {
	for _, p := range parts {
		if p.Kind != TextPart {
			continue
		}
		if p.Size < 0 || p.Size > len(text) || p.Size < len(text) && !utf8.RuneStart(text[p.Size]) {
			return false
		}
		text = text[p.Size:]
	}
	return text == ""
}
