package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"
)

// A span is a piece of work, which is also timed where its trace is not sampled.
type span struct {
	trace.Span
	began time.Time
	// labels are the attributes that have few values, and so go on metrics too.
	labels []attribute.KeyValue
}

// A failure is why work ended badly. The zero failure is a success.
type failure struct{ code, text string }

// start begins a span at the time of its event, so that a slow consumer adds nothing to it.
func (r *run) start(ctx context.Context, name string, kind trace.SpanKind, at time.Time, labels []attribute.KeyValue, more ...attribute.KeyValue) *span {
	_, s := r.tracer.Start(ctx, name, trace.WithSpanKind(kind), trace.WithTimestamp(at),
		trace.WithAttributes(slices.Concat(labels, more, []attribute.KeyValue{r.conversation})...))
	return &span{s, at, labels}
}

// end ends a span, and counts its time in duration if that is not nil.
func (r *run) end(ctx context.Context, s *span, at time.Time, f failure, duration metric.Float64Histogram) {
	if f.code != "" {
		s.label(semconv.ErrorTypeKey.String(f.code))
		// An error's text can quote a prompt, a file or a command's output.
		if !r.content {
			f.text = ""
		}
		s.SetStatus(codes.Error, capped(f.text))
	}
	took := max(0, at.Sub(s.began))
	if duration != nil {
		duration.Record(trace.ContextWithSpan(ctx, s.Span), took.Seconds(), metric.WithAttributes(s.labels...))
	}
	s.End(trace.WithTimestamp(s.began.Add(took)))
}

func (s *span) label(attr attribute.KeyValue) {
	s.labels = append(s.labels, attr)
	s.SetAttributes(attr)
}
