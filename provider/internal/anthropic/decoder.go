package anthropic

import (
	"bytes"

	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

type decoder struct {
	b           *wire.Builder
	blocks      []*block
	latest      map[int]*block // by index
	stop        string
	explanation string // of a refusal
	uncached    int    // input tokens, as this wire counts them
}

// A block is one element of a message's content.
type block struct {
	kind, id, name string
	size           int // of its text
	thinking       []byte
	signature      []byte
	redacted       []byte
	input          []byte // as the block began
	streamedInput  []byte
	whole          []byte // of a step that the server took itself
	citations      [][]byte
}

// A piece holds the members of a block or of a delta, which are much alike.
type piece struct {
	kind, id, name, text, thinking, signature, data, input, partialJSON, content []byte
	citations                                                                    [][]byte
	whole                                                                        []byte // of a block
}

// Decoder implements [wire.Format].
func (Format) Decoder(b *wire.Builder) wire.Decoder { return &decoder{b: b, latest: map[int]*block{}} }

// Event relies on no order of members: gateways sort them.
func (d *decoder) Event(s *rawjson.Scanner) *fault.Failure {
	var kind []byte
	var p piece
	index := 0
	for key := range s.Members {
		switch string(key) {
		case "type":
			kind = s.Text()
		case "index":
			index = s.Count()
		case "delta":
			d.readPiece(s, &p)
		case "content_block":
			p = d.readBlock(s.Raw())
		case "message":
			d.readMessage(s)
		case "usage":
			d.readUsage(s)
		case "error":
			if fault.Present(s.Raw()) {
				return fault.InStream(s.Input())
			}
		}
	}
	switch string(kind) {
	case "content_block_start":
		d.begin(index, &p)
	case "content_block_delta":
		if d.latest[index] == nil { // a block that was never begun is text
			d.begin(index, &piece{kind: []byte("text")})
		}
		d.extend(index, &p)
	case "message_start":
		d.b.Advance(wire.Started)
	case "message_stop":
		d.b.Advance(wire.Closed)
	}
	return nil
}

func (d *decoder) Document(s *rawjson.Scanner) *fault.Failure {
	if fault.Present(rawjson.Get(s.Input(), "error")) {
		return fault.InStream(s.Input())
	}
	if d.readMessage(s) {
		d.b.Advance(wire.Closed)
	}
	return nil
}

func (d *decoder) Done() {}

// readPiece reads a block, a delta or a whole message.
func (d *decoder) readPiece(s *rawjson.Scanner, p *piece) {
	for key := range s.Members {
		switch string(key) {
		case "type":
			p.kind = s.Text()
		case "text":
			p.text = s.Text()
		case "partial_json":
			p.partialJSON = s.Text()
		case "thinking":
			p.thinking = s.Text()
		case "signature":
			p.signature = s.Text()
		case "id":
			p.id = s.Text()
		case "name":
			p.name = s.Text()
		case "data":
			p.data = s.Raw()
		case "input":
			p.input = s.Raw()
		case "content":
			p.content = s.Raw()
		case "citation":
			p.citations = append(p.citations, s.Raw())
		case "citations":
			p.citations = rawjson.ParseArray(s.Raw())
		case "usage":
			d.readUsage(s)
		case "stop_details":
			d.explanation = rawjson.Str(s.Raw(), "explanation")
		case "stop_reason":
			if reason := s.Str(); reason != "" {
				d.stop = reason
				d.b.Advance(wire.Finished)
			}
		}
	}
}

func (d *decoder) readBlock(raw []byte) piece {
	var p piece
	d.readPiece(rawjson.Scan(raw), &p)
	if string(p.kind) == "server_tool_use" || bytes.HasSuffix(p.kind, []byte("_tool_result")) && string(p.kind) != "mcp_tool_result" {
		p.whole = raw
	}
	return p
}

// readMessage reads a message and its blocks, and reports whether it was one.
func (d *decoder) readMessage(s *rawjson.Scanner) bool {
	var message piece
	d.readPiece(s, &message)
	content := rawjson.Scan(message.content)
	for i := range content.Elements {
		p := d.readBlock(content.Raw())
		d.begin(i, &p)
		if d.b.Exceeded() != nil {
			break
		}
	}
	return string(message.kind) == "message"
}

// readUsage takes running totals, of which each event may give only some.
func (d *decoder) readUsage(s *rawjson.Scanner) {
	u := &d.b.Usage
	for key := range s.Members {
		var total *int
		switch string(key) {
		case "input_tokens":
			total = &d.uncached
		case "cache_read_input_tokens":
			total = &u.CachedTokens
		case "cache_creation_input_tokens":
			total = &u.CacheWriteTokens
		case "output_tokens":
			total = &u.OutputTokens
		case "output_tokens_details":
			u.ReasoningTokens = rawjson.Scan(rawjson.Get(s.Raw(), "thinking_tokens")).Count()
			continue
		default:
			continue
		}
		if n := s.Count(); n > 0 {
			*total = n
		}
	}
	u.InputTokens = d.uncached + u.CachedTokens + u.CacheWriteTokens
}

func (d *decoder) begin(index int, p *piece) {
	d.b.Advance(wire.Started)
	switch string(p.kind) {
	case "tool_use":
		d.b.CountCall()
	case "server_tool_use":
		d.b.Usage.Searches++
	}
	if !d.b.CheckArgs(len(p.input)) || !d.b.HoldPart(len(p.kind)+len(p.id)+len(p.name)+len(p.data)+len(p.input)+len(p.whole)) {
		return
	}
	blk := &block{
		kind: string(p.kind), id: string(p.id), name: string(p.name),
		redacted: bytes.Clone(p.data), input: bytes.Clone(p.input), whole: bytes.Clone(p.whole),
	}
	d.blocks, d.latest[index] = append(d.blocks, blk), blk
	d.extend(index, p)
}

// extend adds to the latest block of an index.
func (d *decoder) extend(index int, p *piece) {
	blk := d.latest[index]
	if !d.b.Hold(len(p.thinking)+len(p.signature)+len(p.partialJSON)) || !d.b.CheckArgs(len(blk.streamedInput)+len(p.partialJSON)) {
		return
	}
	for _, citation := range p.citations {
		if url := rawjson.Str(citation, "url"); url != "" && d.b.HoldPart(len(citation)) {
			blk.citations = append(blk.citations, bytes.Clone(citation))
			d.b.Cite(url, rawjson.Str(citation, "title"))
		}
	}
	before := d.b.TextSize()
	d.b.Reasoning(p.thinking)
	d.b.Text(p.text)
	blk.size += d.b.TextSize() - before
	blk.thinking = wire.Append(blk.thinking, p.thinking)
	blk.signature = wire.Append(blk.signature, p.signature)
	blk.streamedInput = wire.Append(blk.streamedInput, p.partialJSON)
}

func (d *decoder) Finish() *fault.Failure {
	switch d.stop {
	case "", "end_turn", "tool_use", "stop_sequence":
	case "max_tokens":
		d.b.Cut = true
	case "refusal":
		if d.explanation != "" {
			return fault.Filtered("refusal: " + d.explanation)
		}
		return fault.Filtered("stop reason refusal")
	case "model_context_window_exceeded":
		return fault.WindowFull()
	case "pause_turn":
		if len(d.blocks) == 0 { // there is nothing to go on from
			return fault.Unfinished("stop reason pause_turn")
		}
		d.b.Paused = true
	case "schema_enforcement_failed":
		return fault.Unfinished("stop reason " + d.stop)
	default:
		d.b.UnknownStop = d.stop
	}
	for _, blk := range d.blocks {
		w := new(rawjson.Writer)
		switch {
		case blk.kind == "text":
			part := wire.Part{Kind: wire.TextPart, Size: blk.size}
			if blk.citations != nil {
				part.Data = rawjson.Object{{Key: "citations", Value: rawjson.Array(blk.citations)}}.JSON()
			}
			d.b.Parts = append(d.b.Parts, part)
		case blk.whole != nil:
			step := rawjson.ParseObject(blk.whole)
			if rawjson.IsObject(blk.streamedInput) {
				step.Set("input", blk.streamedInput)
			}
			// The server would refuse a search that was cut off before its result.
			if !d.b.Cut || blk.kind != "server_tool_use" || blk != d.blocks[len(d.blocks)-1] {
				w.Value(step.JSON())
			}
		case blk.kind == "tool_use":
			args := blk.streamedInput
			if len(args) == 0 && string(blk.input) != "{}" { // a stream starts every call with {}, and sends the arguments later
				args = blk.input
			}
			d.b.Call(blk.id, blk.name, args, nil)
		case blk.kind == "thinking" && len(blk.signature) > 0: // the server would refuse every request that holds an unsigned block
			w.Raw(`{"type":"thinking","thinking":`).String(string(blk.thinking)).
				Raw(`,"signature":`).String(string(blk.signature)).Raw(`}`)
		case blk.kind == "redacted_thinking" && blk.redacted != nil:
			w.Raw(`{"type":"redacted_thinking","data":`).Value(blk.redacted).Raw(`}`)
		}
		if w.Buf != nil {
			d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: w.Buf})
		}
	}
	return nil
}
