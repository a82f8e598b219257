package bounded

import (
	"errors"
	"fmt"
	"math/big"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// A rewriter puts calls to the meter's hooks into an expression, and gathers the
// variables that it uses. No source can spell a hook's name.
type rewriter struct {
	host Host
	env  starlark.StringDict
	err  error
}

func hook(name string, args ...syntax.Expr) syntax.Expr {
	return &syntax.CallExpr{Fn: &syntax.Ident{Name: name}, Args: args}
}

func token(op syntax.Token) syntax.Expr { return &syntax.Literal{Token: syntax.INT, Value: int64(op)} }

func (r *rewriter) all(list []syntax.Expr) {
	for i := range list {
		list[i] = r.expr(list[i])
	}
}

func (r *rewriter) expr(e syntax.Expr) syntax.Expr {
	if r.err != nil {
		return e
	}
	switch e := e.(type) {
	case nil:
	case *syntax.Literal:
		if i, ok := e.Value.(*big.Int); ok && i.BitLen() > maxBits {
			r.err = errHugeInt
		}
	case *syntax.Ident:
		r.bind(e.Name)
	case *syntax.ParenExpr:
		return r.expr(e.X)
	case *syntax.CondExpr:
		e.Cond, e.True, e.False = r.expr(e.Cond), r.expr(e.True), r.expr(e.False)
	case *syntax.UnaryExpr:
		e.X = r.expr(e.X)
		if e.Op != syntax.NOT {
			return hook("$made", e)
		}
	case *syntax.BinaryExpr:
		e.X, e.Y = r.expr(e.X), r.expr(e.Y)
		if e.Op != syntax.AND && e.Op != syntax.OR {
			return hook("$binary", token(e.Op), e.X, e.Y)
		}
	case *syntax.DotExpr:
		return hook("$field", r.expr(e.X), &syntax.Literal{Token: syntax.STRING, Value: e.Name.Name})
	case *syntax.IndexExpr:
		e.X, e.Y = r.expr(e.X), hook("$key", r.expr(e.Y))
	case *syntax.SliceExpr:
		// A slice is no larger than what it is cut from, so it can be paid for afterwards.
		e.X, e.Lo, e.Hi, e.Step = r.expr(e.X), r.expr(e.Lo), r.expr(e.Hi), r.expr(e.Step)
		return hook("$made", e)
	case *syntax.ListExpr:
		r.all(e.List)
		return hook("$made", e)
	case *syntax.TupleExpr:
		r.all(e.List)
		return hook("$made", e)
	case *syntax.DictExpr:
		r.all(e.List)
		return hook("$made", e)
	case *syntax.DictEntry:
		e.Key, e.Value = hook("$key", r.expr(e.Key)), r.expr(e.Value)
	case *syntax.Comprehension:
		r.comprehension(e)
		return hook("$made", e)
	case *syntax.LambdaExpr:
		for _, param := range e.Params {
			if withDefault, ok := param.(*syntax.BinaryExpr); ok {
				withDefault.Y = r.expr(withDefault.Y)
			}
		}
		e.Body = r.expr(e.Body)
		return hook("$made", e)
	case *syntax.CallExpr:
		r.call(e)
	default:
		r.err = fmt.Errorf("a %T is not supported", e)
	}
	return e
}

// bind looks a name up, even one that turns out to be a lambda's or a comprehension's own.
func (r *rewriter) bind(name string) {
	if r.env[name] != nil {
		return
	}
	if v := r.host.Lookup(name); v != nil {
		r.env[name] = v
	} else if v := Extras()[name]; v != nil {
		r.env[name] = v
	}
}

func (r *rewriter) comprehension(c *syntax.Comprehension) {
	for _, clause := range c.Clauses {
		switch clause := clause.(type) {
		case *syntax.IfClause:
			clause.Cond = r.expr(clause.Cond)
		case *syntax.ForClause:
			clause.X = r.expr(clause.X)
			if !onlyNames(clause.Vars) {
				r.err = errors.New("a for clause can only assign to names")
			}
		}
	}
	c.Body = r.expr(c.Body)
	if entry, ok := c.Body.(*syntax.DictEntry); ok {
		entry.Value = hook("$item", entry.Value)
	} else {
		c.Body = hook("$item", c.Body)
	}
}

// onlyNames refuses "for d[k] in", which would change d with no method called.
func onlyNames(target syntax.Expr) bool {
	var parts []syntax.Expr
	switch t := target.(type) {
	case *syntax.Ident:
	case *syntax.ParenExpr:
		return onlyNames(t.X)
	case *syntax.TupleExpr:
		parts = t.List
	case *syntax.ListExpr:
		parts = t.List
	default:
		return false
	}
	for _, part := range parts {
		if !onlyNames(part) {
			return false
		}
	}
	return true
}

func (r *rewriter) call(c *syntax.CallExpr) {
	if dot, ok := c.Fn.(*syntax.DotExpr); ok {
		c.Fn = hook("$method", r.expr(dot.X), &syntax.Literal{Token: syntax.STRING, Value: dot.Name.Name})
	} else {
		c.Fn = r.expr(c.Fn)
	}
	c.Fn = hook("$callee", c.Fn)
	for i, arg := range c.Args {
		if named, ok := arg.(*syntax.BinaryExpr); ok && named.Op == syntax.EQ {
			named.Y = r.expr(named.Y)
		} else if spread, ok := arg.(*syntax.UnaryExpr); ok && (spread.Op == syntax.STAR || spread.Op == syntax.STARSTAR) {
			spread.X = hook("$spread", r.expr(spread.X))
		} else {
			c.Args[i] = r.expr(arg)
		}
	}
}
