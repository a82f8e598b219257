// Package step carries out one natural step, for Go and for scripts alike, as a
// turn of an agent whose tools are eval, assign and finish.
//
// Nothing but that turn's log is stored. Starlark is deterministic, so a step that
// was cut short, or that finished long ago, is rebuilt by applying the calls that
// succeeded to the same variables, and checking that each gives what it gave then.
package step

import (
	"context"
	"slices"
	"sync"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/value"
)

// A Var is a variable that a step can see.
type Var struct {
	Name string
	// Value is nil where the variable is declared, and has none yet.
	Value starlark.Value
	// Type is what a write must fit. If nil, it is the type of Value.
	Type value.Type
	// Unset says that Value is only a placeholder.
	Unset bool
	// Fixed rules out changes in place.
	Fixed bool
	// Unlisted keeps the variable out of the prompt, unless the text names it.
	Unlisted bool
	// Assigned is set once the step has given the variable a value.
	Assigned bool
}

// A Step is a text, and the place in a program where it runs.
type Step struct {
	Text *prose.Text
	// Vars are in the order in which names are resolved.
	Vars     []Var
	Outcomes []prose.Kind
	Returns  value.Type
	// Errors names the types that a raise can have, beside the text's own.
	Errors []string
	Scope  *Scope
	Undo   *value.Undo
	// Depth counts the steps that this one is nested in.
	Depth int

	// Lock guards every Starlark value. The caller of a [Run]'s methods holds it,
	// and it is released while the model is waited for.
	Lock sync.Locker
	// Session returns where the step is logged. Durable says that the log can be
	// read again, by a later run.
	Session func(*belay.Agent) *belay.Session
	Durable bool
	// Failure, if set, is returned instead of asking the model when the log is unfinished.
	Failure error
	// Observe, if set, sees the step's events, old ones first.
	Observe func(e belay.Event, replayed bool)

	// Call calls one of the program's functions, with Lock held.
	Call func(ctx context.Context, site Site, fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error)
	// Foreign says that the program is not Starlark. Its variables are then copies,
	// so a change in place is committed like an assignment; and its functions can
	// have any effect, so their results are logged and they are not called again.
	Foreign bool
	// Locked, if set, reports that nothing can change a container or what it holds.
	Locked func(starlark.Value) bool
}

// A Site is where the model calls a function.
type Site struct {
	// ID is the same each time that the step is rebuilt.
	ID string
	// Replaying is set where the call has been made before, so that it must do nothing new.
	Replaying bool
}

// A Run is a step whose bindings are resolved.
type Run struct {
	Step
	// vars has the named variables first.
	vars    []*Var
	byName  map[string]*Var
	choices map[string][]starlark.Value
	// owners maps each container that the step has used to a variable that holds it.
	// A variable that may change is preferred to a fixed one.
	owners map[starlark.Value]*Var
	// weighed are the variables that count in size, the weight of the step's inputs.
	weighed map[*Var]bool
	size    int64
	// retained is what the calls that changed something have allocated.
	retained int64
	// copied is what has been made to coerce values, which a Foreign step keeps.
	copied int64
	// returned is the weight of what the program's functions have returned, which no meter
	// counts. It leaves out the largest result, which counts as an input.
	returned, largest int64

	end *Commit
	// reply is the model's last calls. failed has the target of each that failed, or ""
	// for one that is not an assign.
	reply  []belay.ToolCall
	failed map[string]bool
	past   past
	halt   context.CancelCauseFunc
	halted error
}

// Prepare resolves a step's bindings. Its errors are of type [*prose.Error].
func (s Step) Prepare() (*Run, error) {
	r := &Run{
		Step: s, byName: map[string]*Var{}, choices: map[string][]starlark.Value{},
		owners: map[starlark.Value]*Var{}, weighed: map[*Var]bool{}, failed: map[string]bool{},
	}
	var others []*Var
	for _, v := range s.Vars {
		if r.byName[v.Name] != nil {
			continue
		}
		v.Assigned = false
		if v.Type == nil {
			v.Type = value.TypeOf(v.Value)
		}
		r.byName[v.Name] = &v
		if s.Text.Use(v.Name) == 0 {
			v.Fixed = true
			others = append(others, &v)
		}
	}
	for _, n := range s.Text.Names {
		v := r.byName[n.Name]
		switch {
		case v != nil && (v.Value != nil || n.Use == prose.Write):
			r.vars = append(r.vars, v)
		case n.Use == prose.Refer:
		case v != nil:
			return nil, n.Pos.Errorf("<%s> is read before it has a value", n.Name)
		default:
			return nil, Unknown(n, r.names())
		}
	}
	for _, fixed := range []bool{false, true} {
		for _, v := range r.vars {
			if v.Fixed == fixed {
				r.track(v)
			}
		}
	}
	r.vars = append(r.vars, others...)
	r.Errors = slices.Clone(r.Errors)
	for _, w := range s.Text.Raises {
		r.Errors = append(r.Errors, w.Text)
	}
	slices.Sort(r.Errors)
	r.Errors = slices.Compact(r.Errors)
	for _, c := range s.Text.Choices {
		if err := r.addChoices(c); err != nil {
			return nil, c.Target.Pos.Errorf("the choices for %s: %v", c.Target.Text, err)
		}
	}
	return r, nil
}

// Unknown returns the error for a binding that is none of the known variables.
func Unknown(n prose.Name, known []string) error {
	if near := suggest.Nearest(n.Name, known); near != "" {
		return n.Pos.Errorf("there is no variable %s: did you mean %s?", n.Name, near)
	}
	return n.Pos.Errorf(`there is no variable %s: define it, or write \<%[1]s> if it is just text`, n.Name)
}

func (r *Run) names() (names []string) {
	for _, v := range r.Vars {
		names = append(names, v.Name)
	}
	return names
}

// maxInputWeight bounds the time to weigh an input that shares its parts.
const maxInputWeight = 1 << 30

// track records a variable's weight and containers, before the step first uses it.
func (r *Run) track(v *Var) {
	if r.weighed[v] || v.Value == nil {
		return
	}
	r.weighed[v] = true
	weight, _ := value.Footprint(v.Value, maxInputWeight, nil) // as much as could be weighed
	r.size += weight
	value.Containers(v.Value, func(c starlark.Value) bool {
		if r.owners[c] != nil {
			return false
		}
		r.owners[c] = v
		return true
	})
}

// shown returns a variable's value as the model may have it, or nil.
func (r *Run) shown(v *Var) starlark.Value {
	switch {
	case v == nil:
		return nil
	case prose.Has(r.Text.Whole, v.Name):
		return v.Value
	}
	return value.Conceal(v.Name, v.Value)
}

// Visible returns the variables as they are now, for a nested step.
func (r *Run) Visible() (vars []Var) {
	for _, v := range r.vars {
		if v.Value != nil {
			vars = append(vars, Var{Name: v.Name, Value: v.Value, Fixed: v.Fixed || r.Foreign, Unlisted: v.Unlisted, Assigned: v.Assigned})
		}
	}
	return vars
}
