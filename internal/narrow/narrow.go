// Package narrow changes an agent's configuration in ways that can only take
// away, for the tools that hand work to a copy of the agent that called them.
package narrow

import (
	"slices"

	"github.com/belay/belay"
)

// Child prepares a copy of a parent's configuration. A nil model keeps the parent's.
func Child(c *belay.Config, model belay.Model, instructions string) {
	if model != nil {
		c.Model, c.Fallbacks = model, nil
	}
	if c.Instructions != "" {
		c.Instructions += "\n\n"
	}
	c.Instructions += instructions
	// The parent lists its child's approvals, and tells of them once, where they are settled.
	c.OnApproval = nil
}

// Tools keeps the tools that keep selects.
func Tools(c *belay.Config, keep func(*belay.Tool) bool) {
	c.Tools = slices.DeleteFunc(c.Tools, func(t *belay.Tool) bool { return !keep(t) })
}

// Limit returns the lower of two limits, where zero is none.
func Limit[T ~int | ~int64 | ~float64](a, b T) T {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
