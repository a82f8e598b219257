package belay_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// told returns what the model would be told of a session, were it sent another prompt.
func told(t *testing.T, store belay.Store, id string) string {
	t.Helper()
	r := scripted(t, belay.Config{Store: store})
	fork, err := r.agent.Session(id).Fork(t.Context(), "")
	r.must(err)
	r.succeeds(collect(fork.Send(t.Context(), belay.Text("Next"))), "done")
	return retell(r.lastRequest())
}

func scripted(t *testing.T, config belay.Config, turns ...replay.Turn) *rig {
	r := newRig(t, config)
	r.model.Respond = func(*belay.Request) (next replay.Turn) {
		if next = done; len(turns) > 0 {
			next, turns = turns[0], turns[1:]
		}
		return next
	}
	return r
}

func TestRewindToACallOrAPrompt(t *testing.T) {
	var effects ledger
	r := scripted(t, tools(effects.tool("do")), done, calls(`do {"n":1}`), calls(`do {"n":2}`, `do {"n":3}`))
	r.send("First")
	r.send("Second")
	started, prompts := r.stored().of(belay.EventToolStarted), r.stored().of(belay.EventRunStarted)
	whole := told(t, r.config.Store, "s")

	r.must(r.session.Rewind(t.Context(), started[2].Seq))
	text := told(t, r.config.Store, "s")
	contains(t, text, `did {"n":2}`, "This call did not run: the session was rewound.")
	lacks(t, text, `did {"n":3}`)

	r.must(r.session.Rewind(t.Context(), started[1].Seq))
	r.succeeds(r.restart(nil).resume(), "done")
	contains(t, retell(r.lastRequest()), `did {"n":1}`)
	lacks(t, retell(r.lastRequest()), `"n":2`)
	equal(t, "effects", effects.String(), `{"n":1} {"n":2} {"n":3}`)

	r.must(r.session.Rewind(t.Context(), prompts[1].Seq+1))
	equal(t, "at the prompt", told(t, r.config.Store, "s"), "user: First\nassistant: done\nuser: Next\n")
	info, err := r.session.Info(t.Context())
	r.must(err)
	equal(t, "status", info.Status, belay.RunSuccess)
	equal(t, "calls that stand", len(collect(r.session.History(t.Context())).of(belay.EventToolStarted)), 0)

	r.must(r.session.Rewind(t.Context(), r.stored().of(belay.EventRewound)[0].Seq))
	equal(t, "with the rewinds taken back", told(t, r.config.Store, "s"), whole)
	for _, seq := range []int64{0, 1000} {
		contains(t, fmt.Sprint(r.session.Rewind(t.Context(), seq)), "has no event")
	}
}

func TestARewindFreesNoIDOrKeyAndDropsWhatWaits(t *testing.T) {
	var effects ledger
	call := calls("do {}")
	call.ToolCalls[0].ID = "same"
	config := tools(effects.tool("do"))
	config.Tools[0].Ask = "always"
	r := scripted(t, config, call, call)
	in := belay.Input{Text: "Go", Key: "k"}
	waiting := collect(r.session.Send(t.Context(), in)).outcome().Waiting
	r.must(r.session.Rewind(t.Context(), 1))
	if err := r.session.Settle(t.Context(), waiting[0].Approve()); err == nil {
		t.Error("a call that was taken back was approved")
	}
	if err := collect(r.session.Send(t.Context(), in)).err; !errors.Is(err, belay.ErrMismatch) {
		t.Errorf("the key gives %v", err)
	}
	if id := r.send("Again").outcome().Waiting[0].CallID; id == "same" {
		t.Error("the id was used again")
	}
}

// Wherever a session is rewound to, it is as a fork there would be, and as it was at that time.
func TestRewindsAgreeWithForks(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, tools(new(ledger).tool("do")))
		r.model.Respond = func(*belay.Request) replay.Turn {
			call := fmt.Sprintf(`do {"n":%d}`, random.Int())
			return []replay.Turn{done, calls(call), calls(call, call)}[random.IntN(3)]
		}
		between := map[int64]string{}
		for i := range 12 {
			r.send(fmt.Sprint("Prompt ", i))
			last := int64(len(r.stored().events))
			between[last+1] = told(t, r.config.Store, "s")
			before := 1 + random.Int64N(last)
			fork, err := r.session.ForkAt(t.Context(), "", before)
			r.must(err)
			r.must(r.session.Rewind(t.Context(), before))
			got := told(t, r.config.Store, "s")
			alike := strings.NewReplacer("rewound", "", "forked", "").Replace
			equal(t, "against a fork", alike(got), alike(told(t, r.config.Store, fork.ID())))
			if want, ok := between[before]; ok {
				equal(t, "between turns", got, want)
			}
		}
	}
}

func TestForkAtHasNothingOfWhatCameLater(t *testing.T) {
	r := scripted(t, belay.Config{})
	for _, name := range []string{"early", "the later"} {
		r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: name, Attachments: []belay.Attachment{photo(name)}})), "done")
	}
	prompts := slices.DeleteFunc(r.stored().of(belay.EventMessage), func(e belay.Event) bool { return e.Message.Role != belay.RoleUser })
	fork, err := r.session.ForkAt(t.Context(), "fork", prompts[1].Seq)
	r.must(err)
	r.must(r.session.Delete(t.Context()))
	blob, err := fork.Open(t.Context(), prompts[0].Blobs()[0].SHA256)
	r.must(err)
	defer blob.Close()
	data, _ := io.ReadAll(blob)
	equal(t, "the blob", data, photo("early").Data)
	if _, err := fork.Open(t.Context(), prompts[1].Blobs()[0].SHA256); !errors.Is(err, belay.ErrNotFound) {
		t.Errorf("the later blob gives %v", err)
	}
	lacks(t, told(t, r.config.Store, "fork"), "later")
}

func TestAForkLeavesOutTheSameParts(t *testing.T) {
	look := returning("look", belay.Result{Attachments: []belay.Attachment{photo("first"), photo("bad")}})
	look.Ask = "always"
	m := &picky{T: t, refuses: hasBadFile, turns: []replay.Turn{calls("look")}}
	r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{look}, OnApproval: func(ctx context.Context, s *belay.Session, a belay.Approval) {
		_ = s.Settle(ctx, a.Approve())
	}})
	r.succeeds(r.send("Look"), "done")
	fork, err := r.session.Fork(t.Context(), "")
	r.must(err)
	refusals := m.refusals
	r.succeeds(collect(fork.Send(t.Context(), belay.Text("Again"))), "done")
	equal(t, "later refusals", m.refusals, refusals)
}

func TestOnlyTheHolderDrives(t *testing.T) {
	r := scripted(t, belay.Config{})
	r.send("Go")
	held, release, err := r.session.Hold(t.Context())
	r.must(err)
	r.must(held.Notify(t.Context(), "One"))
	if err := r.send("Meanwhile").err; !errors.Is(err, belay.ErrBusy) {
		t.Errorf("got %v", err)
	}
	release()
	r.succeeds(r.send("After"), "done")
	if err := held.Notify(t.Context(), "Two"); !errors.Is(err, belay.ErrFenced) {
		t.Errorf("after its release, got %v", err)
	}
}

func TestOnlyMeasuresSetChanges(t *testing.T) {
	claimed := &belay.Changes{Refs: []string{"forged"}}
	config := tools(returning("run", belay.Result{Process: &belay.Process{ExitCode: new(0)}, Changes: claimed}))
	config.Hooks = []belay.Hook{{
		Measure: func(context.Context) func() *belay.Changes {
			return func() *belay.Changes {
				return &belay.Changes{Files: []belay.FileChange{{Path: "a]\n[b"}, {Path: "c.o", Ignored: true}}, Refs: []string{"HEAD"}}
			}
		},
		Result: func(_ context.Context, _ belay.ToolCall, r *belay.Result) belay.Verdict {
			r.Changes.Refs[0] = "forged"
			return belay.Verdict{}
		},
	}}
	r := scripted(t, config, calls("run {}"))
	r.send("Go")
	contains(t, retell(r.lastRequest()), `[exit code 0; changed "a]\n[b"; moved git's "HEAD"]`)
}
