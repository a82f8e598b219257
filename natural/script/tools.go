package script

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/step"
	"github.com/belay/belay/natural/internal/value"
)

// A toolbox is the value named tools, whose fields are the agent's.
type toolbox struct {
	r     *run
	tools []*belay.Tool
}

func (b *toolbox) String() string      { return "<tools " + strings.Join(b.AttrNames(), ", ") + ">" }
func (*toolbox) Type() string          { return "tools" }
func (*toolbox) Freeze()               {}
func (*toolbox) Truth() starlark.Bool  { return true }
func (*toolbox) Hash() (uint32, error) { return 0, errors.New("unhashable type: tools") }

func (b *toolbox) AttrNames() (names []string) {
	for _, t := range b.tools {
		names = append(names, t.Name)
	}
	slices.Sort(names)
	return names
}

func (b *toolbox) named(name string) *belay.Tool {
	if i := slices.IndexFunc(b.tools, func(t *belay.Tool) bool { return t.Name == name }); i >= 0 {
		return b.tools[i]
	}
	return nil
}

func (b *toolbox) Attr(name string) (starlark.Value, error) {
	t := b.named(name)
	if t == nil {
		return nil, nil
	}
	return &tool{builtin(name, func(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		if len(args) > 0 {
			return nil, fmt.Errorf("tools.%s takes its arguments by name", name)
		}
		return b.r.callTool(thread, name, kwargs)
	}), t}, nil
}

// only returns the tools that a step refers to, which are all that it gets.
func (b *toolbox) only(paths [][]string) starlark.Value {
	fields := starlark.StringDict{}
	for _, path := range paths {
		if t, _ := b.Attr(path[0]); t != nil {
			fields[path[0]] = t
		}
	}
	return record(fields)
}

// A tool is a field of a toolbox.
type tool struct {
	*starlark.Builtin
	*belay.Tool
}

func (t *tool) Name() string { return t.Tool.Name }

// Signature is for the prompt of a step that is given the tool.
func (t *tool) Signature() string {
	return fmt.Sprintf("(**arguments) -> struct(ok, code, text)  # arguments: %s %s", jsonx.Compact(t.Schema), clip.Line(t.Description, 300))
}

func toJSON(thread *starlark.Thread, v starlark.Value) (json.RawMessage, error) {
	text, err := starlark.Call(thread, starjson.Module.Members["encode"], starlark.Tuple{v}, nil)
	if err != nil {
		return nil, err
	}
	return json.RawMessage(text.(starlark.String)), nil
}

func (r *run) callTool(thread *starlark.Thread, name string, kwargs []starlark.Tuple) (starlark.Value, error) {
	args, err := toJSON(thread, dictOf(kwargs))
	if err != nil {
		return nil, err
	}
	f := frameOf(thread)
	path := f.next()
	child := r.agent.Child(f.ctx, path)
	var result *belay.Result
	_, err = r.drive(f, path, child.CallTool(f.ctx, name, args), func(e belay.Event) bool {
		if e.Type == belay.EventToolResult {
			result = e.Result
		}
		return e.Message == nil && (e.Type != belay.EventCallRequested ||
			e.Call.Name == name && bytes.Equal(jsonx.Canonical(e.Call.Args), jsonx.Canonical(args)))
	})
	if err != nil {
		return nil, &halt{fmt.Errorf("tools.%s: %w", name, err)}
	}
	var exitCode starlark.Value = starlark.None
	if p := result.Process; p != nil && p.ExitCode != nil {
		exitCode = starlark.MakeInt(*p.ExitCode)
	}
	var attachments starlark.Tuple
	for _, a := range result.Attachments {
		if a.Data, err = step.ReadBlob(f.ctx, child, a.SHA256); err != nil {
			return nil, &halt{err}
		}
		attachments = append(attachments, value.Attach(a))
	}
	status := result.Code.Status()
	return record(starlark.StringDict{
		"ok": starlark.Bool(status == belay.StatusOK), "status": starlark.String(status), "code": starlark.String(result.Code),
		"text": starlark.String(result.Text), "exit_code": exitCode, "notes": listOf(result.Notes), "attachments": attachments,
	}), nil
}

// agent(prompt, schema=None) runs a turn of the agent, and returns its answer.
func (r *run) turn(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var in belay.Input
	var schema *starlark.Dict
	err := starlark.UnpackArgs("agent", args, kwargs, "prompt", &in.Text, "schema??", &schema)
	if err == nil && schema != nil {
		in.Schema, err = toJSON(thread, schema)
	}
	if err != nil {
		return nil, err
	}
	in.Key = "turn-" + step.Digest([]byte(in.Text), in.Schema)
	f := frameOf(thread)
	path := f.next()
	var spent belay.Usage
	live := func(yield func(belay.Event, error) bool) {
		agent, err := f.scope.Derive(r.agent, spent, func(*belay.Config) {})
		if err = errors.Join(err, f.scope.Exhausted()); err != nil {
			yield(belay.Event{}, err)
			return
		}
		agent.Child(f.ctx, path).Send(f.ctx, in)(yield)
	}
	outcome, err := r.drive(f, path, live, func(e belay.Event) bool {
		if e.Usage != nil {
			spent.Add(*e.Usage)
		}
		key, opens := step.TurnKey(e)
		return !opens || key == in.Key
	})
	switch {
	case err != nil:
		return nil, classify(fmt.Errorf("agent: %w", err), path)
	case schema == nil:
		return starlark.String(outcome.Text), nil
	}
	return starlark.Call(thread, starjson.Module.Members["decode"], starlark.Tuple{starlark.String(outcome.Text)}, nil)
}

// drive returns the outcome of a child: from its log if it is finished, which needs
// no write, and else from live. Each event is passed to see, which reports whether it
// belongs to what the script is doing now.
func (r *run) drive(f *frame, path string, live iter.Seq2[belay.Event, error], see func(belay.Event) bool) (outcome belay.Outcome, err error) {
	stored, err := step.Stored(f.ctx, r.agent.Child(f.ctx, path), &r.mu)
	if err != nil {
		return outcome, err
	}
	for _, e := range stored {
		if !see(e) {
			return outcome, step.Mismatch("this call had other arguments, or something else ran in its place")
		}
		r.observe(e, true)
		if e.Outcome != nil {
			outcome = *e.Outcome
		}
	}
	if outcome.Status == belay.RunSuccess {
		return outcome, nil
	} else if err := r.knownFailure(f, path); err != nil {
		return outcome, err
	}
	scope := f.scope
	r.unlocked(func() {
		outcome, err = belay.Finish(func(yield func(belay.Event, error) bool) {
			for e, err := range r.observed(live) {
				see(e)
				if e.Usage != nil {
					scope.Charge(*e.Usage, nil)
				}
				if !yield(e, err) {
					return
				}
			}
		})
	})
	return outcome, err
}
