package subagent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/narrow"
)

// The records that a call leaves in its parent's log.
const (
	eventRequested belay.EventType = "subagent.requested"
	eventFinished  belay.EventType = "subagent.finished"
)

type record struct {
	CallID    string          `json:"call_id,omitempty"`
	Agent     string          `json:"agent"`
	Child     string          `json:"child"`
	Status    belay.RunStatus `json:"status,omitempty"`
	ErrorCode belay.ErrorCode `json:"error_code,omitempty"`
}

type arguments struct {
	Task     string          `json:"task"`
	Files    []string        `json:"files"`
	Envelope json.RawMessage `json:"envelope"`
}

func (t *team) schema() json.RawMessage {
	properties := `"task":{"type":"string","minLength":1,"description":"The whole task. The subagent sees nothing of this conversation."},` +
		`"envelope":{"type":"object","description":"A relay envelope that you were given, unchanged, to hand its files on."}`
	if t.workspace.Dir != "" {
		properties += `,"files":{"type":"array","items":{"type":"string"},"description":"Workspace files (text, images, PDF) to attach to the task."}`
	}
	return json.RawMessage(`{"type":"object","properties":{` + properties + `},"required":["task"],"additionalProperties":false}`)
}

func (t *team) newTool(a Agent) *belay.Tool {
	return &belay.Tool{
		Name: a.Name, Description: a.Description, Schema: t.schema(),
		ReadOnly: a.ReadOnly, Repeatable: true, Parallel: true, Delegates: true, Timeout: cmp.Or(a.Timeout, 30*time.Minute),
		Access: t.access,
		Handler: func(ctx context.Context, raw json.RawMessage) (belay.Result, error) {
			var args arguments
			if err := json.Unmarshal(raw, &args); err != nil {
				return belay.Result{Code: belay.CodeArgumentError}, err
			}
			return t.delegate(ctx, &a, args)
		},
	}
}

// A lineage is where in a tree of subagents a context is, and the lowest bounds
// of the teams that led there. Every resume comes down the tree again.
type lineage struct{ depth, maxDepth, maxChildren int }

type lineageKey struct{}

func (t *team) descend(ctx context.Context) lineage {
	above, _ := ctx.Value(lineageKey{}).(lineage)
	return lineage{above.depth + 1, narrow.Limit(above.maxDepth, t.maxDepth), narrow.Limit(above.maxChildren, t.maxChildren)}
}

// outages are the failures that say nothing of a task, so a later try can succeed.
var outages = []belay.ErrorCode{
	belay.AuthInvalid, belay.ProviderQuotaExhausted, belay.ProviderRateLimited,
	belay.ProviderTemporary, belay.ProviderTimeout, belay.ProviderUnavailable,
}

func (t *team) delegate(ctx context.Context, a *Agent, args arguments) (belay.Result, error) {
	call, here := belay.CallFrom(ctx), t.descend(ctx)
	switch {
	case call.Agent == nil:
		return belay.Result{}, errors.New("a subagent can only be called by an agent")
	case here.depth > here.maxDepth:
		return blocked("Subagents can nest only %d deep. Do the task yourself.", here.maxDepth), nil
	}
	agent, err := call.Agent.With(func(c *belay.Config) {
		a.narrow(c)
		if here.depth == here.maxDepth {
			narrow.Tools(c, func(tool *belay.Tool) bool { return !slices.Contains(t.tools, tool) })
		}
	})
	if err != nil {
		return belay.Result{}, err
	}
	child := agent.Child(ctx, a.Name)
	facts := record{Agent: a.Name, Child: child.ID()}
	if before, err := request(ctx, facts); err != nil {
		return belay.Result{}, err
	} else if before >= here.maxChildren {
		return blocked("One turn can ask for only %d subagents. Do the task yourself.", here.maxChildren), nil
	}

	run := func(child *belay.Session) (belay.Result, error) {
		return t.complete(context.WithValue(ctx, lineageKey{}, here), child, args, facts)
	}
	if a.Isolate != nil {
		return a.Isolate(ctx, agent, a.Name, run)
	}
	return run(child)
}

// complete runs the child, and says what came of it.
func (t *team) complete(ctx context.Context, child *belay.Session, args arguments, facts record) (belay.Result, error) {
	call := belay.CallFrom(ctx)
	outcome, err := t.run(ctx, child, args)
	if errors.Is(err, belay.ErrWaiting) || err != nil && ctx.Err() != nil {
		return belay.Result{}, err // the gate parks the call, or leaves it for a resume
	}
	if call.Direct && slices.Contains(outages, outcome.ErrorCode) {
		return belay.Result{}, err // no model could try again, so the gate fails the run, for a resume
	}
	facts.Status = cmp.Or(outcome.Status, belay.RunFailed)
	if failure, ok := errors.AsType[*belay.Error](err); ok {
		facts.ErrorCode = failure.Code
	}
	return report(outcome, err), belay.CallFrom(ctx).Emit(eventFinished, facts)
}

// request records a call once, and returns how many of its turn came before it. The
// log decides, so that neither a race nor a crash lets one more through.
func request(ctx context.Context, facts record) (before int, err error) {
	id := belay.CallFrom(ctx).ID
	own := func(e belay.Event) bool {
		var r record
		return json.Unmarshal(e.Data, &r) == nil && r.CallID == id
	}
	if !slices.ContainsFunc(belay.CallFrom(ctx).Emitted(eventRequested), own) {
		if err := belay.CallFrom(ctx).Emit(eventRequested, facts); err != nil {
			return 0, err
		}
	}
	all := belay.CallFrom(ctx).Emitted(eventRequested)
	i := slices.IndexFunc(all, own)
	return i - slices.IndexFunc(all, func(e belay.Event) bool { return e.Turn == all[i].Turn }), nil
}

// run starts the child, or has it go on. One that has started has its files, which
// may since have changed in the workspace, by its own hand even.
func (t *team) run(ctx context.Context, child *belay.Session, args arguments) (belay.Outcome, error) {
	_, err := child.Info(ctx)
	if err == nil {
		return belay.Finish(child.Resume(ctx))
	}
	if !errors.Is(err, belay.ErrNotFound) {
		return belay.Outcome{}, err
	}
	attachments, err := t.handOver(ctx, args)
	if err != nil {
		return belay.Outcome{}, err
	}
	return child.Run(ctx, belay.Input{Text: args.Task, Attachments: attachments})
}

// report always sets a code, so that nothing is read out of the child's words.
func report(outcome belay.Outcome, err error) belay.Result {
	if code, ok := errors.AsType[belay.Code](err); ok {
		return belay.Result{Code: code, Text: err.Error()}
	} else if err != nil && outcome.Status == "" {
		return belay.Result{Code: belay.CodeToolError, Text: "The subagent did not run: " + err.Error()}
	} else if err != nil {
		return belay.Result{Code: belay.CodeToolError, Text: "The subagent failed, and may have done part of its work: " + err.Error()}
	}
	result := belay.Result{Code: belay.CodeOK, Text: outcome.Text}
	if outcome.RoundLimit {
		result.Notes = append(result.Notes, "The subagent ran out of rounds, and was made to answer before it was done.")
	}
	if len(outcome.Unrecovered) > 0 {
		result.Notes = append(result.Notes, "Calls of the subagent that failed and were not made good: "+strings.Join(outcome.Unrecovered, ", "))
	}
	return result
}

func blocked(format string, args ...any) belay.Result {
	return belay.Result{Code: belay.CodePolicyBlocked, Text: fmt.Sprintf(format, args...)}
}
