package provider

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/fault"
	"github.com/belay/belay/provider/internal/listing"
	"github.com/belay/belay/provider/internal/modelname"
	"github.com/belay/belay/provider/internal/wire"
)

// consultCatalog fills in what the user left out, and fits the effort to the model.
func (m *model) consultCatalog(c Config) {
	traits := &m.known.traits
	traits.quirks |= wire.BudgetThinking.If(modelname.TakesBudget(m.id)) | wire.ThinksUnasked.If(modelname.ThinksUnasked(m.id))
	listed, ok := listing.Lookup(m.info.Name)
	if !ok {
		return
	}
	m.info.ContextWindow = cmp.Or(m.info.ContextWindow, listed.ContextWindow)
	traits.window = m.info.ContextWindow
	if c.MaxOutputTokens == 0 && traits.defaultLimit > 0 { // the wire requires a limit
		traits.defaultLimit, traits.outputLimit = cmp.Or(listed.MaxOutputTokens, traits.defaultLimit), listed.MaxOutputTokens
	}
	if listed.Prices.Listed && changesPrice(c.ExtraBody) {
		listed.Prices.Bound = belay.About
	}
	m.info.Prices = completePrices(c.Prices, listed.Prices)

	m.effort = fitEffort(c.Effort, listed)
	switch m.effort {
	case c.Effort:
	case "":
		m.effortWarning = fmt.Sprintf("%s does not reason, so the effort %q is not sent", m.info.Name, c.Effort)
	default:
		m.effortWarning = fmt.Sprintf("%s has no effort %q, so it gets %q", m.info.Name, c.Effort, m.effort)
	}
}

// changesPrice reports whether an extra body asks for a tier of service, a speed, a region
// or a lifetime of the cache that is billed differently.
func changesPrice(extraBody []byte) bool {
	return slices.ContainsFunc([]string{`"service_tier"`, `"serviceTier"`, `"speed"`, `"inference_geo"`, `"ttl"`}, func(key string) bool {
		return bytes.Contains(extraBody, []byte(key))
	})
}

// completePrices fills in the user's prices only if they agree with the list, which says
// nothing of a rate that was negotiated.
func completePrices(own, listed belay.Prices) belay.Prices {
	if own == (belay.Prices{}) {
		return listed
	}
	if cmp.Or(own.Input, listed.Input) != listed.Input || cmp.Or(own.Output, listed.Output) != listed.Output {
		return own
	}
	if own.Input == 0 || own.Output == 0 {
		own.Bound = cmp.Or(own.Bound, listed.Bound)
	}
	own.Input, own.Output = listed.Input, listed.Output
	own.Cached, own.CacheWrite = cmp.Or(own.Cached, listed.Cached), cmp.Or(own.CacheWrite, listed.CacheWrite)
	own.Long = cmp.Or(own.Long, listed.Long)
	return own
}

var effortScale = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// fitEffort returns the model's nearest level. A word that is not on the scale is left for the server to judge.
func fitEffort(effort Effort, listed listing.Model) Effort {
	if !listed.Reasoning {
		return ""
	}
	rank := slices.Index(effortScale, string(effort))
	if rank < 0 || len(listed.Efforts) == 0 {
		return effort
	}
	distance := func(level string) int {
		d := slices.Index(effortScale, level) - rank
		if level == "none" && d != 0 { // a little reasoning is nearer to some than to none
			return len(effortScale)
		}
		return max(d, -d)
	}
	return Effort(slices.MinFunc(listed.Efforts, func(a, b string) int { return distance(a) - distance(b) }))
}

// suggestNames returns advice for a refusal that may be of a misspelt name, or "".
func (m *model) suggestNames(f *fault.Failure) string {
	if f.Code != belay.InputInvalid || f.Status != http.StatusNotFound && !f.UnknownModel() {
		return ""
	}
	prefix := strings.TrimSuffix(m.info.Name, m.id)
	names := slices.DeleteFunc(listing.Nearest(m.info.Name), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	if len(names) == 0 {
		return ""
	}
	return "Did you mean " + strings.Join(names, " or ") + "?"
}
