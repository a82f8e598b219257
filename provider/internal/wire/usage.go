package wire

import (
	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/rawjson"
)

// ReadUsageDetails reads an object of token details, as both of OpenAI's wires
// have them for input and for output.
func ReadUsageDetails(s *rawjson.Scanner, u *belay.Usage) {
	for key := range s.Members {
		switch string(key) {
		case "cached_tokens":
			u.CachedTokens = max(u.CachedTokens, s.Count())
		case "cache_write_tokens":
			u.CacheWriteTokens = max(u.CacheWriteTokens, s.Count())
		case "reasoning_tokens":
			u.ReasoningTokens = s.Count()
		}
	}
}

// ReadCost returns the cost that an object of usage states. With the user's own key for the
// vendor, OpenRouter's cost is only its fee, and the vendor bills the rest.
func ReadCost(usage []byte) float64 {
	cost := max(0, rawjson.Scan(rawjson.Get(usage, "cost")).Float())
	upstream := rawjson.Scan(rawjson.Get(rawjson.Get(usage, "cost_details"), "upstream_inference_cost")).Float()
	ownKey := rawjson.Get(usage, "is_byok")
	if string(ownKey) == "true" || ownKey == nil && upstream > cost {
		return cost + max(0, upstream)
	}
	return cost
}
