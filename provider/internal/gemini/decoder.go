package gemini

import (
	"bytes"
	"strings"

	"github.com/go-faster/jx"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
	"github.com/belay/belay/provider/internal/wire"
)

type decoder struct {
	b               *wire.Builder
	finish, message string
	blocked         string // why the prompt was blocked
	searches        int
}

// Decoder implements [wire.Format].
func (Format) Decoder(b *wire.Builder) wire.Decoder { return &decoder{b: b} }

func (d *decoder) Event(s *rawjson.Scanner) (f *fault.Failure) {
	for key := range s.Members {
		switch string(key) {
		case "candidates":
			d.b.Advance(wire.Started)
			for i := range s.Elements {
				if i == 0 {
					d.candidate(s)
				}
			}
		case "usageMetadata":
			d.usage(s)
		case "promptFeedback":
			if reason := rawjson.Str(s.Raw(), "blockReason"); reason != "" {
				d.blocked = reason
				d.b.Advance(wire.Closed)
			}
		case "error":
			if raw := s.Raw(); fault.Present(raw) {
				f = fault.InStream(raw)
			}
		}
	}
	return f
}

// Document also reads a list of chunks, which comes when alt=sse is ignored.
func (d *decoder) Document(s *rawjson.Scanner) *fault.Failure {
	if s.Peek() != jx.Array {
		return d.Event(s)
	}
	for range s.Elements {
		if f := d.Event(s); f != nil {
			return f
		}
	}
	return nil
}

func (d *decoder) Done() {}

func (d *decoder) candidate(s *rawjson.Scanner) {
	var finish string
	for key := range s.Members {
		switch string(key) {
		case "content":
			for key := range s.Members {
				if string(key) == "parts" {
					for range s.Elements {
						if d.b.Exceeded() == nil {
							d.part(s)
						}
					}
				}
			}
		case "groundingMetadata":
			grounding := s.Raw()
			d.cite(rawjson.Get(grounding, "groundingChunks"))
			d.searches = max(d.searches, len(rawjson.ParseArray(rawjson.Get(grounding, "webSearchQueries"))))
		case "finishReason":
			finish = s.Str()
		case "finishMessage":
			d.message = s.Str()
		}
	}
	if finish != "" && finish != "FINISH_REASON_UNSPECIFIED" {
		d.finish = finish
		d.b.Advance(wire.Finished)
	}
}

func (d *decoder) cite(chunks []byte) {
	s := rawjson.Scan(chunks)
	for range s.Elements {
		for range s.Members { // web, maps or retrievedContext
			source := s.Raw()
			d.b.Cite(rawjson.Str(source, "uri"), rawjson.Str(source, "title"))
		}
	}
}

// part reads one part. A signature is valid only on the part that it came on.
func (d *decoder) part(s *rawjson.Scanner) {
	var text, call []byte
	var marks rawjson.Object
	thought, search := false, false
	for key := range s.Members {
		switch string(key) {
		case "text":
			text = s.Text()
		case "thought":
			thought = s.Bool()
		case "functionCall":
			call = s.Raw()
		case "toolCall", "toolResponse":
			search = true
			marks.Set(string(key), s.Raw())
		case "thoughtSignature":
			if signature := s.Raw(); len(signature) > len(`""`) {
				marks.Set("thoughtSignature", signature)
			}
		}
	}
	switch {
	case call != nil:
		if rawjson.Str(call, "id") != "" {
			marks.Set("id", rawjson.Get(call, "id"))
		}
		args, data := rawjson.Scan(rawjson.Get(call, "args")).TextOrRaw(), encode(marks)
		if d.b.CountCall() && d.b.CheckArgs(len(args)) && d.b.Hold(len(call)+len(data)) {
			d.b.Call(rawjson.Str(call, "id"), rawjson.Str(call, "name"), bytes.Clone(args), data)
		}
	case search:
		d.keep(wire.Part{Kind: wire.DataPart, Data: marks.JSON()})
	case thought:
		d.b.Reasoning(text)
		if marks != nil {
			marks.Set("thought", []byte("true"))
			marks.Set("text", rawjson.Quote(string(text)))
			d.keep(wire.Part{Kind: wire.DataPart, Data: marks.JSON()})
		}
	default:
		before := d.b.TextSize()
		d.b.Text(text)
		size, parts := d.b.TextSize()-before, d.b.Parts
		if n := len(parts); marks == nil && n > 0 && parts[n-1].Kind == wire.TextPart && parts[n-1].Data == nil {
			parts[n-1].Size += size
		} else if size > 0 || marks != nil {
			d.keep(wire.Part{Kind: wire.TextPart, Size: size, Data: encode(marks)})
		}
	}
}

func (d *decoder) keep(p wire.Part) {
	if d.b.HoldPart(len(p.Data)) {
		d.b.Parts = append(d.b.Parts, p)
	}
}

func encode(marks rawjson.Object) []byte {
	if marks == nil {
		return nil
	}
	return marks.JSON()
}

func (d *decoder) usage(s *rawjson.Scanner) {
	var u belay.Usage
	for key := range s.Members {
		switch string(key) {
		case "promptTokenCount", "toolUsePromptTokenCount":
			u.InputTokens += s.Count()
		case "cachedContentTokenCount":
			u.CachedTokens = s.Count()
		case "candidatesTokenCount":
			u.OutputTokens = s.Count()
		case "thoughtsTokenCount":
			u.ReasoningTokens = s.Count()
		}
	}
	u.OutputTokens += u.ReasoningTokens
	if u != (belay.Usage{}) {
		d.b.Usage = u
	}
}

func (d *decoder) Finish() *fault.Failure {
	if d.blocked != "" {
		return fault.Filtered("the prompt was blocked: " + d.blocked)
	}
	d.b.Usage.Searches = d.searches
	why := strings.TrimSuffix("finish reason "+d.finish+": "+d.message, ": ")
	switch d.finish {
	case "", "STOP":
	case "MAX_TOKENS", "CONTINUATION":
		d.b.Cut = true
	case "SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR",
		"IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "ESCALATION", "PUP_LIMITED_DISABLED":
		return fault.Filtered(why)
	case "MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS":
		return fault.BadCall(why)
	default: // only STOP means success
		return fault.Unfinished(why)
	}
	return nil
}
