package textedit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// MaxSize is the size of the largest file that is held in memory to be changed.
const MaxSize = 16 << 20

// ErrTooLarge is the error of a file above [MaxSize].
var ErrTooLarge = errors.New("the limit for a file that write or edit changes is 16 MiB; use the shell")

// Replace returns f with from replaced by to, and the line of each match. Both
// are literal, except that LF and CRLF match each other. Unless all is set there
// must be exactly one match.
func (f File) Replace(from, to string, all bool) (File, []int, error) {
	text := toLF(f.Text)
	from, to = toLF(from), toLF(to)
	switch from {
	case "":
		return File{}, nil, errors.New("old_text is empty; to make or replace a whole file, use write")
	case to:
		return File{}, nil, errors.New("old_text and new_text are the same, line endings aside")
	}
	if all && int64(len(f.Text))+int64(strings.Count(text, from))*int64(len(to)-len(from)) > MaxSize {
		return File{}, nil, ErrTooLarge // before millions of places are listed
	}
	starts := occurrences(text, from, all)
	if len(starts) == 0 {
		return File{}, nil, errors.New("old_text was not found. " + closest(text, from))
	}
	lines := lineNumbers(text, starts)
	if len(starts) > 1 && !all {
		return File{}, nil, fmt.Errorf("old_text occurs more than once, at %s; add text from around the one you mean, or set replace_all", Lines(lines))
	}

	// What from and to share at either end stays as the file has it, so that the
	// context lines of an edit keep their endings in a file that mixes them.
	head, tail := shared(from, to)
	insert, length := to[head:len(to)-tail], len(from)-head-tail
	if !ascii(insert) && !utf8.ValidString(f.Text) {
		return File{}, nil, ErrEncoding
	}
	if int64(len(f.Text))+int64(len(starts))*int64(len(insert)-length) > MaxSize {
		return File{}, nil, ErrTooLarge
	}
	var out strings.Builder
	at := cursor{text: f.Text}
	for _, start := range starts {
		out.WriteString(at.advance(start + head))
		if at.crlf() {
			out.WriteString(toCRLF(insert))
		} else {
			out.WriteString(insert)
		}
		at.advance(start + head + length)
	}
	out.WriteString(f.Text[at.raw:])
	return File{out.String(), f.bom}, lines, nil
}

// occurrences finds from in text. Where one match is wanted, those that overlap
// count, since either may be meant, and a few are enough to say so.
func occurrences(text, from string, all bool) (starts []int) {
	step := 1
	if all {
		step = len(from)
	}
	for at := 0; all || len(starts) <= shownLines; at += step {
		i := strings.Index(text[at:], from)
		if i < 0 {
			break
		}
		at += i
		starts = append(starts, at)
	}
	return starts
}

func lineNumbers(text string, starts []int) []int {
	lines := make([]int, len(starts))
	line, counted := 1, 0
	for i, start := range starts {
		line += strings.Count(text[counted:start], "\n")
		lines[i], counted = line, start
	}
	return lines
}

const shownLines = 10

// Lines names some lines, as in "lines 3, 8".
func Lines(lines []int) string {
	if len(lines) == 1 {
		return "line " + strconv.Itoa(lines[0])
	}
	var names []string
	for _, line := range lines[:min(len(lines), shownLines)] {
		names = append(names, strconv.Itoa(line))
	}
	if len(lines) > shownLines {
		names = append(names, "...")
	}
	return "lines " + strings.Join(names, ", ")
}

// shared returns the lengths of the whole characters with which a and b both
// start, and both end.
func shared(a, b string) (head, tail int) {
	n := min(len(a), len(b))
	for head < n && a[head] == b[head] {
		head++
	}
	for head > 0 && head < len(b) && !utf8.RuneStart(b[head]) {
		head--
	}
	for tail < n-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(b[len(b)-tail]) {
		tail--
	}
	return head, tail
}

func ascii(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r >= utf8.RuneSelf })
}

// A cursor moves through text by the offsets that it has once CRLF is LF.
type cursor struct {
	text    string
	raw, lf int
	lineEnd int // of the line last asked about, so that a long one is scanned once
	wasCRLF bool
}

// advance moves to an offset, and returns the text that it passed.
func (c *cursor) advance(lf int) string {
	from := c.raw
	for ; c.lf < lf; c.lf++ {
		if strings.HasPrefix(c.text[c.raw:], "\r\n") {
			c.raw++
		}
		c.raw++
	}
	return c.text[from:c.raw]
}

// crlf reports how the cursor's line ends or, if it does not, the one before.
func (c *cursor) crlf() bool {
	if c.raw >= c.lineEnd {
		end := strings.IndexByte(c.text[c.raw:], '\n')
		if end >= 0 {
			end += c.raw
			c.lineEnd = end + 1
		} else {
			end = strings.LastIndexByte(c.text, '\n')
			c.lineEnd = len(c.text) + 1
		}
		c.wasCRLF = end > 0 && c.text[end-1] == '\r'
	}
	return c.wasCRLF
}
