package cli

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/subagent"
)

func (a *assembly) addSubagents() error {
	if a.config.Model == nil {
		return nil
	}
	s := a.withMarkdownAgents()
	if len(s.Features.Agents) == 0 {
		return nil
	}
	for _, tool := range a.config.Tools {
		if _, taken := a.Features.Agents[tool.Name]; taken {
			return fmt.Errorf("[agents.%s] has the name of a tool: give it another", tool.Name)
		}
	}
	cfg, err := s.Subagents()
	for i, agent := range cfg.Agents {
		if s.Features.Agents[agent.Name].Isolated && err == nil {
			var brancher checkpoint.Brancher
			brancher, err = a.brancher()
			cfg.Agents[i].Isolate = brancher.Isolate
		}
	}
	if err != nil {
		return err
	}
	tools, err := subagent.Tools(cfg)
	a.config.Tools = append(a.config.Tools, tools...)
	if err == nil {
		a.warnOfUnknownTools()
	}
	return err
}

// warnOfUnknownTools skips the tools of MCP servers, which can arrive later.
func (a *assembly) warnOfUnknownTools() {
	for _, name := range slices.Sorted(maps.Keys(a.Features.Agents)) {
		for _, pattern := range *cmp.Or(a.Features.Agents[name].Tools, new([]string)) {
			matches := func(t *belay.Tool) bool {
				ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(t.Name))
				return ok
			}
			if !strings.Contains(pattern, "__") && !slices.ContainsFunc(a.config.Tools, matches) {
				a.warn("[agents.%s] lists %q, and there is no such tool", name, pattern)
			}
		}
	}
}

func subagentTools(s *config.Settings) ([]*belay.Tool, error) {
	cfg, err := s.Subagents()
	if err != nil {
		return nil, err
	}
	return subagent.Tools(cfg)
}
