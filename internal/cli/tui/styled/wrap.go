package styled

import "slices"

// A Margin is what stands before the first row of a wrapped line, and before the rest.
type Margin struct{ First, Rest Line }

// Hanging returns the margin whose later rows are indented as far as the first.
func Hanging(first Line) Margin { return Margin{first, Spaces(first.Width())} }

// Wrap breaks l between words into rows of at most width columns.
func (l Line) Wrap(width int, m Margin) []Line { return l.rows(width, m, true) }

// Break is [Line.Wrap] for code: it fills each row, and drops no space.
func (l Line) Break(width int, m Margin) []Line { return l.rows(width, m, false) }

// Cut returns as much of l as fits in width, and marks the cut.
func (l Line) Cut(width int) Line {
	if _, rest := l.split(width, false); rest == nil {
		return l
	}
	head, _ := l.split(width-1, false)
	if head.Width() >= width {
		head = nil
	}
	return head.Add(Dim, "…")
}

// minRoom is the least text for which a margin is kept.
const minRoom = 4

func (l Line) rows(width int, m Margin, words bool) (rows []Line) {
	if max(m.First.Width(), m.Rest.Width())+minRoom > width {
		l, m = slices.Concat(m.First, l), Margin{}
	}
	for margin := m.First; ; margin = m.Rest {
		var head Line
		head, l = l.split(width-margin.Width(), words)
		rows = append(rows, slices.Concat(margin, head))
		if len(l) == 0 {
			return rows
		}
	}
}

// A place is an offset in a span.
type place struct{ span, offset int }

// split returns a head of at most width columns, but never an empty one, and the rest.
func (l Line) split(width int, words bool) (head, rest Line) {
	var end, next place // of the last gap between words
	used, inGap := 0, true
	for i, s := range l {
		at := place{i, 0}
		for cluster, w := range Clusters(s.text) {
			after := place{i, at.offset + len(cluster)}
			gap := words && cluster == " "
			switch {
			case gap && !inGap:
				end, next = at, after
			case gap && end != place{}:
				next = after
			case words && w > 1 && !inGap: // scripts with wide characters have no spaces
				end, next = at, at
			}
			used += w
			if used > width && used > w && (!gap || end == place{}) {
				if end == (place{}) {
					end, next = at, at
				}
				return l.before(end), l.from(next)
			}
			at, inGap = after, gap
		}
	}
	if used > width && inGap && end != (place{}) {
		return l.before(end), nil
	}
	return l, nil
}

func (l Line) before(p place) Line {
	if p.offset == 0 {
		return l[:p.span:p.span]
	}
	return append(l[:p.span:p.span], span{l[p.span].style, l[p.span].text[:p.offset]})
}

func (l Line) from(p place) Line {
	if s := l[p.span]; p.offset < len(s.text) {
		return append(Line{{s.style, s.text[p.offset:]}}, l[p.span+1:]...)
	}
	return l[p.span+1:]
}
