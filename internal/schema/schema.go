// Package schema derives JSON Schemas from Go types and checks values against them.
//
// The validator is our own, because every program that uses Belay links it.
// google/jsonschema-go 0.4.3 has only Go's patterns and float64 bounds.
// santhosh-tekuri/jsonschema 6.0.3 takes 5 ms to initialise, panics on 1e9999999, and goes
// on after a misfit: the 141 bytes of BenchmarkCheck/union cost it 13 s and 3.7 GB.
package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/jsonx"
)

// MaxSize is the size limit of a schema, in bytes.
const MaxSize = 1 << 20

// A Schema checks values. It is safe for concurrent use.
type Schema struct{ root *node }

// Compile reads a JSON Schema of draft 4 to 2020-12. It fetches nothing, so a reference
// to another document is an error. [jsonx.Explain] finds the line of an error.
func Compile(data []byte) (*Schema, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), MaxSize)
	}
	document, err := Parse(data)
	if err != nil {
		return nil, err
	}
	if !jsonx.Valid(data) {
		return nil, fmt.Errorf("it is nested more than %d deep", jsonx.MaxDepth)
	}
	return compile(document)
}

// IsObject reports whether the schema can describe an object.
func (s *Schema) IsObject() bool {
	return s.root.types == nil || slices.Contains(s.root.types, "object")
}

// Has reports whether the schema declares a property.
func (s *Schema) Has(name string) bool { return s.root.properties[name] != nil }

// Respell returns the property that name differs from only in case, or else name.
func (s *Schema) Respell(name string) string {
	if !s.Has(name) {
		for property := range s.root.properties {
			if strings.EqualFold(property, name) {
				return property
			}
		}
	}
	return name
}
