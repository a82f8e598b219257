package markdown

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// Code is coloured a line at a time, by what most languages have in common. A
// wrong guess then ends with its line, and never changes the text.

const (
	slashLanguages = " go c h cpp c++ cs csharp java kotlin kt scala swift rust rs zig php dart js javascript jsx ts typescript tsx json jsonc proto "
	hashLanguages  = " python py starlark star ruby rb perl sh bash zsh shell fish toml yaml yml dockerfile make makefile "

	keywords = `async await break case catch class const continue def default defer do done elif else enum esac except export
		false False fi finally fn for from func function go if impl import in interface lambda let match mut new nil None null
		package private pub public raise range return select static struct switch then throw trait true True try type use var
		void while with yield`

	stringOrWord = `|"(?:\\.|[^"\\])*"|\B'(?:\\.|[^'\\])*'\B|` + "`[^`]*`" + `|[\pL_][\pL\pN_.-]*`
)

// A lexer's first group is a comment.
var (
	slashLexer = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(//.*|/\*.*?(?:\*/|$))` + stringOrWord) })
	hashLexer  = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`((?:^|\s)#.*)` + stringOrWord) })
	keywordSet = sync.OnceValue(func() []string { return strings.Fields(keywords) })
)

func highlight(language, text string) (line styled.Line) {
	var lexer *regexp.Regexp
	switch word := " " + language + " "; {
	case language == "diff" || language == "patch":
		return styled.Text(styled.DiffStyle(text), text)
	case strings.Contains(slashLanguages, word):
		lexer = slashLexer()
	case strings.Contains(hashLanguages, word):
		lexer = hashLexer()
	default:
		return styled.Text(styled.Plain, text)
	}
	done := 0
	for _, at := range lexer.FindAllStringSubmatchIndex(text, -1) {
		token, style := text[at[0]:at[1]], styled.Cyan
		switch {
		case at[2] >= 0:
			style = styled.Dim
		case strings.ContainsAny(token[:1], "\"'`"):
			style = styled.Green
		case !slices.Contains(keywordSet(), token):
			continue
		}
		line, done = line.Add(styled.Plain, text[done:at[0]]).Add(style, token), at[1]
	}
	return line.Add(styled.Plain, text[done:])
}

// code lays out a line of a fenced block, whose tabs count from its own margin.
func (s *Stream) code(line, body string) []styled.Line {
	margin := min(s.fenceIndent, len(line)-len(strings.TrimLeft(line, " ")))
	shown := highlight(s.language, line[margin:])
	if strings.HasPrefix(body, s.fence) && strings.Trim(body, s.fence[:1]) == "" {
		s.fence, shown = "", styled.Text(styled.Dim, line[margin:])
	}
	return shown.Break(s.Width, styled.Hanging(styled.Spaces(margin)))
}
