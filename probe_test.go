package belay_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pairing"
	"github.com/belay/belay/provider/replay"
)

// A picky server refuses some requests without saying why, and answers the others from a script.
type picky struct {
	*testing.T
	name    string
	refuses func(*belay.Request) bool
	code    belay.ErrorCode
	turns   []replay.Turn

	probes, refusals int
	last             *belay.Request
}

func (p *picky) Info() belay.ModelInfo { return belay.ModelInfo{Name: "picky" + p.name} }

func (p *picky) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	if err := pairing.Check(req.Messages); err != nil {
		p.Error(err)
	}
	if req.Probe {
		p.probes++
	}
	switch {
	case p.refuses(req):
		p.refusals++
		return nil, &belay.Error{Code: cmp.Or(p.code, belay.InputInvalid), Reason: "invalid message format", Refused: true}
	case req.Probe:
		return &belay.Reply{Cut: true, Usage: belay.Usage{InputTokens: 1, OutputTokens: 1}}, nil
	case asksForSummary(req):
		return &belay.Reply{Message: belay.Message{Text: "THE SUMMARY"}}, nil
	}
	next := done
	if len(p.turns) > 0 {
		next, p.turns = p.turns[0], p.turns[1:]
	}
	p.last = req
	return replay.New(next).Generate(ctx, new(belay.Request), emit)
}

func photo(name string) belay.Attachment {
	return belay.Attachment{Name: name, Data: picture(len(name), 1)}
}

func filesOf(req *belay.Request) (names []string) {
	for _, m := range req.Messages {
		for _, a := range m.Attachments {
			names = append(names, a.Name)
		}
	}
	return names
}

func hasBadFile(req *belay.Request) bool { return slices.Contains(filesOf(req), "bad") }

func TestARefusedFileIsLeftOutForGood(t *testing.T) {
	files := []belay.Attachment{photo("first"), photo("bad"), photo("the last")}
	for _, code := range []belay.ErrorCode{belay.InputInvalid, belay.ProviderTemporary} {
		for _, fromTool := range []bool{false, true} {
			t.Run(fmt.Sprint(code, fromTool), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					m, in := &picky{T: t, refuses: hasBadFile, code: code}, belay.Input{Text: "Look", Attachments: files}
					if fromTool {
						m.turns, in.Attachments = []replay.Turn{calls("look")}, nil
					}
					r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{returning("look", belay.Result{Text: "THE RESULT", Attachments: files})}})
					tr := r.succeeds(collect(r.session.Send(t.Context(), in)), "done")
					contains(t, tr.joined(belay.EventWarning), `without the file "bad", so`, "invalid message format")
					equal(t, "stored probes", len(tr.of(belay.EventProbed)), m.probes)

					refusals := m.refusals
					r.restart(nil).succeeds(r.send("Again"), "done")
					equal(t, "later refusals", m.refusals, refusals)
					equal(t, "files", filesOf(m.last), []string{"first", "the last"})
					equal(t, "tools", len(m.last.Tools), 2)
					contains(t, retell(m.last), `The file "bad" was left out`)

					other := &picky{T: t, name: "other", refuses: func(*belay.Request) bool { return false }}
					r = r.restart(func(c *belay.Config) { c.Model = other })
					r.succeeds(r.send("And you?"), "done")
					equal(t, "another model's files", len(filesOf(other.last)), 3)
				})
			})
		}
	}
}

func TestARefusedToolIsLeftOutByName(t *testing.T) {
	var many []*belay.Tool
	for i := range 200 {
		many = append(many, returning(fmt.Sprint("t", 199-i), belay.Result{}))
	}
	named := func(name string) func(*belay.Tool) bool { return func(t *belay.Tool) bool { return t.Name == name } }

	m := &picky{T: t, refuses: func(req *belay.Request) bool { return slices.ContainsFunc(req.Tools, named("t77")) }}
	r := newRig(t, belay.Config{Model: m, Tools: many})
	contains(t, r.succeeds(r.send("Go"), "done").joined(belay.EventWarning), "without the tool t77, so")
	equal(t, "tools", len(m.last.Tools), 200) // with read_result
	contains(t, retell(m.last), "you do not have them: t77.")

	m = &picky{T: t, refuses: func(req *belay.Request) bool { return len(req.Tools) > 128 }}
	r = newRig(t, belay.Config{Model: m, Tools: many})
	r.succeeds(r.send("Go"), "done")
	if len(m.last.Tools) != 128 || !slices.ContainsFunc(m.last.Tools, named("t199")) || m.probes > 30 {
		t.Errorf("%d probes left %d tools, or not those that were given first", m.probes, len(m.last.Tools))
	}
}

func TestRefusedTextEndsNoSession(t *testing.T) {
	m := &picky{T: t, turns: []replay.Turn{calls("good", "bad")}}
	m.refuses = func(req *belay.Request) bool { return strings.Contains(retell(req), "POISON") }
	r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{returning("good", belay.Result{Text: "FINE"}), returning("bad", belay.Result{Text: "POISON"})}})
	r.succeeds(r.send("Go"), "done")
	contains(t, retell(m.last), "FINE", "its result was left out")

	// The task itself is never left out, but it does not fail the next one.
	r.fails(r.send("POISON"), belay.InputInvalid, "invalid message format")
	r.succeeds(r.send("Something else"), "done")
	contains(t, retell(m.last), "FINE", "This message was left out")
}

func TestARefusalOfTheSizeLeadsToASummary(t *testing.T) {
	m := &picky{T: t, refuses: func(req *belay.Request) bool { return len(retell(req)) > 20_000 }}
	for i := range 8 {
		m.turns = append(m.turns, calls(fmt.Sprintf(`read {"n":%d}`, i)))
	}
	r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{returning("read", belay.Result{Text: strings.Repeat("page ", 800)})}})
	tr := r.succeeds(r.send("Go"), "done")
	if len(tr.of(belay.EventCompacted)) == 0 || len(tr.of(belay.EventLeftOut)) > 0 {
		t.Error(tr.json())
	}
}

func TestARefusedAnswerSaysNothingOfTheWindow(t *testing.T) {
	m := &picky{T: t, turns: []replay.Turn{{Text: "POISON"}}}
	m.refuses = func(req *belay.Request) bool {
		return slices.ContainsFunc(req.Messages, func(m *belay.Message) bool { return m.Text == "POISON" })
	}
	r := newRig(t, belay.Config{Model: m})
	r.succeeds(r.send("Go"), "POISON")
	for _, e := range r.succeeds(r.send("Again"), "done").of(belay.EventAttemptFailed) {
		equal(t, "remembered size", e.Attempt.RefusedTokens, 0)
	}
}

func TestARefusalThatNothingMendsChangesNothing(t *testing.T) {
	down := true
	m := &picky{T: t, refuses: func(*belay.Request) bool { return down }}
	r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{returning("look", belay.Result{})}})
	r.fails(collect(r.session.Send(t.Context(), belay.Input{Text: "Go", Attachments: []belay.Attachment{photo("a")}})), belay.InputInvalid, "invalid message format")
	equal(t, "probes", m.probes, 2)
	down = false
	r.succeeds(r.resume(), "done")
	equal(t, "files and tools", len(filesOf(m.last))+len(m.last.Tools), 3)
}

func TestARefusalThatIsNotRepeatedChangesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &picky{T: t}
		m.refuses = func(*belay.Request) bool { return m.refusals == 0 }
		r := newRig(t, belay.Config{Model: m})
		r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: "Go", Attachments: []belay.Attachment{photo("a")}})), "done")
		equal(t, "files", filesOf(m.last), []string{"a"})
	})
}

// counting returns a model that counts a token a word, reports what report makes of
// that, and reads five pages before it answers.
func counting(report func(req *belay.Request, tokens int) int, whole *bool) belay.Model {
	rounds := 0
	return &modelFunc{belay.ModelInfo{Name: "local"}, func(_ context.Context, req *belay.Request, _ func(belay.Delta)) (*belay.Reply, error) {
		tokens := len(strings.Fields(req.Instructions + retell(req)))
		reply := &belay.Reply{Message: belay.Message{Text: "done"}, Usage: belay.Usage{InputTokens: report(req, tokens), OutputTokens: 1}}
		if !req.Probe && !asksForSummary(req) {
			*whole = reply.Usage.InputTokens == tokens
			if rounds++; rounds <= 5 {
				reply.Message.ToolCalls = calls(fmt.Sprintf(`read {"n":%d}`, rounds)).ToolCalls
			}
		}
		return reply, nil
	}}
}

func TestInputThatAServerDropsNeverEndsInSuccess(t *testing.T) {
	read := []*belay.Tool{returning("read", belay.Result{Text: strings.Repeat("page ", 1500)})}
	var whole bool
	capped := func(_ *belay.Request, tokens int) int { return min(tokens, 4096) }

	r := newRig(t, belay.Config{Model: counting(capped, &whole), Tools: read})
	tr := r.succeeds(r.send("THE TASK"), "done")
	for _, e := range tr.of(belay.EventMessage) {
		if e.Usage != nil && e.Usage.InputTokens >= 4096 {
			t.Errorf("a reply to a truncated request was kept: %s", tr.json())
		}
	}
	equal(t, "the answer's request was read whole", whole, true)

	r = newRig(t, belay.Config{Model: counting(capped, &whole), Tools: read})
	r.fails(r.send(strings.Repeat("word ", 6000)), belay.ContextOverflow, "read only 4096 tokens")

	// Text with few spaces has fewer words than the server counts tokens.
	for task, limit := range map[string]int{strings.Repeat("请完成这个任务", 3000): 5000, strings.Repeat("internationally ", 2000): 4095} {
		byBytes := func(req *belay.Request, _ int) int { return min(len(req.Instructions+retell(req))/4, limit) }
		r = newRig(t, belay.Config{Model: counting(byBytes, &whole), Tools: read})
		r.fails(r.send(task), belay.ContextOverflow, fmt.Sprint("read only ", limit))
	}

	r = newRig(t, belay.Config{Model: counting(func(*belay.Request, int) int { return 2048 }, &whole), Tools: read})
	equal(t, "failed attempts with a fixed count", len(r.succeeds(r.send("THE TASK"), "done").of(belay.EventAttemptFailed)), 0)

	// A true count that is a usual length by chance says nothing of a limit soon after it.
	first := 0
	byChance := func(_ *belay.Request, tokens int) int {
		first = cmp.Or(first, tokens)
		return min(tokens-first+2048, 3000)
	}
	r = newRig(t, belay.Config{Model: counting(byChance, &whole), Tools: read})
	failed := r.send(strings.Repeat("word ", 1900)).of(belay.EventAttemptFailed)
	equal(t, "the first fault", failed[0].Attempt.ContextWindow, 3000)

	// Some servers count only what they had not cached.
	uncached := func(req *belay.Request, tokens int) int {
		if req.Instructions == "" {
			return min(tokens, 1510)
		}
		return tokens
	}
	r = newRig(t, belay.Config{Model: counting(uncached, &whole), Tools: read})
	equal(t, "failed attempts", len(r.succeeds(r.send("THE TASK"), "done").of(belay.EventAttemptFailed)), 0)
}

func TestTheModelIsToldOfAReplyThatWasOfNoUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, belay.Config{}, replay.Turn{}, replay.Turn{}, done)
		r.succeeds(r.send("Go"), "done")
		equal(t, "notices", strings.Count(retell(r.lastRequest()), "Your last reply was empty"), 1)
	})
}

func TestAProvidersFilterTriesTheFallbacksAndAHooksDoesNot(t *testing.T) {
	r := newRig(t, belay.Config{Fallbacks: []belay.Model{failing("second", always(nil))}}, fault(belay.ContentFiltered))
	r.succeeds(r.send("Go"), "done")

	block := belay.Hook{Text: func(context.Context, *string) belay.Verdict { return belay.Block("no") }}
	r = newRig(t, belay.Config{Fallbacks: []belay.Model{failing("second", always(nil))}, Hooks: []belay.Hook{block}}, done)
	equal(t, "attempts", len(r.fails(r.send("Go"), belay.ContentFiltered, "no").of(belay.EventAttemptFailed)), 1)
}

func TestAModelOfNoKnownWindowIsCompactedInItsCachedPrefix(t *testing.T) {
	var before *belay.Request
	m := &picky{T: t}
	m.refuses = func(req *belay.Request) bool {
		if asksForSummary(req) && (!slices.Equal(req.Messages[:len(before.Messages)], before.Messages) || !slices.Equal(req.Tools, before.Tools) || req.NoTools) {
			t.Error("the summary's request does not extend the one before")
		}
		before = req
		return len(retell(req)) > 4*128_000
	}
	for i := range 20 {
		m.turns = append(m.turns, calls(fmt.Sprintf(`read {"n":%d}`, i)))
	}
	r := newRig(t, belay.Config{Model: m, Tools: []*belay.Tool{returning("read", belay.Result{Text: strings.Repeat("page ", 6000)})}})
	equal(t, "summaries", len(r.succeeds(r.send("Go"), "done").of(belay.EventCompacted)), 1)
	equal(t, "refusals", m.refusals, 0)
}

func TestAModelIsAskedForTheSchemaAndTheCall(t *testing.T) {
	end := returning("end", belay.Result{Text: "{}"})
	end.Final = true
	r := newRig(t, tools(end), calls("end"))
	r.succeeds(collect(r.session.Send(t.Context(), belay.Input{Text: "Go", RequireFinal: true, Schema: []byte(`{"type":"object"}`)})), "{}")
	equal(t, "the request", fmt.Sprint(r.lastRequest().RequireCall, string(r.lastRequest().Schema)), `true{"type":"object"}`)
}
