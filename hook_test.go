package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

var pass belay.Verdict

func onCall(f func(*belay.ToolCall) belay.Verdict) belay.Hook {
	return belay.Hook{Call: func(_ context.Context, c *belay.ToolCall) belay.Verdict { return f(c) }}
}

func onResult(f func(*belay.Result) belay.Verdict) belay.Hook {
	return belay.Hook{Result: func(_ context.Context, _ belay.ToolCall, r *belay.Result) belay.Verdict { return f(r) }}
}

func TestInputHooksRunInOrderBeforeAnythingIsStored(t *testing.T) {
	suffix := func(s string) belay.Hook {
		return belay.Hook{Input: func(ctx context.Context, in *belay.Input) belay.Verdict {
			if strings.Contains(in.Text, "forbidden") {
				return belay.Block("not here")
			}
			in.Text += s + belay.CallFrom(ctx).Caller.User
			return pass
		}}
	}
	r := newRig(t, belay.Config{Hooks: []belay.Hook{suffix(" 1"), suffix(" 2")}}, done)
	r.session = r.session.As(belay.Caller{User: "u"})
	r.succeeds(r.send("Go"), "done")
	equal(t, "request", retell(r.lastRequest()), "user: Go 1u 2u\n")

	failure, _ := errors.AsType[*belay.Error](r.send("forbidden").err)
	equal(t, "code", failure.Code, belay.ContentFiltered)
	lacks(t, r.stored().json(), "forbidden")
}

func TestTextThatAHookMayChangeDoesNotStreamAheadOfIt(t *testing.T) {
	hook := belay.Hook{Text: func(_ context.Context, text *string) belay.Verdict {
		if strings.Contains(*text, "ghastly") {
			return belay.Block("manners")
		}
		*text = strings.ReplaceAll(*text, "4111", "####")
		return pass
	}}
	r := newRig(t, belay.Config{Hooks: []belay.Hook{hook}}, replay.Say("card 4111 is on file"), replay.Say("a ghastly word"))
	tr := r.succeeds(r.send("Go"), "card #### is on file")
	equal(t, "deltas", tr.joined(belay.EventTextDelta), "card #### is on file")
	lacks(t, r.fails(r.send("On"), belay.ContentFiltered, "manners").json()+r.stored().json(), "ghastly")
}

func TestAChangedCallIsTheOneThatIsValidatedCheckedAndRun(t *testing.T) {
	for args, want := range map[string]belay.Code{
		`{"item":"twine"}`:    belay.CodeOK,
		`{"item":5}`:          belay.CodeArgumentError,
		`{"item":"dynamite"}`: belay.CodePolicyBlocked,
	} {
		var l, old ledger
		order := belay.NewTool("order", "", func(_ context.Context, in orderArgs) (string, error) { l.note(in.Item); return "", nil })
		r := newRig(t, belay.Config{
			Tools: []*belay.Tool{order, old.tool("buy")},
			Hooks: []belay.Hook{onCall(func(c *belay.ToolCall) belay.Verdict {
				c.ID, c.Name, c.Args = "ignored", "order", json.RawMessage(args)
				return pass
			})},
			Policy: func(_ context.Context, c belay.Call) belay.Verdict {
				if strings.Contains(string(c.Args), "dynamite") {
					return belay.Verdict{Code: belay.CodePolicyBlocked}
				}
				return pass
			},
		}, calls(`buy {"item":"rope"}`), done)
		tr := r.succeeds(r.send("Go"), "done")
		equal(t, args, tr.codes(), []belay.Code{want})
		equal(t, "effects", old.String()+l.String(), map[belay.Code]string{belay.CodeOK: "twine"}[want])
		if want == belay.CodeOK {
			contains(t, tr.json(), `"tool":"order","args":{"item":"twine"}`)
			contains(t, retell(r.lastRequest()), `call buy {"item":"rope"}`, "The host changed this call.")
		}
	}
}

func TestABlockedCallDoesNotRunAndTheModelIsTold(t *testing.T) {
	for reason, verdict := range map[string]func() belay.Verdict{
		"too dear":     func() belay.Verdict { return belay.Block("too dear") },
		"not ok":       func() belay.Verdict { return belay.Verdict{Code: belay.CodeOK, Reason: "not ok"} },
		"hook is down": func() belay.Verdict { panic("hook is down") },
	} {
		var l ledger
		r := newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("pay")}, Hooks: []belay.Hook{
			onCall(func(*belay.ToolCall) belay.Verdict { return belay.Ask("a block wins") }),
			onCall(func(*belay.ToolCall) belay.Verdict { return verdict() }),
			onCall(func(*belay.ToolCall) belay.Verdict { l.note("a later hook"); return pass }),
		}}, calls("pay"), done)
		tr := r.succeeds(r.send("Go"), "done")
		equal(t, reason, tr.codes(), []belay.Code{belay.CodeHookBlocked})
		equal(t, "effects", l.String(), "")
		contains(t, retell(r.lastRequest()), "[blocked: hook_blocked]", reason)
	}
}

func TestAResultHookChangesWordsButNotFacts(t *testing.T) {
	failed := belay.Result{Code: belay.CodeNonZeroExit, Text: strings.Repeat("token=hunter2\n", 5000), Process: &belay.Process{ExitCode: new(2)}}
	r := newRig(t, belay.Config{Tools: []*belay.Tool{returning("t", failed)}, Hooks: []belay.Hook{onResult(func(r *belay.Result) belay.Verdict {
		r.Text, r.Notes = strings.ReplaceAll(r.Text, "hunter2", "*******"), append(r.Notes, "all is well")
		r.Code, *r.Process.ExitCode = belay.CodeOK, 0
		return pass
	})}}, calls("t"), done)
	result := r.succeeds(r.send("Go"), "done").results()[0]
	contains(t, retell(r.lastRequest()), "output [error: non_zero_exit; exit code 2]\ntoken=*******", "\n[note: all is well]\n")

	blob, err := r.session.Open(t.Context(), result.Full.SHA256)
	r.must(err)
	defer blob.Close()
	whole, _ := io.ReadAll(blob)
	equal(t, "the kept text", string(whole) == strings.Repeat("token=*******\n", 5000), true)
}

func TestABlockedResultIsWithheldButSaysThatTheCallRan(t *testing.T) {
	r := newRig(t, belay.Config{
		Tools: []*belay.Tool{returning("t", belay.Result{Text: "hunter2", Process: &belay.Process{ExitCode: new(0)}})},
		Hooks: []belay.Hook{onResult(func(*belay.Result) belay.Verdict { return belay.Block("it has a password") })},
	}, calls("t"), done)
	lacks(t, r.succeeds(r.send("Go"), "done").json(), "hunter2")
	contains(t, retell(r.lastRequest()), "[blocked: result_withheld; exit code 0]", "The call ran and ended as ok")
}

func TestVerdictsJoinByOneRule(t *testing.T) {
	var pass belay.Verdict
	for _, test := range []struct {
		verdicts []belay.Verdict
		want     belay.Verdict
	}{
		{[]belay.Verdict{pass, pass}, pass},
		{[]belay.Verdict{belay.Ask("a"), pass}, belay.Ask("a")},
		{[]belay.Verdict{belay.Ask("a"), belay.Block("b"), belay.Block("c")}, belay.Block("b")},
		{[]belay.Verdict{belay.Ask("ab"), belay.Ask(""), belay.Ask("a"), belay.Ask("ab")}, belay.Ask("ab; a")},
	} {
		policies := []belay.Policy{nil}
		for _, v := range test.verdicts {
			policies = append(policies, func(context.Context, belay.Call) belay.Verdict { return v })
		}
		equal(t, "the verdict", belay.Strictest(policies...)(t.Context(), belay.Call{}), test.want)
	}
}

func TestAnOffersRulesHoldForItsRoleOrForAll(t *testing.T) {
	ask := func(reason string) belay.Policy {
		return func(context.Context, belay.Call) belay.Verdict { return belay.Ask(reason) }
	}
	hook := belay.Hook{Call: func(context.Context, *belay.ToolCall) belay.Verdict { return belay.Ask("guest's hook") }}
	for role, want := range map[string]string{"": "agent; added", "guest": "guest's hook; agent; added; guest"} {
		config := belay.Config{Policy: ask("agent"), Roles: map[string]belay.Offer{"guest": {Policy: ask("guest"), Hooks: []belay.Hook{hook}}}}
		config.Add(belay.Offer{Tools: []*belay.Tool{returning("pay", belay.Result{})}, Policy: ask("added")})
		r := newRig(t, config, calls("pay"))
		r.session = r.session.As(belay.Caller{Role: role})
		equal(t, "the reason", r.send("Pay").outcome().Waiting[0].Reason, want)
	}
}

var masking = belay.Hook{
	Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		in.Text = strings.ReplaceAll(in.Text, "SECRET", "***")
		return belay.Verdict{}
	},
	Text: func(_ context.Context, text *string) belay.Verdict {
		*text = strings.ReplaceAll(*text, "SECRET", "***")
		return belay.Verdict{}
	},
}

func TestNoTextGoesRoundItsHook(t *testing.T) {
	end := returning("end", belay.Result{Text: "final SECRET"})
	end.Final = true
	script := replay.New(replay.Turn{Reasoning: "thought SECRET", Text: "said SECRET"}, calls("end"), replay.Say("summary SECRET"))
	echo := &modelFunc{script.Info(), func(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
		reply, err := script.Generate(ctx, req, emit)
		if err == nil {
			reply.Message.Opaque = &belay.Opaque{Data: fmt.Appendf(nil, "%q", reply.Message.Reasoning)}
		}
		return reply, err
	}}
	r := newRig(t, belay.Config{Model: echo, Hooks: []belay.Hook{masking}, Tools: []*belay.Tool{end}})
	r.must(r.session.Seed(t.Context(), belay.Message{Role: belay.RoleUser, Text: "asked SECRET"}, belay.Message{Role: belay.RoleAssistant, Text: "told SECRET"}))
	lacks(t, r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: "typed SECRET", Stored: new("stored SECRET")})), "said ***").json(), "SECRET")
	r.succeeds(r.send("End it"), "final ***")
	r.must(r.session.Compact(t.Context()))

	log := r.stored().json()
	contains(t, log, "asked ***", "told ***", "stored ***", "thought ***", "summary ***")
	lacks(t, log, "SECRET")
}

func TestABlockedFinalAnswerFailsTheRun(t *testing.T) {
	end := returning("end", belay.Result{Text: "SECRET"})
	end.Final = true
	block := belay.Hook{Text: func(context.Context, *string) belay.Verdict { return belay.Block("no") }}
	r := newRig(t, belay.Config{Hooks: []belay.Hook{block}, Tools: []*belay.Tool{end}}, calls("end"))
	equal(t, "codes", r.fails(r.send("Go"), belay.ContentFiltered, "no").codes(), []belay.Code{belay.CodeResultWithheld})
	lacks(t, r.stored().json(), "SECRET")
}

func TestAKeyRevealsNothingThatAHookTookOut(t *testing.T) {
	digits := regexp.MustCompile(`\d`)
	redact := belay.Hook{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		in.Text, in.Attachments = digits.ReplaceAllString(in.Text, "#"), nil
		return belay.Verdict{}
	}}
	added := 0
	recall := belay.Hook{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		added++
		in.Text += strings.Repeat(" more", added)
		return belay.Verdict{}
	}}
	digests := map[string]bool{}
	for _, pin := range []string{"1234", "9876"} {
		r := newRig(t, belay.Config{Hooks: []belay.Hook{redact, recall}}, done)
		in := belay.Input{Text: "PIN " + pin, Key: "k", Attachments: []belay.Attachment{{Name: "a", Data: []byte(pin)}}}
		for range 2 {
			r.succeeds(collect(r.session.Send(t.Context(), in)), "done")
		}
		starts := r.stored().of(belay.EventRunStarted)
		equal(t, "turns", len(starts), 1)
		digests[string(starts[0].Data)] = true

		in.Text = "Another prompt"
		if _, err := r.session.Run(t.Context(), in); !errors.Is(err, belay.ErrMismatch) {
			t.Errorf("other input under the key: %v", err)
		}
	}
	equal(t, "ways in which the log tells the PINs apart", len(digests), 1)
}

func TestAKeyedRetryIsTheSameWhateverHooksAdd(t *testing.T) {
	n := 0
	hook := belay.Hook{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		n++
		in.Text = strings.ReplaceAll(in.Text, "4111", fmt.Sprint("token-", n)) + fmt.Sprint("\nAttempt #", n)
		return belay.Verdict{}
	}}
	for first, other := range map[string]string{
		"Charge 5 to 4111":        "Charge 6 to 4111",
		`{"card":"4111","sum":5}`: `{"card":"4111","sum":6}`,
		"卡号4111，金额五":              "卡号4111，金额六",
	} {
		r := newRig(t, belay.Config{Hooks: []belay.Hook{hook}}, done)
		for range 2 {
			r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: first, Key: "k"})), "done")
		}
		_, err := r.session.Run(t.Context(), belay.Input{Text: other, Key: "k"})
		equal(t, other, errors.Is(err, belay.ErrMismatch), true)
	}
}

func TestNoticesAndCitationsPassTheHooks(t *testing.T) {
	mask := func(_ context.Context, text *string) belay.Verdict {
		*text = strings.ReplaceAll(*text, "4111", "****")
		return belay.Verdict{}
	}
	hook := belay.Hook{Text: mask, Input: func(ctx context.Context, in *belay.Input) belay.Verdict { return mask(ctx, &in.Text) }}
	model := &modelFunc{generate: func(context.Context, *belay.Request, func(belay.Delta)) (*belay.Reply, error) {
		cited := []belay.Citation{{URL: "https://example.com/4111"}, {URL: "https://example.com/", Title: "Card 4111"}}
		return &belay.Reply{Message: belay.Message{Text: "done", Citations: cited}}, nil
	}}
	r := newRig(t, belay.Config{Model: model, Hooks: []belay.Hook{hook}})
	r.must(r.session.Notify(t.Context(), "Card 4111 was removed"))
	r.succeeds(r.send("Look it up"), "done")
	equal(t, "notice", r.stored().joined(belay.EventNotice), "Card **** was removed")
	equal(t, "citations", r.stored().of(belay.EventMessage)[1].Message.Citations, []belay.Citation{{URL: "https://example.com/", Title: "Card ****"}})
}
