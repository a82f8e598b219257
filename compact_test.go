package belay_test

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pairing"
)

// A cramped model has a real window. It works through a number of rounds, and
// writes summaries that say how many results they stand for.
type cramped struct {
	t interface{ Errorf(string, ...any) }
	// window is enforced. advertised is in Info, and stated in the overflow error.
	window, advertised, stated int
	bytesPerToken              int
	rounds                     int

	made, overflows, summaries int
	last                       *belay.Request
}

func (m *cramped) Info() belay.ModelInfo {
	return belay.ModelInfo{Name: "cramped", ContextWindow: m.advertised}
}

func asksForSummary(req *belay.Request) bool {
	return strings.Contains(req.Instructions+req.Messages[len(req.Messages)-1].Text, "Summarise th")
}

func (m *cramped) Generate(_ context.Context, req *belay.Request, _ func(belay.Delta)) (*belay.Reply, error) {
	if err := pairing.Check(req.Messages); err != nil {
		m.t.Errorf("%v", err)
	}
	text := retell(req)
	reply := &belay.Reply{Usage: belay.Usage{InputTokens: (len(req.Instructions) + len(text)) / m.bytesPerToken, OutputTokens: 10}}
	if req.Probe && reply.Usage.InputTokens <= m.window {
		return &belay.Reply{Usage: belay.Usage{InputTokens: reply.Usage.InputTokens}}, nil
	}
	if reply.Usage.InputTokens > m.window {
		m.overflows++
		return nil, &belay.Error{Code: belay.ContextOverflow, Reason: "too long", ContextWindow: m.stated}
	}
	if asksForSummary(req) {
		m.summaries++
		reply.Message.Text = fmt.Sprint("SUMMARY ", m.summaries)
		if m.summaries > 1 && !strings.Contains(text, fmt.Sprint("SUMMARY ", m.summaries-1)) {
			m.t.Errorf("summary %d is not made from the one before", m.summaries)
		}
		return reply, nil
	}
	if m.last = req; !strings.Contains(text, "THE TASK") {
		m.t.Errorf("the task was dropped:\n%.500s", text)
	}
	reply.Message.Opaque = &belay.Opaque{Origin: "cramped", Data: json.RawMessage("1")}
	if m.made++; m.made > m.rounds {
		reply.Message.Text = "done"
	} else {
		reply.Message.ToolCalls = calls(fmt.Sprintf(`read {"n":%d}`, m.made), fmt.Sprintf(`read {"n":-%d}`, m.made)).ToolCalls
	}
	return reply, nil
}

func reader(size func() int) *belay.Tool {
	return rawTool("read", func(_ context.Context, args json.RawMessage) (belay.Result, error) {
		return belay.Result{Text: "page " + string(args) + strings.Repeat(".", size())}, nil
	})
}

func crampedRig(t *testing.T, m *cramped, size int) *rig {
	m.t = t
	return newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{reader(func() int { return size })}})
}

func TestCompactionKeepsALongRunInsideItsWindow(t *testing.T) {
	for name, test := range map[string]struct {
		model     cramped
		overflows int
	}{
		"ahead of a known window": {cramped{advertised: 8000, bytesPerToken: 4}, 0},
		"with a byte tokenizer":   {cramped{advertised: 8000, bytesPerToken: 1}, 0},
		"learning the window":     {cramped{stated: 8000, bytesPerToken: 3}, 1},
		"a window that is untrue": {cramped{advertised: 1_000_000, stated: 8000, bytesPerToken: 4}, 1},
		"never told the window":   {cramped{bytesPerToken: 4}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			m := &test.model
			m.window, m.rounds = 8000, 70
			r := crampedRig(t, m, 400)
			tr := r.succeeds(r.send("THE TASK"), "done")
			equal(t, "overflows", m.overflows, test.overflows)
			equal(t, "compactions", len(tr.of(belay.EventCompacted)), m.summaries)
			equal(t, "the log's results", len(r.stored().results()), 140)
			equal(t, "summaries are counted", tr.outcome().Usage.OutputTokens, 10*(m.made+m.summaries))
			equal(t, "the attempt says so", tr.of(belay.EventAttemptSucceeded)[0].Attempt.Compacted, true)
			contains(t, retell(m.last), fmt.Sprint("SUMMARY ", m.summaries), `page {"n":70}`, `page {"n":-70}`)
			if m.summaries == 0 || m.summaries > m.rounds/3 || signatures(m.last) >= strings.Count(retell(m.last), "assistant:") {
				t.Errorf("%d summaries, and %d signatures in the last request", m.summaries, signatures(m.last))
			}

			// What a new process folds from the log is what the driver had.
			before := m.last.Messages
			m.window, m.advertised = 1<<30, 0
			r.succeeds(r.restart(nil).send("THE TASK, again"), "done")
			if len(tr.of(belay.EventCompacted)) == m.summaries && !reflect.DeepEqual(before, m.last.Messages[:len(before)]) {
				t.Errorf("the history differs after a restart:\n%s", retell(m.last))
			}
		})
	}
}

func TestAHistoryTooLargeForOneRequestIsSummarisedInParts(t *testing.T) {
	for _, stated := range []int{4000, 0} {
		m := &cramped{window: 1 << 30, bytesPerToken: 4, rounds: 20}
		r := crampedRig(t, m, 2000)
		r.succeeds(r.send("THE TASK"), "done")
		m.window, m.stated = 4000, stated
		r.succeeds(r.send("THE TASK, on a smaller model"), "done")
		if m.summaries < 5 {
			t.Errorf("80 KB went through a window of 16 KB in %d summaries", m.summaries)
		}
	}
}

func TestOneRoundLargerThanTheWindowIsSummarisedToo(t *testing.T) {
	m := &cramped{window: 2000, stated: 2000, bytesPerToken: 4, rounds: 2}
	r := crampedRig(t, m, 30_000)
	r.succeeds(r.send("THE TASK"), "done")
}

func TestAPromptThatCannotFitFailsAtOnce(t *testing.T) {
	m := &cramped{window: 1000, stated: 1000, bytesPerToken: 4}
	r := crampedRig(t, m, 0)
	r.fails(r.send(strings.Repeat("THE TASK ", 1000)), belay.ContextOverflow, "too long")
	equal(t, "requests", m.overflows, 1)
	r.succeeds(r.send("THE TASK, in short"), "done")
}

func TestTheCapOnMessagesLeavesOutWholeRounds(t *testing.T) {
	m := &cramped{t: t, window: 1 << 30, bytesPerToken: 4, rounds: 30}
	capped := &modelFunc{generate: func(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
		if text := retell(req); strings.Count(text, "user:")+strings.Count(text, "assistant:")+strings.Count(text, "output ") > 20 {
			t.Errorf("over the cap:\n%s", text)
		}
		return m.Generate(ctx, req, emit)
	}}
	r := newRig(t, belay.Config{Model: capped, Tools: []*belay.Tool{reader(func() int { return 0 })}, MaxMessages: 20})
	if n := len(r.succeeds(r.send("THE TASK"), "done").of(belay.EventCompacted)); n == 0 || n > 10 || m.summaries > 0 {
		t.Errorf("the prefix was broken %d times in 30 rounds, with %d summaries", n, m.summaries)
	}
	contains(t, retell(m.last), "left out", `page {"n":30}`)
}

func TestAnyRunFitsAnyWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &cramped{t: t, window: rapid.IntRange(4000, 20_000).Draw(t, "window"), bytesPerToken: rapid.IntRange(1, 5).Draw(t, "bytes per token")}
		m.advertised = m.window * rapid.IntRange(0, 2).Draw(t, "advertised")
		m.stated = m.window * rapid.IntRange(0, 1).Draw(t, "stated")
		sizes := rapid.SliceOfN(rapid.IntRange(0, 30_000), 1, 8).Draw(t, "sizes")
		n := 0
		agent, err := belay.New(belay.Config{Model: m, Tools: []*belay.Tool{reader(func() int { n++; return sizes[n%len(sizes)] })}})
		if err != nil {
			t.Fatal(err)
		}
		for range 2 {
			m.made, m.rounds = 0, rapid.IntRange(0, 8).Draw(t, "rounds")
			if _, err := agent.Session("s").Run(context.Background(), belay.Text("THE TASK")); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestAKeptResultIsNeitherCutNorCompactedAway(t *testing.T) {
	rules := "THE RULES " + strings.Repeat("r", 2000) + " END"
	m := &cramped{t: t, window: 4000, advertised: 4000, bytesPerToken: 4, rounds: 30}
	r := newRig(t, belay.Config{Model: m, MaxResultBytes: 1024, Tools: []*belay.Tool{
		rawTool("read", func(_ context.Context, args json.RawMessage) (belay.Result, error) {
			if string(args) == `{"n":1}` || string(args) == `{"n":5}` {
				return belay.Result{Text: rules, Keep: true}, nil
			}
			return belay.Result{Text: strings.Repeat(".", 900)}, nil
		}),
	}})
	r.succeeds(r.send("THE TASK"), "done")
	if n := strings.Count(retell(m.last), rules); n != 1 || m.summaries < 3 {
		t.Errorf("after %d summaries, the request has the kept result %d times", m.summaries, n)
	}
}

func TestInASmallWindowALargeResultIsCutRatherThanSummarised(t *testing.T) {
	m := &cramped{window: 8192, advertised: 8192, bytesPerToken: 4, rounds: 1}
	r := crampedRig(t, m, 29_000)
	r.succeeds(r.send("THE TASK"), "done")
	equal(t, "summaries", m.summaries, 0)
	contains(t, retell(m.last), "call read_result")
}

func TestALearnedWindowGivesWayToANewSetting(t *testing.T) {
	m := &cramped{window: 2048, stated: 2048, bytesPerToken: 4, rounds: 10}
	r := crampedRig(t, m, 500)
	r.succeeds(r.send("THE TASK"), "done")
	m.window, m.advertised, m.rounds = 128_000, 128_000, 30
	equal(t, "compactions", len(r.succeeds(r.restart(nil).send("THE TASK"), "done").of(belay.EventCompacted)), 0)
}
