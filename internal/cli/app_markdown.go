package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/belay/belay/internal/cli/claude"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/tui"
	"github.com/belay/belay/internal/safefs/inside"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxMarkdownFile = 256 << 10
	// maxMarkdownEntries also ends a walk through links that lead in a circle.
	maxMarkdownEntries = 1000
)

// markdownDirs returns the folders that may hold a .claude, in order of precedence.
func (a *assembly) markdownDirs() []projectDir {
	dirs := slices.Clone(a.dirs)
	slices.Reverse(dirs)
	// The user's own files may be links to anywhere in the home, as to a folder of dotfiles.
	if home, err := os.UserHomeDir(); err == nil && !a.Sandbox.Guest && !sameFile(home, a.Project()) {
		if bounds, err := inside.New(home, hiddenPaths(a.Settings)); err == nil {
			dirs = append(dirs, projectDir{bounds.Dir, bounds})
		}
	}
	return dirs
}

// eachMarkdown calls use with the files of a folder such as .claude/agents, and warns of those that
// fail. The stem is a file's path in that folder, less ".md".
func (a *assembly) eachMarkdown(folder string, use func(stem, text string) error) {
	for _, dir := range a.markdownDirs() {
		if _, err := os.Lstat(filepath.Join(dir.path, folder)); errors.Is(err, fs.ErrNotExist) {
			continue // which is no news, even where it would be hidden
		}
		queue := []string{""}
		for i := 0; i < len(queue); i++ {
			if i == maxMarkdownEntries {
				a.warnOfFile("only the first %d entries of %s are read", i, filepath.Join(dir.path, folder))
				break
			}
			name := path.Join(folder, queue[i])
			if stem, ok := strings.CutSuffix(queue[i], ".md"); ok {
				if text, _, err := dir.read(name, maxMarkdownFile); err != nil {
					a.warnOfFile("%v", err)
				} else if err := use(stem, text); err != nil {
					a.warnOfFile("%s is not used: %v", filepath.Join(dir.path, name), err)
				}
				continue
			}
			entries, err := dir.list(name)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
				a.warnOfFile("%s is not used: %v", filepath.Join(dir.path, name), err)
			}
			for _, e := range entries {
				if !strings.HasPrefix(e.Name(), ".") && !strings.EqualFold(e.Name(), "README.md") && len(queue) <= maxMarkdownEntries {
					queue = append(queue, path.Join(queue[i], e.Name()))
				}
			}
		}
	}
}

// warnOfFile warns of one of the project's files, unless the assembly that this one copies has.
func (a *assembly) warnOfFile(format string, args ...any) {
	if !a.copied {
		a.warn(format, args...)
	}
}

// omissions are the things that were ignored, each with the names of the files that have it.
type omissions map[string][]string

func (o omissions) add(name string, ignored ...string) {
	for _, what := range ignored {
		o[what] = append(o[what], name)
	}
}

// warnOfOmissions takes one line, since most files have the same few.
func (a *assembly) warnOfOmissions(folder string, o omissions) {
	var all []string
	for _, what := range slices.Sorted(maps.Keys(o)) {
		all = append(all, fmt.Sprintf("%s (%s)", clip.Line(what, 60), clip.Line(strings.Join(o[what], ", "), 60)))
	}
	if all != nil {
		a.warnOfFile("the files in %s can only narrow. Ignored: %s", folder, clip.Line(strings.Join(all, "; "), 2000))
	}
}

// withMarkdownAgents returns a copy of the settings that has the subagents of .claude/agents too.
func (a *assembly) withMarkdownAgents() *config.Settings {
	const folder = ".claude/agents"
	var tools []string
	for _, t := range a.config.Tools {
		tools = append(tools, t.Name)
	}
	reserved := slices.Concat(tools, stepTools, []string{"read_result", "run_agent", "script", checkTool, triesTool}, slices.Collect(maps.Keys(a.Features.Agents)))
	names := slices.Sorted(maps.Keys(a.Features.Agents))
	var agents []claude.Agent
	a.eachMarkdown(folder, func(stem, text string) error {
		agent, err := claude.ParseAgent(path.Base(stem), text)
		same := func(name string) bool { return strings.EqualFold(name, agent.Name) }
		switch {
		case err != nil:
			return err
		case slices.ContainsFunc(reserved, same):
			return fmt.Errorf("a tool or an [agents] table has the name %s", agent.Name)
		case slices.ContainsFunc(names, same): // a nearer file has it
		case len(names) >= config.MaxAgents:
			return fmt.Errorf("there can be at most %d subagents", config.MaxAgents)
		default:
			agents, names = append(agents, agent), append(names, agent.Name)
		}
		return nil
	})

	own, ignored := *a.Settings, omissions{}
	own.Features.Agents = map[string]config.AgentSection{}
	maps.Copy(own.Features.Agents, a.Features.Agents)
	for _, agent := range agents {
		section, left := agent.Section(tools, names)
		if section.Isolated && a.NoSnapshots && a.Branch() == nil {
			a.warnOfFile("the subagent %s is not used: %v", agent.Name, errNoCopies)
			continue
		}
		own.Features.Agents[agent.Name] = section
		ignored.add(agent.Name, left...)
	}
	a.warnOfOmissions(folder, ignored)
	return &own
}

// commands returns the prompts that a chat offers by name.
func (a *assembly) commands() (all []claude.Command) {
	const folder = ".claude/commands"
	add := func(c claude.Command) bool {
		taken := slices.ContainsFunc(all, func(nearer claude.Command) bool { return nearer.Name == c.Name })
		if !taken {
			all = append(all, c)
		}
		return !taken
	}
	ignored := omissions{}
	a.eachMarkdown(folder, func(stem, text string) error {
		c, left, err := claude.ParseCommand(stem, text)
		switch {
		case err != nil:
			return err
		case tui.HasCommand(c.Name):
			return fmt.Errorf("/%s is the chat's own", c.Name)
		case add(c):
			ignored.add(c.Name, left...)
		}
		return nil
	})
	a.warnOfOmissions(folder, ignored)
	add(initCommand)
	return all
}

var initCommand = claude.Command{Name: "init", Description: "have the model write this project's AGENTS.md", Template: `Write an AGENTS.md at the top of the workspace, for an agent that is new to this project.
Read the README, the build and CI files, some of the code, and any CLAUDE.md or other rules for agents.
Say how to build, lint, and run all tests and a single one; how the code is laid out; and which conventions a newcomer would miss.
Try the commands where you can. Keep it under 60 lines, with no general advice.
If there is an AGENTS.md, improve it in place. A CLAUDE.md beside it is no longer read, so carry over what that says.`}
