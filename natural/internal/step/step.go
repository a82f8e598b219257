// Package step carries out one natural step, for Go and for scripts alike, as a
// turn of an agent whose tools are eval, assign and finish.
//
// Nothing but that turn's log is stored. Starlark is deterministic, so a step that
// was cut short, or that finished long ago, is rebuilt by applying the calls that
// succeeded to the same variables, and checking that each gives what it gave then.
package step

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/suggest"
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
	// Failure, if set, is what the step comes to if its log does not finish it.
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

// A Commit is how a step ends.
type Commit struct {
	Kind prose.Kind
	// Values has the variables to set.
	Values starlark.StringDict
	// Result is set for a return.
	Result starlark.Value
	// ErrorType and Message are those of a raise.
	ErrorType, Message string
}

// A Run is a step whose bindings are resolved.
type Run struct {
	Step
	// vars has the named variables first.
	vars    []*Var
	byName  map[string]*Var
	choices map[string][]starlark.Value
	// owners gives each container that the step has come by a variable that holds
	// it, which is one that may change wherever there is such a one.
	owners map[starlark.Value]*Var
	// weighed are the variables that count in size, the weight of the step's inputs.
	weighed map[*Var]bool
	size    int64
	// retained is what the calls that changed something have allocated.
	retained int64
	// copied is what has been made to coerce values, which a Foreign step keeps.
	copied int64
	// returned is the weight of what the program's functions have given, which no meter
	// saw coming. The largest result counts as an input, and is kept apart.
	returned, largest int64

	end *Commit
	// reply is the model's last calls. Of those that failed, failed has each target, or "".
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
		if v.Assigned = false; v.Type == nil {
			v.Type = value.TypeOf(v.Value)
		}
		if r.byName[v.Name] = &v; s.Text.Use(v.Name) == 0 {
			v.Fixed, others = true, append(others, &v)
		}
	}
	for _, n := range s.Text.Names {
		switch v := r.byName[n.Name]; {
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
				r.admit(v)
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

// admit takes note of a variable's value, before the step first uses it.
func (r *Run) admit(v *Var) {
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

const maxChoices = 1000

func (r *Run) addChoices(c prose.Choice) error {
	t := r.typeOf(c.Target.Text)
	if t == nil {
		return errors.New("the step cannot return")
	}
	var given []starlark.Value
	for _, v := range c.Values {
		given = append(given, literal(v))
	}
	if c.From != "" {
		from, ok := r.shown(r.byName[c.From]).(starlark.Iterable)
		if !ok {
			return fmt.Errorf("%s is not a variable that holds a list", c.From)
		}
		for v := range starlark.Elements(from) {
			if given = append(given, v); len(given) > maxChoices {
				break
			}
		}
	}
	if len(given) == 0 || len(given) > maxChoices {
		return fmt.Errorf("there must be from 1 to %d", maxChoices)
	}
	for _, v := range given {
		v, err := t.Coerce(v)
		if err != nil {
			return err
		}
		r.choices[c.Target.Text] = append(r.choices[c.Target.Text], v)
	}
	return nil
}

func literal(v any) starlark.Value {
	switch v := v.(type) {
	case string:
		return starlark.String(v)
	case int:
		return starlark.MakeInt(v)
	case float64:
		return starlark.Float(v)
	case bool:
		return starlark.Bool(v)
	}
	return starlark.None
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

func (r *Run) allows(kind prose.Kind) bool { return slices.Contains(r.Outcomes, kind) }

// typeOf returns the type of a variable or of the result, or nil if there is none.
func (r *Run) typeOf(name string) value.Type {
	if name == prose.Result && r.allows(prose.Return) {
		return r.Returns
	} else if v := r.byName[name]; v != nil {
		return v.Type
	}
	return nil
}

// coerce counts the copy that it makes of a model's value.
func (r *Run) coerce(t value.Type, v starlark.Value) (starlark.Value, error) {
	if byModel := r.halt != nil && r.end == nil; byModel && (r.Foreign || t != value.Any && t.String() != v.Type()) {
		size, err := value.Footprint(v, retainFactor*r.exportLimit()-r.copied, nil)
		if err != nil {
			return nil, fmt.Errorf("%w for the memory that the step has left", err)
		}
		r.copied += size
	}
	return t.Coerce(v)
}

// exportLimit is the most that one value can take. It allows for an input being there
// several times: changed, and within what holds it.
func (r *Run) exportLimit() int64 { return r.Scope.limits().Memory + retainFactor*r.size }

// fit coerces a value for a variable or the result, and holds it to its choices.
func (r *Run) fit(name string, v starlark.Value) (starlark.Value, error) {
	v, err := r.coerce(r.typeOf(name), v)
	choices := r.choices[name]
	if err != nil || choices == nil {
		return v, err
	}
	for _, choice := range choices {
		if same, _ := starlark.Equal(v, choice); same {
			return choice, nil
		}
	}
	return nil, fmt.Errorf("%s is not %s", value.Brief(v), clip.Chars(r.wants(name), namedSize))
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

// Settable reports whether a commit can have a value for a variable.
func (r *Run) Settable(name string) bool {
	use := r.Text.Use(name)
	return use == prose.Write || r.Foreign && use != 0 && r.byName[name] != nil && !r.byName[name].Fixed
}

// Check holds a commit to the step's rules, whoever wrote it, and coerces its values.
func (r *Run) Check(c *Commit) (err error) {
	switch {
	case !r.allows(c.Kind):
		return fmt.Errorf("the step cannot end with %q, only with %s", c.Kind, join(r.Outcomes))
	case c.Kind == prose.Raise && c.ErrorType != "" && !slices.Contains(r.Errors, c.ErrorType):
		return fmt.Errorf("%q is not one of the step's error types", c.ErrorType)
	case c.Kind == prose.Raise:
		return nil
	}
	for _, name := range c.Values.Keys() {
		if !r.Settable(name) {
			return fmt.Errorf("%s is not a write binding", name)
		}
		if c.Values[name], err = r.fit(name, c.Values[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, v := range r.vars {
		if c.Kind == prose.Pass && c.Values[v.Name] == nil && r.needsValue(v) {
			return fmt.Errorf("%s has no value: assign it before you pass", v.Name)
		}
	}
	if c.Kind == prose.Return {
		if c.Result, err = r.fit(prose.Result, c.Result); err != nil {
			return fmt.Errorf("the return value: %w", err)
		}
	}
	return nil
}

// needsValue reports whether v is a write binding that cannot be left as it was.
func (r *Run) needsValue(v *Var) bool {
	if r.Text.Use(v.Name) != prose.Write {
		return false
	}
	if v.Value == nil || v.Unset || v.Assigned {
		return true
	}
	if r.choices[v.Name] == nil {
		return false
	}
	_, err := r.fit(v.Name, v.Value)
	return err != nil
}
