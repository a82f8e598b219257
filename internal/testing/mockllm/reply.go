package mockllm

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"
)

// A Reply is one scripted answer, which the server spells for the wire asked.
type Reply struct {
	Reasoning string // signed or encrypted, where the wire does that
	Text      string
	Calls     []Call
	// Cut ends the reply at the output limit, and Filtered by a content filter.
	Cut, Filtered bool
	// InputTokens replaces the request's own count. CachedTokens are part of it.
	InputTokens, CachedTokens int

	// Status, if set, makes the reply an error whose message is Text.
	Status int
	Header http.Header
	// Body, if set, is sent as it is in place of the whole reply.
	Body string
	// StreamError, if set, is the JSON of an error event that replaces the end
	// of the stream.
	StreamError string
	End         End
	// Plain answers with one JSON document, as if streaming had not been asked.
	Plain bool
	// Noisy puts comments and empty events between the others.
	Noisy bool
	// Delay is the time before the headers.
	Delay time.Duration
}

// A Call is a tool call. In a [Reply] its ID defaults to a new one.
type Call struct{ ID, Name, Args string }

// An End is the way in which a response stops. All but Whole leave out the
// events that finish a reply.
type End int

// The ends.
const (
	Whole End = iota
	EOF       // the body ends cleanly
	Reset     // the connection breaks
	Hang      // the server falls silent
)

// Every reply claims these token counts. The second is part of the first.
const (
	OutputTokens    = 20
	ReasoningTokens = 5
)

// Say returns a reply of text.
func Say(text string) Reply { return Reply{Text: text} }

// Use returns a reply of one tool call.
func Use(tool, args string) Reply { return Reply{Calls: []Call{{Name: tool, Args: args}}} }

func (reply Reply) render(r *Request) response {
	d := r.Wire.dialect()
	reply.InputTokens = cmp.Or(reply.InputTokens, r.Tokens())
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		reply.Calls[i].ID = cmp.Or(reply.Calls[i].ID, fmt.Sprintf("call_%d_%d", r.serial, i))
	}
	resp := response{
		status: cmp.Or(reply.Status, http.StatusOK),
		header: http.Header{"Content-Type": {"application/json"}},
		delay:  reply.Delay,
		end:    reply.End,
	}
	switch {
	case reply.Body != "":
		resp.chunks = []string{reply.Body}
	case reply.Status != 0:
		resp.chunks = []string{encode(d.errorBody(reply.Status, cmp.Or(reply.Text, http.StatusText(reply.Status))))}
	case reply.Plain:
		resp.chunks = []string{encode(d.document(r, reply))}
	default:
		resp.header.Set("Content-Type", "text/event-stream")
		resp.chunks = reply.stream(r)
	}
	maps.Copy(resp.header, reply.Header)
	return resp
}

func (reply Reply) stream(r *Request) []string {
	events, end := r.Wire.dialect().events(r, reply)
	switch {
	case reply.StreamError != "" && r.Wire == Ollama:
		events = append(events, reply.StreamError+"\n")
	case reply.StreamError != "" && r.Wire == Bedrock:
		events = append(events, bedrockException(reply.StreamError))
	case reply.StreamError != "" && (r.Wire == Anthropic || r.Wire == Vertex || r.Wire == Responses):
		events = append(events, "event: error\ndata: "+reply.StreamError+"\n\n")
	case reply.StreamError != "":
		events = append(events, "data: "+reply.StreamError+"\n\n")
	case reply.End == Whole:
		events = append(events, end...)
	}
	if reply.Noisy {
		for i := range events {
			switch r.Wire {
			case Ollama:
				events[i] += "\r\n"
			case Bedrock:
				events[i] = Frame("event", "ping", "{\n}") + events[i]
			default:
				events[i] = ": ping\r\n\r\n:\n\ndata:\n\n" + events[i]
			}
		}
	}
	return events
}

// An object is a JSON object. Its keys come out sorted, as some gateways' do.
type object = map[string]any

func encode(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func event(data object) string { return "data: " + encode(data) + "\n\n" }

// named returns an event of a wire that names each twice.
func named(name string, data object) string {
	data["type"] = name
	return "event: " + name + "\n" + event(data)
}

// pieces splits text into deltas.
func pieces(text string) (all []string) {
	for piece := range slices.Chunk([]rune(text), 5) {
		all = append(all, string(piece))
	}
	return all
}

// sign returns a signature that is valid only for the same values.
func sign(values ...any) string {
	return fmt.Sprintf("sig%.12x", sha256.Sum256([]byte(encode(values))))
}

// ending picks a wire's word for the way in which the reply ends.
func (reply Reply) ending(stop, calls, cut, filtered string) string {
	switch {
	case reply.Filtered:
		return filtered
	case reply.Cut:
		return cut
	case len(reply.Calls) > 0:
		return calls
	}
	return stop
}
