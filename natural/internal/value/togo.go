package value

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"time"

	"go.starlark.net/starlark"
)

// ToGo coerces v to a Go type. It writes to nothing that exists: the result shares
// the parts that are unchanged since [Bridge.FromGo], and has new ones for the rest.
// The caller has weighed v.
func (b *Bridge) ToGo(v starlark.Value, t reflect.Type) (reflect.Value, error) {
	dst := reflect.New(t).Elem()
	return dst, exporter{b, true}.set(dst, v, 0)
}

// CopyToGo is [Bridge.ToGo] that shares nothing that a step can see, so that
// whoever gets the result cannot change the caller's variables through it.
func (b *Bridge) CopyToGo(v starlark.Value, t reflect.Type) (reflect.Value, error) {
	dst := reflect.New(t).Elem()
	return dst, exporter{b, false}.set(dst, v, 0)
}

type exporter struct {
	*Bridge
	share bool
}

var errSecret = errors.New("a secret can only go where a secret is kept")

// set gives dst the value v. dst holds what was there before, if anything was.
func (e exporter) set(dst reflect.Value, v starlark.Value, depth int) error {
	t := dst.Type()
	var from origin
	if IsContainer(v) {
		from = e.origins[v]
	}
	if depth > 2*MaxDepth {
		return ErrDeep
	}
	if e.reuse(dst, v, from) {
		return nil
	}
	switch v := v.(type) {
	case *Secret:
		switch {
		case t == e.Secret && v.Inner.Type() == "string": // the error for a wrong type would quote the secret
			return setScalar(dst, v.Inner)
		case t.Kind() == reflect.Interface && e.Secret.AssignableTo(t):
			return e.setAs(dst, e.Secret, v, depth)
		case t.Kind() != reflect.Pointer:
			return errSecret
		}
	case *Handle:
		if !v.Go.IsValid() {
			return fmt.Errorf("%s came from a function before the step was resumed, and the log does not keep such values", v)
		} else if v.Go.Type().AssignableTo(t) {
			dst.Set(v.Go)
			return nil
		}
	}
	switch k := t.Kind(); {
	case v == starlark.None && (k == reflect.Pointer || k == reflect.Interface):
		dst.SetZero()
		return nil
	case scalarOf(t) != "":
		return setScalar(dst, v)
	case isHandle(t):
	case k == reflect.Interface:
		if concrete := e.concrete(v, from); concrete != nil && concrete.AssignableTo(t) {
			return e.setAs(dst, concrete, v, depth)
		}
	case k == reflect.Pointer:
		p := reflect.New(t.Elem())
		dst.Set(p)
		return e.set(p.Elem(), v, depth+1)
	case k == reflect.Slice || k == reflect.Array:
		if items, ok := itemsOf(v); ok {
			return e.setItems(dst, items, from.value, depth)
		}
	case v.Type() != "dict":
	case k == reflect.Map:
		return e.setMap(dst, v, from.value, depth)
	case k == reflect.Struct:
		return e.setStruct(dst, v, from.value, depth)
	}
	return misfit(v, e.Type(t))
}

// reuse keeps a Go value that v still stands for. A round trip would lose a
// pointer's identity, a time's zone, or the width of a number in an interface.
func (e exporter) reuse(dst reflect.Value, v starlark.Value, from origin) bool {
	if !IsCompound(v) {
		old := dst
		for (old.Kind() == reflect.Interface || e.share && old.Kind() == reflect.Pointer) && !old.IsNil() {
			old = old.Elem()
		}
		if old.IsZero() || old.Type() == e.Secret || scalarOf(old.Type()) == "" || !e.share && old.Kind() == reflect.Slice {
			return false
		}
		return identical(new(importer).scalar(old), v)
	}
	for _, old := range []reflect.Value{from.value, from.pointer} {
		if e.share && old.IsValid() && old.Type() == dst.Type() && !e.Undo.Touched(v) {
			dst.Set(old)
			return true
		}
	}
	return false
}

// concrete chooses the type that v has inside an interface.
func (e exporter) concrete(v starlark.Value, from origin) reflect.Type {
	if from.pointer.IsValid() && from.value.Kind() == reflect.Struct {
		return from.pointer.Type()
	} else if from.value.IsValid() {
		return from.value.Type()
	}
	switch v.(type) {
	case starlark.Bool:
		return reflect.TypeFor[bool]()
	case starlark.Int:
		return reflect.TypeFor[int]()
	case starlark.Float:
		return reflect.TypeFor[float64]()
	case starlark.String:
		return reflect.TypeFor[string]()
	case starlark.Bytes:
		return reflect.TypeFor[[]byte]()
	case *starlark.Dict:
		return reflect.TypeFor[map[string]any]()
	case starlark.Iterable:
		return reflect.TypeFor[[]any]()
	}
	return nil
}

func (e exporter) setAs(dst reflect.Value, t reflect.Type, v starlark.Value, depth int) error {
	inner := reflect.New(t).Elem()
	err := e.set(inner, v, depth+1)
	dst.Set(inner)
	return err
}

func (e exporter) setItems(dst reflect.Value, items []starlark.Value, old reflect.Value, depth int) error {
	if dst.Kind() == reflect.Slice {
		dst.Set(reflect.MakeSlice(dst.Type(), len(items), len(items)))
	} else if dst.Len() != len(items) {
		return fmt.Errorf("want %d items, got %d", dst.Len(), len(items))
	}
	if old.IsValid() && old.Type() == dst.Type() {
		for i := range min(old.Len(), len(items)) {
			dst.Index(i).Set(old.Index(i))
		}
	}
	for i, item := range items {
		if err := e.set(dst.Index(i), item, depth+1); err != nil {
			return fmt.Errorf("[%d]: %w", i, err)
		}
	}
	return nil
}

// setEntry is set for the entry of a dict, where a secret can go back under the
// name that made it one.
func (e exporter) setEntry(dst reflect.Value, key, item starlark.Value, depth int) error {
	if s, ok := item.(*Secret); ok && s.byName && hides(key, s.Inner) {
		if e.set(dst, s.Inner, depth+1) != nil { // that error may quote the secret
			return fmt.Errorf("[%s]: the secret is of another type", Brief(key))
		}
	} else if err := e.set(dst, item, depth+1); err != nil {
		return fmt.Errorf("[%s]: %w", Brief(key), err)
	}
	return nil
}

func (e exporter) setMap(dst reflect.Value, v starlark.Value, old reflect.Value, depth int) error {
	t := dst.Type()
	dst.Set(reflect.MakeMapWithSize(t, starlark.Len(v)))
	for key, item := range Parts(v) {
		k, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
		if want := scalarOf(t.Key()); starlark.Len(v) > maxNewKeys && want != "" && key.Type() != string(want) {
			return fmt.Errorf("a key: %w", misfit(key, want))
		}
		if err := e.set(k, key, depth+1); err != nil {
			return fmt.Errorf("a key: %w", err)
		} else if !k.Comparable() || dst.MapIndex(k).IsValid() {
			return fmt.Errorf("%s cannot be a key, or is the same as another", Brief(key))
		}
		if old.IsValid() && old.Type() == t && old.MapIndex(k).IsValid() {
			elem.Set(old.MapIndex(k))
		}
		if err := e.setEntry(elem, key, item, depth); err != nil {
			return err
		}
		dst.SetMapIndex(k, elem)
	}
	return nil
}

func (e exporter) setStruct(dst reflect.Value, v starlark.Value, old reflect.Value, depth int) error {
	dst.SetZero()
	if old.IsValid() && old.Type() == dst.Type() {
		dst.Set(old) // for the fields that a step cannot see
	}
	given := map[string]bool{}
	for key, item := range Parts(v) {
		name, _ := starlark.AsString(key)
		f, err := fieldNamed(dst.Type(), name)
		if err != nil {
			return err
		}
		if given[f.name] {
			return fmt.Errorf("the field %s is given twice", f.name)
		}
		given[f.name] = true
		if err := e.setEntry(dst.FieldByIndex(f.index), key, item, depth); err != nil {
			return err
		}
	}
	for _, f := range fieldsOf(dst.Type()) {
		if given[f.name] {
			continue
		}
		if !f.optional {
			return fmt.Errorf("the field %q is missing: want %s", f.name, describe(dst.Type(), 1))
		}
		dst.FieldByIndex(f.index).SetZero()
	}
	return nil
}

func setScalar(dst reflect.Value, given starlark.Value) error {
	t := dst.Type()
	v, err := scalarOf(t).Coerce(given)
	if err != nil {
		return err
	}
	switch v := v.(type) {
	case starlark.String:
		return setText(dst, string(v))
	case starlark.Bytes:
		dst.SetBytes([]byte(v))
	case starlark.Bool:
		dst.SetBool(bool(v))
	case starlark.Float:
		if dst.OverflowFloat(float64(v)) {
			return fmt.Errorf("%s does not fit a %s", v, t.Kind())
		}
		dst.SetFloat(float64(v))
	case starlark.Int:
		if i, ok := v.Int64(); ok && dst.CanInt() && !dst.OverflowInt(i) {
			dst.SetInt(i)
		} else if u, ok := v.Uint64(); ok && dst.CanUint() && !dst.OverflowUint(u) {
			dst.SetUint(u)
		} else {
			return fmt.Errorf("%s is outside the range of %s", Brief(v), t.Kind())
		}
	}
	return nil
}

func setText(dst reflect.Value, text string) error {
	switch t := dst.Type(); {
	case t == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(text)
		dst.SetInt(int64(d))
		return err
	case isText(t):
		p := reflect.New(t)
		err := p.Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(text))
		dst.Set(p.Elem())
		return err
	}
	dst.SetString(text)
	return nil
}
