package belay

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
)

// A Tool is something that a model can call. Make one from a typed function
// with [NewTool], or fill in Schema and Handler. Set its traits before giving it
// to an agent.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the arguments, which are an object. Nil
	// accepts any object.
	Schema json.RawMessage
	// Handler runs a call whose arguments fit Schema. An error or a panic becomes
	// a result that the model can act on. [CallFrom] tells it about the call.
	Handler func(ctx context.Context, args json.RawMessage) (Result, error)

	// ReadOnly tools have no effects, and so are Parallel and Repeatable.
	ReadOnly bool
	// Parallel tools' neighbouring calls run together. Any other call runs alone.
	Parallel bool
	// Repeatable tools are run again when a crash left a call without a result.
	// For any other, the model is told that the call was interrupted.
	Repeatable bool
	// MustFinish tools are never cancelled. Past its deadline a call is reported
	// as late, and waited for.
	MustFinish bool
	// Final tools end the turn with a result whose code is [CodeOK]: its text is the
	// answer, and [Outcome] names the call.
	Final bool
	// Ask, if set, is why every call needs approval.
	Ask string
	// Timeout is the deadline of a call: 360 s if zero. Where Schema has a
	// timeout_sec property, the model can shorten that or raise it up to 1,800 s.
	Timeout time.Duration

	// Access declares what a call would touch, so that policy can judge any tool
	// without knowing it.
	Access func(ctx context.Context, args json.RawMessage) Access
	// Preview describes a call to the person who is asked to approve it, for
	// example as a diff. It must have no effects. An approval covers it, so a call
	// whose preview has changed waits again.
	Preview func(ctx context.Context, args json.RawMessage) string
	// Blocked hears of a call that policy, a hook or an approver kept from Handler,
	// before its result is stored. It may [Call.Emit]. The arguments may not be valid.
	Blocked func(ctx context.Context, args json.RawMessage, result Result)
	// Cleanup runs when a call that outlived its deadline ends at last, before
	// that end is recorded.
	Cleanup func(ctx context.Context)

	// From NewTool: the schema that it derived, or the error for New to report.
	derived string
	err     error
}

// Access is what one call would touch. Paths are absolute, with links resolved.
type Access struct {
	Reads  []string `json:"reads,omitempty"`
	Writes []string `json:"writes,omitempty"`
	// Command is a shell command line, and Dir the folder in which it runs.
	Command string `json:"command,omitempty"`
	Dir     string `json:"dir,omitempty"`
	// Ask, if set, is why the tool itself wants this call approved.
	Ask string `json:"-"`
}

// NewTool makes a tool of a typed function. The schema is derived from In, a
// struct: a field is required unless its json tag has omitempty or omitzero, and
// its jsonschema tag describes it to the model.
//
// A string that fn returns is the result's text, a [Result] is taken as it is,
// and any other value is sent as JSON.
func NewTool[In, Out any](name, description string, fn func(context.Context, In) (Out, error)) *Tool {
	t := &Tool{Name: name, Description: description}
	t.Schema, t.err = schema.For[In]()
	t.derived = string(t.Schema)
	t.Handler = func(ctx context.Context, args json.RawMessage) (Result, error) {
		var in In
		if err := schema.Decode(args, &in); err != nil {
			return Result{Code: CodeArgumentError, Text: "The arguments do not fit: " + err.Error()}, nil
		}
		out, err := fn(ctx, in)
		if result, ok := any(out).(Result); ok || err != nil {
			return withCode(result, err)
		}
		if text, ok := any(out).(string); ok {
			return Result{Text: text}, nil
		}
		data, err := jsonx.Marshal(out)
		if err != nil {
			return Result{}, fmt.Errorf("the tool ran, but its result cannot be sent as JSON: %w", err)
		}
		return Result{Text: string(data)}, nil
	}
	return t
}
