package provider_test

import (
	"context"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/llamatest"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

func TestLlamaServer(t *testing.T) {
	const window = 4096
	origin := llamatest.Start(t, window, "weather", `{"city":"Oslo"}`)
	for _, w := range []mockllm.Wire{mockllm.Chat, mockllm.Responses, mockllm.Anthropic} {
		open := func(t *testing.T, c provider.Config) belay.Model {
			c.Wire, c.BaseURL = provider.Wire(w), w.BaseURL(origin)
			m, err := c.Open("local/tiny")
			check(t, err)
			return m
		}

		t.Run(string(w)+"/two turns with a tool", func(t *testing.T) {
			var cities []string
			weather := belay.NewTool("weather", "The weather in a city.", func(_ context.Context, in struct {
				City string `json:"city"`
			}) (string, error) {
				cities = append(cities, in.City)
				return "cold", nil
			})
			agent, err := belay.New(belay.Config{Model: open(t, provider.Config{}), Instructions: "Be brief.", Tools: []*belay.Tool{weather}})
			check(t, err)
			session := agent.Session("s")
			for range 2 {
				got := play(t, session, "Do I need a coat?")
				check(t, got.err)
				equal(t, "answer", got.outcome.Text, llamatest.Answer)
				equal(t, "failures", got.failures, nil)
				if u := got.outcome.Usage; u.OutputTokens < 40 || u.CachedTokens == 0 || u.InputTokens <= u.CachedTokens {
					t.Errorf("usage %+v: the second request should have hit the server's cache", u)
				}
			}
			equal(t, "calls", cities, []string{"Oslo", "Oslo"})
		})

		t.Run(string(w)+"/overflow", func(t *testing.T) {
			_, err := open(t, provider.Config{}).Generate(t.Context(), ask(strings.Repeat("x", window)), nil)
			equal(t, "window", failure(t, err, belay.ContextOverflow).ContextWindow, window)
		})

		t.Run(string(w)+"/probe", func(t *testing.T) {
			req := ask("Hi")
			req.Probe = true
			reply, err := open(t, provider.Config{}).Generate(t.Context(), req, nil)
			check(t, err)
			if u := reply.Usage; u.InputTokens == 0 || u.OutputTokens > 16 {
				t.Errorf("usage %+v", u)
			}
		})

		t.Run(string(w)+"/output limit", func(t *testing.T) {
			reply, err := open(t, provider.Config{MaxOutputTokens: 16}).Generate(t.Context(), ask("Hi"), nil)
			check(t, err)
			if !reply.Cut || len(reply.Message.Text) != 16 {
				t.Errorf("got %+v, want 16 bytes and Cut", reply)
			}
		})
	}
}
