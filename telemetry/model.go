package telemetry

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
)

type modelCall struct {
	*span
	streaming bool
}

const (
	finishStop     = "stop"
	finishToolCall = "tool_call"
)

func (r *run) beginModel(ctx context.Context, e belay.Event) context.Context {
	if r.attempt == nil {
		r.attempt = r.start(ctx, "attempt", trace.SpanKindInternal, e.Time, nil, keyAttempt.Int(e.Attempt.Number))
	}
	provider, model := modelAttributes(e.Attempt.Model)
	labels := []attribute.KeyValue{semconv.GenAIOperationNameKey.String("chat"), provider, model}
	r.root.SetAttributes(provider, model)
	r.model = &modelCall{span: r.start(r.inAttempt(ctx), "chat "+model.Value.AsString(), trace.SpanKindClient, e.Time, labels)}
	if r.content && e.Text != "" {
		r.model.SetAttributes(encoded(semconv.GenAISystemInstructionsKey, []part{textPart("text", e.Text)}))
	}
	return trace.ContextWithSpan(ctx, r.model.Span)
}

func (r *run) noteInput(text string) {
	if r.content {
		r.unsent = append(r.unsent, textMessage(belay.RoleUser, text))
	}
}

func (r *run) noteChunk(ctx context.Context, at time.Time) {
	if m := r.model; m != nil && !m.streaming {
		m.streaming = true
		seconds := max(0, at.Sub(m.began)).Seconds()
		m.SetAttributes(semconv.GenAIResponseTimeToFirstChunkKey.Float64(seconds))
		r.metrics.firstChunk.Record(ctx, seconds, metric.WithAttributes(m.labels...))
	}
}

func (r *run) replied(ctx context.Context, e belay.Event) {
	if r.model == nil {
		return
	}
	reason := finishStop
	if len(e.Message.ToolCalls) > 0 {
		reason = finishToolCall
	}
	r.model.SetAttributes(semconv.GenAIResponseFinishReasonsKey.StringSlice([]string{reason}))
	if r.content {
		r.model.SetAttributes(encoded(semconv.GenAIInputMessagesKey, r.unsent), output(reply(e.Message), reason))
		r.unsent = r.unsent[:0]
	}
	r.endModel(ctx, e, failure{})
}

// summarised handles a compaction. One that only drops messages has no model call.
func (r *run) summarised(ctx context.Context, e belay.Event) {
	r.root.AddEvent(string(e.Type), trace.WithTimestamp(e.Time))
	if r.model == nil {
		return
	}
	r.model.SetAttributes(keyCompacted.Bool(true))
	if r.content {
		r.model.SetAttributes(output(textMessage(belay.RoleAssistant, e.Text), finishStop))
	}
	r.endModel(ctx, e, failure{})
}

func (r *run) endModel(ctx context.Context, e belay.Event, f failure) {
	m := r.model
	if m == nil {
		return
	}
	r.model = nil
	if e.Usage != nil {
		m.SetAttributes(usageAttributes(*e.Usage)...)
		r.metrics.count(ctx, *e.Usage, m.labels)
	}
	if r.content && f.code != "" {
		m.SetAttributes(encoded(semconv.GenAIInputMessagesKey, r.unsent))
	}
	r.end(ctx, m.span, e.Time, f, r.metrics.modelDuration)
}
