// Package diff3 merges and counts changes to text by lines, with git's results.
// A line is any bytes up to and including "\n", or up to the end of the text.
//
// The work is bounded in proportion to the input. Past the bound, Merge reports
// a conflict and Count overstates the change. Texts of over 32,000 lines reach it
// early: at about 500 added or removed lines that also occur in the other text.
package diff3

import "strings"

// Merge makes both ours' and theirs' changes to base, by lines. ok is false for a conflict.
func Merge(base, ours, theirs string) (merged string, ok bool) {
	if ours == base {
		return theirs, true
	}
	if theirs == base || theirs == ours {
		return ours, true
	}
	sides := [2]string{ours, theirs}
	var todo [2][]hunk
	for i, side := range sides {
		if todo[i], ok = hunks(base, side); !ok {
			return "", false
		}
	}
	var out strings.Builder
	out.Grow(max(len(ours), len(theirs)))
	var shift [2]int // from an offset in base to the same place in each side
	done := 0
	for len(todo[0])+len(todo[1]) > 0 {
		first := 0
		if len(todo[0]) == 0 || len(todo[1]) > 0 && todo[1][0].start < todo[0][0].start {
			first = 1
		}
		// Hunks that overlap or merely touch are decided together.
		start := todo[first][0].start
		end, before, contested := start, shift, false
		for grew := true; grew; {
			grew = false
			for i := range todo {
				if len(todo[i]) > 0 && todo[i][0].start <= end {
					end, shift[i] = max(end, todo[i][0].end), todo[i][0].shift
					todo[i], grew, contested = todo[i][1:], true, contested || i != first
				}
			}
		}
		version := func(i int) string { return sides[i][start+before[i] : end+shift[i]] }
		if contested && version(0) != version(1) {
			return "", false
		}
		out.WriteString(base[done:start])
		out.WriteString(version(first))
		done = end
	}
	out.WriteString(base[done:])
	return out.String(), true
}

// Count returns how many lines a change adds and removes, as git diff --numstat does.
func Count(old, now string) (added, removed int) {
	head, tail := margins(old, now)
	added, removed = countLines(now[head:len(now)-tail]), countLines(old[head:len(old)-tail])
	if added == 0 || removed == 0 || added+removed == 2 {
		return added, removed // no line is left to pair
	}
	d := compare(old, now, head, tail)
	return added - d.paired, removed - d.paired
}

// A hunk replaces the bytes old[start:end].
type hunk struct {
	start, end int
	shift      int // how much longer this hunk and those before it make the text
}

// hunks lists the changes from old to now, unless git might place them elsewhere.
func hunks(old, now string) (list []hunk, ok bool) {
	head, tail := margins(old, now)
	d := compare(old, now, head, tail)
	d.slide(d.a, d.b)
	d.slide(d.b, d.a)
	if d.unsure || d.budget < 0 {
		return nil, false
	}
	x, y := 0, 0 // offsets of line i in old and line j in now
	for i, j := 0, 0; x < len(old) || y < len(now); i, j = i+1, j+1 {
		start, changed := x, d.a.changed[i] || d.b.changed[j]
		for ; d.a.changed[i]; i++ {
			x += lineLen(old[x:])
		}
		for ; d.b.changed[j]; j++ {
			y += lineLen(now[y:])
		}
		if changed {
			list = append(list, hunk{start, x, y - x})
		}
		n := lineLen(old[x:])
		x, y = x+n, y+n
	}
	return list, true
}

// margins returns how many bytes of whole lines a and b share at each end.
func margins(a, b string) (head, tail int) {
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	head = strings.LastIndexByte(a[:head], '\n') + 1
	a, b = a[head:], b[head:]
	for tail < min(len(a), len(b)) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	midLine := func(s string) bool { return tail < len(s) && s[len(s)-1-tail] != '\n' }
	if midLine(a) || midLine(b) {
		tail -= lineLen(a[len(a)-tail:])
	}
	return head, tail
}

func lineLen(s string) int {
	if i := strings.IndexByte(s, '\n'); i >= 0 {
		return i + 1
	}
	return len(s)
}

func countLines(s string) int {
	n := strings.Count(s, "\n")
	if s != "" && s[len(s)-1] != '\n' {
		n++
	}
	return n
}
