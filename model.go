package belay

import (
	"context"
	"encoding/json"
)

// A Model answers a conversation. It must be safe for concurrent use.
type Model interface {
	// Info describes the model. It is called often and must be cheap.
	Info() ModelInfo

	// Generate makes one attempt. It may mend and resend a request that was
	// refused, but it never waits to retry: that is the agent's job. It passes text and reasoning to emit as they arrive, never
	// concurrently and never after it returns. A failure should be an [*Error],
	// whose code decides what the agent does next. A stream that ends before the
	// provider has said so is a failure, not a short reply.
	Generate(ctx context.Context, req *Request, emit func(Delta)) (*Reply, error)
}

// ModelInfo is what an agent needs to know about a [Model].
type ModelInfo struct {
	// Name has the form "provider/model".
	Name string
	// ContextWindow is in tokens. When it is zero, the agent assumes 128,000,
	// until an overflow shows that it is less.
	ContextWindow int
	// Prices, where known, let the agent report cost and hold a cost budget.
	Prices Prices
	// Scripted reports that the replies are fixed in advance. The agent then takes their
	// usage as it is stated, and assumes no context window.
	Scripted bool
}

// A Request asks a [Model] for the next assistant message. Nothing in it may be
// modified: the next request of a session holds the same pointers, followed by
// new ones, which lets a model encode each message only once.
type Request struct {
	// Session is an opaque, stable name for the conversation, fit for a cache key.
	Session      string
	Instructions string
	// Tools are sorted by name. A model reads their Name, Description and Schema.
	Tools []*Tool
	// Messages are well paired: an assistant message with tool calls is followed
	// by one [RoleTool] message that answers all of them, in order. Messages of
	// the same role can be neighbours.
	Messages []*Message
	// NoTools forbids calls in this reply. Tools are still listed, so that the
	// provider's cache still hits.
	NoTools bool
	// RequireCall asks for a reply that calls a tool, and Schema for an answer that fits a
	// JSON Schema. A model enforces them where its server can. The agent also asks for both
	// in words and checks the reply, so a model may ignore them.
	RequireCall bool
	Schema      json.RawMessage
	// Probe marks a request that is sent only to learn whether the server takes it, and how
	// many tokens it counts. The reply is thrown away, so it should be as short as can be.
	Probe bool
}

// A Delta is a piece of a reply in progress. One of its fields is set.
type Delta struct {
	Text      string
	Reasoning string
}

// A Reply is a model's whole answer to one [Request].
type Reply struct {
	// Message holds the text, reasoning and tool calls. The agent sets its role,
	// replaces call ids that are empty or already taken, and reads empty
	// arguments as {} unless the reply was cut.
	Message Message
	// Cut reports that the reply ended at the output limit.
	Cut   bool
	Usage Usage
	// Warnings tell the user what the model had to change for the server to take the
	// request, such as a setting that it left out. Each is stored as an [EventWarning].
	Warnings []string
}

// Opaque is provider data that must go back unchanged with its message, such as
// signed reasoning. A model ignores data of any origin but its own.
type Opaque struct {
	// Origin names the wire format, endpoint and model that made Data.
	Origin string          `json:"origin"`
	Data   json.RawMessage `json:"data"`
}

// Usage counts tokens in the same way for every provider.
type Usage struct {
	// InputTokens includes those read from and written to the provider's cache.
	InputTokens      int `json:"input_tokens"`
	CachedTokens     int `json:"cached_tokens"`
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
	// OutputTokens includes ReasoningTokens.
	OutputTokens    int `json:"output_tokens"`
	ReasoningTokens int `json:"reasoning_tokens"`
	// Searches counts the web searches that the provider reports. It runs the model again
	// after each, so InputTokens can then be several times the size of the request.
	Searches int `json:"searches,omitempty"`
	// Cost is in US dollars. It is zero unless the model has [Prices] or the
	// provider states a cost.
	Cost float64 `json:"cost,omitempty"`
	// CostBound is set where Cost is not exact. A model sets it if its provider charges for
	// more than the tokens.
	CostBound Bound `json:"cost_bound,omitempty"`
	// Estimated reports that the provider did not count all of this, and Belay made up
	// for that at four bytes a token.
	Estimated bool `json:"estimated,omitempty"`
}

// Add adds v to u. If only one of them has a cost for its tokens, the sum is a lower bound.
func (u *Usage) Add(v Usage) {
	u.CostBound = u.CostBound.and(v.CostBound)
	if u.Cost > 0 && v.unpriced() || v.Cost > 0 && u.unpriced() {
		u.CostBound = u.CostBound.and(AtLeast)
	}
	u.InputTokens += v.InputTokens
	u.CachedTokens += v.CachedTokens
	u.CacheWriteTokens += v.CacheWriteTokens
	u.OutputTokens += v.OutputTokens
	u.ReasoningTokens += v.ReasoningTokens
	u.Searches += v.Searches
	u.Cost += v.Cost
	u.Estimated = u.Estimated || v.Estimated
}

func (u Usage) unpriced() bool { return u.Cost == 0 && u.tokens() > 0 }

func (u Usage) tokens() int { return u.InputTokens + u.OutputTokens }
