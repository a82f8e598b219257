package telemetry

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/belay/belay"
)

type metrics struct {
	runDuration, modelDuration, firstChunk, toolDuration metric.Float64Histogram

	tokens metric.Int64Histogram
	cost   metric.Float64Counter
}

// newMetrics reports errors to OpenTelemetry's handler. An instrument is usable even so.
func newMetrics(meter metric.Meter) metrics {
	check := func(err error) {
		if err != nil {
			otel.Handle(err)
		}
	}
	seconds := func(name, description string, least float64) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description), buckets(least, 2))
		check(err)
		return h
	}
	m := metrics{
		runDuration:   seconds("gen_ai.invoke_agent.duration", "How long runs take.", 0.1),
		modelDuration: seconds("gen_ai.client.operation.duration", "How long model calls take.", 0.01),
		firstChunk:    seconds("gen_ai.client.operation.time_to_first_chunk", "How soon a model's text or reasoning begins.", 0.01),
		toolDuration:  seconds("gen_ai.execute_tool.duration", "How long tool calls take.", 0.01),
	}
	var err error
	m.tokens, err = meter.Int64Histogram("gen_ai.client.token.usage", metric.WithUnit("{token}"), metric.WithDescription("The tokens of model calls."), buckets(1, 4))
	check(err)
	m.cost, err = meter.Float64Counter(string(keyCost), metric.WithUnit("{USD}"), metric.WithDescription("The cost of model calls, where it is known."))
	check(err)
	return m
}

// buckets returns fourteen bounds, as the conventions advise, each a multiple of the last.
func buckets(least, factor float64) metric.HistogramOption {
	bounds := make([]float64, 14)
	for i := range bounds {
		bounds[i] = least
		least *= factor
	}
	return metric.WithExplicitBucketBoundaries(bounds...)
}

func (m metrics) count(ctx context.Context, u belay.Usage, labels []attribute.KeyValue) {
	of := metric.WithAttributes(labels...)
	if u.InputTokens+u.OutputTokens > 0 {
		m.tokens.Record(ctx, int64(u.InputTokens), of, metric.WithAttributes(semconv.GenAITokenTypeKey.String("input")))
		m.tokens.Record(ctx, int64(u.OutputTokens), of, metric.WithAttributes(semconv.GenAITokenTypeKey.String("output")))
	}
	if u.Cost > 0 {
		m.cost.Add(ctx, u.Cost, of, metric.WithAttributes(withString(nil, keyCostBound, string(u.CostBound))...))
	}
}
