package server

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
)

const completions = "POST /v1/chat/completions"

const conversation = `{"messages":[{"role":"user","content":"one"},{"role":"assistant","content":"two"},{"role":"user","content":"say three"}]}`

func ask(prompt, more string) string {
	return fmt.Sprintf(`{"model":"belay","messages":[{"role":"user","content":%q}]%s}`, prompt, more)
}

// chatText returns the rest of a streamed completion's text, and its last message.
func (f *feed) chatText() (text, last string) {
	f.Helper()
	for line := range strings.Lines(f.rest()) {
		last = strings.TrimSpace(line)
		if last == "[DONE]" {
			continue
		}
		for _, c := range decoded[completion](f, last).Choices {
			if c.Delta.Content != nil {
				text += *c.Delta.Content
			}
		}
	}
	return text, last
}

func nodeWithOpenAI(t *testing.T) string {
	node := testenv.Program(t, "node")
	if exec.Command(node, "-e", `require.resolve("openai")`).Run() != nil {
		testenv.Skip(t, "the npm package openai, of testdata/package.json, is not on NODE_PATH")
	}
	return node
}

func TestTheOfficialOpenAIClient(t *testing.T) {
	t.Parallel()
	node, b := nodeWithOpenAI(t), newBed(t)
	out, err := exec.CommandContext(t.Context(), node, "testdata/openai.cjs", b.url+"/v1", "a.u", pngData(t)).CombinedOutput()
	if err != nil || !strings.HasSuffix(string(out), "passed\n") {
		t.Fatalf("%v\n%s", err, out)
	}
	// The client repeats a 409 or a 502 unless it is told not to.
	for _, status := range []string{"failed", "waiting"} {
		if list := all[belay.SessionInfo](b.as("a.u"), "/v1/sessions?status="+status); len(list) != 2 {
			t.Errorf("a streamed and a plain request left %d sessions %s", len(list), status)
		}
	}
}

func TestAFrontEndsHistoryReachesTheModel(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(s *setup) { s.agent.Instructions = "The agent's own." })
	r := b.as("a.u").expect(completions, `{"model":"gpt-x","temperature":0.2,"user":"boss","max_tokens":5,"stop":["x"],
		"tools":[{"type":"function","function":{"name":"theirs"}}],"tool_choice":"auto","messages":[
		{"role":"system","content":"Be brief."},
		{"role":"user","content":[{"type":"text","text":"Look"},{"type":"image_url","image_url":{"url":"data:image/png;base64,`+pngData(t)+`"}}]},
		{"role":"assistant","content":null,"tool_calls":[{"id":"1","type":"function","function":{"name":"theirs","arguments":"{}"}}]},
		{"role":"tool","tool_call_id":"1","content":"grey"},
		{"role":"assistant","content":"A square."},
		{"role":"developer","content":[{"type":"text","text":"No lists."}]},
		{"role":"user","content":[{"type":"text","text":"say fine"},{"type":"file","file":{"filename":"a.txt","file_data":"aGk="}}]}]}`,
		http.StatusOK, `"content":"fine"`)
	req := b.model.last.Load()
	var got []string
	for _, m := range req.Messages {
		got = append(got, string(m.Role)+": "+m.Text)
		for _, a := range m.Attachments {
			got = append(got, a.Name+": "+a.MediaType)
		}
	}
	want := []string{
		"user: Look\n[attachment 1]\n\nThe application gives these instructions for the whole conversation:\nBe brief.\n\nNo lists.",
		"user: A tool of the application returned:\ngrey", "assistant: A square.",
		"user: say fine\n[a.txt]", "attachment 1: image/png", "a.txt: text/plain",
	}
	if diff := cmp.Diff(want, got); diff != "" || strings.Contains(req.Instructions, "brief") {
		t.Errorf("%s\ninstructions: %s", diff, req.Instructions)
	}
	b.as("a.u").expect("GET /v1/sessions/"+r.header.Get(sessionHeader), "", http.StatusOK, `"user":"u"`)
}

func TestWhatFrontEndsSendIsTaken(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	const instructed = "\n\nThe application gives these instructions for the whole conversation:\n"
	png := pngData(t)
	m := func(role, content string) string { return fmt.Sprintf(`{"role":%q,"content":%s}`, role, content) }
	hi, half := m("user", `"hi"`), m("assistant", `"Once upon"`)
	seen := []string{"[attachment 1] +image/png"}
	for name, c := range map[string]struct{ messages, want []string }{
		"a Continue button":         {[]string{hi, half}, []string{"hi", "Once upon", continuePrompt}},
		"an empty message to go on": {[]string{hi, half, m("user", `""`)}, []string{"hi", "Once upon", continuePrompt}},
		"a nudge from the system":   {[]string{hi, half, m("system", `"Go on."`)}, []string{"hi", "Once upon", "Go on."}},
		"a place for the reply":     {[]string{hi, m("assistant", `""`)}, []string{"hi"}},
		"only instructions":         {[]string{m("system", `"Greet me."`), m("developer", `"Be brief."`)}, []string{"Greet me.\n\nBe brief."}},
		"instructions last":         {[]string{hi, m("System", `"Be brief."`)}, []string{"hi" + instructed + "Be brief."}},
		"only a greeting":           {[]string{m("system", `"Be brief."`), half}, []string{"[The chat begins.]" + instructed + "Be brief.", "Once upon", continuePrompt}},
		"reasoning": {[]string{hi, m("assistant", `[{"type":"thinking","thinking":"hm","signature":"x"},{"type":"redacted_thinking","data":"x"},
			{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"reasoning","text":"hm"},{"type":"text","text":"Yes"}]`), hi}, []string{"hi", "Yes", "hi"}},
		"other forms of text":   {[]string{m("user", `["a",null,{"text":"b"},{"type":"input_text","text":"c"}]`), m("user", `{"type":"text","text":"d"}`)}, []string{"a\n\nb\nc", "d"}},
		"image_url as a string": {[]string{m("user", `[{"type":"image_url","image_url":"data:image/png;base64,`+png+`"}]`)}, seen},
		"input_image":           {[]string{m("user", `[{"type":"input_image","image_url":"`+strings.ReplaceAll(png, "/", `\/`)+`"}]`)}, seen},
		"an image's source":     {[]string{m("user", `[{"type":"image","source":{"type":"base64","data":"`+png+`"}}]`)}, seen},
		"a tool's result": {[]string{hi, m("assistant", `[{"type":"tool_use","id":"1","input":{}}]`), m("user", `[{"type":"tool_result","content":[{"type":"text","text":"grey"}]}]`)},
			[]string{"hi", toolHeading + "\ngrey"}},
		"reasoning in pieces": {[]string{hi, m("assistant", `[{"type":"reasoning","text":["hm"]},"Yes"]`), hi}, []string{"hi", "Yes", "hi"}},
		"a tool's own JSON": {[]string{hi, m("tool", `{"degrees":3}`), m("tool", `[3,true]`)},
			[]string{"hi", toolHeading + "\n" + `{"degrees":3}`, toolHeading + "\n3\ntrue"}},
		"a document as text": {[]string{m("user", `[{"type":"document","source":{"type":"text","data":"Revenue"}}]`)}, []string{"[attachment 1] +text/plain"}},
		"a file that only another model took": {[]string{m("user", `[{"type":"image_url","image_url":"data:image/heic;base64,AAAAGGZ0eXBoZWljAAAAAP8="}]`), half, hi},
			[]string{"[A part of type \"image_url\" is left out.]", "Once upon", "hi"}},
		"what another model answered": {[]string{m("user", `[{"type":"input_audio"},{"type":"image_url","image_url":{"url":"/files/1.png"}}]`), half, hi},
			[]string{"[A part of type \"input_audio\" is left out.]\n[A part of type \"image_url\" is left out.]", "Once upon", "hi"}},
	} {
		body := `{"n":null,"stream":null,"response_format":null,"tool_choice":{"type":"auto"},"messages":[` + strings.Join(c.messages, ",") + `]}`
		resp := b.as("a.u").open(completions, strings.NewReader(body))
		answer := must(io.ReadAll(resp.Body))(t)
		resp.Body.Close()
		var got []string
		for _, m := range b.model.last.Load().Messages {
			for _, a := range m.Attachments {
				m = &belay.Message{Text: m.Text + " +" + a.MediaType}
			}
			got = append(got, m.Text)
		}
		if diff := cmp.Diff(c.want, got); diff != "" || resp.StatusCode != http.StatusOK {
			t.Errorf("%s: %s\n%s", name, answer, diff)
		}
	}
}

func TestInputHooksSeeAllThatAClientSends(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(s *setup) {
		s.agent.Hooks = []belay.Hook{{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
			if strings.Contains(in.Text, "4111") {
				return belay.Block("no card numbers")
			}
			return belay.Verdict{}
		}}}
	})
	c := b.as("a.u")
	for _, role := range []string{"system", "user", "assistant", "tool"} {
		body := `{"messages":[{"role":"user","content":"a"},{"role":"` + role + `","content":"4111"},{"role":"user","content":"say b"}]}`
		c.expect(completions, body, http.StatusBadRequest, "content_filtered", "no card numbers")
	}
	c.expect("GET /v1/sessions", "", http.StatusOK, `{"data":[]}`)
	c.expect(completions, conversation, http.StatusOK)
	want := "[Earlier, the user said:]\none\n\n[Earlier, the assistant said:]\ntwo\n\n[Now the user says:]\nsay three"
	if got := b.model.last.Load().Messages; len(got) != 1 || got[0].Text != want {
		t.Errorf("the model got %+v", got[0])
	}
}

// Whoever reads an id must not be able to test a guess against it, as by asking a server of their own.
func TestAChatsIDTellsNothingOfWhatAHookTookOut(t *testing.T) {
	t.Parallel()
	digits := regexp.MustCompile(`\d`)
	hooks := []belay.Hook{{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		in.Text = digits.ReplaceAllString(in.Text, "#")
		return belay.Verdict{}
	}}}
	for name, hooked := range map[string]func(*setup){
		"the agent's": func(s *setup) { s.agent.Hooks = hooks },
		"a role's":    func(s *setup) { s.agent.Roles = map[string]belay.Offer{"guest": {Hooks: hooks}} },
	} {
		t.Run(name, func(t *testing.T) {
			open := func() client {
				return newBed(t, hooked, func(s *setup) {
					s.server.Authenticate = func(*http.Request) (belay.Caller, error) { return belay.Caller{User: "u", Role: "guest"}, nil }
				}).as("")
			}
			id := func(c client, pin string) string {
				body := `{"messages":[{"role":"assistant","content":"` + pin + `"},{"role":"user","content":"say ` + pin + `"}]}`
				id := c.expect(completions, body, http.StatusOK).header.Get(sessionHeader)
				for _, m := range c.model.last.Load().Messages {
					if strings.Contains(m.Text, pin) {
						t.Errorf("the model got %q", m.Text)
					}
				}
				return id
			}
			keyed := open().with(keyHeader, "k")
			if first := id(keyed, "1234"); first != id(open().with(keyHeader, "k"), "9999") || first != id(keyed, "1234") {
				t.Error("a keyed id depends on the prompt")
			}
			keyed.expect(completions, ask("say more", ""), http.StatusConflict)
			if calls := keyed.model.calls.Load(); calls != 1 {
				t.Errorf("one key had %d runs", calls)
			}
			prefix := func() string {
				return id(open().with("Authorization", "").with(retryHeader, "0"), "1234")[:len("chatcmpl-")+20]
			}
			if first, second := prefix(), prefix(); first == second {
				t.Error("with no token, another server gives the prompt the same prefix")
			}
		})
	}
}

func TestAChatThatCannotBeHonouredIsRefused(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	part := func(p string) string { return `{"messages":[{"role":"user","content":[` + p + `]}]}` }
	for body, says := range map[string]string{
		`{}`:         "not empty",
		ask(" ", ""): "not empty",
		`{"messages":[{"role":"robot","content":"a"}]}`: "messages[0].role",
		`{"messages":[{"role":"user","content":7}]}`:    "cannot be a JSON number",
		ask("a", `,"n":2`):                                                       "n must be 1",
		ask("a", `,"tool_choice":"required"`):                                    "its own tools",
		ask("a", `,"response_format":{"type":"xml"}`):                            "response_format.type",
		part(`{"type":"input_audio"}`):                                           "input_audio",
		part(`{"type":"file","file":{"file_id":"f"}}`):                           "keeps no uploads",
		part(`{"type":"image_url","image_url":{"url":"` + b.url + `/healthz"}}`): "fetches no URL",
	} {
		b.as("a.u").expect(completions, body, http.StatusBadRequest, says, `"type":"invalid_request_error"`)
	}
}

func TestTextThatAFailedAttemptVoidsIsMarked(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	f := b.as("a.u").stream(completions, ask("stumble", `,"stream":true`))
	close(b.model.release)
	if text, end := f.chatText(); text != "Wrong"+restartNotice+"Right" || end != "[DONE]" {
		t.Errorf("got %q, %s", text, end)
	}
}

func TestHangingUpStopsAChatUnlessItHasAKey(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	plain, keyed, body := b.as("a.u"), b.as("a.u").with(keyHeader, "k"), ask("hold", `,"stream":true`)
	stopped, kept := plain.stream(completions, body), keyed.stream(completions, body)
	stopped.Close()
	kept.Close()
	if o := plain.outcome(stopped.header.Get(sessionHeader), 0); o.Status != belay.RunInterrupted {
		t.Errorf("got %+v", o)
	}
	again := keyed.stream(completions, body)
	close(b.model.release)
	if text, _ := again.chatText(); text != "Before and after" || b.model.calls.Load() != 2 {
		t.Errorf("got %q, of %d calls", text, b.model.calls.Load())
	}
}

func TestARepeatedChatIsOneTurn(t *testing.T) {
	t.Parallel()
	b := newBed(t, onSQLite(t))
	c := b.as("a.u").with(keyHeader, "k")
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() { c.expect(completions, conversation, http.StatusOK, `"content":"three"`) })
	}
	wg.Wait()
	if calls, n := b.model.calls.Load(), len(b.model.last.Load().Messages); calls != 1 || n != 3 {
		t.Errorf("%d calls, the last with %d messages", calls, n)
	}

	// It is also how to get the answer of a run that waited.
	for range 2 {
		c.expect(completions, ask("call deploy", ""), http.StatusConflict, `"waiting"`)
	}
	a := get[page[belay.Approval]](c, "/v1/approvals").Data[0]
	c.expect("POST /v1/sessions/"+a.Session+"/approvals", fmt.Sprintf(`{"call_id":%q,"approved":true}`, a.CallID), http.StatusNoContent)
	for range 2 {
		c.expect(completions, ask("call deploy", ""), http.StatusOK, "Result: deploy 1")
	}
}

// Whatever deltas and failed attempts precede a message, what follows the last
// notice is that message, and there is no notice unless it is needed.
func TestAStreamedReplySpellsItsMessage(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		w := httptest.NewRecorder()
		r := &chatReply{stream: &stream{x: &exchange{w: w}, sse: true, out: spool{w: w}}, live: true}
		var heard []string
		for i, pieces := range rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(`[aé]{1,2}`), 0, 4), 1, 3).Draw(rt, "attempts") {
			if i > 0 {
				r.relay(belay.Event{Type: belay.EventAttemptFailed})
			}
			for _, piece := range pieces {
				r.relay(belay.Event{Type: belay.EventTextDelta, Text: piece})
			}
			heard = append(heard, strings.Join(pieces, ""))
		}
		whole := heard[len(heard)-1] + rapid.StringMatching(`[aé]{0,3}`).Draw(rt, "unheard")
		r.relay(belay.Event{Type: belay.EventMessage, Message: &belay.Message{Role: belay.RoleAssistant, Text: whole}})
		if err := r.finish(&belay.Outcome{Text: whole}); err != nil {
			rt.Fatal(err)
		}
		r.out.wait()
		text, _ := (&feed{TB: t, lines: bufio.NewReader(w.Body)}).chatText()
		parts, needed := strings.Split(text, restartNotice), false
		for _, h := range heard {
			needed = needed || !strings.HasPrefix(whole, h)
		}
		if parts[len(parts)-1] != whole || !needed && len(parts) > 1 {
			rt.Fatalf("%q arrived as %q", whole, text)
		}
	})
}

func FuzzParseChat(f *testing.F) {
	f.Add(conversation)
	f.Add(`{"messages":[{"role":"assistant","content":"a"},{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:;base64,aGk="}}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		c, err := parseChat([]byte(body))
		if err != nil {
			return
		}
		if strings.TrimSpace(c.input.Text) == "" || len(c.input.Attachments) > maxAttachments || len(c.history) > 0 && c.history[0].Role != belay.RoleUser {
			t.Errorf("got %+v", c)
		}
		if err := must(belay.New(belay.Config{}))(t).Session("s").Seed(t.Context(), c.history...); err != nil {
			t.Error(err)
		}
	})
}

func TestNoFileOfAnUnansweredMessageIsDropped(t *testing.T) {
	b := newBed(t)
	image := `{"type":"image_url","image_url":"data:image/png;base64,` + pngData(t) + `"}`
	user := func(files int) string {
		return `{"role":"user","content":[` + strings.Repeat(image+",", files) + `"Count them."]}`
	}
	const reply = `,{"role":"assistant","content":"Many."},`
	for name, c := range map[string]struct {
		messages string
		status   int
	}{
		"too many":              {user(33), http.StatusBadRequest},
		"too many in two":       {user(20) + "," + user(13), http.StatusBadRequest},
		"earlier ones give way": {user(33) + reply + user(32), http.StatusOK},
	} {
		resp := b.as("a.u").open(completions, strings.NewReader(`{"messages":[`+c.messages+`]}`))
		resp.Body.Close()
		if resp.StatusCode != c.status {
			t.Errorf("%s: got %d, want %d", name, resp.StatusCode, c.status)
		}
	}
}
