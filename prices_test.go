package belay

import (
	"math"
	"testing"

	"pgregory.net/rapid"
)

func TestACostIsRightOrMarked(t *testing.T) {
	const million = 1_000_000
	full := Prices{Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5}
	bare := Prices{Input: 2, Output: 10}
	tiered := Prices{Input: 2, Output: 10, Cached: 0.2, Long: LongPrices{Above: 200_000, Input: 4, Output: 15, Cached: 0.4}}
	for name, test := range map[string]struct {
		prices Prices
		used   Usage
		cost   float64
		bound  Bound
	}{
		"cached":              {full, Usage{InputTokens: million, CachedTokens: million}, 0.2, ""},
		"no cached price":     {bare, Usage{InputTokens: million, CachedTokens: million}, 2, AtMost},
		"no write price":      {bare, Usage{InputTokens: million, CacheWriteTokens: million}, 2, AtLeast},
		"neither":             {bare, Usage{InputTokens: million, CachedTokens: 1, CacheWriteTokens: 1}, 2, About},
		"neither is needed":   {bare, Usage{InputTokens: million, OutputTokens: million}, 12, ""},
		"no output price":     {Prices{Input: 2}, Usage{InputTokens: million, OutputTokens: 1}, 2, AtLeast},
		"estimated":           {full, Usage{InputTokens: million, Estimated: true}, 2, About},
		"at the threshold":    {tiered, Usage{InputTokens: 200_000, OutputTokens: million}, 10.4, ""},
		"long, partly cached": {tiered, Usage{InputTokens: million, CachedTokens: 900_000, OutputTokens: million}, 15.76, ""},
		"a price that varies": {Prices{Input: 2, Bound: AtMost}, Usage{InputTokens: million}, 2, AtMost},
		"stated, no prices":   {Prices{}, Usage{InputTokens: million, Cost: 7}, 7, ""},
		"stated, listed":      {Prices{Input: 2, Listed: true, Bound: About}, Usage{InputTokens: million, Cost: 7}, 7, ""},
		"stated, user's":      {full, Usage{InputTokens: million, Cost: 7}, 2, ""},
		"unknown":             {Prices{}, Usage{InputTokens: million, CachedTokens: 1, Estimated: true}, 0, ""},
	} {
		got := test.prices.Apply(test.used)
		if math.Abs(got.Cost-test.cost) > 1e-9 || got.CostBound != test.bound {
			t.Errorf("%s: %s$%v, want %s$%v", name, got.CostBound.Prefix(), got.Cost, test.bound.Prefix(), test.cost)
		}
	}
}

// Some of the true prices are withheld from each call, and the sum is compared with the true one.
func TestTheBoundOfASumHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var shown, truth Usage
		count := rapid.SampledFrom([]int{0, 0, 1, 5000})
		for range rapid.IntRange(1, 4).Draw(t, "calls") {
			u := Usage{CachedTokens: count.Draw(t, "cached"), CacheWriteTokens: count.Draw(t, "written"), OutputTokens: count.Draw(t, "out")}
			u.InputTokens = u.CachedTokens + u.CacheWriteTokens + count.Draw(t, "fresh")
			truth.Add(Prices{Input: 2, Output: 10, Cached: 0.2, CacheWrite: 2.5}.Apply(u))
			shown.Add(rapid.SampledFrom([]Prices{
				{}, {Input: 2, Output: 10}, {Input: 2, Output: 10, Cached: 0.2}, {Input: 2, Output: 10, CacheWrite: 2.5},
			}).Draw(t, "known").Apply(u))
		}
		over := shown.Cost - truth.Cost
		holds := map[Bound]bool{"": math.Abs(over) < 1e-12, AtMost: over > -1e-12, AtLeast: over < 1e-12, About: true}
		if shown.Cost > 0 && !holds[shown.CostBound] || truth.CostBound != "" {
			t.Fatalf("shown %+v, true %+v", shown, truth)
		}
	})
}
