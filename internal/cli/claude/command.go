package claude

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/frontmatter"
)

// A Command is a prompt with a name: a file of .claude/commands.
type Command struct {
	// Name has no slash before it.
	Name, Description string
	// Hint shows what arguments it takes.
	Hint     string
	Template string
}

var commandName = regexp.MustCompile(`^[a-zA-Z][\w:-]*$`)

// IsCommandName reports whether a command could be called so.
func IsCommandName(name string) bool { return commandName.MatchString(name) }

// ParseCommand reads the file at stem, its path in the folder of commands less ".md".
// It also returns what it leaves out.
func ParseCommand(stem, text string) (c Command, ignored []string, _ error) {
	d, err := frontmatter.Parse(text)
	c.Name = strings.ToLower(strings.ReplaceAll(stem, "/", ":"))
	switch {
	case err != nil:
		return c, nil, err
	case !IsCommandName(c.Name):
		return c, nil, errors.New("a name is a letter, and then letters, digits, dashes and underscores")
	case d.Body == "":
		return c, nil, errors.New("it has no prompt")
	}
	first, _, _ := strings.Cut(d.Body, "\n")
	c.Description = clip.Line(cmp.Or(d.Text("description"), strings.TrimLeft(first, "# ")), 100)
	c.Hint, c.Template = clip.Line(d.Text("argument-hint"), 40), d.Body
	// No command is ever the model's to call, which is what that last key asks.
	ignored = otherKeys(d, "name", "description", "argument-hint", "disable-model-invocation")
	if strings.Contains(d.Body, "!`") || strings.Contains(d.Body, "```!") {
		ignored = append(ignored, "!`command`")
	}
	return c, ignored, nil
}

var (
	placeholder = regexp.MustCompile(`\$ARGUMENTS\[(\d+)\]|\$(\d+)\b|\$ARGUMENTS\b`)
	argument    = regexp.MustCompile(`"([^"]*)"|'([^']*)'|(\S+)`)
)

// Prompt fills in the template. Claude Code has counted $N from one and from zero, so $1 is
// the first argument unless there is a $0. Arguments that find no place go at the end.
func (c Command) Prompt(arguments string) string {
	words := argument.FindAllStringSubmatch(arguments, -1)
	first := 1
	if slices.Contains(placeholder.FindAllString(c.Template, -1), "$0") {
		first = 0
	}
	unplaced := map[int]bool{}
	for i := range words {
		unplaced[i] = true
	}
	text := placeholder.ReplaceAllStringFunc(c.Template, func(mark string) string {
		if mark == "$ARGUMENTS" {
			clear(unplaced)
			return arguments
		}
		m := placeholder.FindStringSubmatch(mark)
		i, err := strconv.Atoi(m[1] + m[2])
		if m[2] != "" {
			i -= first
		}
		if err != nil || i < 0 || i >= len(words) {
			return mark // it may be a price, or a script's own
		}
		delete(unplaced, i)
		return strings.Join(words[i][1:], "")
	})
	if len(unplaced) > 0 {
		text += "\n\nARGUMENTS: " + arguments
	}
	return text
}
