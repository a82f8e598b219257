package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

// A node is a schema or a subschema.
type node struct {
	place    *place
	resource *resource

	never    bool // the schema false
	nullable bool // OpenAPI's way to add null
	types    []string
	enums    []*enum // of const and enum

	bounds     []bound
	multipleOf *limit

	length  span
	pattern *pattern

	itemCount, containsCount          span
	unique                            bool
	prefixItems                       []*node
	items, contains, unevaluatedItems *node

	propertyCount                                    span
	required                                         []string
	properties                                       map[string]*node
	patternProperties                                []patternProperty
	additional, propertyNames, unevaluatedProperties *node
	dependents                                       []dependent

	ref, dynamicRef                 *node
	onlyRef                         bool   // before draft 2019-09, $ref hides its neighbours
	dynamicAnchor                   string // that may replace dynamicRef
	allOf, anyOf, oneOf             []*node
	not, condition, then, otherwise *node
}

type enum struct {
	values []any
	keys   map[string]bool // the canonical form of each
}

type limit struct {
	decimal
	text json.Number
}

// A bound refuses a number that compares with its limit as side does.
type bound struct {
	limit
	side      int
	exclusive bool
}

// A span is a range of counts, with both of its ends.
type span struct{ min, max int }

type patternProperty struct {
	name   *pattern
	schema *node
}

// A dependent applies to an object that has the property name.
type dependent struct {
	name   string
	schema *node
}

// A place is a value in a schema's document.
type place struct {
	value    any
	parent   *place
	name     string
	children map[string]*place
	node     *node // once it has been read as a schema
}

// child returns a member or an item, or nil if there is none.
func (p *place) child(name string) *place {
	if known := p.children[name]; known != nil {
		return known
	}
	members, _ := p.value.(map[string]any)
	value, ok := members[name]
	if items, isList := p.value.([]any); isList {
		if i, err := strconv.Atoi(name); err == nil && 0 <= i && i < len(items) {
			value, ok = items[i], true
		}
	}
	if !ok {
		return nil
	}
	if p.children == nil {
		p.children = map[string]*place{}
	}
	p.children[name] = &place{value: value, parent: p, name: name}
	return p.children[name]
}

// keyword is child for a keyword, which null leaves unset.
func (p *place) keyword(name string) *place {
	if c := p.child(name); c != nil && c.value != nil {
		return c
	}
	return nil
}

// A compiler reads one document. Its methods take nil for a keyword that is not there,
// and go on after an error, of which it keeps the first.
type compiler struct {
	// draft7 stands for the drafts before 2019-09.
	draft7      bool
	resources   map[string]*resource
	nodes       []*node
	patternRoom int
	err         error
}

func compile(document any) (*Schema, error) {
	top := &place{value: document}
	outermost := &resource{uri: &url.URL{Scheme: "schema", Path: "/"}, top: top}
	c := &compiler{resources: map[string]*resource{outermost.uri.String(): outermost}, patternRoom: maxPatternsSize}
	c.draft7 = strings.Contains(c.text(top.keyword("$schema")), "draft-0")
	root := c.schema(top, outermost)
	c.resolveReferences()
	c.refuseCycles()
	if c.err != nil {
		return nil, c.err
	}
	return &Schema{root}, nil
}

func (c *compiler) fail(p *place, format string, args ...any) {
	if c.err != nil {
		return
	}
	var path []string
	for ; p.parent != nil; p = p.parent {
		path = append(path, p.name)
	}
	slices.Reverse(path)
	c.err = &jsonx.ValueError{Path: path, Problem: fmt.Sprintf(format, args...)}
}

// as returns the value at p, which must be what want describes.
func as[T any](c *compiler, p *place, want string) (value T) {
	if p == nil {
		return value
	}
	value, ok := p.value.(T)
	if !ok {
		c.fail(p, "must be %s, not %s", want, show(p.value))
	}
	return value
}

func (c *compiler) text(p *place) string { return as[string](c, p, "a string") }
func (c *compiler) flag(p *place) bool   { return as[bool](c, p, "true or false") }

func (c *compiler) items(p *place) (items []*place) {
	for i := range as[[]any](c, p, "a list") {
		items = append(items, p.child(strconv.Itoa(i)))
	}
	return items
}

func (c *compiler) members(p *place) (members []*place) {
	for _, name := range slices.Sorted(maps.Keys(as[map[string]any](c, p, "an object"))) {
		members = append(members, p.child(name))
	}
	return members
}

func (c *compiler) names(p *place) (names []string) {
	as[[]any](c, p, "a list of property names")
	for _, item := range c.items(p) {
		names = append(names, c.text(item))
	}
	return names
}

func (c *compiler) schemas(p *place, in *resource) (nodes []*node) {
	for _, item := range c.items(p) {
		nodes = append(nodes, c.schema(item, in))
	}
	return nodes
}

func (c *compiler) number(p *place) limit {
	text := as[json.Number](c, p, "a number")
	return limit{parseDecimal(text), text}
}

func (c *compiler) count(p *place, unset int) int {
	if p == nil {
		return unset
	}
	n := c.number(p)
	if n.sign < 0 || !n.isInteger() {
		c.fail(p, "must be a whole number, 0 or more, not %s", show(n.text))
	}
	f, _ := n.text.Float64() // too large is infinite
	return int(min(f, math.MaxInt32))
}

func (c *compiler) span(p *place, suffix string, least int) span {
	return span{c.count(p.keyword("min"+suffix), least), c.count(p.keyword("max"+suffix), math.MaxInt)}
}

func (c *compiler) pattern(p *place, source string) *pattern {
	compiled, err := compilePattern(source, &c.patternRoom)
	if err != nil {
		c.fail(p, "cannot be used as a regular expression: %s", clip.Line(strings.TrimPrefix(err.Error(), "error parsing regexp: "), 200))
	}
	return compiled
}

// schema reads the schema at p. Where drafts spell a keyword differently, it takes each
// spelling in any draft: many schemas name no draft, or the wrong one.
func (c *compiler) schema(p *place, in *resource) *node {
	if p == nil {
		return nil
	}
	if p.node != nil {
		return p.node
	}
	n := &node{place: p, resource: in, never: p.value == false}
	p.node, c.nodes = n, append(c.nodes, n)
	if _, ok := p.value.(bool); !ok {
		as[map[string]any](c, p, `a schema, such as {"type": "string"}`)
	}
	c.identify(n)
	// Providers refuse a whole request for one of these in the wrong form.
	for _, annotation := range []string{"title", "description", "format"} {
		c.text(p.keyword(annotation))
	}
	for _, definition := range slices.Concat(c.members(p.keyword("$defs")), c.members(p.keyword("definitions"))) {
		c.schema(definition, n.resource)
	}
	c.valueKeywords(n, p)
	c.numberKeywords(n, p)
	c.arrayKeywords(n, p)
	c.objectKeywords(n, p)
	c.combinators(n, p)
	return n
}

var typeNames = []string{"string", "number", "integer", "boolean", "array", "object", "null"}

func (c *compiler) valueKeywords(n *node, p *place) {
	if given := p.keyword("type"); given != nil {
		types := []*place{given}
		if _, ok := given.value.([]any); ok {
			types = c.items(given)
		}
		for _, t := range types {
			name, _ := t.value.(string)
			if !slices.Contains(typeNames, name) {
				c.fail(t, "must be one of %s, not %s", show(typeNames), show(t.value))
			}
			n.types = append(n.types, name)
		}
	}
	n.nullable = p.keyword("nullable") != nil && p.keyword("nullable").value == true
	if only := p.child("const"); only != nil {
		n.enums = append(n.enums, newEnum([]any{only.value}))
	}
	if choices := p.keyword("enum"); choices != nil {
		n.enums = append(n.enums, newEnum(as[[]any](c, choices, "a list")))
	}
	n.length = c.span(p, "Length", 0)
	if source := p.keyword("pattern"); source != nil {
		n.pattern = c.pattern(source, c.text(source))
	}
}

func newEnum(values []any) *enum {
	e := &enum{values, map[string]bool{}}
	for _, v := range values {
		e.keys[string(appendCanonical(nil, v))] = true
	}
	return e
}

func (c *compiler) numberKeywords(n *node, p *place) {
	readBounds := func(inclusive, exclusive *place, side int) {
		strict := false
		if exclusive != nil {
			var isFlag bool // as in draft 4
			strict, isFlag = exclusive.value.(bool)
			if !isFlag {
				n.bounds = append(n.bounds, bound{c.number(exclusive), side, true})
			}
		}
		if inclusive != nil {
			n.bounds = append(n.bounds, bound{c.number(inclusive), side, strict})
		}
	}
	readBounds(p.keyword("minimum"), p.keyword("exclusiveMinimum"), -1)
	readBounds(p.keyword("maximum"), p.keyword("exclusiveMaximum"), +1)
	if divisor := p.keyword("multipleOf"); divisor != nil {
		n.multipleOf = new(c.number(divisor))
		if n.multipleOf.sign <= 0 || len(n.multipleOf.digits) > maxDivisorDigits {
			c.fail(divisor, "must be more than 0, in at most %d digits", maxDivisorDigits)
		}
	}
}

func (c *compiler) arrayKeywords(n *node, p *place) {
	prefix, rest := p.keyword("prefixItems"), p.keyword("items")
	if rest != nil {
		if _, isTuple := rest.value.([]any); isTuple {
			prefix, rest = rest, p.keyword("additionalItems")
		}
	}
	n.prefixItems, n.items = c.schemas(prefix, n.resource), c.schema(rest, n.resource)
	n.itemCount, n.unique = c.span(p, "Items", 0), c.flag(p.keyword("uniqueItems"))
	n.contains, n.containsCount = c.schema(p.keyword("contains"), n.resource), c.span(p, "Contains", 1)
	n.unevaluatedItems = c.schema(p.keyword("unevaluatedItems"), n.resource)
}

func (c *compiler) objectKeywords(n *node, p *place) {
	n.propertyCount, n.required = c.span(p, "Properties", 0), c.names(p.keyword("required"))
	for _, m := range c.members(p.keyword("properties")) {
		if n.properties == nil {
			n.properties = map[string]*node{}
		}
		n.properties[m.name] = c.schema(m, n.resource)
	}
	for _, m := range c.members(p.keyword("patternProperties")) {
		n.patternProperties = append(n.patternProperties, patternProperty{c.pattern(m, m.name), c.schema(m, n.resource)})
	}
	n.additional = c.schema(p.keyword("additionalProperties"), n.resource)
	n.propertyNames = c.schema(p.keyword("propertyNames"), n.resource)
	n.unevaluatedProperties = c.schema(p.keyword("unevaluatedProperties"), n.resource)
	for _, keyword := range []string{"dependencies", "dependentRequired", "dependentSchemas"} {
		for _, m := range c.members(p.keyword(keyword)) {
			if _, isList := m.value.([]any); isList {
				c.names(m)
				m = &place{value: map[string]any{"required": m.value}, parent: m.parent, name: m.name}
			}
			n.dependents = append(n.dependents, dependent{m.name, c.schema(m, n.resource)})
		}
	}
}

func (c *compiler) combinators(n *node, p *place) {
	n.allOf = c.schemas(p.keyword("allOf"), n.resource)
	n.anyOf = c.schemas(p.keyword("anyOf"), n.resource)
	n.oneOf = c.schemas(p.keyword("oneOf"), n.resource)
	n.never = n.never || p.keyword("anyOf") != nil && n.anyOf == nil || p.keyword("oneOf") != nil && n.oneOf == nil
	n.not = c.schema(p.keyword("not"), n.resource)
	n.condition = c.schema(p.keyword("if"), n.resource)
	n.then = c.schema(p.keyword("then"), n.resource)
	n.otherwise = c.schema(p.keyword("else"), n.resource)
}
