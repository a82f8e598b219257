package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// suite returns a tool that fails so many times before it passes, and its count of runs.
func suite(failures int) (*belay.Tool, *int) {
	runs := new(int)
	return rawTool("tests", func(context.Context, json.RawMessage) (belay.Result, error) {
		*runs++
		if *runs > failures {
			return belay.Result{Text: "PASS"}, nil
		}
		return belay.Result{Code: belay.CodeNonZeroExit, Text: "FAIL: TestSum\nwant 3", Process: &belay.Process{ExitCode: new(1)}}, nil
	}), runs
}

func (r *rig) sendChecked(check belay.Check) trace {
	return collect(r.session.Send(r.Context(), belay.Input{Text: "Fix it", Check: &check}))
}

func TestAFailedCheckGoesBackToTheModel(t *testing.T) {
	tests, runs := suite(1)
	r := newRig(t, belay.Config{MaxRounds: 1, Checks: []*belay.Tool{tests}, Tools: []*belay.Tool{returning("edit", belay.Result{})}},
		calls("edit"), replay.Say("first"), calls("tests"), replay.Say("second"))
	tr := r.succeeds(r.sendChecked(belay.Check{Tool: "tests"}), "second")

	equal(t, "runs", *runs, 2)
	// The model has a round again, and cannot call the check itself.
	equal(t, "codes", tr.codes(), []belay.Code{belay.CodeOK, belay.CodeNonZeroExit, belay.CodeUnknownTool, belay.CodeOK})
	equal(t, "failures that a passed check leaves", len(tr.outcome().Unrecovered), 0)
	equal(t, "outcomes", len(r.stored().of(belay.EventRunFinished)), 1)
	contains(t, retell(r.lastRequest()), "exit code 1", "> FAIL: TestSum\n> want 3")
	lacks(t, retell(r.lastRequest()), "PASS")
}

func TestACheckHasItsTriesAgainAfterAResume(t *testing.T) {
	tests, runs := suite(3)
	r := newRig(t, tools(tests), replay.Say("1"), replay.Say("2"), replay.Say("3"), replay.Say("4"))
	r.fails(r.sendChecked(belay.Check{Tool: "tests", Tries: 2}), belay.ToolExecutionFailed, "tries: 2")
	r.succeeds(r.restart(nil).resume(), "4")
	equal(t, "runs", *runs, 4)
}

func TestACheckThatWasCutOffRunsAgain(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	runs := 0
	tests := rawTool("tests", func(call context.Context, _ json.RawMessage) (belay.Result, error) {
		runs++
		cancel()
		return belay.Result{}, call.Err()
	})
	r := newRig(t, tools(tests), done)
	r.fails(collect(r.session.Send(ctx, belay.Input{Text: "Fix it", Check: &belay.Check{Tool: "tests"}})), belay.ControlInterrupted, "")
	r.succeeds(r.restart(nil).resume(), "done")
	equal(t, "runs", runs, 2)
}

func TestACheckPassesTheGate(t *testing.T) {
	tests, runs := suite(0)
	verdict := belay.Block("no")
	r := newRig(t, belay.Config{Checks: []*belay.Tool{tests}, Policy: func(_ context.Context, call belay.Call) belay.Verdict {
		equal(t, "Direct", call.Direct, true)
		return verdict
	}}, done)
	r.fails(r.sendChecked(belay.Check{Tool: "tests"}), belay.ToolExecutionFailed, "could not run")

	verdict = belay.Ask("sure?")
	waiting := r.resume().outcome().Waiting
	equal(t, "runs before approval", *runs, 0)
	r.must(r.session.Settle(t.Context(), belay.Decision{CallID: waiting[0].CallID, Approved: true}))
	r.succeeds(r.resume(), "done")
	equal(t, "runs", *runs, 1)
}

func TestResumeWithChecksATurnThatHasSucceeded(t *testing.T) {
	tests, _ := suite(1)
	r := newRig(t, tools(tests), replay.Say("first"), replay.Say("second"))
	r.succeeds(r.send("Fix it"), "first")
	r.succeeds(collect(r.session.ResumeWith(t.Context(), belay.Check{Tool: "tests"})), "second")
}

func TestACheckThatCouldNeverRunIsRefusedAtOnce(t *testing.T) {
	tests, _ := suite(0)
	r := newRig(t, belay.Config{Tools: []*belay.Tool{tests}, Roles: map[string]belay.Offer{"guest": {}}})
	for name, test := range map[string]struct {
		role  string
		check belay.Check
	}{
		"no such tool":   {"", belay.Check{Tool: "lint"}},
		"another role's": {"guest", belay.Check{Tool: "tests"}},
		"no JSON object": {"", belay.Check{Tool: "tests", Args: []byte("[")}},
		"negative tries": {"", belay.Check{Tool: "tests", Tries: -1}},
	} {
		_, err := r.session.As(belay.Caller{Role: test.role}).Run(t.Context(), belay.Input{Text: "Fix it", Check: &test.check})
		if !errors.Is(err, belay.InputInvalid) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if _, err := r.session.Info(t.Context()); !errors.Is(err, belay.ErrNotFound) {
		t.Errorf("something was stored: %v", err)
	}
}

func TestRequireFinalSendsWordsBack(t *testing.T) {
	finish := returning("finish", belay.Result{Text: "the end"})
	finish.Final = true
	r := newRig(t, tools(finish), replay.Say("I am done"), calls("finish"))
	r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: "Go", RequireFinal: true})), "the end")
	contains(t, retell(r.lastRequest()), "call finish")
}

func TestACheckSeesNothingThatTheModelsCallsLeftOpen(t *testing.T) {
	type key struct{}
	var opened []*connection
	stillOpen := func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		for _, c := range opened {
			equal(t, "an earlier value is closed", c.closed, true)
		}
		_, err := belay.RunValue(ctx, key{}, func() (*connection, error) {
			opened = append(opened, new(connection))
			return opened[len(opened)-1], nil
		})
		return belay.Result{Code: belay.CodeNonZeroExit}, err
	}
	r := newRig(t, tools(rawTool("serve", stillOpen), rawTool("tests", stillOpen)), calls("serve"), done, calls("serve"), done)
	r.fails(r.sendChecked(belay.Check{Tool: "tests", Tries: 2}), belay.ToolExecutionFailed, "tests {}")
	equal(t, "values", len(opened), 4)
}

func TestALaterTurnKnowsWhyTheLastCheckFailed(t *testing.T) {
	tests, _ := suite(1)
	r := newRig(t, tools(tests), replay.Say("fixed"), done)
	r.fails(r.sendChecked(belay.Check{Tool: "tests", Tries: 1}), belay.ToolExecutionFailed, "exit code 1")

	lacking := r.restart(func(c *belay.Config) { c.Tools = nil })
	if _, err := belay.Finish(lacking.session.Resume(t.Context())); !errors.Is(err, belay.InputInvalid) {
		t.Errorf("a resume by an agent that lacks the check: %v", err)
	}
	r.succeeds(r.send("Why?"), "done")
	contains(t, retell(r.lastRequest()), "> FAIL: TestSum")
}

func TestAForkOfACheckedTurnKeepsItsTitle(t *testing.T) {
	r := newRig(t, belay.Config{Checks: []*belay.Tool{returning("test", belay.Result{})}}, done)
	r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: "Fix it", Check: &belay.Check{Tool: "test"}})), "done")
	fork, err := r.session.Fork(t.Context(), "fork")
	r.must(err)
	info, err := fork.Info(t.Context())
	r.must(err)
	equal(t, "title", info.Title, "Fix it")
}
