package textedit

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// A MissingError is that of a hunk whose lines are not in the file.
type MissingError struct {
	Hunk int // from 1
	Want string
}

func (e *MissingError) Error() string {
	return fmt.Sprintf("the lines of hunk %d were not found, after those of any hunk or @@ line before it", e.Hunk)
}

// Closest describes the part of text that is most like what is missing.
func (e *MissingError) Closest(text string) string { return closest(toLF(text), e.Want) }

func (h Hunk) old() (lines []string) {
	for _, line := range h.Lines {
		if line[0] != '+' {
			lines = append(lines, line[1:])
		}
	}
	return lines
}

// Patch returns f with hunks applied in order. Lines of context stay as the file has them.
// A hunk that could be in two places is refused, unless an anchor says which.
func (f File) Patch(hunks []Hunk) (File, error) {
	lines := slices.Collect(strings.Lines(f.Text))
	starts, err := place(lines, hunks)
	if err != nil {
		return File{}, err
	}
	ending, foreign := "\n", !utf8.ValidString(f.Text)
	if f.CRLF() {
		ending = "\r\n"
	}
	unended := f.Text != "" && !strings.HasSuffix(f.Text, "\n")
	if unended {
		lines[len(lines)-1] += ending
	}
	var out []string
	at := 0
	for i, hunk := range hunks {
		out, at = append(out, lines[at:starts[i]]...), starts[i]
		for _, line := range hunk.Lines {
			switch {
			case line[0] == '+' && foreign && !ascii(line):
				return File{}, ErrEncoding
			case line[0] == '+':
				out = append(out, line[1:]+ending)
			case line[0] == ' ':
				out, at = append(out, lines[at]), at+1
			default:
				at++
			}
		}
	}
	text := strings.Join(append(out, lines[at:]...), "")
	if unended {
		text = strings.TrimSuffix(text, ending)
	}
	return File{text, f.bom}, nil
}

// A reading is a file's lines as one text, with what a match may differ in taken off each.
type reading struct {
	trim func(string) string
	text string
	// starts has the offset of the line break before each line, and of the last.
	starts []int
}

func newReading(lines []string, trim func(string) string) *reading {
	r := &reading{trim: trim}
	var text strings.Builder
	for _, line := range lines {
		r.starts = append(r.starts, text.Len())
		text.WriteString("\n" + trim(line))
	}
	r.starts = append(r.starts, text.Len())
	r.text = text.String() + "\n"
	return r
}

// find returns the first line from which want follows, or -1.
func (r *reading) find(want []string, from int) int {
	offset := strings.Index(r.text[r.starts[from]:], newReading(want, r.trim).text)
	if offset < 0 {
		return -1
	}
	line, _ := slices.BinarySearch(r.starts, r.starts[from]+offset)
	return line
}

// anchor is find for one line, or else for the start of one, if no other line starts so.
func (r *reading) anchor(text string, from int) int {
	if line := r.find([]string{text}, from); line >= 0 {
		return line
	}
	offset := strings.Index(r.text, "\n"+text)
	if offset < r.starts[from] || strings.Contains(r.text[offset+1:], "\n"+text) {
		return -1
	}
	line, _ := slices.BinarySearch(r.starts, offset)
	return line
}

// place returns the line at which each hunk starts.
func place(lines []string, hunks []Hunk) (starts []int, _ error) {
	readings := []*reading{
		newReading(lines, func(line string) string { return strings.TrimRight(line, "\r\n") }),
		newReading(lines, func(line string) string { return strings.TrimRight(line, " \t\r\n") }),
	}
	bare := newReading(lines, strings.TrimSpace)
	from, rival := 0, -1 // rival is a later place that the last hunk fits too
	ambiguous := func() error {
		return fmt.Errorf("hunk %d fits at both line %d and line %d; add lines of context, or name its function after @@", len(starts), starts[len(starts)-1]+1, rival+1)
	}
	for i, hunk := range hunks {
		old, after := hunk.old(), from
		for _, anchor := range hunk.Anchors {
			if line := bare.anchor(anchor, after); line >= 0 {
				from, after = line, line+1
			} else if i == 0 || !slices.Contains(hunks[i-1].Anchors, anchor) { // hunks in one function may each name it
				return nil, &MissingError{i + 1, anchor}
			}
		}
		if hunk.AtEnd || old == nil && hunk.Anchors == nil {
			from = max(from, len(lines)-len(old))
		} else if old == nil {
			from = after
		}
		start, again := -1, -1
		for _, r := range readings {
			if start = r.find(old, from); start >= 0 {
				if old != nil && hunk.Anchors == nil {
					again = r.find(old, start+1)
				}
				break
			}
		}
		if start < 0 {
			if early := readings[1].find(old, 0); early >= 0 && !hunk.AtEnd {
				return nil, fmt.Errorf("hunk %d fits at line %d, which is too early: it must come after its @@ line and all lines of the hunk before it", i+1, early+1)
			}
			return nil, &MissingError{i + 1, strings.Join(old, "\n")}
		}
		if rival >= 0 && rival+len(hunks[i-1].old()) <= start {
			return nil, ambiguous()
		}
		starts, from, rival = append(starts, start), start+len(old), again
	}
	if rival >= 0 {
		return nil, ambiguous()
	}
	return starts, nil
}
