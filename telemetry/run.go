package telemetry

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
)

// A run holds the spans that are open. Its events come one at a time.
type run struct {
	*reporter
	conversation attribute.KeyValue
	root         *span
	attempt      *span
	model        *modelCall
	tools        map[string]*toolCall // by id
	// unsent is the next model call's input, if content is asked for. A span has only what
	// is new in its request: the whole history in each would grow with the square of a run.
	unsent []message
}

func (p *reporter) beginRun(ctx context.Context, e belay.Event) context.Context {
	var terms struct {
		Resumed     bool
		Parent, Key string
		Caller      belay.Caller
	}
	_ = json.Unmarshal(e.Data, &terms) // without them the span only says less
	// Without a local span, use the parent that the turn stored. It survives a restart,
	// and wins over any other remote parent.
	if near := trace.SpanContextFromContext(ctx); !near.IsValid() || near.IsRemote() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(terms.Caller.Metadata))
	}

	name, labels := "invoke_agent", []attribute.KeyValue{semconv.GenAIOperationNameKey.String("invoke_agent")}
	more := []attribute.KeyValue{keyTurn.String(e.Turn), keyResumed.Bool(terms.Resumed)}
	more = withString(withString(more, keyTenant, e.Tenant), keyParent, terms.Parent)
	if isStep(terms.Key) {
		name, labels = name+" "+stepAgent, append(labels, semconv.GenAIAgentNameKey.String(stepAgent))
		more = withString(more, keyStep, terms.Caller.Metadata["natural.step"])
	}
	r := &run{reporter: p, conversation: semconv.GenAIConversationIDKey.String(e.Session), tools: map[string]*toolCall{}}
	r.root = r.start(ctx, name, trace.SpanKindInternal, e.Time, labels, more...)
	return trace.ContextWithSpan(context.WithValue(ctx, runKey{p}, r), r.root.Span)
}

const stepAgent = "natural_step"

// isStep knows the turn of a natural step by its key, which is "step-" and a digest.
func isStep(key string) bool {
	digest, ok := strings.CutPrefix(key, "step-")
	return ok && len(digest) >= 24
}

// follow handles an event that starts no span.
func (r *run) follow(ctx context.Context, e belay.Event) {
	switch e.Type {
	case belay.EventTextDelta, belay.EventReasoningDelta:
		r.noteChunk(ctx, e.Time)
	case belay.EventMessage:
		if e.Message.Role == belay.RoleAssistant {
			r.replied(ctx, e)
		} else {
			r.noteInput(e.Message.Text)
		}
	case belay.EventNotice:
		r.noteInput(e.Text)
	case belay.EventCompacted:
		r.summarised(ctx, e)
	case belay.EventAttemptFailed, belay.EventAttemptSucceeded:
		f := failure{string(e.Attempt.ErrorCode), e.Attempt.Reason}
		r.endModel(ctx, e, f)
		r.endAttempt(ctx, e.Time, string(e.Attempt.Status), f)
	case belay.EventToolResult:
		r.endTool(ctx, e)
	case belay.EventToolLate, "tool_parked":
		r.noteDelay(ctx, e)
	case belay.EventApprovalRequested:
		r.root.AddEvent(string(e.Type), trace.WithTimestamp(e.Time), trace.WithAttributes(
			semconv.GenAIToolNameKey.String(e.Approval.Tool), semconv.GenAIToolCallIDKey.String(e.Approval.CallID)))
	case belay.EventRunFinished:
		r.finish(ctx, e)
	default:
		if strings.HasPrefix(string(e.Type), "skill.") {
			r.noteSkill(e)
		}
	}
}

// inAttempt returns the context in which calls begin. Those that a resumed run makes
// before it asks the model, and the host's own, are in no attempt.
func (r *run) inAttempt(ctx context.Context) context.Context {
	return trace.ContextWithSpan(ctx, cmp.Or(r.attempt, r.root).Span)
}

func (r *run) endAttempt(ctx context.Context, at time.Time, status string, f failure) {
	if r.attempt != nil {
		r.attempt.SetAttributes(keyStatus.String(status))
		r.end(ctx, r.attempt, at, f, nil)
		r.attempt = nil
	}
}

// finish ends the run's span, and any that are still open within it.
func (r *run) finish(ctx context.Context, e belay.Event) {
	f := failure{string(e.Outcome.ErrorCode), e.Outcome.Reason}
	r.endModel(ctx, e, f)
	for _, t := range r.tools {
		r.end(ctx, t.span, e.Time, failure{code: string(belay.CodeInterrupted)}, r.metrics.toolDuration)
	}
	r.endAttempt(ctx, e.Time, string(e.Outcome.Status), f)
	r.root.label(keyStatus.String(string(e.Outcome.Status)))
	if r.content && e.Outcome.Text != "" {
		r.root.SetAttributes(output(textMessage(belay.RoleAssistant, e.Outcome.Text), finishStop))
	}
	r.end(ctx, r.root, e.Time, f, r.metrics.runDuration)
}
