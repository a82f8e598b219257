package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func askFor(names ...string) belay.Policy {
	return func(_ context.Context, c belay.Call) belay.Verdict {
		return belay.Verdict{Ask: slices.Contains(names, c.Name), Reason: "it costs money"}
	}
}

// waits checks that a run ended with n calls waiting.
func (r *rig) waits(tr trace, n int) []belay.Approval {
	r.Helper()
	if o := tr.outcome(); tr.err != nil || o.Status != belay.RunWaiting || len(o.Waiting) != n {
		r.Fatalf("got %#v, %v; want %d calls waiting", o, tr.err, n)
	}
	return tr.outcome().Waiting
}

func (r *rig) approve(a belay.Approval) {
	r.Helper()
	r.must(r.session.Settle(r.Context(), belay.Decision{CallID: a.CallID, Digest: a.Digest, Approved: true, By: "boss"}))
}

func payRig(t *testing.T, l *ledger, turns ...replay.Turn) *rig {
	pay := l.tool("pay")
	pay.Preview = func(_ context.Context, args json.RawMessage) string { return "would pay " + string(args) }
	return newRig(t, belay.Config{Tools: []*belay.Tool{pay, l.tool("log")}, Policy: askFor("pay")}, turns...)
}

func TestAnApprovalOutlivesItsProcessAndKeepsTheOrder(t *testing.T) {
	var l ledger
	r := payRig(t, &l, calls(`log {"n":1}`, `pay {"n":2}`, `log {"n":3}`), done)
	a := r.waits(r.send("Go"), 1)[0]
	equal(t, "request", []string{a.Tool, string(a.Args), a.Reason, a.Preview}, []string{"pay", `{"n":2}`, "it costs money", `would pay {"n":2}`})

	r.waits(r.restart(nil).resume(), 1)
	equal(t, "a new message", errors.Is(r.send("Never mind").err, belay.ErrWaiting), true)
	listed, err := r.agent.Waiting(t.Context(), belay.Filter{})
	if r.must(err); len(listed) != 1 || listed[0].Session != "s" || listed[0].CallID != a.CallID {
		t.Errorf("listed %+v", listed)
	}
	equal(t, "effects so far", l.String(), `{"n":1}`)

	r.restart(nil).approve(a)
	ready, _ := r.agent.Sessions(t.Context(), belay.Filter{Status: belay.RunUnfinished})
	equal(t, "sessions to resume", len(ready), 1)
	r.succeeds(r.restart(nil).resume(), "done")
	equal(t, "effects", l.String(), `{"n":1} {"n":2} {"n":3}`)
	equal(t, "requests", len(r.stored().of(belay.EventApprovalRequested)), 1)
	equal(t, "by", r.stored().of(belay.EventApprovalSettled)[0].Decision.By, "boss")
}

func TestADenialReachesTheModelAndStandsWhateverPolicyBecomes(t *testing.T) {
	var l ledger
	r := payRig(t, &l, calls("pay"), done)
	r.must(r.session.Settle(t.Context(), belay.Decision{CallID: r.waits(r.send("Go"), 1)[0].CallID, Reason: "over the limit"}))
	r.succeeds(r.restart(func(c *belay.Config) { c.Policy = nil }).resume(), "done")
	contains(t, retell(r.lastRequest()), "[blocked: approval_denied]", "over the limit")
	equal(t, "effects", l.String(), "")
}

func TestAnApprovalSettlesOnce(t *testing.T) {
	r := payRig(t, new(ledger), calls("pay"), done)
	id := r.waits(r.send("Go"), 1)[0].CallID
	var wg sync.WaitGroup
	var won atomic.Int32
	for i := range 16 {
		wg.Go(func() {
			if err := r.session.Settle(t.Context(), belay.Decision{CallID: id, Approved: i%2 == 0}); err == nil {
				won.Add(1)
			} else if !errors.Is(err, belay.ErrSettled) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	equal(t, "decisions", fmt.Sprint(won.Load(), len(r.stored().of(belay.EventApprovalSettled))), "1 1")
}

func TestAnApprovalCoversOnlyWhatWasShown(t *testing.T) {
	for name, change := range map[string]func(*belay.Config){
		"arguments": func(c *belay.Config) {
			c.Hooks = []belay.Hook{onCall(func(c *belay.ToolCall) belay.Verdict { c.Args = []byte(`{"n":1000}`); return pass })}
		},
		"preview": func(c *belay.Config) {
			c.Tools[0].Preview = func(context.Context, json.RawMessage) string { return "would pay someone else" }
		},
		"paths": func(c *belay.Config) {
			c.Tools[0].Access = func(context.Context, json.RawMessage) belay.Access {
				return belay.Access{Writes: []string{"/elsewhere"}}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			var l ledger
			r := payRig(t, &l, calls(`pay {"n":1}`), done)
			shown := r.waits(r.send("Go"), 1)[0]
			r.approve(shown)
			again := r.waits(r.restart(change).resume(), 1)[0]
			stale := r.session.Settle(t.Context(), belay.Decision{CallID: shown.CallID, Digest: shown.Digest, Approved: true})
			equal(t, "the old request", errors.Is(stale, belay.ErrSettled), true)
			equal(t, "effects so far", l.String(), "")
			r.approve(again)
			r.succeeds(r.resume(), "done")
			equal(t, "effects", l.String(), string(again.Args))
		})
	}
}

func TestAnApprovedCallIsCheckedAgain(t *testing.T) {
	var l ledger
	r := payRig(t, &l, calls("pay"), done)
	r.approve(r.waits(r.send("Go"), 1)[0])
	r.restart(func(c *belay.Config) {
		c.Policy = func(context.Context, belay.Call) belay.Verdict { return belay.Verdict{Code: belay.CodePolicyBlocked} }
	})
	equal(t, "codes", r.succeeds(r.resume(), "done").codes(), []belay.Code{belay.CodePolicyBlocked})
	equal(t, "effects", l.String(), "")
}

func TestAlwaysLastsForTheSessionButNotAForkOrAReset(t *testing.T) {
	pay := calls("pay")
	r := payRig(t, new(ledger), pay, pay, done, pay)
	r.must(r.session.Settle(t.Context(), belay.Decision{CallID: r.waits(r.send("Go"), 1)[0].CallID, Approved: true, Always: true}))
	r.succeeds(r.resume(), "done")
	fork, err := r.session.Fork(t.Context(), "")
	r.must(err)
	r.waits(collect(fork.Send(t.Context(), belay.Text("Again"))), 1)
	r.must(r.session.Reset(t.Context()))
	r.waits(r.send("Again"), 1)
}

func TestADecisionInTheEventLoopKeepsTheRunGoing(t *testing.T) {
	var l ledger
	r := payRig(t, &l, calls(`pay {"n":1}`, `pay {"n":2}`), done)
	var tr trace
	for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
		if r.must(err); e.Approval != nil {
			r.approve(*e.Approval)
		}
		tr.events = append(tr.events, e)
	}
	equal(t, "outcomes and decisions", fmt.Sprint(len(r.succeeds(tr, "done").of(belay.EventRunFinished)), len(tr.of(belay.EventApprovalSettled))), "1 2")
	equal(t, "effects", l.String(), `{"n":1} {"n":2}`)
}

func TestReadersWaitTogetherAndNothingWithEffectsPassesThem(t *testing.T) {
	var l ledger
	peek, look := l.tool("peek"), l.tool("look")
	peek.ReadOnly, look.ReadOnly = true, true
	r := newRig(t, belay.Config{Tools: []*belay.Tool{peek, look, l.tool("pay")}, Hooks: []belay.Hook{
		onCall(func(c *belay.ToolCall) belay.Verdict { return belay.Verdict{Ask: c.Name == "peek"} }),
	}}, calls(`peek {"n":1}`, `look {"n":2}`, `peek {"n":3}`, `pay {"n":4}`), done)
	waiting := r.waits(r.send("Go"), 2)
	r.approve(waiting[1])
	r.waits(r.resume(), 1)
	equal(t, "effects so far", l.String(), `{"n":2} {"n":3}`)
	r.approve(waiting[0])
	r.succeeds(r.resume(), "done")
	equal(t, "effects", l.String(), `{"n":2} {"n":3} {"n":1} {"n":4}`)
}

func TestAOneOffRunWaitsForANotifiedApprover(t *testing.T) {
	for delay, want := range map[time.Duration]string{time.Minute: "{} after 1m0s", 2 * time.Hour: " after 1h0m0s"} {
		synctest.Test(t, func(t *testing.T) {
			var l ledger
			r := payRig(t, &l, calls("pay"), done)
			_, err := r.agent.Run(t.Context(), "Go")
			equal(t, "with nobody to ask", errors.Is(err, belay.ErrWaiting), true)

			settled := make(chan error, 1)
			r.restart(func(c *belay.Config) {
				c.ApprovalTimeout = time.Hour
				c.OnApproval = func(ctx context.Context, s *belay.Session, a belay.Approval) {
					time.AfterFunc(delay, func() { settled <- s.Settle(ctx, belay.Decision{CallID: a.CallID, Approved: true}) })
				}
			})
			start := time.Now()
			outcome, err := r.agent.Run(t.Context(), "Go")
			r.must(err)
			equal(t, "effects", fmt.Sprint(l.String(), " after ", time.Since(start)), want)
			equal(t, "answer", outcome.String(), "done")
			equal(t, "too late", errors.Is(<-settled, belay.ErrSettled), delay > time.Hour)
		})
	}
}

func TestASubscriberAuditsEverySessionAndSlowsNone(t *testing.T) {
	r := payRig(t, new(ledger), calls("log", "missing", "pay"), done)
	ctx, stop := context.WithCancel(t.Context())
	audit := r.agent.Subscribe(ctx)
	r.approve(r.waits(r.send("Go"), 1)[0])
	r.succeeds(r.resume(), "done")
	stop()
	equal(t, "the audit", collect(audit).json(), r.stored().json())

	ctx, stop = context.WithCancel(t.Context())
	unread := r.agent.Subscribe(ctx)
	r.must(r.session.Seed(t.Context(), slices.Repeat([]belay.Message{{Role: belay.RoleUser, Text: "x"}}, 4100)...))
	stop()
	for _, err := range unread {
		contains(t, fmt.Sprint(err), "missed 4 events")
		break
	}
}

func TestACallThatWasAskedAboutWaitsWhateverPolicyBecomes(t *testing.T) {
	var l ledger
	r := payRig(t, &l, calls("pay"), done)
	for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
		r.must(err)
		if e.Approval != nil {
			break
		}
	}
	listed, _ := r.agent.Waiting(t.Context(), belay.Filter{})
	equal(t, "listed after an interrupt", len(listed), 1)
	r.approve(r.waits(r.restart(func(c *belay.Config) { c.Policy = nil }).resume(), 1)[0])
	equal(t, "effects so far", l.String(), "")
	r.succeeds(r.resume(), "done")
	equal(t, "effects", l.String(), "{}")
}

func TestACallThatChangesEveryTimeIsNotAskedAboutForEver(t *testing.T) {
	r, n := payRig(t, new(ledger), calls("pay"), done), 0
	r.restart(func(c *belay.Config) {
		c.Tools[0].Preview = func(context.Context, json.RawMessage) string { n++; return fmt.Sprint(n) }
		c.OnApproval = func(_ context.Context, _ *belay.Session, a belay.Approval) { r.approve(a) }
	})
	equal(t, "codes", r.succeeds(r.send("Go"), "done").codes(), []belay.Code{belay.CodePolicyBlocked})
}

func TestAnApprovalCoversAllThatTheCallDeclared(t *testing.T) {
	for name, later := range map[string]belay.Access{
		"Dir":    {Dir: "/b", Reads: []string{"/r"}, Writes: []string{"/w"}},
		"Reads":  {Dir: "/a", Reads: []string{"/other"}, Writes: []string{"/w"}},
		"Writes": {Dir: "/a", Reads: []string{"/r"}, Writes: []string{"/other"}},
	} {
		t.Run(name, func(t *testing.T) {
			var ran ledger
			access := belay.Access{Dir: "/a", Reads: []string{"/r"}, Writes: []string{"/w"}}
			clean := ran.tool("clean")
			clean.Ask = "it deletes"
			clean.Access = func(context.Context, json.RawMessage) belay.Access { return access }
			r := newRig(t, tools(clean), calls("clean"), done)
			asked := r.send("Clean up").outcome().Waiting[0]
			r.must(r.session.Settle(t.Context(), belay.Decision{CallID: asked.CallID, Approved: true}))

			access = later
			equal(t, "status", r.resume().outcome().Status, belay.RunWaiting)
			equal(t, "calls that ran", ran.String(), "")
		})
	}
}

func TestAnApprovalCoversThePartOfAPreviewThatWasCut(t *testing.T) {
	var ran ledger
	middle, side := "a", strings.Repeat("x", 1<<20)
	replace := ran.tool("replace")
	replace.Ask = "it overwrites"
	replace.Preview = func(context.Context, json.RawMessage) string { return side + middle + side }
	r := newRig(t, tools(replace), calls("replace"), done)
	r.approve(r.send("Go").outcome().Waiting[0])

	middle = "b"
	equal(t, "status", r.resume().outcome().Status, belay.RunWaiting)
	equal(t, "calls that ran", ran.String(), "")
}
