package jsonx

import (
	"bytes"
	"encoding/json"
)

// Merge returns one object with the members of a and then those of b. Both are
// objects with no space around their braces, and a, which is overwritten, is not
// empty.
func Merge(a, b []byte) []byte {
	if len(b) <= len("{}") {
		return a
	}
	a[len(a)-1] = ','
	return append(a, b[1:]...)
}

// Without returns a copy of a valid object, less the members that drop selects.
// The other values keep their bytes and order.
func Without(object []byte, drop func(name string, value []byte) bool) []byte {
	return Rewrite(object, func(name string, value []byte) (string, []byte) {
		if drop(name, value) {
			return name, nil
		}
		return name, value
	})
}

// Rewrite returns a copy of a valid object with what change gives for each member, in
// their order. A nil value drops the member.
func Rewrite(object []byte, change func(name string, value []byte) (string, []byte)) []byte {
	out := []byte{'{'}
	dec := json.NewDecoder(bytes.NewReader(object))
	if open, _ := dec.Token(); open != json.Delim('{') {
		return bytes.Clone(object)
	}
	for dec.More() {
		token, _ := dec.Token()
		name, ok := token.(string)
		var value json.RawMessage
		if !ok || dec.Decode(&value) != nil {
			return bytes.Clone(object)
		}
		if name, value = change(name, value); value == nil {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(append(append(out, Quote(name)...), ':'), value...)
	}
	return append(out, '}')
}
