package provider_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// A session visits every wire twice. Each sees the whole history, and gets back
// its own reasoning and no other's.
func TestSessionChangesProvider(t *testing.T) {
	store, s := belay.NewMemoryStore(), mockllm.New(t)
	tool := belay.NewTool("docs.create", "", func(context.Context, struct{}) (string, error) { return "made", nil })
	for i, w := range slices.Repeat(mockllm.AllWires, 2) {
		call := mockllm.Call{ID: fmt.Sprintf("call_functions.Bash:%d", i), Name: "docs_create", Args: "{}"}
		s.Script(mockllm.Reply{Reasoning: "Think.", Text: string(w), Calls: list(call)}, mockllm.Say("done"))
		agent := newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: list(tool), Store: store})
		got := play(t, agent.Session("s"), "Make one.")
		check(t, got.err)
		equal(t, "results", got.results, list(belay.CodeOK))

		history := last(s).Messages
		equal(t, "messages", len(history), 4*i+3)
		for _, m := range history {
			if m.Reasoned && m.Text != string(w) {
				t.Errorf("%s got the reasoning of %q", w, m.Text)
			}
		}
		if !history[len(history)-2].Reasoned {
			t.Errorf("%s did not get its own reasoning back", w)
		}
	}
}

// The server's window is smaller than the one stated, and the run outgrows it
// several times. Signed reasoning must stay valid across each compaction.
func TestLongRunInSmallWindow(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		var reads atomic.Int32
		read := belay.NewTool("read", "", func(context.Context, struct{}) (string, error) {
			return strings.Repeat(fmt.Sprint("line ", reads.Add(1), " "), 400), nil
		})
		s := mockllm.New(t)
		s.Window, s.Respond = 8000, func(r *mockllm.Request) mockllm.Reply {
			if len(r.Tools) == 0 || reads.Load() == 30 {
				return mockllm.Say("done")
			}
			return mockllm.Reply{Reasoning: "More.", Calls: list(mockllm.Call{Name: "read", Args: "{}"})}
		}
		agent := newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{ContextWindow: 12000}), Tools: list(read)})
		got := play(t, agent.Scratch(), "Read it all.")
		check(t, got.err)
		if len(got.results) != 30 || !got.compacted {
			t.Errorf("%d results, compacted: %v", len(got.results), got.compacted)
		}
	})
}

// Runs meet random faults on random wires. synctest fails a run that
// leaves a goroutine behind.
func TestSoak(t *testing.T) {
	var passing []fault
	for _, f := range slices.Concat(limitsAndOutages(), brokenRepliesAndTools()) {
		if len(f.failures) == 1 && f.end == "" && f.failures[0] != belay.ToolReplayMismatch {
			passing = append(passing, f)
		}
	}
	var saves atomic.Int32
	tools := faultyTools(&saves)[:1]
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			w, s := mockllm.AllWires[random.IntN(len(mockllm.AllWires))], mockllm.New(t)
			var want []belay.ErrorCode
			for _, reply := range list(mockllm.Use("save", `{"key":"a"}`), mockllm.Use("save", `{"key":"b"}`), mockllm.Say("done")) {
				for range random.IntN(4) {
					if f := passing[random.IntN(len(passing))]; f.wires == nil || slices.Contains(f.wires, w) {
						s.Script(f.replies...)
						want = append(want, f.failures...)
					}
				}
				reply.Reasoning = "Next."
				s.Script(reply)
			}
			saves.Store(0)
			agent := newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: tools})
			got := play(t, agent.Scratch(), "Save two.")
			if got.err != nil || got.outcome.Text != "done" || saves.Load() != 2 || !slices.Equal(got.failures, want) {
				t.Fatalf("seed %d on %s: %d effects and %+v, want the failures %v", seed, w, saves.Load(), got, want)
			}
		})
	}
}
