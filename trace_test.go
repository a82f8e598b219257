package belay_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

type tracedKey struct{}

// tracing notes each event after the one that made its context.
func tracing(seen *[]string) func(context.Context, belay.Event) context.Context {
	return func(ctx context.Context, e belay.Event) context.Context {
		within, _ := ctx.Value(tracedKey{}).(string)
		*seen = append(*seen, within+string(e.Type))
		return context.WithValue(ctx, tracedKey{}, within+string(e.Type)+"/")
	}
}

func TestTraceGivesContextsToTheRunTheModelAndTheTool(t *testing.T) {
	var seen []string
	note := func(ctx context.Context, who string) { seen = append(seen, fmt.Sprint(ctx.Value(tracedKey{}), who)) }
	script := replay.New(calls(`look {}`), replay.Say("done"))
	agent, err := belay.New(belay.Config{
		Trace: tracing(&seen),
		Model: &modelFunc{generate: func(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
			note(ctx, "MODEL")
			return script.Generate(ctx, req, emit)
		}},
		Tools: []*belay.Tool{rawTool("look", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
			note(ctx, "TOOL")
			return belay.Result{}, nil
		})},
	})
	if err == nil {
		_, err = agent.Run(t.Context(), "Go")
	}
	if err != nil {
		t.Fatal(err)
	}
	want := []string{"run_started"}
	for _, s := range []string{
		"configured", "message", "model_started", "model_started/MODEL", "message", "tool_started", "tool_started/TOOL", "tool_result",
		"model_started", "model_started/MODEL", "text_delta", "message", "attempt_succeeded", "run_finished",
	} {
		want = append(want, "run_started/"+s)
	}
	equal(t, "events", slices.Compact(seen), want)
}

func TestATraceEndsOnceEvenIfTheConsumerPanics(t *testing.T) {
	var seen []string
	r := newRig(t, belay.Config{Trace: tracing(&seen)}, replay.Say("done"))
	func() {
		defer func() { equal(t, "panic", recover(), "gone") }()
		for _, err := range r.session.Send(t.Context(), belay.Text("Go")) {
			r.must(err)
			panic("gone")
		}
	}()
	equal(t, "events", seen, []string{"run_started", "run_started/run_finished"})

	// The run_finished that closes that turn is no part of the next one's trace.
	seen = nil
	r.succeeds(r.send("Again"), "done")
	equal(t, "place of the end", slices.Index(seen, "run_started/run_finished"), len(seen)-1)
	contains(t, fmt.Sprint(seen), "model_started")
}

func TestABrokenTraceBreaksNoRun(t *testing.T) {
	for _, broken := range []func(context.Context, belay.Event) context.Context{
		func(context.Context, belay.Event) context.Context { panic("broken") },
		func(context.Context, belay.Event) context.Context { return nil },
	} {
		config := tools(returning("look", belay.Result{}))
		config.Trace, config.Logger = broken, slog.New(slog.DiscardHandler)
		r := newRig(t, config, calls(`look {}`), replay.Say("done"))
		r.succeeds(r.send("Go"), "done")
	}
}
