package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// delegate returns a tool that has an agent do the work in a child session.
func delegate(agent *belay.Agent) *belay.Tool {
	tool := rawTool("delegate", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		outcome, err := agent.Child(ctx, "").Run(ctx, belay.Text("Do it."))
		return belay.Result{Text: outcome.Text}, err
	})
	tool.Repeatable = true
	return tool
}

func costing(tokens int, turn replay.Turn) replay.Turn {
	turn.Usage.InputTokens = tokens
	return turn
}

func TestAChildThatWaitsMakesItsParentsWait(t *testing.T) {
	var l ledger
	grandchild := payRig(t, &l, costing(1, calls(`log {"n":1}`, `pay {"n":2}`)), costing(10, replay.Say("paid")))
	child := newRig(t, tools(delegate(grandchild.agent)), costing(100, calls("delegate")), replay.Say("it is paid"))
	r := newRig(t, tools(delegate(child.agent), l.tool("log")), costing(1000, calls("delegate", `log {"n":3}`)), done)
	r.session = r.session.As(belay.Caller{Tenant: "acme", User: "u"})

	a := r.waits(r.send("Go"), 1)[0]
	equal(t, "request", fmt.Sprint(strings.HasPrefix(a.CallID, "call_1_1/"), strings.HasSuffix(a.CallID, "/call_1_2"), " ", a.Tool), "true true pay")
	r.waits(r.resume(), 1)
	listed, _ := r.agent.Waiting(t.Context(), belay.Filter{Tenant: "acme"})
	equal(t, "listed", len(listed), 1)
	r.approve(a)
	tr := r.succeeds(r.resume(), "done")
	equal(t, "effects", l.String(), `{"n":1} {"n":2} {"n":3}`)
	equal(t, "the grandchild's requests", len(grandchild.model.Requests()), 2)
	equal(t, "usage", tr.outcome().Usage.InputTokens, 1111)

	all, _ := r.agent.Sessions(t.Context(), belay.Filter{Tenant: "acme", User: "u"})
	equal(t, "sessions", len(all), 3)
	r.must(r.session.Delete(t.Context()))
	all, _ = r.agent.Sessions(t.Context(), belay.Filter{AllTenants: true})
	equal(t, "sessions after the delete", len(all), 0)
}

func TestAChildSpendsItsParentsBudget(t *testing.T) {
	var l ledger
	child := newRig(t, tools(l.tool("log")), costing(60, calls(`log {"n":1}`)), costing(60, calls(`log {"n":2}`)), done)
	r := newRig(t, belay.Config{Tools: []*belay.Tool{delegate(child.agent)}, Budget: belay.Budget{Tokens: 100}}, calls("delegate"), done)
	r.fails(r.send("Go"), belay.BudgetExceeded, "120 tokens of 100")
	equal(t, "the child's requests", len(child.model.Requests()), 2)
}

func TestAnotherSessionsWaitIsNoReasonToPark(t *testing.T) {
	stranger := payRig(t, new(ledger), calls("pay"))
	r := newRig(t, tools(rawTool("t", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		_, err := stranger.agent.Run(ctx, "Pay.")
		return belay.Result{}, err
	})), calls("t"), done)
	equal(t, "codes", r.succeeds(r.send("Go"), "done").codes(), []belay.Code{belay.CodeToolError})
	if _, err := r.agent.Child(t.Context(), "").Run(t.Context(), belay.Text("Go")); err == nil || errors.Is(err, belay.ErrWaiting) {
		t.Errorf("a child outside any call: got %v", err)
	}
}

func TestSeveralChildrenOfOneCallWaitAndRepeatNothing(t *testing.T) {
	var l ledger
	worker := payRig(t, &l)
	var got []string
	batch := rawTool("batch", func(ctx context.Context, _ json.RawMessage) (_ belay.Result, err error) {
		got = nil
		for _, name := range []string{"a", "b"} {
			child := worker.agent.Child(ctx, name)
			for _, tool := range []string{"log", "pay"} {
				events := collect(child.CallTool(ctx, tool, fmt.Appendf(nil, `{"%s":%q}`, tool, name)))
				got = append(got, fmt.Sprint(events.codes()))
				_, waits := belay.Finish(func(yield func(belay.Event, error) bool) { yield(events.events[len(events.events)-1], events.err) })
				err = errors.Join(err, waits)
			}
		}
		return belay.Result{}, err
	})
	batch.Repeatable = true
	r := newRig(t, tools(batch), calls("batch"), done)
	r.approve(r.waits(r.send("Go"), 2)[1])
	r.approve(r.waits(r.resume(), 1)[0])
	r.succeeds(r.resume(), "done")
	equal(t, "effects", l.String(), `{"log":"a"} {"log":"b"} {"pay":"b"} {"pay":"a"}`)
	equal(t, "the results that the last pass saw", got, []string{"[ok]", "[ok]", "[ok]", "[ok]"})
}

func TestOnlyARepeatableToolCanWaitForItsChild(t *testing.T) {
	tool := delegate(payRig(t, new(ledger), calls("pay")).agent)
	tool.Repeatable = false
	r := newRig(t, tools(tool), calls("delegate"), done)
	contains(t, r.succeeds(r.send("Go"), "done").results()[0].Text, "only a Repeatable tool")
}

func TestAChildsApprovalAndAgeAreItsOwn(t *testing.T) {
	var l ledger
	child := payRig(t, &l, calls("pay"), replay.Say("paid"))
	r := newRig(t, belay.Config{Tools: []*belay.Tool{delegate(child.agent), l.tool("pay")}, Policy: askFor("pay")}, calls("delegate", "pay"))
	r.must(r.session.Settle(t.Context(), belay.Decision{CallID: r.waits(r.send("Go"), 1)[0].CallID, Approved: true, Always: true}))
	equal(t, "the parent's own call still asks", r.waits(r.resume(), 1)[0].CallID, "call_1_2")

	deleted, err := r.agent.DeleteSessions(t.Context(), belay.Filter{Status: belay.RunSuccess})
	equal(t, "deleted without its parent", fmt.Sprint(len(deleted), err), "0 <nil>")
}

func TestANameWithASlashIsTheSessions(t *testing.T) {
	for name, want := range map[string]int{"x": 2, "/x": 1} {
		child, ids := newRig(t, tools()), map[string]bool{}
		r := newRig(t, tools(rawTool("ask", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
			ids[child.agent.Child(ctx, name).ID()] = true
			return belay.Result{}, nil
		})), calls("ask", "ask"), done)
		r.send("Go")
		equal(t, "children named "+name, len(ids), want)
	}
}

func TestAChildsFailureInACallOfTheProgramsCanBeResumed(t *testing.T) {
	var l ledger
	child := newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("log")}, MaxAttempts: 1}, calls("log"), fault(belay.ProviderUnavailable), replay.Say("written"))
	r := newRig(t, tools(delegate(child.agent)))
	r.fails(collect(r.session.CallTool(t.Context(), "delegate", nil)), belay.ProviderUnavailable, "")
	r.succeeds(r.restart(nil).resume(), "written")
	equal(t, "effects", l.String(), "{}")
}

func TestOnlyAChildIsAChild(t *testing.T) {
	other := newRig(t, belay.Config{}, costing(500, done), costing(500, done))
	var detached context.Context
	var child *belay.Session
	start := rawTool("start", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		detached, child = context.WithoutCancel(ctx), other.agent.Child(ctx, "")
		_, err := other.agent.Run(ctx, "During the call")
		return belay.Result{}, err
	})
	r := newRig(t, belay.Config{Tools: []*belay.Tool{start}, Budget: belay.Budget{Tokens: 100}}, costing(1, calls("start")), costing(200, done))
	equal(t, "the parent's usage", r.succeeds(r.send("Go"), "done").outcome().Usage.InputTokens, 201)

	// The parent has finished, and is over its budget.
	_, err := other.agent.Run(detached, "After the run")
	r.must(err)
	_, err = child.Run(detached, belay.Text("After the run"))
	r.must(err)
}

func TestALaterCallGoesOnWithTheSessionsChild(t *testing.T) {
	child := newRig(t, belay.Config{}, replay.Say("1"), replay.Say("2"), replay.Say("3"), replay.Say("4"))
	ask := rawTool("ask", func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
		first, err := child.agent.Child(ctx, "/expert").Run(ctx, belay.Text("Hello"))
		second, again := child.agent.Child(ctx, "/expert").Run(ctx, belay.Text(string(args)))
		return belay.Result{Text: first.Text + second.Text}, errors.Join(err, again)
	})
	r := newRig(t, tools(ask), calls(`ask {"q":1}`), calls(`ask {"q":2}`), done)
	results := r.succeeds(r.send("Go"), "done").results()
	equal(t, "answers", results[0].Text+results[1].Text, "1234")
	contains(t, retell(child.lastRequest()), `{"q":1}`, `{"q":2}`)
}

func TestAChildsFailureCountsWhenItIsOnlyQuoted(t *testing.T) {
	child := newRig(t, belay.Config{MaxAttempts: 1}, fault(belay.ProviderUnavailable), done).agent
	workflow := rawTool("workflow", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		outcome, err := child.Child(ctx, "step").Run(ctx, belay.Text("Go"))
		if err != nil {
			return belay.Result{}, errors.New("the first step: " + err.Error())
		}
		return belay.Result{Text: outcome.Text}, nil
	})
	workflow.Repeatable = true
	r := newRig(t, tools(workflow))
	r.fails(collect(r.session.CallTool(t.Context(), "workflow", json.RawMessage("{}"))), belay.ProviderUnavailable, "")
	r.succeeds(r.resume(), "done")
}
