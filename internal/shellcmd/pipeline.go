package shellcmd

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// HasPipeline reports whether line has a pipeline that is not part of a word.
func HasPipeline(line string) bool {
	if len(line) > MaxLen || !strings.Contains(line, "|") {
		return false
	}
	file, err := newParser().Parse(source{strings.NewReader(line)}, "")
	if err != nil {
		return false
	}
	var found bool
	syntax.Walk(file, func(node syntax.Node) bool {
		if c, ok := node.(*syntax.BinaryCmd); ok && (c.Op == syntax.Pipe || c.Op == syntax.PipeAll) {
			found = true
		}
		_, simple := node.(*syntax.CallExpr)
		return !found && !simple
	})
	return found
}
