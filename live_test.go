package belay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func offered(req *belay.Request) (names []string) {
	for _, tool := range req.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func TestAnUpdateAppliesFromTheNextRound(t *testing.T) {
	var l ledger
	var r *rig
	next := replay.New(calls(`old {"n":2}`, `gone {}`, `new {"n":3}`), done)
	next.Name = "next"
	update := rawTool("update", func(context.Context, json.RawMessage) (belay.Result, error) {
		return belay.Result{}, r.agent.Update(func(c *belay.Config) {
			c.Model, c.Tools, c.Disabled, c.Store = next, []*belay.Tool{l.tool("old"), l.tool("new")}, []string{"old"}, nil
		})
	})
	r = newRig(t, tools(update, l.tool("old"), l.tool("gone")), calls("update", `old {"n":1}`))
	r.restart(func(c *belay.Config) { c.Model = thinking(r.model) })
	ctx, stop := context.WithCancel(t.Context())
	announced := r.agent.Subscribe(ctx)

	tr := r.succeeds(r.send("Go"), "done")
	equal(t, "effects", l.String(), `{"n":1} {"n":3}`)
	equal(t, "codes", tr.codes()[2:], []belay.Code{belay.CodeToolUnavailable, belay.CodeUnknownTool, belay.CodeOK})
	equal(t, "offered", offered(next.Requests()[0]), []string{"new", "read_result"})
	equal(t, "thinking whose signature is broken", signatures(next.Requests()[0]), 0)
	equal(t, "recorded", len(r.stored().of(belay.EventConfigured)), 2)
	stop()
	contains(t, collect(announced).json(), `{"type":"agent_updated","session":"","model":"next"`)

	if r.agent.Update(func(c *belay.Config) { c.Tools = append(c.Tools, nil) }) == nil {
		t.Error("a bad update was taken")
	}
	r.must(r.agent.Update(func(c *belay.Config) { c.Disabled = nil }))
	equal(t, "enabled again", collect(r.agent.Session("s").CallTool(t.Context(), "old", nil)).codes(), []belay.Code{belay.CodeOK})
}

func TestADerivedAgentChangesNothingOfTheFirstAndSharesItsBreakers(t *testing.T) {
	tries := 0
	broke := failing("broke", func() error { tries++; return &belay.Error{Code: belay.AuthInvalid} })
	spare := replay.New(done)
	r := newRig(t, belay.Config{Model: broke, Fallbacks: []belay.Model{spare}, Tools: []*belay.Tool{returning("a", belay.Result{})}})
	derived, err := r.agent.With(func(c *belay.Config) { c.Tools[0] = returning("b", belay.Result{}) })
	r.must(err)
	for _, agent := range []*belay.Agent{derived, r.agent} {
		_, err := agent.Run(t.Context(), "Go")
		r.must(err)
	}
	equal(t, "tools and tries", fmt.Sprint(offered(spare.Requests()[0]), offered(spare.Requests()[1]), tries), "[b read_result] [a read_result] 1")
}

func TestARoleSelectsWhatIsOfferedAndTheGateEnforcesIt(t *testing.T) {
	var l ledger
	var inherited []string
	look := rawTool("look", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		_, err := belay.CallFrom(ctx).Agent.With(func(c *belay.Config) {
			inherited = append(offered(&belay.Request{Tools: c.Tools}), fmt.Sprint(c.Roles))
		})
		return belay.Result{}, err
	})
	r := newRig(t, belay.Config{
		Instructions: "Help.", Tools: []*belay.Tool{look, l.tool("pay")},
		Roles: map[string]belay.Offer{"viewer": {Instructions: "Only look.", Tools: []*belay.Tool{look}}},
	}, fault(belay.AuthInvalid), calls("look", "pay"), done)
	_, err := r.session.As(belay.Caller{Role: "viewer"}).Run(t.Context(), belay.Text("Go"))
	contains(t, fmt.Sprint(err), "auth")

	// Whoever resumes it, the turn is a viewer's.
	equal(t, "codes", r.succeeds(r.resume(), "done").codes(), []belay.Code{belay.CodeOK, belay.CodePolicyBlocked})
	equal(t, "offered", fmt.Sprintf("%s %q", offered(r.lastRequest()), r.lastRequest().Instructions), `[look read_result] "Help.\n\nOnly look."`)
	equal(t, "what a tool can derive from", inherited, []string{"look", "map[]"})
	equal(t, "the host's call", collect(r.session.As(belay.Caller{Role: "viewer"}).CallTool(t.Context(), "pay", nil)).codes(), []belay.Code{belay.CodePolicyBlocked})
	equal(t, "effects", l.String(), "")
	_, err = r.session.As(belay.Caller{Role: "Viewer"}).Run(t.Context(), belay.Text("Go"))
	contains(t, fmt.Sprint(err), `no role named "Viewer"`)
}

func TestObserversSeeEverythingAndCannotSlowOrBreakARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen trace
		var logged bytes.Buffer
		r := newRig(t, tools(new(ledger).tool("pay")), calls("pay"), replay.Say("all is done"))
		r.restart(func(c *belay.Config) {
			c.Logger = slog.New(slog.NewTextHandler(&logged, nil))
			c.Observers = []func(belay.Event) error{
				func(belay.Event) error { time.Sleep(time.Hour); return errors.New("too slow") },
				func(belay.Event) error { panic("broken") },
				func(e belay.Event) error { seen.events = append(seen.events, e); return nil },
			}
		})
		start := time.Now()
		tr := r.succeeds(r.send("Go"), "all is done")
		equal(t, "the run's time", time.Since(start), 0)
		time.Sleep(1000 * time.Hour)
		synctest.Wait()
		equal(t, "events", seen.json(), tr.json())
		contains(t, logged.String(), "too slow", "panic: broken")
	})
}

func TestASteeringMessageReachesTheNextRound(t *testing.T) {
	hook := belay.Hook{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		in.Text = strings.ToUpper(in.Text)
		return pass
	}}
	r := newRig(t, belay.Config{Tools: []*belay.Tool{new(ledger).tool("pay")}, Hooks: []belay.Hook{hook}}, calls("pay", "pay"), replay.Say("first"), done)
	var tr trace
	for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
		r.must(err)
		if tr.events = append(tr.events, e); e.Type == belay.EventToolStarted || e.Text == "first" {
			r.must(r.agent.Session("s").Steer(t.Context(), fmt.Sprint("at ", e.Type)))
		}
	}
	r.succeeds(tr, "done")
	contains(t, retell(r.lastRequest()), "output did {}\nuser: AT TOOL_STARTED\nuser: AT TOOL_STARTED\nassistant: first\nuser: AT TEXT_DELTA\n")
	equal(t, "once it is over", errors.Is(r.session.Steer(t.Context(), "Too late"), belay.ErrIdle), true)
}

func TestEmittedEventsAreStateThatOutlivesTheProcess(t *testing.T) {
	count := rawTool("count", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		err := belay.CallFrom(ctx).Emit("test.tick", struct{}{})
		return belay.Result{Text: fmt.Sprint(len(belay.CallFrom(ctx).Emitted("test.tick")))}, err
	})
	r := newRig(t, tools(count))
	call := func() trace { return collect(r.restart(nil).session.CallTool(t.Context(), "count", nil)) }
	r.succeeds(call(), "1")
	r.succeeds(call(), "2")
	r.must(r.session.Reset(t.Context()))
	r.succeeds(call(), "1")
}

func TestSteeringThatATurnNeverReadGoesToTheNext(t *testing.T) {
	r := newRig(t, tools(new(ledger).tool("pay")), calls("pay", "pay"), done)
	for e, err := range r.session.Send(t.Context(), belay.Text("Go")) {
		r.must(err)
		if e.Result != nil {
			r.must(r.session.Steer(t.Context(), "Do not deploy"))
			break
		}
	}
	r.succeeds(r.send("On"), "done")
	contains(t, retell(r.lastRequest()), "user: Do not deploy\nuser: On\n")
}
