package natural

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/bounded"
	"github.com/belay/belay/natural/internal/step"
)

// Config describes a [Scope]. What it leaves zero is as in the scope around it, or
// else as in the agent.
type Config struct {
	// Name ends the scope's id. The default is random for a run, and a number within one.
	Name  string
	Model belay.Model
	// Instructions and Hooks follow those of the agent and the scopes around.
	Instructions string
	Hooks        []belay.Hook
	// Caller is whom the steps work for. Its metadata gains "natural.step", the
	// step's id, which hooks and tools get from [belay.CallFrom].
	Caller belay.Caller
	// Budget covers all of the scope's steps together, and its Time runs from when
	// the scope is made. A step can spend what is left when it starts.
	Budget belay.Budget
	Limits Limits

	// Review sees how a step would end, before anything is committed, and may change
	// that. An error rejects the step. The reviews of nested scopes all run, the
	// innermost first, and run again when a step is replayed.
	Review func(ctx context.Context, task Task, c *Commit) error
	// Executor carries out the steps in place of the agent.
	Executor Executor
}

// Limits bound each expression that a model writes. Passing one is an error for the
// model, which can try another way.
type Limits struct {
	// Operations counts the interpreter's instructions, and the items that builtins go
	// through: 50 million if zero.
	Operations int64
	// Time leaves out that of the program's own functions: 10 s if zero.
	Time time.Duration
	// Memory is the bytes allocated: 128 MiB if zero. A step can keep four times that.
	Memory int64
}

// A Scope is a group of steps that share an id, settings, usage and a budget. It is
// safe for concurrent use.
type Scope struct {
	inner    *step.Scope
	caller   belay.Caller
	reviews  []func(context.Context, Task, *Commit) error
	executor Executor
	// made numbers the steps and scopes within this one.
	made atomic.Int64
}

// New returns the scope of a run. Its steps are offered the agent's tools as well as
// their own. The agent can be nil if there is an Executor.
func New(agent *belay.Agent, c Config) *Scope {
	c.Name = cmp.Or(c.Name, strings.ToLower(rand.Text()[:12]))
	return (&Scope{inner: step.NewScope(agent, c.settings())}).with(c)
}

// Nest returns a scope within s, whose steps count in both.
func (s *Scope) Nest(c Config) *Scope {
	c.Name = cmp.Or(c.Name, s.next())
	return (&Scope{inner: s.inner.Nest(c.settings()), caller: s.caller, reviews: s.reviews, executor: s.executor}).with(c)
}

func (c Config) settings() step.Settings {
	return step.Settings{
		Name: c.Name, Model: c.Model, Instructions: c.Instructions, Hooks: slices.Clone(c.Hooks), Budget: c.Budget, Limits: bounded.Limits(c.Limits),
	}
}

func (s *Scope) with(c Config) *Scope {
	if caller := c.Caller; caller.Tenant+caller.User+caller.Role != "" || caller.Metadata != nil {
		s.caller, s.caller.Metadata = caller, maps.Clone(caller.Metadata)
	}
	if c.Review != nil {
		s.reviews = append(slices.Clip(s.reviews), c.Review)
	}
	if c.Executor != nil {
		s.executor = c.Executor
	}
	return s
}

func (s *Scope) next() string { return strconv.FormatInt(s.made.Add(1), 10) }

// ID returns the names of the run and of each scope down to s, joined by slashes.
func (s *Scope) ID() string { return s.inner.ID }

// Usage returns what the scope's steps have used so far, failed ones included. A
// replay uses nothing.
func (s *Scope) Usage() belay.Usage { return s.inner.Usage() }
