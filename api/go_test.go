package api_test

import (
	"fmt"
	"go/types"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/pinned"
)

func TestGoExportsArePinned(t *testing.T) {
	c := packages(t)
	var lines []string
	for _, path := range c.public {
		pkg, err := c.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if o := pkg.Scope().Lookup(name); o.Exported() {
				for _, line := range describe(o) {
					lines = append(lines, strings.TrimPrefix(path, "github.com/belay/")+": "+line)
				}
			}
		}
	}
	for _, line := range lines {
		if strings.Contains(line, "/internal/") {
			t.Errorf("users cannot name a type of %s", line)
		}
	}
	pinned.Check(t, "go.txt", lines)
}

// describe returns a line for each thing about an export that a program can rely on.
func describe(o types.Object) []string {
	spell := func(t types.Type) string {
		if sig, ok := t.(*types.Signature); ok && sig.TypeParams() == nil { // whose names for parameters are free to change
			t = types.NewSignatureType(nil, nil, nil, unnamed(sig.Params()), unnamed(sig.Results()), sig.Variadic())
		}
		return types.TypeString(t, func(p *types.Package) string {
			if strings.Contains(p.Path(), "/internal/") {
				return p.Path()
			} else if p == o.Pkg() {
				return ""
			}
			return p.Name()
		})
	}
	switch o := o.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", o.Name(), spell(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{"var " + o.Name() + " " + spell(o.Type())}
	case *types.Func:
		return []string{"func " + o.Name() + strings.TrimPrefix(spell(o.Type()), "func")}
	}

	head := "type " + o.Name() + " "
	var lines []string
	switch t := o.Type().Underlying().(type) {
	case *types.Interface: // on one line, since a new method breaks every implementation
		for m := range t.Methods() {
			lines = append(lines, m.Name()+strings.TrimPrefix(spell(m.Type()), "func"))
		}
		return []string{head + "interface { " + strings.Join(lines, "; ") + " }"}
	case *types.Struct:
		lines = append(lines, head+"struct")
		for i := range t.NumFields() {
			if f := t.Field(i); f.Exported() {
				name := f.Name()
				if f.Embedded() {
					name = "embeds"
				}
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("%sfield %s %s %s", head, name, spell(f.Type()), jsonTag(t.Tag(i)))))
			}
		}
	default:
		lines = append(lines, head+spell(t))
	}
	byValue := types.NewMethodSet(o.Type())
	for m := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if f := m.Obj(); f.Exported() {
			kind := "method "
			if byValue.Lookup(f.Pkg(), f.Name()) == nil {
				kind = "method *"
			}
			lines = append(lines, head+kind+f.Name()+strings.TrimPrefix(spell(f.Type()), "func"))
		}
	}
	return lines
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(0, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}

// jsonTag leaves out a description for a model, which may be reworded.
func jsonTag(tag string) string {
	tag, _, _ = strings.Cut(tag, "jsonschema:")
	return tag
}
