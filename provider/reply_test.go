package provider_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// answering returns a model that gives the responses in turn, and then the last again, and the requests that it gets.
func answering(t *testing.T, w mockllm.Wire, c provider.Config, responses ...string) (belay.Model, *[]string) {
	var sent []string
	c.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		body, err := io.ReadAll(r.Body)
		response := responses[min(len(sent), len(responses)-1)]
		sent = append(sent, string(body))
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(response))}, err
	})}
	return openAt(t, w, "http://model.test", c), &sent
}

func TestCommentaryIsNotPartOfTheAnswer(t *testing.T) {
	message := func(phase, text string) string {
		return fmt.Sprintf(`{"type":"message","phase":%q,"content":[{"text":%q}]}`, phase, text)
	}
	stream := func(items ...[2]string) string {
		var events []string
		for i, it := range items {
			events = append(events,
				fmt.Sprintf(`{"type":"response.output_item.added","output_index":%d,"item":%s}`, i, message(it[0], "")),
				fmt.Sprintf(`{"type":"response.output_text.delta","output_index":%d,"delta":%q}`, i, it[1]),
				fmt.Sprintf(`{"type":"response.output_item.done","output_index":%d,"item":%s}`, i, message(it[0], it[1])))
		}
		return streamOf(append(events, `{"type":"response.completed","response":{}}`)...)
	}
	look, more, answer := [2]string{"commentary", "I look."}, [2]string{"commentary", "More."}, [2]string{"final_answer", "42"}
	for response, want := range map[string]belay.Delta{
		stream(look, more, answer): {Text: "42", Reasoning: "I look.\n\nMore."},
		stream(look, more):         {Text: "I look.\n\nMore."},
		`{"output":[` + message(look[0], look[1]) + "," + message(answer[0], answer[1]) + `]}`: {Text: "42", Reasoning: "I look."},
	} {
		m, sent := answering(t, mockllm.Responses, provider.Config{}, response)
		var streamed belay.Delta
		k := newTalk(t)
		reply, err := m.Generate(k.ctx, &k.Request, func(d belay.Delta) {
			streamed.Text, streamed.Reasoning = streamed.Text+d.Text, streamed.Reasoning+d.Reasoning
		})
		check(t, err)
		equal(t, "kept and streamed", list(belay.Delta{Text: reply.Message.Text, Reasoning: reply.Message.Reasoning}, streamed), list(want, want))
		k.add(reply.Message)
		k.user("More").round(m)
		contain(t, (*sent)[1], `"I look.","annotations":[]}],"phase":"commentary"}`)
	}
}

func TestPolicyCodesAreFiltered(t *testing.T) {
	for _, code := range list("bio_policy", "cyber_policy", "image_content_policy_violation") {
		m, _ := answering(t, mockllm.Responses, provider.Config{}, streamOf(`{"type":"response.failed","response":{"error":{"code":"`+code+`"}}}`))
		_, err := m.Generate(t.Context(), ask("Hi"), nil)
		failure(t, err, belay.ContentFiltered)
	}
}

func TestMistralGetsItsThinkingBack(t *testing.T) {
	m, sent := answering(t, mockllm.Chat, provider.Config{}, chatStream(
		`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]}`,
		`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"b"}],"signature":"S"}]}`, `{"content":"Hi"}`))
	k := newTalk(t)
	k.round(m)
	k.user("More").round(m)
	contain(t, (*sent)[1], `"content":[{"type":"thinking","thinking":[{"type":"text","text":"ab"}],"signature":"S"},{"type":"text","text":"Hi"}]}`)
}

func TestCachedCountsAndUpstreamCost(t *testing.T) {
	for usage, want := range map[string]belay.Usage{
		`{"num_cached_tokens":7}`:                                                   {CachedTokens: 7},
		`{"prompt_token_details":{"cached_tokens":7}}`:                              {CachedTokens: 7},
		`{"cost":0.25,"is_byok":true,"cost_details":{"upstream_inference_cost":5}}`: {Cost: 5.25},
		`{"cost":5,"is_byok":false,"cost_details":{"upstream_inference_cost":5}}`:   {Cost: 5},
	} {
		m, _ := answering(t, mockllm.Chat, provider.Config{}, `{"choices":[{"message":{"content":"Hi"}}],"usage":`+usage+`}`)
		equal(t, usage, newTalk(t).round(m).Usage, want)
	}
}

func TestOllamasCachedCount(t *testing.T) {
	m, _ := answering(t, mockllm.Ollama, provider.Config{}, `{"message":{"content":"Hi"},"done":true,"prompt_eval_count":9,"prompt_eval_cached_count":7}`+"\n")
	equal(t, "usage", newTalk(t).round(m).Usage, belay.Usage{InputTokens: 9, CachedTokens: 7})
}

func TestWebSearchIsAskedFor(t *testing.T) {
	for _, c := range []struct {
		wire       mockllm.Wire
		name, want string
	}{
		{mockllm.Anthropic, "anthropic/m", `{"type":"web_search_20250305","name":"web_search"}]`},
		{mockllm.Responses, "openai/m", `{"type":"web_search"}]`},
		{mockllm.Gemini, "gemini/m", `{"googleSearch":{}}]`},
		{mockllm.Chat, "compat/m", `"web_search_options":{}`},
		{mockllm.Chat, "openrouter/m", `"plugins":[{"id":"web"}]`},
		{mockllm.Chat, "deepseek/m", ""},
	} {
		for _, tools := range list(nil, list("web_search")) {
			s := mockllm.New(t, mockllm.Say("ok"))
			reply := newTalk(t, tools...).round(connectAs(t, s, c.wire, provider.Config{WebSearch: true}, c.name))
			contain(t, string(last(s).Body), c.want)
			equal(t, c.name+" warns", len(reply.Warnings) > 0, c.want == "")
			if n := strings.Count(string(last(s).Body), `"name":"web_search"`); n > 1 {
				t.Errorf("%s has %d tools of one name", c.name, n)
			}
		}
	}
}

func TestChatCitations(t *testing.T) {
	page := `{"type":"url_citation","url_citation":{"url":"https://a.test/","title":"A"}}`
	m, _ := answering(t, mockllm.Chat, provider.Config{}, chatStream(`{"content":"Hi","annotations":[`+page+`,`+page+`]}`))
	equal(t, "citations", newTalk(t).round(m).Message.Citations, list(belay.Citation{URL: "https://a.test/", Title: "A"}))
}

func TestPausedTurnIsContinued(t *testing.T) {
	const before = `{"type":"text","text":"I search. "},{"type":"server_tool_use","id":"s","name":"web_search","input":{"query":"q"}}`
	const after = `{"type":"web_search_tool_result","tool_use_id":"s","content":[]},{"type":"text","text":"Found.","citations":[{"url":"https://a.test/"}]}`
	response := func(content, stop string) string {
		return `{"type":"message","content":[` + content + `],"stop_reason":"` + stop + `","usage":{"input_tokens":10,"output_tokens":2}}`
	}
	m, sent := answering(t, mockllm.Anthropic, provider.Config{WebSearch: true}, response(before, "pause_turn"), response(after, "end_turn"))
	k := newTalk(t)
	reply := k.round(m)
	equal(t, "text", reply.Message.Text, "I search. Found.")
	equal(t, "usage", reply.Usage, belay.Usage{InputTokens: 20, OutputTokens: 4, Searches: 1, CostBound: belay.AtLeast})
	contain(t, (*sent)[1], `{"role":"assistant","content":[`+before+`]}],`)
	k.user("More").round(m)
	contain(t, (*sent)[2], before+","+after)

	m, sent = answering(t, mockllm.Anthropic, provider.Config{}, response(before, "pause_turn"))
	_, err := m.Generate(t.Context(), ask("Hi"), nil)
	equal(t, "requests and their input", list(len(*sent), failure(t, err, belay.ProviderTemporary).Usage.InputTokens), list(11, 110))
}

// The input of a reply with searches is the sum over the server's own steps.
func TestSearchesDoNotFillTheWindow(t *testing.T) {
	for w, response := range map[mockllm.Wire]string{
		mockllm.Anthropic: `{"type":"message","content":[{"type":"server_tool_use","id":"s","name":"web_search","input":{}},{"type":"text","text":"Found."}],` +
			`"stop_reason":"end_turn","usage":{"input_tokens":300000,"output_tokens":2}}`,
		mockllm.Responses: `{"output":[{"type":"web_search_call"},{"type":"message","content":[{"text":"Found."}]}],"usage":{"input_tokens":300000,"output_tokens":2}}`,
		mockllm.Gemini: `{"candidates":[{"content":{"parts":[{"text":"Found."}]},"groundingMetadata":{"webSearchQueries":["q"]},"finishReason":"STOP"}],` +
			`"usageMetadata":{"promptTokenCount":9,"toolUsePromptTokenCount":300000,"candidatesTokenCount":2}}`,
	} {
		prices := belay.Prices{Input: 1, Output: 1, Long: belay.LongPrices{Above: 200_000, Input: 2, Output: 2}}
		m, sent := answering(t, w, provider.Config{WebSearch: true, Prices: prices}, response)
		session := newAgent(t, belay.Config{Model: m}).Scratch()
		for range 3 {
			out, err := belay.Finish(session.Send(t.Context(), belay.Input{Text: strings.Repeat("What is new? ", 50)}))
			check(t, err)
			equal(t, "searches and bound", fmt.Sprint(out.Usage.Searches, " ", out.Usage.CostBound), "1 about")
		}
		equal(t, fmt.Sprint("requests on ", w), len(*sent), 3)
	}
}

// None of these may lead to the same request again.
func TestGeminiFinishReasons(t *testing.T) {
	for reason, want := range map[string]string{
		"CONTINUATION": "cut", "MALFORMED_RESPONSE": "advice", "MALFORMED_FUNCTION_CALL": "advice", "ESCALATION": "filtered", "PUP_LIMITED_DISABLED": "filtered",
	} {
		m, _ := answering(t, mockllm.Gemini, provider.Config{}, `{"candidates":[{"content":{"parts":[{"text":"So"}]},"finishReason":"`+reason+`"}]}`)
		switch reply, err := m.Generate(t.Context(), ask("Hi"), nil); want {
		case "cut":
			equal(t, reason, err == nil && reply.Cut, true)
		case "advice":
			contain(t, failure(t, err, belay.ProviderTemporary).Advice, "discarded")
		default:
			failure(t, err, belay.ContentFiltered)
		}
	}
}

func TestUnopenedReasoningStreamsAsReasoningOnceItIsExpected(t *testing.T) {
	lone := chatStream(`{"content":"Hm.\n</th"}`, `{"content":"ink>\n"}`, `{"content":"\nHi"}`, `{"content":"!"}`)
	plain := chatStream(`{"content":"Hi"}`, `{"content":"!"}`)
	parsed := chatStream(`{"reasoning_content":"So."}`, `{"content":"Hi!"}`)
	m, _ := answering(t, mockllm.Chat, provider.Config{}, lone, lone, plain, plain, lone, parsed)
	first := belay.Delta{Text: "Hm.\n</think>\n\nHi!"}
	for i, want := range list(first, belay.Delta{Reasoning: "Hm.\n", Text: "Hi!"}, belay.Delta{Reasoning: "Hi!", Text: "Hi!"},
		belay.Delta{Text: "Hi!"}, first, belay.Delta{Reasoning: "So.", Text: "Hi!"}) {
		var got belay.Delta
		reply, err := m.Generate(t.Context(), ask("Hi"), func(d belay.Delta) { got.Text, got.Reasoning = got.Text+d.Text, got.Reasoning+d.Reasoning })
		check(t, err)
		equal(t, fmt.Sprint("deltas ", i), got, want)
		equal(t, fmt.Sprint("text ", i), reply.Message.Text, "Hi!")
	}
}
