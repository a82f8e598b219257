package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func TestATurnIsLoggedAsItIsTold(t *testing.T) {
	var l ledger
	first := calls(`pay {"z": 9007199254740993, "a": "<b>"}`)
	first.Reasoning, first.Text = "hm, well", "Paying now."
	r := newRig(t, tools(l.tool("pay")), first, done)
	tr := r.succeeds(r.send("Pay."), "done")

	var types []belay.EventType
	for _, e := range tr.events {
		types = append(types, e.Type)
	}
	equal(t, "types", fmt.Sprint(slices.Compact(types)), "[run_started configured message reasoning_delta text_delta message "+
		"tool_started tool_result text_delta message attempt_succeeded run_finished]")
	equal(t, "reasoning", tr.joined(belay.EventReasoningDelta), "hm, well")
	equal(t, "arguments", l.String(), `{"z": 9007199254740993, "a": "<b>"}`)
	live := slices.DeleteFunc(tr.events, func(e belay.Event) bool { return e.Seq == 0 })
	if stored := r.stored(); !reflect.DeepEqual(live, stored.events) {
		t.Errorf("the live events differ from the stored:\n%s\n%s", trace{events: live}.json(), stored.json())
	}
}

func TestEachRequestExtendsTheLastAcrossRestarts(t *testing.T) {
	r := newRig(t, tools(new(ledger).tool("pay")), calls("pay {\n\"n\":  1}", `pay {"cut`, `pay "text"`), replay.Say("one\xff"), calls(`pay`), done)
	r.restart(func(c *belay.Config) { c.Model = thinking(r.model) })
	r.succeeds(r.send("First"), "one\uFFFD")
	r.succeeds(r.restart(nil).send("Second"), "done")
	requests := r.model.Requests()
	for i, req := range requests[1:] {
		if before := requests[i].Messages; !reflect.DeepEqual(before, req.Messages[:len(before)]) {
			t.Errorf("request %d is no prefix of the next:\n%s\n%s", i, retell(requests[i]), retell(req))
		}
	}
	equal(t, "signed messages", signatures(r.lastRequest()), 3)
}

func TestAChangeOfSetupIsRecordedAndDropsThinking(t *testing.T) {
	for name, change := range map[string]func(*belay.Config){
		"instructions": func(c *belay.Config) { c.Instructions = "Be terse." },
		"tools":        func(c *belay.Config) { c.Tools = append(c.Tools, returning("new", belay.Result{})) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tools(new(ledger).tool("pay")), calls("pay"), fault(belay.AuthInvalid), done)
			r.restart(func(c *belay.Config) { c.Model = thinking(r.model) })
			r.fails(r.send("Go"), belay.AuthInvalid, "")
			equal(t, "signed before", signatures(r.lastRequest()), 1)

			tr := r.succeeds(r.restart(change).resume(), "done")
			equal(t, "changes", len(tr.of(belay.EventConfigured)), 1)
			equal(t, "signed after", signatures(r.lastRequest()), 0)
			equal(t, "instructions", r.lastRequest().Instructions, r.config.Instructions)
			equal(t, "tools", len(r.lastRequest().Tools), len(r.config.Tools)+1)
		})
	}
}

func TestCallIDsAreUniqueWhateverTheModelSends(t *testing.T) {
	var turn replay.Turn
	for i, id := range []string{"call_0", "call_0", "a/b", "\x1b[2J", "-rf"} {
		turn.ToolCalls = append(turn.ToolCalls, belay.ToolCall{ID: id, Name: "pay", Args: fmt.Appendf(nil, `{"n":%d}`, i)})
	}
	r := newRig(t, tools(new(ledger).tool("pay")), turn, turn, done)
	seen := map[string]bool{}
	for _, e := range r.succeeds(r.send("Go"), "done").of(belay.EventToolResult) {
		if seen[e.Call.ID] || !strings.HasPrefix(e.Call.ID, "call_") {
			t.Errorf("the id %q was let through", e.Call.ID)
		}
		seen[e.Call.ID] = true
	}
	equal(t, "the first id is kept", seen["call_0"], true)
}

func TestNeighboursThatOnlyReadRunTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l ledger
		start := time.Now()
		wait := func(name string, readOnly bool) *belay.Tool {
			tool := belay.NewTool(name, "", func(_ context.Context, in struct{ N int }) (string, error) {
				time.Sleep(time.Duration(in.N) * time.Second)
				l.note(fmt.Sprint(name, in.N, "@", time.Since(start)))
				return fmt.Sprint(name, in.N), nil
			})
			tool.ReadOnly = readOnly
			return tool
		}
		r := newRig(t, tools(wait("r", true), wait("w", false)), calls(`r {"N":3}`, `r {"N":1}`, `w {"N":2}`, `w {"N":1}`, `r {"N":5}`, `r {"N":4}`), done)
		tr := r.succeeds(r.send("Go"), "done")
		equal(t, "ends", l.String(), "r1@1s r3@3s w2@5s w1@6s r4@10s r5@11s")
		first := tr.of(belay.EventToolResult)[0]
		equal(t, "the first stored", fmt.Sprint(first.Result.Text, "@", first.Time.Sub(start)), "r1@1s")
		contains(t, retell(r.lastRequest()), "output r3\noutput r1\noutput w2\noutput w1\noutput r5\noutput r4\n")
	})
}

func TestEightReadAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tool := rawTool("r", func(context.Context, json.RawMessage) (belay.Result, error) {
			time.Sleep(time.Second)
			return belay.Result{}, nil
		})
		tool.ReadOnly = true
		for n, want := range map[int]time.Duration{8: time.Second, 9: 2 * time.Second, 17: 3 * time.Second} {
			r, start := newRig(t, tools(tool), calls(slices.Repeat([]string{"r"}, n)...), done), time.Now()
			r.succeeds(r.send("Go"), "done")
			equal(t, fmt.Sprint(n, " calls"), time.Since(start), want)
		}
	})
}

func TestTheRoundLimitAsksForAnAnswer(t *testing.T) {
	var l ledger
	last := calls(`pay {"n":3}`)
	last.Text = "half done"
	r := newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("pay")}, MaxRounds: 2}, calls(`pay {"n":1}`), calls(`pay {"n":2}`), last)
	tr := r.succeeds(r.send("Go"), "half done")
	equal(t, "limit", tr.outcome().RoundLimit, true)
	equal(t, "effects", l.String(), `{"n":1} {"n":2}`)
	for i, req := range r.model.Requests() {
		equal(t, "NoTools", req.NoTools, i == 2)
	}

	r = newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("pay")}, MaxRounds: 1}, calls("pay"), calls("pay"))
	equal(t, "limit", r.fails(r.send("Go"), belay.ToolLoopGuard, "round limit").outcome().RoundLimit, true)
}

func TestAFinalToolEndsTheTurn(t *testing.T) {
	submit := belay.NewTool("submit", "", func(_ context.Context, in struct{ N int }) (string, error) {
		if in.N < 0 {
			return "", errors.New("negative")
		}
		return fmt.Sprint(in.N), nil
	})
	submit.Final = true
	r := newRig(t, tools(submit), calls(`submit {"N":-1}`), calls(`submit {"N":7}`), done)
	r.succeeds(r.send("Go"), "7")
	equal(t, "requests", len(r.model.Requests()), 2)
	r.succeeds(r.send("And on"), "done")
}

// blocked returns a tool that waits for its context, and counts its calls.
func blocked(name string, started *atomic.Int32) *belay.Tool {
	return rawTool(name, func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		if started.Add(1) > 1 {
			return belay.Result{Text: "second time"}, nil
		}
		<-ctx.Done()
		return belay.Result{}, ctx.Err()
	})
}

func TestStoppingDuringAToolLeavesATurnThatGoesOn(t *testing.T) {
	stops := map[string]func(r *rig, cancel func()){
		"cancel":    func(_ *rig, cancel func()) { cancel() },
		"interrupt": func(r *rig, _ func()) { r.must(r.agent.Session("s").Interrupt(r.Context())) },
	}
	for name, stop := range stops {
		for _, repeatable := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", repeatable), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var started atomic.Int32
					var l ledger
					tool := blocked("wait", &started)
					tool.Repeatable = repeatable
					r := newRig(t, tools(tool, l.tool("pay")), calls("wait", "pay"), done)
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					time.AfterFunc(10*time.Second, func() { stop(r, cancel) })
					start := time.Now()
					tr := r.fails(collect(r.session.Send(ctx, belay.Text("Go"))), belay.ControlInterrupted, "")
					equal(t, "status", tr.outcome().Status, belay.RunInterrupted)
					equal(t, "a cancellation", errors.Is(tr.err, context.Canceled), true)
					equal(t, "prompt", time.Since(start) <= 10500*time.Millisecond, true)
					equal(t, "effects so far", l.String(), "")

					r.succeeds(r.resume(), "done")
					want := map[bool]string{false: "1 [interrupted ok]", true: "2 [ok ok]"}[repeatable]
					equal(t, "starts and codes", fmt.Sprint(started.Load(), " ", r.stored().codes()), want)
				})
			})
		}
	}
}

func TestLeavingTheIteratorAnywhereLeavesATurnThatGoesOn(t *testing.T) {
	for leaveAt := 0; ; leaveAt++ {
		var l ledger
		look := returning("look", belay.Result{Text: "seen"})
		look.ReadOnly = true
		r := newRig(t, tools(l.tool("pay"), look), calls("look", `look {"n":2}`, `pay {"n":1}`, `pay {"n":2}`), replay.Say("all is done"))
		seen := 0
		for _, err := range r.session.Send(t.Context(), belay.Text("Go")) {
			r.must(err)
			if seen++; seen > leaveAt {
				break
			}
		}
		if seen <= leaveAt {
			return
		}
		r.succeeds(r.resume(), "all is done")
		for _, e := range r.stored().of(belay.EventToolResult) {
			if e.Result.Code != belay.CodeOK && e.Call.Name != "pay" {
				t.Errorf("leaving at %d: %s is %s", leaveAt, e.Call.ID, e.Result.Code)
			}
		}
		if effects := l.String(); strings.Count(effects, "1") > 1 || strings.Count(effects, "2") > 1 {
			t.Errorf("leaving at %d had the effects %s", leaveAt, effects)
		}
	}
}

func TestTextStreamsBeforeTheReplyEndsAndLeavingStopsTheModel(t *testing.T) {
	stopped := false
	r := newRig(t, belay.Config{Model: &modelFunc{generate: func(ctx context.Context, _ *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
		emit(belay.Delta{Text: "so far"})
		<-ctx.Done()
		stopped = true
		return nil, ctx.Err()
	}}})
	for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
		r.must(err)
		if e.Type == belay.EventTextDelta {
			break
		}
	}
	equal(t, "stopped", stopped, true)
	equal(t, "status", r.stored().outcome().Status, belay.RunInterrupted)
	lacks(t, r.stored().json(), "so far")
}

func TestAConsumersPanicReleasesTheSession(t *testing.T) {
	var started atomic.Int32
	wait := blocked("wait", &started)
	wait.ReadOnly = true
	r := newRig(t, tools(wait), calls("wait", "missing"), done)
	func() {
		defer func() { equal(t, "panic", recover(), any("mine")) }()
		for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
			r.must(err)
			if e.Type == belay.EventToolResult {
				panic("mine")
			}
		}
	}()
	started.Store(1)
	r.succeeds(r.resume(), "done")
}

func TestASecondSenderIsToldThatTheSessionIsBusy(t *testing.T) {
	r := newRig(t, belay.Config{}, replay.Say("one"), replay.Say("two"))
	for e, err := range r.session.Send(t.Context(), belay.Text("First")) {
		r.must(err)
		if e.Type == belay.EventRunStarted {
			_, sendErr := r.session.Run(t.Context(), belay.Text("Too soon"))
			for _, err := range []error{sendErr, r.resume().err, r.session.Reset(t.Context()), r.session.Delete(t.Context())} {
				equal(t, "busy", errors.Is(err, belay.ErrBusy), true)
			}
		}
		if e.Type == belay.EventRunFinished {
			r.succeeds(r.send("Second"), "two")
		}
	}
	lacks(t, r.stored().json(), "Too soon")
}

// flakyStore lets a test stand between a driver and its appends.
type flakyStore struct {
	belay.Store
	append func(commit func() (int64, error), batch belay.Batch) (int64, error)
}

func (s flakyStore) Append(ctx context.Context, key belay.SessionKey, batch belay.Batch) (int64, error) {
	return s.append(func() (int64, error) { return s.Store.Append(ctx, key, batch) }, batch)
}

func TestACommitInDoubtIsLookedUp(t *testing.T) {
	var l ledger
	store := flakyStore{belay.NewMemoryStore(), func(commit func() (int64, error), _ belay.Batch) (int64, error) {
		_, _ = commit()
		return 0, errors.New("the connection broke before the answer came")
	}}
	r := newRig(t, belay.Config{Store: store, Tools: []*belay.Tool{l.tool("pay")}}, calls(`pay {"n":1}`), done)
	tr := r.succeeds(r.send("Go"), "done")
	equal(t, "effects", l.String(), `{"n":1}`)
	equal(t, "events", len(r.stored().events), len(tr.events)-len(tr.of(belay.EventTextDelta)))
}

func TestNoToolRunsUnlessItsIntentIsStored(t *testing.T) {
	var l ledger
	var full atomic.Bool
	store := flakyStore{belay.NewMemoryStore(), func(commit func() (int64, error), b belay.Batch) (int64, error) {
		if slices.ContainsFunc(b.Records, func(r belay.Record) bool { return r.Type == belay.EventToolStarted }) && l.String() == "" && !full.Swap(true) {
			return 0, errors.New("the disk is full")
		}
		return commit()
	}}
	r := newRig(t, belay.Config{Store: store, Tools: []*belay.Tool{l.tool("pay")}}, calls(`pay {"n":1}`), done)
	r.fails(r.send("Go"), belay.RuntimeUnknown, "the disk is full")
	equal(t, "effects", l.String(), "")
	r.succeeds(r.resume(), "done")
	equal(t, "effects", l.String(), `{"n":1}`)
}

func TestADriverThatWasTakenOverDoesNothingMore(t *testing.T) {
	var l ledger
	store := belay.NewMemoryStore()
	freeze := rawTool("freeze", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		claim, err := store.Claim(ctx, belay.SessionKey{ID: "s"}, true)
		claim.Release()
		return belay.Result{}, err
	})
	r := newRig(t, belay.Config{Store: store, Tools: []*belay.Tool{freeze, l.tool("pay")}}, calls("freeze", "pay"), done)
	tr := r.fails(r.send("Go"), belay.RuntimeUnknown, "taken over")
	equal(t, "fenced", errors.Is(tr.err, belay.ErrFenced), true)
	equal(t, "effects", l.String(), "")
	equal(t, "codes", r.succeeds(r.resume(), "done").codes(), []belay.Code{belay.CodeInterrupted, belay.CodeOK})
}

func TestToolsSeeTheTurnsCallerAndOneKeyWhoeverResumes(t *testing.T) {
	var seen []belay.Call
	ctx, cancel := context.WithCancel(t.Context())
	tool := rawTool("t", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		seen = append(seen, belay.CallFrom(ctx))
		cancel()
		return belay.Result{}, ctx.Err()
	})
	tool.Repeatable = true
	r := newRig(t, tools(tool), calls("t", "t"), done)
	caller := belay.Caller{Tenant: "acme", User: "u1", Role: "clerk", Metadata: map[string]string{"desk": "4"}}
	r.fails(collect(r.session.As(caller).Send(ctx, belay.Text("Go"))), belay.ControlInterrupted, "")
	equal(t, "another tenant", errors.Is(r.resume().err, belay.ErrNotFound), true)

	r.session = r.session.As(belay.Caller{Tenant: "acme", User: "admin"})
	r.succeeds(r.resume(), "done")
	for _, call := range seen {
		equal(t, "caller", call.Caller, caller)
	}
	if len(seen) != 3 || seen[0].IdempotencyKey != seen[1].IdempotencyKey || seen[1].IdempotencyKey == seen[2].IdempotencyKey {
		t.Errorf("want one key for both runs of the first call, and another for the second: %+v", seen)
	}
}

func TestAHostsCallPassesTheGateAndNoModelSeesIt(t *testing.T) {
	var l ledger
	r := newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("pay")}, Policy: askFor("pay")}, done)
	call := func(name string) iter.Seq2[belay.Event, error] {
		return r.session.CallTool(t.Context(), name, json.RawMessage(`{"n": 1}`))
	}
	equal(t, "an unknown tool", collect(call("missing")).codes(), []belay.Code{belay.CodeUnknownTool})
	r.approve(r.waits(collect(call("pay")), 1)[0])
	r.succeeds(r.restart(func(c *belay.Config) { c.Model = nil }).resume(), `did {"n":1}`)
	r.succeeds(r.restart(func(c *belay.Config) { c.Model = r.model }).send("Hello"), "done")
	equal(t, "request", retell(r.lastRequest()), "user: Hello\n")
}

func TestAToolsOwnEventsArriveLiveAndForgeNothing(t *testing.T) {
	heard := make(chan struct{})
	var kept context.Context
	type progress struct {
		Step   int    `json:"step"`
		Type   string `json:"type"`
		CallID string `json:"call_id"`
	}
	tool := rawTool("build", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		if kept = ctx; belay.CallFrom(ctx).Emit(belay.EventRunFinished, progress{}) == nil || belay.CallFrom(ctx).Emit("build.step", 5) == nil {
			t.Error("an event of Belay's type, or with no object, was stored")
		}
		err := belay.CallFrom(ctx).Emit("build.step", progress{1, "run_finished", "other"})
		<-heard
		return belay.Result{}, err
	})
	r := newRig(t, tools(tool), calls("build"), done)
	for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
		if r.must(err); e.Type == "build.step" {
			equal(t, "body", string(e.Data), `{"call_id":"call_1_1","step":1}`)
			close(heard)
		}
	}
	if belay.CallFrom(kept).Emit("build.step", progress{}) == nil {
		t.Error("a call that had ended could still write to the log")
	}
}
