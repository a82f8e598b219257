// Package gitignore decides which paths git ignores.
package gitignore

import (
	"slices"
	"strings"
)

// MaxSize bounds the ignore files that hold in one folder, all together. Lines
// beyond it are dropped.
const MaxSize = 1 << 20

// Rules are the patterns that hold in one folder. Nil ignores nothing. They
// never change, so the folders below share them.
type Rules struct {
	outer    *Rules
	prefix   string
	patterns []pattern
	size     int
}

// With returns r and, overriding it, the patterns of an ignore file. prefix is
// the path of the folder to which they apply, and is empty or ends in a slash.
func (r *Rules) With(prefix, file string) *Rules {
	size := 0
	if r != nil {
		size = r.size
	}
	if size+len(file) > MaxSize {
		file = file[:strings.LastIndexByte(file[:MaxSize-size], '\n')+1]
	}
	var patterns []pattern
	for line := range strings.SplitSeq(strings.TrimPrefix(file, "\xef\xbb\xbf"), "\n") {
		if p, ok := parse(strings.TrimSuffix(line, "\r")); ok {
			patterns = append(patterns, p)
		}
	}
	if patterns == nil {
		return r
	}
	return &Rules{r, prefix, patterns, size + len(file)}
}

// Ignores reports whether the patterns exclude path, which has slashes and
// starts with the prefix of each. What lies in an ignored folder is ignored too,
// whatever this says: callers do not enter one.
func (r *Rules) Ignores(path string, isDir bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; r != nil; r = r.outer {
		for _, p := range slices.Backward(r.patterns) {
			if p.dirOnly && !isDir {
				continue
			}
			if p.anchored && matchPath(p.segments, path[len(r.prefix):]) || !p.anchored && p.segments[0].match(name) {
				return !p.negated
			}
		}
	}
	return false
}

type pattern struct {
	segments                   []segment
	negated, dirOnly, anchored bool
}

func parse(line string) (p pattern, ok bool) {
	if strings.HasPrefix(line, "#") {
		return p, false
	}
	line, p.negated = strings.CutPrefix(trimSpaces(line), "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	line = strings.TrimPrefix(line, "/")
	if line == "" {
		return p, false
	}
	p.segments, ok = compile(line)
	return p, ok
}

// trimSpaces drops the trailing spaces that no backslash keeps.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	if backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`)); backslashes%2 == 1 && trimmed != line {
		return trimmed + " "
	}
	return trimmed
}
