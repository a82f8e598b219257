package natural

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync/atomic"

	"go.starlark.net/starlark"

	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/step"
)

// A Task is a step whose text has been read.
type Task struct {
	ID string
	// Text is the prose alone, as a model gets it.
	Text string
	// Vars are the step's own, as they were before it. Treat them as read-only.
	Vars Vars
	// Writes names the write bindings, and Outcomes are the ways in which it can end.
	Writes   []string
	Outcomes []Outcome
}

// A Commit is how a step ends. One that comes from an [Executor] or a review is
// coerced and checked as a model's is, and the step fails if it does not fit.
type Commit struct {
	// Outcome is [Pass] if empty.
	Outcome Outcome
	// Values has the new value of each variable that changes.
	Values map[string]any
	// Result is the value of a [Return].
	Result any
	// ErrorType and Message are those of a [Raise].
	ErrorType, Message string
}

// An Executor carries out a step in place of a model. Nothing that it does is logged.
type Executor func(ctx context.Context, task Task) (Commit, error)

// Scripted returns an executor that ends each step with the next of the commits, for
// testing control flow with no model. A step beyond the last fails.
func Scripted(commits ...Commit) Executor {
	var used atomic.Int64
	return func(context.Context, Task) (Commit, error) {
		if n := used.Add(1); n <= int64(len(commits)) {
			return commits[n-1], nil
		}
		return Commit{}, fmt.Errorf("the script has %d commits, and this step needs another", len(commits))
	}
}

func (b *binding) task(id string) Task {
	t := Task{ID: id, Text: b.run.Text.Body, Vars: b.vars}
	for _, n := range b.run.Text.Names {
		if n.Use == prose.Write {
			t.Writes = append(t.Writes, n.Name)
		}
	}
	for _, kind := range b.run.Outcomes {
		t.Outcomes = append(t.Outcomes, Outcome(kind))
	}
	return t
}

// export returns a model's commit as Go values. They are copies, since a review may
// change them and then reject the step.
func (b *binding) export(end *step.Commit) (Commit, error) {
	c := Commit{Outcome: Outcome(end.Kind), Values: map[string]any{}, ErrorType: end.ErrorType, Message: end.Message}
	values, err := b.toGo(end, b.bridge.CopyToGo)
	for name, v := range values {
		if name == prose.Result {
			c.Result = v.Interface()
		} else {
			c.Values[name] = v.Interface()
		}
	}
	return c, err
}

// check converts and validates a commit. If it is a model's after its reviews, each value
// that they left unchanged is the model's original, and not the copy that they saw.
func (b *binding) check(c Commit, proposed *step.Commit) (end *step.Commit, err error) {
	var shown Commit
	if proposed == nil {
		proposed = new(step.Commit)
	} else if shown, err = b.export(proposed); err != nil {
		return nil, err
	}
	take := func(v, before any, original starlark.Value) (starlark.Value, error) {
		if original != nil && reflect.DeepEqual(v, before) {
			return original, nil
		}
		return b.bridge.FromGo(reflect.ValueOf(v))
	}
	end = &step.Commit{Kind: prose.Kind(cmp.Or(c.Outcome, Pass)), Values: starlark.StringDict{}, ErrorType: c.ErrorType, Message: c.Message}
	for name, v := range c.Values {
		if end.Values[name], err = take(v, shown.Values[name], proposed.Values[name]); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if end.Result, err = take(c.Result, shown.Result, proposed.Result); err != nil {
		return nil, fmt.Errorf("the return value: %w", err)
	}
	return end, b.run.Check(end)
}
