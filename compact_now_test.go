package belay_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func TestCompactSummarisesNowAndDurably(t *testing.T) {
	page := returning("read", belay.Result{Text: strings.Repeat("A LONG PAGE ", 500)})
	r := newRig(t, tools(page), calls("read"), replay.Say("one"), calls("read"), replay.Say("two"),
		fault(belay.ProviderTemporary), replay.Say("THE SUMMARY"), done)
	if err := r.session.Compact(t.Context()); !errors.Is(err, belay.ErrNotFound) {
		t.Errorf("a session that is not there: %v", err)
	}
	r.succeeds(r.send("first"), "one")
	r.succeeds(r.send("second"), "two")

	r.must(r.session.Compact(t.Context()))
	contains(t, retell(r.lastRequest()), "first", "second", "A LONG PAGE")
	r.must(r.session.Compact(t.Context())) // which finds nothing to do
	equal(t, "summaries", len(r.stored().of(belay.EventCompacted)), 1)
	equal(t, "runs", len(r.stored().of(belay.EventRunStarted)), 2)

	r.restart(nil).succeeds(r.resume(), "two")
	r.succeeds(r.send("third"), "done")
	sent := retell(r.lastRequest())
	contains(t, sent, "user: second\n", "THE SUMMARY\nassistant: two\nuser: third\n")
	lacks(t, sent, "A LONG PAGE")
	contains(t, sent, "<user_message>\nfirst\n</user_message>")
}

func TestCompactTakesSeveralRequestsForASmallerWindow(t *testing.T) {
	m := &cramped{window: 1 << 20, bytesPerToken: 4, rounds: 20}
	r := crampedRig(t, m, 2000)
	r.succeeds(r.send("THE TASK"), "done")
	m.window, m.stated = 4000, 4000
	r.must(r.session.Compact(t.Context()))
	if m.summaries < 2 || m.overflows != 1 {
		t.Errorf("%d summaries after %d overflows", m.summaries, m.overflows)
	}
	r.succeeds(r.send("THE TASK again"), "done")
	lacks(t, retell(m.last), "output page")
}

func TestAFailedCompactLosesNothing(t *testing.T) {
	r := newRig(t, tools(returning("read", belay.Result{Text: "PAGE"})), calls("read"), fault(belay.AuthInvalid), fault(belay.AuthInvalid), done)
	r.fails(r.send("go"), belay.AuthInvalid, "")
	if failure, ok := errors.AsType[*belay.Error](r.session.Compact(t.Context())); !ok || failure.Code != belay.AuthInvalid {
		t.Errorf("got %v", failure)
	}
	r.succeeds(r.resume(), "done")
	contains(t, retell(r.lastRequest()), "output PAGE")
}

func TestCompactLeavesAnUnfinishedTurnToResume(t *testing.T) {
	var l ledger
	r := newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("pay")}, Policy: askFor("pay")}, calls("pay"), replay.Say("THE SUMMARY"), done)
	waiting := r.send("go").outcome().Waiting
	if err := r.session.Compact(t.Context()); !errors.Is(err, belay.ErrWaiting) {
		t.Fatalf("with a call that waits: %v", err)
	}
	r.must(r.session.Settle(t.Context(), belay.Decision{CallID: waiting[0].CallID}))
	r.must(r.session.Compact(t.Context()))
	contains(t, retell(r.lastRequest()), "This call was denied")
	r.succeeds(r.resume(), "done")
	contains(t, retell(r.lastRequest()), "user: go\n", "THE SUMMARY")
	equal(t, "effects", l.String(), "")
}

func TestCompactAfterAFailedRunIsRetriedAndTraced(t *testing.T) {
	var traced []belay.EventType
	config := tools(returning("read", belay.Result{Text: "a page"}))
	config.MaxAttempts = 2
	config.Trace = func(ctx context.Context, e belay.Event) context.Context {
		traced = append(traced, e.Type)
		return ctx
	}
	down := fault(belay.ProviderTemporary)
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, config, calls("read"), down, down, down, replay.Say("THE SUMMARY"))
		r.fails(r.send("first"), belay.ProviderTemporary, "")
		traced = nil
		r.must(r.session.Compact(t.Context()))
	})
	equal(t, "the trace", traced, []belay.EventType{
		belay.EventRunStarted, belay.EventModelStarted, belay.EventAttemptFailed, belay.EventModelStarted, belay.EventCompacted, belay.EventRunFinished,
	})
}

func TestACutSummaryNeverReplacesTheHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cut := replay.Turn{Text: "So far the agent has rea", Cut: true}
		r := newRig(t, tools(returning("read", belay.Result{Text: strings.Repeat("A PAGE ", 900)})), calls("read"), done, cut, replay.Say("THE SUMMARY"))
		r.succeeds(r.send("Read"), "done")
		r.must(r.session.Compact(t.Context()))
		equal(t, "summaries", r.stored().joined(belay.EventCompacted), "THE SUMMARY")
		requests := r.model.Requests()
		if requests[2].Instructions == requests[3].Instructions {
			t.Errorf("the retry asked for as much again: %s", requests[3].Instructions)
		}
	})
}

func TestTheUsersMessagesOutliveCompactions(t *testing.T) {
	m := &modelFunc{info: belay.ModelInfo{Name: "m", ContextWindow: 8000}}
	var last *belay.Request
	m.generate = func(_ context.Context, req *belay.Request, _ func(belay.Delta)) (*belay.Reply, error) {
		last = req
		return &belay.Reply{Message: belay.Message{Text: "ok"}}, nil
	}
	for name, config := range map[string]belay.Config{"summarised": {Model: m}, "left out": {Model: m, MaxMessages: 4}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, config)
			r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: "THE TASK: never touch main", Language: "French"})), "ok")
			for i := range 40 {
				r.succeeds(r.send(fmt.Sprintf("rule %d: %s", i, strings.Repeat("x", 200))), "ok")
				if config.MaxMessages == 0 && i%7 == 0 {
					r.must(r.session.Compact(t.Context()))
				}
			}
			r.restart(nil).succeeds(r.send("go on"), "ok")
			sent := retell(last)
			contains(t, sent, "THE TASK: never touch main", "rule 25: ", "rule 34: ", "rule 39: ")
			equal(t, "copies of a rule", strings.Count(sent, "rule 30: "), 1)
			lacks(t, sent, "rule 1: ") // beyond an eighth of the window
			lacks(t, sent, "French")
		})
	}
}
