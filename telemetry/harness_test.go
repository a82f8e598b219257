package telemetry_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/telemetry"
)

// A rig is the real SDK, with what it would export kept in memory.
type rig struct {
	testing.TB
	config telemetry.Config
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	r.config.TracerProvider = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans))
	r.config.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader))
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) agent(c belay.Config) *belay.Agent {
	r.Helper()
	c.Trace = telemetry.Trace(r.config)
	agent, err := belay.New(c)
	r.must(err)
	return agent
}

func (r *rig) start(ctx context.Context, name string) (context.Context, trace.Span) {
	return r.config.TracerProvider.Tracer("user").Start(ctx, name)
}

func scripted(name string, turns ...replay.Turn) *replay.Model {
	return &replay.Model{Turns: turns, ModelInfo: belay.ModelInfo{Name: name}}
}

func tool(name string, f func(context.Context) (belay.Result, error)) *belay.Tool {
	return &belay.Tool{Name: name, Handler: func(ctx context.Context, _ json.RawMessage) (belay.Result, error) { return f(ctx) }}
}

func returning(name string, result belay.Result) *belay.Tool {
	return tool(name, func(context.Context) (belay.Result, error) { return result, nil })
}

// tree draws the spans with their error types, and checks that each has ended within its parent.
func (r *rig) tree() string {
	r.Helper()
	started := r.spans.Started()
	if ended := len(r.spans.Ended()); ended != len(started) {
		r.Fatalf("%d spans began, and %d ended", len(started), ended)
	}
	var lines []string
	var draw func(parent sdktrace.ReadOnlySpan, indent string)
	draw = func(parent sdktrace.ReadOnlySpan, indent string) {
		for _, s := range started {
			if parent == nil && s.Parent().IsValid() || parent != nil && s.Parent().SpanID() != parent.SpanContext().SpanID() {
				continue
			}
			// Stored times are cut to microseconds.
			if parent != nil && s.EndTime().UnixMicro() > parent.EndTime().UnixMicro()+1 {
				r.Errorf("%s ends after %s", s.Name(), parent.Name())
			}
			lines = append(lines, strings.TrimSuffix(indent+s.Name()+" !"+attributes(s)["error.type"], " !"))
			draw(s, indent+"  ")
		}
	}
	draw(nil, "")
	if len(lines) != len(started) {
		r.Fatalf("%d of %d spans have no parent here", len(started)-len(lines), len(started))
	}
	return strings.Join(lines, "\n")
}

func (r *rig) wantTree(want string) {
	r.Helper()
	if diff := cmp.Diff(strings.TrimSpace(want), r.tree()); diff != "" {
		r.Errorf("the spans differ (-want +got):\n%s", diff)
	}
}

func attributes(s sdktrace.ReadOnlySpan) map[string]string {
	all := map[string]string{}
	for _, kv := range s.Attributes() {
		all[string(kv.Key)] = kv.Value.String()
	}
	return all
}

// span returns the nth of a name, and checks attributes that are written as key=value.
func (r *rig) span(name string, n int, want ...string) sdktrace.ReadOnlySpan {
	r.Helper()
	named := slices.DeleteFunc(r.spans.Started(), func(s sdktrace.ReadWriteSpan) bool { return s.Name() != name })
	if n >= len(named) {
		r.Fatalf("no span %d named %q in:\n%s", n, name, r.tree())
	}
	got := attributes(named[n])
	for _, pair := range want {
		if key, value, _ := strings.Cut(pair, "="); got[key] != value {
			r.Errorf("%s has %s=%s, want %s", name, key, got[key], value)
		}
	}
	return named[n]
}

// points returns a line for each series: the count of a duration, or else the sum.
func (r *rig) points() (lines []string) {
	var all metricdata.ResourceMetrics
	r.must(r.reader.Collect(context.Background(), &all))
	for _, m := range all.ScopeMetrics[0].Metrics {
		add := func(labels attribute.Set, value float64) {
			var values []string
			for _, kv := range labels.ToSlice() {
				values = append(values, kv.Value.String())
			}
			lines = append(lines, fmt.Sprintf("%s %s %v %.4g", m.Name, m.Unit, values, value))
		}
		switch data := m.Data.(type) {
		case metricdata.Histogram[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Count))
			}
		case metricdata.Histogram[int64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, float64(p.Sum))
			}
		case metricdata.Sum[float64]:
			for _, p := range data.DataPoints {
				add(p.Attributes, p.Value)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// everything is all that would leave the process.
func (r *rig) everything() string {
	var all strings.Builder
	for _, s := range r.spans.Ended() {
		fmt.Fprintln(&all, s.Name(), attributes(s), s.Status())
		for _, e := range s.Events() {
			set := attribute.NewSet(e.Attributes...)
			fmt.Fprintln(&all, e.Name, set.Encoded(attribute.DefaultEncoder()))
		}
	}
	return all.String() + strings.Join(r.points(), "\n")
}
