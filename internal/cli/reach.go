package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/browser"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/review"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/subagent"
)

func reachCommands() []*cobra.Command { return []*cobra.Command{memoryCommand()} }

func (a *assembly) addReach(context.Context) error {
	for _, add := range []func() error{a.addMemory, a.addBrowser, a.addReview, a.addSubagents} {
		if err := add(); err != nil {
			return err
		}
	}
	return nil
}

func (a *assembly) addBrowser() error {
	if !a.Reach.Browser {
		return nil
	}
	tools, err := browserTools(a.workspace.Sandbox, a.Settings)
	a.config.Tools = append(a.config.Tools, tools...)
	return err
}

func browserTools(box sandbox.Config, s *config.Settings) ([]*belay.Tool, error) {
	return browser.Tools(browser.Config{Sandbox: box, Program: s.Reach.BrowserProgram})
}

// examineBrowser really starts it, since whether it runs depends on the tier and on how it was installed.
func examineBrowser(ctx context.Context, s *config.Settings) error {
	tools, err := browserTools(s.Sandbox, s)
	if err != nil {
		return errors.Unwrap(err)
	}
	agent, err := belay.New(belay.Config{Tools: tools})
	if err != nil {
		return err
	}
	for e, err := range agent.Scratch().CallTool(ctx, "browser_screenshot", nil) {
		if err != nil {
			return err
		} else if e.Result != nil && e.Result.Code != belay.CodeOK {
			return errors.New(e.Result.Text)
		}
	}
	return nil
}

func (a *assembly) addReview() error {
	if a.config.Model == nil {
		return nil // so there is nobody to make a plan
	}
	cfg, err := a.Review()
	if cfg == nil {
		return err
	}
	return review.Add(&a.config, *cfg)
}

// refuseBlockingReview is for callers whose calls are spread over many sessions. A review belongs to one.
func refuseBlockingReview(s *config.Settings, caller string) error {
	if s.Reach.Review != "blocking" {
		return nil
	}
	return fmt.Errorf("a blocking review would hold every call with effects, since %s cannot submit a plan: pass --review advisory or --review off", caller)
}

func (a *assembly) addSubagents() error {
	if len(a.Reach.Agents) == 0 || a.config.Model == nil {
		return nil
	}
	for _, tool := range a.config.Tools {
		if _, taken := a.Reach.Agents[tool.Name]; taken {
			return fmt.Errorf("[agents.%s] has the name of a tool: give it another", tool.Name)
		}
	}
	tools, err := subagentTools(a.Settings)
	a.config.Tools = append(a.config.Tools, tools...)
	if err == nil {
		a.warnOfUnknownTools()
	}
	return err
}

// warnOfUnknownTools passes over the tools of MCP servers, which can arrive later.
func (a *assembly) warnOfUnknownTools() {
	for _, name := range slices.Sorted(maps.Keys(a.Reach.Agents)) {
		for _, pattern := range *cmp.Or(a.Reach.Agents[name].Tools, new([]string)) {
			matches := func(t *belay.Tool) bool {
				ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(t.Name))
				return ok
			}
			if !strings.Contains(pattern, "__") && !slices.ContainsFunc(a.config.Tools, matches) {
				term.New(os.Stderr).Line(term.Yellow, "belay: [agents.%s] lists %q, and there is no such tool", name, pattern)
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

func examineReach(ctx context.Context, s *config.Settings) (findings []finding) {
	if len(s.Reach.Agents) > 0 {
		_, err := subagentTools(s)
		findings = append(findings, found("subagents", strings.Join(slices.Sorted(maps.Keys(s.Reach.Agents)), ", "), err))
	}
	if cfg, err := s.Review(); err != nil {
		findings = append(findings, found("review", "", err))
	} else if cfg != nil {
		findings = append(findings, found("review", s.Reach.Review, review.Add(new(belay.Config), *cfg)))
	} else if len(s.Reach.Reviewers) > 0 {
		findings = append(findings, finding{Part: "review", State: "unset", Detail: "it is off, so the reviewers are idle: pass --review advisory or --review blocking"})
	}
	if s.Reach.Browser {
		findings = append(findings, found("browser", "it starts, and draws a page", examineBrowser(ctx, s)))
	}
	return findings
}
