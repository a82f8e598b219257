// Package styled is text with colours, measured and wrapped for a terminal. Text
// gets into a [Line] only through [term.Safe], so the only escape sequences
// that come out of one are its own styles.
package styled

import (
	"iter"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/belay/belay/internal/cli/term"
)

// A Style is a set of attributes. The colours are the terminal's own, so that they
// suit its theme, which need not be asked for.
type Style uint16

// The styles.
const (
	Bold Style = 1 << iota
	Dim
	Italic
	Underline
	Strike
	Red
	Green
	Yellow
	Cyan

	Plain Style = 0
)

var parameters = [...]string{"1", "2", "3", "4", "9", "31", "32", "33", "36"}

// A Line is text with no line break in it. It is never changed in place.
type Line []span

type span struct {
	style Style
	text  string
}

// Text returns a line of one style.
func Text(style Style, text string) Line { return Line(nil).Add(style, text) }

// Add returns l with more text, in which a line break is spelt out.
func (l Line) Add(style Style, text string) Line {
	text = strings.ReplaceAll(term.Safe(text), "\n", `\n`)
	if text == "" {
		return l
	}
	if strings.Contains(text, "\t") {
		text = expandTabs(text, l.Width())
	}
	return append(slices.Clip(l), span{style, text})
}

const tabWidth = 4

func expandTabs(text string, column int) string {
	var b strings.Builder
	for cluster, width := range Clusters(text) {
		if cluster == "\t" {
			width = tabWidth - column%tabWidth
			cluster = strings.Repeat(" ", width)
		}
		b.WriteString(cluster)
		column += width
	}
	return b.String()
}

// Clusters yields what a reader takes for the characters of text, with their widths.
// Terminals disagree on some emoji, and the width is the larger of their two counts.
func Clusters(text string) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for text := text; text != ""; {
			cluster, width := text[:1], 1
			if text[0] >= 0x80 || len(text) > 1 && text[1] >= 0x80 {
				cluster, width = ansi.FirstGraphemeCluster(text, ansi.GraphemeWidth)
				width = max(width, ansi.StringWidthWc(cluster))
			}
			text = text[len(cluster):]
			if !yield(cluster, width) {
				return
			}
		}
	}
}

// Width returns the columns that l takes.
func (l Line) Width() (n int) {
	for _, s := range l {
		for _, width := range Clusters(s.text) {
			n += width
		}
	}
	return n
}

// String returns l with no styles.
func (l Line) String() string { return l.Render(false) }

// Render returns l as it is written to a terminal.
func (l Line) Render(colour bool) string {
	var b strings.Builder
	for _, s := range l {
		if !colour || s.style == Plain {
			b.WriteString(s.text)
			continue
		}
		before := "\x1b["
		for i, parameter := range parameters {
			if s.style&(1<<i) != 0 {
				b.WriteString(before + parameter)
				before = ";"
			}
		}
		b.WriteString("m" + s.text + "\x1b[0m")
	}
	return b.String()
}

// Spaces returns a line of n of them.
func Spaces(n int) Line { return Text(Plain, strings.Repeat(" ", max(0, n))) }

// DiffStyle returns the style of a line of a unified diff.
func DiffStyle(line string) Style {
	switch {
	case strings.HasPrefix(line, "diff "):
		return Bold
	case strings.HasPrefix(line, "@@"):
		return Cyan
	case strings.HasPrefix(line, "+"):
		return Green
	case strings.HasPrefix(line, "-"):
		return Red
	}
	return Plain
}
