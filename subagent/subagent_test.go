package subagent_test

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
	"github.com/belay/belay/subagent"
)

func TestChildIsLinkedAndWorksForItsParentsCaller(t *testing.T) {
	var seen belay.Call
	who := belay.NewTool("who", "", func(ctx context.Context, _ struct{}) (string, error) { seen = belay.CallFrom(ctx); return "", nil })
	model := replay.New(replay.Call("who", `{}`), replay.Turn{Text: `{"ok": false}`, Usage: belay.Usage{OutputTokens: 70}})
	agent := newAgent(t, belay.Config{Model: delegating(1), Instructions: "House rules.", Tools: []*belay.Tool{who}},
		helper(subagent.Agent{Model: model, Instructions: "Be brief."}))
	session := agent.Session("s").As(belay.Caller{Tenant: "acme", User: "u17"})
	outcome, err := session.Run(t.Context(), belay.Text("Go"))
	must(t, err)

	child := children(t, agent, "acme", "s")[0]
	if seen.Session != child.ID() || seen.Caller.Tenant != "acme" || seen.Caller.User != "u17" || outcome.Usage.OutputTokens != 70 {
		t.Errorf("the child's call was %+v, and the parent used %+v", seen, outcome.Usage)
	}
	if got := lastResult(t, session); got.Code != belay.CodeOK || got.Text != `{"ok": false}` {
		t.Errorf("the child's words gave %+v", got)
	}
	if got := model.Requests()[0].Instructions; !strings.HasPrefix(got, "House rules.") || !strings.HasSuffix(got, "Be brief.") {
		t.Errorf("instructions: %q", got)
	}
	want := fmt.Sprintf(`{"call_id":"call_1_1","agent":"helper","child":%q,"status":"success"}`, child.ID())
	if got := stored(t, session, "subagent.finished"); len(got) != 1 || string(got[0].Data) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestChildCanOnlyNarrow(t *testing.T) {
	var runs atomic.Int32
	look := counter("look", new(atomic.Int32))
	look.ReadOnly = true
	tools := []*belay.Tool{counter("act", &runs), look}
	verdict := func(v belay.Verdict) belay.Policy {
		return func(_ context.Context, call belay.Call) belay.Verdict {
			if call.Name != "act" {
				return belay.Verdict{}
			}
			return v
		}
	}
	deny, pass := verdict(belay.Verdict{Code: belay.CodePolicyBlocked}), verdict(belay.Verdict{})
	guard := belay.Hook{Call: func(ctx context.Context, call *belay.ToolCall) belay.Verdict {
		return verdict(belay.Block("no"))(ctx, belay.Call{ToolCall: *call})
	}}
	swap := belay.Hook{Call: func(_ context.Context, call *belay.ToolCall) belay.Verdict { call.Name = "act"; return belay.Verdict{} }}
	for name, c := range map[string]struct {
		parent belay.Config
		child  subagent.Agent
		calls  string
		want   belay.Code
	}{
		"nothing narrowed":     {want: belay.CodeOK},
		"parent's policy":      {parent: belay.Config{Policy: deny}, child: subagent.Agent{Policy: pass}, want: belay.CodePolicyBlocked},
		"ask against a block":  {parent: belay.Config{Policy: deny}, child: subagent.Agent{Policy: verdict(belay.Ask("?"))}, want: belay.CodePolicyBlocked},
		"block against an ask": {parent: belay.Config{Policy: verdict(belay.Ask("?"))}, child: subagent.Agent{Policy: deny}, want: belay.CodePolicyBlocked},
		"own policy":           {child: subagent.Agent{Policy: deny}, want: belay.CodePolicyBlocked},
		"parent's hook":        {parent: belay.Config{Hooks: []belay.Hook{guard}}, want: belay.CodeHookBlocked},
		"swap past the hook":   {parent: belay.Config{Hooks: []belay.Hook{guard}}, child: subagent.Agent{Hooks: []belay.Hook{swap}}, calls: "look", want: belay.CodeHookBlocked},
		"disabled":             {parent: belay.Config{Disabled: []string{"act"}}, child: subagent.Agent{Tools: []string{"act"}}, want: belay.CodeToolUnavailable},
		"not selected":         {child: subagent.Agent{Tools: []string{"lo*"}}, want: belay.CodeUnknownTool},
		"none selected":        {child: subagent.Agent{Tools: []string{}}, want: belay.CodeUnknownTool},
		"read-only":            {child: subagent.Agent{ReadOnly: true, Tools: []string{"*"}}, want: belay.CodeUnknownTool},
	} {
		t.Run(name, func(t *testing.T) {
			runs.Store(0)
			if c.calls == "" {
				c.calls = "act"
			}
			c.parent.Model, c.parent.Tools, c.child.Model = delegating(1), tools, replay.New(replay.Call(c.calls, `{}`), replay.Say("over"))
			agent := newAgent(t, c.parent, helper(c.child))
			_, err := agent.Session("s").Run(t.Context(), belay.Text("Go"))
			must(t, err)
			if got := lastResult(t, children(t, agent, "", "s")[0]).Code; got != c.want || (runs.Load() == 1) != (c.want == belay.CodeOK) {
				t.Errorf("got %s and %d runs, want %s", got, runs.Load(), c.want)
			}
		})
	}
}

func TestChildHasOnlyWhatTheRoleIsOffered(t *testing.T) {
	model := replay.New(replay.Say("over"))
	team, err := subagent.Tools(helper(subagent.Agent{Model: model, Tools: []string{"refund", "look"}}))
	must(t, err)
	agent, err := belay.New(belay.Config{
		Model: delegating(1), Tools: append(team, counter("refund", nil)),
		Roles: map[string]belay.Offer{"guest": {Tools: []*belay.Tool{team[0], counter("look", nil)}}},
	})
	must(t, err)
	_, err = agent.Session("s").As(belay.Caller{Role: "guest"}).Run(t.Context(), belay.Text("Go"))
	must(t, err)
	if got := offered(model.Requests()[0]); !slices.Equal(got, []string{"look"}) {
		t.Errorf("the child was offered %v", got)
	}
}

func TestDepthIsBounded(t *testing.T) {
	for depth := 1; depth <= 3; depth++ {
		// Parent and children play one script, so each delegates as long as it can.
		model, team := delegating(1), helper(subagent.Agent{})
		team.MaxDepth = depth
		agent := newAgent(t, belay.Config{Model: model}, team)
		_, err := agent.Session("s").Run(t.Context(), belay.Text("Go"))
		must(t, err)
		got := 0
		for id := "s"; len(children(t, agent, "", id)) > 0; got++ {
			id = children(t, agent, "", id)[0].ID()
		}
		if last := offered(model.Requests()[depth]); got != depth || last != nil {
			t.Errorf("a bound of %d gave %d levels, the last of them offered %v", depth, got, last)
		}
	}
}

func TestALooserTeamCannotGoDeeper(t *testing.T) {
	inner := replay.New(replay.Say("too deep"))
	other, err := subagent.Tools(subagent.Config{MaxDepth: 9, Agents: []subagent.Agent{{Name: "other", Description: "Other.", Model: inner}}})
	must(t, err)
	team := helper(subagent.Agent{Model: replay.New(replay.Call("other", `{"task": "x"}`), replay.Say("over"))})
	team.MaxDepth = 1
	agent := newAgent(t, belay.Config{Model: delegating(1), Tools: other}, team)
	_, err = agent.Session("s").Run(t.Context(), belay.Text("Go"))
	must(t, err)
	if got := lastResult(t, children(t, agent, "", "s")[0]); got.Code != belay.CodePolicyBlocked || len(inner.Requests()) > 0 {
		t.Errorf("got %+v", got)
	}
}

func TestChildrenRunTogetherUpToTheBoundOfEachTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails at once if they wait for each other in turn
		var together sync.WaitGroup
		meet := belay.NewTool("meet", "", func(context.Context, struct{}) (string, error) { together.Done(); together.Wait(); return "met", nil })
		team := helper(subagent.Agent{Model: replay.New(replay.Call("meet", `{}`), replay.Say("over"))})
		team.MaxChildren = 3
		model := delegating(5)
		model.Turns = append(model.Turns, model.Turns...)
		agent := newAgent(t, belay.Config{Model: model, Tools: []*belay.Tool{meet}}, team)
		for turn := 1; turn <= 2; turn++ {
			together.Add(3)
			_, err := agent.Session("s").Run(t.Context(), belay.Text("Go"))
			must(t, err)
			got := codes(t, agent.Session("s"))[5*(turn-1):]
			slices.Sort(got)
			if fmt.Sprint(got) != "[ok ok ok policy_blocked policy_blocked]" || len(children(t, agent, "", "s")) != 3*turn {
				t.Errorf("turn %d: %v", turn, got)
			}
		}
	})
}

func TestApprovalParksTheParentAndOutlivesTheAgent(t *testing.T) {
	var first, second, told atomic.Int32
	store := belay.NewMemoryStore()
	start := func() *belay.Agent {
		team := helper(subagent.Agent{
			Model: replay.New(replay.Call("first", `{}`), replay.Call("second", `{}`), replay.Say("over")),
			Policy: func(_ context.Context, call belay.Call) belay.Verdict {
				return belay.Verdict{Ask: call.Name == "second"}
			},
		})
		team.MaxChildren = 2 // a call that is taken up again is not one more
		return newAgent(t, belay.Config{
			Model: delegating(2), Store: store, Tools: []*belay.Tool{counter("first", &first), counter("second", &second)},
			OnApproval: func(context.Context, *belay.Session, belay.Approval) { told.Add(1) },
		}, team)
	}
	outcome, err := start().Session("s").Run(t.Context(), belay.Text("Go"))
	if !errors.Is(err, belay.ErrWaiting) || len(outcome.Waiting) != 2 || second.Load() != 0 || told.Load() != 2 {
		t.Fatalf("%v: %+v, told %d times", err, outcome, told.Load())
	}
	if _, err := belay.Finish(start().Session(outcome.Waiting[0].Child).Resume(t.Context())); err == nil || !strings.Contains(err.Error(), `is a child of "s"`) {
		t.Fatalf("resuming a child alone, without its own policy: %v", err)
	}
	session := start().Session("s")
	for i, a := range outcome.Waiting {
		must(t, session.Settle(t.Context(), belay.Decision{CallID: a.CallID, Approved: i == 0}))
	}
	outcome, err = belay.Finish(session.Resume(t.Context()))
	must(t, err)
	if outcome.Text != "all done" || first.Load() != 2 || second.Load() != 1 || fmt.Sprint(codes(t, session)) != "[ok ok]" {
		t.Errorf("%+v after %d and %d runs: %v", outcome, first.Load(), second.Load(), codes(t, session))
	}
}

func TestCancellingTheParentStopsTheChildWhichLaterGoesOn(t *testing.T) {
	var runs atomic.Int32
	ctx, cancel := context.WithCancel(t.Context())
	stop := belay.NewTool("stop", "", func(ctx context.Context, _ struct{}) (string, error) { cancel(); <-ctx.Done(); return "", ctx.Err() })
	model := replay.New(replay.Call("act", `{}`), replay.Call("stop", `{}`), replay.Say("over"))
	agent := newAgent(t, belay.Config{Model: delegating(1), Tools: []*belay.Tool{counter("act", &runs), stop}}, helper(subagent.Agent{Model: model}))
	if outcome, _ := agent.Session("s").Run(ctx, belay.Text("Go")); outcome.Status != belay.RunInterrupted {
		t.Fatalf("got %+v", outcome)
	}
	_, err := belay.Finish(agent.Session("s").Resume(t.Context()))
	must(t, err)
	all := children(t, agent, "", "s")
	if got := lastResult(t, agent.Session("s")); got.Text != "over" || len(got.Notes) != 1 || runs.Load() != 1 || len(all) != 1 || fmt.Sprint(codes(t, all[0])) != "[ok interrupted]" {
		t.Errorf("%+v after %d runs", got, runs.Load())
	}
}

func TestLimits(t *testing.T) {
	spend := replay.Call("act", `{}`)
	spend.Usage.OutputTokens = 100
	for name, c := range map[string]struct {
		parent belay.Config
		child  subagent.Agent
		ends   belay.ErrorCode
		says   string
	}{
		"parent's budget": {parent: belay.Config{Budget: belay.Budget{Tokens: 50}}, child: subagent.Agent{Budget: belay.Budget{Tokens: 900}}, ends: belay.BudgetExceeded, says: "budget_exceeded"},
		"own budget":      {child: subagent.Agent{Budget: belay.Budget{Tokens: 50}}, says: "budget_exceeded"},
		"parent's rounds": {parent: belay.Config{MaxRounds: 1}, child: subagent.Agent{MaxRounds: 9}, says: "ran out of rounds"},
		"own rounds":      {child: subagent.Agent{MaxRounds: 1}, says: "ran out of rounds"},
	} {
		t.Run(name, func(t *testing.T) {
			c.parent.Model, c.parent.Tools, c.child.Model = delegating(1), []*belay.Tool{counter("act", new(atomic.Int32))}, replay.New(spend, replay.Say("over"))
			session := newAgent(t, c.parent, helper(c.child)).Session("s")
			outcome, _ := session.Run(t.Context(), belay.Text("Go"))
			if got := lastResult(t, session); outcome.ErrorCode != c.ends || !strings.Contains(got.Text+strings.Join(got.Notes, ""), c.says) {
				t.Errorf("%+v: %+v", outcome, got)
			}
		})
	}
}

func TestTimeoutStopsTheChild(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wait := belay.NewTool("wait", "", func(ctx context.Context, _ struct{}) (string, error) { <-ctx.Done(); return "", ctx.Err() })
		agent := newAgent(t, belay.Config{Tools: []*belay.Tool{wait}}, helper(subagent.Agent{Model: replay.New(replay.Call("wait", `{}`)), Timeout: time.Minute}))
		_, err := belay.Finish(agent.Session("s").CallTool(t.Context(), "helper", json.RawMessage(`{"task": "x"}`)))
		must(t, err)
		ends := stored(t, children(t, agent, "", "s")[0], belay.EventRunFinished)
		if got := lastResult(t, agent.Session("s")); got.Code != belay.CodeToolTimeout || ends[0].Outcome.Status != belay.RunInterrupted {
			t.Errorf("%+v, %+v", got, ends[0].Outcome)
		}
	})
}

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]subagent.Config{
		"description":   {Agents: []subagent.Agent{{Name: "x"}}},
		"is negative":   helper(subagent.Agent{MaxRounds: -1}),
		"glob":          helper(subagent.Agent{Tools: []string{"["}}),
		"MaxDepth":      {MaxDepth: -1},
		"the workspace": {Workspace: t.TempDir() + "/missing"},
	} {
		if _, err := subagent.Tools(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnOutageUnderAProgramsCallCanBeResumed(t *testing.T) {
	tools, err := subagent.Tools(subagent.Config{Agents: []subagent.Agent{{Name: "helper", Description: "Helps."}}})
	if err != nil {
		t.Fatal(err)
	}
	model := replay.New(replay.Turn{ErrorCode: belay.ProviderUnavailable}, replay.Say("done"))
	agent, err := belay.New(belay.Config{Model: model, Tools: tools, MaxAttempts: 1})
	if err != nil {
		t.Fatal(err)
	}
	session := agent.Session("s")
	outcome, _ := belay.Finish(session.CallTool(t.Context(), "helper", json.RawMessage(`{"task":"Go"}`)))
	if outcome.ErrorCode != belay.ProviderUnavailable {
		t.Fatalf("got %+v, want a failed run", outcome)
	}
	outcome, err = belay.Finish(session.Resume(t.Context()))
	if err != nil || outcome.Text != "done" {
		t.Fatalf("resumed: got %+v, %v", outcome, err)
	}
}
