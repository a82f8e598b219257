package converse

import (
	"bytes"
	"encoding/base64"
	"strings"

	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

type decoder struct {
	b      *wire.Builder
	blocks []*block
	open   map[int]*block // by index
	stop   string
}

// A block is one element of a message's content. Only a call's has a start event.
type block struct {
	size                          int // of its text
	thinking, signature, redacted []byte

	call     bool
	remote   bool // a call of the server's own tool, which it answers itself
	id, name string
	input    []byte
}

// Decoder implements [wire.Format].
func (Format) Decoder(b *wire.Builder) wire.Decoder { return &decoder{b: b, open: map[int]*block{}} }

func (d *decoder) Event(s *rawjson.Scanner) *fault.Failure {
	for key := range s.Members {
		switch string(key) {
		case "messageStart":
			d.b.Advance(wire.Started)
		case "contentBlockStart", "contentBlockDelta":
			d.readBlockEvent(s)
		case "contentBlockStop":
			delete(d.open, rawjson.Scan(rawjson.Get(s.Raw(), "contentBlockIndex")).Count())
		case "messageStop":
			d.stop = rawjson.Str(s.Raw(), "stopReason")
			d.b.Advance(wire.Finished)
		case "metadata":
			d.readUsage(rawjson.Get(s.Raw(), "usage"))
			if d.b.Progress() == wire.Finished {
				d.b.Advance(wire.Closed)
			}
		}
	}
	return nil
}

// Document reads the reply of Converse, which a gateway may give in place of the stream.
func (d *decoder) Document(s *rawjson.Scanner) *fault.Failure {
	reply := rawjson.ParseObject(s.Input())
	message := rawjson.Get(reply.Get("output"), "message")
	switch {
	case message == nil && (reply.Get("message") != nil || fault.Present(reply.Get("error"))):
		return fault.InStream(s.Input())
	case message == nil:
		return nil
	}
	for i, content := range rawjson.ParseArray(rawjson.Get(message, "content")) {
		d.extend(i, content)
	}
	d.readUsage(reply.Get("usage"))
	d.stop = reply.Str("stopReason")
	d.b.Advance(wire.Closed)
	return nil
}

func (d *decoder) Done() {}

func (d *decoder) readBlockEvent(s *rawjson.Scanner) {
	var piece []byte
	index := 0
	for key := range s.Members {
		switch string(key) {
		case "contentBlockIndex":
			index = s.Count()
		case "start", "delta":
			piece = s.Raw()
		}
	}
	d.extend(index, piece)
}

// extend reads a start, a delta or a whole block, which are much alike.
func (d *decoder) extend(index int, piece []byte) {
	d.b.Advance(wire.Started)
	blk := d.open[index]
	if blk == nil {
		if !d.b.HoldPart(0) {
			return
		}
		blk = new(block)
		d.blocks, d.open[index] = append(d.blocks, blk), blk
	}
	s := rawjson.Scan(piece)
	for key := range s.Members {
		switch string(key) {
		case "text":
			d.addText(blk, s.Text())
		case "reasoningContent":
			d.readReasoning(s, blk)
		case "toolUse":
			d.readCall(s, blk)
		case "citation":
			d.cite(s.Raw())
		case "citationsContent":
			cited := s.Raw()
			for _, content := range rawjson.ParseArray(rawjson.Get(cited, "content")) {
				d.addText(blk, []byte(rawjson.Str(content, "text")))
			}
			for _, citation := range rawjson.ParseArray(rawjson.Get(cited, "citations")) {
				d.cite(citation)
			}
		}
	}
}

func (d *decoder) addText(blk *block, text []byte) {
	before := d.b.TextSize()
	d.b.Text(text)
	blk.size += d.b.TextSize() - before
}

func (d *decoder) cite(citation []byte) {
	location := rawjson.Get(citation, "location")
	url := rawjson.Str(rawjson.Get(location, "web"), "url")
	source := rawjson.Str(citation, "source") // of a search result
	if url == "" && strings.Contains(source, "://") {
		url = source
	}
	d.b.Cite(url, rawjson.Str(citation, "title"))
}

func (d *decoder) readReasoning(s *rawjson.Scanner, blk *block) {
	keep := func(all *[]byte, piece []byte) {
		if d.b.Hold(len(piece)) {
			*all = wire.Append(*all, piece)
		}
	}
	for key := range s.Members {
		switch string(key) {
		case "reasoningText":
			if whole := rawjson.ParseObject(s.Raw()); whole != nil {
				d.b.Reasoning([]byte(whole.Str("text")))
				keep(&blk.thinking, []byte(whole.Str("text")))
				keep(&blk.signature, []byte(whole.Str("signature")))
			}
		case "text":
			text := s.Text()
			d.b.Reasoning(text)
			keep(&blk.thinking, text)
		case "signature":
			keep(&blk.signature, s.Text())
		case "redactedContent": // pieces of base64 cannot be joined as they are
			if piece, err := base64.StdEncoding.AppendDecode(nil, s.Text()); err == nil {
				keep(&blk.redacted, piece)
			}
		}
	}
}

func (d *decoder) readCall(s *rawjson.Scanner, blk *block) {
	if !blk.call {
		blk.call = d.b.CountCall()
	}
	for key := range s.Members {
		value := s.TextOrRaw()
		if !d.b.Hold(len(value)) {
			return
		}
		switch string(key) {
		case "toolUseId":
			blk.id = string(value)
		case "name":
			blk.name = string(value)
		case "type":
			blk.remote = string(value) == "server_tool_use"
		case "input":
			if d.b.CheckArgs(len(blk.input) + len(value)) {
				blk.input = wire.Append(blk.input, value)
			}
		}
	}
}

func (d *decoder) readUsage(usage []byte) {
	u, s, uncached := &d.b.Usage, rawjson.Scan(usage), 0
	for key := range s.Members {
		switch string(key) {
		case "inputTokens":
			uncached = s.Count()
		case "cacheReadInputTokens":
			u.CachedTokens = s.Count()
		case "cacheWriteInputTokens":
			u.CacheWriteTokens = s.Count()
		case "outputTokens":
			u.OutputTokens = s.Count()
		}
	}
	u.InputTokens = uncached + u.CachedTokens + u.CacheWriteTokens
}

func (d *decoder) Finish() *fault.Failure {
	switch d.stop {
	case "", "end_turn", "tool_use", "stop_sequence":
	case "max_tokens":
		d.b.Cut = true
	case "guardrail_intervened", "content_filtered", "refusal":
		return fault.Filtered("stop reason " + d.stop)
	case "model_context_window_exceeded":
		return fault.WindowFull()
	case "malformed_tool_use", "malformed_model_output":
		return fault.BadCall("stop reason " + d.stop)
	default:
		d.b.UnknownStop = d.stop
	}
	for _, blk := range d.blocks {
		w := new(rawjson.Writer)
		switch {
		case len(blk.redacted) > 0:
			w.Raw(`{"reasoningContent":{"redactedContent":`).Base64("", blk.redacted).Raw(`}}`)
		case len(blk.signature) > 0: // models that sign none may refuse to take it back
			w.Raw(`{"reasoningContent":{"reasoningText":{"text":`).String(string(blk.thinking)).
				Raw(`,"signature":`).String(string(blk.signature)).Raw(`}}}`)
		}
		if w.Buf != nil {
			d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: w.Buf})
		}
		if blk.size > 0 {
			d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.TextPart, Size: blk.size})
		}
		if blk.call && !blk.remote {
			d.b.Call(blk.id, blk.name, bytes.TrimSpace(blk.input), nil)
		}
	}
	return nil
}
