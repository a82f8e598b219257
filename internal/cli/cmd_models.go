package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/catalog"
)

func modelsCommand(p process) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "models [NAME]",
		Short:   "List the models whose windows, prices and abilities are known",
		Long:    "List the catalogue of " + catalog.Date + ", or the models whose names contain NAME.\nA model that is not listed works too. What you set for a model wins over this list.",
		Example: "  belay models anthropic\n  belay models --json openai/gpt-5.5",
		Args:    arguments(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			models, err := findModels(strings.Join(args, ""))
			switch {
			case err != nil:
				return &exitError{exitFailed, err}
			case asJSON:
				return p.printModelLines(models)
			}
			return p.printModelTable(models)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object for each model")
	return cmd
}

// findModels takes a model's name, a provider's, or any part of a name.
func findModels(query string) ([]catalog.Model, error) {
	if m, ok := catalog.Lookup(query); ok {
		return []catalog.Model{m}, nil
	}
	part := strings.ToLower(strings.TrimSpace(query))
	for _, matches := range []func(string) bool{
		func(name string) bool { return strings.HasPrefix(name, strings.TrimSuffix(part, "/")+"/") },
		func(name string) bool { return strings.Contains(name, part) },
	} {
		found := slices.DeleteFunc(catalog.All(), func(m catalog.Model) bool { return !matches(strings.ToLower(m.Name)) })
		if len(found) > 0 {
			return found, nil
		}
	}
	remedy := "A model that is not listed works too"
	if near := catalog.Nearest(query); len(near) > 0 {
		remedy = "Did you mean " + strings.Join(near, " or ") + "? " + remedy
	}
	return nil, fmt.Errorf("the catalogue of %s has no %q. %s", catalog.Date, query, remedy)
}

func (p process) printModelTable(models []catalog.Model) error {
	rows := [][]string{{"MODEL", "WINDOW", "OUTPUT", "$ IN", "$ CACHED", "$ WRITE", "$ OUT", "NOTES"}}
	for _, m := range models {
		prices, long := m.Prices, m.Prices.Long
		var notes []string
		if m.Reasoning {
			notes = append(notes, strings.TrimSpace("reasons "+strings.Join(m.Efforts, "|")))
		}
		if m.Images {
			notes = append(notes, "images")
		}
		if prices.Bound != "" {
			notes = append(notes, prices.Bound.Prefix()+"these prices")
		}
		if long.Above > 0 {
			notes = append(notes, fmt.Sprintf("$%v in and $%v out above %d tokens", long.Input, long.Output, long.Above))
		}
		rows = append(rows, []string{
			m.Name, figure(float64(m.ContextWindow)), figure(float64(m.MaxOutputTokens)),
			figure(prices.Input), figure(prices.Cached), figure(prices.CacheWrite), figure(prices.Output), cmp.Or(strings.Join(notes, ", "), "-"),
		})
	}
	return p.printTable(append(rows, nil, []string{"Prices are in US dollars per million tokens, from the catalogue of " + catalog.Date + "."}))
}

func figure(n float64) string {
	if n == 0 {
		return "-"
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// A modelLine has the keys of a [models] table, where there is one.
type modelLine struct {
	Name            string     `json:"name"`
	ContextWindow   int        `json:"context_window"`
	MaxOutputTokens int        `json:"max_output_tokens"`
	Prices          pricesJSON `json:"prices,omitzero"`
	Reasoning       bool       `json:"reasoning"`
	Efforts         []string   `json:"efforts,omitempty"`
	Images          bool       `json:"images"`
	Date            string     `json:"date"`
}

type pricesJSON struct {
	Input      float64        `json:"input"`
	Output     float64        `json:"output"`
	Cached     float64        `json:"cached,omitzero"`
	CacheWrite float64        `json:"cache_write,omitzero"`
	Long       longPricesJSON `json:"long,omitzero"`
	Bound      belay.Bound    `json:"bound,omitzero"`
}

type longPricesJSON struct {
	Above      int     `json:"above"`
	Input      float64 `json:"input"`
	Output     float64 `json:"output"`
	Cached     float64 `json:"cached,omitzero"`
	CacheWrite float64 `json:"cache_write,omitzero"`
}

func (p process) printModelLines(models []catalog.Model) error {
	for _, m := range models {
		prices := pricesJSON{m.Prices.Input, m.Prices.Output, m.Prices.Cached, m.Prices.CacheWrite, longPricesJSON(m.Prices.Long), m.Prices.Bound}
		err := p.printJSON(modelLine{m.Name, m.ContextWindow, m.MaxOutputTokens, prices, m.Reasoning, m.Efforts, m.Images, catalog.Date})
		if err != nil {
			return err
		}
	}
	return nil
}
