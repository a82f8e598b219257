package natural

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/step"
	"github.com/belay/belay/natural/internal/value"
)

// Func returns a function whose body is prose. The text names the argument as <input>
// and, if that is a struct, can name each field by itself. The step must return a value,
// one of the choices if there are any, or raise. It cannot change its argument.
//
// The function is safe for concurrent use, and a fault in the text is the error of
// each call.
func Func[In, Out any](s *Scope, text string, choices ...Out) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (out Out, err error) {
		st := Step{Text: text, Vars: Vars{}, Result: &out}
		isStruct := value.Fields(reflect.ValueOf(in), func(name string, v reflect.Value) {
			if prose.IsName(name) && name != prose.Result {
				st.Vars[name] = v.Interface()
			}
		})
		// A struct is listed whole only if the text names it, since the prompt has its fields already.
		if _, isField := st.Vars["input"]; !isStruct || !isField && strings.Contains(text, "<input") {
			st.Vars["input"] = in
		}
		_, err = s.do(ctx, st, func(plan *step.Step, b *binding) error { return asFunc(plan, b, choices) })
		return out, err
	}
}

// asFunc makes a step the body of a function.
func asFunc[Out any](plan *step.Step, b *binding, choices []Out) error {
	text, start := plan.Text, prose.Pos{Line: 1, Col: 1}
	for _, n := range text.Names {
		if n.Use == prose.Write {
			return n.Pos.Errorf("a function cannot set <:%s>: have it return the value", n.Name)
		}
	}
	for i := range plan.Vars {
		plan.Vars[i].Fixed = true
	}
	text.Deny = append(text.Deny, prose.Word{Text: string(Pass), Pos: start})
	if len(choices) == 0 {
		return nil
	}
	const name = "__choices"
	list, err := b.bridge.FromGo(reflect.ValueOf(choices))
	plan.Vars = append(plan.Vars, step.Var{Name: name, Value: list})
	text.Choices = []prose.Choice{{Target: prose.Word{Text: prose.Result, Pos: start}, From: name}}
	return err
}

// Vote returns a function that calls f n times at once, and gives the result that
// came most often, or of several such the earliest call's. It fails unless at least
// half of the calls succeed. Results are compared with [reflect.DeepEqual].
func Vote[In, Out any](n int, f func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return func(ctx context.Context, in In) (winner Out, _ error) {
		if n < 1 {
			return winner, fmt.Errorf("natural: a vote of %d calls: it needs at least one", n)
		}
		results, errs := make([]Out, n), make([]error, n)
		var calls sync.WaitGroup
		for i := range n {
			calls.Go(func() { results[i], errs[i] = f(ctx, in) })
		}
		calls.Wait()
		best, most, succeeded := 0, 0, 0
		for i := range n {
			if errs[i] != nil {
				continue
			}
			votes := 0
			for j := range n {
				if errs[j] == nil && reflect.DeepEqual(results[i], results[j]) {
					votes++
				}
			}
			succeeded++
			if votes > most {
				best, most = i, votes
			}
		}
		if 2*succeeded < n {
			return winner, fmt.Errorf("natural: only %d of a vote's %d calls succeeded: %w", succeeded, n, errors.Join(errs...))
		}
		return results[best], nil
	}
}
