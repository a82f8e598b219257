package belay_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func TestOnlyAFinalToolsSuccessIsAVerifiedAnswer(t *testing.T) {
	submit := belay.NewTool("submit", "", func(_ context.Context, in struct{ Code belay.Code }) (belay.Result, error) {
		return belay.Result{Code: in.Code, Text: "checked"}, nil
	})
	submit.Final = true
	for _, test := range []struct {
		code, wantText string
		wantCode       belay.Code
	}{{"ok", "checked", belay.CodeOK}, {"tests_edited", "trust me", ""}, {"no_match", "trust me", ""}} {
		agent, err := belay.New(belay.Config{
			Model: replay.New(replay.Call("submit", `{"Code":"`+test.code+`"}`), replay.Say("trust me")), Tools: []*belay.Tool{submit},
		})
		if err != nil {
			t.Fatal(err)
		}
		got, err := agent.Run(t.Context(), "fix it")
		if err != nil || got.Text != test.wantText || got.Code != test.wantCode || (got.CallID == "") != (test.wantCode == "") {
			t.Errorf("%s: got %#v, %v", test.code, got, err)
		}
	}
}

func TestAToolThatAsksAndWhatTheLogSaysOfIt(t *testing.T) {
	pay := belay.NewTool("pay", "", func(context.Context, struct{}) (string, error) { return "paid", nil })
	pay.Ask = "it moves money"
	config := belay.Config{
		Model: replay.New(replay.Call("pay", "{}"), replay.Turn{ErrorCode: belay.AuthInvalid}),
		Roles: map[string]belay.Offer{"clerk": {}},
	}
	config.Add(belay.Offer{Tools: []*belay.Tool{pay}})
	agent, err := belay.New(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, s := t.Context(), agent.Session("s").As(belay.Caller{Tenant: "t", User: "u", Role: "clerk"})
	if _, err := s.Info(ctx); !errors.Is(err, belay.ErrNotFound) {
		t.Errorf("Info of a new session: %v", err)
	}
	outcome, err := s.Run(ctx, belay.Text("pay"))
	if !errors.Is(err, belay.ErrWaiting) || outcome.Waiting[0].Reason != pay.Ask {
		t.Fatalf("got %#v, %v", outcome, err)
	}
	if info, err := s.Info(ctx); err != nil || info.Status != belay.RunWaiting {
		t.Errorf("Info: %+v, %v", info, err)
	}
	if err := s.Settle(ctx, outcome.Waiting[0].Approve()); err != nil {
		t.Fatal(err)
	}
	if _, err = belay.Finish(s.Resume(ctx)); !errors.Is(err, belay.AuthInvalid) || errors.Is(err, belay.BudgetExceeded) {
		t.Errorf("got %v, want it to match its own code alone", err)
	}
	said := ""
	for e, err := range s.Events(ctx, 0) {
		switch {
		case err != nil:
			t.Fatal(err)
		case e.Caller != nil:
			said += e.Caller.User + " "
		case e.Result != nil:
			said += e.Result.Text
		}
	}
	if said != "u paid" {
		t.Errorf("got %q, want the caller once and then the payment", said)
	}
}

func TestAFinalResultMustBeTheAnswerAskedFor(t *testing.T) {
	type invoice struct {
		Total int `json:"total,omitempty"`
	}
	for text, want := range map[string]string{`{"ticket":"T-1"}`: "", "escalated": "", `{"total":7}`: "{7}"} {
		end := returning("end", belay.Result{Text: text})
		end.Final = true
		r := newRig(t, tools(end), calls("end"))
		got, err := belay.RunAs[invoice](t.Context(), r.session, belay.Text("Bill it"))
		if want == "" && !errors.Is(err, belay.ToolExecutionFailed) || want != "" && (err != nil || fmt.Sprint(got) != want) {
			t.Errorf("%s gave %v, %v", text, got, err)
		}
	}
}

func TestAnAnswerThatDoesNotDecodeGoesBackForRepair(t *testing.T) {
	type due struct{ At time.Time }
	bad, good := replay.Say(`{"At":"2026-03-01"}`), replay.Say(`{"At":"2026-03-01T00:00:00Z"}`)
	in := belay.Input{Text: "When?", Key: "k", Schema: []byte(`{"type":"object"}`)}
	for _, storedAlready := range []bool{false, true} {
		r := newRig(t, belay.Config{}, bad, good)
		if storedAlready { // by a run that did not know the type
			r.succeeds(collect(r.session.Send(t.Context(), in)), bad.Text)
		}
		for range 2 {
			got, err := belay.RunAs[due](t.Context(), r.session, in)
			r.must(err)
			equal(t, "the month", got.At.Month(), time.March)
		}
		contains(t, retell(r.lastRequest()), "was not accepted", "2026-03-01")
	}
}
