// Package markdown shows Markdown in a terminal while it is still being written.
//
// What has scrolled away cannot be redrawn, so each line is parsed by goldmark and laid
// out on its own, as soon as it ends, and keeps its line break. That also keeps the
// time linear. Only a table waits for its last line.
package markdown

import (
	"slices"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/text/clip"
)

// maxLine bounds the work of a redraw. A longer line is broken.
const maxLine = 8 << 10

// A Stream is one document. Its rows fit the Width of the time when they are made.
type Stream struct {
	Width int
	// Marks keeps the asterisks, backticks and hashes, for a terminal with no styles.
	Marks bool

	line        string // the line that has not ended yet
	fence       string // the fence that opened the current code block
	fenceIndent int
	language    string
	table       []string
	begun       bool
	gap         bool // a blank row comes before the next one
}

// Write takes more text, and returns the rows that are final.
func (s *Stream) Write(more string) (rows []styled.Line) {
	s.line += more
	for {
		line, rest, ended := strings.Cut(s.line, "\n")
		if len(line) > maxLine {
			line = clip.Head(line, maxLine)
			if i := strings.LastIndexByte(line, ' '); i > maxLine/2 {
				line = line[:i+1]
			} else if line == "" { // it is not UTF-8
				line = s.line[:maxLine]
			}
			rest = s.line[len(line):]
		} else if !ended {
			return rows
		}
		s.line, rows = rest, append(rows, s.take(line)...)
	}
}

// Pending returns the rows that [Stream.End] would.
func (s *Stream) Pending() []styled.Line {
	ahead := *s
	ahead.table = slices.Clip(s.table)
	return ahead.End()
}

// End returns the last rows, and makes s ready for another document.
func (s *Stream) End() (rows []styled.Line) {
	if s.line != "" {
		rows = s.take(s.line)
	}
	rows = append(rows, s.endTable()...)
	*s = Stream{Width: s.Width, Marks: s.Marks}
	return rows
}

func (s *Stream) take(line string) []styled.Line {
	line = strings.TrimSuffix(line, "\r")
	body := strings.TrimSpace(line)
	switch {
	case s.fence != "":
		return s.code(line, body)
	case strings.HasPrefix(body, "|") && len(s.table) < maxTableRows:
		s.table = append(s.table, body)
		return nil
	}
	rows := s.endTable()
	if body == "" {
		s.gap = s.begun
		return rows
	}
	return append(rows, s.spaced(s.block(line, styled.Margin{}, 0))...)
}

func (s *Stream) spaced(rows []styled.Line) []styled.Line {
	if s.gap {
		rows = slices.Insert(rows, 0, nil)
	}
	s.begun, s.gap = true, false
	return rows
}

// maxDepth is how far lists and quotes nest within one line.
const maxDepth = 8

// blockParser says what a line is. It has no HTML, which is shown as written.
var blockParser = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(parser.WithBlockParsers(
		util.Prioritized(parser.NewThematicBreakParser(), 1),
		util.Prioritized(parser.NewListParser(), 2),
		util.Prioritized(parser.NewListItemParser(), 3),
		util.Prioritized(parser.NewATXHeadingParser(), 4),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 5),
		util.Prioritized(parser.NewBlockquoteParser(), 6),
	))
})

// block lays out a line, or what follows the marks of its lists and quotes. Its
// indentation is kept, since the list that it may belong to has been printed.
func (s *Stream) block(line string, m styled.Margin, depth int) []styled.Line {
	body := strings.TrimLeft(line, " \t")
	indent := styled.Text(styled.Plain, line[:len(line)-len(body)])
	m = within(m, indent, indent)
	body = strings.TrimRight(body, " \t")

	source := []byte(body + "\n")
	switch n := blockParser().Parse(text.NewReader(source)).FirstChild().(type) {
	case *ast.FencedCodeBlock:
		if !strings.Contains(m.Rest.String(), "│") { // in a quote, its end would not be seen
			s.fence = body[:len(body)-len(strings.TrimLeft(body, body[:1]))]
			s.fenceIndent, s.language = m.Rest.Width(), strings.ToLower(string(n.Language(source)))
			return styled.Text(styled.Dim, body).Break(s.Width, m)
		}
	case *ast.ThematicBreak:
		return styled.Text(styled.Dim, strings.Repeat("─", max(3, min(40, s.Width-m.First.Width())))).Break(s.Width, m)
	case *ast.Heading:
		style := styled.Bold
		if n.Level <= 2 {
			style |= styled.Underline
		}
		if !s.Marks && n.Lines().Len() > 0 {
			body = string(n.Lines().Value(source))
		}
		return s.inline(body, style).Wrap(s.Width, m)
	case *ast.Blockquote:
		if depth < maxDepth {
			bar := styled.Text(styled.Dim, "│ ")
			return s.block(strings.TrimPrefix(body[1:], " "), within(m, bar, bar), depth+1)
		}
	case *ast.List:
		if depth < maxDepth {
			end := strings.IndexByte(body, n.Marker) + 1
			mark := "•"
			if n.IsOrdered() {
				mark = body[:end]
			}
			item := styled.Hanging(styled.Text(styled.Dim, mark+" "))
			return s.block(strings.TrimLeft(body[end:], " \t"), within(m, item.First, item.Rest), depth+1)
		}
	}
	return s.inline(body, styled.Plain).Wrap(s.Width, m)
}

func within(m styled.Margin, first, rest styled.Line) styled.Margin {
	return styled.Margin{First: slices.Concat(m.First, first), Rest: slices.Concat(m.Rest, rest)}
}
