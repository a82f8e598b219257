package schema

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// A field is a struct's field as encoding/json sees it.
type field struct {
	reflect.StructField
	key      string
	path     []int
	tagged   bool // with its key
	optional bool
	quoted   bool
	// unreachable marks a field behind an unexported embedded pointer, which cannot be allocated.
	unreachable bool
}

// fieldsOf returns the fields that have a key, in order, with those of embedded structs.
// Of several with one key the shallowest wins, then the tagged one, and in a tie none.
func fieldsOf(t reflect.Type) []field {
	all := candidates(t, field{}, nil)
	rank := func(f field) int {
		if f.tagged {
			return 2 * len(f.path)
		}
		return 2*len(f.path) + 1
	}
	return slices.DeleteFunc(slices.Clone(all), func(f field) bool {
		return slices.ContainsFunc(all, func(rival field) bool {
			return rival.key == f.key && rank(rival) <= rank(f) && !slices.Equal(rival.path, f.path)
		})
	})
}

func candidates(t reflect.Type, parent field, enclosing []reflect.Type) (fields []field) {
	if slices.Contains(enclosing, t) {
		return nil
	}
	for sf := range t.Fields() {
		inner := sf.Type
		if inner.Kind() == reflect.Pointer && inner.Name() == "" {
			inner = inner.Elem()
		}
		embedded := sf.Anonymous && inner.Kind() == reflect.Struct
		tag := sf.Tag.Get("json")
		if tag == "-" || !sf.IsExported() && !embedded {
			continue
		}
		options := strings.Split(tag, ",")
		key, options := options[0], options[1:]
		if strings.ContainsFunc(key, invalidInKey) {
			key = ""
		}
		f := field{
			StructField: sf, key: cmp.Or(key, sf.Name), path: slices.Concat(parent.path, sf.Index), tagged: key != "",
			optional:    slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero"),
			quoted:      slices.Contains(options, "string") && isScalar(inner.Kind()),
			unreachable: parent.unreachable || !sf.IsExported() && inner != sf.Type,
		}
		if embedded && !f.tagged {
			fields = append(fields, candidates(inner, f, append(enclosing, t))...)
		} else {
			fields = append(fields, f)
		}
	}
	return fields
}

func invalidInKey(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && (r > '~' || r < ' ' || strings.ContainsRune("\"'\\`", r))
}

func isScalar(k reflect.Kind) bool {
	return reflect.Bool <= k && k <= reflect.Float64 || k == reflect.String
}
func isSigned(k reflect.Kind) bool   { return reflect.Int <= k && k <= reflect.Int64 }
func isUnsigned(k reflect.Kind) bool { return reflect.Uint <= k && k <= reflect.Uintptr }
