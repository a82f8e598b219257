package belay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func TestAOneOffSessionLeavesNothingInTheStore(t *testing.T) {
	r := newRig(t, belay.Config{}, replay.Say("one"), replay.Say("two"))
	r.session = r.agent.Scratch()
	r.succeeds(r.send("First"), "one")
	r.succeeds(r.send("Second"), "two")
	outcome, err := r.agent.Run(t.Context(), "Afresh")
	equal(t, "a run of its own", fmt.Sprint(outcome, err), "one <nil>")
	list, _ := r.agent.Sessions(t.Context(), belay.Filter{AllTenants: true})
	equal(t, "stored", len(list), 0)
}

func TestSeedAndReset(t *testing.T) {
	r := newRig(t, belay.Config{}, replay.Say("one"), replay.Say("two"))
	r.must(r.session.Seed(t.Context(), belay.Message{Role: belay.RoleUser, Text: "Hi"}, belay.Message{Role: belay.RoleAssistant, Text: "Hello"}))
	contains(t, fmt.Sprint(r.resume().err), "no turn to resume")
	contains(t, fmt.Sprint(r.session.Seed(t.Context(), belay.Message{Role: belay.RoleTool, Text: "x"})), "a user's or an assistant's")
	r.succeeds(r.send("First"), "one")
	equal(t, "seeded", retell(r.lastRequest()), "user: Hi\nassistant: Hello\nuser: First\n")

	r.must(r.session.Reset(t.Context()))
	r.succeeds(r.send("Second"), "two")
	equal(t, "reset", retell(r.lastRequest()), "user: Second\n")
	contains(t, r.stored().json(), "Hello", "First")
}

func TestAForkRunsNoPendingCallAndInheritsNoApproval(t *testing.T) {
	var l ledger
	r := payRig(t, &l, calls(`pay {"n":1}`, `log {"n":2}`), done)
	r.session = r.session.As(belay.Caller{User: "u"})
	r.approve(r.waits(r.send("Go"), 1)[0])
	before := r.stored().json()

	fork, err := r.agent.Session("s").Fork(t.Context(), "f")
	r.must(err)
	r.succeeds(collect(fork.Resume(t.Context())), "done")
	log := collect(fork.Events(t.Context(), 0))
	equal(t, "codes", log.codes(), []belay.Code{belay.CodeInterrupted, belay.CodeInterrupted})
	equal(t, "approvals", len(log.of(belay.EventApprovalSettled)), 0)
	equal(t, "effects", l.String(), "")
	equal(t, "the original", r.stored().json(), before)
	owned, _ := r.agent.Sessions(t.Context(), belay.Filter{User: "u"})
	equal(t, "the user's sessions", len(owned), 2)

	_, err = r.session.Fork(t.Context(), "f")
	contains(t, fmt.Sprint(err), "exists already")
	_, err = r.agent.Session("unknown").Fork(t.Context(), "g")
	equal(t, "an unknown session", errors.Is(err, belay.ErrNotFound), true)
}

func TestANewMessageClosesTheCallsOfAnUnfinishedTurn(t *testing.T) {
	var l ledger
	r := newRig(t, tools(l.tool("pay")), calls("pay"), done)
	for e, err := range r.session.Send(t.Context(), belay.Text("Pay")) {
		r.must(err)
		if e.Message != nil && len(e.Message.ToolCalls) > 0 {
			break
		}
	}
	tr := r.succeeds(r.send("No, stop"), "done")
	equal(t, "outcomes", len(tr.of(belay.EventRunFinished)), 1)
	contains(t, retell(r.lastRequest()), "did not run: a new message came first")
	equal(t, "effects", l.String(), "")
}

func TestAKeyStartsOneTurn(t *testing.T) {
	r := newRig(t, belay.Config{}, fault(belay.AuthInvalid), replay.Say("one"), replay.Say("two"))
	send := func(key string) trace { return collect(r.session.Send(t.Context(), belay.Input{Text: "Go", Key: key})) }
	r.fails(send("a"), belay.AuthInvalid, "")
	r.succeeds(send("a"), "one")
	r.succeeds(send("b"), "two")
	r.succeeds(send("a"), "one")
	r.succeeds(send("b"), "two")
	r.succeeds(r.resume(), "two")
	for _, key := range []string{"a", "b"} {
		_, err := r.session.Run(t.Context(), belay.Input{Text: "Something else", Key: key})
		equal(t, "other input", errors.Is(err, belay.ErrMismatch), true)
	}
	equal(t, "prompts", strings.Count(r.stored().json(), `"role":"user"`), 2)
}

func TestSessionsAreDeletedByUserOrAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, belay.Config{}, done)
		for _, id := range []string{"a1", "b1", "a2", "b2"} {
			_, err := r.agent.Session(id).As(belay.Caller{User: id[:1]}).Run(t.Context(), belay.Text("The task\nof "+id))
			r.must(err)
			time.Sleep(24 * time.Hour)
		}
		deleted := func(f belay.Filter) (titles []string) {
			list, err := r.agent.DeleteSessions(t.Context(), f)
			r.must(err)
			for _, info := range list {
				titles = append(titles, info.Title)
			}
			return titles
		}
		equal(t, "by age", deleted(belay.Filter{UpdatedBefore: time.Now().Add(-80 * time.Hour)}), []string{"The task of a1"})
		equal(t, "by user", deleted(belay.Filter{User: "b"}), []string{"The task of b2", "The task of b1"})
		equal(t, "the rest", deleted(belay.Filter{All: true}), []string{"The task of a2"})
		equal(t, "again", errors.Is(r.agent.Session("a2").Delete(t.Context()), belay.ErrNotFound), true)
	})
}

func TestFollowMissesAndRepeatsNothing(t *testing.T) {
	r := newRig(t, tools(new(ledger).tool("pay")), replay.Say("one"), calls("pay"), done)
	after := r.succeeds(r.send("First"), "one").of(belay.EventMessage)[0].Seq
	followed := make(chan trace)
	go func() {
		var tr trace
		for e, err := range r.session.Follow(t.Context(), after) {
			if tr.events = append(tr.events, e); err != nil || tr.outcome().Text == "done" {
				break
			}
		}
		followed <- tr
	}()
	r.succeeds(r.send("Second"), "done")
	equal(t, "events", (<-followed).json(), collect(r.session.Events(t.Context(), after)).json())
}

func TestADamagedLogIsReportedAndCanBeDeleted(t *testing.T) {
	for _, record := range []belay.Record{
		{Type: belay.EventMessage, Data: json.RawMessage(`{"ro`)},
		{Type: belay.EventToolResult, Data: json.RawMessage(`{"call_id":"never made"}`)},
	} {
		r := newRig(t, belay.Config{}, done)
		r.succeeds(r.send("Go"), "done")
		seq, err := r.config.Store.Append(t.Context(), belay.SessionKey{ID: "s"}, belay.Batch{Records: []belay.Record{record}})
		r.must(err)
		contains(t, fmt.Sprint(r.send("On").err), fmt.Sprintf(`event %d (%s) of session "s" is damaged`, seq, record.Type))
		r.must(r.session.Delete(t.Context()))
	}
}

func TestARedactedPromptIsSentButNeverStored(t *testing.T) {
	for stored, later := range map[string]string{"My card is ####": "My card is ####", "": "[This prompt was not stored.]"} {
		r := newRig(t, tools(new(ledger).tool("pay")), calls("pay"), replay.Say("one"), done)
		r.restart(func(c *belay.Config) { c.Model = thinking(r.model) })
		_, err := r.session.Run(t.Context(), belay.Input{Text: "My card is 4111", Stored: &stored, Language: "French"})
		r.must(err)
		contains(t, retell(r.lastRequest()), "My card is 4111\n\nReply in French.")
		r.succeeds(r.send("On"), "done")
		contains(t, retell(r.lastRequest()), later)
		equal(t, "thinking signed over the other text", signatures(r.lastRequest()), 0)
		list, _ := r.agent.Sessions(t.Context(), belay.Filter{})
		lacks(t, r.stored().json()+list[0].Title, "card is 4111")
	}
}

func picture(w, h int) []byte {
	var b bytes.Buffer
	_ = png.Encode(&b, image.NewGray(image.Rect(0, 0, w, h)))
	return b.Bytes()
}

func TestAttachmentsAreStoredByHashAndOutliveTheirOriginal(t *testing.T) {
	shot := []belay.Attachment{{Name: "shot.png", Data: picture(4, 4)}}
	r := newRig(t, tools(
		returning("good", belay.Result{Attachments: shot}),
		returning("bad", belay.Result{Text: `{"ok":false}`, Attachments: shot}),
		returning("junk", belay.Result{Text: "fine", Attachments: []belay.Attachment{{Data: []byte("\x89PNG\r\n\x1a\nxx")}}}),
	), calls("good", "bad", "junk"), replay.Say("one"), done)
	_, err := r.session.Run(t.Context(), belay.Input{Attachments: []belay.Attachment{{Name: "notes.txt", Data: []byte("\xef\xbb\xbfnotes")}}})
	r.must(err)
	lacks(t, r.stored().json(), "iVBOR")

	fork, err := r.session.Fork(t.Context(), "f")
	r.must(err)
	r.must(r.session.Delete(t.Context()))
	r.succeeds(collect(fork.Send(t.Context(), belay.Text("On"))), "done")
	messages := r.lastRequest().Messages
	equal(t, "the prompt's", messages[0].Attachments[0].MediaType+" "+string(messages[0].Attachments[0].Data), "text/plain notes")
	if got := messages[2].Attachments; len(got) != 1 || got[0].MediaType != "image/png" || !bytes.Equal(got[0].Data, shot[0].Data) {
		t.Errorf("want only the image of the call that succeeded, got %+v", got)
	}
	contains(t, messages[2].ToolOutputs[2].Text, "fine", "Nothing was attached", "damaged")
}

func TestAnArtifactIsKeptWithItsSession(t *testing.T) {
	r := newRig(t, tools(rawTool("t", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		a, err := belay.CallFrom(ctx).SaveArtifact(ctx, "out/report.txt", strings.NewReader("abc"))
		return belay.Result{Artifacts: []belay.Artifact{a}}, err
	})), calls("t"), done)
	a := r.succeeds(r.send("Go"), "done").results()[0].Artifacts[0]
	equal(t, "artifact", a, belay.Artifact{Path: "out/report.txt", Size: 3, SHA256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"})
	blob, err := r.session.Open(t.Context(), a.SHA256)
	r.must(err)
	defer blob.Close()
	data, _ := io.ReadAll(blob)
	equal(t, "data", string(data), "abc")
}

func TestAForkHasTheBlobsOfAToolsOwnEvents(t *testing.T) {
	var kept belay.Artifact
	tool := belay.NewTool("t", "", func(ctx context.Context, _ struct{}) (_ string, err error) {
		call := belay.CallFrom(ctx)
		kept, err = call.SaveArtifact(ctx, "a", strings.NewReader("kept"))
		return "", errors.Join(err, call.Emit("t.kept", map[string][]belay.Artifact{"blobs": {kept}}))
	})
	agent, err := belay.New(belay.Config{Tools: []*belay.Tool{tool}})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := belay.Finish(agent.Session("s").CallTool(t.Context(), "t", nil)); err != nil {
		t.Fatal(err)
	}
	fork, err := agent.Session("s").Fork(t.Context(), "fork")
	if err == nil {
		_, err = fork.Open(t.Context(), kept.SHA256)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestEveryWriteWithAKeyHappensOnce(t *testing.T) {
	var l ledger
	r := newRig(t, belay.Config{Tools: []*belay.Tool{l.tool("pay")}, MaxAttempts: 1}, fault(belay.ProviderTemporary), fault(belay.ProviderTemporary), done)
	ctx := t.Context()
	pay := func(args string) error {
		_, err := belay.Finish(r.session.CallTool(ctx, "pay", []byte(args), belay.WithKey("pay")))
		return err
	}
	r.must(pay(`{"n":1}`))
	r.must(pay(`{ "n": 1 }`))

	for range r.session.Send(ctx, belay.Text("Go")) {
		r.must(r.session.Steer(ctx, "Be brief", belay.WithKey("steer")))
	}
	equal(t, "steering", len(r.stored().of(belay.EventSteered)), 1)

	before := len(r.stored().of(belay.EventRunStarted))
	first := collect(r.session.Resume(ctx, belay.WithKey("resume"))).outcome()
	equal(t, "the repeated outcome", collect(r.session.Resume(ctx, belay.WithKey("resume"))).outcome().Reason, first.Reason)
	equal(t, "resumes", len(r.stored().of(belay.EventRunStarted))-before, 1)

	r.must(pay(`{"n":1}`))
	equal(t, "payments", l.String(), `{"n":1}`)
	for _, err := range []error{
		pay(`{"n":2}`), r.session.Steer(ctx, "Be long", belay.WithKey("steer")), r.session.Steer(ctx, "Be brief", belay.WithKey("pay")),
	} {
		if !errors.Is(err, belay.ErrMismatch) {
			t.Errorf("another write under a key: %v", err)
		}
	}
}
