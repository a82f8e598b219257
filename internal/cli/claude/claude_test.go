package claude

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/subagent"
)

var tools = []string{"read", "write", "edit", "apply_patch", "glob", "shell", "job"}

func TestToolsOnlyNarrow(t *testing.T) {
	for header, want := range map[string]string{
		"":                                           "all [] []",
		"tools: []":                                  "[] [] []",
		"tools: Read, Bash, WebSearch":               "[read shell job] [] [the tool WebSearch]",
		"tools: [LS, Task, mcp__git]":                "[glob other git__*] [] []",
		"tools:\n  - mcp__a__b\n  - shell":           "[a__b shell] [] []",
		"tools: Bash(git add:*, x) Read":             "[read] [] [the tool Bash(git add:*, x)]",
		"disallowedTools: Bash(rm:*)":                "all [shell job] [the pattern in Bash(rm:*)]",
		"tools: Edit":                                "[edit] [] []",
		"tools: Write, MultiEdit":                    "[write edit apply_patch] [] []",
		"tools: Edit, Write\ndisallowedTools: Write": "[edit] [write] []",
		"tools: Read\ndisallowedTools: Read":         "[] [read] []",
		"model: opus\npermissionMode: bypassPermissions\nhooks: {}\nmaxTurns: -1": "all [] [hooks maxTurns model permissionMode]",
	} {
		a, err := ParseAgent("a", "---\ndescription: Use it: often\n"+header+"\n---\nDo.")
		s, ignored := a.Section(tools, []string{"other"})
		var allowed any = "all"
		var denied []string
		if s.Tools != nil {
			allowed = *s.Tools
		}
		if s.Policy != nil {
			denied = s.Policy.DenyTools
		}
		if got := fmt.Sprintf("%v %v %v", allowed, denied, ignored); got != want || err != nil {
			t.Errorf("%q gives %s, %v; want %s", header, got, err, want)
		}
	}
}

func TestPrompt(t *testing.T) {
	for template, want := range map[string]string{
		"Fix $ARGUMENTS.":             `Fix $2 "b c".`,
		"$2, $1, $3":                  "b c, $2, $3",
		"$1, $0":                      "b c, $2",
		"$ARGUMENTS[1] $ARGUMENTS[0]": "b c $2",
		"Only $1":                     "Only $2\n\nARGUMENTS: $2 \"b c\"",
		"None":                        "None\n\nARGUMENTS: $2 \"b c\"",
	} {
		if got := (Command{Template: template}).Prompt(`$2 "b c"`); got != want {
			t.Errorf("%q gives %q", template, got)
		}
	}
}

// Whatever parses must not fail a run.
func FuzzAgent(f *testing.F) {
	f.Add("---\nname: a\ndescription: b\ntools: Read, Bash(x), mcp__*\ndisallowedTools: [Write]\nmaxTurns: 3\n---\nc")
	f.Add("---\ndescription: b\ndisallowedTools: {a: b}\ndisallowed-tools: [[]]\n---")
	f.Fuzz(func(t *testing.T, text string) {
		a, err := ParseAgent("a", text)
		if err != nil {
			return
		}
		section, _ := a.Section(tools, []string{a.Name})
		s := config.Settings{Workspace: "/", Features: config.Features{Agents: map[string]config.AgentSection{a.Name: section}}}
		cfg, err := s.Subagents()
		if err == nil {
			_, err = subagent.Tools(cfg)
		}
		if err != nil || section.Model+section.Timeout != "" {
			t.Errorf("got %+v, %v", section, err)
		}
	})
}

func FuzzCommand(f *testing.F) {
	f.Add("---\nargument-hint: [a] [b]\n---\n$0 $ARGUMENTS[99999999999999999999] !`ls`", `a "b c`)
	f.Fuzz(func(t *testing.T, text, arguments string) {
		c, _, err := ParseCommand("a/b", text)
		if prompt := c.Prompt(arguments); err == nil && !strings.Contains(c.Template, "$") && !strings.HasPrefix(prompt, c.Template) {
			t.Errorf("got %q", prompt)
		}
	})
}
