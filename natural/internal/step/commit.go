package step

import (
	"fmt"
	"slices"

	"go.starlark.net/starlark"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/value"
)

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

// Settable reports whether a commit can have a value for a variable.
func (r *Run) Settable(name string) bool {
	use := r.Text.Use(name)
	return use == prose.Write || r.Foreign && use != 0 && r.byName[name] != nil && !r.byName[name].Fixed
}

// Check validates a commit, whoever wrote it, and coerces its values.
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

// exportLimit is the most that one value can take. It leaves room for several copies
// of the inputs, since a result can hold an input both changed and unchanged.
func (r *Run) exportLimit() int64 { return r.Scope.limits().Memory + retainFactor*r.size }

// fit coerces a value for a variable or the result, and checks it against the choices.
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
	return nil, fmt.Errorf("%s is not %s", value.Brief(v), clip.Chars(r.domainOf(name).String(), namedSize))
}
