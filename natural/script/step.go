package script

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/step"
	"github.com/belay/belay/natural/internal/value"
)

// endKey is where a step's end says that it has an outcome. No variable has that name.
func endKey(kind prose.Kind) string { return "$" + string(kind) }

// step carries out a block, and returns the dict that its expansion acts on.
func (r *run) step(thread *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	index, _ := starlark.AsInt32(args[0])
	b, undo := r.blocks[index], new(value.Undo)
	c, err := r.carryOut(thread, b, args[1].(*starlark.Function), undo)
	if err != nil {
		if failed := undo.Rollback(); failed != nil {
			err = &halt{errors.Join(err, failed)}
		}
		return nil, b.locate(err)
	}
	end := starlark.NewDict(len(c.Values) + 1)
	if c.Result == nil {
		c.Result = starlark.None
	}
	c.Values[endKey(c.Kind)] = c.Result
	for name, v := range c.Values {
		_ = end.SetKey(starlark.String(name), v) // a string is always a key
	}
	return end, nil
}

func (r *run) carryOut(thread *starlark.Thread, b *block, closure *starlark.Function, undo *value.Undo) (*step.Commit, error) {
	f := frameOf(thread)
	path := f.next()
	var prepared *step.Run
	plan := step.Step{
		Text: b.text, Vars: r.variables(b, closure, f.within), Outcomes: b.outcomes, Returns: value.Any,
		Scope: f.scope, Undo: undo, Lock: &r.mu, Durable: true, Failure: r.knownFailure(f, path), Observe: r.observe,
		Session: func(a *belay.Agent) *belay.Session { return a.Child(f.ctx, path) },
		Locked:  func(c starlark.Value) bool { return r.locked[c] },
		Call: func(ctx context.Context, site step.Site, fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
			// The function's children must be found again when the model's call is long over.
			inner := f.fork(path + "/" + site.ID)
			var cancel context.CancelFunc
			inner.ctx, cancel = context.WithCancel(f.ctx)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			inner.within, inner.replaying = prepared, f.replaying || site.Replaying
			return r.call(inner, fn, args, kwargs)
		},
	}
	if f.within != nil {
		plan.Depth, undo.Outer = f.within.Depth+1, f.within.Undo
	}
	prepared, err := plan.Prepare()
	if err != nil {
		return nil, err
	}
	c, err := prepared.Execute(f.ctx)
	if _, inText := err.(*prose.Error); inText { //nolint:errorlint // not that of a nested step
		return nil, err
	} else if err != nil {
		return nil, classify(err, path)
	}
	for _, review := range slices.Backward(f.reviews) {
		if c, err = reviewed(thread, review, c); err == nil {
			err = prepared.Check(c)
		}
		if err != nil {
			return nil, fmt.Errorf("rejected: %w", err)
		}
	}
	if c.Kind == prose.Raise {
		return nil, &raised{Type: c.ErrorType, Message: c.Message}
	}
	return c, nil
}

// variables lists what a block sees: locals, enclosing functions', globals, and
// builtins if it names them. What an enclosing step has assigned comes before the
// globals, which do not have it yet, and the rest of what that sees comes after.
func (r *run) variables(b *block, closure *starlark.Function, within *step.Run) (vars []step.Var) {
	for i := range closure.NumFreeVars() {
		binding, v := closure.FreeVar(i)
		vars = append(vars, step.Var{Name: binding.Name, Value: v})
	}
	var inherited []step.Var
	if within != nil {
		inherited = within.Visible()
	}
	for _, v := range inherited {
		if v.Assigned {
			vars = append(vars, v)
		}
	}
	globals := closure.Globals()
	for _, name := range r.globals {
		if globals.Has(name) || !slices.ContainsFunc(inherited, func(v step.Var) bool { return v.Name == name }) {
			vars = append(vars, step.Var{Name: name, Value: globals[name], Unlisted: !b.topLevel})
		}
	}
	vars = append(vars, inherited...)
	for _, n := range b.text.Names {
		v := r.predeclared[n.Name]
		if box, ok := v.(*toolbox); ok && n.Use == prose.Refer {
			v = box.only(n.Paths)
		} else if v == nil {
			v = starlark.Universe[n.Name]
		}
		if v != nil {
			vars = append(vars, step.Var{Name: n.Name, Value: v})
		}
	}
	return vars
}

// reviewed shows a commit to a scope's review as a dict, and reads that back.
func reviewed(thread *starlark.Thread, review starlark.Callable, c *step.Commit) (*step.Commit, error) {
	values := new(starlark.Dict)
	for _, name := range c.Values.Keys() {
		_ = values.SetKey(starlark.String(name), c.Values[name])
	}
	if c.Result == nil {
		c.Result = starlark.None
	}
	shown := dictOf([]starlark.Tuple{
		{starlark.String("kind"), starlark.String(c.Kind)}, {starlark.String("values"), values}, {starlark.String("result"), c.Result},
		{starlark.String("error_type"), starlark.String(c.ErrorType)}, {starlark.String("message"), starlark.String(c.Message)},
	})
	if _, err := starlark.Call(thread, review, starlark.Tuple{shown}, nil); err != nil {
		return nil, err
	}
	var kind string
	c, values = &step.Commit{Values: starlark.StringDict{}, Result: starlark.None}, nil
	if err := starlark.UnpackArgs("the commit", nil, shown.Items(),
		"kind", &kind, "values?", &values, "result?", &c.Result, "error_type?", &c.ErrorType, "message?", &c.Message); err != nil {
		return nil, err
	}
	c.Kind = prose.Kind(kind)
	if values != nil {
		for key, v := range values.Entries() {
			name, _ := starlark.AsString(key)
			c.Values[name] = v
		}
	}
	return c, nil
}

func dictOf(kwargs []starlark.Tuple) *starlark.Dict {
	dict := starlark.NewDict(len(kwargs))
	for _, kw := range kwargs {
		_ = dict.SetKey(kw[0], kw[1]) // a string is always a key
	}
	return dict
}
