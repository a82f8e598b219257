package mockllm

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// Each case spoils a legal request in one place, to show that the rule can bite.
func TestServerRefuses(t *testing.T) {
	const schema = `{"type":"object","properties":{"a":{"type":"array","items":{}}}}`
	everywhere := [][2]string{
		{`"Hi"`, `"Hi","extra":1`}, {`"name":"f",`, `"name":"f f",`}, {`,"items":{}`, ``},
		{`"properties"`, `"anyOf":[],"properties"`}, {`"properties"`, `"required":null,"properties"`}, {`call_1`, `call_2`},
	}
	for _, c := range []struct {
		path, legal string
		spoilers    [][2]string
	}{
		{"/v1/chat/completions",
			`{"model":"m","stream":true,"tools":[{"type":"function","function":{"name":"f","parameters":` + schema + `}}],"messages":[{"role":"user","content":"Hi"},` +
				`{"role":"assistant","tool_calls":[{"id":"call_1","function":{"name":"f","arguments":"{}"}}]},{"role":"tool","tool_call_id":"call_1","content":"r"}]}`,
			[][2]string{{`"arguments":"{}"`, `"arguments":"{"`}, {`"arguments":"{}"`, `"arguments":{}`}}},
		{"/v1/responses",
			`{"model":"m","stream":true,"store":false,"tools":[{"type":"function","strict":false,"name":"f","parameters":` + schema + `}],"input":[` +
				`{"type":"message","role":"user","content":[{"type":"input_text","text":"Hi"}]},` +
				`{"type":"function_call","call_id":"call_1","name":"f","arguments":"{}"},{"type":"function_call_output","call_id":"call_1","output":"r"}]}`,
			[][2]string{{`"strict":false,`, ``}, {`input_text`, `output_text`}, {`"call_id"`, `"id":"fc_1","call_id"`}, {`"input":[`, `"input":[{"type":"reasoning","id":"rs_1","summary":[]},`}}},
		{"/v1/messages",
			`{"model":"m","stream":true,"max_tokens":9,"tools":[{"name":"f","input_schema":` + schema + `}],"messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]},` +
				`{"role":"assistant","content":[{"type":"tool_use","id":"call_1","name":"f","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"call_1","content":"r"}]}]}`,
			[][2]string{{`"max_tokens":9,`, ``}, {`"Hi"`, `" "`}, {`"input":{}`, `"input":"{}"`}, {`{"type":"tool_use"`, `{"type":"thinking","thinking":"t","signature":""},{"type":"tool_use"`}}},
		{"/v1beta/models/m:streamGenerateContent?alt=sse",
			`{"tools":[{"functionDeclarations":[{"name":"f","parametersJsonSchema":` + schema + `}]}],"contents":[{"role":"user","parts":[{"text":"Hi"}]},` +
				`{"role":"model","parts":[{"functionCall":{"id":"call_1","name":"f","args":{}},"thoughtSignature":"skip_thought_signature_validator"}]},` +
				`{"role":"user","parts":[{"functionResponse":{"id":"call_1","name":"f","response":{"output":"r"}}}]}]}`,
			[][2]string{{`skip_thought_signature_validator`, ``}, {`skip_`, `x`}, {`"model"`, `"assistant"`}}},
	} {
		status := func(body string) int {
			s := New(t, Say("ok"))
			s.ExpectRefusals = true
			r, w := httptest.NewRequest(http.MethodPost, c.path, strings.NewReader(body)), httptest.NewRecorder()
			r.Header.Set("Anthropic-Version", "2023-06-01")
			s.ServeHTTP(w, r)
			return w.Code
		}
		if got := status(c.legal); got != http.StatusOK {
			t.Errorf("%s: the legal request got %d", c.path, got)
		}
		for _, spoiler := range append(c.spoilers, everywhere...) {
			if got := status(strings.Replace(c.legal, spoiler[0], spoiler[1], 1)); got != http.StatusBadRequest {
				t.Errorf("%s: %s for %s got %d", c.path, spoiler[1], spoiler[0], got)
			}
		}
	}
}
