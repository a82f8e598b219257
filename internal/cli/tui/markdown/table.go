package markdown

import (
	"slices"
	"strings"

	"github.com/belay/belay/internal/cli/tui/styled"
)

const (
	// maxTableRows bounds the work of a redraw. Later lines stay as they are written.
	maxTableRows = 200
	gutter       = 2
	minColumn    = 8
)

func (s *Stream) endTable() (rows []styled.Line) {
	lines := s.table
	s.table = nil
	if len(lines) == 0 {
		return nil
	}
	if len(lines) < 2 || strings.Trim(lines[1], "|-: ") != "" {
		for _, line := range lines {
			rows = append(rows, s.inline(line, styled.Plain).Wrap(s.Width, styled.Margin{})...)
		}
		return s.spaced(rows)
	}

	var table [][]styled.Line
	var widths []int
	style := styled.Bold
	for _, line := range slices.Concat(lines[:1], lines[2:]) {
		var record []styled.Line
		for i, text := range cells(line) {
			if i == len(widths) {
				widths = append(widths, 1)
			}
			record = append(record, s.inline(text, style))
			widths[i] = max(widths[i], record[i].Width())
		}
		table, style = append(table, record), styled.Plain
	}
	if !fit(widths, s.Width) {
		return s.spaced(s.records(table))
	}
	var rule []styled.Line
	for _, width := range widths {
		rule = append(rule, styled.Text(styled.Dim, strings.Repeat("─", width)))
	}
	for _, record := range slices.Insert(table, 1, rule) {
		rows = append(rows, columns(record, widths, cells(lines[1]))...)
	}
	return s.spaced(rows)
}

// cells splits a row. Goldmark's tables are not used, as they drop the cells beyond
// the heading's, and a bar within a code span is enough to make one.
func cells(line string) []string {
	const escaped = "\n" // a placeholder that no line contains
	line = strings.TrimSuffix(strings.ReplaceAll(line[1:], `\|`, escaped), "|")
	all := strings.Split(line, "|")
	for i, cell := range all {
		all[i] = strings.ReplaceAll(strings.TrimSpace(cell), escaped, "|")
	}
	return all
}

// fit narrows the widest columns until the table fits, if it can stay readable.
func fit(widths []int, room int) bool {
	for limit := min(room, slices.Max(widths)); ; limit-- {
		total := -gutter
		for i := range widths {
			widths[i] = min(widths[i], limit)
			total += widths[i] + gutter
		}
		if total <= room || limit <= minColumn {
			return total <= room && room >= minColumn
		}
	}
}

func columns(record []styled.Line, widths []int, alignments []string) (rows []styled.Line) {
	start := 0
	for i, cell := range record {
		for y, part := range cell.Wrap(widths[i], styled.Margin{}) {
			if y == len(rows) {
				rows = append(rows, nil)
			}
			at := start
			if i < len(alignments) && strings.HasSuffix(alignments[i], ":") && !strings.HasPrefix(alignments[i], ":") {
				at += widths[i] - part.Width()
			}
			rows[y] = slices.Concat(rows[y], styled.Spaces(at-rows[y].Width()), part)
		}
		start += widths[i] + gutter
	}
	return rows
}

// records shows a table that is too wide as one cell a line, after its heading.
func (s *Stream) records(table [][]styled.Line) (rows []styled.Line) {
	headings := table[0]
	if len(table) > 1 {
		table = table[1:]
	} else {
		headings = nil
	}
	for n, record := range table {
		if n > 0 {
			rows = append(rows, nil)
		}
		for i, cell := range record {
			if i < len(headings) {
				cell = slices.Concat(headings[i].Add(styled.Plain, ": "), cell)
			}
			rows = append(rows, cell.Wrap(s.Width, styled.Margin{Rest: styled.Spaces(2)})...)
		}
	}
	return rows
}
