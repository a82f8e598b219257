package script

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.starlark.net/lib/json"
	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/bounded"
	"github.com/belay/belay/natural/internal/step"
	"github.com/belay/belay/natural/internal/value"
)

type builtinFunc func(*starlark.Thread, starlark.Tuple, []starlark.Tuple) (starlark.Value, error)

func builtin(name string, f builtinFunc) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		return f(thread, args, kwargs)
	})
}

// builtins returns what a script has beside the language's own.
func (r *run) builtins() starlark.StringDict {
	all := maps.Clone(bounded.Extras())
	module := &starlarkstruct.Module{Name: "json", Members: maps.Clone(json.Module.Members)}
	module.Members["decode"] = bounded.Decode
	all["json"], all["args"], all["tools"] = module, listOf(r.Args), &toolbox{r, r.offered}
	all["struct"] = starlark.NewBuiltin("struct", starlarkstruct.Make)
	for name, f := range map[string]builtinFunc{
		stepName: r.step, printableName: printable, "agent": r.turn, "attempt": r.attempt, "parallel_map": r.parallelMap,
		"scope": r.scope, "usage": usage, "secret": secret, "reveal": reveal,
	} {
		all[name] = builtin(name, f)
	}
	return all
}

func listOf(texts []string) *starlark.List {
	items := make([]starlark.Value, len(texts))
	for i, text := range texts {
		items[i] = starlark.String(text)
	}
	return starlark.NewList(items)
}

func record(fields starlark.StringDict) starlark.Value {
	return starlarkstruct.FromStringDict(starlarkstruct.Default, fields)
}

// callable returns the function that a builtin is given first.
func callable(name string, args starlark.Tuple) (fn starlark.Callable, err error) {
	err = starlark.UnpackPositionalArgs(name, args[:min(1, len(args))], nil, 1, &fn)
	return fn, err
}

// attempt(fn, *args, **kwargs) calls a function, and returns its error as a value.
func (r *run) attempt(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	fn, err := callable("attempt", args)
	if err != nil {
		return nil, err
	}
	v, err := starlark.Call(thread, fn, args[1:], kwargs)
	f := frameOf(thread)
	switch {
	case err == nil:
		return record(starlark.StringDict{"ok": starlark.True, "value": v, "error": starlark.None}), nil
	case halts(f.ctx, err):
		return nil, err
	}
	if err := r.remember(f, err); err != nil {
		return nil, &halt{err}
	}
	kind, message := "error", plainText(err)
	if cause, ok := errors.AsType[*raised](err); ok && !isMapFailure(err) {
		kind, message = cmp.Or(cause.Type, "raise"), cause.Message
	}
	failure := record(starlark.StringDict{"type": starlark.String(kind), "message": starlark.String(message)})
	return record(starlark.StringDict{"ok": starlark.False, "value": starlark.None, "error": failure}), nil
}

// plainText returns an error's text without positions. The script may pass the text to
// a step, which would mismatch its log once an edit had moved a line.
func plainText(err error) string {
	if failure, ok := errors.AsType[*mapFailure](err); ok {
		return failure.summary()
	} else if placed, ok := errors.AsType[*located](err); ok {
		return placed.err.Error()
	}
	return err.Error()
}

// remember logs the models' failures that a script has handled. A rerun must take
// the same path, so it meets them again instead of trying afresh.
func (r *run) remember(f *frame, err error) error {
	if failure, ok := errors.AsType[*mapFailure](err); ok {
		for _, err := range failure.errs {
			if err := r.remember(f, err); err != nil {
				return err
			}
		}
	} else if cause, ok := errors.AsType[*raised](err); ok && cause.At != "" && r.handled[cause.At] == nil {
		r.handled[cause.At] = cause
		return belay.CallFrom(f.ctx).Emit(eventHandled, cause)
	}
	return nil
}

// scope(fn, *args, name, model, instructions, tools, max_tokens, max_cost, review)
// calls a function whose steps have other settings.
func (r *run) scope(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	fn, err := callable("scope", args)
	if err != nil {
		return nil, err
	}
	s := step.Settings{Name: fn.Name()}
	var model string
	var cost starlark.Value = starlark.Float(0)
	var review starlark.Callable
	names := new(starlark.List)
	if err := starlark.UnpackArgs("scope", nil, kwargs, "name?", &s.Name, "model?", &model, "instructions?", &s.Instructions,
		"tools?", &names, "max_tokens?", &s.Budget.Tokens, "max_cost?", &cost, "review?", &review); err != nil {
		return nil, err
	}
	var isNumber bool
	s.Budget.Cost, isNumber = starlark.AsFloat(cost)
	if !isNumber || !(s.Budget.Cost >= 0) || s.Budget.Tokens < 0 {
		return nil, errors.New("scope: max_tokens and max_cost must be numbers that are not negative")
	}
	for item := range names.Elements() {
		name, _ := starlark.AsString(item)
		box := &toolbox{r, r.offered}
		named := box.named(name)
		if named == nil {
			return nil, fmt.Errorf("scope: there is no tool %s, only %v", item, box.AttrNames())
		}
		s.Tools = append(s.Tools, named)
	}
	if model != "" {
		if r.OpenModel == nil {
			return nil, errors.New("scope: this host opens no other models")
		}
		if s.Model, err = r.OpenModel(model); err != nil {
			return nil, &halt{fmt.Errorf("scope: %w", err)}
		}
	}
	f := frameOf(thread)
	defer func(scope *step.Scope, reviews []starlark.Callable) { f.scope, f.reviews = scope, reviews }(f.scope, f.reviews)
	f.scope = f.scope.Nest(s)
	if review != nil {
		f.reviews = append(slices.Clip(f.reviews), review)
	}
	return starlark.Call(thread, fn, args[1:], nil)
}

// usage() returns the present scope's id, and what this run has spent in it.
func usage(thread *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	scope := frameOf(thread).scope
	used := scope.Usage()
	return record(starlark.StringDict{
		"scope": starlark.String(scope.ID), "cost": starlark.Float(used.Cost), "cost_bound": starlark.String(used.CostBound),
		"input_tokens": starlark.MakeInt(used.InputTokens), "output_tokens": starlark.MakeInt(used.OutputTokens),
	}), starlark.UnpackPositionalArgs("usage", args, kwargs, 0)
}

// secret(v) hides a value from models.
func secret(_ *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	s := new(value.Secret)
	return s, starlark.UnpackPositionalArgs("secret", args, kwargs, 1, &s.Inner)
}

// reveal(v) undoes secret.
func reveal(_ *starlark.Thread, args starlark.Tuple, kwargs []starlark.Tuple) (v starlark.Value, err error) {
	err = starlark.UnpackPositionalArgs("reveal", args, kwargs, 1, &v)
	if s, ok := v.(*value.Secret); ok {
		v = s.Inner
	}
	return v, err
}
