package step

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/value"
)

// Forever is the deadline of a tool that runs the program's own code, which only
// the context and the budget should end.
const Forever = 100 * 365 * 24 * time.Hour

// arguments are those of all three tools.
type arguments struct {
	Expression string     `json:"expression"`
	Target     string     `json:"target"`
	Kind       prose.Kind `json:"kind"`
	Message    string     `json:"message"`
	ErrorType  string     `json:"error_type"`
}

type property struct {
	Type        string `json:"type"`
	Description string `json:"description,omitempty"`
	Enum        any    `json:"enum,omitempty"`
}

func (r *Run) tools() []*belay.Tool {
	tool := func(name, description string, properties map[string]property, required ...string) *belay.Tool {
		schema, _ := jsonx.Marshal(map[string]any{"type": "object", "properties": properties, "required": required})
		return &belay.Tool{
			Name: name, Description: description, Schema: schema, Repeatable: true, Final: name == "finish", Timeout: Forever,
			Delegates: r.Scope.chain[0].settings.Gated,
			Handler: func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
				return r.handle(ctx, name, args)
			},
		}
	}
	expression := property{Type: "string", Description: "One Starlark expression. Text needs quotes."}
	ending := map[string]property{"kind": {Type: "string", Enum: r.Outcomes}}
	if r.allows(prose.Return) {
		ending["expression"] = property{Type: "string", Description: "For return: the value, as a Starlark expression. Text needs quotes."}
	}
	if r.allows(prose.Raise) {
		ending["message"] = property{Type: "string", Description: "For raise: what went wrong."}
		if len(r.Errors) > 0 {
			ending["error_type"] = property{Type: "string", Description: "For raise.", Enum: r.Errors}
		}
	}
	return []*belay.Tool{
		tool("eval", "Evaluate an expression over the step's variables, and show its value.",
			map[string]property{"expression": expression}, "expression"),
		tool("assign", "Set a variable, or a field of one, to the value of an expression.",
			map[string]property{"target": {Type: "string", Description: "A name, or a path such as order.total."}, "expression": expression}, "target", "expression"),
		tool("finish", "End the step.", ending, "kind"),
	}
}

// handle runs a call that has passed the gate.
func (r *Run) handle(ctx context.Context, tool string, args json.RawMessage) (belay.Result, error) {
	r.Lock.Lock()
	defer r.Lock.Unlock()
	switch {
	case ctx.Err() != nil:
		return belay.Result{}, ctx.Err()
	case r.end != nil:
		return belay.Result{}, errors.New("the step has ended already")
	case tool == "finish" && len(r.failed) > 0:
		return belay.Result{}, errors.New("the step has not ended, since an earlier call in this reply failed: look at that first")
	}
	c := &call{Run: r, ctx: ctx, id: belay.CallFrom(ctx).ID}
	done, err := c.apply(tool, args)
	if err != nil {
		return belay.Result{}, err
	}
	if r.Durable {
		r.unlocked(func() { err = belay.CallFrom(ctx).Emit(eventApplied, applied{Digest: done.digest()}) })
		if err != nil {
			r.stop(err) // the log would not rebuild what the step now holds
		}
	}
	return belay.Result{Code: belay.CodeOK, Text: done.resultText(), Attachments: done.attachments}, err
}

// An effect is what came of a call, with none of Belay's wording.
type effect struct {
	// preview shows the value of an eval or an assign.
	preview     string
	attachments []belay.Attachment
	// scratch says that an assign set a variable that the program will not see.
	scratch bool
	// ending is set by a finish.
	ending prose.Kind
}

func (e effect) digest() string { return Digest([]byte(e.preview), []byte(e.ending)) }

// apply does all of a call, or none of it.
func (c *call) apply(tool string, raw json.RawMessage) (done effect, err error) {
	var args arguments
	if err := json.Unmarshal(raw, &args); err != nil {
		return effect{}, err
	}
	switch tool {
	case "eval":
		done, err = c.eval(args.Expression)
	case "assign":
		done, err = c.assign(strings.Trim(args.Target, " <:>"), args.Expression)
	case "finish":
		done, err = effect{ending: args.Kind}, c.finish(args)
	}
	if err != nil {
		return effect{}, errors.Join(err, c.Undo.Drop())
	}
	if tool == "assign" || len(c.Undo.Pending()) > 0 {
		c.retained += c.allocated
	}
	c.Undo.Keep()
	return done, nil
}

func (c *call) eval(expression string) (effect, error) {
	v, err := c.evaluate(expression, false)
	if err != nil {
		return effect{}, err
	}
	return effect{preview: value.Preview(v, resultSize, resultItems), attachments: value.Attachments(v)}, nil
}

func (c *call) assign(target, expression string) (effect, error) {
	path := strings.Split(target, ".")
	for _, name := range path {
		if !prose.IsName(name) || strings.HasPrefix(name, "__") || path[0] == prose.Result || len(target) > 256 {
			return effect{}, fmt.Errorf("the target %q is not a name or a path such as order.total: to set an item, use eval and a method such as update", clip.Line(target, 80))
		}
	}
	root, declared := c.byName[path[0]]
	scratch := c.Text.Use(path[0]) != prose.Write
	switch {
	case scratch && declared && !root.Assigned:
		return effect{}, fmt.Errorf("%s can be read and not assigned: the step sets only what it writes as <:name>", root.Name)
	case len(path) > 1 && (!declared || root.Value == nil):
		return effect{}, fmt.Errorf("%s has no value yet, so assign all of it", path[0])
	case !declared && len(c.vars) >= len(c.Vars)+maxScratch:
		return effect{}, fmt.Errorf("a step can have %d scratch variables: use one again", maxScratch)
	}
	v, err := c.valueFor(target, expression)
	if err != nil {
		return effect{}, err
	}
	switch {
	case len(path) > 1:
		v, err = c.setField(root, path[1:], v)
	case !scratch:
		v, err = c.fit(target, v)
	case !declared:
		root = &Var{Name: target, Type: value.Any}
		c.byName[target], c.vars = root, append(c.vars, root)
	}
	if err != nil {
		return effect{}, fmt.Errorf("%s: %w", target, err)
	}
	if len(path) == 1 {
		root.Value = v
	}
	root.Assigned, c.weighed[root] = true, true
	return effect{preview: target + " = " + value.Preview(v, otherSize, otherItems), scratch: scratch}, nil
}

const maxScratch = 1000

// valueFor evaluates an expression whose value is kept. It also accepts one of the
// target's choices without quotes, which models often leave out.
func (c *call) valueFor(target, expression string) (starlark.Value, error) {
	for _, choice := range c.choices[target] {
		if choice == starlark.String(expression) && c.byName[expression] == nil {
			return choice, nil
		}
	}
	return c.evaluate(expression, true)
}

func (c *call) setField(root *Var, path []string, v starlark.Value) (_ starlark.Value, err error) {
	var owner starlark.Value
	field, t := c.shown(root), root.Type
	for _, name := range path {
		owner = field
		if owner == nil || owner.Type() != "dict" {
			return nil, fmt.Errorf("there is no dict there to set .%s in", name)
		}
		if t, err = t.Field(name); err != nil {
			return nil, err
		}
		field = value.Field(owner, name)
		if t == nil {
			t = value.TypeOf(field)
		}
		field = value.Conceal(name, field)
	}
	if v, err = c.coerce(t, v); err == nil {
		err = c.change(owner)
	}
	if err == nil {
		err = owner.(*starlark.Dict).SetKey(starlark.String(path[len(path)-1]), v)
	}
	if err == nil {
		err = c.checkExport(owner)
	}
	return v, err
}

const maxMessage = 4000

func (c *call) finish(args arguments) (err error) {
	end := &Commit{Kind: args.Kind, Values: starlark.StringDict{}}
	switch args.Kind {
	case prose.Raise:
		end.Message = clip.Chars(strings.TrimSpace(args.Message), maxMessage)
		if end.Message == "" {
			return errors.New("a raise needs a message")
		}
		if len(c.Errors) > 0 {
			end.ErrorType = args.ErrorType
		}
	case prose.Return:
		end.Result = starlark.None
		if strings.TrimSpace(args.Expression) != "" {
			if end.Result, err = c.valueFor(prose.Result, args.Expression); err != nil {
				return err
			}
		}
	}
	for _, v := range c.vars {
		if end.Kind == prose.Raise || c.Text.Use(v.Name) == 0 || v.Value == nil || !v.Assigned && !c.Undo.Touched(v.Value) {
			continue
		}
		if err := c.checkExport(v.Value); err != nil {
			return fmt.Errorf("%s: %w", v.Name, err)
		}
		if c.Settable(v.Name) {
			end.Values[v.Name] = v.Value
		}
	}
	if err = c.Check(end); err == nil {
		c.end = end
	}
	return err
}
