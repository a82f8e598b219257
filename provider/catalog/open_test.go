package catalog_test

import (
	"cmp"
	"errors"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
	_ "github.com/belay/belay/provider/catalog"
)

func open(t *testing.T, c provider.Config, name string, replies ...mockllm.Reply) (belay.Model, *mockllm.Server) {
	t.Helper()
	server := mockllm.New(t, replies...)
	c.BaseURL, c.Key = server.Start(), provider.NewSecret("the-key")
	if strings.HasPrefix(name, "open") {
		c.BaseURL += "/v1"
	}
	m, err := c.Open(name)
	if err != nil {
		t.Fatal(err)
	}
	return m, server
}

var hello = &belay.Request{Messages: []*belay.Message{{Role: belay.RoleUser, Text: "Hello"}}}

func TestWhatIsSent(t *testing.T) {
	for _, test := range []struct {
		name          string
		effort        provider.Effort
		limit         int
		want, without string
		warning       string
	}{
		{name: "anthropic/claude-haiku-4-5", effort: "high", want: `"type":"enabled","budget_tokens":24576`, without: "effort"},
		{name: "anthropic/claude-haiku-4-5", effort: "high", limit: 4000, want: `"budget_tokens":3000`},
		{name: "anthropic/claude-haiku-4-5", effort: "high", limit: 1024, without: "thinking"},
		{name: "anthropic/claude-haiku-4-5", effort: "none", without: "thinking"},
		{name: "anthropic/claude-haiku-4-5", want: `"max_tokens":64000`, without: "thinking"},
		{name: "anthropic/claude-opus-4-5-20251101", effort: "low", want: `"budget_tokens":2048`, without: "adaptive"},
		{name: "anthropic/claude-3-7-sonnet-latest", effort: "medium", want: `"budget_tokens":8192`},
		{name: "anthropic/claude-sonnet-4-6", effort: "xhigh", want: `"effort":"high"`, without: "budget", warning: `gets "high"`},
		{name: "anthropic/claude-sonnet-5", want: `"thinking":{"type":"adaptive","display":"summarized"}`, without: "effort"},
		{name: "anthropic/claude-opus-10-1-20290101", want: `"display":"summarized"`},
		{name: "anthropic/claude-opus-4-8", without: "thinking"},
		{name: "anthropic/claude-3-5-haiku-latest", without: "thinking"},
		{name: "anthropic/claude-haiku-9", effort: "xhigh", want: `"effort":"xhigh"`, without: "budget"},
		{name: "gemini/gemini-2.5-flash-lite", effort: "medium", want: `"thinkingBudget":8192`, without: "thinkingLevel"},
		{name: "gemini/gemini-2.5-flash", effort: "none", want: `"thinkingBudget":0`},
		{name: "gemini/gemini-2.5-pro", effort: "none", want: `"thinkingBudget":1024`, warning: `gets "minimal"`},
		{name: "gemini/gemini-2.5-pro", without: "thinkingBudget"},
		{name: "gemini/gemini-3-pro-preview", effort: "medium", want: `"thinkingLevel":"LOW"`, without: "maxOutputTokens", warning: `gets "low"`},
		{name: "openai/gpt-4.1", effort: "high", without: "effort", warning: "does not reason"},
		{name: "openai/gpt-5.2", effort: "minimal", want: `"effort":"low"`, warning: `gets "low"`},
		{name: "openai/gpt-5.5", effort: "none", want: `"effort":"none"`},
		{name: "openai/gpt-5.5", effort: "ultra", want: `"effort":"ultra"`},
		{name: "openrouter/anthropic/claude-haiku-4.5", effort: "max", want: `"reasoning_effort":"max"`},
	} {
		t.Run(test.name+" "+string(test.effort), func(t *testing.T) {
			m, server := open(t, provider.Config{Effort: test.effort, MaxOutputTokens: test.limit}, test.name, mockllm.Say("1"), mockllm.Say("2"))
			var warnings []string
			for range 2 {
				reply, err := m.Generate(t.Context(), hello, nil)
				if err != nil {
					t.Fatal(err)
				}
				warnings = append(warnings, reply.Warnings...)
			}
			body := string(server.Requests()[0].Body)
			if !strings.Contains(body, test.want) || test.without != "" && strings.Contains(body, test.without) {
				t.Errorf("want %s and no %s in %s", test.want, test.without, body)
			}
			if len(warnings) != min(1, len(test.warning)) || !strings.Contains(strings.Join(warnings, ""), test.warning) {
				t.Errorf("warnings: got %q, want %q", warnings, test.warning)
			}
		})
	}
}

func TestWhatTheUserSetsWins(t *testing.T) {
	for name, test := range map[string]struct {
		config provider.Config
		cost   float64
		bound  belay.Bound
	}{
		"nothing":         {cost: 0.2002},
		"a window":        {config: provider.Config{ContextWindow: 2_000_000}, cost: 0.2002},
		"the list's rate": {config: provider.Config{Prices: belay.Prices{Input: 2, Output: 10}}, cost: 0.2002},
		"one price":       {config: provider.Config{Prices: belay.Prices{Cached: 0.1}}, cost: 0.1002},
		"web search":      {provider.Config{WebSearch: true}, 0.2002, belay.AtLeast},
		"another rate":    {provider.Config{Prices: belay.Prices{Input: 1, Output: 5}}, 1.0001, belay.AtMost},
	} {
		m, _ := open(t, test.config, "anthropic/claude-sonnet-5", mockllm.Reply{Text: "Hi", InputTokens: 1_000_000, CachedTokens: 1_000_000})
		if got, want := m.Info().ContextWindow, cmp.Or(test.config.ContextWindow, 1_000_000); got != want {
			t.Errorf("%s: the window is %d, want %d", name, got, want)
		}
		agent, err := belay.New(belay.Config{Model: m})
		if err != nil {
			t.Fatal(err)
		}
		out, err := agent.Run(t.Context(), "Hello")
		if err != nil {
			t.Fatal(err)
		}
		if math.Abs(out.Usage.Cost-test.cost) > 1e-9 || out.Usage.CostBound != test.bound {
			t.Errorf("%s: got %+v, want %s$%v", name, out.Usage, test.bound.Prefix(), test.cost)
		}
	}
	m, _ := open(t, provider.Config{ExtraBody: []byte(`{"service_tier": "flex"}`)}, "openai/gpt-5.5")
	if got := m.Info().Prices.Bound; got != belay.About {
		t.Errorf("another tier of service: the bound is %q", got)
	}
}

func TestARefusedNameGetsTheNearest(t *testing.T) {
	for _, test := range []struct {
		name   string
		status int
		said   string
		want   string
	}{
		{"anthropic/claude-sonet-5", http.StatusNotFound, "model: claude-sonet-5", "anthropic/claude-sonnet-5"},
		{"openai/gpt5.5", http.StatusBadRequest, "The requested model 'gpt5.5' does not exist.", "openai/gpt-5.5"},
		{"openrouter/claude-sonnet-5", http.StatusBadRequest, "claude-sonnet-5 is not a valid model ID", "openrouter/anthropic/claude-sonnet-5"},
		{"anthropic/claude-sonnet-5", http.StatusNotFound, "model: claude-sonnet-5", ""},
		{"anthropic/claude-sonnet-6", http.StatusBadRequest, "messages: a block is empty", ""},
	} {
		// A 400 is tried again without some options.
		m, _ := open(t, provider.Config{}, test.name, slices.Repeat([]mockllm.Reply{{Status: test.status, Text: test.said}}, 10)...)
		_, err := m.Generate(t.Context(), hello, nil)
		failure, ok := errors.AsType[*belay.Error](err)
		if !ok || strings.Contains(failure.Reason, "Did you mean "+test.want) != (test.want != "") {
			t.Errorf("%s: got %v, want %q", test.name, err, test.want)
		}
	}
}
