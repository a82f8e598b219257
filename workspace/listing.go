package workspace

import (
	"fmt"
	"slices"
	"strings"
	"sync"
)

// A listing collects what a parallel search finds. In bounded memory it keeps the
// first lines in the order of their paths, so that a result is the same every time.
type listing struct {
	limit int // of lines, where one with its context counts once

	mu           sync.Mutex
	groups       []group
	held         int
	cutoff       string // once enough is held, the path after which none can be shown
	files, total int
}

// A group is the lines of one file.
type group struct {
	path  string
	lines []string
}

// wants reports whether lines of path could still be shown.
func (l *listing) wants(path string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cutoff == "" || path < l.cutoff
}

// add records that path has n lines, of which these are the first.
func (l *listing) add(path string, lines []string, n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files++
	l.total += n
	if len(lines) == 0 {
		return
	}
	l.groups = append(l.groups, group{path, lines})
	l.held += len(lines)
	if l.held > 2*l.limit {
		l.trim()
	}
}

func (l *listing) trim() {
	slices.SortFunc(l.groups, func(a, b group) int { return strings.Compare(a.path, b.path) })
	l.held = 0
	for i := range l.groups {
		g := &l.groups[i]
		g.lines = g.lines[:min(len(g.lines), l.limit-l.held)]
		l.held += len(g.lines)
		if l.held == l.limit {
			l.cutoff, l.groups = g.path, slices.Delete(l.groups, i+1, len(l.groups))
			return
		}
	}
}

// names returns the lines as a list for a note, and says how many more there are.
func (l *listing) names() string {
	l.trim()
	var names []string
	for _, g := range l.groups {
		names = append(names, g.lines...)
	}
	list := strings.Join(names, ", ")
	if more := l.total - len(names); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	return list
}

// text returns as many lines as fit a page, each group under its heading.
func (l *listing) text(size int, heading func(path string) string) (text string, shown int) {
	l.trim()
	var out strings.Builder
	for _, g := range l.groups {
		for i, line := range g.lines {
			if i == 0 {
				line = heading(g.path) + line
			}
			if out.Len()+len(line) >= size {
				return out.String(), shown
			}
			out.WriteString(line + "\n")
			shown++
		}
	}
	return out.String(), shown
}
