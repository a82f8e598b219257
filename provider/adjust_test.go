package provider_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

func thinkAndCall(*mockllm.Request) mockllm.Reply {
	return mockllm.Reply{Reasoning: "Think.", Calls: list(mockllm.Call{Name: "read", Args: "{}"})}
}

func refusals(s *mockllm.Server) (n int) {
	for _, r := range s.Requests() {
		if r.Refusal != "" {
			n++
		}
	}
	return n
}

// A preset is never refused. The same server under compat/ refuses each quirk once.
func TestQuirksAreKnownOrLearned(t *testing.T) {
	for _, c := range []struct {
		vendor, prefix string
		refusals       int
	}{
		{"deepseek", "deepseek", 0}, {"groq", "groq", 0}, {"mistral", "mistral", 0},
		{"deepseek", "compat", 1}, {"groq", "compat", 1}, {"mistral", "compat", 3}, {"google", "compat", 1},
	} {
		s := mockllm.New(t)
		s.Vendor, s.ExpectRefusals, s.Respond = c.vendor, true, thinkAndCall
		m := connectAs(t, s, mockllm.Chat, provider.Config{}, c.prefix+"/m")
		for range 2 {
			k := newTalk(t, "read")
			k.add(belay.Message{Text: "From another model."})
			k.user("Go on").round(m)
			k.user("And on").round(m)
		}
		equal(t, c.vendor+" as "+c.prefix, refusals(s), c.refusals)
		equal(t, c.vendor+" gets reasoning back", last(s).Messages[3].Reasoned, c.vendor != "groq")
	}
}

func TestRefusedFieldIsDroppedAndRemembered(t *testing.T) {
	for _, c := range []struct {
		wire          mockllm.Wire
		field, saying string
	}{
		{mockllm.Chat, `"max_tokens"`, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."},
		{mockllm.Responses, `"include"`, "Encrypted content is not supported with this model."},
		{mockllm.Responses, `"prompt_cache_key"`, "Unknown parameter: prompt_cache_key"},
		{mockllm.Anthropic, `"cache_control"`, "cache_control: Extra inputs are not permitted"},
		{mockllm.Anthropic, `"max_tokens":30000`, "max_tokens: 30000 > 8192, which is the maximum allowed number of output tokens for m"},
	} {
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			if bytes.Contains(r.Body, []byte(c.field)) {
				return mockllm.Reply{Status: 400, Text: c.saying}
			}
			return mockllm.Say("ok")
		}
		m := connect(t, s, c.wire, provider.Config{MaxOutputTokens: 30000})
		for range 2 {
			newTalk(t).round(m)
		}
		equal(t, "requests with and without "+c.field, len(s.Requests()), 3)
	}
}

func TestRefusedCallIDs(t *testing.T) {
	s := mockllm.New(t, thinkAndCall(nil), mockllm.Reply{Status: 400, Text: `Unknown name "id" at 'contents[1].parts[0].function_call'`}, mockllm.Say("ok"))
	m, k := connect(t, s, mockllm.Gemini, provider.Config{}), newTalk(t, "read")
	k.round(m)
	k.round(m)
	equal(t, "replayed", last(s).Messages[1], mockllm.Message{Role: "assistant", Calls: list(mockllm.Call{Name: "read", Args: "{}"}), Reasoned: true})
}

func TestRefusalThatNoChangeHelpsIsReported(t *testing.T) {
	s := mockllm.New(t)
	s.Respond = func(*mockllm.Request) mockllm.Reply {
		return mockllm.Reply{Status: 400, Text: "Unknown field stream_options"}
	}
	m := connect(t, s, mockllm.Chat, provider.Config{})
	for range 2 {
		_, err := m.Generate(t.Context(), ask("Hi"), nil)
		contain(t, failure(t, err, belay.InputInvalid).Reason, "stream_options")
	}
	equal(t, "requests, with nothing learned in between", len(s.Requests()), 4)
}

// The old reasoning is left out from then on, also in the next run. New
// reasoning still goes back.
func TestRejectedReasoningCostsOneRequest(t *testing.T) {
	for _, w := range list(mockllm.Responses, mockllm.Anthropic, mockllm.Gemini) {
		s := mockllm.New(t)
		s.ExpectRefusals, s.Respond = true, thinkAndCall
		m, k := connect(t, s, w, provider.Config{}), newTalk(t, "read")
		k.round(m)
		opaque := k.Messages[1].Opaque
		opaque.Data = bytes.ReplaceAll(opaque.Data, []byte(`:"sig`), []byte(`:"expired`))
		k.round(m)
		k.round(m)
		next := newTalk(t)
		next.Request = k.Request
		next.round(m)

		equal(t, string(w)+" refusals", refusals(s), 1)
		history := last(s).Messages
		equal(t, string(w)+" reasoning", list(history[1].Reasoned, history[3].Reasoned, history[5].Reasoned), list(false, true, true))
	}
}

func TestReasoningGoesOnlyToItsOrigin(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s, k := mockllm.New(t), newTalk(t, "read")
		s.Respond = thinkAndCall
		k.round(connect(t, s, w, provider.Config{}))
		for target, want := range map[[2]string]bool{{"model.test", "mock"}: true, {"other.test", "mock"}: false, {"model.test", "other"}: false} {
			m, err := provider.Config{Wire: provider.Wire(w), BaseURL: w.BaseURL("http://" + target[0]), Client: s.Client()}.Open("any/" + target[1])
			check(t, err)
			_, err = m.Generate(k.ctx, &k.Request, nil)
			check(t, err)
			equal(t, fmt.Sprint("sent to ", target), last(s).Messages[1].Reasoned, want)
		}
	})
}

func TestTextThatAHookChangedIsWhatGoesBack(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := mockllm.New(t, mockllm.Reply{Reasoning: "Think.", Text: "The code is 1234."}, mockllm.Say("ok"))
		m, k := connect(t, s, w, provider.Config{}), newTalk(t)
		k.round(m)
		k.Messages[1].Text = "The code is hidden."
		k.user("Thanks").round(m)
		equal(t, "replayed", last(s).Messages[1], mockllm.Message{Role: "assistant", Text: "The code is hidden.", Reasoned: true})
		if bytes.Contains(k.Messages[1].Opaque.Data, []byte("1234")) {
			t.Errorf("the provider data holds the old text: %s", k.Messages[1].Opaque.Data)
		}
	})
}

func TestWhatGoesBack(t *testing.T) {
	block := func(index int, content string) string {
		return fmt.Sprintf(`{"type":"content_block_start","index":%d,"content_block":%s}`, index, content)
	}
	for _, c := range []struct {
		name, stream, want string
		wire               provider.Wire
	}{
		{wire: provider.ChatCompletions, name: "reasoning details, joined", stream: chatStream(
			`{"reasoning":"a","reasoning_details":[{"type":"reasoning.text","text":"a","signature":"","index":0}]}`,
			`{"reasoning":"b","reasoning_details":[{"type":"reasoning.text","text":"b","index":0}]}`,
			`{"reasoning_details":[{"type":"reasoning.text","signature":"S","index":0},{"type":"reasoning.encrypted","data":"D","index":0}]}`, `{"content":"Hi"}`),
			want: `"content":"Hi","reasoning_details":[{"type":"reasoning.text","index":0,"signature":"S","text":"ab"},{"type":"reasoning.encrypted","data":"D","index":0}]}`},
		{wire: provider.ChatCompletions, name: "extra content", stream: callStream(`{"id":"a","function":{"name":"f"},"extra_content":{"google":{"thought_signature":"S"}}}`),
			want: `"arguments":"{}"},"extra_content":{"google":{"thought_signature":"S"}}}`},
		{wire: provider.Anthropic, name: "blocks in order, less the unsigned", stream: streamOf(
			block(0, `{"type":"redacted_thinking","data":"D"}`), block(1, `{"type":"text","text":"One."}`), block(2, `{"type":"thinking","thinking":"t","signature":"S"}`),
			block(3, `{"type":"text","text":"Two."}`), block(4, `{"type":"thinking","thinking":"unsigned"}`), `{"type":"message_stop"}`),
			want: `[{"type":"redacted_thinking","data":"D"},{"type":"text","text":"One."},{"type":"thinking","thinking":"t","signature":"S"},{"type":"text","text":"Two."}]`},
		{wire: provider.Responses, name: "the phase, but no id without its reasoning", stream: streamOf(`{"type":"response.completed","response":{"output":[` +
			`{"type":"reasoning","id":"rs_1","summary":[]},{"type":"message","id":"msg_1","phase":"final_answer","content":[{"text":"Hi"}]}]}}`),
			want: `]},{"type":"message","role":"assistant","status":"completed","content":[{"type":"output_text","text":"Hi","annotations":[]}],"phase":"final_answer"}`},
		{wire: provider.Gemini, name: "a signature on its own part", stream: streamOf(
			`{"candidates":[{"content":{"parts":[{"text":"A","thoughtSignature":"S"},{"text":"B"},{"text":"C"}]},"finishReason":"STOP"}]}`),
			want: `"parts":[{"text":"A","thoughtSignature":"S"},{"text":"BC"}]`},
	} {
		s, w := mockllm.New(t, mockllm.Reply{Body: c.stream}, mockllm.Say("ok")), mockllm.Wire(c.wire)
		s.ExpectRefusals = true // these signatures are not the server's
		m, k := connect(t, s, w, provider.Config{}), newTalk(t)
		k.round(m)
		k.user("More").round(m)
		contain(t, string(s.Requests()[1].Body), c.want)
	}
}

func TestOutputLimitYieldsToThePrompt(t *testing.T) {
	prompt := ask(strings.Repeat("word", 72000))
	for _, w := range list(mockllm.Chat, mockllm.Anthropic) {
		for stated, want := range map[int]int{0: 3, 262144: 2} { // one refusal teaches the window
			s := mockllm.New(t, mockllm.Say("ok"), mockllm.Say("ok"))
			s.Window = 262144
			m := connect(t, s, w, provider.Config{MaxOutputTokens: 200000, ContextWindow: stated})
			for range 2 {
				_, err := m.Generate(t.Context(), prompt, nil)
				check(t, err)
			}
			if n, limit := len(s.Requests()), last(s).OutputLimit; n != want || limit < 180000 {
				t.Errorf("%s, window %d: %d requests, limit %d", w, stated, n, limit)
			}
		}
	}
}

// vLLM stops counting one token past the room, and Groq gives no numbers at all.
func TestOutputLimitIsHalvedWhereTheInputIsNotStated(t *testing.T) {
	const window, input = 32768, 25000
	for _, complaint := range list(
		func(limit int) string {
			return fmt.Sprintf("This model's maximum context length is %d tokens. However, you requested %d output tokens and your prompt contains at least %d input tokens.",
				window, limit, window-limit+1)
		},
		func(int) string { return "Please reduce the length of the messages or completion." },
	) {
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			if input+r.OutputLimit > window {
				return mockllm.Reply{Status: 400, Text: complaint(r.OutputLimit)}
			}
			return mockllm.Say("ok")
		}
		_, err := connect(t, s, mockllm.Chat, provider.Config{MaxOutputTokens: 30000}).Generate(t.Context(), ask("Hi"), nil)
		check(t, err)
		equal(t, "requests and last limit", list(len(s.Requests()), last(s).OutputLimit), list(3, 7500))
	}
}
