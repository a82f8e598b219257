package chat

import (
	"cmp"
	"strings"

	"github.com/go-faster/jx"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

type decoder struct {
	b            *wire.Builder
	calls        calls
	reasoning    reasoning
	refusal      []byte
	finish       string
	nativeFinish string // the upstream vendor's, from OpenRouter
	failed       bool   // the chunk holds an error
}

// Decoder implements [wire.Format].
func (Format) Decoder(b *wire.Builder) wire.Decoder { return &decoder{b: b} }

func (d *decoder) Event(s *rawjson.Scanner) *fault.Failure {
	for key := range s.Members {
		switch string(key) {
		case "choices":
			d.b.Advance(wire.Started)
			for i := range s.Elements {
				if i == 0 {
					d.choice(s)
				}
			}
		case "usage":
			d.usage(s.Raw())
		case "citations": // Perplexity's and xAI's
			for range s.Elements {
				d.b.Cite(s.Str(), "")
			}
		case "x_groq":
			for key := range s.Members {
				switch string(key) {
				case "usage":
					d.usage(s.Raw())
				case "error":
					d.failed = d.failed || fault.Present(s.Raw())
				}
			}
		case "error":
			d.failed = d.failed || fault.Present(s.Raw())
		case "object", "type":
			d.failed = d.failed || string(s.Text()) == "error"
		}
	}
	if d.failed {
		return fault.InStream(s.Input())
	}
	return nil
}

func (d *decoder) Document(s *rawjson.Scanner) *fault.Failure {
	f := d.Event(s)
	if d.b.Progress() != wire.Unrecognized {
		d.Done()
	}
	return f
}

func (d *decoder) Done() { d.b.Advance(wire.Closed) }

func (d *decoder) choice(s *rawjson.Scanner) {
	var message []byte
	streamed := false
	for key := range s.Members {
		switch string(key) {
		case "delta":
			streamed = s.Peek() == jx.Object
			d.delta(s)
		case "message":
			message = s.Raw()
		case "native_finish_reason":
			d.nativeFinish = cmp.Or(s.Str(), d.nativeFinish)
		case "finish_reason":
			if reason := s.Text(); len(reason) > 0 {
				d.finish = string(reason)
				d.b.Advance(wire.Finished)
			}
		case "error":
			d.failed = d.failed || fault.Present(s.Raw())
		}
	}
	// Some servers repeat in a message what their deltas have said.
	if message != nil && !streamed && !d.b.Streamed() && len(d.calls) == 0 {
		d.delta(rawjson.Scan(message))
	}
}

func (d *decoder) delta(s *rawjson.Scanner) {
	var text, thought, content, short, detailed []byte
	for key := range s.Members {
		switch string(key) {
		case "content":
			text, thought = d.readContent(s)
		case "reasoning_content":
			content = s.Text()
		case "reasoning":
			short = s.Text()
		case "reasoning_details":
			detailed = d.reasoning.readDetails(s, &d.b.Meter)
		case "annotations":
			d.b.CiteAll(s.Raw(), "url_citation")
		case "refusal":
			if refusal := s.Text(); d.b.Hold(len(refusal)) {
				d.refusal = wire.Append(d.refusal, refusal)
			}
		case "tool_calls":
			for i := range s.Elements {
				if d.b.Exceeded() != nil {
					return
				}
				d.calls.add(readFragment(s), i > 0, &d.b.Meter)
			}
		}
	}
	if !d.b.Hold(len(content) + len(short) + len(thought)) {
		return
	}
	d.reasoning.content = wire.Append(d.reasoning.content, content)
	d.reasoning.short = wire.Append(d.reasoning.short, short)
	d.reasoning.thinking = wire.Append(d.reasoning.thinking, thought)
	// A server that fills several of these says the same in each.
	for _, r := range [...][]byte{content, short, detailed, thought} {
		if len(r) > 0 {
			d.b.Reasoning(r)
			break
		}
	}
	d.b.Text(text)
}

// readContent reads a string, or Mistral's list of text and thinking parts.
func (d *decoder) readContent(s *rawjson.Scanner) (text, thought []byte) {
	if s.Peek() != jx.Array {
		return s.Text(), nil
	}
	for range s.Elements {
		for key := range s.Members {
			switch string(key) {
			case "text":
				text = append(text, s.Text()...)
			case "thinking":
				thought = appendThinking(thought, s)
			case "signature":
				if signature := s.Str(); signature != "" {
					d.reasoning.signature = signature
				}
			}
		}
	}
	return text, thought
}

// appendThinking reads a string, or a list of text parts.
func appendThinking(thought []byte, s *rawjson.Scanner) []byte {
	if s.Peek() != jx.Array {
		return append(thought, s.Text()...)
	}
	for range s.Elements {
		for key := range s.Members {
			if string(key) == "text" {
				thought = append(thought, s.Text()...)
			}
		}
	}
	return thought
}

func (d *decoder) usage(raw []byte) {
	if raw == nil {
		return
	}
	u, s := belay.Usage{Cost: wire.ReadCost(raw)}, rawjson.Scan(raw)
	total := 0
	for key := range s.Members {
		switch string(key) {
		case "prompt_tokens":
			u.InputTokens = s.Count()
		case "completion_tokens":
			u.OutputTokens = s.Count()
		case "total_tokens":
			total = s.Count()
		case "prompt_tokens_details", "prompt_token_details", "completion_tokens_details":
			wire.ReadUsageDetails(s, &u)
		case "prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens":
			u.CachedTokens = max(u.CachedTokens, s.Count())
		case "cache_creation_input_tokens":
			u.CacheWriteTokens = max(u.CacheWriteTokens, s.Count())
		case "cost_in_usd_ticks":
			u.Cost = max(0, s.Float()/1e10)
		}
	}
	// xAI and Gemini count reasoning in the total but not in the completion.
	if u.InputTokens > 0 {
		u.OutputTokens = max(u.OutputTokens, total-u.InputTokens)
	}
	d.b.Usage = cmp.Or(u, d.b.Usage)
}

func (d *decoder) Finish() *fault.Failure {
	if len(d.refusal) > 0 {
		return fault.Filtered("refusal: " + string(d.refusal))
	}
	if d.nativeFinish == "MALFORMED_FUNCTION_CALL" {
		d.finish = d.nativeFinish
	}
	switch reason, _, _ := strings.Cut(strings.ToLower(d.finish), ":"); reason {
	case "", "stop", "tool_calls", "function_call", "eos", "eos_token", "end_turn", "stop_sequence", "tool_use":
	case "length", "max_tokens", "model_length":
		d.b.Cut = true
	case "content_filter", "sensitive", "safety", "refusal":
		return fault.Filtered("finish reason " + d.finish)
	case "model_context_window_exceeded":
		return fault.WindowFull()
	case "malformed_function_call", "function_call_filter", "unexpected_tool_call":
		return fault.BadCall("finish reason " + d.finish)
	case "error", "network_error", "abort", "insufficient_system_resource":
		return fault.Unfinished("finish reason " + d.finish)
	default:
		d.b.UnknownStop = d.finish
	}
	if data := d.reasoning.members(); data != nil {
		d.b.Parts = append(d.b.Parts, wire.Part{Kind: wire.DataPart, Data: data})
	}
	for _, c := range d.calls {
		if len(c.name) > 0 || c.id != "" || len(c.args.data) > 0 {
			d.b.Call(c.id, string(c.name), c.args.data, c.extra)
		}
	}
	return nil
}
