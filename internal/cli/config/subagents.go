package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/subagent"
)

// MaxAgents bounds the subagents of all files together.
const MaxAgents = 64

// An AgentSection is [agents.NAME].
type AgentSection struct {
	Description  string        `toml:"description"`
	Instructions string        `toml:"instructions"`
	Model        string        `toml:"model"`
	Tools        *[]string     `toml:"tools"`
	ReadOnly     bool          `toml:"read_only"`
	Isolated     bool          `toml:"isolated"`
	MaxRounds    int           `toml:"max_rounds"`
	MaxTokens    int           `toml:"max_tokens"`
	MaxCost      float64       `toml:"max_cost"`
	Timeout      string        `toml:"timeout"`
	Policy       *policy.Rules `toml:"policy"`

	source string
}

// addAgents lets an untrusted project define subagents, since those can only narrow.
// It cannot replace the user's, choose where their prompts go, or give them more time.
func (s *Settings) addAgents(path string, sections map[string]AgentSection, untrusted bool) {
	var ignored []string
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		section := sections[name]
		section.source = path
		if _, taken := s.Features.Agents[name]; taken && untrusted {
			ignored = append(ignored, "[agents."+name+"]")
			continue
		}
		for _, field := range []struct {
			key  string
			text *string
		}{{"model", &section.Model}, {"timeout", &section.Timeout}} {
			if untrusted && *field.text != "" {
				ignored, *field.text = append(ignored, "agents."+name+"."+field.key), ""
			}
		}
		if s.Features.Agents == nil {
			s.Features.Agents = map[string]AgentSection{}
		}
		s.Features.Agents[name] = section
	}
	s.ignore(path, ignored...)
}

// Subagents returns those of the config files.
func (s *Settings) Subagents() (subagent.Config, error) {
	config := subagent.Config{MaxDepth: s.Features.MaxDepth, MaxChildren: s.Features.MaxChildren, Workspace: s.Workspace, Hide: s.Sandbox.Hide}
	if len(s.Features.Agents) > MaxAgents {
		return config, fmt.Errorf("the config files have %d [agents] tables, and the limit is %d", len(s.Features.Agents), MaxAgents)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Features.Agents)) {
		section := s.Features.Agents[name]
		agent, err := s.subagent(name, section)
		if err != nil {
			return config, fmt.Errorf("%s: [agents.%s]: %w", section.source, name, err)
		}
		config.Agents = append(config.Agents, agent)
	}
	return config, nil
}

func (s *Settings) subagent(name string, section AgentSection) (a subagent.Agent, err error) {
	// An MCP server's tools have the two underscores, and can arrive at any time.
	if len(name) > 64 || strings.Contains(name, "__") || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
		return a, errors.New("a name is up to 64 letters, digits, dashes and single underscores")
	}
	a = subagent.Agent{Name: name, Description: section.Description, Instructions: section.Instructions, ReadOnly: section.ReadOnly, MaxRounds: section.MaxRounds}
	a.Budget.Tokens, a.Budget.Cost = section.MaxTokens, section.MaxCost
	if section.Tools != nil {
		a.Tools = append([]string{}, *section.Tools...) // an empty list selects nothing
	}
	if section.Timeout != "" {
		if a.Timeout, err = ParseDuration(section.Timeout); err != nil {
			return a, fmt.Errorf("timeout: %w", err)
		}
	}
	if section.Policy != nil {
		if a.Policy, err = s.compile(*section.Policy); err != nil {
			return a, err
		}
	}
	if section.Model != "" {
		if a.Model, err = s.otherModel(section.Model); err != nil {
			return a, err
		}
	}
	return a, s.checkPrices(a)
}

// checkPrices refuses a max_cost for a model with no prices, which would fail every call to the subagent.
func (s *Settings) checkPrices(a subagent.Agent) error {
	if a.Budget.Cost <= 0 || a.Model != nil && a.Model.Info().Prices != (belay.Prices{}) {
		return nil
	}
	priced := *s
	priced.Budget.Cost = a.Budget.Cost
	if a.Model != nil {
		priced.Model, priced.Fallbacks = s.Features.Agents[a.Name].Model, nil
	}
	_, err := priced.Models()
	return err
}
