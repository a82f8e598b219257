package catalog

import (
	"math"
	"slices"
	"strings"
	"sync"

	"charm.land/catwalk/pkg/catwalk"
	"charm.land/catwalk/pkg/embedded"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/internal/modelname"
)

var prefixes = []string{"anthropic", "openai", "gemini", "deepseek", "groq", "xai", "azure", "bedrock", "vertex", "openrouter"}

// unlisted are the prefixes whose models have names of the user's choosing.
var unlisted = []string{"ollama", "llamacpp", "compat", "replay"}

// makers are the vendors whose models a cloud serves. Their own entries are more complete.
var makers = map[string][]string{"azure": {"openai"}, "bedrock": {"anthropic"}, "vertex": {"gemini", "anthropic"}}

// load returns the models by prefix. Catwalk can only parse all of its providers at once.
var load = sync.OnceValue(func() map[string][]Model {
	models := map[string][]Model{}
	for _, m := range newer() {
		prefix, _ := split(m.Name)
		models[prefix] = append(models[prefix], m)
	}
	for _, p := range embedded.GetAll() {
		prefix := string(p.ID)
		if p.ID == catwalk.InferenceProviderVertexAI {
			prefix = "vertex"
		}
		if slices.Contains(prefixes, prefix) {
			for _, m := range p.Models {
				models[prefix] = append(models[prefix], convert(prefix, m))
			}
		}
	}
	// Catwalk lists some Gemini models only under Vertex AI.
	for _, m := range models["vertex"] {
		m.Name = strings.Replace(m.Name, "vertex/", "gemini/", 1)
		if strings.HasPrefix(m.Name, "gemini/gemini-") && !slices.ContainsFunc(models["gemini"], func(g Model) bool { return g.Name == m.Name }) {
			models["gemini"] = append(models["gemini"], m)
		}
	}
	for cloud, vendors := range makers {
		for _, vendor := range vendors {
			models[cloud] = resell(cloud, models[cloud], models[vendor])
		}
		for i := range models[cloud] {
			p := &models[cloud][i].Prices
			if p.Bound == belay.AtMost {
				p.Bound = belay.About
			} else if p.Listed {
				p.Bound = belay.AtLeast // a regional endpoint costs more
			}
		}
	}
	return models
})

func convert(prefix string, from catwalk.Model) Model {
	m := Model{
		Name:            prefix + "/" + from.ID,
		ContextWindow:   int(from.ContextWindow),
		MaxOutputTokens: int(from.DefaultMaxTokens),
		Prices:          prices(from),
		Reasoning:       from.CanReason,
		Efforts:         from.ReasoningLevels,
		Images:          from.SupportsImages,
	}
	if prefix == "vertex" {
		m.Name = vertexName(from.ID)
	}
	correct(&m)
	return m
}

// prices tells the two cached prices apart by their size, since their fields do not: either may
// hold the price of a read, and the other holds that of a write, a copy, or the price of output.
func prices(from catwalk.Model) belay.Prices {
	p := belay.Prices{Input: round(from.CostPer1MIn), Output: round(from.CostPer1MOut), Listed: true}
	if p.Input <= 0 || p.Output <= 0 {
		return belay.Prices{}
	}
	for _, price := range []float64{round(from.CostPer1MInCached), round(from.CostPer1MOutCached)} {
		switch {
		case 0 < price && price < p.Input && (p.Cached == 0 || price < p.Cached):
			p.Cached = price
		case p.Input < price && price < p.Output:
			p.CacheWrite = price
		}
	}
	return p
}

// round turns 0.39999999999999997 back into 0.4.
func round(price float64) float64 { return math.Round(price*1e9) / 1e9 }

// resell returns a cloud's models with the maker's data in place of its own, and adds those
// that it lacks.
func resell(cloud string, own, made []Model) []Model {
	for _, m := range made {
		_, id := split(m.Name)
		base := modelname.Base(id)
		i := slices.IndexFunc(own, func(listed Model) bool { return modelname.Base(listed.Name) == base })
		if i >= 0 {
			m.Name = own[i].Name
			own[i] = m
			continue
		}
		switch {
		case cloud == "vertex":
			m.Name = vertexName(id)
		case cloud == "bedrock" && id != base: // its dated names end in a revision
			m.Name = "bedrock/us.anthropic." + id + "-v1:0"
		case cloud == "bedrock":
			m.Name = "bedrock/us.anthropic." + id
		default:
			m.Name = cloud + "/" + id
		}
		own = append(own, m)
	}
	return own
}

// vertexName puts an @ before the date of a Claude model, as Vertex AI does.
func vertexName(id string) string {
	if strings.HasPrefix(id, "claude-") {
		id = strings.Replace(id, "-20", "@20", 1)
	}
	return "vertex/" + id
}
