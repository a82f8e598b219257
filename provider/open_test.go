package provider_test

import (
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// intercept returns the first request that a model makes, which goes nowhere.
func intercept(t *testing.T, c provider.Config, name string) (r *http.Request, body []byte) {
	t.Helper()
	c.Client = &http.Client{Transport: roundTripper(func(got *http.Request) (*http.Response, error) {
		r = got
		body, _ = io.ReadAll(got.Body)
		return nil, io.EOF
	})}
	m, err := c.Open(name)
	check(t, err)
	_, err = m.Generate(t.Context(), ask("Hi"), nil)
	failure(t, err, belay.ProviderUnavailable)
	return r, body
}

func TestPresets(t *testing.T) {
	setVariables(t)
	for _, c := range [][4]string{
		{"openai/m", "OPENAI_API_KEY", "Authorization", "https://api.openai.com/v1/responses"},
		{"Anthropic/m", "ANTHROPIC_API_KEY", "X-Api-Key", "https://api.anthropic.com/v1/messages"},
		{"gemini/m", "GEMINI_API_KEY", "X-Goog-Api-Key", "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse"},
		{"deepseek/m", "DEEPSEEK_API_KEY", "Authorization", "https://api.deepseek.com/v1/chat/completions"},
		{"openrouter/a/m", "OPENROUTER_API_KEY", "Authorization", "https://openrouter.ai/api/v1/chat/completions"},
		{"groq/m", "GROQ_API_KEY", "Authorization", "https://api.groq.com/openai/v1/chat/completions"},
		{"mistral/m", "MISTRAL_API_KEY", "Authorization", "https://api.mistral.ai/v1/chat/completions"},
		{"xai/m", "XAI_API_KEY", "Authorization", "https://api.x.ai/v1/chat/completions"},
		{"ollama/m:8b", "OLLAMA_API_KEY", "Authorization", "http://localhost:11434/api/chat"},
		{"llamacpp/m", "LLAMA_API_KEY", "Authorization", "http://localhost:8080/v1/chat/completions"},
	} {
		name, variable, header, want := c[0], c[1], c[2], c[3]
		t.Setenv(variable, " key-of-"+variable+"\r\n")
		r, _ := intercept(t, provider.Config{}, name)
		equal(t, "URL", r.URL.String(), want)
		equal(t, "key", strings.TrimPrefix(r.Header.Get(header), "Bearer "), "key-of-"+variable)

		t.Setenv(variable, "")
		_, err := provider.Open(name)
		if strings.Contains(want, "localhost") {
			check(t, err)
		} else if err == nil || !strings.HasSuffix(err.Error(), "set "+variable) {
			t.Errorf("%s without a key: %v", name, err)
		}
	}
}

func TestBaseURLsAsPeopleWriteThem(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "not-for-other-providers")
	for _, c := range [][3]string{
		{"chat", " http://h/v1/ ", "http://h/v1/chat/completions"},
		{"chat", "http://h/v1/chat/completions?a=b", "http://h/v1/chat/completions?a=b"},
		{"ollama", "http://h/v1/", "http://h/api/chat"},
		{"ollama", "http://h/llm/api", "http://h/llm/api/chat"},
		{"responses", "http://h/v1/responses", "http://h/v1/responses"},
		{"anthropic", "http://h/v1", "http://h/v1/messages"},
		{"anthropic", "http://h/gateway/", "http://h/gateway/v1/messages"},
		{"gemini", "http://h/v1beta/", "http://h/v1beta/models/m:streamGenerateContent?alt=sse"},
		{"gemini", "http://h/v1/publishers/google", "http://h/v1/publishers/google/models/m:streamGenerateContent?alt=sse"},
	} {
		r, _ := intercept(t, provider.Config{Wire: provider.Wire(c[0]), BaseURL: c[1]}, "mine/m")
		equal(t, c[1], r.URL.String(), c[2])
		equal(t, "key", r.Header.Get("Authorization"), "")
	}
}

func TestAzure(t *testing.T) {
	t.Setenv("AZURE_KEY", testKey)
	r, _ := intercept(t, provider.Config{
		Wire: provider.ChatCompletions, BaseURL: "https://r.test/openai/deployments/d", KeyEnv: "AZURE_KEY", KeyHeader: "api-key",
		Query: url.Values{"api-version": {"2024-10-21"}}, Header: http.Header{"x-team": {"a"}},
	}, "azure/d")
	equal(t, "URL", r.URL.String(), "https://r.test/openai/deployments/d/chat/completions?api-version=2024-10-21")
	equal(t, "headers", list(r.Header.Get("Api-Key"), r.Header.Get("Authorization"), r.Header.Get("X-Team")), list(testKey, "", "a"))
}

func TestOpenErrors(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "two\nlines-SECRET")
	notPEM := filepath.Join(t.TempDir(), "ca.pem")
	check(t, os.WriteFile(notPEM, []byte("hello"), 0o600))
	for _, c := range []struct {
		name   string
		config provider.Config
		want   string
	}{
		{"gpt", provider.Config{}, "PROVIDER/NAME"},
		{"openai/", provider.Config{}, "PROVIDER/NAME"},
		{"opnai/m", provider.Config{}, "use openai, anthropic"},
		{"mine/m", provider.Config{Wire: "grpc"}, "use chat, responses"},
		{"compat/m", provider.Config{}, "no base URL"},
		{"compat/m", provider.Config{BaseURL: "localhost:8000/SECRET"}, "http://HOST"},
		{"compat/m", provider.Config{BaseURL: "http://u:SECRET@h:port"}, "http://HOST"},
		{"openai/m", provider.Config{}, "OPENAI_API_KEY holds a line break"},
		{"ollama/m", provider.Config{KeyEnv: "NO_SUCH_VARIABLE"}, "set NO_SUCH_VARIABLE"},
		{"ollama/m", provider.Config{KeyEnv: "sk-SECRET"}, "not the key itself"},
		{"ollama/m", provider.Config{KeyEnv: "gsk_SECRET0123456789abcdefghijklmnop"}, "not the key itself"},
		{"ollama/m", provider.Config{Header: http.Header{"X-Key": {"SECRET\r\nX: y"}}}, "one line"},
		{"ollama/m", provider.Config{ExtraBody: []byte(`[1]`)}, "JSON object"},
		{"ollama/m", provider.Config{ExtraBody: []byte(`{"messages":[]}`)}, `"messages"`},
		{"ollama/m", provider.Config{CAFile: notPEM}, "no certificate"},
		{"ollama/m", provider.Config{CAFile: notPEM, Client: &http.Client{}}, "both"},
		{"ollama/m", provider.Config{Temperature: new(math.NaN())}, "temperature"},
		{"ollama/m", provider.Config{Limits: provider.Limits{Concurrent: -1}}, "concurrency"},
		{"replay/no/such/file", provider.Config{}, "no/such/file"},
	} {
		m, err := c.config.Open(c.name)
		if m != nil || err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want an error with %q and no secret", c.name, err, c.want)
		}
	}
}

// settingsOf returns all of a request but its conversation, with sorted keys.
func settingsOf(t *testing.T, body []byte) string {
	var members map[string]any
	check(t, json.Unmarshal(body, &members))
	for _, key := range list("messages", "input", "contents") {
		delete(members, key)
	}
	sorted, err := json.Marshal(members)
	check(t, err)
	return string(sorted)
}

func TestOnlySettingsThatAreSetAreSent(t *testing.T) {
	for w, want := range map[mockllm.Wire][2]string{
		mockllm.Chat: {
			`{"model":"mock","stream":true,"stream_options":{"include_usage":true}}`,
			`{"max_tokens":900,"model":"mock","reasoning_effort":"high","stream":true,"stream_options":{"include_usage":true},"temperature":0}`},
		mockllm.Responses: {
			`{"include":["reasoning.encrypted_content"],"model":"mock","reasoning":{"summary":"auto"},"store":false,"stream":true}`,
			`{"include":["reasoning.encrypted_content"],"max_output_tokens":900,"model":"mock","reasoning":{"effort":"high","summary":"auto"},"store":false,"stream":true,"temperature":0}`},
		mockllm.Anthropic: {
			`{"cache_control":{"type":"ephemeral"},"max_tokens":32000,"model":"mock","stream":true}`,
			`{"cache_control":{"type":"ephemeral"},"max_tokens":900,"model":"mock","output_config":{"effort":"high"},"stream":true,"temperature":0,"thinking":{"display":"summarized","type":"adaptive"}}`},
		mockllm.Gemini: {
			`{"generationConfig":{"thinkingConfig":{"includeThoughts":true}}}`,
			`{"generationConfig":{"maxOutputTokens":900,"temperature":0,"thinkingConfig":{"includeThoughts":true,"thinkingLevel":"HIGH"}}}`},
	} {
		for i, c := range list(provider.Config{}, provider.Config{Temperature: new(0.0), MaxOutputTokens: 900, Effort: provider.EffortHigh}) {
			s := mockllm.New(t, mockllm.Say("ok"))
			_, err := connect(t, s, w, c).Generate(t.Context(), ask("Hi"), nil)
			check(t, err)
			equal(t, string(w), settingsOf(t, last(s).Body), want[i])
		}
	}
}

func TestExtraBody(t *testing.T) {
	c := provider.Config{Key: provider.NewSecret(testKey), MaxOutputTokens: 5, ExtraBody: []byte(`{"generationConfig": {"topP": 0.5}}`)}
	_, body := intercept(t, c, "gemini/m")
	equal(t, "merged", settingsOf(t, body), `{"generationConfig":{"maxOutputTokens":5,"thinkingConfig":{"includeThoughts":true},"topP":0.5}}`)

	c.ExtraBody = []byte(`{"stream_options": null, "max_tokens": 7}`)
	_, body = intercept(t, c, "llamacpp/m")
	equal(t, "removed and replaced", settingsOf(t, body), `{"max_tokens":7,"model":"m","stream":true}`)

	s, k := mockllm.New(t, mockllm.Say("ok")), newTalk(t, "read")
	k.NoTools = true
	k.round(connect(t, s, mockllm.Chat, provider.Config{ExtraBody: []byte(`{"tool_choice":"required"}`)}))
	equal(t, "calls are forbidden in the last round", last(s).NoTools, true)
}

func TestCacheHints(t *testing.T) {
	s := mockllm.New(t)
	s.Respond = func(*mockllm.Request) mockllm.Reply { return mockllm.Say("ok") }
	newTalk(t).round(connect(t, s, mockllm.Responses, provider.Config{}))
	contain(t, string(last(s).Body), `"prompt_cache_key":"`)
	newTalk(t).round(connect(t, s, mockllm.Anthropic, provider.Config{}))
	equal(t, "breakpoints", strings.Count(string(last(s).Body), `"cache_control"`), 2)
	newTalk(t).round(connectAs(t, s, mockllm.Chat, provider.Config{}, "openrouter/anthropic/m"))
	contain(t, string(last(s).Body), `"cache_control"`)
}
