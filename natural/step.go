package natural

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/step"
	"github.com/belay/belay/natural/internal/value"
)

// A Step is prose, and what it acts on.
type Step struct {
	// Text reads a variable as <name> and sets one as <:name>. It can open with
	// frontmatter, and have at most 256 KiB.
	Text string
	Vars Vars
	// Result, if set, lets the step end with [Return], and points to where the value goes.
	Result any
	// InLoop lets the step end with [Break] and [Continue].
	InLoop bool
	// Session makes the step durable: it is the id of the session, in the agent's store,
	// that logs it. The same step in the same session goes on where it stopped or, once
	// finished, is replayed. A different one gives [belay.ErrMismatch].
	Session string
}

// Vars are a step's variables, by name.
//
//   - A pointer is a variable that the step can set, if its text writes <:name>, and
//     can change in place, if its text names it at all.
//   - A function can be called, with copies of the step's values. It may take a
//     context first, in which another step is a nested one, and return an error last.
//   - An error is a type that a raise can have. See [RaiseError].
//   - Any other value can only be read. A [belay.Attachment] that the text names is
//     sent as the image or document that it is.
//
// A struct is seen as a dict of the fields that encoding/json would see.
type Vars map[string]any

// A Secret is text that a step cannot see. It can only pass it to a function that
// takes a Secret. Variables, fields and map entries with such names as "password"
// and "apiKey" are hidden too, but for booleans, and numbers in fields and entries.
type Secret string

// An Outcome is how a step ended.
type Outcome string

// The outcomes.
const (
	Pass     Outcome = "pass"
	Return   Outcome = "return"
	Break    Outcome = "break"
	Continue Outcome = "continue"
	// Raise comes with a [*RaiseError].
	Raise Outcome = "raise"
)

// A RaiseError is a step's own report that it failed.
type RaiseError struct {
	// Type is the name of an error type, or empty.
	Type    string
	Message string
	// Err is the error that has that name in [Vars]. Where that is a nil pointer to a
	// struct, Err is a new one, with the message in its Message field if it has one.
	Err error
}

func (e *RaiseError) Error() string {
	return "the step raised " + cmp.Or(e.Type, "an error") + ": " + e.Message
}

func (e *RaiseError) Unwrap() error { return e.Err }

// Do carries out a step and commits its changes, or returns an error and changes
// nothing. Only the effects of functions and tools cannot be taken back.
//
// The error of a failed run, or of a value too large to send, is a [*belay.Error].
// That of a call that waits for approval is [belay.ErrWaiting]: settle it in the step's
// Session, and do the step again.
func (s *Scope) Do(ctx context.Context, st Step) (Outcome, error) { return s.do(ctx, st, nil) }

// do is Do, but lets amend change the step's plan before it runs.
func (s *Scope) do(ctx context.Context, st Step, amend func(*step.Step, *binding) error) (Outcome, error) {
	id := s.ID() + "/" + cmp.Or(st.Session, s.next())
	outcome, err := s.carryOut(ctx, id, st, amend)
	fault, positioned := errors.AsType[*prose.Error](err)
	switch {
	case positioned && errors.Is(fault, value.ErrHeavy): // the data is at fault, as with a prompt that is too long
		err = &belay.Error{Code: belay.InputInvalid, Reason: fault.Error()}
	case positioned:
		return "", fmt.Errorf("natural: step %s:%w", id, err)
	case err == nil:
		return outcome, nil
	}
	return outcome, fmt.Errorf("natural: step %s: %w", id, err)
}

func (s *Scope) carryOut(ctx context.Context, id string, st Step, amend func(*step.Step, *binding) error) (Outcome, error) {
	text, err := prose.Parse(st.Text)
	if err != nil {
		return "", err
	}
	plan := step.Step{Text: text, Scope: s.inner, Lock: new(sync.Mutex), Durable: st.Session != "", Foreign: true}
	b, err := bind(&plan, st)
	if err == nil && amend != nil {
		err = amend(&plan, b)
	}
	if err == nil {
		plan.Outcomes, err = text.Allowed(st.Result != nil, st.InLoop)
	}
	if err != nil {
		return "", err
	}
	// A tool that a nested step calls inherits the function's context, but a step
	// that the tool does is not nested in that function.
	within, nested := ctx.Value(siteKey{}).(*site)
	nested = nested && within.run == step.Enclosing(ctx)
	if nested {
		plan.Lock, plan.Durable, plan.Depth = within.run.Lock, within.run.Durable, within.run.Depth+1
	}
	plan.Lock.Lock()
	defer plan.Lock.Unlock()
	open := func(a *belay.Agent) *belay.Session { return step.SessionOf(a, st.Session) }
	if nested {
		name := within.name(st.Session)
		plan.Vars = append(plan.Vars, within.run.Visible()...)
		open = func(a *belay.Agent) *belay.Session { return a.Child(ctx, name) }
	}
	caller := s.callerOf(ctx, id, nested)
	plan.Session = func(a *belay.Agent) *belay.Session { return open(a).As(caller) }
	if b.run, err = plan.Prepare(); err != nil {
		return "", err
	}
	end, err := s.execute(ctx, id, b)
	if errors.Is(err, belay.ErrWaiting) && !plan.Durable {
		return "", fmt.Errorf("%w (give the step a Session, so that it can be resumed)", err)
	} else if err != nil {
		return "", err
	}
	return b.commit(end)
}

// callerOf returns whom a step works for. Inside a tool, that is the tool's caller
// unless the scope has one of its own.
func (s *Scope) callerOf(ctx context.Context, id string, nested bool) belay.Caller {
	caller := s.caller
	if nested || caller.Tenant+caller.User+caller.Role == "" && caller.Metadata == nil {
		caller = belay.CallFrom(ctx).Caller
	}
	metadata := map[string]string{}
	maps.Copy(metadata, caller.Metadata)
	metadata["natural.step"], caller.Metadata = id, metadata
	return caller
}

// execute gets a commit from the model or the executor, and runs the reviews on it.
func (s *Scope) execute(ctx context.Context, id string, b *binding) (end *step.Commit, err error) {
	if s.executor == nil {
		if end, err = b.run.Execute(ctx); err != nil || len(s.reviews) == 0 {
			return end, err
		}
	}
	var c Commit
	if end != nil {
		if c, err = b.export(end); err != nil {
			return nil, err
		}
	}
	task := b.task(id)
	b.unlocked(func() {
		if s.executor != nil {
			c, err = s.executor(ctx, task)
		}
		for _, review := range slices.Backward(s.reviews) {
			if err != nil {
				break
			}
			if err = review(ctx, task, &c); err != nil {
				err = fmt.Errorf("rejected: %w", err)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return b.check(c, end)
}
