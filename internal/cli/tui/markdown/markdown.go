// Package markdown shows Markdown in a terminal while it is still being written.
//
// What has scrolled away cannot be redrawn, so a line is laid out once, as soon as
// it ends, and keeps its line break. Only a table waits for its last line.
package markdown

import (
	"slices"
	"strings"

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

	line        string // which has not ended
	fence       string // that opened the present block of code
	fenceIndent int
	language    string
	table       []string
	begun       bool
	gap         bool // a blank row is owed before the next
}

// Write takes more text, and returns the rows that are final.
func (s *Stream) Write(text string) (rows []styled.Line) {
	for s.line += text; ; {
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

// block lays out a line, or what follows the marks of its lists and quotes.
func (s *Stream) block(line string, m styled.Margin, depth int) []styled.Line {
	body := strings.TrimLeft(line, " \t")
	indent := styled.Text(styled.Plain, line[:len(line)-len(body)])
	m = within(m, indent, indent)
	body = strings.TrimRight(body, " \t")

	if fence := run(body, "`~"); len(fence) >= 3 && !strings.Contains(body[len(fence):], "`") && !strings.Contains(m.Rest.String(), "│") {
		s.fence, s.fenceIndent = fence, m.Rest.Width()
		s.language, _, _ = strings.Cut(strings.ToLower(strings.TrimSpace(body[len(fence):])), " ")
		return styled.Text(styled.Dim, body).Break(s.Width, m)
	}
	if bare := strings.ReplaceAll(body, " ", ""); len(bare) >= 3 && run(bare, "-*_") == bare {
		return styled.Text(styled.Dim, strings.Repeat("─", max(3, min(40, s.Width-m.First.Width())))).Break(s.Width, m)
	}
	if hashes := run(body, "#"); hashes != "" && len(hashes) <= 6 && strings.HasPrefix(body[len(hashes):], " ") {
		style := styled.Bold
		if len(hashes) <= 2 {
			style |= styled.Underline
		}
		if !s.Marks {
			body = strings.TrimSpace(body[len(hashes):])
		}
		return s.inline(body, style).Wrap(s.Width, m)
	}
	if rest, ok := strings.CutPrefix(body, ">"); ok && depth < maxDepth {
		bar := styled.Text(styled.Dim, "│ ")
		return s.block(strings.TrimPrefix(rest, " "), within(m, bar, bar), depth+1)
	}
	if mark, rest, _ := strings.Cut(body, " "); depth < maxDepth && (isBullet(mark) || isNumber(mark)) {
		if isBullet(mark) {
			mark = "•"
		}
		item := styled.Hanging(styled.Text(styled.Dim, mark+" "))
		return s.block(strings.TrimLeft(rest, " "), within(m, item.First, item.Rest), depth+1)
	}
	return s.inline(body, styled.Plain).Wrap(s.Width, m)
}

func within(m styled.Margin, first, rest styled.Line) styled.Margin {
	return styled.Margin{First: slices.Concat(m.First, first), Rest: slices.Concat(m.Rest, rest)}
}

// run returns the repeats of text's first character, if that is one of marks.
func run(text, marks string) string {
	if text == "" || !strings.Contains(marks, text[:1]) {
		return ""
	}
	return text[:len(text)-len(strings.TrimLeft(text, text[:1]))]
}

func isBullet(word string) bool { return word == "-" || word == "*" || word == "+" }

func isNumber(word string) bool {
	end := strings.TrimLeft(word, "0123456789")
	return (end == "." || end == ")") && len(word) > 1 && len(word) <= 10
}
