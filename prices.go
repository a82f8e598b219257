package belay

import (
	"cmp"
	"strings"
)

// Prices are in US dollars per million tokens.
type Prices struct {
	Input  float64
	Output float64
	// Cached and CacheWrite default to Input. A cost that rests on a default is a [Bound]:
	// reading the cache costs no more than input, and writing it costs no less.
	Cached     float64
	CacheWrite float64
	// Long replaces the four prices above for a request with a long prompt.
	Long LongPrices
	// Bound is set where the real prices may differ, such as by region or by the hour.
	Bound Bound
	// Listed marks prices from a catalogue, which give way to a cost that the provider states.
	Listed bool
}

// LongPrices apply to all tokens of a request that has more than Above input tokens.
type LongPrices struct {
	Above                             int
	Input, Output, Cached, CacheWrite float64
}

// A Bound says how the real cost relates to a figure. The zero value means that it is exact.
type Bound string

// The bounds.
const (
	AtMost  Bound = "at_most"
	AtLeast Bound = "at_least"
	// About is for a figure that may be off in either direction.
	About Bound = "about"
)

// Prefix returns the words to put before the figure, such as "at most ", or "" if it is exact.
func (b Bound) Prefix() string {
	if b == "" {
		return ""
	}
	return strings.ReplaceAll(string(b), "_", " ") + " "
}

// and returns the bound of a figure that has both reasons to be off.
func (b Bound) and(other Bound) Bound {
	if b != "" && other != "" && b != other {
		return About
	}
	return cmp.Or(b, other)
}

// Apply sets the cost of u. A cost that the provider stated stays, unless the prices are the user's.
func (p Prices) Apply(u Usage) Usage {
	if u.Cost > 0 && (p.Listed || p == Prices{}) {
		return u
	}
	if long := p.Long; long.Above > 0 && u.InputTokens > long.Above {
		p.Input, p.Output, p.Cached, p.CacheWrite = long.Input, long.Output, long.Cached, long.CacheWrite
		if u.Searches > 0 { // no single step may have been that long
			p.Bound = p.Bound.and(AtMost)
		}
	}
	fresh := max(0, u.InputTokens-u.CachedTokens-u.CacheWriteTokens)
	u.Cost = (float64(fresh)*p.Input +
		float64(u.CachedTokens)*cmp.Or(p.Cached, p.Input) +
		float64(u.CacheWriteTokens)*cmp.Or(p.CacheWrite, p.Input) +
		float64(u.OutputTokens)*p.Output) / 1e6
	if u.Cost == 0 {
		u.CostBound = ""
		return u
	}

	u.CostBound = u.CostBound.and(p.Bound)
	if u.CachedTokens > 0 && p.Cached == 0 {
		u.CostBound = u.CostBound.and(AtMost)
	}
	// A price left out counts as zero, which is too low.
	if u.CacheWriteTokens > 0 && p.CacheWrite == 0 || fresh > 0 && p.Input == 0 || u.OutputTokens > 0 && p.Output == 0 {
		u.CostBound = u.CostBound.and(AtLeast)
	}
	if u.Estimated {
		u.CostBound = About
	}
	return u
}
