package telemetry

import (
	"context"
	"encoding/json"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
)

type toolCall struct {
	*span
	name    string // of the span
	ofSkill bool
}

func (r *run) beginTool(ctx context.Context, call belay.ToolCall, at time.Time) *toolCall {
	labels := []attribute.KeyValue{
		semconv.GenAIOperationNameKey.String("execute_tool"), semconv.GenAIToolNameKey.String(call.Name), semconv.GenAIToolTypeKey.String("function"),
	}
	t := &toolCall{name: "execute_tool " + call.Name}
	t.span = r.start(r.inAttempt(ctx), t.name, trace.SpanKindInternal, at, labels, semconv.GenAIToolCallIDKey.String(call.ID))
	if r.content && call.Args != nil {
		t.SetAttributes(semconv.GenAIToolCallArgumentsKey.String(capped(string(call.Args))))
	}
	r.tools[call.ID] = t
	return t
}

func (r *run) endTool(ctx context.Context, e belay.Event) {
	call, result := *e.Call, e.Result
	t := r.tools[call.ID]
	if t == nil { // the gate refused it
		// A tool name that the model made up is content, and as a label would make unbounded metrics.
		if result.Code == belay.CodeUnknownTool {
			call.Name = "_OTHER"
		}
		t = r.beginTool(ctx, call, e.Time)
	}
	delete(r.tools, call.ID)

	status := result.Code.Status()
	attrs := []attribute.KeyValue{keyStatus.String(string(status)), keyCode.String(string(result.Code))}
	if p := result.Process; p != nil {
		attrs = withString(attrs, keySandbox, p.Sandbox)
		if p.ExitCode != nil {
			attrs = append(attrs, semconv.ProcessExitCodeKey.Int(*p.ExitCode))
		}
	}
	var f failure
	if status != belay.StatusOK {
		f = failure{string(result.Code), result.Text}
	} else if r.content {
		attrs = append(attrs, semconv.GenAIToolCallResultKey.String(capped(result.Text)))
	}
	t.SetAttributes(attrs...)
	if r.content {
		r.unsent = append(r.unsent, toolMessage(call.ID, result.Text))
	}
	r.end(ctx, t.span, e.Time, f, r.metrics.toolDuration)
}

// noteDelay handles a call that is late, or that waits for its child's approval.
func (r *run) noteDelay(ctx context.Context, e belay.Event) {
	t := r.tools[e.Call.ID]
	switch {
	case t == nil:
	case e.Type == belay.EventToolLate:
		t.AddEvent(string(e.Type), trace.WithTimestamp(e.Time))
	default:
		delete(r.tools, e.Call.ID)
		t.SetAttributes(keyStatus.String(string(belay.RunWaiting)))
		r.end(ctx, t.span, e.Time, failure{}, r.metrics.toolDuration)
	}
}

// noteSkill names a call after the skill that it loads or runs, as the conventions
// ask, and marks each stage on it. The name is the skill's own, not the model's argument.
func (r *run) noteSkill(e belay.Event) {
	var body struct {
		CallID string `json:"call_id"`
		Skill  string `json:"skill"`
	}
	_ = json.Unmarshal(e.Data, &body) // what has no such fields is skipped
	t := r.tools[body.CallID]
	if t == nil || body.Skill == "" {
		return
	}
	if !t.ofSkill {
		t.ofSkill = true
		t.SetName(t.name + " " + body.Skill)
		t.label(keySkill.String(body.Skill))
	}
	t.AddEvent(string(e.Type), trace.WithTimestamp(e.Time))
}
