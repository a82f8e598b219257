package belay_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
)

// busyAgent runs a turn of so many rounds, and then streams so many deltas.
func busyAgent(t testing.TB, rounds, deltas int) func() {
	text := strings.Repeat("x", 2000)
	var replies []*belay.Reply
	for i := range rounds {
		replies = append(replies, &belay.Reply{Message: belay.Message{ToolCalls: calls(fmt.Sprintf(`order {"item":"%d"}`, i)).ToolCalls}})
	}
	agent, err := belay.New(belay.Config{
		MaxRounds: rounds + 1,
		Tools:     []*belay.Tool{belay.NewTool("order", "", func(context.Context, orderArgs) (string, error) { return text, nil })},
		Model: &modelFunc{info: belay.ModelInfo{ContextWindow: 1 << 30}, generate: func(_ context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
			if round := len(req.Messages) / 2; round < rounds {
				return replies[round], nil
			}
			for range deltas {
				emit(belay.Delta{Text: "word "})
			}
			return &belay.Reply{Message: belay.Message{Text: "done"}}, nil
		}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return func() {
		if _, err := agent.Run(context.Background(), "Go"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestADeltaAllocatesNothingAndARoundNoMoreAsTheHistoryGrows(t *testing.T) {
	allocations := func(rounds, deltas int) float64 { return testing.AllocsPerRun(3, busyAgent(t, rounds, deltas)) }
	if few, many := allocations(0, 1), allocations(0, 20_000); many > few+50 {
		t.Errorf("one delta costs %v allocations, and 20,000 cost %v", few, many)
	}
	if early, late := allocations(50, 1)/50, allocations(500, 1)/500; late > early*1.1 || late > 230 {
		t.Errorf("a round costs %v allocations in a turn of 50, and %v in one of 500", early, late)
	}
}

func BenchmarkTwoHundredRounds(b *testing.B) {
	b.ReportAllocs()
	for run := busyAgent(b, 200, 1); b.Loop(); {
		run()
	}
}
