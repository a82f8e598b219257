package provider_test

import (
	"bytes"
	"io"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// repeating returns a model that reads each request and always gives one
// response, so that what is measured is the provider alone.
func repeating(t testing.TB, w mockllm.Wire, reply mockllm.Reply) belay.Model {
	body := recordBody(t, mockllm.New(t, reply), w)
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, r.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
	})}
	return openAt(t, w, "http://model.test", provider.Config{Client: client})
}

// answerOf returns a reply that the mock sends in so many deltas.
func answerOf(deltas int) mockllm.Reply { return mockllm.Say(strings.Repeat("word\n", deltas)) }

var toolResult = strings.Repeat("a line of \"output\" from a tool\n", 66) // 2 KB

// longRun returns a function that plays one more round of a run with ten tools.
func longRun(t testing.TB, m belay.Model) (round func()) {
	k := newTalk(t, strings.Split("a b c d e f g h i j", " ")...)
	return func() {
		reply, err := m.Generate(k.ctx, &k.Request, nil)
		check(t, err)
		result := belay.ToolOutput{CallID: reply.Message.ToolCalls[0].ID, Tool: "a", Text: toolResult}
		k.Messages = append(k.Messages, &reply.Message, &belay.Message{Role: belay.RoleTool, ToolOutputs: []belay.ToolOutput{result}})
	}
}

func TestDeltasDoNotAllocate(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		m, req := repeating(t, w, answerOf(5000)), ask("Hi")
		allocations := testing.AllocsPerRun(3, func() {
			_, err := m.Generate(t.Context(), req, nil)
			check(t, err)
		})
		if allocations > 200 {
			t.Errorf("%v allocations for 5,000 deltas", allocations)
		}
	})
}

func TestHistoryIsNeitherEncodedAgainNorCopied(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		round := longRun(t, repeating(t, w, mockllm.Use("a", `{"n":1}`)))
		for range 250 {
			round()
		}
		const rounds = 50
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for range rounds {
			round()
		}
		runtime.ReadMemStats(&after)
		count, size := (after.Mallocs-before.Mallocs)/rounds, (after.TotalAlloc-before.TotalAlloc)/rounds
		if count > 150 || size > 32<<10 {
			t.Errorf("a round after 500 KB of history makes %d allocations of %d bytes", count, size)
		}
	})
}

func BenchmarkAnswerOf20000Deltas(b *testing.B) {
	for _, w := range mockllm.Wires {
		b.Run(string(w), func(b *testing.B) {
			m, req := repeating(b, w, answerOf(20000)), ask("Hi")
			b.ReportAllocs()
			for b.Loop() {
				_, err := m.Generate(b.Context(), req, nil)
				check(b, err)
			}
		})
	}
}

func BenchmarkRunOf200Rounds(b *testing.B) {
	for _, w := range mockllm.Wires {
		b.Run(string(w), func(b *testing.B) {
			m := repeating(b, w, mockllm.Use("a", `{"n":1}`))
			b.ReportAllocs()
			for b.Loop() {
				round := longRun(b, m)
				for range 200 {
					round()
				}
			}
		})
	}
}
