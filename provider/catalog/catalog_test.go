package catalog

import (
	"os"
	"slices"
	"strings"
	"testing"

	"charm.land/catwalk/pkg/embedded"

	"github.com/belay/belay"
)

func TestTheCorrectionsAreForThisReleaseOfCatwalk(t *testing.T) {
	mod, err := os.ReadFile("../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(mod), "charm.land/catwalk v0.52.1\n") {
		t.Error("catwalk has changed: set Date, check correct.go and newer.go against the vendors' prices, and update this test")
	}
}

func TestPrices(t *testing.T) {
	type long = belay.LongPrices
	for name, want := range map[string]belay.Prices{
		"anthropic/claude-sonnet-5":    {Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5},
		"anthropic/claude-sonnet-4-5":  {Input: 3, Output: 15, Cached: 0.3, CacheWrite: 3.75, Long: long{Above: 200_000, Input: 6, Output: 22.5, Cached: 0.6, CacheWrite: 7.5}},
		"openai/gpt-5.5":               {Input: 5, Output: 30, Cached: 0.5, Long: long{Above: 272_000, Input: 10, Output: 45, Cached: 1}},
		"openai/gpt-6-sol":             {Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5, Long: long{Above: 272_000, Input: 4, Output: 15, Cached: 0.4, CacheWrite: 5}},
		"vertex/claude-opus-5-5":       {Input: 4, Output: 20, Cached: 0.2, CacheWrite: 5, Bound: belay.AtLeast},
		"openai/gpt-5.2":               {Input: 1.75, Output: 14, Cached: 0.175},
		"openai/gpt-4.1-mini":          {Input: 0.4, Output: 1.6, Cached: 0.1},
		"openai/gpt-4o-2024-05-13":     {Input: 2.5, Output: 10, Cached: 1.25, Bound: belay.AtLeast},
		"gemini/gemini-3.1-flash-lite": {Input: 0.25, Output: 1.5, Cached: 0.025},
		"gemini/gemini-2.5-pro":        {Input: 1.25, Output: 10, Cached: 0.125, Long: long{Above: 200_000, Input: 2.5, Output: 15, Cached: 0.25}},
		"xai/grok-4.5":                 {Input: 2, Output: 6, Cached: 0.3, Long: long{Above: 199_999, Input: 4, Output: 12, Cached: 0.6}},
		"groq/qwen/qwen3-32b":          {Input: 0.29, Output: 0.59},
		"azure/gpt-5":                  {Input: 1.25, Output: 10, Cached: 0.125, Bound: belay.AtLeast},

		"bedrock/eu.anthropic.claude-sonnet-5":     {Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5, Bound: belay.AtLeast},
		"bedrock/global.anthropic.claude-sonnet-5": {Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5},
	} {
		want.Listed = true
		if m, _ := Lookup(name); m.Prices != want {
			t.Errorf("%s: got %+v, want %+v", name, m.Prices, want)
		}
	}
	if m, ok := Lookup("openrouter/anthropic/claude-sonnet-5:free"); !ok || m.Prices != (belay.Prices{}) {
		t.Errorf("a free route: got %+v, %v", m, ok)
	}
}

func TestNames(t *testing.T) {
	const bedrockHaiku = "bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0"
	for name, want := range map[string]string{
		"Anthropic/claude-haiku-4-5":                 "anthropic/claude-haiku-4-5-20251001",
		"anthropic/claude-opus-4-0":                  "anthropic/claude-opus-4-20250514",
		"openai/gpt-5-mini-2025-08-07":               "openai/gpt-5-mini",
		"gemini/models/gemini-2.5-flash":             "gemini/gemini-2.5-flash",
		"gemini/gemini-3.1-pro-preview":              "gemini/gemini-3.1-pro-preview",
		"xai/grok-4.3-latest":                        "xai/grok-4.3",
		"vertex/claude-haiku-4-5":                    "vertex/claude-haiku-4-5@20251001",
		"vertex/claude-sonnet-5@default":             "vertex/claude-sonnet-5",
		"azure/gpt-5.5":                              "azure/gpt-5.5",
		"openrouter/anthropic/claude-sonnet-5:nitro": "openrouter/anthropic/claude-sonnet-5",

		"bedrock/apac.anthropic.claude-haiku-4-5-20251001-v1:0":                                             bedrockHaiku,
		"bedrock/arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-haiku-4-5-20251001-v1:0": bedrockHaiku,

		// These must not get the prices of a model that they only resemble.
		"anthropic/claude-sonnet-5-9": "", "openai/gpt-5-pro": "", "gemini/gemini-2.5-flash-lite": "", "azure/production": "",
		"ollama/qwen/qwen3-32b": "", "compat/gpt-5": "", "openai/": "", "gpt-5": "", "openai/ft:gpt-4o:acme::1": "",
	} {
		if m, ok := Lookup(name); m.Name != want || ok != (want != "") {
			t.Errorf("%s: got %q, want %q", name, m.Name, want)
		}
	}
}

func TestNearest(t *testing.T) {
	for name, want := range map[string]string{
		"anthropic/claude-sonet-5":            "anthropic/claude-sonnet-5",
		"anthropic/claude-haiku-4.5":          "anthropic/claude-haiku-4-5-20251001",
		"anthropic/claude-4-5-haiku":          "anthropic/claude-haiku-4-5-20251001",
		"anthropic/haiku":                     "anthropic/claude-haiku-5-5",
		"anthropic/claude-haiku-4-5-20251002": "anthropic/claude-haiku-4-5-20251001",
		"openai/GPT5.5":                       "openai/gpt-5.5",
		"openai/claude-sonnet-5":              "anthropic/claude-sonnet-5",
		"antropic/claude-sonnet-5":            "anthropic/claude-sonnet-5",
		"claude-sonet-5":                      "anthropic/claude-sonnet-5",
		"openrouter/claude-sonnet-5":          "openrouter/anthropic/claude-sonnet-5",
		"anthropic/claude-sonnet-5":           "",
		"openai/something-else-altogether":    "",
		"ollama/gpt-5":                        "",
	} {
		if got := Nearest(name); append(got, "")[0] != want || len(got) > 3 {
			t.Errorf("%s: got %q, want %q first", name, got, want)
		}
	}
}

func TestEveryEntryIsSound(t *testing.T) {
	for _, m := range All() {
		p := m.Prices
		if p.Cached > 0 && p.Cached >= p.Input || p.CacheWrite > 0 && p.CacheWrite <= p.Input || m.ContextWindow <= 0 || p.Listed != (p.Input > 0) {
			t.Errorf("%+v", m)
		}
		if found, _ := Lookup(m.Name); found.Name != m.Name || found.Prices != p {
			t.Errorf("%s is found as %+v", m.Name, found)
		}
	}
	for name := range repriced {
		if _, ok := Lookup(name); !ok {
			t.Errorf("%s is corrected, but not listed", name)
		}
	}
}

func FuzzNames(f *testing.F) {
	for _, name := range []string{"", "/", "bedrock/us.anthropic.-v1:0", "vertex/@", "openrouter/:", "openai/gpt-5-2025-08-07"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		m, ok := Lookup(name)
		if prefix, _ := split(name); ok && !strings.HasPrefix(m.Name, prefix+"/") {
			t.Errorf("%q is found as %s", name, m.Name)
		}
		if near := Nearest(name); slices.Contains(near, name) {
			t.Errorf("%q is suggested for itself", name)
		}
	})
}

// BenchmarkParse shows what the first lookup of a process pays.
func BenchmarkParse(b *testing.B) {
	for b.Loop() {
		embedded.GetAll()
	}
}
