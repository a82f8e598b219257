package natural

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"go.starlark.net/starlark"

	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/step"
	"github.com/belay/belay/natural/internal/value"
)

// A binding joins a step to the Go values that it was given.
type binding struct {
	run    *step.Run
	vars   Vars
	bridge *value.Bridge
	// places are where commits go, by name, that of the result included.
	places map[string]reflect.Value
}

// bind fills in a plan's variables with copies of the step's.
func bind(plan *step.Step, st Step) (*binding, error) {
	plan.Undo = new(value.Undo)
	b := &binding{vars: st.Vars, bridge: &value.Bridge{Secret: reflect.TypeFor[Secret](), Undo: plan.Undo}, places: map[string]reflect.Value{}}
	plan.Call = b.call
	if result := reflect.ValueOf(st.Result); isPlace(result) {
		b.places[prose.Result], plan.Returns = result.Elem(), b.bridge.Type(result.Type().Elem())
	} else if st.Result != nil {
		return nil, fmt.Errorf("its Result is of type %T: give a pointer that is not nil", st.Result)
	}
	for _, name := range slices.Sorted(maps.Keys(st.Vars)) {
		if !prose.IsName(name) || name == prose.Result {
			return nil, fmt.Errorf("%q cannot be the name of a variable: use letters, digits and underscores", name)
		}
		v, err := b.variable(name, st.Vars[name])
		if err != nil {
			return nil, fmt.Errorf("variable %s: %w", name, err)
		}
		if _, isError := st.Vars[name].(error); isError {
			plan.Errors = append(plan.Errors, name)
		}
		plan.Vars = append(plan.Vars, v)
	}
	for _, n := range plan.Text.Names {
		if n.Use == prose.Write && !b.places[n.Name].IsValid() {
			return nil, n.Pos.Errorf("<:%s> needs a pointer in Vars, as in %[1]q: &%[1]s", n.Name)
		}
	}
	return b, nil
}

func isPlace(v reflect.Value) bool { return v.Kind() == reflect.Pointer && !v.IsNil() }

func (b *binding) variable(name string, given any) (v step.Var, err error) {
	v = step.Var{Name: name, Fixed: true}
	rv := reflect.ValueOf(given)
	if failure, ok := given.(error); ok {
		v.Value = starlark.String("an error type")
		if rv.Kind() != reflect.Pointer || !rv.IsNil() {
			v.Value = starlark.String("an error type: " + failure.Error())
		}
		return v, nil
	}
	if rv.Kind() == reflect.Func && !rv.IsNil() {
		v.Value = value.NewFunc(name, rv)
		return v, nil
	}
	if v.Value, err = b.bridge.FromGo(rv); err != nil || !isPlace(rv) {
		return v, err
	}
	// A pointer to an opaque value, such as a database, is not a variable that the step can set.
	if h, ok := v.Value.(*value.Handle); !ok || h.Go.Type() != rv.Type() {
		place := rv.Elem()
		b.places[name], v.Type, v.Fixed = place, b.bridge.Type(place.Type()), false
		v.Unset = place.IsZero() && place.Kind() != reflect.Slice && place.Kind() != reflect.Map
	}
	return v, nil
}

// commit sets the variables only once all of their values are known to fit.
func (b *binding) commit(end *step.Commit) (Outcome, error) {
	if end.Kind == prose.Raise {
		return Raise, &RaiseError{Type: end.ErrorType, Message: end.Message, Err: instantiate(b.vars[end.ErrorType], end.Message)}
	}
	values, err := b.toGo(end, b.bridge.ToGo)
	if err != nil {
		return "", err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		b.places[name].Set(values[name])
	}
	return Outcome(end.Kind), nil
}

func (b *binding) toGo(end *step.Commit, convert func(starlark.Value, reflect.Type) (reflect.Value, error)) (_ map[string]reflect.Value, err error) {
	all, values := maps.Clone(end.Values), map[string]reflect.Value{}
	if end.Kind == prose.Return {
		all[prose.Result] = end.Result
	}
	for name, v := range all {
		if values[name], err = convert(v, b.places[name].Type()); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return values, nil
}

// instantiate returns the error that a variable stands for, if it stands for one.
func instantiate(given any, message string) error {
	err, _ := given.(error)
	v := reflect.ValueOf(err)
	if v.Kind() != reflect.Pointer || !v.IsNil() {
		return err
	}
	t := v.Type().Elem()
	v = reflect.New(t)
	if t.Kind() == reflect.Struct {
		if f, ok := t.FieldByName("Message"); ok && len(f.Index) == 1 && f.Type.Kind() == reflect.String {
			v.Elem().Field(f.Index[0]).SetString(message)
		}
	}
	return v.Interface().(error)
}

// A site is one call of a function, within which steps are nested.
type site struct {
	run   *step.Run
	id    string
	steps int
}

type siteKey struct{}

// name returns a nested step's name, which is unique within its site.
func (s *site) name(key string) string {
	if key != "" {
		return s.id + "/key/" + key
	}
	s.steps++
	return s.id + "/" + strconv.Itoa(s.steps)
}

// call calls a Go function for the model.
func (b *binding) call(ctx context.Context, at step.Site, callee starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	fn := callee.(*value.Func)
	in, err := b.arguments(fn, args, kwargs)
	if err != nil {
		return nil, err
	}
	t := fn.Go.Type()
	if t.NumIn() > 0 && t.In(0) == reflect.TypeFor[context.Context]() {
		in = slices.Insert(in, 0, reflect.ValueOf(context.WithValue(ctx, siteKey{}, &site{run: b.run, id: at.ID})))
	}
	var out []reflect.Value
	b.unlocked(func() {
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("it panicked: %v", p)
			}
		}()
		out = fn.Go.Call(in)
	})
	if _, results := value.Shape(t); len(out) > len(results) {
		err, _ = out[len(results)].Interface().(error)
		out = out[:len(results)]
	}
	results := make(starlark.Tuple, len(out))
	for i := 0; i < len(out) && err == nil; i++ {
		results[i], err = b.bridge.FromGo(out[i])
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", fn.Name(), err)
	case len(results) == 0:
		return starlark.None, nil
	case len(results) == 1:
		return results[0], nil
	}
	return results, nil
}

func (b *binding) arguments(fn *value.Func, args starlark.Tuple, kwargs []starlark.Tuple) (in []reflect.Value, err error) {
	params, _ := value.Shape(fn.Go.Type())
	last := len(params) - 1
	if fn.Go.Type().IsVariadic() {
		params = append(params[:last], slices.Repeat([]reflect.Type{params[last].Elem()}, max(0, len(args)-last))...)
	}
	if len(kwargs) > 0 || len(args) != len(params) {
		return nil, errors.New("call it with these arguments, by position: " + fn.Name() + value.Signature(fn))
	}
	in = make([]reflect.Value, len(args))
	for i, arg := range args {
		if in[i], err = b.bridge.CopyToGo(arg, params[i]); err != nil {
			return nil, fmt.Errorf("argument %d of %s: %w", i+1, fn.Name(), err)
		}
	}
	return in, nil
}

// unlocked runs the program's own code, which may do steps of its own.
func (b *binding) unlocked(f func()) {
	b.run.Lock.Unlock()
	defer b.run.Lock.Lock()
	f()
}
