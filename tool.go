package belay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/clip"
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
	// Delegates tools have no effects but those of the calls that their child sessions make.
	// What happens to files between those calls is not taken for their work.
	Delegates bool
	// Covers names the tools whose work this one can do. The policy judges each call under those
	// names too, so that a rule against them is not got round.
	Covers []string
	// Ask, if set, is why every call needs approval.
	Ask string
	// ExplicitApproval is for calls that widen what later ones may do. Each is asked about
	// by itself, whatever was allowed with [Decision.Always]. See [Approval.Explicit].
	ExplicitApproval bool
	// Timeout is the deadline of a call: 360 s if zero. Where Schema has a
	// timeout_sec property, the model can shorten that or raise it up to 1,800 s.
	Timeout time.Duration

	// Prepare rewrites the arguments, a JSON object, before they are validated, for example to take
	// other names for them. It must leave alone what it has rewritten already.
	Prepare func(args json.RawMessage) json.RawMessage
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
	// Secrets, if set, names values that the agent masks. Tools can share one source.
	Secrets SecretSource

	// From NewTool: the schema that it derived, or the error for New to report.
	derived string
	err     error
	// accepted derives the wider schema that arguments are checked against, unless Schema was replaced.
	accepted func() json.RawMessage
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
	t.derived, t.accepted = string(t.Schema), schema.Accepted[In]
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

// A toolset is a checked set of tools, which never changes.
type toolset struct {
	// sorted is in a fixed order, so that providers' caches hit.
	sorted []*Tool
	byName map[string]*boundTool
	checks map[string]*boundTool
	bytes  int
	// withheld has the answer to a call of a tool that the agent has, but not here.
	withheld map[string]Result
}

type boundTool struct {
	Tool
	schema func() (*schema.Schema, error)
}

func newToolset(tools, checks []*Tool, paged bool, schemas *schema.Cache) (*toolset, error) {
	if len(tools) > 0 && paged {
		tools = append(slices.Clip(tools), pagingTool())
	}
	set := &toolset{withheld: map[string]Result{}}
	var err error
	if set.byName, err = bindAll(tools, schemas); err != nil {
		return nil, err
	}
	if set.checks, err = bindAll(checks, schemas); err != nil {
		return nil, fmt.Errorf("in Checks: %w", err)
	}
	for _, t := range set.byName {
		if set.checks[t.Name] != nil {
			return nil, fmt.Errorf("tool %q is in both Tools and Checks: a check can name either, so keep one", t.Name)
		}
		set.bytes += len(t.Name) + len(t.Description) + len(t.Schema)
		set.sorted = append(set.sorted, &t.Tool)
	}
	slices.SortFunc(set.sorted, func(a, b *Tool) int { return strings.Compare(a.Name, b.Name) })
	return set, nil
}

func bindAll(tools []*Tool, schemas *schema.Cache) (map[string]*boundTool, error) {
	byName := make(map[string]*boundTool, len(tools))
	for i, t := range tools {
		if t == nil {
			return nil, fmt.Errorf("tool %d is nil", i)
		}
		bound, err := bind(*t, schemas)
		if err == nil && byName[t.Name] != nil {
			err = errors.New("another tool has that name")
		}
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", t.Name, err)
		}
		byName[t.Name] = bound
	}
	return byName, nil
}

func bind(t Tool, schemas *schema.Cache) (*boundTool, error) {
	switch {
	case t.err != nil:
		return nil, fmt.Errorf("no schema can be derived from its input type: %w", t.err)
	case t.Name == "" || len(t.Name) > maxLabelSize:
		return nil, fmt.Errorf("a name must have from 1 to %d bytes", maxLabelSize)
	case t.Handler == nil:
		return nil, errors.New("it has no Handler")
	case t.Timeout < 0:
		return nil, errors.New("its Timeout is negative")
	case t.Schema == nil:
		t.Schema = json.RawMessage(`{"type":"object"}`)
	}
	t.Schema = jsonx.Compact(t.Schema)
	t.Repeatable, t.Parallel = t.Repeatable || t.ReadOnly, t.Parallel || t.ReadOnly
	bound := &boundTool{Tool: t}
	bound.schema = sync.OnceValues(func() (*schema.Schema, error) {
		if t.derived == string(t.Schema) && t.accepted != nil {
			return schemas.Compile(t.accepted())
		}
		return schemas.Compile(t.Schema)
	})
	// A schema that was derived from a struct is sound, so compiling it can wait for a call.
	if t.derived == string(t.Schema) && strings.HasPrefix(t.derived, `{"type":"object"`) && len(t.derived) <= schema.MaxSize {
		return bound, nil
	}
	compiled, err := schemas.Compile(t.Schema)
	if err != nil {
		return nil, fmt.Errorf("its schema cannot be used: %w", err)
	}
	if !compiled.IsObject() {
		return nil, errors.New("its arguments must be an object: use a struct as the input type")
	}
	return bound, nil
}

func (set *toolset) withhold(tools []*Tool, answer Result) {
	for _, t := range tools {
		if t != nil && set.byName[t.Name] == nil {
			set.withheld[t.Name] = answer
		}
	}
}

func (set *toolset) names() []string {
	names := make([]string, len(set.sorted))
	for i, t := range set.sorted {
		names[i] = t.Name
	}
	return names
}

func (set *toolset) finalNames() []string {
	return slices.DeleteFunc(set.names(), func(name string) bool { return !set.byName[name].Final })
}

// find returns the tool that a call of a round names, or nil.
func (set *toolset) find(name string, kind roundKind) *boundTool {
	if kind != checkRound {
		return set.byName[name]
	}
	tool := cmp.Or(set.checks[name], set.byName[name])
	if tool == nil {
		return nil
	}
	check := *tool
	check.Repeatable, check.Final = true, false
	return &check
}

// validateCheck returns a check as it is to be stored. It refuses one that could never
// run now, and not after the model has done its work.
func (set *toolset) validateCheck(given *Check) (*Check, error) {
	if given == nil {
		return nil, nil
	}
	check := *given
	if len(check.Args) == 0 {
		check.Args = json.RawMessage("{}")
	}
	switch {
	case check.Tries < 0:
		return nil, invalidInput("the check's Tries is negative: leave it zero for the default")
	case set.find(check.Tool, checkRound) == nil:
		return nil, invalidInput("the check names the tool %q, which the agent does not have here. The tools are: %s",
			clip.Chars(check.Tool, 100), cmp.Or(strings.Join(append(set.names(), slices.Sorted(maps.Keys(set.checks))...), ", "), "none"))
	}
	if refusal := set.validate(&Call{ToolCall: ToolCall{Name: check.Tool, Args: check.Args}}, checkRound); refusal != nil {
		return nil, invalidInput("the check's arguments cannot be used: %s", refusal.Text)
	}
	check.Args = jsonx.Compact(bytes.ToValidUTF8(check.Args, []byte("\uFFFD")))
	return &check, nil
}

func (set *toolset) describe(model ModelInfo, instructions string) setup {
	parts := []string{instructions}
	for _, t := range set.sorted {
		parts = append(parts, t.Name, t.Description, string(t.Schema))
	}
	return setup{Model: model.Name, ContextWindow: model.ContextWindow, Instructions: instructions, Tools: set.names(), Digest: digest(parts...)}
}
