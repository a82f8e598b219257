package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/belay/belay/internal/jsonx"
)

// MaxSize is the size limit of a schema, in bytes.
const MaxSize = 1 << 20

// A Schema checks values. It is safe for concurrent use.
type Schema struct{ resolved *jsonschema.Resolved }

// Compile reads a JSON Schema of draft 7 or 2020-12. It fetches nothing, so a
// reference to another document is an error.
func Compile(data []byte) (*Schema, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", len(data), MaxSize)
	}
	var s jsonschema.Schema
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, err
	}
	if !jsonx.Valid(data) {
		return nil, fmt.Errorf("it is nested more than %d deep", jsonx.MaxDepth)
	}
	// The library knows two drafts by their exact URLs and refuses all values
	// under any other. The keywords that tools use mean the same in all of them.
	if strings.Contains(s.Schema, "draft-0") {
		s.Schema = "http://json-schema.org/draft-07/schema#"
	} else {
		s.Schema = ""
	}
	resolved, err := s.Resolve(nil)
	if err == nil {
		err = checkCycles(data)
	}
	return &Schema{resolved}, err
}

// Check says how a decoded JSON value fails to fit, in words that a model can act on.
func (s *Schema) Check(value any) error {
	err := s.resolved.Validate(value)
	if err == nil {
		return nil
	}
	// The library names every schema on the way down. The last one says enough.
	text := err.Error()
	place := ""
	for strings.HasPrefix(text, "validating ") {
		head, rest, ok := strings.Cut(text, ": ")
		if !ok {
			break
		}
		place, text = strings.TrimPrefix(head, "validating "), rest
	}
	text = strings.ReplaceAll(text, "<invalid reflect.Value>", "null")
	place = strings.TrimPrefix(strings.ReplaceAll(place, "/properties/", "."), ".")
	if place != "" && place != "root" {
		text = place + ": " + text
	}
	return errors.New(text)
}

// IsObject reports whether the schema can describe an object.
func (s *Schema) IsObject() bool {
	root := s.resolved.Schema()
	return root.Type == "object" || root.Type == "" && (root.Types == nil || slices.Contains(root.Types, "object"))
}

// Has reports whether the schema declares a property.
func (s *Schema) Has(name string) bool { return s.resolved.Schema().Properties[name] != nil }

// Respell returns the property that name differs from only in case, or else name.
func (s *Schema) Respell(name string) string {
	if !s.Has(name) {
		for property := range s.resolved.Schema().Properties {
			if strings.EqualFold(property, name) {
				return property
			}
		}
	}
	return name
}

// NullMeansAbsent reports whether a property is optional and cannot be null.
// Models often write null for an argument that they mean to leave out.
func (s *Schema) NullMeansAbsent(name string) bool {
	root := s.resolved.Schema()
	p := root.Properties[name]
	return p != nil && p.Type != "" && p.Type != "null" && !slices.Contains(root.Required, name)
}
