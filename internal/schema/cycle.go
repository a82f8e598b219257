package schema

import (
	"encoding/json"
	"errors"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// maxApplied bounds how many subschemas can apply to one value.
const maxApplied = 100_000

var errEndless = errors.New("its references lead in a circle, or multiply without end, at one place in a value")

// A node is an object of a schema document.
type node struct {
	members  map[string]any
	resource *node // the nearest that has an $id
	applied  int   // once counted; negative while that is under way
}

type document struct {
	nodes map[string]*node // by JSON pointer
	at    map[*node]string
	named map[string][]*node // by "#anchor", or by the last part of an $id
}

// checkCycles refuses a schema such as {"$ref": "#"}, with which the validator would
// overflow its stack and crash the process. A reference that first goes into a property or
// an item is fine, because values are finite.
func checkCycles(data []byte) error {
	var root any
	if !strings.Contains(string(data), `"$`) && !strings.Contains(string(data), `\u`) || json.Unmarshal(data, &root) != nil {
		return nil
	}
	d := &document{nodes: map[string]*node{}, at: map[*node]string{}, named: map[string][]*node{}}
	d.index("", root, nil)
	for _, n := range d.nodes {
		if d.count(n) > maxApplied {
			return errEndless
		}
	}
	return nil
}

func (d *document) index(pointer string, value any, resource *node) {
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			d.index(pointer+"/"+strconv.Itoa(i), item, resource)
		}
	case map[string]any:
		n := &node{members: value, resource: resource}
		d.nodes[pointer], d.at[n] = n, pointer
		id, _ := value["$id"].(string)
		base, fragment, _ := strings.Cut(id, "#")
		if resource == nil || base != "" {
			n.resource = n
			d.named[path.Base(base)] = append(d.named[path.Base(base)], n)
		}
		for _, anchor := range []any{fragment, value["$anchor"], value["$dynamicAnchor"]} {
			if name, _ := anchor.(string); name != "" {
				d.named["#"+name] = append(d.named["#"+name], n)
			}
		}
		for name, member := range value {
			d.index(pointer+"/"+escape(name), member, n.resource)
		}
	}
}

func escape(name string) string {
	return strings.ReplaceAll(strings.ReplaceAll(name, "~", "~0"), "/", "~1")
}

// count returns how many schemas apply wherever n does, or more than the limit.
func (d *document) count(n *node) int {
	switch {
	case n == nil:
		return 0
	case n.applied < 0:
		return maxApplied + 1
	case n.applied > 0:
		return n.applied
	}
	n.applied = -1
	total := 1
	for _, next := range d.inPlace(n) {
		total = min(total+d.count(next), maxApplied+1)
	}
	n.applied = total
	return total
}

// inPlace returns the schemas that n applies to the very same value.
func (d *document) inPlace(n *node) (next []*node) {
	for keyword, member := range n.members {
		at := d.at[n] + "/" + keyword
		switch keyword {
		case "not", "if", "then", "else":
			next = append(next, d.nodes[at])
		case "allOf", "anyOf", "oneOf":
			items, _ := member.([]any)
			for i := range items {
				next = append(next, d.nodes[at+"/"+strconv.Itoa(i)])
			}
		case "dependentSchemas", "dependencies":
			members, _ := member.(map[string]any)
			for name := range members {
				next = append(next, d.nodes[at+"/"+escape(name)])
			}
		case "$ref", "$dynamicRef":
			if ref, ok := member.(string); ok {
				next = append(next, d.targets(n, ref)...)
			}
		}
	}
	return next
}

// targets returns every node that ref could mean. Too many is safe, while one too few
// could hide a cycle.
func (d *document) targets(from *node, ref string) (targets []*node) {
	if plain, err := url.PathUnescape(ref); err == nil {
		ref = plain
	}
	base, fragment, _ := strings.Cut(ref, "#")
	if fragment != "" && fragment[0] != '/' {
		return d.named["#"+fragment]
	}
	resources := d.named[path.Base(base)]
	if base == "" || resources == nil {
		resources = []*node{from.resource}
	}
	for _, r := range resources {
		targets = append(targets, d.nodes[d.at[r]+fragment])
	}
	return targets
}
