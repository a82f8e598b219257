package schema

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"slices"

	"github.com/belay/belay/internal/jsonx"
)

// custom returns the shape of a type with an UnmarshalJSON method. Only the method knows
// what it reads, so it gets any value but null, which most methods take for a zero.
func (d *deriver) custom(t reflect.Type) *shape {
	s := d.guess(t)
	if d.accepted && s.Type != nil {
		return &shape{Type: []string{"string", "number", "boolean", "array", "object"}, Properties: s.Properties, Required: s.Required}
	}
	return s
}

// guess goes by how a type writes and reads its own zero value.
func (d *deriver) guess(t reflect.Type) *shape {
	zero := zeroJSON(t)
	written, _ := Parse(zero)
	switch {
	case t == reflect.TypeFor[big.Int]():
		return &shape{Type: "integer"}
	case t.Kind() == reflect.Struct && hasType(written, "object") && readsItsFields(t, zero):
		return d.customObject(t)
	case hasType(written, "string") && !isMistyped(read(t, zero)) && (t.Kind() == reflect.String || writesItself(t)):
		return &shape{Type: "string"}
	case !writesItself(t) && roundTrips(t, zero):
		if s, err := d.byKind(t); err == nil {
			return s
		}
	}
	return &shape{}
}

// readsItsFields recognises the method that only adds defaults or checks to the usual decoding.
func readsItsFields(t reflect.Type, zero []byte) bool {
	fields := fieldsOf(t)
	written, _ := Parse(zero)
	members, _ := written.(map[string]any)
	for _, f := range fields {
		if _, ok := members[f.key]; !ok && !f.optional {
			return false
		}
	}
	tagged := slices.ContainsFunc(fields, func(f field) bool { return f.tagged })
	return tagged && !isMistyped(read(t, []byte("{}"))) || len(fields) > 0 && roundTrips(t, zero)
}

// customObject allows other properties, and any value where the method reads a field as another type.
func (d *deriver) customObject(t reflect.Type) *shape {
	s := &shape{Type: "object"}
	for _, f := range fieldsOf(t) {
		member, err := d.field(f)
		alone := slices.Concat([]byte("{"), jsonx.Quote(f.key), []byte(":"), zeroJSON(f.Type), []byte("}"))
		if err != nil || d.accepted || !f.quoted && isMistyped(read(t, alone)) {
			member = &shape{Description: f.Tag.Get("jsonschema")}
		}
		s.add(f, member)
	}
	return s
}

func writesItself(t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func isMistyped(_ []byte, err error) bool {
	_, ok := errors.AsType[*json.UnmarshalTypeError](err)
	return ok
}

func roundTrips(t reflect.Type, data []byte) bool {
	again, err := read(t, data)
	return err == nil && bytes.Equal(again, data)
}

func zeroJSON(t reflect.Type) []byte {
	data, _ := read(t, nil) // a type may refuse to write its zero value
	return data
}

// read decodes data, if there is any, into a new t, and encodes that.
func read(t reflect.Type, data []byte) (again []byte, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("a method panicked")
		}
	}()
	v := reflect.New(t).Interface()
	if data != nil {
		if err := json.Unmarshal(data, v); err != nil {
			return nil, err
		}
	}
	return json.Marshal(v)
}
