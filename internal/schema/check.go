package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

const (
	// Alternatives that refer to themselves can take time exponential in a value's depth.
	maxCheckTime = 5 * time.Second
	// maxNesting keeps a check within the stack.
	maxNesting = 20_000
)

// Check says how a value from [Parse] fails to fit, in words that a model can act on.
// It stops at the first misfit.
func (s *Schema) Check(value any) error { return s.checkWithin(value, maxCheckTime) }

func (s *Schema) checkWithin(value any, limit time.Duration) error {
	c := checker{deadline: time.Now().Add(limit)}
	m := c.check(s.root, value, nil)
	if c.gaveUp != nil {
		return c.gaveUp
	}
	if m != nil {
		return m
	}
	return nil
}

type checker struct {
	// scope has the resource of each schema that is being applied, outermost first.
	scope    []*resource
	deadline time.Time
	work     int // since the clock was last read
	// gaveUp is kept apart from misfits, which "not" and "anyOf" can turn into a fit.
	gaveUp *misfit
}

// spend accounts for work on some number of bytes or members.
func (c *checker) spend(work int) {
	c.work += work
	if c.work < 1000 {
		return
	}
	c.work = 0
	if c.gaveUp == nil && time.Now().After(c.deadline) {
		c.gaveUp = misfitf("checking it takes too long: make it smaller or less deeply nested")
	}
}

// evaluated holds the names or indexes of a value's parts that some keyword has applied to.
// It is nil where no unevaluatedProperties or unevaluatedItems could ask.
type evaluated map[string]bool

func (e evaluated) add(key string) {
	if e != nil {
		e[key] = true
	}
}

// check applies n to v. If v fits, it adds to outer what was evaluated.
func (c *checker) check(n *node, v any, outer evaluated) *misfit {
	c.spend(1)
	if len(c.scope) >= maxNesting && c.gaveUp == nil {
		c.gaveUp = misfitf("it is nested too deeply to check")
	}
	if c.gaveUp != nil {
		return &misfit{}
	}
	var seen evaluated
	if outer != nil || n.unevaluatedItems != nil || n.unevaluatedProperties != nil {
		seen = evaluated{}
	}
	c.scope = append(c.scope, n.resource)
	m := c.apply(n, v, seen)
	c.scope = c.scope[:len(c.scope)-1]
	if m == nil && outer != nil {
		maps.Copy(outer, seen)
	}
	return m
}

func (c *checker) apply(n *node, v any, seen evaluated) *misfit {
	switch {
	case v == nil && n.nullable:
		return nil
	case n.onlyRef:
		return c.check(n.ref, v, seen)
	case n.never:
		return mismatchf("is not allowed")
	}
	if text, ok := v.(json.Number); ok {
		c.spend(len(text))
	}
	if n.types != nil && !slices.ContainsFunc(n.types, func(name string) bool { return hasType(v, name) }) {
		return mismatchf("type must be %s, not %s", typeList(n.types), shown{v})
	}
	for _, e := range n.enums {
		if !e.keys[c.canonical(v)] {
			return mismatchf("must be %s, not %s", e, shown{v})
		}
	}
	var m *misfit
	switch v := v.(type) {
	case json.Number:
		m = checkNumber(n, v)
	case string:
		m = c.checkString(n, v)
	case []any:
		m = c.checkArray(n, v, seen)
	case map[string]any:
		m = c.checkObject(n, v, seen)
	}
	if m == nil {
		m = c.checkCombinators(n, v, seen)
	}
	if m == nil && seen != nil {
		m = c.checkUnevaluated(n, v, seen)
	}
	return m
}

func hasType(v any, name string) bool {
	switch v := v.(type) {
	case string:
		return name == "string"
	case json.Number:
		return name == "number" || name == "integer" && parseDecimal(v).isInteger()
	case bool:
		return name == "boolean"
	case []any:
		return name == "array"
	case map[string]any:
		return name == "object"
	}
	return name == "null"
}

func (c *checker) canonical(v any) string {
	key := appendCanonical(nil, v)
	c.spend(len(key))
	return string(key)
}

// appendCanonical appends the same bytes for equal values, such as 1 and 1.0.
func appendCanonical(b []byte, v any) []byte {
	switch v := v.(type) {
	case json.Number:
		d := parseDecimal(v)
		return fmt.Appendf(b, "%d*%se%d,", d.sign, d.digits, d.exponent)
	case string:
		return fmt.Appendf(b, "%d:%s", len(v), v)
	case []any:
		b = append(b, '[')
		for _, item := range v {
			b = appendCanonical(b, item)
		}
		return append(b, ']')
	case map[string]any:
		b = append(b, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			b = appendCanonical(appendCanonical(b, name), v[name])
		}
		return append(b, '}')
	}
	return fmt.Append(b, v)
}

func checkNumber(n *node, text json.Number) *misfit {
	if n.bounds == nil && n.multipleOf == nil {
		return nil
	}
	number := parseDecimal(text)
	for _, b := range n.bounds {
		if side := number.compare(b.decimal); side == b.side || side == 0 && b.exclusive {
			return misfitf("must be %s, not %s", b, shown{text})
		}
	}
	if n.multipleOf != nil && !number.isMultipleOf(n.multipleOf.decimal) {
		return misfitf("must be a multiple of %s, not %s", shown{n.multipleOf.text}, shown{text})
	}
	return nil
}

func (s span) check(count int, unit string) *misfit {
	switch {
	case count < s.min:
		return misfitf("must have at least %d %s, not %d", s.min, unit, count)
	case count > s.max:
		return misfitf("must have at most %d %s, not %d", s.max, unit, count)
	}
	return nil
}

func (c *checker) checkString(n *node, s string) *misfit {
	if n.length.min > 0 || n.length.max < len(s) {
		c.spend(len(s))
		if m := n.length.check(utf8.RuneCountInString(s), "characters"); m != nil {
			return m
		}
	}
	if n.pattern != nil && !c.matches(n.pattern, s) {
		return misfitf("%s does not match the pattern %s", shown{s}, n.pattern.source)
	}
	return nil
}

func (c *checker) matches(p *pattern, s string) bool {
	if c.gaveUp != nil {
		return false
	}
	ok, err := p.match(s, c.deadline)
	if err != nil {
		c.gaveUp = misfitf("matching %s against the pattern %s takes too long: it is too long, or does not match", shown{s}, p.source)
	}
	c.spend(1000) // one match can take any time
	return ok
}

// checkPart applies n to a member or an item.
func (c *checker) checkPart(n *node, key string, part any, seen evaluated) *misfit {
	if n == nil {
		return nil
	}
	seen.add(key)
	return c.check(n, part, nil).within(key)
}

func (c *checker) checkArray(n *node, items []any, seen evaluated) *misfit {
	if m := n.itemCount.check(len(items), "items"); m != nil {
		return m
	}
	c.spend(len(items))
	first, contained := map[string]int{}, 0
	for i, item := range items {
		schema := n.items
		if i < len(n.prefixItems) {
			schema = n.prefixItems[i]
		}
		if m := c.checkPart(schema, strconv.Itoa(i), item, seen); m != nil {
			return m
		}
		if n.contains != nil && c.check(n.contains, item, nil) == nil {
			seen.add(strconv.Itoa(i))
			contained++
		}
		if n.unique {
			key := c.canonical(item)
			if j, ok := first[key]; ok {
				return misfitf("must have unique items, but %d and %d are equal", j, i)
			}
			first[key] = i
		}
	}
	if n.contains != nil {
		return n.containsCount.check(contained, `items that fit "contains"`)
	}
	return nil
}

func (c *checker) checkObject(n *node, object map[string]any, seen evaluated) *misfit {
	c.spend(len(object) + len(n.required) + len(n.dependents))
	names := make([]string, 0, len(object))
	names = slices.AppendSeq(names, maps.Keys(object))
	slices.Sort(names)
	// Scalars go first, since one of them usually tells the alternatives of a union apart.
	if m := c.checkMembers(n, object, names, false, seen); m != nil {
		return m
	}
	var missing []string
	for _, name := range n.required {
		if _, ok := object[name]; !ok {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		return misfitf("lacks the required properties %s", shown{missing})
	}
	if m := n.propertyCount.check(len(object), "properties"); m != nil {
		return m
	}
	for _, d := range n.dependents {
		if _, ok := object[d.name]; ok {
			if m := c.check(d.schema, object, seen); m != nil {
				return m
			}
		}
	}
	return c.checkMembers(n, object, names, true, seen)
}

// checkMembers checks the members that are arrays and objects, or else the others.
func (c *checker) checkMembers(n *node, object map[string]any, names []string, nested bool, seen evaluated) *misfit {
	for _, name := range names {
		member := object[name]
		if nested != (hasType(member, "object") || hasType(member, "array")) {
			continue
		}
		if m := c.checkMember(n, name, member, seen); m != nil {
			return m
		}
	}
	return nil
}

func (c *checker) checkMember(n *node, name string, member any, seen evaluated) *misfit {
	if n.propertyNames != nil {
		if m := c.check(n.propertyNames, name, nil); m != nil {
			return misfitf("has a property whose name is wrong: %s", m)
		}
	}
	declared := n.properties[name] != nil
	if m := c.checkPart(n.properties[name], name, member, seen); m != nil {
		return m
	}
	for _, p := range n.patternProperties {
		if c.matches(p.name, name) {
			declared = true
			if m := c.checkPart(p.schema, name, member, seen); m != nil {
				return m
			}
		}
	}
	switch {
	case declared:
		return nil
	case n.additional != nil && n.additional.never:
		return misfitf("has the unknown property %s%s", shown{name}, knownProperties{n})
	}
	return c.checkPart(n.additional, name, member, seen)
}

func (c *checker) checkCombinators(n *node, v any, seen evaluated) *misfit {
	var branch *node
	if n.condition != nil {
		branch = n.then
		if c.check(n.condition, v, seen) != nil {
			branch = n.otherwise
		}
	}
	for _, all := range [][]*node{{n.ref, c.dynamicTarget(n), branch}, n.allOf} {
		for _, next := range all {
			if next == nil {
				continue
			}
			if m := c.check(next, v, seen); m != nil {
				return m
			}
		}
	}
	if n.not != nil && c.check(n.not, v, nil) == nil {
		return misfitf("must not fit %s", shown{n.not.place.value})
	}
	if m := c.checkAlternatives(n.anyOf, false, v, seen); m != nil {
		return m
	}
	return c.checkAlternatives(n.oneOf, true, v, seen)
}

func (c *checker) dynamicTarget(n *node) *node {
	if n.dynamicAnchor != "" {
		c.spend(len(c.scope))
		for _, r := range c.scope {
			if a := r.anchors[n.dynamicAnchor]; a.dynamic {
				return a.node
			}
		}
	}
	return n.dynamicRef
}

func (c *checker) checkAlternatives(alternatives []*node, onlyOne bool, v any, seen evaluated) *misfit {
	var nearest *misfit
	fits := 0
	for _, alternative := range alternatives {
		m := c.check(alternative, v, seen)
		if m != nil {
			nearest = nearer(nearest, m)
			continue
		}
		fits++
		if !onlyOne && seen == nil {
			break
		}
	}
	switch {
	case fits == 0 && nearest != nil:
		nearest.alternatives = true
		return nearest
	case fits > 1 && onlyOne:
		return misfitf(`must fit exactly one alternative of "oneOf", not %d`, fits)
	}
	return nil
}

func (c *checker) checkUnevaluated(n *node, v any, seen evaluated) *misfit {
	switch v := v.(type) {
	case []any:
		for i, item := range v {
			if key := strconv.Itoa(i); !seen[key] {
				if m := c.checkPart(n.unevaluatedItems, key, item, seen); m != nil {
					return m
				}
			}
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if !seen[name] {
				if m := c.checkPart(n.unevaluatedProperties, name, v[name], seen); m != nil {
					return m
				}
			}
		}
	}
	return nil
}
