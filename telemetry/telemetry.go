// Package telemetry reports an agent's runs to OpenTelemetry, as spans and metrics
// by the GenAI semantic conventions:
//
//	agent, err := belay.New(belay.Config{Model: model, Trace: telemetry.Trace(telemetry.Config{})})
//
// A run is a child of the span in its context, and the spans of a model, a tool or a
// child session nest under the call that made them. A run whose context has no span
// of this process, such as one that a worker takes up, is a child of the span that
// "traceparent" and "tracestate" name in the Metadata of its turn's [belay.Caller].
//
// The package uses only the OpenTelemetry API, so the SDK and its exporters are the
// program's to choose.
package telemetry

import (
	"context"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
)

// Config says where telemetry goes, and how much of it.
type Config struct {
	// The providers default to the global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Content puts instructions, messages, arguments, results and the texts of errors
	// in spans. So does OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=true.
	Content bool
}

const scopeName = "github.com/belay/belay/telemetry"

// Trace returns a function for the Trace field of [belay.Config]. Any number of
// agents can share it.
func Trace(c Config) func(context.Context, belay.Event) context.Context {
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = otel.GetMeterProvider()
	}
	switch strings.ToLower(strings.TrimSpace(os.Getenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"))) {
	case "true", "span_only", "span_and_event":
		c.Content = true
	}
	r := &reporter{c.TracerProvider.Tracer(scopeName), newMetrics(c.MeterProvider.Meter(scopeName)), c.Content}
	return r.report
}

type reporter struct {
	tracer  trace.Tracer
	metrics metrics
	content bool
}

// A runKey finds the innermost run of one reporter in a context.
type runKey struct{ *reporter }

func (p *reporter) report(ctx context.Context, e belay.Event) context.Context {
	if e.Type == belay.EventRunStarted {
		return p.beginRun(ctx, e)
	}
	r, ok := ctx.Value(runKey{p}).(*run)
	switch {
	case !ok:
	case e.Type == belay.EventModelStarted:
		return r.beginModel(ctx, e)
	case e.Type == belay.EventToolStarted:
		return trace.ContextWithSpan(ctx, r.beginTool(ctx, *e.Call, e.Time).Span)
	default:
		r.follow(ctx, e)
	}
	return ctx
}
