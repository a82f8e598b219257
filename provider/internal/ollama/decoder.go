package ollama

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

// Events implements [wire.Framer]. Each line of JSON is an event.
func (Format) Events(body *bufio.Reader) io.Reader {
	if start, _ := body.Peek(2); string(start) != `{"` {
		return body
	}
	prefix := "data: "
	return wire.Pieces(func(buf []byte) ([]byte, error) {
		line, err := body.ReadSlice('\n')
		buf, prefix = append(append(buf, prefix...), line...), ""
		switch {
		case err == nil:
			buf, prefix = append(buf, '\n'), "data: "
		case errors.Is(err, bufio.ErrBufferFull): // the line goes on
			err = nil
		}
		return buf, err
	})
}

type decoder struct {
	b        *wire.Builder
	window   int
	thinking []byte
	stop     string
}

// Decoder implements [wire.Format].
func (f Format) Decoder(b *wire.Builder) wire.Decoder {
	return &decoder{b: b, window: f.Model().Window}
}

func (d *decoder) Event(s *rawjson.Scanner) *fault.Failure {
	for key := range s.Members {
		switch string(key) {
		case "error":
			if fault.Present(s.Raw()) {
				return fault.InStream(s.Input())
			}
		case "message":
			d.b.Advance(wire.Started)
			d.readMessage(s)
		case "done":
			if s.Bool() {
				d.b.Advance(wire.Closed)
			}
		case "done_reason":
			d.stop = s.Str()
		case "prompt_eval_count":
			d.b.Usage.InputTokens = s.Count()
		case "prompt_eval_cached_count": // of newer servers
			d.b.Usage.CachedTokens = s.Count()
		case "eval_count":
			d.b.Usage.OutputTokens = s.Count()
		}
	}
	return nil
}

func (d *decoder) Document(s *rawjson.Scanner) *fault.Failure { return d.Event(s) }

func (d *decoder) Done() {}

func (d *decoder) readMessage(s *rawjson.Scanner) {
	var text, thinking []byte
	for key := range s.Members {
		switch string(key) {
		case "content":
			text = s.Text()
		case "thinking":
			thinking = s.Text()
		case "tool_calls":
			for range s.Elements {
				d.readCall(s.Raw())
			}
		}
	}
	if d.b.Hold(len(thinking)) {
		d.thinking = wire.Append(d.thinking, thinking)
	}
	d.b.Reasoning(thinking)
	d.b.Text(text)
}

// readCall reads a call, which always comes whole.
func (d *decoder) readCall(call []byte) {
	function := rawjson.Get(call, "function")
	args := rawjson.Scan(rawjson.Get(function, "arguments")).TextOrRaw()
	if d.b.CountCall() && d.b.CheckArgs(len(args)) && d.b.HoldPart(len(call)) {
		d.b.Call(rawjson.Str(call, "id"), rawjson.Str(function, "name"), bytes.Clone(args), nil)
	}
}

func (d *decoder) Finish() *fault.Failure {
	switch d.stop {
	case "", "stop":
	case "length":
		d.b.Cut = true
	default:
		d.b.UnknownStop = d.stop
	}
	if d.b.Usage.InputTokens == d.window { // an older server knows no "truncate", and cuts the input to fit exactly
		return fault.New(belay.ContextOverflow, "the input filled the context length of %d tokens", d.window)
	}
	if len(d.thinking) > 0 {
		data := new(rawjson.Writer).Raw(`{"thinking":`).String(string(d.thinking)).Raw(`}`)
		d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: data.Buf})
	}
	return nil
}
