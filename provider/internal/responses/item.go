package responses

import (
	"bytes"

	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// An item is one element of a response's output.
type item struct {
	index int
	done  bool

	kind, id, callID, name, phase string
	args, text, refusal           []byte

	// These are a reasoning item's, as JSON.
	summary, content, encrypted []byte
	// search is all of a web_search_call.
	search []byte
}

func (it *item) size() int {
	return len(it.kind) + len(it.id) + len(it.callID) + len(it.name) + len(it.phase) +
		len(it.args) + len(it.text) + len(it.refusal) + len(it.summary) + len(it.content) + len(it.encrypted) + len(it.search)
}

func readItem(data []byte) item {
	var it item
	s := rawjson.Scan(data)
	for key := range s.Members {
		switch string(key) {
		case "type":
			it.kind = s.Str()
		case "id":
			it.id = s.Str()
		case "call_id":
			it.callID = s.Str()
		case "name":
			it.name = s.Str()
		case "phase":
			it.phase = s.Str()
		case "arguments":
			it.args = bytes.Clone(s.TextOrRaw())
		case "summary":
			it.summary = bytes.Clone(s.Raw())
		case "content":
			it.content = s.Raw()
		case "encrypted_content":
			if raw := s.Raw(); len(raw) > len(`""`) {
				it.encrypted = bytes.Clone(raw)
			}
		}
	}
	it.text, it.refusal = readParts(it.content)
	if it.kind == "web_search_call" {
		it.search = bytes.Clone(data)
	}
	if it.kind == "reasoning" && len(it.text) > 0 {
		it.content = bytes.Clone(it.content)
	} else {
		it.content = nil
	}
	return it
}

func (it *item) isCommentary() bool { return it.kind == "message" && it.phase == "commentary" }

// cite passes on the pages in the annotations of an item's parts.
func cite(b *wire.Builder, item []byte) {
	s := rawjson.Scan(rawjson.Get(item, "content"))
	for range s.Elements {
		b.CiteAll(rawjson.Get(s.Raw(), "annotations"), "url_citation")
	}
}

// readParts joins the text of a list of parts.
func readParts(list []byte) (text, refusal []byte) {
	s := rawjson.Scan(list)
	for range s.Elements {
		for key := range s.Members {
			switch string(key) {
			case "text":
				text = append(text, s.Text()...)
			case "refusal":
				refusal = append(refusal, s.Text()...)
			}
		}
	}
	return text, refusal
}

// replay returns a reasoning item as it goes back, or nil. The server has stored
// nothing, so an id means something only beside encrypted content.
func (it *item) replay() []byte {
	if !it.done || it.encrypted == nil && it.content == nil {
		return nil
	}
	w := new(rawjson.Writer).Raw(`{"type":"reasoning","summary":`).Value(it.summary)
	if it.summary == nil {
		w.Raw(`[]`)
	}
	if it.content != nil {
		w.Raw(`,"content":`).Value(it.content)
	}
	if it.encrypted != nil {
		w.Raw(`,"encrypted_content":`).Value(it.encrypted).Splice(it.marks(true))
	}
	return w.Raw(`}`).Buf
}

// marks returns the members that go back with an item, or nil.
func (it *item) marks(withID bool) []byte {
	var o rawjson.Object
	if withID && it.id != "" && len(it.id) <= maxID {
		o.Set("id", rawjson.Quote(it.id))
	}
	if it.phase != "" {
		o.Set("phase", rawjson.Quote(it.phase))
	}
	if o == nil {
		return nil
	}
	return o.JSON()
}
