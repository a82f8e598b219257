package provider

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/belay/belay"
)

// A Wire is a format of requests and replies.
type Wire string

// The wires.
const (
	ChatCompletions Wire = "chat"
	Responses       Wire = "responses"
	Anthropic       Wire = "anthropic"
	Gemini          Wire = "gemini"
	Ollama          Wire = "ollama"
)

// An Effort says how much a model should reason. Any other level that a vendor names
// will do, such as "minimal" or "max". A model that wants a thinking budget gets one, and
// a model in the catalogue gets the nearest level that it has.
type Effort string

// The levels that every vendor has.
const (
	EffortLow    Effort = "low"
	EffortMedium Effort = "medium"
	EffortHigh   Effort = "high"
)

// A Config adjusts how a model is reached and asked. What is left zero comes
// from the preset that the model's prefix names, or is not sent at all.
type Config struct {
	// Wire, with BaseURL, defines a provider that has no preset. The prefix of
	// the model's name is then yours to choose.
	Wire Wire
	// BaseURL ends in /v1 for ChatCompletions and Responses, and is the server's
	// origin for the others. It wins over the vendor's variable, such as OPENAI_BASE_URL.
	BaseURL string
	// Query and Header are added to every request. Values that could be
	// credentials are kept out of errors, like the key.
	Query  url.Values
	Header http.Header
	// ExtraBody is a JSON object that is merged into every request body. Its
	// members win, and null removes one. It cannot set the conversation or tools.
	ExtraBody json.RawMessage

	// The key is from the first of KeyFunc, Key and the variable KeyEnv that is
	// set, or else from the preset's variables.
	Key    Secret
	KeyEnv string
	// KeyFunc fetches a key that can expire. It is called for the first request,
	// and again when the server answers 401, but never concurrently. Its context
	// ends after IdleTimeout.
	KeyFunc func(ctx context.Context) (string, error)
	// KeyHeader carries the key in place of the wire's own header: "api-key" for
	// Azure OpenAI, or "Authorization" for a bearer token.
	KeyHeader string

	// CAFile names a PEM file of authorities to trust besides the system's.
	CAFile string
	// Client replaces the default, which keeps connections alive and honours
	// HTTPS_PROXY and NO_PROXY. It excludes CAFile.
	Client *http.Client
	// IdleTimeout is how long the server may stay silent: 5 minutes if zero.
	IdleTimeout time.Duration
	// TrustEOF takes a stream that closes without an end marker for a whole
	// reply. Set it only for a server that never sends one: it hides cut replies.
	TrustEOF bool

	Temperature *float64
	// MaxOutputTokens is lowered when the context window has less room. Anthropic
	// requires a limit, and gets the catalogue's if this is zero, or else 32,000
	// until a reply is cut at that.
	MaxOutputTokens int
	Effort          Effort
	// WebSearch lets the model use its vendor's own search, which the vendor bills apart from
	// tokens. It runs on the vendor's servers, where no policy or sandbox applies.
	WebSearch bool

	// ContextWindow and Prices are for the agent: see [belay.ModelInfo]. They
	// default to the catalogue's in a program that imports provider/catalog.
	ContextWindow int
	Prices        belay.Prices

	Limits Limits
	// Logger gets warnings, such as of an unknown finish reason. If it is
	// nil, [slog.Default] does.
	Logger *slog.Logger
}

// Limits are shared by all callers of one opened model, who wait in line for
// them. Zero is no limit.
type Limits struct {
	Concurrent        int
	RequestsPerMinute int
	// TokensPerMinute counts input and output. A request is counted by an
	// estimate until the provider has said what it used.
	TokensPerMinute int
}
