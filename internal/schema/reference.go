package schema

import (
	"net/url"
	"slices"
	"strings"
)

// A resource is a document, or a part of one that has an $id.
type resource struct {
	uri     *url.URL
	top     *place
	anchors map[string]anchor
}

type anchor struct {
	node    *node
	dynamic bool
}

// locate resolves the URI at p, and splits off its fragment.
func (c *compiler) locate(p *place, in *resource) (uri *url.URL, fragment string) {
	uri, err := url.Parse(c.text(p))
	if err != nil {
		c.fail(p, "must be a URI, not %s", show(p.value))
		return in.uri, ""
	}
	fragment = uri.Fragment
	uri = in.uri.ResolveReference(uri)
	uri.Fragment, uri.RawFragment = "", ""
	return uri, fragment
}

// identify records the names by which references can find n.
func (c *compiler) identify(n *node) {
	name := func(name string, dynamic bool) {
		if name == "" {
			return
		}
		if n.resource.anchors == nil {
			n.resource.anchors = map[string]anchor{}
		}
		n.resource.anchors[name] = anchor{n, dynamic}
	}
	id := n.place.keyword("$id")
	if id != nil && (!c.draft7 || n.place.keyword("$ref") == nil || n.place.parent == nil) {
		uri, fragment := c.locate(id, n.resource)
		if len(uri.String()) > maxURISize {
			c.fail(id, "makes a URI of more than %d bytes", maxURISize)
		} else if uri.String() != n.resource.uri.String() {
			n.resource = &resource{uri: uri, top: n.place}
			c.resources[uri.String()] = n.resource
		}
		name(fragment, false)
	}
	name(c.text(n.place.keyword("$anchor")), false)
	name(c.text(n.place.keyword("$dynamicAnchor")), true)
}

// maxURISize bounds the work for each reference, which is resolved against such a URI.
const maxURISize = 2048

func (c *compiler) resolveReferences() {
	// The list grows when a reference leads where no keyword does.
	for i := 0; i < len(c.nodes) && c.err == nil; i++ {
		n := c.nodes[i]
		if ref := n.place.keyword("$ref"); ref != nil {
			target, _ := c.resolve(ref, n.resource)
			n.ref, n.onlyRef = target.node, c.draft7
		}
		if ref := n.place.keyword("$dynamicRef"); ref != nil {
			target, name := c.resolve(ref, n.resource)
			n.dynamicRef = target.node
			if target.dynamic {
				n.dynamicAnchor = name
			}
		}
	}
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

func (c *compiler) resolve(ref *place, from *resource) (target anchor, fragment string) {
	uri, fragment := c.locate(ref, from)
	in := c.resources[uri.String()]
	switch {
	case in == nil:
		c.fail(ref, "leads to another document, %s, and none is fetched: copy that schema into $defs", show(ref.value))
	case fragment != "" && fragment[0] != '/':
		target = in.anchors[fragment]
	default:
		p := in.top
		for _, name := range strings.Split(fragment, "/")[1:] {
			if p != nil {
				p = p.child(unescapePointer.Replace(name))
			}
		}
		target.node = c.schema(p, in)
	}
	if target.node == nil {
		c.fail(ref, "leads nowhere: the schema has no %s", show(ref.value))
	}
	return target, fragment
}

// maxApplied bounds how many subschemas can apply to one value.
const maxApplied = 100_000

// refuseCycles refuses a schema such as {"$ref": "#"}, against which no check could end. A
// reference that first goes into a property or an item is fine, because values are finite.
func (c *compiler) refuseCycles() {
	applied := map[*node]int{nil: 0}
	var count func(n *node) int
	count = func(n *node) int {
		if total, ok := applied[n]; ok {
			return total
		}
		applied[n] = maxApplied + 1 // for a circle to find
		total := 1
		for _, next := range n.inPlace() {
			total = min(total+count(next), maxApplied+1)
		}
		applied[n] = total
		return total
	}
	for _, n := range c.nodes {
		if count(n) > maxApplied {
			c.fail(n.place, "has references that lead in a circle, or multiply without end, at one place in a value")
		}
	}
}

// inPlace returns the schemas that n applies to the very same value.
func (n *node) inPlace() []*node {
	next := slices.Concat(n.allOf, n.anyOf, n.oneOf, []*node{n.ref, n.dynamicRef, n.not, n.condition, n.then, n.otherwise})
	for _, d := range n.dependents {
		next = append(next, d.schema)
	}
	return next
}
