// Package subagent makes tools that hand a task to another agent.
//
// A subagent is derived from whichever agent calls it, and works in a child
// session: it has its parent's caller, budget and cancellation, and can only
// narrow its tools, hooks and policy. When it waits for approval its parent
// waits, and after a crash it goes on where it stopped.
package subagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/narrow"
	"github.com/belay/belay/internal/safefs/inside"
)

// An Agent says how a subagent differs from the agent that calls it.
type Agent struct {
	// Name and Description are its tool's.
	Name, Description string
	// Instructions follow the parent's.
	Instructions string
	// Model, if set, takes the place of the parent's model and fallbacks.
	Model belay.Model

	// Tools, unless nil, selects among the parent's tools, by name or by a glob
	// such as "github__*".
	Tools []string
	// ReadOnly leaves it only the tools that have no effects, which makes its own
	// tool one of those.
	ReadOnly bool
	// Hooks run before the parent's, which so see every change that they make.
	Hooks []belay.Hook
	// Policy is joined to the parent's: the stricter verdict holds.
	Policy belay.Policy

	// Isolate, if set, has it work apart and brings its changes back, as checkpoint.Brancher.Isolate
	// does. It must call run with the agent's child of that name.
	Isolate func(ctx context.Context, agent *belay.Agent, name string, run func(child *belay.Session) (belay.Result, error)) (belay.Result, error)

	// MaxRounds and Budget hold where they are lower than the parent's.
	MaxRounds int
	Budget    belay.Budget
	// Timeout is the deadline of a call: 30 minutes if zero.
	Timeout time.Duration
}

// Config describes a set of subagents.
type Config struct {
	Agents []Agent
	// MaxDepth is how deep subagents can nest: 2 if zero, so that a child can have
	// children, and those cannot.
	MaxDepth int
	// MaxChildren is how many one turn can ask for: 16 if zero. The parent's
	// MaxParallel bounds those that run at once.
	MaxChildren int
	// Workspace, if set, lets a call hand over files of that folder, other than
	// those in Hide. Policy judges them as reads.
	Workspace string
	Hide      []string
}

// A team is what the tools of one Config share.
type team struct {
	maxDepth, maxChildren int
	workspace             inside.Folder
	tools                 []*belay.Tool
}

// Tools returns a tool for each agent. Agents and sessions can share them.
func Tools(config Config) ([]*belay.Tool, error) {
	if config.MaxDepth < 0 || config.MaxChildren < 0 {
		return nil, errors.New("subagent: MaxDepth or MaxChildren is negative: leave it zero for the default")
	}
	t := &team{maxDepth: cmp.Or(config.MaxDepth, 2), maxChildren: cmp.Or(config.MaxChildren, 16)}
	if config.Workspace != "" {
		var err error
		if t.workspace, err = inside.New(config.Workspace, config.Hide); err != nil {
			return nil, fmt.Errorf("subagent: %w", err)
		}
	}
	for _, a := range config.Agents {
		if err := a.check(); err != nil {
			return nil, fmt.Errorf("subagent %q: %w", a.Name, err)
		}
		a.Tools, a.Hooks = slices.Clone(a.Tools), slices.Clone(a.Hooks)
		t.tools = append(t.tools, t.newTool(a))
	}
	return slices.Clone(t.tools), nil
}

func (a *Agent) check() error {
	switch b := a.Budget; {
	case a.Name == "" || a.Description == "":
		return errors.New("it needs a name and a description, by which a model chooses it")
	case min(a.MaxRounds, b.Tokens) < 0 || !(b.Cost >= 0) || min(a.Timeout, b.Time) < 0:
		return errors.New("a limit is negative: leave it out for the default")
	}
	for _, pattern := range a.Tools {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is not a tool's name or a glob of names", pattern)
		}
	}
	return nil
}

func (a *Agent) keeps(t *belay.Tool) bool {
	named := slices.ContainsFunc(a.Tools, func(pattern string) bool {
		ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(t.Name))
		return ok
	})
	return (a.Tools == nil || named) && (t.ReadOnly || !a.ReadOnly)
}

const brief = "You are a subagent: another agent has handed you one task, and sees nothing of your work but your final message. " +
	"Nobody can answer a question. Do the task, then report what you found or did, and what is left undone."

// defaultRounds is what a zero Config.MaxRounds stands for.
const defaultRounds = 100

// narrow turns a copy of the parent's configuration into the child's.
func (a *Agent) narrow(c *belay.Config) {
	instructions := brief
	if a.Instructions != "" {
		instructions += "\n\n" + a.Instructions
	}
	narrow.Child(c, a.Model, instructions)
	narrow.Tools(c, a.keeps)
	c.Policy = belay.Strictest(c.Policy, a.Policy)
	c.Hooks = slices.Concat(a.Hooks, c.Hooks)
	c.MaxRounds = narrow.Limit(cmp.Or(c.MaxRounds, defaultRounds), a.MaxRounds)
	c.Budget = belay.Budget{
		Tokens: narrow.Limit(c.Budget.Tokens, a.Budget.Tokens),
		Cost:   narrow.Limit(c.Budget.Cost, a.Budget.Cost),
		Time:   narrow.Limit(c.Budget.Time, a.Budget.Time),
	}
}
