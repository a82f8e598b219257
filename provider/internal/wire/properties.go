package wire

import (
	"net/url"
	"strings"

	"github.com/go-faster/jx"

	"github.com/belay/belay/provider/internal/rawjson"
)

// legalProperty fits name to [A-Za-z0-9_.-]{1,64}. The hash keeps it apart from every other
// key, so that arguments can be renamed without their schema.
func legalProperty(name string) string {
	legal := strings.Map(func(r rune) rune {
		if isWord(r) || r == '.' {
			return r
		}
		return '_'
	}, name)
	if legal == name && name != "" && len(name) <= maxName {
		return name
	}
	return suffixed(strings.TrimRight(legal, "_"), name)
}

// A renaming maps the keys of a tool's arguments.
type renaming map[string]string

// schema gives legal names to the properties of a schema and of those within it, and records them.
func (r renaming) schema(schema []byte, depth int) []byte {
	if depth > maxSchemaDepth {
		return schema
	}
	within := func(value []byte) []byte { return r.schema(value, depth+1) }
	if !rawjson.IsObject(schema) {
		return mapElements(schema, within)
	}
	o := rawjson.ParseObject(schema)
	for i, m := range o {
		switch m.Key {
		case "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else":
			o[i].Value = within(m.Value)
		case "properties", "patternProperties", "$defs", "definitions":
			named := rawjson.ParseObject(m.Value)
			for j, p := range named {
				named[j].Value = within(p.Value)
				if m.Key == "properties" && r.add(p.Key) != p.Key {
					// The title keeps the meaning of a name that has few legal letters.
					named[j] = rawjson.Member{Key: r[p.Key], Value: rawjson.Merge(named[j].Value, rawjson.Object{{Key: "title", Value: rawjson.Quote(p.Key)}}.JSON())}
				}
			}
			o[i].Value = named.JSON()
		case "required":
			o[i].Value = mapElements(m.Value, func(name []byte) []byte { return rawjson.Quote(r.add(rawjson.Scan(name).Str())) })
		case "$ref":
			o[i].Value = rawjson.Quote(legalReference(o.Str("$ref")))
		}
	}
	return o.JSON()
}

func (r renaming) add(name string) string {
	legal := legalProperty(name)
	if legal != name {
		r[name] = legal
	}
	return legal
}

func legalReference(ref string) string {
	steps := strings.Split(ref, "/")
	for i := 1; i < len(steps); i++ {
		if name, err := url.PathUnescape(steps[i]); err == nil && steps[i-1] == "properties" {
			steps[i] = legalProperty(pointerEscapes.Replace(name))
		}
	}
	return strings.Join(steps, "/")
}

func (r renaming) inverse() renaming {
	inverse := renaming{}
	for from, to := range r {
		inverse[to] = from
	}
	return inverse
}

// args renames the keys of arguments at any depth. What is not an object stays as it is.
func (r renaming) args(args []byte) []byte {
	if len(r) == 0 || !rawjson.IsObject(args) {
		return args
	}
	return r.value(args, 0)
}

func (r renaming) value(value []byte, depth int) []byte {
	if depth > maxSchemaDepth {
		return value
	}
	within := func(value []byte) []byte { return r.value(value, depth+1) }
	if jx.Raw(value).Type() != jx.Object {
		return mapElements(value, within)
	}
	o := rawjson.ParseObject(value)
	for i, m := range o {
		if name, ok := r[m.Key]; ok {
			o[i].Key = name
		}
		o[i].Value = within(m.Value)
	}
	return o.JSON()
}

// mapElements changes each element of an array but null. Any other value stays as it is.
func mapElements(value []byte, change func([]byte) []byte) []byte {
	if jx.Raw(value).Type() != jx.Array {
		return value
	}
	w, s := new(rawjson.Writer).Raw("["), rawjson.Scan(value)
	for range s.Elements {
		if element := s.Raw(); element == nil {
			w.Next("null")
		} else {
			w.Next("").Value(change(element))
		}
	}
	return w.Raw("]").Buf
}
