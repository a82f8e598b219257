// Package wire holds what the wire formats share: the contract that each one
// fulfils, the encoded history of a run, and the assembly of a reply.
package wire

import (
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/rawjson"
)

// A Format is one vendor's way to spell a request and a reply.
//
// A request body is a JSON object of the tools, the instructions, the messages
// and the settings, in that order. All but the settings is the same in the next
// request, and is encoded once.
type Format interface {
	// Route says where and how to send requests, given the path of the base URL.
	Route(base, model string) Route

	// Tools writes the member that lists tools, of which there are some.
	Tools(w *rawjson.Writer, tools []Tool)
	// Open writes the instructions, if any, and opens the list of messages.
	Open(w *rawjson.Writer, instructions string, quirks Quirks)
	// Message adds m to that list. It is never empty, has attachments only if it
	// is the user's or [FilesInResults] is set, and has Opaque only if that may go back.
	Message(w *rawjson.Writer, m *belay.Message, c Context)
	// Settings returns a struct whose JSON holds the remaining members.
	Settings(s Settings) any

	// Diagnose reads a refusal of a request for what could be done about it.
	Diagnose(f *fault.Failure) Remedy
	// Decoder returns a decoder of one response into b.
	Decoder(b *Builder) Decoder
}

// A Route is the HTTP side of a [Format].
type Route struct {
	Path   string
	Query  string
	Header http.Header
	// KeyHeader carries the key. If it is Authorization, the key is a bearer token.
	KeyHeader string
	// Reserved are the members of a body that a user cannot set.
	Reserved []string
	// OutputLimit is the default where the wire requires a limit.
	OutputLimit int
	// Quirks are those of every server of the wire.
	Quirks Quirks
	// SearchTool is the element of the list of tools that turns on the vendor's web search.
	SearchTool string
	// BaseForm describes a right base URL, to someone who gave a wrong one.
	BaseForm string
}

// Context is what the encoding of a message depends on, besides the message.
type Context struct {
	Quirks   Quirks
	Tools    *Toolset
	Previous *belay.Message
	Index    int // counts the messages written before
}

// Settings are the parts of a request that may differ from the one before.
type Settings struct {
	Model       string
	Session     string
	Temperature *float64
	OutputLimit int
	Effort      string
	ForbidCalls bool // only if there are tools
	RequireCall bool // likewise
	HasTools    bool
	// Tools are those offered, for a wire that lists them among its settings.
	Tools []Tool
	// Schema is that of the answer, if the server can be asked for it and still make calls.
	Schema    []byte
	WebSearch bool
	Quirks    Quirks
}

// ToolChoice returns the choice in the words of OpenAI's wires, or nothing.
func (s Settings) ToolChoice() string {
	switch {
	case s.ForbidCalls:
		return "none"
	case s.RequireCall:
		return "required"
	}
	return ""
}

// CacheKey returns what names the conversation to the server's cache, or nothing.
func (s Settings) CacheKey() string {
	if s.Session == "" || s.Quirks.Has(OmitCache) {
		return ""
	}
	return Digest(s.Session, 32) // a session's name may be too long, or hold personal data
}

// Quirks are the ways in which a server departs from its wire format. A preset
// knows some, and the rest are learned from the server's refusals.
type Quirks uint64

// The quirks.
const (
	OmitReasoning    Quirks = 1 << iota // refuses to take reasoning back
	RequireReasoning                    // wants reasoning_content on every assistant message
	SignCalls                           // wants a thought signature on every batch of calls
	OmitUsageOption                     // refuses stream_options
	CompletionTokens                    // wants max_completion_tokens for max_tokens
	ShortIDs                            // wants call ids of nine letters and digits
	OmitCallIDs                         // refuses the call ids that it gave
	Alternate                           // wants an assistant message before each later user message
	AskCache                            // caches only if cache_control asks, though the wire has no such field
	OmitCache                           // refuses the wire's cache hints
	CacheKeyField                       // routes to its cache by prompt_cache_key, though the wire has no such field
	CacheKeyHeader                      // routes to its cache by x-grok-conv-id
	PlainProperties                     // wants the properties of a tool named with letters, digits, _, . and -
	EagerTools                          // holds a call's arguments back until they are whole, unless the tool says otherwise
	FilesInResults                      // takes a tool's files inside its result
	BudgetThinking                      // wants a number of thinking tokens in place of an effort
	ThinksUnasked                       // reasons with no effort set
	SchemaWithTools                     // still calls tools when the answer has a schema
	SearchOption                        // searches the web if web_search_options asks
	SearchPlugin                        // searches the web if plugins asks

	// Each of these gives up something optional.

	OmitEffort
	OmitTemperature
	OmitOutputLimit // where the wire requires one, it is low
	OmitSummary     // of the reasoning
	OmitSchema
	OmitRequireCall
	OmitForbidCalls
	OmitEager
	OmitSearch
	OmitSearchParts // the record of searches in Gemini's replies
	FilesAfterResults
	FewTools // no more than [FewToolsLimit]
)

// Has reports whether q includes quirk.
func (q Quirks) Has(quirk Quirks) bool { return q&quirk != 0 }

// If returns q if the condition holds, and else no quirks.
func (q Quirks) If(condition bool) Quirks {
	if condition {
		return q
	}
	return 0
}

// A Remedy is a change that may make a refused request acceptable.
type Remedy struct {
	Quirks Quirks
	// DropReasoning reports that this conversation's reasoning is no longer
	// valid, though the server takes reasoning as such.
	DropReasoning bool
}

// A Decoder reads one response.
type Decoder interface {
	// Event reads the data of one event of a stream.
	Event(s *rawjson.Scanner) *fault.Failure
	// Document reads a response that was not streamed.
	Document(s *rawjson.Scanner) *fault.Failure
	// Done reads the event "[DONE]".
	Done()
	// Finish hands to the builder what the decoder has held back.
	Finish() *fault.Failure
}
