package belay_test

import (
	"errors"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func (r *rig) stands(status belay.RunStatus, due bool) func(belay.Turn, error) belay.Turn {
	return func(turn belay.Turn, err error) belay.Turn {
		r.Helper()
		r.must(err)
		last, err := r.session.LastTurn(r.Context())
		r.must(err)
		if turn.Status != status || turn.Due != due || last.Status != status || last.Due != due || last.ID != turn.ID {
			r.Fatalf("want %s with Due %v, got %+v and then %+v", status, due, turn, last)
		}
		return turn
	}
}

func TestARunnerCarriesATurnFromQueueToAnswer(t *testing.T) {
	var paid ledger
	pay := paid.tool("pay")
	pay.Ask = "it is money"
	r := newRig(t, tools(pay), calls("pay"), done)
	ctx, in := t.Context(), belay.Input{Text: "Pay", Key: "k"}
	var worker belay.Runner
	queue := belay.Runner{Queue: true}

	first := r.stands(belay.RunUnfinished, true)(queue.Send(ctx, r.session, in))
	if _, err := queue.Send(ctx, r.session, belay.Text("Another")); !errors.Is(err, belay.ErrBusy) {
		t.Errorf("a second turn while one is due: %v", err)
	}

	paused := make(chan struct{})
	close(paused)
	r.stands(belay.RunUnfinished, true)(belay.Runner{Pause: paused}.Work(ctx, r.session))

	waiting := r.stands(belay.RunWaiting, false)(worker.Work(ctx, r.session))
	equal(t, "the open call", waiting.Open[0].Name, "pay")
	r.must(r.session.Settle(ctx, belay.Decision{CallID: waiting.Waiting[0].CallID, Approved: true}))
	r.stands(belay.RunWaiting, true)(queue.Work(ctx, r.session))

	equal(t, "the answer", r.stands(belay.RunSuccess, false)(worker.Work(ctx, r.session)).Outcome.Text, "done")
	worker.OnEvent = func(e belay.Event) { t.Errorf("a repeated key gave a %s event", e.Type) }
	equal(t, "the repeated turn", r.stands(belay.RunSuccess, false)(worker.Send(ctx, r.session, in)).ID, first.ID)
	equal(t, "payments", paid.String(), "{}")
}

func TestARunnerReportsAFailureInItsTurn(t *testing.T) {
	r := newRig(t, belay.Config{}, fault(belay.AuthInvalid), done)
	var runner belay.Runner
	turn := r.stands(belay.RunFailed, false)(runner.Send(t.Context(), r.session, belay.Text("Hi")))
	equal(t, "the code", turn.Outcome.ErrorCode, belay.AuthInvalid)
	r.stands(belay.RunFailed, false)(runner.Work(t.Context(), r.session))
	r.stands(belay.RunSuccess, false)(runner.Resume(t.Context(), r.session))
}

func TestLastTurnOutlastsNoticesAndResets(t *testing.T) {
	r := newRig(t, belay.Config{}, replay.Say("one"), replay.Say("two"))
	ctx := t.Context()
	if _, err := r.session.LastTurn(ctx); !errors.Is(err, belay.ErrNotFound) {
		t.Errorf("a session that is not there: %v", err)
	}
	r.session = r.session.As(belay.Caller{User: "u1"})
	r.succeeds(r.send("first"), "one")
	r.must(r.session.Notify(ctx, "The files are back."))
	r.must(r.session.Notify(ctx, "And gone again."))
	equal(t, "the caller", r.stands(belay.RunSuccess, false)(r.session.LastTurn(ctx)).Caller.User, "u1")

	r.succeeds(r.send("second"), "two")
	contains(t, retell(r.lastRequest()), "[Notice from the runtime] The files are back.")
	r.must(r.session.Reset(ctx))
	equal(t, "the answer", r.stands(belay.RunSuccess, false)(r.session.LastTurn(ctx)).Outcome.Text, "two")
}
