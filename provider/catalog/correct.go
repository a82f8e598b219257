package catalog

import (
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/modelname"
)

// This file holds what catwalk cannot express or has wrong. Read it again when you upgrade catwalk.

// repriced are the models whose prices have changed, or were entered wrongly.
var repriced = map[string]belay.Prices{
	"openai/gpt-5.6-sol":      {Input: 4, Output: 20, Cached: 0.4, CacheWrite: 5},
	"openai/gpt-5.6-terra":    {Input: 2, Output: 12, Cached: 0.2, CacheWrite: 2.5},
	"openai/gpt-5.6-luna":     {Input: 0.2, Output: 1.2, Cached: 0.02, CacheWrite: 0.25},
	"gemini/gemini-3.5-flash": {Input: 1.5, Output: 9, Cached: 0.15},
	// This has been sold at half of this price for a time.
	"gemini/gemini-3.6-flash": {Input: 1.5, Output: 7.5, Cached: 0.15, Bound: belay.AtMost},
	// This is an introductory price.
	"gemini/gemini-3.7-flash": {Input: 0.75, Output: 3.75, Cached: 0.075, Bound: belay.AtLeast},
	// These are the prices of the peak hours.
	"deepseek/deepseek-v4-flash": {Input: 0.3, Output: 1.2, Cached: 0.006, Bound: belay.AtMost},
	"deepseek/deepseek-v4-pro":   {Input: 1.32, Output: 3.96, Cached: 0.044, Bound: belay.AtMost},
}

func correct(m *Model) {
	if p, ok := repriced[m.Name]; ok {
		m.Prices, m.Prices.Listed = p, true
	}
	prefix, id := split(m.Name)
	switch prefix {
	case "openai":
		m.Efforts = openAIEfforts(id, m.Efforts)
		if m.Reasoning && m.ContextWindow > 1_000_000 {
			m.Prices.Long = longPrices(m.Prices, 272_000, 1.5)
		}
	case "anthropic":
		switch modelname.Base(id) {
		case "claude-sonnet-4", "claude-sonnet-4-5":
			m.Prices.Long = longPrices(m.Prices, 200_000, 1.5)
		case "claude-sonnet-4-6", "claude-opus-4-6":
			m.ContextWindow = 1_000_000
		}
	case "gemini", "vertex":
		if strings.Contains(id, "-pro") {
			m.Prices.Long = longPrices(m.Prices, 200_000, 1.5)
		}
		if id == "gemini-2.5-pro" { // it cannot stop thinking
			m.Efforts = []string{"minimal", "low", "medium", "high"}
		}
	case "xai":
		m.Prices.Long = longPrices(m.Prices, 199_999, 2)
		m.Reasoning, m.Efforts = !strings.HasSuffix(id, "non-reasoning"), nil
	case "groq":
		m.Reasoning, m.Efforts = !strings.Contains(id, "-instruct"), nil
	case "deepseek":
		m.Efforts = nil // the server maps the other levels to its own
	case "openrouter":
		m.Efforts = nil
		if m.Prices.Listed { // the price depends on the route, and a reply states its cost
			m.Prices.Bound = belay.About
		}
	}
}

// longPrices doubles the prices of input, as every vendor with such a tier does.
func longPrices(p belay.Prices, above int, outputFactor float64) belay.LongPrices {
	return belay.LongPrices{Above: above, Input: 2 * p.Input, Output: round(outputFactor * p.Output), Cached: 2 * p.Cached, CacheWrite: 2 * p.CacheWrite}
}

// openAIEfforts follows OpenAI's SDK: from GPT-5.1 on "none" replaces "minimal", and from
// GPT-5.1-Codex-Max on there is "xhigh".
func openAIEfforts(id string, listed []string) []string {
	switch {
	case !strings.HasPrefix(id, "gpt-5") || strings.HasSuffix(id, "-pro") || slices.Contains(listed, "none"):
		return listed
	case id == "gpt-5-codex" || id == "gpt-5.1-codex" || id == "gpt-5.1-codex-mini":
		return []string{"low", "medium", "high"}
	case !strings.HasPrefix(id, "gpt-5."):
		return []string{"minimal", "low", "medium", "high"}
	case id == "gpt-5.1":
		return []string{"none", "low", "medium", "high"}
	case strings.Contains(id, "codex"):
		return []string{"low", "medium", "high", "xhigh"}
	}
	return []string{"none", "low", "medium", "high", "xhigh"}
}

// aliasPrices returns the prices of id, given those of the entry that it is another name for.
func aliasPrices(prefix, id string, p belay.Prices) belay.Prices {
	switch {
	case prefix == "openrouter" && strings.HasSuffix(id, ":free"):
		return belay.Prices{}
	case prefix == "bedrock" && strings.Contains(id, "global."): // no regional premium
		p.Bound = ""
	case id == "gpt-4o-2024-05-13": // the one snapshot that costs more than its alias
		p.Bound = belay.AtLeast
	}
	return p
}
