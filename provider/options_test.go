package provider_test

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// refusing returns a server that refuses every request with one of the fields.
func refusing(t *testing.T, saying string, fields ...string) *mockllm.Server {
	s := mockllm.New(t)
	s.Respond = func(r *mockllm.Request) mockllm.Reply {
		if slices.ContainsFunc(fields, func(field string) bool { return bytes.Contains(r.Body, []byte(field)) }) {
			return mockllm.Reply{Status: 400, Text: saying}
		}
		return mockllm.Say("ok")
	}
	return s
}

func TestRefusedOptionIsFound(t *testing.T) {
	for _, c := range []struct {
		wire                        mockllm.Wire
		field, saying, kept, warned string
	}{
		{mockllm.Chat, "reasoning_effort", "Bad request", "temperature", "effort"},
		{mockllm.Chat, "reasoning_effort", "Model m does not support parameter reasoningEffort.", "temperature", "effort"},
		{mockllm.Chat, "temperature", "Bad request", "reasoning_effort", "temperature"},
		{mockllm.Chat, "reasoning_effort", "Cannot think at this temperature", "temperature", "effort"},
		{mockllm.Responses, "summary", "Your organization must be verified to generate reasoning summaries.", "effort", ""},
		{mockllm.Responses, "prompt_cache_key", "Bad request", "summary", ""},
		{mockllm.Anthropic, "adaptive", "adaptive thinking is not supported on this model", `"budget_tokens":24000`, ""},
		{mockllm.Anthropic, "thinking", "Bad request", "temperature", "effort"},
		{mockllm.Anthropic, "eager_input_streaming", "Bad request", "summarized", ""},
		{mockllm.Anthropic, `"max_tokens":32000`, "Bad request", `"max_tokens":4096`, ""},
		{mockllm.Gemini, "thinkingLevel", "Thinking level is not supported for this model.", `"thinkingBudget":24576`, ""},
		{mockllm.Gemini, "includeThoughts", "Bad request", "thinkingLevel", ""},
	} {
		t.Run(fmt.Sprint(c.wire, " ", c.field), func(t *testing.T) {
			s, k := refusing(t, c.saying, c.field), newTalk(t, "read")
			m := connect(t, s, c.wire, provider.Config{Effort: provider.EffortHigh, Temperature: new(0.5)})
			warnings := k.round(m).Warnings
			contain(t, string(last(s).Body), c.kept)
			contain(t, fmt.Sprint(warnings), c.warned)
			equal(t, "warns", len(warnings) == 1, c.warned != "")

			before := len(s.Requests())
			equal(t, "later warnings", k.user("More").round(m).Warnings, nil)
			k.Session = "another"
			equal(t, "another session's warnings", k.user("More").round(m).Warnings, warnings)
			equal(t, "later requests", len(s.Requests())-before, 2)
		})
	}
}

func TestAGatewayMayRefuseTheSummaryThatNobodyAskedFor(t *testing.T) {
	for w, name := range map[mockllm.Wire]string{mockllm.Anthropic: "anthropic/claude-sonnet-5", mockllm.Bedrock: "bedrock/us.anthropic.claude-sonnet-5"} {
		s := refusing(t, "Bad request", "thinking")
		equal(t, "warnings", newTalk(t).round(connectAs(t, s, w, provider.Config{}, name)).Warnings, nil)
		contain(t, string(s.Requests()[0].Body), "summarized")
	}
}

func TestTwoRefusedOptions(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := refusing(t, "Bad request", "temperature", "high", "HIGH")
		reply := newTalk(t).round(connect(t, s, w, provider.Config{Effort: provider.EffortHigh, Temperature: new(0.5)}))
		contain(t, fmt.Sprint(reply.Warnings), "temperature", "effort")
	})
}

func TestOptionsSurviveAnotherFault(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := refusing(t, "Bad request", "poison")
		m := connect(t, s, w, provider.Config{Temperature: new(0.5)})
		refused := func() int {
			before := len(s.Requests())
			_, err := m.Generate(t.Context(), ask("poison"), nil)
			equal(t, "refused", failure(t, err, belay.InputInvalid).Refused, true)
			return len(s.Requests()) - before
		}
		if n := refused(); n > 5 {
			t.Errorf("%d requests", n)
		}
		equal(t, "warnings", newTalk(t).round(m).Warnings, nil)
		contain(t, string(last(s).Body), "temperature")
		equal(t, "requests once the options have worked", refused(), 1)
	})
}

func TestPropertyIsRenamedThereAndBack(t *testing.T) {
	s, k := mockllm.New(t), newTalk(t)
	var sent string
	s.Respond = func(r *mockllm.Request) mockllm.Reply {
		_, name, _ := strings.Cut(string(r.Tools[0].Schema), `"required":[`)
		name, _, _ = strings.Cut(name, "]")
		sent = "{" + name + `:"open"}`
		return mockllm.Use("list", sent)
	}
	k.Tools = list(&belay.Tool{Name: "list", Schema: []byte(`{"properties":{"filter[state]":{"type":"string"}},"required":["filter[state]"]}`)})
	m := connect(t, s, mockllm.Anthropic, provider.Config{})
	equal(t, "arguments", string(k.round(m).Message.ToolCalls[0].Args), `{"filter[state]":"open"}`)
	k.round(m)
	equal(t, "replayed", last(s).Messages[1].Calls[0].Args, sent)
}

func TestTooManyTools(t *testing.T) {
	names := list("read", "shell", "write")
	for i := range 137 {
		names = append(names, fmt.Sprintf("github__t%03d", i))
	}
	slices.Sort(names)
	for saying, limit := range map[string]int{
		"Invalid 'tools': array too long. Expected an array with maximum length 128, but got an array with length 140 instead.": 128,
		"Maximum tools limit reached. 140 tools have been provided but the maximum is 100.":                                     100,
		"Bad request": 128,
	} {
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			if len(r.Tools) > limit {
				return mockllm.Reply{Status: 400, Text: saying}
			}
			return mockllm.Say("ok")
		}
		warnings := newTalk(t, names...).round(connect(t, s, mockllm.Responses, provider.Config{})).Warnings
		contain(t, fmt.Sprint(warnings), fmt.Sprintf(": github__t%03d,", limit-3), "github__t136]")
		equal(t, "tools", len(last(s).Tools), limit)
	}
}

func TestSizeInOtherWords(t *testing.T) {
	for body, window := range map[string]int{
		`{"error":{"message":"prompt token count of 131835 exceeds the limit of 128000","code":"model_max_prompt_tokens_exceeded"}}`:           128000,
		`{"error":{"message":"<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]","code":"invalid_value"}}`: 30720,
	} {
		_, err := connect(t, mockllm.New(t, mockllm.Reply{Status: 400, Body: body}), mockllm.Chat, provider.Config{}).Generate(t.Context(), ask("Hi"), nil)
		equal(t, "window", failure(t, err, belay.ContextOverflow).ContextWindow, window)
	}
}

func TestCutRaisesOnlyTheDefaultLimit(t *testing.T) {
	for set, want := range map[int][]int{0: {32000, 64000, 128000, 64000, 64000}, 32000: {32000, 32000, 32000, 32000}} {
		var limits []int
		s := mockllm.New(t)
		s.Respond = func(r *mockllm.Request) mockllm.Reply {
			limits = append(limits, r.OutputLimit)
			if r.OutputLimit > 64000 {
				return mockllm.Reply{Status: 400, Text: "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens for m"}
			}
			return mockllm.Reply{Text: "Long", Cut: true}
		}
		m := connect(t, s, mockllm.Anthropic, provider.Config{MaxOutputTokens: set})
		for range 4 {
			newTalk(t).round(m)
		}
		equal(t, "limits", limits, want)
	}
}

func TestFilesGoIntoTheirResult(t *testing.T) {
	talk := func() *talk {
		k := newTalk(t, "shot")
		k.add(belay.Message{ToolCalls: []belay.ToolCall{{ID: "a", Name: "shot"}, {ID: "b", Name: "shot"}}}, image)
		k.Messages[2].ToolOutputs[1].Files, k.Messages[2].ToolOutputs[1].Text = 1, "second"
		return k
	}
	for w, inside := range map[mockllm.Wire]string{
		mockllm.Anthropic: `"second"},{"type":"image"`, mockllm.Responses: `"second"},{"type":"input_image"`, mockllm.Gemini: `"second"},"parts":[{"inlineData"`,
	} {
		s := refusing(t, "Bad request", inside)
		talk().round(connect(t, s, w, provider.Config{}))
		first := s.Requests()[0].Last()
		equal(t, "first", fmt.Sprint(first.Role, len(first.Files)), "tool1")
		equal(t, "once refused", fmt.Sprint(last(s).Last().Role, len(last(s).Last().Files)), "user1")
	}
}

func TestNativeSchemaAndToolChoice(t *testing.T) {
	const closed = `{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"],"additionalProperties":false}`
	const open = `{"type":"object","properties":{"n":{"type":"integer"}}}`
	for _, c := range []struct {
		wire           mockllm.Wire
		schema         string
		tools, require bool
		want           string // empty if the schema must not be sent
	}{
		{mockllm.Chat, closed, false, false, `"response_format":{"type":"json_schema","json_schema":{"name":"answer","schema":` + closed + `,"strict":true}}`},
		{mockllm.Chat, closed, true, false, ""},
		{mockllm.Chat, `{"type":"array","items":{"type":"integer"}}`, false, false, ""},
		{mockllm.Responses, closed, true, false, `"text":{"format":{"type":"json_schema","name":"answer","schema":` + closed + `,"strict":true}}`},
		{mockllm.Responses, open, true, false, open + `,"strict":false`},
		{mockllm.Anthropic, closed, true, false, `"output_config":{"format":{"type":"json_schema","schema":` + closed},
		{mockllm.Anthropic, open, true, false, ""},
		{mockllm.Gemini, open, true, false, `"responseMimeType":"application/json","responseJsonSchema":` + open},
		{mockllm.Chat, "", true, true, `"tool_choice":"required"`},
		{mockllm.Responses, closed, true, true, ""},
		{mockllm.Responses, "", true, true, `"tool_choice":"required"`},
		{mockllm.Anthropic, "", true, true, `"tool_choice":{"type":"any"}`},
		{mockllm.Gemini, "", true, true, `"mode":"ANY"`},
	} {
		s, k := refusing(t, "Bad request", cmp.Or(c.want, "integer")), newTalk(t)
		if c.tools {
			k = newTalk(t, "read")
		}
		k.Schema, k.RequireCall = []byte(c.schema), c.require
		m := connect(t, s, c.wire, provider.Config{})
		k.round(m)
		k.user("More").round(m)
		contain(t, string(s.Requests()[0].Body), c.want)
		equal(t, fmt.Sprint("one refusal of ", c), len(s.Requests()) == 3, c.want != "")
	}
}

func TestCacheKeys(t *testing.T) {
	send := func(name, session string) *mockllm.Request {
		s, k := mockllm.New(t, mockllm.Say("ok")), newTalk(t)
		k.Session = session
		k.round(connectAs(t, s, mockllm.Chat, provider.Config{}, name))
		return last(s)
	}
	id := func(session string) string { return send("xai/m", session).Header.Get("X-Grok-Conv-Id") }
	first := id("a")
	equal(t, "same for one session alone", list(id("a") == first, id("b") == first), list(true, false))
	contain(t, string(send("mistral/m", "a").Body), `"prompt_cache_key":"`+id("a"))
	contain(t, string(send("openrouter/~anthropic/claude-opus-latest", "a").Body), "cache_control")
}
