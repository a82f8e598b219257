package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/provider"
)

// A modelSection is [models."PROVIDER/NAME"].
type modelSection struct {
	Temperature     *float64 `toml:"temperature"`
	MaxOutputTokens int      `toml:"max_output_tokens"`
	// An empty effort keeps the general one from this model.
	Effort    *string        `toml:"effort"`
	ExtraBody map[string]any `toml:"extra_body"`

	ContextWindow     int `toml:"context_window"`
	Concurrent        int `toml:"concurrent"`
	RequestsPerMinute int `toml:"requests_per_minute"`
	TokensPerMinute   int `toml:"tokens_per_minute"`
	Prices            struct {
		Input      float64 `toml:"input"`
		Output     float64 `toml:"output"`
		Cached     float64 `toml:"cached"`
		CacheWrite float64 `toml:"cache_write"`
		Long       struct {
			Above      int     `toml:"above"`
			Input      float64 `toml:"input"`
			Output     float64 `toml:"output"`
			Cached     float64 `toml:"cached"`
			CacheWrite float64 `toml:"cache_write"`
		} `toml:"long"`
	} `toml:"prices"`
}

// modelKey folds the case of the prefix, as provider.Open does.
func modelKey(name string) string {
	_, id, _ := strings.Cut(name, "/")
	return prefixOf(name) + "/" + id
}

// configureModel adds the settings of one model. Its own section wins over the general
// settings, except over a flag or a variable for the main model, which is what that was typed for.
func (s *Settings) configureModel(c *provider.Config, name string, isMain bool) (err error) {
	m := s.user.Models[modelKey(name)]
	c.Temperature, c.MaxOutputTokens, c.Effort = s.Temperature, s.MaxOutputTokens, provider.Effort(s.Effort)
	c.WebSearch = s.WebSearch
	sectionWins := func(key string) bool { return !isMain || !s.typed[key] }
	if sectionWins("temperature") {
		c.Temperature = cmp.Or(m.Temperature, c.Temperature)
	}
	if sectionWins("max-output-tokens") {
		c.MaxOutputTokens = cmp.Or(m.MaxOutputTokens, c.MaxOutputTokens)
	}
	if sectionWins("effort") && m.Effort != nil {
		c.Effort = provider.Effort(strings.ToLower(strings.TrimSpace(*m.Effort)))
	}

	p := m.Prices
	c.Prices = belay.Prices{Input: p.Input, Output: p.Output, Cached: p.Cached, CacheWrite: p.CacheWrite, Long: belay.LongPrices(p.Long)}
	c.ContextWindow = cmp.Or(c.ContextWindow, m.ContextWindow)
	c.Limits = provider.Limits{Concurrent: m.Concurrent, RequestsPerMinute: m.RequestsPerMinute, TokensPerMinute: m.TokensPerMinute}
	if m.ExtraBody == nil {
		return nil
	}
	body := map[string]any{}
	maps.Copy(body, s.user.Providers[prefixOf(name)].ExtraBody)
	maps.Copy(body, m.ExtraBody)
	if c.ExtraBody, err = json.Marshal(body); err != nil {
		return fmt.Errorf("extra_body: %w", err)
	}
	return nil
}
