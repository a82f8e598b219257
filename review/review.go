// Package review has a model's plan reviewed before it acts.
//
// Reviewers are children of the agent, and run in parallel. They only report findings:
// the verdict is computed here from a majority of them, and stored as a typed record.
// No text can close a review, and a blocking one holds through a restart.
package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scope"
)

const maxReviewers = 9

// Config describes plan review. The zero value is advisory, with three reviewers.
type Config struct {
	// Reviewers are up to nine. If there are none, three use the agent's own model.
	Reviewers []Reviewer
	// Blocking refuses every tool that is not ReadOnly until the session's latest
	// review has closed. Otherwise such a call runs, and a note discloses an open review.
	Blocking bool
	// Timeout is how long each reviewer has: 10 minutes if zero.
	Timeout time.Duration
}

// A Reviewer has the agent's instructions, hooks and policy, and its read-only tools.
type Reviewer struct {
	// Model, if set, takes the place of the agent's. Different models miss different things.
	Model belay.Model
	// Instructions say what it should look for most.
	Instructions string
}

// A board is the review of one Config.
type board struct {
	Config
	tools []*belay.Tool
}

// Offer returns the tools review_plan and answer_review, with the policy or hook that
// enforces them, for [belay.Config.Add].
func Offer(config Config) (belay.Offer, error) {
	if len(config.Reviewers) > maxReviewers || config.Timeout < 0 {
		return belay.Offer{}, fmt.Errorf("review: there can be at most %d reviewers, and Timeout cannot be negative", maxReviewers)
	}
	b := &board{Config: config}
	b.Reviewers, b.Timeout = slices.Clone(b.Reviewers), cmp.Or(b.Timeout, 10*time.Minute)
	if len(b.Reviewers) == 0 {
		b.Reviewers = make([]Reviewer, 3)
	}
	b.tools = b.newTools()
	if b.Blocking { // a policy, since a hook can be followed by one that changes the call
		return belay.Offer{Tools: b.tools, Policy: b.hold}, nil
	}
	return belay.Offer{Tools: b.tools, Hooks: []belay.Hook{{Result: disclose}}}, nil
}

// Add adds the [Offer] to an agent's configuration. Call it after setting Tools, Roles,
// Hooks and Policy.
func Add(agent *belay.Config, config Config) error {
	offer, err := Offer(config)
	if err != nil {
		return err
	}
	agent.Add(offer)
	return nil
}

// clearedKey has, in each run, whether its review was closed at its last call.
type clearedKey struct{ b *board }

// hold lets a child with no review of its own work under that of the run it is part of.
// That run's call passes here first, also after a crash.
func (b *board) hold(ctx context.Context, call belay.Call) belay.Verdict {
	v, reviewed := latest(ctx)
	closed := v.Closed
	outer, isChild := scope.Outer[*atomic.Bool](ctx, clearedKey{b})
	if isChild && !reviewed {
		closed = outer.Load()
	}
	if cleared, err := belay.RunValue(ctx, clearedKey{b}, func() (*atomic.Bool, error) { return new(atomic.Bool), nil }); err == nil {
		cleared.Store(closed)
	}
	if closed || call.Tool.ReadOnly {
		return belay.Verdict{}
	}
	reason := "no plan has been reviewed. Submit yours with review_plan."
	if reviewed {
		reason = v.state() + " " + v.advice()
	}
	return belay.Verdict{Code: belay.CodePolicyBlocked, Reason: "tools with effects wait for a closed plan review, and " + reason}
}

func disclose(ctx context.Context, _ belay.ToolCall, result *belay.Result) belay.Verdict {
	if v, reviewed := latest(ctx); reviewed && !v.Closed && !belay.CallFrom(ctx).Tool.ReadOnly {
		result.Notes = append(result.Notes, "This call ran although "+v.state()+" Say so in your answer.")
	}
	return belay.Verdict{}
}
