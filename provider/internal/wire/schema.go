package wire

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-faster/jx"

	"github.com/belay/belay/provider/internal/rawjson"
)

const (
	maxSchemaDepth = 64
	maxFlattenings = 1000 // references can make a small schema unfold without end
)

// LegalSchema rewrites a tool's schema into the dialect that every provider
// takes: a root of type object that has properties and no combinators, items on
// every array, no pattern that backtracks, and no boolean or null where a schema or a list belongs.
//
// The result may admit more than the original, against which the agent
// validates. Properties keep their order, in which models tend to write them.
func LegalSchema(schema []byte) ([]byte, error) {
	if s := string(bytes.TrimSpace(schema)); s == "" || s == "true" || s == "null" {
		schema = []byte("{}")
	}
	if !rawjson.IsObject(schema) {
		return nil, errors.New("its schema is not a JSON object")
	}
	f := flattener{root: schema, budget: maxFlattenings}
	root, ok := f.flatten(schema)
	if !ok {
		return nil, errors.New("its schema does not describe an object, as arguments must be")
	}
	root.Delete("$schema", "enum", "const", "not")
	root.Set("type", []byte(`"object"`))
	if root.Get("properties") == nil {
		root.Set("properties", []byte("{}"))
	}
	return rawjson.ToValidUTF8(repair(root.JSON(), 0)), nil
}

type flattener struct {
	root   []byte
	budget int
}

// flatten folds a schema's reference and combinators into its own properties.
// It reports false if no object can fit the schema.
func (f *flattener) flatten(schema []byte) (rawjson.Object, bool) {
	o := rawjson.ParseObject(schema)
	f.budget--
	if f.budget < 0 || o.Get("type") != nil && !hasType(o, "object") {
		return nil, false
	}
	all := rawjson.ParseArray(o.Get("allOf"))
	if target := f.resolve(o.Str("$ref")); target != nil {
		all = append(all, target)
	}
	groups := [][][]byte{rawjson.ParseArray(o.Get("anyOf")), rawjson.ParseArray(o.Get("oneOf"))}
	for _, branch := range all {
		groups = append(groups, [][]byte{branch})
	}
	o.Delete("$ref", "allOf", "anyOf", "oneOf")
	for _, alternatives := range groups {
		if len(alternatives) > 0 && !f.absorb(&o, alternatives) {
			return nil, false
		}
	}
	return o, true
}

// absorb gives o the properties of any of the alternatives, and requires those
// that all of them require.
func (f *flattener) absorb(o *rawjson.Object, alternatives [][]byte) bool {
	var names []string
	var required [][]byte
	forms, possible := map[string][][]byte{}, false
	for _, alternative := range alternatives {
		branch, ok := f.flatten(alternative)
		if !ok {
			continue
		}
		for _, p := range rawjson.ParseObject(branch.Get("properties")) {
			if p.Value != nil && !contains(forms[p.Key], p.Value) {
				names, forms[p.Key] = append(names, p.Key), append(forms[p.Key], p.Value)
			}
		}
		own := rawjson.ParseArray(branch.Get("required"))
		if !possible {
			required, possible = own, true
		}
		required = slices.DeleteFunc(required, func(name []byte) bool { return !contains(own, name) })
	}

	properties := rawjson.ParseObject(o.Get("properties"))
	for _, name := range names {
		switch {
		case properties.Get(name) != nil:
		case len(forms[name]) == 1:
			properties.Set(name, forms[name][0])
		default:
			properties.Set(name, rawjson.Object{{Key: "anyOf", Value: rawjson.Array(forms[name])}}.JSON())
		}
	}
	o.Set("properties", properties.JSON())
	own := rawjson.ParseArray(o.Get("required"))
	required = slices.DeleteFunc(required, func(name []byte) bool { return contains(own, name) })
	if len(required) > 0 {
		o.Set("required", rawjson.Array(append(own, required...)))
	}
	return possible
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// resolve follows a reference within the schema, or returns nil.
func (f *flattener) resolve(ref string) []byte {
	path, ok := strings.CutPrefix(ref, "#/")
	if !ok {
		return nil
	}
	target := f.root
	for step := range strings.SplitSeq(path, "/") {
		target = rawjson.ParseObject(target).Get(pointerEscapes.Replace(step))
	}
	return target
}

// backtracks finds a lookaround or a backreference in a pattern. OpenAI refuses a whole
// request for a lookaround.
var backtracks = regexp.MustCompile(`^(\\.|[^\\])*?(\(\?<?[=!]|\\[1-9k])`)

// repair mends a schema and those within it.
func repair(schema []byte, depth int) []byte {
	switch kind := jx.Raw(schema).Type(); {
	case kind == jx.Invalid || string(schema) == "true" || depth > maxSchemaDepth:
		return []byte("{}")
	case kind == jx.Array:
		list := rawjson.ParseArray(schema)
		for i := range list {
			list[i] = repair(list[i], depth+1)
		}
		return rawjson.Array(list)
	case kind != jx.Object:
		return schema
	}
	o := slices.DeleteFunc(rawjson.ParseObject(schema), func(m rawjson.Member) bool {
		return m.Value == nil && m.Key != "default" && m.Key != "const"
	})
	if backtracks.MatchString(o.Str("pattern")) {
		o.Delete("pattern")
	}
	modernize(&o)
	for i, m := range o {
		switch m.Key {
		case "items", "prefixItems", "anyOf", "oneOf", "allOf", "not", "if", "then", "else", "contains":
			o[i].Value = repair(m.Value, depth+1)
		case "additionalProperties":
			if m.Value[0] == '{' {
				o[i].Value = repair(m.Value, depth+1)
			}
		case "properties", "patternProperties", "$defs", "definitions":
			named := rawjson.ParseObject(m.Value)
			for j := range named {
				named[j].Value = repair(named[j].Value, depth+1)
			}
			o[i].Value = named.JSON()
		}
	}
	if hasType(o, "array") && o.Get("items") == nil {
		o.Set("items", []byte("{}"))
	}
	return o.JSON()
}

// modernize rewrites the forms of older drafts that a server of draft 2020-12 refuses.
func modernize(o *rawjson.Object) {
	if tuple := o.Get("items"); jx.Raw(tuple).Type() == jx.Array {
		rest, size := o.Get("additionalItems"), len(rawjson.ParseArray(tuple))
		o.Delete("items", "additionalItems")
		if size > 0 {
			o.Set("prefixItems", tuple)
		}
		if rawjson.IsObject(rest) {
			o.Set("items", rest)
		} else if string(rest) == "false" && o.Get("maxItems") == nil {
			o.Set("maxItems", strconv.AppendInt(nil, int64(size), 10))
		}
	}
	for _, keys := range [...][2]string{{"exclusiveMinimum", "minimum"}, {"exclusiveMaximum", "maximum"}} {
		exclusive, bound := o.Get(keys[0]), o.Get(keys[1])
		if string(exclusive) == "true" && bound != nil {
			o.Set(keys[0], bound)
			o.Delete(keys[1])
		} else if jx.Raw(exclusive).Type() == jx.Bool {
			o.Delete(keys[0])
		}
	}
	if jx.Raw(o.Get("required")).Type() == jx.Bool {
		o.Delete("required")
	}
}

func hasType(schema rawjson.Object, name string) bool {
	return schema.Str("type") == name || contains(rawjson.ParseArray(schema.Get("type")), rawjson.Quote(name))
}

func contains(values [][]byte, value []byte) bool {
	return slices.ContainsFunc(values, func(v []byte) bool { return bytes.Equal(v, value) })
}
