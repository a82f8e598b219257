package value

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"time"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/belay/belay"
)

// A Bridge converts the values of one step. A struct becomes a dict, and each
// container remembers the Go value that it came from, so that what the step leaves
// alone or cannot see comes back as it was.
type Bridge struct {
	// Secret is the string type whose values are always secret.
	Secret reflect.Type
	Undo   *Undo

	origins map[starlark.Value]origin
}

// An origin is a struct, a map, a slice or an array, and the pointer that led to it.
type origin struct{ value, pointer reflect.Value }

// maxGoDepth allows for linked lists, and stops a slice that holds itself.
const maxGoDepth = 10_000

// FromGo returns a copy of v in which secrets are masked.
func (b *Bridge) FromGo(v reflect.Value) (starlark.Value, error) {
	if b.origins == nil {
		b.origins = map[starlark.Value]origin{}
	}
	c := importer{Bridge: b, shared: map[address]starlark.Value{}}
	converted := c.convert(v, reflect.Value{}, 0)
	return converted, c.err
}

type importer struct {
	*Bridge
	shared map[address]starlark.Value
	err    error
}

type address struct {
	at  uintptr
	typ reflect.Type
}

func (c *importer) convert(v, pointer reflect.Value, depth int) starlark.Value {
	if depth > maxGoDepth {
		c.err = ErrDeep
	}
	k := v.Kind()
	switch {
	case c.err != nil, !v.IsValid(), (k == reflect.Pointer || k == reflect.Interface) && v.IsNil():
		return starlark.None
	case v.Type() == c.Secret:
		return &Secret{Inner: starlark.String(v.String())}
	case scalarOf(v.Type()) != "":
		return c.scalar(v)
	case v.Type() == reflect.TypeFor[belay.Attachment]():
		return Attach(v.Interface().(belay.Attachment))
	case isHandle(v.Type()):
		return &Handle{Go: reflect.ValueOf(v.Interface()), label: v.Type().String()}
	case k == reflect.Interface:
		return c.convert(v.Elem(), pointer, depth+1)
	case k == reflect.Pointer:
		return c.convert(v.Elem(), v, depth+1)
	case k == reflect.Slice || k == reflect.Array:
		items := make([]starlark.Value, v.Len())
		for i := range items {
			items[i] = c.convert(v.Index(i), reflect.Value{}, depth+1)
		}
		list := starlark.NewList(items)
		c.origins[list] = origin{v, pointer}
		return list
	}
	return c.dict(v, pointer, depth)
}

func (c *importer) dict(v, pointer reflect.Value, depth int) starlark.Value {
	var id address
	if v.Kind() == reflect.Map {
		id = address{v.Pointer(), v.Type()}
	} else if pointer.IsValid() && v.NumField() > 0 {
		id = address{pointer.Pointer(), pointer.Type()}
	}
	if known := c.shared[id]; known != nil {
		return known
	}
	dict := new(starlark.Dict)
	c.origins[dict] = origin{v, pointer}
	if id.at != 0 {
		c.shared[id] = dict
	}
	var entries [][2]starlark.Value
	if v.Kind() == reflect.Struct {
		for _, f := range fieldsOf(v.Type()) {
			entries = append(entries, [2]starlark.Value{starlark.String(f.name), c.convert(v.FieldByIndex(f.index), reflect.Value{}, depth+1)})
		}
	} else {
		for key, item := range v.Seq2() {
			entries = append(entries, [2]starlark.Value{c.convert(key, reflect.Value{}, depth+1), c.convert(item, reflect.Value{}, depth+1)})
		}
		// The same map must give the same prompt.
		slices.SortFunc(entries, func(a, b [2]starlark.Value) int { return compareKeys(a[0], b[0]) })
	}
	for _, e := range entries {
		if dict.SetKey(e[0], concealEntry(e[0], e[1])) != nil {
			c.err = fmt.Errorf("the keys of %s cannot be those of a dict: use strings or numbers", v.Type())
		}
	}
	return dict
}

func compareKeys(a, b starlark.Value) int {
	less, err := starlark.Compare(syntax.LT, a, b)
	switch {
	case err != nil:
		return cmp.Compare(a.Type(), b.Type())
	case less:
		return -1
	}
	return 1
}

func (c *importer) scalar(v reflect.Value) starlark.Value {
	switch t := v.Type(); {
	case t == reflect.TypeFor[time.Duration]():
		return starlark.String(time.Duration(v.Int()).String())
	case isText(t):
		p := reflect.New(t)
		p.Elem().Set(v)
		text, err := p.Interface().(encoding.TextMarshaler).MarshalText()
		if err != nil && v.IsZero() { // an enumeration that is yet to be set
			return starlark.String("")
		}
		c.err = cmp.Or(c.err, err)
		return starlark.String(text)
	case v.CanInt():
		return starlark.MakeInt64(v.Int())
	case v.CanUint():
		return starlark.MakeUint64(v.Uint())
	case v.CanFloat():
		return starlark.Float(v.Float())
	case v.Kind() == reflect.Bool:
		return starlark.Bool(v.Bool())
	case v.Kind() == reflect.String:
		return starlark.String(v.String())
	}
	return starlark.Bytes(v.Bytes())
}
