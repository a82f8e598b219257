package schema

import (
	"maps"
	"slices"

	"github.com/belay/belay/internal/jsonx"
)

const (
	// maxReadings bounds how many subschemas one value is looked up in, since references can multiply them.
	maxReadings = 256
	// maxQuoting bounds how often the same bytes are parsed, as strings within strings.
	maxQuoting = 3
)

// Convert undoes, in place, two habits of models that lose nothing: null for an optional member,
// and a string that holds the JSON of a number, a boolean, an array or an object. It touches only
// a value whose own type the schema rules out, and returns the members of object that it has changed.
func (s *Schema) Convert(object map[string]any) (changed []string) {
	return convertMembers(readingsOf([]*node{s.root}), object, 0)
}

// readings are the subschemas that may apply to a value.
type readings []*node

func readingsOf(nodes []*node) (all readings) {
	for ; len(nodes) > 0 && len(all) < maxReadings; nodes = nodes[1:] {
		if n := nodes[0]; n != nil && !slices.Contains(all, n) {
			all = append(all, n)
			nodes = append(append(append(append(nodes, n.ref), n.allOf...), n.anyOf...), n.oneOf...)
		}
	}
	return all
}

// admits reports whether some of nodes leaves room for a value of the type of v.
func admits(nodes []*node, v any) bool {
	steps := maxReadings
	var open func(n *node) bool
	open = func(n *node) bool {
		steps--
		switch {
		case n == nil || steps < 0 || v == nil && n.nullable:
			return true
		case n.never, n.types != nil && !slices.ContainsFunc(n.types, func(name string) bool { return hasType(v, name) }):
			return false
		}
		for _, e := range n.enums {
			if !slices.ContainsFunc(e.values, func(value any) bool { return typeOf(value) == typeOf(v) }) {
				return false
			}
		}
		return open(n.ref) && !slices.ContainsFunc(n.allOf, func(part *node) bool { return !open(part) }) &&
			(n.anyOf == nil || slices.ContainsFunc(n.anyOf, open)) && (n.oneOf == nil || slices.ContainsFunc(n.oneOf, open))
	}
	return len(nodes) == 0 || slices.ContainsFunc(nodes, open)
}

func typeOf(v any) string {
	for _, name := range []string{"string", "number", "boolean", "array", "object"} {
		if hasType(v, name) {
			return name
		}
	}
	return "null"
}

func convert(nodes []*node, v any, quoting int) (_ any, changed bool) {
	if len(nodes) == 0 {
		return v, false
	}
	if text, ok := v.(string); ok && quoting < maxQuoting && !admits(nodes, v) {
		data := []byte(text)
		if inner, err := Parse(data); err == nil && inner != nil && jsonx.Valid(data) && !jsonx.RepeatsName(data, inner) && admits(nodes, inner) {
			v, changed, quoting = inner, true, quoting+1
		}
	}
	switch parts := v.(type) {
	case map[string]any:
		changed = len(convertMembers(readingsOf(nodes), parts, quoting)) > 0 || changed
	case []any:
		all := readingsOf(nodes)
		for i := range parts {
			var converted bool
			parts[i], converted = convert(all.item(i), parts[i], quoting)
			changed = changed || converted
		}
	}
	return v, changed
}

func convertMembers(all readings, object map[string]any, quoting int) (changed []string) {
	for name, value := range object {
		nodes := all.member(name)
		if value == nil && all.optional(name) && !admits(nodes, nil) {
			delete(object, name)
			changed = append(changed, name)
		} else if value, converted := convert(nodes, value, quoting); converted {
			object[name] = value
			changed = append(changed, name)
		}
	}
	return changed
}

func (all readings) member(name string) (nodes []*node) {
	for _, n := range all {
		if p := n.properties[name]; p != nil {
			nodes = append(nodes, p)
		} else if n.additional != nil && !n.additional.never && n.patternProperties == nil {
			nodes = append(nodes, n.additional)
		}
	}
	return nodes
}

// optional is false for an entry of a map, where null may mean to delete it.
func (all readings) optional(name string) bool {
	return slices.ContainsFunc(all, func(n *node) bool { return n.properties[name] != nil }) &&
		!slices.ContainsFunc(all, func(n *node) bool { return slices.Contains(n.required, name) })
}

func (all readings) item(i int) (nodes []*node) {
	for _, n := range all {
		if i < len(n.prefixItems) {
			nodes = append(nodes, n.prefixItems[i])
		} else if n.items != nil {
			nodes = append(nodes, n.items)
		}
	}
	return nodes
}

// Members returns the names of an object's properties: the required ones, and the others.
func (s *Schema) Members() (required, optional []string) {
	n := s.root
	if n.properties == nil && n.ref != nil {
		n = n.ref
	}
	others := maps.Clone(n.properties)
	for _, name := range n.required {
		delete(others, name)
	}
	return n.required, slices.Sorted(maps.Keys(others))
}
