package shellcmd

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// EndsInPipeline reports whether the last thing that line runs may be a pipeline.
func EndsInPipeline(line string) bool {
	if len(line) > MaxLen || !strings.Contains(line, "|") {
		return false
	}
	file, err := newParser().Parse(source{strings.NewReader(line)}, "")
	if err != nil || len(file.Stmts) == 0 {
		return false
	}
	var found bool
	syntax.Walk(file.Stmts[len(file.Stmts)-1], func(node syntax.Node) bool {
		if c, ok := node.(*syntax.BinaryCmd); ok && (c.Op == syntax.Pipe || c.Op == syntax.PipeAll) {
			found = true
		}
		_, simple := node.(*syntax.CallExpr)
		return !found && !simple
	})
	return found
}
