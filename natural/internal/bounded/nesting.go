package bounded

import "go.starlark.net/syntax"

// TooDeep reports whether a tree of syntax has more than limit levels, and a position
// near where it has. The parser reads a chain such as a+b+c or a.b.c in a loop, and does
// not count it as nesting. But all later passes recurse over it, and an overflow of Go's
// stack cannot be recovered from.
func TooDeep(root syntax.Node, limit int) (at syntax.Position, deep bool) {
	depths := []int{0}
	syntax.Walk(root, func(n syntax.Node) bool {
		if deep {
			return false
		} else if n == nil {
			depths = depths[:len(depths)-1]
			return true
		}
		depth := depths[len(depths)-1] + 1
		switch n := n.(type) { // not Span, which recurses too
		case *syntax.BinaryExpr:
			at = n.OpPos
		case *syntax.DotExpr:
			at = n.Dot
		case *syntax.CallExpr:
			at = n.Lparen
		case *syntax.IndexExpr:
			at = n.Lbrack
		case *syntax.SliceExpr:
			at = n.Lbrack
		case *syntax.IfStmt:
			at = n.If
		case *syntax.Comprehension:
			at, depth = n.Lbrack, depth+len(n.Clauses) // each is compiled inside the one before
		}
		depths, deep = append(depths, depth), depth > limit
		return !deep
	})
	return at, deep
}
