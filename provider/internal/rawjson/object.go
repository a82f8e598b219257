package rawjson

import (
	"slices"

	"github.com/go-faster/jx"
)

// An Object is a JSON object that can be edited without disturbing the order of
// its members or the bytes of their values, as a map would.
type Object []Member

// A Member is a key and its value, which is nil for null.
type Member struct {
	Key   string
	Value []byte
}

// ParseObject splits a valid object. Any other value has no members.
func ParseObject(data []byte) Object {
	var o Object
	s := Scan(data)
	for key := range s.Members {
		o = append(o, Member{string(key), s.Raw()})
	}
	return o
}

// Get returns the value of key in a valid object, or nil. It does not hold the other members.
func Get(data []byte, key string) []byte {
	s := Scan(data)
	for name := range s.Members {
		if string(name) == key {
			return s.Raw()
		}
	}
	return nil
}

// Str is [Get] for a string.
func Str(data []byte, key string) string { return Scan(Get(data, key)).Str() }

// ParseArray splits a valid array, less its nulls. Any other value has no elements.
func ParseArray(data []byte) [][]byte {
	var values [][]byte
	s := Scan(data)
	for range s.Elements {
		if value := s.Raw(); value != nil {
			values = append(values, value)
		}
	}
	return values
}

// Array joins valid values.
func Array(values [][]byte) []byte {
	w := new(Writer).Raw("[")
	for _, value := range values {
		w.Next("").Value(value)
	}
	return w.Raw("]").Buf
}

// Get returns the value of key, or nil.
func (o Object) Get(key string) []byte {
	for _, m := range o {
		if m.Key == key {
			return m.Value
		}
	}
	return nil
}

// Str returns the value of key if that is a string.
func (o Object) Str(key string) string { return Scan(o.Get(key)).Str() }

// Set replaces the value of key, or adds it at the end.
func (o *Object) Set(key string, value []byte) {
	for i, m := range *o {
		if m.Key == key {
			(*o)[i].Value = value
			return
		}
	}
	*o = append(*o, Member{key, value})
}

// Delete removes keys.
func (o *Object) Delete(keys ...string) {
	*o = slices.DeleteFunc(*o, func(m Member) bool { return slices.Contains(keys, m.Key) })
}

// JSON encodes o.
func (o Object) JSON() []byte {
	w := new(Writer).Raw("{")
	for _, m := range o {
		w.Next("").String(m.Key).Raw(":").Value(m.Value)
		if m.Value == nil {
			w.Raw("null")
		}
	}
	return w.Raw("}").Buf
}

// Merge applies a merge patch (RFC 7396): objects are merged, null removes a
// member, and any other value replaces what was there.
func Merge(target, patch []byte) []byte {
	if jx.Raw(patch).Type() != jx.Object {
		return patch
	}
	o := ParseObject(target)
	for _, m := range ParseObject(patch) {
		if m.Value == nil {
			o.Delete(m.Key)
		} else {
			o.Set(m.Key, Merge(o.Get(m.Key), m.Value))
		}
	}
	return o.JSON()
}
