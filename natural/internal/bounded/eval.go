// Package bounded evaluates a Starlark expression that nobody has vetted, within
// limits of operations, time and memory.
//
// The interpreter counts only its own instructions, and one of those can allocate a
// gigabyte or run for a day. So the expression is rewritten to pass every operator
// and call through a meter, which charges for it before it runs.
package bounded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/value"
)

// Limits bound one expression. A zero field means its default.
type Limits struct {
	Operations int64
	Time       time.Duration
	Memory     int64
}

// OrDefaults fills in the fields that are zero.
func (l Limits) OrDefaults() Limits {
	return Limits{cmp.Or(l.Operations, 50_000_000), cmp.Or(l.Time, 10*time.Second), cmp.Or(l.Memory, 128<<20)}
}

// MaxSource is the size limit of an expression, in bytes.
const MaxSource = 1 << 20

// A Host is all that an expression can reach.
type Host struct {
	// Lookup returns a variable's value, or nil if there is no such variable.
	Lookup func(name string) starlark.Value
	// Change is asked before a container is changed in place.
	Change func(container starlark.Value) error
	// Call calls a function that is not the language's own. Its time is not counted.
	Call func(fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error)
	// Size returns the weight of the variables looked up so far. An argument of
	// Call can exceed the memory limit by that much.
	Size func() int64
}

const (
	fileName   = "expression"
	maxNesting = 500
)

// Eval returns the value of an expression, and the bytes that it allocated.
func Eval(ctx context.Context, source string, host Host, limits Limits) (_ starlark.Value, allocated int64, err error) {
	if len(source) > MaxSource {
		return nil, 0, fmt.Errorf("the expression is over the limit of %d KiB", MaxSource>>10)
	}
	options := &syntax.FileOptions{Set: true}
	expr, err := options.ParseExpr(fileName, strings.TrimSpace(source), 0)
	if err != nil {
		return nil, 0, explain(err)
	}
	if _, deep := TooDeep(expr, maxNesting); deep {
		return nil, 0, errors.New("the expression is nested too deeply")
	}
	m := &meter{host: host, limits: limits.OrDefaults(), thread: new(starlark.Thread)}
	r := rewriter{host: host, env: m.hooks()}
	expr = r.expr(expr)
	if r.err != nil {
		return nil, 0, r.err
	}
	defer m.start(ctx)()
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("the expression cannot be evaluated: %v", p)
		}
	}()
	v, err := starlark.EvalExprOptions(options, m.thread, expr, r.env)
	if stopped := m.stopped(); stopped != nil {
		return nil, m.allocated, stopped
	}
	return v, m.allocated, explain(err)
}

// explain bounds an error's text, and helps a model that has written Python.
func explain(err error) error {
	if err == nil {
		return nil
	}
	text := clip.Middle(err.Error(), 1000)
	if _, ok := errors.AsType[syntax.Error](err); ok {
		text += ". Give one Starlark expression: no statements, f-strings, generator expressions, ** or is"
	} else if _, ok := errors.AsType[resolve.ErrorList](err); ok && strings.Contains(text, "undefined") {
		text += ". A string needs quotes, and the constants are True, False and None"
	}
	return &explained{text, err}
}

type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }

// CheckExport says why a value cannot leave the expression that made it: what lies
// outside has no meter, so the value must be of a weight that is safe to walk, and
// hold no code.
func CheckExport(v starlark.Value, limit int64) error {
	_, err := value.Footprint(v, limit, func(fn starlark.Callable) error {
		if isLambda(fn) {
			return errors.New("a lambda cannot be kept or passed to the program")
		}
		return nil
	})
	return err
}

func isLambda(v starlark.Value) bool {
	fn, ok := v.(*starlark.Function)
	return ok && fn.Position().Filename() == fileName
}
