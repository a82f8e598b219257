package value

import (
	"context"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
)

// A field is a struct's field under the name that encoding/json gives it.
type field struct {
	name  string
	index []int
	typ   reflect.Type
	// optional is set by omitempty and omitzero, as in a tool's arguments.
	optional bool
	doc      string
}

var fieldCache sync.Map

func fieldsOf(t reflect.Type) []field {
	if known, ok := fieldCache.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	var closed [][]int // embedded fields whose own fields are not promoted
	for _, f := range reflect.VisibleFields(t) {
		if slices.ContainsFunc(closed, func(c []int) bool { return len(c) < len(f.Index) && slices.Equal(c, f.Index[:len(c)]) }) {
			continue
		}
		tag := f.Tag.Get("json")
		name, options, _ := strings.Cut(tag, ",")
		// An embedded pointer stays a field, so that nothing is written through it.
		if f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct && !isText(f.Type) {
			continue
		}
		closed = append(closed, f.Index)
		if tag == "-" || !f.IsExported() {
			continue
		}
		if name == "" {
			name = f.Name
		}
		optional := strings.Contains(options, "omit") || f.Type.Kind() == reflect.Pointer || isHandle(f.Type)
		fields = append(fields, field{name, f.Index, f.Type, optional, f.Tag.Get("jsonschema")})
	}
	fieldCache.Store(t, fields)
	return fields
}

// fieldNamed prefers the exact name, like encoding/json, and else ignores case.
func fieldNamed(t reflect.Type, name string) (field, error) {
	fields := fieldsOf(t)
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, name) })
	}
	if i < 0 {
		return field{}, fmt.Errorf("there is no field %s in %s", Brief(starlark.String(name)), describe(t, 1))
	}
	return fields[i], nil
}

// Fields calls f for each field of a struct that a step would see as a dict, and
// reports whether v is one.
func Fields(v reflect.Value, f func(name string, v reflect.Value)) bool {
	v = reflect.Indirect(v)
	if v.Kind() != reflect.Struct || isText(v.Type()) || isHandle(v.Type()) {
		return false
	}
	for _, field := range fieldsOf(v.Type()) {
		f(field.name, v.FieldByIndex(field.index))
	}
	return true
}

// isText reports whether a type reads and writes itself as text, as time.Time does.
func isText(t reflect.Type) bool {
	if t.PkgPath() == "" || t.Kind() == reflect.Interface {
		return false
	}
	p := reflect.PointerTo(t)
	return t == reflect.TypeFor[time.Duration]() ||
		p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// isHandle reports whether a step can only pass values of a type on.
func isHandle(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer:
		return t.Elem().Kind() == reflect.Struct && t.Elem() != reflect.TypeFor[belay.Attachment]() && isHandle(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[belay.Attachment]() {
			return true
		}
		for f := range t.Fields() {
			if f.IsExported() || f.Anonymous && f.Type.Kind() == reflect.Struct && !isHandle(f.Type) {
				return false
			}
		}
		return t.NumField() > 0 && !isText(t)
	case reflect.Func, reflect.Chan, reflect.UnsafePointer, reflect.Complex64, reflect.Complex128, reflect.Uintptr:
		return true
	}
	return false
}

// scalarOf returns the Starlark type of a Go type that has no parts, or else "".
func scalarOf(t reflect.Type) named {
	switch k := t.Kind(); {
	case k == reflect.String || isText(t):
		return "string"
	case k == reflect.Bool:
		return "bool"
	case reflect.Int <= k && k <= reflect.Uint64:
		return "int"
	case k == reflect.Float32 || k == reflect.Float64:
		return "float"
	case k == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return "bytes"
	}
	return ""
}

// describe names a Go type in Starlark's terms, with depth levels of fields.
func describe(t reflect.Type, depth int) string {
	switch k := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return "string (RFC 3339 time)"
	case t == reflect.TypeFor[time.Duration]():
		return "string (duration, as in 1h30m)"
	case scalarOf(t) != "":
		return string(scalarOf(t))
	case k == reflect.Interface && t.NumMethod() == 0:
		return "any"
	case isHandle(t) || k == reflect.Interface || depth <= 0 && t.Name() != "":
		return t.String()
	case t.Name() != "" || k == reflect.Struct: // only these can be recursive
		depth--
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describe(t.Elem(), depth) + " or None"
	case reflect.Map:
		return "dict[" + describe(t.Key(), depth) + ", " + describe(t.Elem(), depth) + "]"
	case reflect.Struct:
		var parts []string
		for _, f := range fieldsOf(t) {
			part := fmt.Sprintf("%q: %s", f.name, describe(f.typ, depth))
			if f.optional {
				part += " (optional)"
			}
			if f.doc != "" {
				part += " (" + f.doc + ")"
			}
			parts = append(parts, part)
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "list[" + describe(t.Elem(), depth) + "]"
}

const describeDepth = 3

// Shape splits a function's type into what a step passes and what it gets: all
// but a leading context and a trailing error.
func Shape(t reflect.Type) (in, out []reflect.Type) {
	in, out = slices.Collect(t.Ins()), slices.Collect(t.Outs())
	if len(in) > 0 && in[0] == reflect.TypeFor[context.Context]() {
		in = in[1:]
	}
	if n := len(out) - 1; n >= 0 && out[n] == reflect.TypeFor[error]() {
		out = out[:n]
	}
	return in, out
}

func describeFunc(t reflect.Type) string {
	list := func(types []reflect.Type, variadic bool) string {
		names := make([]string, len(types))
		for i, t := range types {
			names[i] = describe(t, describeDepth)
			if variadic && i == len(types)-1 {
				names[i] = "*" + describe(t.Elem(), describeDepth)
			}
		}
		return strings.Join(names, ", ")
	}
	in, out := Shape(t)
	signature := "(" + list(in, t.IsVariadic()) + ")"
	if len(out) > 0 {
		signature += " -> " + list(out, false)
	}
	return signature
}

// goType is a Go type as a [Type].
type goType struct {
	b *Bridge
	t reflect.Type
}

// Type returns the [Type] of the values that fit a Go type.
func (b *Bridge) Type(t reflect.Type) Type { return goType{b, t} }

func (g goType) String() string { return describe(g.t, describeDepth) }

func (g goType) Coerce(v starlark.Value) (starlark.Value, error) {
	converted, err := g.b.ToGo(v, g.t)
	if err != nil {
		return nil, err
	}
	return g.b.FromGo(converted)
}

func (g goType) Field(name string) (Type, error) {
	t := g.t
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t.Kind() {
	case reflect.Map:
		return goType{g.b, t.Elem()}, nil
	case reflect.Struct:
		f, err := fieldNamed(t, name)
		if err == nil && f.name != name {
			err = fmt.Errorf("the field is spelled %s", f.name)
		}
		return goType{g.b, f.typ}, err
	}
	return nil, nil
}
