package catalog

import "github.com/belay/belay"

// newer returns the current models that this release of catwalk lacks, whose later ones need a
// newer Go. Remove an entry once catwalk has it.
func newer() []Model {
	efforts := []string{"none", "low", "medium", "high", "xhigh", "max"}
	var (
		claude   = Model{ContextWindow: 1_000_000, MaxOutputTokens: 128_000, Efforts: efforts[1:], Images: true}
		gpt      = Model{ContextWindow: 1_050_000, MaxOutputTokens: 128_000, Efforts: efforts[1:], Images: true}
		quickGPT = Model{ContextWindow: 1_050_000, MaxOutputTokens: 128_000, Efforts: efforts, Images: true}
		gemini   = Model{ContextWindow: 1 << 20, MaxOutputTokens: 1 << 16, Efforts: efforts[1:4], Images: true}
		oss      = Model{ContextWindow: 1 << 17}
	)
	entry := func(name string, m Model, p belay.Prices) Model {
		m.Name, m.Reasoning, m.Prices, m.Prices.Listed = name, true, p, true
		correct(&m)
		return m
	}
	type prices = belay.Prices
	return []Model{
		entry("anthropic/claude-fable-5-1", claude, prices{Input: 10, Output: 50, Cached: 0.25, CacheWrite: 12.5}),
		entry("anthropic/claude-opus-5-5", claude, prices{Input: 4, Output: 20, Cached: 0.2, CacheWrite: 5}),
		entry("anthropic/claude-sonnet-5-5", claude, prices{Input: 2, Output: 10, Cached: 0.1, CacheWrite: 2.5}),
		entry("anthropic/claude-haiku-5-5", claude, prices{Input: 0.1, Output: 0.5, Cached: 0.01, CacheWrite: 0.125,
			Long: belay.LongPrices{Above: 100_000, Input: 0.5, Output: 2.5, Cached: 0.05, CacheWrite: 0.625}}),
		entry("openai/gpt-6.1-sol", gpt, prices{Input: 2, Output: 10, Cached: 0.1, CacheWrite: 2.5}),
		entry("openai/gpt-6.1-terra", gpt, prices{Input: 1, Output: 5, Cached: 0.05, CacheWrite: 1.25}),
		entry("openai/gpt-6-astra", gpt, prices{Input: 10, Output: 50, Cached: 1, CacheWrite: 12.5}),
		entry("openai/gpt-6-sol", quickGPT, prices{Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5}),
		entry("openai/gpt-6-luna", quickGPT, prices{Input: 0.1, Output: 0.5, Cached: 0.01, CacheWrite: 0.125}),
		// The first has been sold at half of this price for a time, and the second's is introductory.
		entry("gemini/gemini-4-argon", gemini, prices{Input: 4, Output: 20, Cached: 0.2, Bound: belay.AtMost}),
		entry("gemini/gemini-3.8-flash", gemini, prices{Input: 0.75, Output: 3.75, Cached: 0.075, Bound: belay.AtLeast}),
		entry("deepseek/deepseek-flash", Model{ContextWindow: 1_000_000}, repriced["deepseek/deepseek-v4-flash"]),
		entry("groq/openai/gpt-oss-120b", oss, prices{Input: 0.15, Output: 0.6, Cached: 0.075}),
		entry("groq/openai/gpt-oss-20b", oss, prices{Input: 0.075, Output: 0.3, Cached: 0.0375}),
		entry("xai/grok-4.7", Model{ContextWindow: 500_000, Images: true}, prices{Input: 2, Output: 6, Cached: 0.5}),
	}
}
