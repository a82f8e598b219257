package script

import (
	"fmt"
	"slices"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
	"go.starlark.net/syntax"
)

// The interpreter recurses without a limit in two more places than a chain of operators:
// its compiler from each branch to the next, and its printer into a value.

const (
	maxBranches   = 100_000
	printableName = "$printable" // which no source can spell
)

// guardStack counts a file's branches, and puts a check before each value that may be printed.
func guardStack(file *syntax.File) error {
	branches := 0
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.IfStmt, *syntax.ForStmt, *syntax.WhileStmt, *syntax.CondExpr, *syntax.IfClause, *syntax.ForClause:
			branches++
		case *syntax.BinaryExpr:
			switch n.Op {
			case syntax.AND, syntax.OR:
				branches++
			case syntax.PERCENT:
				n.Y = checked(n.Y, n.OpPos)
			}
		case *syntax.AssignStmt:
			if n.Op == syntax.PERCENT_EQ {
				n.RHS = checked(n.RHS, n.OpPos)
			}
		case *syntax.CallExpr:
			if prints(n.Fn) {
				for i, arg := range n.Args {
					n.Args[i] = checked(arg, n.Lparen)
				}
			}
		}
		return true
	})
	if branches > maxBranches {
		return fmt.Errorf("%s has more than %d branches, loops and outcomes of steps: split it, or use a list or a dict", file.Path, maxBranches)
	}
	return nil
}

func prints(fn syntax.Expr) bool {
	if dot, ok := fn.(*syntax.DotExpr); ok {
		fn = dot.Name
	}
	name, ok := fn.(*syntax.Ident)
	return ok && slices.Contains([]string{"print", "str", "repr", "fail", "format", "encode", "encode_indent"}, name.Name)
}

// checked wraps an operand or an argument in a call of printable.
func checked(e syntax.Expr, pos syntax.Position) syntax.Expr {
	switch e := e.(type) {
	case *syntax.Literal:
		return e
	case *syntax.BinaryExpr:
		if e.Op == syntax.EQ { // name = value
			e.Y = checked(e.Y, pos)
			return e
		}
	case *syntax.UnaryExpr: // *args, or a number
		e.X = checked(e.X, pos)
		return e
	}
	return &syntax.CallExpr{Fn: &syntax.Ident{NamePos: pos, Name: printableName}, Lparen: pos, Args: []syntax.Expr{e}, Rparen: pos}
}

// printable returns its argument, unless printing that would overflow the stack.
func printable(_ *starlark.Thread, args starlark.Tuple, _ []starlark.Tuple) (starlark.Value, error) {
	if !shallow(args[0], maxNesting, nil) {
		return nil, fmt.Errorf("the value is nested more than %d deep, or has a struct that contains itself: print its parts", maxNesting)
	}
	return args[0], nil
}

// shallow follows the printer, which notices a list or a dict that it is already
// inside, but forgets them at each struct.
func shallow(v starlark.Value, levels int, inside []starlark.Value) bool {
	var parts []starlark.Value
	switch v := v.(type) {
	case starlark.Tuple:
		parts = v
	case *starlark.Set:
		parts = slices.Collect(v.Elements())
	case *starlark.List, *starlark.Dict:
		if slices.Contains(inside, v) {
			return true
		}
		inside, parts = append(inside, v), slices.Collect(starlark.Elements(v.(starlark.Iterable)))
		if dict, ok := v.(*starlark.Dict); ok {
			for _, value := range dict.Entries() {
				parts = append(parts, value)
			}
		}
	case *starlarkstruct.Struct:
		inside = nil
		for _, name := range v.AttrNames() {
			field, _ := v.Attr(name)
			parts = append(parts, field)
		}
	}
	return levels > 0 && !slices.ContainsFunc(parts, func(part starlark.Value) bool { return !shallow(part, levels-1, inside) })
}
