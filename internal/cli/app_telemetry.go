package cli

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
	"github.com/belay/belay/telemetry"
)

func (a *assembly) addTelemetry(context.Context) error {
	export := a.telemetry.start()
	if export == nil {
		return nil
	}
	report := telemetry.Trace(export.Config)
	caller := propagation.MapCarrier{"traceparent": a.env.Get("TRACEPARENT"), "tracestate": a.env.Get("TRACESTATE")}
	a.config.Trace = func(ctx context.Context, e belay.Event) context.Context {
		if e.Type == belay.EventRunStarted && !trace.SpanContextFromContext(ctx).IsValid() {
			ctx = propagation.TraceContext{}.Extract(ctx, caller)
		}
		return report(ctx, e)
	}
	return nil
}
