// Package fault says what a provider's error means. Servers borrow each other's
// error shapes whatever wire they speak, so there is one classifier for all.
package fault

import (
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// A Failure is a classified failure whose text may still hold secrets.
type Failure struct {
	Code    belay.ErrorCode
	Summary string
	Status  int    // of the HTTP response; 0 inside a stream
	Body    []byte // as the server sent it
	Err     error

	RetryAfter time.Duration
	Final      bool
	// Refused and Advice are as in [belay.Error].
	Refused bool
	Advice  string
	Sizes

	said string // the server's messages and codes, in lower case
}

// New returns a failure that Belay found itself.
func New(code belay.ErrorCode, format string, args ...any) *Failure {
	return &Failure{Code: code, Summary: fmt.Sprintf(format, args...)}
}

// Filtered returns the failure for a reply that the model or a filter withheld.
func Filtered(why string) *Failure {
	return New(belay.ContentFiltered, "the provider withheld the reply (%s)", clip.Head(why, MaxBody))
}

// Unfinished returns the failure for a reply that the provider gave up on.
func Unfinished(why string) *Failure {
	return New(belay.ProviderTemporary, "the provider ended the reply unfinished (%s)", clip.Head(why, MaxBody))
}

// badCallAdvice does not quote the server, whose text would then speak to the model as the agent.
const badCallAdvice = "Your last reply was discarded, because the server could not parse a tool call in it. " +
	"Call only the tools that are offered, by their exact names, with one JSON object that fits the tool's schema. " +
	"Write no code around the call, and split a very long argument over several calls."

// BadCall returns the failure for a reply with a call that the server could not parse.
func BadCall(why string) *Failure {
	f := Unfinished(why)
	f.Advice = badCallAdvice
	return f
}

// WindowFull returns the failure for a reply that ran into the context window.
func WindowFull() *Failure {
	return New(belay.ContextOverflow, "the context window filled up before the reply ended")
}

// Says reports whether the server's message, code or parameter holds one of the
// phrases, which are in lower case.
func (f *Failure) Says(phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(f.said, phrase) {
			return true
		}
	}
	return false
}

// SaysUnsupported reports whether the server refused one of the fields as such,
// rather than its value.
func (f *Failure) SaysUnsupported(fields ...string) bool {
	return f.Says(fields...) && f.Says("unsupported", "not supported", "not support", "not permitted",
		"not allowed", "unrecognized", "unknown", "unexpected", "extra_forbidden", "additional propert")
}

// UnknownModel reports whether the server says that it has no model of that name.
func (f *Failure) UnknownModel() bool {
	return f.Says("model_not_found", "invalid_model") ||
		f.Says("model") && f.Says("not exist", "not found", "invalid model", "not a valid model", "identifier is invalid", "unknown model")
}

// Present reports whether the value of an "error" member is one. Some servers
// put an empty one into every chunk.
func Present(value []byte) bool { return len(value) > len("{}") && string(value) != "false" }
