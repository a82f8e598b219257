// Package catalog knows the context windows, output limits, prices and abilities of hosted
// models, as of [Date]. Import it, and provider.Open fills in what a Config leaves out:
//
//	import _ "github.com/belay/belay/provider/catalog"
//
// The data comes from the module charm.land/catwalk, and is parsed on first use. A model that
// is not listed opens all the same.
package catalog

import (
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/provider/internal/listing"
	"github.com/belay/belay/provider/internal/modelname"
)

// Date is the day of the catwalk release that this package was checked against.
const Date = "2026-08-19"

// A Model is an entry of the catalogue.
type Model struct {
	// Name has the form "provider/model".
	Name          string
	ContextWindow int
	// MaxOutputTokens is an output limit that the model takes. Some take a higher one.
	MaxOutputTokens int
	// Prices are zero if the model is free or they are not known.
	Prices belay.Prices
	// Reasoning reports that the model can reason, and Efforts lists its levels where they are known.
	Reasoning bool
	Efforts   []string
	Images    bool
}

func init() {
	listing.Nearest = Nearest
	listing.Lookup = func(name string) (listing.Model, bool) {
		m, ok := Lookup(name)
		return listing.Model(m), ok
	}
}

// All returns every model, with those of one provider together.
func All() (all []Model) {
	for _, prefix := range prefixes {
		for _, m := range load()[prefix] {
			all = append(all, m.clone())
		}
	}
	return all
}

// Lookup returns the entry for a name of the form "provider/model". It also finds a model under
// its alias, a dated name, or the name that a cloud gives it. The entry has its own Name.
func Lookup(name string) (Model, bool) {
	prefix, id := split(name)
	models := modelsOf(prefix)
	i := slices.IndexFunc(models, func(m Model) bool { return m.Name == prefix+"/"+id })
	if i >= 0 {
		return models[i].clone(), true
	}
	key := aliasKey(prefix, id)
	i = slices.IndexFunc(models, func(m Model) bool { return aliasKey(split(m.Name)) == key })
	if i < 0 {
		return Model{}, false
	}
	m := models[i].clone()
	m.Prices = aliasPrices(prefix, id, m.Prices)
	return m, true
}

// Nearest returns up to three listed names that name could be a misspelling of, the likeliest
// first. It returns none for a name that is listed just so, or for a local server's.
func Nearest(name string) []string {
	prefix, id := split(name)
	models := modelsOf(prefix)
	if slices.ContainsFunc(models, func(m Model) bool { return m.Name == prefix+"/"+id }) || slices.Contains(unlisted, prefix) {
		return nil
	}
	if names := nearestAmong(models, modelname.Base(name)); len(names) > 0 {
		return names
	}
	return nearestAmong(All(), modelname.Base(name)) // the prefix may be what is wrong
}

func nearestAmong(models []Model, base string) (names []string) {
	var bases []string
	for _, m := range models {
		bases = append(bases, modelname.Base(m.Name))
	}
	for range 3 {
		i := slices.Index(bases, base)
		if i < 0 {
			i = slices.IndexFunc(bases, func(b string) bool { return hasWords(b, base) })
		}
		if near := suggest.Nearest(base, bases); i < 0 && near != "" {
			i = slices.Index(bases, near)
		}
		if i < 0 || base == "" {
			break
		}
		names, bases[i] = append(names, models[i].Name), ""
	}
	return names
}

// hasWords reports whether name has all the words of part, in any order.
func hasWords(name, part string) bool {
	words := func(s string) []string {
		return strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune("-._ ", r) })
	}
	have, want := words(name), words(part)
	return len(want) > 0 && !slices.ContainsFunc(want, func(w string) bool { return !slices.Contains(have, w) })
}

func split(name string) (prefix, id string) {
	prefix, id, _ = strings.Cut(strings.TrimSpace(name), "/")
	return strings.ToLower(prefix), id
}

// modelsOf parses nothing for a provider that is not listed, such as a local server.
func modelsOf(prefix string) []Model {
	if !slices.Contains(prefixes, prefix) {
		return nil
	}
	return load()[prefix]
}

// aliasKey is the same for all names of one model.
func aliasKey(prefix, id string) string {
	if prefix != "openrouter" {
		return modelname.Base(id)
	}
	// Here a date is part of the name, and a variant such as :nitro only chooses the route.
	id, _, _ = strings.Cut(strings.ToLower(id), ":")
	return id
}

func (m Model) clone() Model {
	m.Efforts = slices.Clone(m.Efforts)
	return m
}
