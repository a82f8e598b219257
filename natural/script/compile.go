// Package script runs Starlark in which prose is a statement:
//
//	def triage(ticket):
//	    priority = 0
//	    """natural
//	    Read <ticket> and set <:priority>, from 1 to 5.
//	    """
//	    return priority
//
// It is what "belay script" runs, and docs/guide/natural.md describes the language. A
// script is its author's own code and is not bounded; what a model writes is.
package script

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/belay/belay/internal/text/textfile"
	"github.com/belay/belay/natural/internal/bounded"
	"github.com/belay/belay/natural/internal/prose"
	"github.com/belay/belay/natural/internal/step"
)

// MaxSize is the size limit of a script, in bytes.
const MaxSize = 4 << 20

const (
	maxNesting = 10_000
	// maxCaptures bounds the sum, over all steps, of the local variables that each can see.
	maxCaptures = 1_000_000
)

// A Script is a compiled program. It can be run any number of times, also at once.
type Script struct {
	// Warnings are about strings that look like steps and are not.
	Warnings []string

	name      string
	program   *starlark.Program
	blocks    []*block
	globals   []string
	usesAgent bool
}

// A block is a step at its place in the source.
type block struct {
	literal  *syntax.Literal
	text     *prose.Text
	outcomes []prose.Kind
	topLevel bool
}

// Compile reads a script. It finds every fault of syntax and frontmatter, and each
// binding that nothing defines. Errors begin with name, a line and a column.
func Compile(name string, source []byte) (*Script, error) {
	if len(source) > MaxSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", name, MaxSize>>20)
	}
	source, err := textfile.Decode(source, name)
	if err != nil {
		return nil, err
	}
	options := &syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true, Recursion: true}
	file, err := options.Parse(name, keepEscapes(string(source)), 0)
	if err != nil {
		return nil, err
	}
	if at, deep := bounded.TooDeep(file, maxNesting); deep {
		return nil, &located{at, fmt.Errorf(
			"this nests more than %d deep, where each operator, call or elif of a chain is a level: split it, or use a list or a dict", maxNesting)}
	}
	c := &compiler{Script: &Script{name: name}, bound: map[string]bool{}}
	top := &function{has: map[string]bool{}}
	file.Stmts = c.statements(file.Stmts, top, false)
	c.globals = top.names
	c.finish()
	if c.err != nil {
		return nil, c.err
	}
	if err := guardStack(file); err != nil {
		return nil, err
	}
	predeclared, undefined := (&run{}).builtins(), false
	c.program, err = starlark.FileProgram(file, func(name string) bool {
		c.usesAgent = c.usesAgent || name == "agent"
		if undefined { // only the first is reported, and for each the resolver searches all names for a like one
			return true
		}
		undefined = !predeclared.Has(name) && !starlark.Universe.Has(name)
		return predeclared.Has(name)
	})
	if list, ok := errors.AsType[resolve.ErrorList](err); ok {
		return nil, list[0]
	}
	return c.Script, err
}

// NeedsModel reports whether the script has a step, or runs the agent.
func (s *Script) NeedsModel() bool { return len(s.blocks) > 0 || s.usesAgent }

// A function is a def, or the file itself.
type function struct {
	outer *function
	names []string
	has   map[string]bool
}

type compiler struct {
	*Script
	// bound has the names of all functions together.
	bound map[string]bool
	// captures are filled in last, since a name is local to all of its function.
	captures map[*syntax.TupleExpr]*function
	err      error
}

func (c *compiler) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *compiler) statements(list []syntax.Stmt, f *function, inLoop bool) (out []syntax.Stmt) {
	for _, stmt := range list {
		switch s := stmt.(type) {
		case *syntax.ExprStmt:
			if b := c.block(s.X, f, inLoop); b != nil {
				out = append(out, c.expand(b, f)...)
				continue
			}
		case *syntax.AssignStmt:
			c.bind(s.LHS, f)
		case *syntax.IfStmt:
			s.True, s.False = c.statements(s.True, f, inLoop), c.statements(s.False, f, inLoop)
		case *syntax.ForStmt:
			c.bind(s.Vars, f)
			s.Body = c.statements(s.Body, f, true)
		case *syntax.WhileStmt:
			s.Body = c.statements(s.Body, f, true)
		case *syntax.DefStmt:
			c.bind(s.Name, f)
			inner := &function{outer: f, has: map[string]bool{}}
			for _, param := range s.Params {
				c.bind(param, inner)
			}
			s.Body = c.statements(s.Body, inner, false)
		case *syntax.LoadStmt:
			c.fail(&located{s.Load, errors.New("a script is one file, and cannot load another")})
		}
		out = append(out, stmt)
	}
	return out
}

// bind notes the names that a target or a parameter defines.
func (c *compiler) bind(target syntax.Expr, f *function) {
	var parts []syntax.Expr
	switch t := target.(type) {
	case *syntax.Ident:
		c.bound[t.Name] = true
		if !f.has[t.Name] {
			f.names, f.has[t.Name] = append(f.names, t.Name), true
		}
	case *syntax.ParenExpr:
		parts = []syntax.Expr{t.X}
	case *syntax.UnaryExpr: // *args
		parts = []syntax.Expr{t.X}
	case *syntax.BinaryExpr: // name=default
		parts = []syntax.Expr{t.X}
	case *syntax.TupleExpr:
		parts = t.List
	case *syntax.ListExpr:
		parts = t.List
	}
	for _, part := range parts {
		c.bind(part, f)
	}
}

const opening = "natural\n"

// block returns the step that a statement is, if it is one. What seems meant as one
// is reported, since a string on its own would silently do nothing.
func (c *compiler) block(e syntax.Expr, f *function, inLoop bool) *block {
	literal, computed := leftmost(e)
	if literal == nil {
		return nil
	}
	source, _ := literal.Value.(string)
	var err error
	b := &block{literal: literal, topLevel: f.outer == nil}
	switch {
	case !meantAsStep(source):
		return nil
	case computed:
		err = errors.New("a step must be a plain string: put the value in a variable, and name it as <name>")
	case !strings.HasPrefix(source, opening):
		c.Warnings = append(c.Warnings, literal.TokenPos.String()+
			": this string does nothing: a step has the word natural, in lower case, right after its quotes and with nothing behind it")
		return nil
	default:
		if b.text, err = prose.Parse(source[len(opening):]); err == nil {
			b.outcomes, err = b.text.Allowed(!b.topLevel, inLoop)
		}
	}
	if err != nil {
		c.fail(b.locate(err))
		return nil
	}
	return b
}

// meantAsStep tells a step, also one that is opened wrongly, from a docstring that
// happens to start with the word.
func meantAsStep(source string) bool {
	first, _, multiline := strings.Cut(strings.TrimLeft(source, " \t\n"), "\n")
	if multiline && strings.EqualFold(strings.TrimSpace(first), "natural") {
		return true
	}
	if !strings.HasPrefix(first, "natural ") && !strings.HasPrefix(first, "natural:") {
		return false
	}
	text, err := prose.Parse(source)
	return err == nil && len(text.Names) > 0
}

// leftmost returns the string that an expression starts with, and whether anything
// is then done to it.
func leftmost(e syntax.Expr) (literal *syntax.Literal, computed bool) {
	for {
		switch x := e.(type) {
		case *syntax.Literal:
			if x.Token != syntax.STRING {
				return nil, false
			}
			return x, computed
		case *syntax.ParenExpr:
			e = x.X
		case *syntax.BinaryExpr:
			e, computed = x.X, true
		case *syntax.CallExpr:
			e, computed = x.Fn, true
		case *syntax.DotExpr:
			e, computed = x.X, true
		default:
			return nil, false
		}
	}
}

// locate adds a position in the file to an error. That is the step's start, or the
// error's own position in the step's text unless escapes have shifted the lines.
func (b *block) locate(err error) error {
	pos := b.literal.TokenPos
	if inText, ok := err.(*prose.Error); ok { //nolint:errorlint // a wrapped one is from a nested step, and has its position
		err = errors.New(inText.Msg)
		if strings.Count(b.literal.Raw, "\n") == strings.Count(b.literal.Value.(string), "\n") {
			pos.Line, pos.Col = pos.Line+int32(inText.Line), int32(inText.Col)
		}
	}
	return &located{pos, err}
}

// Names that no source can spell.
const (
	stepName = "$step"
	endName  = "$end"
)

// expand returns the statements that a step stands for:
//
//	$end = $step(7, lambda: (a, b, x))
//	if "x" in $end: x = $end["x"]
//	if "return" in $end: return $end["return"]
//	if "break" in $end: break
//
// The lambda is never called. Its free variables are the step's, bound or not.
func (c *compiler) expand(b *block, f *function) []syntax.Stmt {
	pos := b.literal.TokenPos
	ident := func(name string) *syntax.Ident { return &syntax.Ident{NamePos: pos, Name: name} }
	key := func(name string) syntax.Expr {
		return &syntax.Literal{Token: syntax.STRING, TokenPos: pos, Value: name}
	}
	get := func(name string) syntax.Expr {
		return &syntax.IndexExpr{X: ident(endName), Lbrack: pos, Y: key(name), Rbrack: pos}
	}
	set := func(name string, v syntax.Expr) syntax.Stmt {
		return &syntax.AssignStmt{OpPos: pos, Op: syntax.EQ, LHS: ident(name), RHS: v}
	}
	captured := &syntax.TupleExpr{Lparen: pos, Rparen: pos}
	if c.captures == nil {
		c.captures = map[*syntax.TupleExpr]*function{}
	}
	c.captures[captured] = f
	out := []syntax.Stmt{set(endName, &syntax.CallExpr{Fn: ident(stepName), Lparen: pos, Rparen: pos, Args: []syntax.Expr{
		&syntax.Literal{Token: syntax.INT, TokenPos: pos, Value: int64(len(c.blocks))}, &syntax.LambdaExpr{Lambda: pos, Body: captured},
	}})}
	c.blocks = append(c.blocks, b)
	when := func(name string, then syntax.Stmt) {
		has := &syntax.BinaryExpr{X: key(name), OpPos: pos, Op: syntax.IN, Y: ident(endName)}
		out = append(out, &syntax.IfStmt{If: pos, Cond: has, True: []syntax.Stmt{then}})
	}
	for _, n := range b.text.Names {
		if n.Use == prose.Write {
			c.bind(ident(n.Name), f)
			when(n.Name, set(n.Name, get(n.Name)))
		}
	}
	for _, kind := range b.outcomes {
		switch kind {
		case prose.Return:
			when(endKey(kind), &syntax.ReturnStmt{Return: pos, Result: get(endKey(kind))})
		case prose.Break:
			when(endKey(kind), &syntax.BranchStmt{Token: syntax.BREAK, TokenPos: pos})
		case prose.Continue:
			when(endKey(kind), &syntax.BranchStmt{Token: syntax.CONTINUE, TokenPos: pos})
		}
	}
	return out
}

// finish fills in the captures and checks the bindings, which needs all of the file's names.
func (c *compiler) finish() {
	captured := 0
	for tuple, f := range c.captures {
		for ; f.outer != nil; f = f.outer {
			captured += len(f.names)
			if captured > maxCaptures {
				c.fail(&located{c.blocks[0].literal.TokenPos, fmt.Errorf("the script's steps see more than %d variables in all: split its functions", maxCaptures)})
				return
			}
			for _, name := range f.names {
				tuple.List = append(tuple.List, &syntax.Ident{NamePos: tuple.Lparen, Name: name})
			}
		}
	}
	// Any function's name counts as defined, since a step inherits the variables of the step that called it.
	predeclared := (&run{}).builtins()
	for _, b := range c.blocks {
		for _, n := range b.text.Names {
			if n.Use == prose.Read && !c.bound[n.Name] && !predeclared.Has(n.Name) && !starlark.Universe.Has(n.Name) {
				c.fail(b.locate(step.Unknown(n, slices.Sorted(maps.Keys(c.bound)))))
				return
			}
		}
	}
}
