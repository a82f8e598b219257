// Package value is what natural steps do with Starlark values: weigh, mask,
// preview, restore, store, coerce, and convert to and from Go.
package value

import (
	"iter"

	"go.starlark.net/starlark"
	"go.starlark.net/starlarkstruct"
)

// IsContainer reports whether v is a list, a dict or a set: a value that can
// change, and that has an identity to serve as a map's key.
func IsContainer(v starlark.Value) bool {
	switch v.(type) {
	case *starlark.List, *starlark.Dict, *starlark.Set:
		return true
	}
	return false
}

// IsCompound reports whether v has [Parts].
func IsCompound(v starlark.Value) bool {
	switch v.(type) {
	case *starlark.List, *starlark.Dict, *starlark.Set, starlark.Tuple, *starlarkstruct.Struct:
		return true
	}
	return false
}

// Parts yields the keys and values of a dict or a struct, and with a nil key the
// items of a list, a tuple or a set. Of other values it yields nothing.
func Parts(v starlark.Value) iter.Seq2[starlark.Value, starlark.Value] {
	return func(yield func(key, item starlark.Value) bool) {
		switch v := v.(type) {
		case *starlark.List:
			for i := 0; i < v.Len() && yield(nil, v.Index(i)); i++ {
			}
		case starlark.Tuple:
			for i := 0; i < len(v) && yield(nil, v[i]); i++ {
			}
		case *starlark.Set:
			v.Elements()(func(item starlark.Value) bool { return yield(nil, item) })
		case *starlark.Dict:
			v.Entries()(yield)
		case *starlarkstruct.Struct:
			for _, name := range v.AttrNames() {
				if item, _ := v.Attr(name); !yield(starlark.String(name), item) {
					return
				}
			}
		}
	}
}

// Field returns an entry of a dict or a struct, or nil.
func Field(v starlark.Value, name string) (field starlark.Value) {
	switch v := v.(type) {
	case *starlark.Dict:
		if item, found, _ := v.Get(starlark.String(name)); found {
			return item
		}
	case *starlarkstruct.Struct:
		field, _ = v.Attr(name)
	}
	return field
}

// Containers calls visit once for each container in v, and looks inside those for
// which it returns true.
func Containers(v starlark.Value, visit func(starlark.Value) bool) { walkContainers(v, false, visit) }

// ReachableContainers is [Containers] that also follows functions to the values they can use.
func ReachableContainers(v starlark.Value, visit func(starlark.Value) bool) {
	walkContainers(v, true, visit)
}

func walkContainers(root starlark.Value, throughCode bool, visit func(starlark.Value) bool) {
	seen := map[any]bool{}
	first := func(id any) bool {
		was := seen[id]
		seen[id] = true
		return !was
	}
	var todo []starlark.Value
	push := func(v starlark.Value) {
		if _, callable := v.(starlark.Callable); IsCompound(v) || callable && throughCode {
			todo = append(todo, v)
		}
	}
	push(root)
	for len(todo) > 0 {
		v := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		switch v := v.(type) {
		case *starlark.Builtin:
			push(v.Receiver())
		case *starlark.Function:
			if first(v) {
				captured(v, first(v.Module()), push)
			}
		default:
			if IsContainer(v) && (!first(v) || !visit(v)) {
				continue
			}
			for key, item := range Parts(v) {
				push(key)
				push(item)
			}
		}
	}
}

func captured(fn *starlark.Function, withGlobals bool, f func(starlark.Value)) {
	for i := range fn.NumFreeVars() {
		_, v := fn.FreeVar(i)
		f(v)
	}
	for i := range fn.NumParams() {
		f(fn.ParamDefault(i))
	}
	if withGlobals {
		for _, v := range fn.Globals() {
			f(v)
		}
	}
}
