package value

import (
	"errors"
	"math"

	"go.starlark.net/starlark"
)

// An Undo takes back changes to containers. A step works on its caller's own
// values, so that sharing between them, and functions that use them, behave as in
// any other code; a container is copied only when it may be about to change.
//
// Changes are pending until they are kept or dropped, which makes each call of a
// step atomic as well as the step.
type Undo struct {
	// Outer is the Undo of the enclosing step, which must be able to take back
	// what this one commits.
	Outer *Undo

	pending, kept map[starlark.Value][]starlark.Value
	order         []starlark.Value // of pending, so that errors are the same each time
}

// Save notes the contents of a container, before a change.
func (u *Undo) Save(c starlark.Value) {
	if u.Outer != nil {
		u.Outer.Save(c)
	}
	if u.pending == nil {
		u.pending = map[starlark.Value][]starlark.Value{}
	}
	if _, saved := u.pending[c]; !saved {
		u.pending[c], u.order = mapParts(c, nil), append(u.order, c)
	}
}

// Pending returns the containers that have pending changes.
func (u *Undo) Pending() (changed []starlark.Value) {
	for _, c := range u.order {
		if !holds(c, u.pending[c]) {
			changed = append(changed, c)
		}
	}
	return changed
}

// Keep accepts the pending changes.
func (u *Undo) Keep() {
	if u.kept == nil {
		u.kept = map[starlark.Value][]starlark.Value{}
	}
	for _, c := range u.Pending() {
		if _, saved := u.kept[c]; !saved {
			u.kept[c] = u.pending[c]
		}
	}
	u.pending, u.order = nil, nil
}

// Drop takes back the pending changes.
func (u *Undo) Drop() error {
	defer func() { u.pending, u.order = nil, nil }()
	return restore(u.pending)
}

// Rollback takes back all changes.
func (u *Undo) Rollback() error {
	defer clear(u.kept)
	return errors.Join(u.Drop(), restore(u.kept))
}

func restore(saved map[starlark.Value][]starlark.Value) (err error) {
	for c, parts := range saved {
		if !holds(c, parts) {
			err = errors.Join(err, fill(c, parts))
		}
	}
	return err
}

// Touched reports whether any container in v may have changed.
func (u *Undo) Touched(v starlark.Value) (touched bool) {
	if len(u.pending)+len(u.kept) == 0 {
		return false
	}
	Containers(v, func(c starlark.Value) bool {
		_, pending := u.pending[c]
		_, kept := u.kept[c]
		touched = touched || pending || kept
		return !touched
	})
	return touched
}

// mapParts lists v's items, each after its key if it has one, and through f if
// that is set.
func mapParts(v starlark.Value, f func(key, item starlark.Value) starlark.Value) []starlark.Value {
	parts := make([]starlark.Value, 0, max(0, starlark.Len(v)))
	for key, item := range Parts(v) {
		if key != nil {
			parts = append(parts, key)
		}
		if f != nil {
			item = f(key, item)
		}
		parts = append(parts, item)
	}
	return parts
}

// fill replaces a container's contents with a list from mapParts.
func fill(c starlark.Value, parts []starlark.Value) (err error) {
	switch c := c.(type) {
	case *starlark.List:
		for err = c.Clear(); err == nil && len(parts) > 0; parts = parts[1:] {
			err = c.Append(parts[0])
		}
	case *starlark.Set:
		for err = c.Clear(); err == nil && len(parts) > 0; parts = parts[1:] {
			err = c.Insert(parts[0])
		}
	case *starlark.Dict:
		for err = c.Clear(); err == nil && len(parts) > 1; parts = parts[2:] {
			err = c.SetKey(parts[0], parts[1])
		}
	}
	return err
}

// holds reports whether v's contents are those of a list from mapParts.
func holds(v starlark.Value, parts []starlark.Value) bool {
	next := func(v starlark.Value) bool {
		if len(parts) == 0 || !identical(v, parts[0]) {
			return false
		}
		parts = parts[1:]
		return true
	}
	for key, item := range Parts(v) {
		if key != nil && !next(key) || !next(item) {
			return false
		}
	}
	return len(parts) == 0
}

// identical is stricter than equal: 1 is not 1.0, and a list is only itself.
func identical(a, b starlark.Value) bool {
	switch a := a.(type) {
	case starlark.Tuple:
		b, ok := b.(starlark.Tuple)
		return ok && len(a) == len(b) && (len(a) == 0 || &a[0] == &b[0])
	case starlark.Float:
		b, ok := b.(starlark.Float)
		return ok && math.Float64bits(float64(a)) == math.Float64bits(float64(b))
	case starlark.Int:
		b, ok := b.(starlark.Int)
		if ok {
			ok, _ = starlark.Equal(a, b)
		}
		return ok
	}
	return a == b
}
