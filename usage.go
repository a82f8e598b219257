package belay

import "cmp"

// Usage counts tokens in the same way for every provider.
type Usage struct {
	// InputTokens includes those read from and written to the provider's cache.
	InputTokens      int `json:"input_tokens"`
	CachedTokens     int `json:"cached_tokens"`
	CacheWriteTokens int `json:"cache_write_tokens,omitempty"`
	// OutputTokens includes ReasoningTokens.
	OutputTokens    int `json:"output_tokens"`
	ReasoningTokens int `json:"reasoning_tokens"`
	// Cost is in US dollars. It is zero unless the model has [Prices] or the
	// provider states a cost.
	Cost float64 `json:"cost,omitempty"`
}

// Add adds v to u.
func (u *Usage) Add(v Usage) {
	u.InputTokens += v.InputTokens
	u.CachedTokens += v.CachedTokens
	u.CacheWriteTokens += v.CacheWriteTokens
	u.OutputTokens += v.OutputTokens
	u.ReasoningTokens += v.ReasoningTokens
	u.Cost += v.Cost
}

func (u Usage) tokens() int { return u.InputTokens + u.OutputTokens }

// Prices are in US dollars per million tokens.
type Prices struct {
	Input  float64
	Output float64
	// Cached and CacheWrite default to Input.
	Cached     float64
	CacheWrite float64
}

// apply sets the cost of u. Without prices, a cost that the provider stated stays.
func (p Prices) apply(u Usage) Usage {
	if p == (Prices{}) {
		return u
	}
	fresh := max(0, u.InputTokens-u.CachedTokens-u.CacheWriteTokens)
	u.Cost = (float64(fresh)*p.Input +
		float64(u.CachedTokens)*cmp.Or(p.Cached, p.Input) +
		float64(u.CacheWriteTokens)*cmp.Or(p.CacheWrite, p.Input) +
		float64(u.OutputTokens)*p.Output) / 1e6
	return u
}
