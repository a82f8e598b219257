// Package mockllm is a model server for tests. It speaks four wire formats, plays
// scripted replies and faults, and refuses what the vendors say they refuse.
//
// It shares no code with the providers that it tests.
package mockllm

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Wire is a format, named as in a provider's settings.
type Wire string

// The wires. A server tells them apart by a request's path.
const (
	Chat      Wire = "chat"
	Responses Wire = "responses"
	Anthropic Wire = "anthropic"
	Gemini    Wire = "gemini"

	// These are named after their prefixes. Vertex is Claude there.
	Ollama  Wire = "ollama"
	Bedrock Wire = "bedrock"
	Vertex  Wire = "vertex"
)

// AllWires lists all of them. To open Bedrock and Vertex, a test imports their packages.
var AllWires = []Wire{Chat, Responses, Anthropic, Gemini, Ollama, Bedrock, Vertex}

// Wires lists those of the vendors' own APIs, which have every feature of a [Reply].
var Wires = []Wire{Chat, Responses, Anthropic, Gemini}

// Model returns the name of a model on w, for provider.Open.
func (w Wire) Model() string { return w.dialect().model }

// BaseURL returns the base URL for w of a server at origin.
func (w Wire) BaseURL(origin string) string { return origin + w.dialect().base }

// A dialect is all that differs between wires.
type dialect struct {
	model, base string
	key         func(http.Header) string
	parse       func(s *Server, r *Request) error
	events      func(r *Request, reply Reply) (body, end []string)
	document    func(r *Request, reply Reply) object
	errorBody   func(status int, message string) object
	overflow    func(r *Request, window int) object
}

func (w Wire) dialect() dialect {
	switch w {
	case Responses:
		return dialect{"openai/mock", "/v1", bearer, parseResponses, responsesEvents, responsesDocument, openAIError, responsesOverflow}
	case Anthropic:
		return dialect{"anthropic/mock", "", header("X-Api-Key"), parseAnthropic, anthropicEvents, anthropicDocument, anthropicError, anthropicOverflow}
	case Ollama:
		return dialect{"ollama/mock", "", bearer, parseOllama, ollamaEvents, ollamaDocument, ollamaError, ollamaOverflow}
	case Bedrock:
		return dialect{"bedrock/anthropic.claude-mock", "", bearer, parseBedrock, bedrockEvents, bedrockDocument, bedrockError, bedrockOverflow}
	case Vertex:
		return dialect{"vertex/claude-mock", "/v1/projects/p/locations/l", bearer, parseAnthropic, anthropicEvents, anthropicDocument, geminiError, anthropicOverflow}
	case Gemini:
		return dialect{"gemini/mock", "", header("X-Goog-Api-Key"), parseGemini, geminiEvents, geminiDocument, geminiError, geminiOverflow}
	}
	return dialect{"compat/mock", "/v1", bearer, parseChat, chatEvents, chatDocument, openAIError, chatOverflow}
}

func bearer(h http.Header) string {
	return cmp.Or(h.Get("Api-Key"), strings.TrimPrefix(h.Get("Authorization"), "Bearer "))
}

func header(name string) func(http.Header) string {
	return func(h http.Header) string { return h.Get(name) }
}

// A Server answers each request that it accepts with the next reply of its
// script. Set its fields before the first request.
type Server struct {
	// Key, if set, is the only key accepted.
	Key string
	// Vendor adds the rules of "deepseek", "groq", "mistral" or "google" to Chat.
	Vendor string
	// Window, if set, is the context window. A token is four bytes of the body.
	Window int
	// Respond, if set, answers when the script has run out.
	Respond func(*Request) Reply
	// ExpectRefusals keeps an illegal request from failing the test.
	ExpectRefusals bool

	t        testing.TB
	mu       sync.Mutex
	script   []Reply
	requests []*Request
}

// New returns a server with a script. Reach it through [Server.Start] or
// [Server.Client].
func New(t testing.TB, script ...Reply) *Server { return &Server{t: t, script: script} }

// Script adds replies.
func (s *Server) Script(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, replies...)
}

// Requests returns the requests so far, the refused ones included.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Start listens on a loopback port until the test ends, and returns the origin.
func (s *Server) Start() string {
	server := httptest.NewServer(s)
	s.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// answer judges a request and picks its response.
func (s *Server) answer(hr *http.Request) response {
	if hr.URL.Path == "/api/show" {
		return s.ollamaShown()
	}
	r, ok := newRequest(hr)
	if !ok {
		return response{status: http.StatusNotFound, chunks: []string{"404 page not found\n"}}
	}
	d := r.Wire.dialect()
	var err error
	if r.Body, err = io.ReadAll(hr.Body); err != nil {
		return response{status: http.StatusBadRequest, chunks: []string{err.Error()}}
	}

	var reply Reply
	if key := d.key(hr.Header); s.Key != "" && key != s.Key {
		reply = Reply{Status: http.StatusUnauthorized, Text: "Incorrect API key provided: " + key}
	} else if err := d.parse(s, r); err != nil {
		r.Refusal = err.Error()
		reply = Reply{Status: http.StatusBadRequest, Text: r.Refusal}
		if !s.ExpectRefusals {
			s.t.Errorf("mockllm: illegal request: %v\n%.4000s", err, r.Body)
		}
	} else if s.Window > 0 && r.Tokens()+r.OutputLimit > s.Window {
		reply = Reply{Status: http.StatusBadRequest, Body: encode(d.overflow(r, s.Window))}
	}

	s.mu.Lock()
	s.requests = append(s.requests, r)
	r.serial = len(s.requests)
	decided := reply.Status != 0
	if !decided && len(s.script) > 0 {
		reply, s.script, decided = s.script[0], s.script[1:], true
	}
	s.mu.Unlock()

	switch {
	case decided:
	case s.Respond != nil:
		reply = s.Respond(r)
	default:
		s.t.Errorf("mockllm: request %d is past the end of the script", r.serial)
		reply = Reply{Status: http.StatusBadRequest, Text: fmt.Sprintf("no reply for request %d", r.serial)}
	}
	return reply.render(r)
}
