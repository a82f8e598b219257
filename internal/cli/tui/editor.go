package tui

import (
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// An editor holds the prompt that is being written.
//
// It is not a bubbles textarea, which at v2.2.2 takes 60 ms a key in an opened paste of 32 KiB
// against 5 ms here, and 850 ms for Alt-B over a word of 2,000 bytes against 1 ms (BenchmarkEditor,
// on an AMD EPYC). A textarea also turns tabs into spaces, has no Ctrl-Y, and can hide a wide
// character at the end of a row.
type editor struct {
	cells  []cell
	cursor int
	killed []cell
	// answers is the armed question, if any, under which all of this was typed.
	answers *question
}

// A cell is what the cursor passes in one step: a character, or a long paste.
type cell struct {
	text  string
	label string // of a paste
}

// A paste of more than this is one cell.
const (
	maxOpenLines = 10
	maxOpenBytes = 2000
)

func (e *editor) text() string { return join(e.cells) }

func join(cells []cell) string {
	var b strings.Builder
	for _, c := range cells {
		b.WriteString(c.text)
	}
	return b.String()
}

func (e *editor) empty() bool { return len(e.cells) == 0 }

func (e *editor) set(text string) {
	*e = editor{killed: e.killed}
	e.paste(text)
}

// insert adds text that was typed.
func (e *editor) insert(text string) {
	from := e.cursor
	if from > 0 && e.cells[from-1].label == "" { // an accent comes as a key of its own
		from--
		text = e.cells[from].text + text
	}
	var cells []cell
	for cluster := range styled.Clusters(text) {
		cells = append(cells, cell{text: cluster})
	}
	e.replace(from, e.cursor, cells...)
}

func (e *editor) paste(text string) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.ToValidUTF8(text, "\uFFFD"))
	e.answers = nil
	if len(text) > maxOpenBytes || strings.Count(text, "\n") > maxOpenLines {
		e.replace(e.cursor, e.cursor, cell{text, "[pasted " + describeSize(text) + "]"})
	} else {
		e.insert(text)
	}
}

// maxOpenedBytes bounds the work of a redraw.
const maxOpenedBytes = 32 << 10

// openPaste turns the paste before the cursor into editable text, unless it is too long.
func (e *editor) openPaste() bool {
	text := e.cells[e.cursor-1].text
	if len(text) > maxOpenedBytes {
		return false
	}
	e.replace(e.cursor-1, e.cursor)
	e.insert(text)
	return true
}

func (e *editor) replace(from, to int, cells ...cell) {
	e.cells, e.cursor = slices.Replace(e.cells, from, to, cells...), from+len(cells)
}

func (e *editor) kill(from, to int) {
	if from < to {
		e.killed = slices.Clone(e.cells[from:to])
		e.replace(from, to)
	}
}

// edit applies one of the keys of a shell's line editor.
func (e *editor) edit(key string) {
	inLine := func(c cell) bool { return c.text != "\n" }
	inWord := func(c cell) bool {
		return strings.ContainsFunc(c.text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
	}
	previous, next := max(0, e.cursor-1), min(len(e.cells), e.cursor+1)
	switch key {
	case "left", "ctrl+b":
		e.cursor = previous
	case "right", "ctrl+f":
		e.cursor = next
	case "alt+left", "ctrl+left", "alt+b":
		e.cursor = e.word(-1, inWord)
	case "alt+right", "ctrl+right", "alt+f":
		e.cursor = e.word(+1, inWord)
	case "home", "ctrl+a":
		e.cursor = e.skip(e.cursor, -1, inLine)
	case "end", "ctrl+e":
		e.cursor = e.skip(e.cursor, +1, inLine)
	case "backspace", "shift+backspace", "ctrl+h":
		e.replace(previous, e.cursor)
	case "delete", "ctrl+d":
		e.replace(e.cursor, next)
	case "ctrl+w":
		e.kill(e.word(-1, cell.nonSpace), e.cursor)
	case "alt+backspace", "ctrl+backspace":
		e.kill(e.word(-1, inWord), e.cursor)
	case "alt+d", "ctrl+delete":
		e.kill(e.cursor, e.word(+1, inWord))
	case "ctrl+u":
		e.kill(min(previous, e.skip(e.cursor, -1, inLine)), e.cursor)
	case "ctrl+k":
		e.kill(e.cursor, max(next, e.skip(e.cursor, +1, inLine)))
	case "ctrl+y":
		e.answers = nil
		e.replace(e.cursor, e.cursor, e.killed...)
	}
}

// skip returns the position reached by going from at, by step, over the cells that pass.
func (e *editor) skip(at, step int, pass func(cell) bool) int {
	for i := at + min(step, 0); i >= 0 && i < len(e.cells) && pass(e.cells[i]); i += step {
		at += step
	}
	return at
}

func (e *editor) word(step int, inWord func(cell) bool) int {
	return e.skip(e.skip(e.cursor, step, func(c cell) bool { return !inWord(c) }), step, inWord)
}

func (c cell) nonSpace() bool { return strings.TrimSpace(c.text) != "" }

func (c cell) shown() styled.Line {
	switch {
	case c.label != "":
		return styled.Text(styled.Cyan, c.label)
	case c.text == "\n":
		return nil
	}
	return styled.Text(styled.Plain, c.text)
}

// starts returns the first cell of each row, wrapping between words. Each row leaves
// a column for the cursor.
func (e *editor) starts(width int) []int {
	starts, used, sinceGap, gap := []int{0}, 0, 0, 0
	for i, c := range e.cells {
		w, start := c.shown().Width(), starts[len(starts)-1]
		if used+w >= width && gap > start && (c.text != " " || used >= width) {
			starts, used, start = append(starts, gap), sinceGap, gap
		}
		if used+w >= width && i > start && (c.text != " " || used >= width) {
			starts, used, sinceGap = append(starts, i), 0, 0
		}
		used, sinceGap = used+w, sinceGap+w
		switch c.text {
		case "\n":
			starts, used, sinceGap = append(starts, i+1), 0, 0
		case " ":
			gap, sinceGap = i+1, 0
		}
	}
	if used >= width {
		starts = append(starts, len(e.cells))
	}
	return starts
}

func (e *editor) row(starts []int) int {
	y, exact := slices.BinarySearch(starts, e.cursor)
	if !exact {
		y--
	}
	return y
}

func (e *editor) line(from, to int) (line styled.Line) {
	for _, c := range e.cells[from:to] {
		line = append(line, c.shown()...)
	}
	return line
}

// view returns the rows around the cursor, which of them it is in, and what is before it there.
func (e *editor) view(width, height int) (rows []styled.Line, y int, before styled.Line) {
	starts := e.starts(width)
	y = e.row(starts)
	top := max(0, min(y-height/2, len(starts)-height))
	for i, bounds := top, slices.Concat(starts, []int{len(e.cells)}); i < min(top+height, len(starts)); i++ {
		rows = append(rows, e.line(bounds[i], bounds[i+1]).Cut(width))
	}
	return rows, y - top, e.line(starts[y], e.cursor)
}

// moveRow moves the cursor a row up or down, and reports whether there is one.
func (e *editor) moveRow(width, step int) bool {
	starts := e.starts(width)
	y := e.row(starts)
	if y+step < 0 || y+step >= len(starts) {
		return false
	}
	column, from, end := e.line(starts[y], e.cursor).Width(), starts[y+step], append(starts, len(e.cells)+1)[y+step+1]-1
	for e.cursor = from; e.cursor < end && e.line(from, e.cursor+1).Width() <= column; {
		e.cursor++
	}
	return true
}
