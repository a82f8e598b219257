package provider_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/llamatest"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

func TestOllamaServer(t *testing.T) {
	origin := llamatest.StartOllama(t)
	setVariables(t, "OLLAMA_HOST="+strings.TrimPrefix(origin, "http://"))
	open := func(t *testing.T, c provider.Config) belay.Model {
		m, err := c.Open("ollama/tiny")
		check(t, err)
		return m
	}

	// The server's default length is 4,096, and a token is a byte.
	for name, baseURL := range map[string]string{"a long task": "", "a long task at /v1": origin + "/v1"} {
		t.Run(name, func(t *testing.T) {
			var cities []string
			weather := belay.NewTool("weather", "The weather in a city.", func(_ context.Context, in struct {
				City string `json:"city"`
			}) (string, error) {
				cities = append(cities, in.City)
				return "cold", nil
			})
			m := open(t, provider.Config{BaseURL: baseURL, ExtraBody: llamatest.OllamaBody("weather", `{"city":"Oslo"}`)})
			task := strings.Repeat("Do I need a coat? ", 300)
			got := play(t, newAgent(t, belay.Config{Model: m, Tools: list(weather)}).Session("s"), task)
			check(t, got.err)
			equal(t, "answer", strings.TrimSpace(got.outcome.Text), `"`+llamatest.Answer+`"`)
			equal(t, "calls", cities, list("Oslo"))
			equal(t, "window", m.Info().ContextWindow, 32768)
			if u := got.outcome.Usage; u.InputTokens < 2*len(task) || got.warned || got.failures != nil {
				t.Errorf("both requests should hold the %d bytes of the task: %+v", len(task), got)
			}
		})
	}

	t.Run("a long task through Chat Completions, which drops input", func(t *testing.T) {
		m := open(t, provider.Config{Wire: provider.ChatCompletions, MaxOutputTokens: 4})
		got := play(t, newAgent(t, belay.Config{Model: m}).Scratch(), strings.Repeat("Do I need a coat? ", 300))
		contain(t, failure(t, got.err, belay.ContextOverflow).Reason, "read only 4096 tokens")
	})

	t.Run("overflow", func(t *testing.T) {
		req := ask(strings.Repeat("x", 3000))
		req.Messages = append(req.Messages, &belay.Message{Role: belay.RoleAssistant, Text: "Yes?"}, ask("Go on.").Messages[0])
		_, err := open(t, provider.Config{ContextWindow: 2048}).Generate(t.Context(), req, nil)
		failure(t, err, belay.ContextOverflow)
	})

	// The prompt leaves less room than the 30 repeats after which the server breaks off.
	t.Run("a reply that fills the window is cut", func(t *testing.T) {
		reply, err := open(t, provider.Config{ContextWindow: 2048}).Generate(t.Context(), ask(strings.Repeat("x", 2005)), nil)
		check(t, err)
		if u := reply.Usage; !reply.Cut || u.InputTokens+u.OutputTokens > 2049 {
			t.Errorf("got %+v", reply)
		}
	})

	t.Run("schema, effort, image and probe", func(t *testing.T) {
		m, req := open(t, provider.Config{ContextWindow: 2048, Effort: provider.EffortHigh}), ask("Hi")
		req.Schema, req.Messages[0].Attachments = []byte(`{"type":"object","properties":{"a":{"const":7}},"required":["a"]}`), list(image)
		reply, err := m.Generate(t.Context(), req, nil)
		check(t, err)
		equal(t, "answer", strings.Join(strings.Fields(reply.Message.Text), ""), `{"a":7}`)
		contain(t, strings.Join(reply.Warnings, "\n"), "a.png is left out", "effort is left out")

		req.Schema, req.Probe = nil, true
		probe, err := open(t, provider.Config{ContextWindow: 2048}).Generate(t.Context(), req, nil)
		check(t, err)
		if u := probe.Usage; u.InputTokens != reply.Usage.InputTokens || u.OutputTokens > 16 {
			t.Errorf("the probe used %+v, and the request %+v", u, reply.Usage)
		}
	})

	t.Run("the window grows for one long message", func(t *testing.T) {
		t.Setenv("OLLAMA_CONTEXT_LENGTH", "2048")
		m := open(t, provider.Config{MaxOutputTokens: 4})
		reply, err := m.Generate(t.Context(), ask(strings.Repeat("x", 3000)), nil)
		check(t, err)
		if reply.Usage.InputTokens < 3000 || m.Info().ContextWindow != 4096 {
			t.Errorf("usage %+v in a window of %d", reply.Usage, m.Info().ContextWindow)
		}
	})

	t.Run("a model that was never pulled", func(t *testing.T) {
		m, err := provider.Open("ollama/absent")
		check(t, err)
		_, err = m.Generate(t.Context(), ask("Hi"), nil)
		contain(t, failure(t, err, belay.InputInvalid).Reason, "ollama pull absent")
	})
}

func TestOllamaContextLength(t *testing.T) {
	const tooLong, noMemory = `{"error":"the input length exceeds the context length"}`, `{"error":"model requires more system memory (9 GiB) than is available (8 GiB)"}`
	for name, c := range map[string]struct {
		config         provider.Config
		shown          string // besides a length of 200,000
		needs, affords int
		sent           []int
		window         int
		end            belay.ErrorCode
	}{
		"default":            {sent: list(32768), window: 32768},
		"the Modelfile's":    {shown: `"parameters":"stop \"x\"\nnum_ctx     50000",`, sent: list(50000), window: 50000},
		"remote":             {shown: `"remote_host":"https://ollama.com",`, sent: list(200000), window: 200000},
		"the user's":         {config: provider.Config{ContextWindow: 9000}, needs: 10000, sent: list(9000), window: 9000, end: belay.ContextOverflow},
		"in the extra body":  {config: provider.Config{ExtraBody: []byte(`{"options":{"num_ctx":9000}}`)}, sent: list(9000), window: 9000},
		"over the model's":   {config: provider.Config{ContextWindow: 900000}, sent: list(200000), window: 200000},
		"grows":              {needs: 100000, sent: list(32768, 65536, 131072), window: 131072},
		"cannot grow enough": {needs: 300000, sent: list(32768, 65536, 131072, 200000), window: 32768, end: belay.ContextOverflow},
		"no memory to grow":  {needs: 100000, affords: 70000, sent: list(32768, 65536, 131072), window: 32768, end: belay.ContextOverflow},
		"little memory":      {affords: 10000, sent: list(32768, 16384, 8192), window: 8192},
		"no memory":          {affords: 1, sent: list(32768, 16384, 8192, 4096), window: 32768, end: belay.ProviderTemporary},
	} {
		t.Run(name, func(t *testing.T) {
			setVariables(t)
			var sent []int
			c.config.Client = &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
				var req struct {
					Options struct {
						Window int `json:"num_ctx"`
					}
				}
				check(t, json.NewDecoder(r.Body).Decode(&req))
				status, body := http.StatusOK, `{"message":{"content":"ok"},"done":true}`
				switch window := req.Options.Window; {
				case r.URL.Path == "/api/show":
					body = fmt.Sprintf(`{%s"model_info":{"general.architecture":"a","a.context_length":200000}}`, c.shown)
				case c.affords > 0 && window > c.affords:
					status, body = http.StatusInternalServerError, noMemory
				case window < c.needs:
					status, body = http.StatusBadRequest, tooLong
				}
				if r.URL.Path == "/api/chat" {
					sent = append(sent, req.Options.Window)
				}
				return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
			})}
			m, err := c.config.Open("ollama/m")
			check(t, err)
			_, err = m.Generate(t.Context(), ask("Hi"), nil)
			if c.end != "" {
				failure(t, err, c.end)
			} else {
				check(t, err)
			}
			equal(t, "lengths sent", sent, c.sent)
			equal(t, "window", m.Info().ContextWindow, c.window)
		})
	}
}

func TestOllamaBehindAProxyThatHasOnlyV1(t *testing.T) {
	s, strays := mockllm.New(t, mockllm.Say("one"), mockllm.Say("two")), 0
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		if strings.HasPrefix(r.URL.Path, "/v1/") {
			return s.Client().Transport.RoundTrip(r)
		}
		strays++
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	})}
	m, err := provider.Config{BaseURL: "http://proxy.test/v1/", Client: client}.Open("ollama/m")
	check(t, err)
	k := newTalk(t)
	equal(t, "answers", list(k.round(m).Message.Text, k.user("More").round(m).Message.Text), list("one", "two"))
	equal(t, "requests outside /v1", strays, 1)
}

func TestOllamaRequest(t *testing.T) {
	s := mockllm.New(t, mockllm.Reply{Reasoning: "Hm.", Calls: list(mockllm.Call{ID: "a", Name: "shot", Args: "{}"})}, mockllm.Say("ok"), mockllm.Say("{}"))
	m, k := connect(t, s, mockllm.Ollama, provider.Config{Effort: "minimal"}), newTalk(t, "shot")
	k.Schema = []byte(`{"type":"object"}`)
	k.round(m)
	results := k.Messages[2]
	results.Attachments, results.ToolOutputs[0].Files = list(image, pdf), 2
	equal(t, "warnings", len(k.round(m).Warnings), 1)
	contain(t, string(last(s).Body), `"thinking":"Hm."`, `"think":"low"`)
	equal(t, "a schema that would rule out calls", strings.Contains(string(last(s).Body), `"format"`), false)
	equal(t, "the result's files", last(s).Last().Files, []mockllm.File{{MediaType: "image/png", Data: image.Data}})
	contain(t, last(s).Last().Results[0].Text, "attachment.pdf is left out")

	k.user("Answer.").NoTools = true
	equal(t, "later warnings", len(k.round(m).Warnings), 0)
	contain(t, string(last(s).Body), `"format":{"type":"object"}`)
}
