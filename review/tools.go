package review

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
)

const (
	maxPlanSize     = 256 << 10
	maxDispositions = 2 * maxReviewers * maxFindings
)

type plan struct {
	Goal  string   `json:"goal" jsonschema:"What the user asked for, with their constraints. Reviewers see nothing of this conversation."`
	Steps []string `json:"steps" jsonschema:"What you will do, in order, with the files and commands."`
}

func (p plan) String() string {
	var b strings.Builder
	b.WriteString("Goal: " + strings.TrimSpace(p.Goal) + "\n")
	for i, text := range p.Steps {
		fmt.Fprintf(&b, "\nStep %d: %s", i+1, strings.TrimSpace(text))
	}
	return b.String()
}

// newTools returns tools that are ReadOnly, since they change nothing but the log.
func (b *board) newTools() []*belay.Tool {
	description := "Have your plan reviewed. Call it before work that is large or hard to undo."
	if b.Blocking {
		description = "Have your plan reviewed. Every tool with effects is blocked until a review has closed, so look around, then call this."
	}
	tools := []*belay.Tool{
		belay.NewTool("review_plan", description, b.reviewPlan),
		belay.NewTool("answer_review", "Answer the findings of the latest plan review that need evidence, all in one call.", answerReview),
	}
	tools[0].ReadOnly, tools[1].ReadOnly = true, true
	tools[0].Timeout = b.Timeout + time.Minute // the reviewers' own deadline comes first
	return tools
}

func (b *board) reviewPlan(ctx context.Context, p plan) (belay.Result, error) {
	text := p.String()
	if strings.TrimSpace(p.Goal) == "" || strings.TrimSpace(strings.Join(p.Steps, "")) == "" || len(text) > maxPlanSize {
		return belay.Result{Code: belay.CodeArgumentError, Text: fmt.Sprintf("A plan needs a goal and a step, and can have at most %d KiB.", maxPlanSize>>10)}, nil
	}
	v := verdict{opening: opening{belay.CallFrom(ctx).ID, fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}}
	if err := belay.CallFrom(ctx).Emit(eventOpened, v.opening); err != nil {
		return belay.Result{}, err
	}
	// Findings stand for as long as their plan does, or a model could ask until it was lucky.
	if earlier, ok := find(ctx, func(other *verdict) bool { return other.Plan == v.Plan && other.Outcome != degraded }); ok && !earlier.Closed {
		v.Reports = earlier.Reports
	} else {
		var err error
		if v.Reports, err = b.convene(ctx, p); err != nil {
			return belay.Result{}, err
		}
	}
	v.decide()
	if err := belay.CallFrom(ctx).Emit(eventVerdict, v); err != nil {
		return belay.Result{}, err
	}
	return belay.Result{Code: belay.CodeOK, Text: v.render()}, nil
}

type answers struct {
	Dispositions []disposition `json:"dispositions"`
}

func answerReview(ctx context.Context, in answers) (belay.Result, error) {
	v, _ := latest(ctx)
	switch {
	case v.Outcome == "":
		return belay.Result{Code: belay.CodeToolError, Text: "There is no review to answer. Call review_plan."}, nil
	case len(in.Dispositions) > maxDispositions:
		return belay.Result{Code: belay.CodeArgumentError, Text: "There are more dispositions than a review can have findings."}, nil
	case v.Closed:
		return belay.Result{Code: belay.CodeOK, Text: v.conclusion()}, nil
	}
	v.Dispositions = nil
	for _, d := range in.Dispositions {
		d = disposition{strings.TrimSpace(d.Finding), strings.ToLower(oneLine(d.Decision)), oneLine(d.Rationale)}
		if slices.ContainsFunc(v.findings(), func(f finding) bool { return f.ID == d.Finding }) {
			v.Dispositions = append(v.Dispositions, d)
		}
	}
	v.decide()
	if err := belay.CallFrom(ctx).Emit(eventVerdict, v); err != nil {
		return belay.Result{}, err
	}
	return belay.Result{Code: belay.CodeOK, Text: v.conclusion()}, nil
}
