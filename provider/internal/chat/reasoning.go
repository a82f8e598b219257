package chat

import (
	"bytes"

	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// reasoning gathers what must go back with a message, under the name that the
// server gave it.
type reasoning struct {
	content []byte   // reasoning_content
	short   []byte   // reasoning
	details []detail // OpenRouter's reasoning_details
	// These are of Mistral's thinking, which is a part of the content.
	thinking  []byte
	signature string
}

// A detail is one block of reasoning. Its text or summary comes in many pieces,
// and its signature, at the end, is valid only for their sum.
type detail struct {
	members rawjson.Object
	field   string // "text", "summary", or empty if the block is encrypted
	text    []byte
}

// maxDetailMembers bounds the search for a member, which is made for each piece.
const maxDetailMembers = 64

// readDetails reads a delta's reasoning_details, and returns their readable text.
func (r *reasoning) readDetails(s *rawjson.Scanner, m *wire.Meter) (readable []byte) {
	var buf [8]pair
	for range s.Elements {
		var field string
		var text []byte
		pairs := buf[:0]
		for key := range s.Members {
			switch string(key) {
			case "text":
				field, text = "text", s.Text()
			case "summary":
				field, text = "summary", s.Text()
			default:
				if value := s.Raw(); value != nil && string(value) != `""` && len(pairs) <= maxDetailMembers {
					pairs = append(pairs, pair{key, value})
				}
			}
		}
		if n := len(r.details); n == 0 || !r.details[n-1].continuedBy(pairs, len(text) > 0) {
			m.HoldPart(0)
			r.details = append(r.details, detail{})
		}
		if !r.details[len(r.details)-1].add(pairs, field, text, m) {
			return nil
		}
		if readable == nil {
			readable = text
		} else {
			readable = append(readable, text...)
		}
	}
	return readable
}

type pair struct{ key, value []byte }

// continuedBy reports whether a piece with these members is more of d.
func (d *detail) continuedBy(pairs []pair, hasText bool) bool {
	for _, p := range pairs {
		if own := d.members.Get(string(p.key)); string(p.key) == "data" || own != nil && !bytes.Equal(own, p.value) {
			return false
		}
	}
	return d.field != "" && (!hasText || d.members.Get("signature") == nil)
}

func (d *detail) add(pairs []pair, field string, text []byte, m *wire.Meter) bool {
	for _, p := range pairs {
		if d.members.Get(string(p.key)) == nil {
			m.Hold(len(p.key) + len(p.value))
			d.members.Set(string(p.key), bytes.Clone(p.value))
		}
	}
	if field != "" {
		d.field, d.text = field, wire.Append(d.text, text)
	}
	return m.Hold(len(text)) && m.Limit(len(d.members), maxDetailMembers, "a block of the model's reasoning has more members than the limit of %d")
}

// members returns the reasoning as members of an assistant message, or nil. Of the content it has one part.
func (r *reasoning) members() []byte {
	var o rawjson.Object
	if len(r.content) > 0 {
		o.Set("reasoning_content", rawjson.Quote(string(r.content)))
	}
	var details [][]byte
	for _, d := range r.details {
		if d.field != "" {
			d.members.Set(d.field, rawjson.Quote(string(d.text)))
		}
		details = append(details, d.members.JSON())
	}
	switch {
	case details != nil:
		o.Set("reasoning_details", rawjson.Array(details))
	case o == nil && len(r.short) > 0:
		o.Set("reasoning", rawjson.Quote(string(r.short)))
	case o == nil && len(r.thinking) > 0:
		w := new(rawjson.Writer).Raw(`{"type":"thinking","thinking":[{"type":"text","text":`).String(string(r.thinking)).Raw(`}]`)
		if r.signature != "" {
			w.Raw(`,"signature":`).String(r.signature)
		}
		o.Set("content", w.Raw(`}`).Buf)
	case o == nil:
		return nil
	}
	return o.JSON()
}
