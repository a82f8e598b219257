package wire

import (
	"encoding/json"
	"slices"

	"github.com/belay/belay/provider/internal/rawjson"
)

// A Subset is the part of JSON Schema that a server can enforce on an answer. A schema is never
// rewritten to fit one, since it would then allow other answers.
type Subset struct {
	// Keywords are those besides the ones that give a value its shape.
	Keywords []string
	// AllRequired reports that no property may be optional.
	AllRequired bool
}

// Has reports whether schema is in the subset. In all of them, an object forbids unnamed properties.
func (s Subset) Has(schema []byte) bool { return s.has(schema, 0) }

func (s Subset) has(schema []byte, depth int) bool {
	o := rawjson.ParseObject(schema)
	typed := slices.ContainsFunc(o, func(m rawjson.Member) bool { return m.Key == "type" || m.Key == "anyOf" || m.Key == "$ref" })
	switch {
	case !typed || depth > maxSchemaDepth:
		return false
	case hasType(o, "object") && string(o.Get("additionalProperties")) != "false":
		return false
	case hasType(o, "array") && o.Get("items") == nil:
		return false
	}
	var within [][]byte
	required := rawjson.ParseArray(o.Get("required"))
	for _, m := range o {
		switch m.Key {
		case "type", "enum", "const", "required", "additionalProperties", "$ref", "$schema", "title", "description":
		case "items":
			within = append(within, m.Value)
		case "anyOf":
			within = append(within, rawjson.ParseArray(m.Value)...)
		case "properties", "$defs":
			for _, p := range rawjson.ParseObject(m.Value) {
				if s.AllRequired && m.Key == "properties" && !contains(required, rawjson.Quote(p.Key)) {
					return false
				}
				within = append(within, p.Value)
			}
		default:
			if !slices.Contains(s.Keywords, m.Key) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(within, func(inner []byte) bool { return !s.has(inner, depth+1) })
}

// A NamedSchema is the schema of an answer, as both of OpenAI's wires have it.
type NamedSchema struct {
	Type   string          `json:"type,omitzero"`
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
	Strict bool            `json:"strict"`
}

// NameSchema returns nil for a schema whose root is not an object, which those wires refuse.
func NameSchema(schema []byte) *NamedSchema {
	if rawjson.Str(schema, "type") != "object" {
		return nil
	}
	strict := Subset{AllRequired: true, Keywords: []string{
		"pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems",
	}}
	return &NamedSchema{Name: "answer", Schema: schema, Strict: strict.Has(schema)}
}
