package step

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/internal/bounded"
)

// Settings are what a scope changes for the steps in it.
type Settings struct {
	Name         string
	Model        belay.Model
	Instructions string
	Tools        []*belay.Tool
	Hooks        []belay.Hook
	Budget       belay.Budget
	Limits       bounded.Limits
	// Gated, in the outermost scope, says that the steps' functions have effects only through calls that pass the gate.
	Gated bool
}

// A Scope is a group of steps, within those of its parent.
type Scope struct {
	ID       string
	settings Settings
	agent    *belay.Agent
	// chain has the outermost scope first, and this one last.
	chain []*Scope
	began time.Time

	mu   sync.Mutex
	used belay.Usage
}

// NewScope returns the scope of a whole run.
func NewScope(agent *belay.Agent, settings Settings) *Scope {
	s := &Scope{ID: settings.Name, settings: settings, agent: agent, began: time.Now()}
	s.chain = []*Scope{s}
	return s
}

// Nest returns a scope within s.
func (s *Scope) Nest(settings Settings) *Scope {
	inner := NewScope(s.agent, settings)
	inner.ID, inner.chain = s.ID+"/"+settings.Name, append(slices.Clip(s.chain), inner)
	return inner
}

// Usage returns what has been used in the scope.
func (s *Scope) Usage() belay.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// Charge adds usage to s and the scopes around it. It skips the scopes of enclosing,
// which are charged through the enclosing step's own turn.
func (s *Scope) Charge(u belay.Usage, enclosing *Scope) {
	for _, scope := range s.chain {
		if enclosing == nil || !slices.Contains(enclosing.chain, scope) {
			scope.mu.Lock()
			scope.used.Add(u)
			scope.mu.Unlock()
		}
	}
}

func (s *Scope) limits() (l bounded.Limits) {
	for _, scope := range s.chain {
		own := scope.settings.Limits
		l = bounded.Limits{Operations: cmp.Or(own.Operations, l.Operations), Time: cmp.Or(own.Time, l.Time), Memory: cmp.Or(own.Memory, l.Memory)}
	}
	return l.OrDefaults()
}

// Derive returns an agent with the scopes' settings. The loop enforces their
// budgets: the agent's is cut to what they have left, beyond what its turn has spent.
func (s *Scope) Derive(base *belay.Agent, spent belay.Usage, then func(*belay.Config)) (*belay.Agent, error) {
	return base.With(func(c *belay.Config) {
		for _, scope := range s.chain {
			own, used := scope.settings, scope.Usage()
			if own.Model != nil {
				c.Model = own.Model
			}
			c.Instructions = paragraphs(c.Instructions, own.Instructions)
			c.Hooks = append(c.Hooks, own.Hooks...)
			offer(c, own.Tools...)
			b := &c.Budget
			b.Tokens = tighter(b.Tokens, own.Budget.Tokens, tokens(used)-tokens(spent))
			b.Cost = tighter(b.Cost, own.Budget.Cost, used.Cost-spent.Cost)
			b.Time = tighter(b.Time, own.Budget.Time, time.Since(scope.began))
		}
		then(c)
	})
}

func tokens(u belay.Usage) int { return u.InputTokens + u.OutputTokens }

// tighter returns the lower of a limit and what is left of a budget. Zero is no
// limit, so one that is spent changes nothing here: [Scope.Exhausted] reports it.
func tighter[N int | float64 | time.Duration](limit, budget, used N) N {
	if left := budget - used; budget > 0 && left > 0 && (limit == 0 || left < limit) {
		return left
	}
	return limit
}

// Exhausted returns an error if any budget around s is spent.
func (s *Scope) Exhausted() error {
	for _, scope := range s.chain {
		var what string
		b, used := scope.settings.Budget, scope.Usage()
		switch {
		case b.Tokens < 0 || !(b.Cost >= 0) || b.Time < 0:
			return &belay.Error{Code: belay.InputInvalid, Reason: "the budget of scope " + scope.ID + " is negative: leave it zero for none"}
		case b.Tokens > 0 && tokens(used) >= b.Tokens:
			what = fmt.Sprintf("%d tokens of %d", tokens(used), b.Tokens)
		case b.Cost > 0 && used.Cost >= b.Cost:
			what = fmt.Sprintf("%s$%.4g of $%.4g", used.CostBound.Prefix(), used.Cost, b.Cost)
		case b.Time > 0 && time.Since(scope.began) >= b.Time:
			what = "its " + b.Time.String()
		default:
			continue
		}
		return &belay.Error{Code: belay.BudgetExceeded, Reason: fmt.Sprintf("scope %s has used %s: raise its budget", scope.ID, what)}
	}
	return nil
}

// offer adds tools for every role. One that is there already stays as it is.
func offer(c *belay.Config, tools ...*belay.Tool) {
	with := func(list []*belay.Tool) []*belay.Tool {
		for _, t := range tools {
			if !slices.Contains(list, t) {
				list = append(slices.Clip(list), t)
			}
		}
		return list
	}
	c.Tools = with(c.Tools)
	for role, o := range c.Roles {
		o.Tools = with(o.Tools)
		c.Roles[role] = o
	}
}

func paragraphs(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(s string) bool { return s == "" }), "\n\n")
}

type runKey struct{}

// Enclosing returns the step whose function or tool ctx belongs to, or nil.
func Enclosing(ctx context.Context) *Run {
	r, _ := ctx.Value(runKey{}).(*Run)
	return r
}
