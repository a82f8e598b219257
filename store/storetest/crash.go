package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pairing"
	"github.com/belay/belay/provider/replay"
)

var errCrashed = errors.New("the process has crashed")

// A crashingStore simulates a process that dies at its nth append, just before or just
// after the commit. From then on it does nothing.
type crashingStore struct {
	belay.Store
	lands bool

	mu   sync.Mutex
	left int
}

func (c *crashingStore) crashed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.left <= 0
}

func (c *crashingStore) Append(ctx context.Context, key belay.SessionKey, batch belay.Batch) (int64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left--
	if c.left > 0 {
		return c.Store.Append(ctx, key, batch)
	}
	if c.left == 0 && c.lands {
		_, _ = c.Store.Append(ctx, key, batch)
	}
	return 0, errCrashed
}

func (c *crashingStore) Read(ctx context.Context, key belay.SessionKey, after int64) iter.Seq2[belay.Record, error] {
	if c.crashed() {
		return func(yield func(belay.Record, error) bool) { yield(belay.Record{}, errCrashed) }
	}
	return c.Store.Read(ctx, key, after)
}

// A trial is one turn with many tools, and a count of their effects.
type trial struct {
	*suite
	id string

	mu      sync.Mutex
	effects map[string]int // by call id
}

func crashAtEveryAppend(s *suite) {
	for n := 1; ; n++ {
		for _, lands := range []bool{false, true} {
			t := &trial{suite: s, id: fmt.Sprintf("crash-%d-%t", n, lands), effects: map[string]int{}}
			store := &crashingStore{Store: s.store, left: n, lands: lands}
			acknowledged, _ := t.run(store)
			if !store.crashed() {
				if n < 20 {
					s.Fatalf("the turn made only %d appends, so it cannot have run its tools", n-1)
				}
				return
			}
			if _, err := t.run(s.other); err != nil {
				s.Fatalf("%s: resuming: %v", t.id, err)
			}
			t.verify(acknowledged)
		}
	}
}

// run takes the turn as far as it goes, as a new process would, and returns the
// stored events that it was told of.
func (t *trial) run(store belay.Store) (acknowledged []belay.Event, err error) {
	call := func(tool string, n int) belay.ToolCall {
		return belay.ToolCall{Name: tool, Args: fmt.Appendf(nil, `{"n": %d}`, n)}
	}
	model := replay.New(
		replay.Turn{Text: "Looking.", ToolCalls: []belay.ToolCall{call("look", 1), call("look", 2), call("pay", 3), call("look", 4), call("pay", 5)}},
		replay.Turn{ToolCalls: []belay.ToolCall{call("missing", 6), call("pay", 100), call("pay", 7)}},
		replay.Say("Done."),
	)
	defer func() {
		for _, req := range model.Requests() {
			if err := pairing.Check(req.Messages); err != nil {
				t.Errorf("%s: %v", t.id, err)
			}
		}
	}()
	agent, err := belay.New(belay.Config{Model: model, Store: store, Tools: []*belay.Tool{
		{Name: "look", ReadOnly: true, Handler: func(context.Context, json.RawMessage) (belay.Result, error) { return belay.Result{Text: "seen"}, nil }},
		{Name: "pay", Handler: t.pay},
	}, Policy: func(_ context.Context, c belay.Call) belay.Verdict {
		return belay.Verdict{Ask: string(c.Args) == `{"n": 100}`}
	}})
	t.check(err)

	ctx, session := t.Context(), agent.Session(t.id)
	if waiting, _ := session.Waiting(ctx); len(waiting) > 0 {
		t.check(session.Settle(ctx, belay.Decision{CallID: waiting[0].CallID, Approved: true}))
	}
	for e, err := range session.Send(ctx, belay.Input{Text: "Pay the bills.", Key: "once"}) {
		if err != nil {
			return acknowledged, err
		}
		if e.Seq > 0 {
			acknowledged = append(acknowledged, e)
		}
		if e.Approval != nil {
			_ = session.Settle(ctx, belay.Decision{CallID: e.Approval.CallID, Approved: true}) // this append crashes too
		}
	}
	return acknowledged, nil
}

func (t *trial) pay(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	call := belay.CallFrom(ctx)
	t.effects[call.ID]++
	return belay.Result{Text: "paid"}, nil
}

func (t *trial) verify(acknowledged []belay.Event) {
	reader, err := belay.New(belay.Config{Store: t.other})
	t.check(err)
	var log []belay.Event
	prompts, results := 0, map[string]belay.Code{}
	for e, err := range reader.Session(t.id).Events(t.Context(), 0) {
		t.check(err)
		log = append(log, e)
		if e.Message != nil && e.Message.Role == belay.RoleUser {
			prompts++
		}
		if e.Type != belay.EventToolResult {
			continue
		}
		if results[e.Call.ID] != "" {
			t.Errorf("%s: %s has two results", t.id, e.Call.ID)
		}
		code, ran := e.Result.Code, t.effects[e.Call.ID]
		results[e.Call.ID] = code
		if e.Call.Name == "pay" && (ran > 1 || code == belay.CodeOK && ran == 0 || code != belay.CodeOK && code != belay.CodeInterrupted) {
			t.Errorf("%s: %s had its effect %d times and is recorded as %s", t.id, e.Call.ID, ran, code)
		}
		if e.Call.Name == "look" && code != belay.CodeOK {
			t.Errorf("%s: %s is safe to repeat, but is recorded as %s", t.id, e.Call.ID, code)
		}
	}
	if end := log[len(log)-1].Outcome; prompts != 1 || len(results) != 8 || end == nil || end.Text != "Done." {
		t.Errorf("%s: %d prompts, %d results and the outcome %+v; want 1, 8 and a success", t.id, prompts, len(results), end)
	}
	for _, e := range acknowledged {
		if int(e.Seq) > len(log) || !reflect.DeepEqual(e, log[e.Seq-1]) {
			t.Errorf("%s: an acknowledged event is not in the log as it was told: %+v", t.id, e)
		}
	}
}
