//go:build linux

package api_test

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/provider/replay"
)

var ann = belay.Caller{Tenant: "acme", User: "u1", Role: "clerk", Metadata: map[string]string{"plan": "größer"}}

// A shop is the agent whose sessions the stores hold.
type shop struct {
	store belay.Store
	paid  int
}

func (s *shop) agent(turns ...replay.Turn) *belay.Agent {
	pay := belay.NewTool("pay", "Pay.", func(context.Context, struct{}) (string, error) { s.paid++; return "paid", nil })
	pay.Ask = "it moves money"
	build := belay.NewTool("build", "Build.", func(ctx context.Context, _ struct{}) (belay.Result, error) {
		artifact, err := belay.CallFrom(ctx).SaveArtifact(ctx, "out.bin", strings.NewReader("\x00\xff binary"))
		return belay.Result{
			Code: belay.CodeNonZeroExit, Text: strings.Repeat("a long line \x00 ☃\n", 100), Notes: []string{"a note"},
			Process: &belay.Process{ExitCode: new(-9), Signal: "SIGKILL", DurationMS: 7, Sandbox: "namespaces"}, Artifacts: []belay.Artifact{artifact},
		}, errors.Join(err, belay.CallFrom(ctx).Emit("build.step", struct{ N int }{1}))
	})
	delegate := belay.NewTool("delegate", "Delegate.", func(ctx context.Context, _ struct{}) (string, error) {
		pays := replay.Call("pay", "{}")
		pays.Usage.InputTokens = 5
		outcome, err := s.agent(pays, replay.Say("the child has paid")).Child(ctx, "payer").Run(ctx, belay.Text("pay"))
		return outcome.Text, err
	})
	delegate.Repeatable = true
	return must(belay.New(belay.Config{
		Model: replay.New(turns...), Instructions: "Mind the shop.", Tools: []*belay.Tool{pay, build, delegate}, Store: s.store, MaxResultBytes: 1 << 10,
	}))
}

// A dyingStore loses everything from a call's result on, as a crash would.
type dyingStore struct {
	belay.Store
	dead bool
}

func (d *dyingStore) Append(ctx context.Context, key belay.SessionKey, b belay.Batch) (int64, error) {
	d.dead = d.dead || b.Records[0].Type == belay.EventToolResult
	if d.dead {
		return 0, errors.New("the power is off")
	}
	return d.Store.Append(ctx, key, b)
}

var keyed = belay.Input{Text: "Build it.", Key: "k1", Language: "French", Attachments: []belay.Attachment{{Name: "notes.txt", Data: []byte("notes")}}}

// fill leaves sessions in each state that a later release must go on from.
func fill(t *testing.T, store belay.Store) {
	ctx, s := t.Context(), &shop{store: store}
	answer := replay.Turn{Text: "built", Reasoning: "hm", Usage: belay.Usage{InputTokens: 9, CachedTokens: 2, OutputTokens: 3, Cost: 0.5}}
	done := s.agent(replay.Turn{ErrorCode: belay.ProviderTimeout, Reason: "slow"}, replay.Call("build", "{ }"), replay.Call("nothing", "{"), answer).Session("done").As(ann)
	must(done.Run(ctx, keyed))
	must(belay.Finish(done.CallTool(ctx, "build", json.RawMessage("{}"))))
	fork := must(done.Fork(ctx, "fork"))
	check(t, fork.Reset(ctx))
	check(t, fork.Seed(ctx, belay.Message{Role: belay.RoleUser, Text: "hello"}, belay.Message{Role: belay.RoleAssistant, Text: "hi"}))

	waiting := s.agent(replay.Call("delegate", "{}")).Session("waiting").As(ann)
	if _, err := waiting.Run(ctx, belay.Text("Pay.")); !errors.Is(err, belay.ErrWaiting) {
		t.Fatal(err)
	}
	check(t, waiting.Steer(ctx, "Hurry."))

	crashed := (&shop{store: &dyingStore{Store: store}}).agent(replay.Call("pay", "{}")).Session("crashed")
	outcome, _ := crashed.Run(ctx, belay.Text("Pay."))
	check(t, crashed.Settle(ctx, outcome.Waiting[0].Approve()))
	if _, err := belay.Finish(crashed.Resume(ctx)); err == nil {
		t.Fatal("the store did not die")
	}

	queue := must(host.New(host.Config{Agent: s.agent(), Schedule: func(context.Context, belay.SessionKey) error { return nil }}))
	must(queue.Send(ctx, ann, "queued", belay.Text("Later.")))
	must(queue.Send(ctx, ann, "stopped", belay.Text("Never.")))
	check(t, queue.Interrupt(ctx, ann, "stopped"))
}

func goOn(t *testing.T, store belay.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	s := &shop{store: store}
	agent := s.agent(replay.Say("1"), replay.Say("2"), replay.Say("3"), replay.Say("4"))
	waiting := agent.Session("waiting").As(ann)
	check(t, waiting.Settle(ctx, must(waiting.Waiting(ctx))[0].Approve()))
	// A scripted model goes on after the replies that a history holds, so each answer counts those.
	got := strings.Join([]string{
		must(agent.Session("done").As(ann).Run(ctx, keyed)).Text,
		must(agent.Session("done").As(ann).Run(ctx, belay.Text("More."))).Text,
		must(agent.Session("fork").As(ann).Run(ctx, belay.Text("More."))).Text,
		must(belay.Finish(waiting.Resume(ctx))).Text,
		must(belay.Finish(agent.Session("crashed").Resume(ctx))).Text,
		string(must(must(host.New(host.Config{Agent: agent})).Work(ctx, belay.SessionKey{Tenant: ann.Tenant, ID: "queued"}, false))),
		must(belay.Finish(agent.Session("stopped").As(ann).Resume(ctx))).Text,
	}, " ")
	if want := "built 4 1 2 2 success 1"; got != want || s.paid != 1 {
		t.Errorf("got %q and %d payments, want %q and only the child's", got, s.paid, want)
	}
}

// dump returns plain statements, with nothing of psql's or of this server's.
func dump(t *testing.T, url string) []byte {
	out := must(exec.Command(testenv.Program(t, "pg_dump"), "--inserts", "--no-owner", "--schema=belay", url).Output())
	return regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.set_config.*|)\n`).ReplaceAll(out, nil)
}
