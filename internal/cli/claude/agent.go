package claude

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/frontmatter"
	"github.com/belay/belay/policy"
)

// maxDescription bounds what each subagent adds to every request.
const maxDescription = 1024

// An Agent is a file of .claude/agents.
type Agent struct {
	Name string

	doc frontmatter.Document
	// allowed is nil for all tools.
	allowed, denied []string
}

var agentName = regexp.MustCompile(`^[a-zA-Z][\w-]{0,63}$`)

// ParseAgent reads a file whose name, less ".md", is stem.
func ParseAgent(stem, text string) (a Agent, err error) {
	if a.doc, err = frontmatter.Parse(text); err != nil {
		return a, err
	}
	a.Name = cmp.Or(a.doc.Text("name"), stem)
	switch {
	case a.doc.Text("description") == "":
		return a, errors.New("its front matter needs a description")
	case !agentName.MatchString(a.Name) || strings.Contains(a.Name, "__"):
		return a, errors.New("a name is a letter and up to 63 more letters, digits, dashes and single underscores")
	}
	if a.allowed, err = toolList(a.doc.Value("tools")); err != nil {
		return a, fmt.Errorf("tools: %w", err)
	}
	if a.denied, err = toolList(cmp.Or(a.doc.Value("disallowedtools"), a.doc.Value("disallowed-tools"))); err != nil {
		return a, fmt.Errorf("disallowedTools: %w", err)
	}
	return a, nil
}

// toolRule matches a name, with any pattern of arguments: Bash(git diff:*).
var toolRule = regexp.MustCompile(`[\w*.-]+(\([^)]*\)?)?`)

// toolList reads a list, or names with commas or spaces between them. No value gives nil.
func toolList(value any) ([]string, error) {
	items, isList := value.([]any)
	if !isList {
		if value == nil || value == "" {
			return nil, nil
		}
		items = []any{value}
	}
	rules := []string{}
	for _, item := range items {
		text, ok := item.(string)
		if !ok {
			return nil, errors.New("it is not a list of names")
		}
		rules = append(rules, toolRule.FindAllString(text, -1)...)
	}
	return rules, nil
}

// Section returns the agent as an untrusted [agents] table, and what that leaves out.
// It needs the names of the parent's tools, and those of all subagents.
func (a Agent) Section(tools, subagents []string) (s config.AgentSection, ignored []string) {
	d := a.doc
	s.Description, s.Instructions = clip.Chars(d.Text("description"), maxDescription), d.Body
	ignored = otherKeys(d, "name", "description", "tools", "disallowedtools", "disallowed-tools", "model", "permissionmode", "maxturns", "isolation")
	s.ReadOnly, s.Isolated = d.Text("permissionmode") == "plan", d.Text("isolation") == "worktree"
	if n, err := strconv.Atoi(d.Text("maxturns")); err == nil {
		s.MaxRounds = max(n, 0)
	}
	for key, taken := range map[string]bool{
		"model":          d.Text("model") == "inherit",
		"permissionMode": s.ReadOnly || d.Text("permissionmode") == "default",
		"maxTurns":       s.MaxRounds > 0,
		"isolation":      s.Isolated,
	} {
		if !taken && d.Text(strings.ToLower(key)) != "" {
			ignored = append(ignored, key)
		}
	}

	// A pattern of arguments is not followed, so either list errs towards less.
	var allowed, denied []string
	for _, rule := range a.denied {
		name, _, _ := strings.Cut(rule, "(")
		denied = append(denied, patterns(name, subagents)...)
		if name != rule {
			ignored = append(ignored, "the pattern in "+rule)
		}
	}
	exists := func(pattern string) bool { // the tools of MCP servers can arrive later
		return strings.Contains(pattern, "__") || slices.ContainsFunc(slices.Concat(tools, subagents), func(name string) bool {
			ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(name))
			return ok
		})
	}
	for _, rule := range a.allowed {
		if found := patterns(rule, subagents); !strings.Contains(rule, "(") && slices.ContainsFunc(found, exists) {
			allowed = append(allowed, found...)
		} else {
			ignored = append(ignored, "the tool "+rule)
		}
	}
	if a.allowed != nil {
		has := func(name string) bool { return slices.Contains(allowed, name) && !slices.Contains(denied, name) }
		if has("edit") && has("write") {
			allowed = append(allowed, "apply_patch") // it does the work of both
		}
		s.Tools = new(slices.DeleteFunc(allowed, func(name string) bool { return slices.Contains(denied, name) }))
	}
	if denied != nil {
		s.Policy = &policy.Rules{DenyTools: denied}
	}
	slices.Sort(ignored)
	return s, slices.Compact(ignored)
}

// patterns returns Belay's names for a tool of Claude Code's.
func patterns(name string, subagents []string) []string {
	if rest, ok := strings.CutPrefix(name, "mcp__"); ok {
		if !strings.Contains(rest, "__") { // a whole server
			rest += "__*"
		}
		return []string{rest}
	}
	switch name = strings.ToLower(name); name {
	case "bash":
		return []string{"shell", "job"}
	case "bashoutput", "killbash", "killshell", "taskoutput", "taskstop":
		return []string{"job"}
	case "multiedit":
		return []string{"edit"}
	case "ls":
		return []string{"glob"}
	case "webfetch":
		return []string{"fetch"}
	case "todowrite":
		return []string{"todo"}
	case "askuserquestion":
		return []string{"ask_user"}
	case "skill":
		return []string{"load_skill", "search_skills", "run_skill"}
	case "task", "agent":
		return subagents
	}
	return []string{name}
}
