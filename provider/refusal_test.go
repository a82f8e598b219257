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

func TestRefusalsAndAdvice(t *testing.T) {
	for _, c := range []struct {
		wire             mockllm.Wire
		reply            mockllm.Reply
		code             belay.ErrorCode
		refused, advised bool
	}{
		{mockllm.Chat, mockllm.Reply{Status: 400, Text: "invalid message format"}, belay.InputInvalid, true, false},
		{mockllm.Chat, mockllm.Reply{Status: 415}, belay.InputInvalid, true, false},
		{mockllm.Chat, mockllm.Reply{Status: 422}, belay.InputInvalid, true, false},
		{mockllm.Chat, mockllm.Reply{Status: 500, Text: "image input is not supported"}, belay.ProviderTemporary, true, false},
		{mockllm.Anthropic, mockllm.Reply{Status: 413}, belay.ContextOverflow, true, false},
		{mockllm.Chat, mockllm.Reply{Status: 502, Body: `{"error":{"code":400,"message":"no"}}`}, belay.InputInvalid, true, false},
		{mockllm.Anthropic, mockllm.Reply{StreamError: `{"error":{"type":"invalid_request_error"}}`}, belay.InputInvalid, true, false},
		{mockllm.Responses, mockllm.Reply{StreamError: `{"code":"image_parse_error"}`}, belay.InputInvalid, true, false},
		{mockllm.Chat, mockllm.Reply{Status: 404}, belay.InputInvalid, false, false},
		{mockllm.Chat, mockllm.Reply{Status: 400, Body: `{"error":{"code":"model_not_found"}}`}, belay.InputInvalid, false, false},
		{mockllm.Gemini, mockllm.Reply{Status: 400, Text: "API key not valid"}, belay.AuthInvalid, false, false},
		{mockllm.Chat, mockllm.Reply{Status: 400, Text: "prompt is too long"}, belay.ContextOverflow, true, false},
		{mockllm.Chat, mockllm.Reply{Status: 503}, belay.ProviderUnavailable, false, false},
		{mockllm.Chat, mockllm.Reply{Status: 400, Body: `{"error":{"code":"tool_use_failed"}}`}, belay.ProviderTemporary, false, true},
		{mockllm.Chat, mockllm.Reply{Status: 500, Text: "error parsing tool call: raw='{'"}, belay.ProviderTemporary, false, true},
		{mockllm.Chat, mockllm.Reply{Body: streamOf(`{"choices":[{"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"}]}`)}, belay.ProviderTemporary, false, true},
		{mockllm.Gemini, mockllm.Reply{Body: streamOf(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`)}, belay.ProviderTemporary, false, true},
	} {
		s := mockllm.New(t)
		s.Respond = func(*mockllm.Request) mockllm.Reply { return c.reply }
		_, err := connect(t, s, c.wire, provider.Config{}).Generate(t.Context(), ask("Hi"), nil)
		e := failure(t, err, c.code)
		equal(t, "refused and advised: "+e.Reason, list(e.Refused, e.Advice != ""), list(c.refused, c.advised))
	}
}

func TestProbeIsShortAndLeavesNoTrace(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := mockllm.New(t)
		s.ExpectRefusals, s.Respond = true, thinkAndCall
		m, k := connect(t, s, w, provider.Config{}), newTalk(t, "read")
		k.round(m)
		k.round(m)
		before := last(s)

		probe := ask("Another")
		probe.Session, probe.Probe = k.Session, true
		reply, err := m.Generate(k.ctx, probe, nil)
		check(t, err)
		equal(t, "limit and count", list(last(s).OutputLimit, reply.Usage.InputTokens), list(16, last(s).Tokens()))

		k.Messages[0].Text = "Seen only if it is encoded again"
		k.round(m)
		equal(t, "first message", last(s).Messages[0].Text, "Hi")
		equal(t, "limit", last(s).OutputLimit, before.OutputLimit)
	})
}

func TestProbeTeachesNothing(t *testing.T) {
	s := mockllm.New(t, mockllm.Reply{Status: 400, Text: "Unknown field stream_options"}, mockllm.Say("ok"), mockllm.Say("ok"))
	m, req := connect(t, s, mockllm.Chat, provider.Config{}), ask("Hi")
	for _, req.Probe = range list(true, false) {
		_, err := m.Generate(t.Context(), req, nil)
		check(t, err)
		equal(t, "has stream_options", bytes.Contains(last(s).Body, []byte("stream_options")), !req.Probe)
	}
}

func TestProbeThatMayThinkHangsUp(t *testing.T) {
	s := mockllm.New(t, mockllm.Reply{Text: "long", End: mockllm.Hang})
	s.ExpectRefusals = true
	m := connect(t, s, mockllm.Anthropic, provider.Config{ExtraBody: []byte(`{"thinking":{"type":"adaptive"}}`)})
	req := ask("Hi")
	req.Probe = true
	reply, err := m.Generate(t.Context(), req, nil)
	check(t, err)
	equal(t, "limit and count", list(last(s).OutputLimit, reply.Usage.InputTokens), list(32000, last(s).Tokens()))
}

func TestBrokenCallIsEstimated(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		args := fmt.Sprintf(`{"text":%q}`, strings.Repeat("x", 3989))
		s := mockllm.New(t, mockllm.Reply{Calls: list(mockllm.Call{Name: "a", Args: args}, mockllm.Call{Name: "b", Args: args}), End: mockllm.EOF})
		_, err := connect(t, s, w, provider.Config{}).Generate(t.Context(), ask("Hi"), nil)
		u := failure(t, err, belay.ProviderTemporary).Usage
		if u.OutputTokens != 2000 || !u.Estimated {
			t.Errorf("usage %+v", u)
		}
	})
}
