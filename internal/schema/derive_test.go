package schema

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/big"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/belay/belay/internal/jsonx"
)

type (
	branch struct {
		Name     string   `json:"name"`
		Children []branch `json:"children,omitempty"`
		Next     *branch  `json:"next"`
	}
	forest  map[string]forest
	octet   uint8
	Base    struct{ A, B int8 }
	private struct{ C string }

	// colour is a number in Go and a word in JSON.
	colour int
	// timeout reads a field in another form than its type's.
	timeout struct {
		Name  string        `json:"name"`
		After time.Duration `json:"after"`
	}
	// checked only adds a check to the usual decoding.
	checked struct {
		N int8 `json:"n"`
	}
	optional struct {
		Set   bool
		Value int
	}
	day struct{ time.Time }
)

func (c colour) MarshalJSON() ([]byte, error) { return json.Marshal([]string{"red", "green"}[c]) }

func (c *colour) UnmarshalJSON(data []byte) error {
	*c = colour(slices.Index([]string{`"red"`, `"green"`}, string(data)))
	if *c < 0 {
		return errors.New("no such colour")
	}
	return nil
}

func (t *timeout) UnmarshalJSON(data []byte) (err error) {
	var wire struct{ Name, After string }
	if err := json.Unmarshal(data, &wire); err != nil {
		return err
	}
	t.Name = wire.Name
	t.After, err = time.ParseDuration(wire.After)
	return err
}

func (c *checked) UnmarshalJSON(data []byte) error {
	type plain checked
	if err := json.Unmarshal(data, (*plain)(c)); err != nil || c.N != 0 {
		return err
	}
	return errors.New("n is zero")
}

func (o *optional) UnmarshalJSON(data []byte) error {
	o.Set = true
	return json.Unmarshal(data, &o.Value)
}

func (d *day) UnmarshalJSON(data []byte) (err error) {
	d.Time, err = time.Parse(`"2006-01-02"`, string(data))
	return err
}

func wantShape[T any](t *testing.T, want string, fits ...string) {
	t.Helper()
	got, err := For[T]()
	if err != nil || string(got) != want {
		t.Errorf("%T:\n got %s, %v\nwant %s", *new(T), got, err, want)
		return
	}
	for _, text := range fits {
		if err := errors.Join(mustCompile(t, string(Accepted[T]())).Check(parse(t, text)), Decode([]byte(text), new(T))); err != nil {
			t.Errorf("%T, %s: %v", *new(T), text, err)
		}
	}
}

func TestWhatAModelIsShown(t *testing.T) {
	const text = `{"type":"string"}`
	wantShape[uuid.UUID](t, text, `"6ba7b810-9dad-11d1-80b4-00c04fd430c8"`)
	wantShape[netip.Addr](t, text, `"::1"`)
	wantShape[net.IP](t, text, `"10.0.0.1"`)
	wantShape[time.Time](t, text, `"2026-03-01T00:00:00Z"`)
	wantShape[slog.Level](t, text, `"WARN"`)
	wantShape[colour](t, text, `"green"`)
	wantShape[day](t, text, `"2026-03-01"`)
	wantShape[*big.Int](t, `{"type":"integer"}`, `123456789012345678901234567890`, `1e30`)
	wantShape[json.Number](t, `{"type":"number"}`, `1.10`, `"1.10"`)
	wantShape[json.RawMessage](t, `true`, `{"a":[1]}`)
	wantShape[optional](t, `true`, `3`)
	wantShape[time.Duration](t, `{"type":"integer","description":"in nanoseconds"}`, `1.5e9`)
	wantShape[uint64](t, `{"type":"integer","minimum":0}`, `1.8446744073709551615e19`, `-0`)
	wantShape[[]byte](t, `{"type":"string","contentEncoding":"base64"}`, `"AQI="`, `[1,2]`, `null`)
	wantShape[map[int]bool](t, `{"type":"object","additionalProperties":{"type":"boolean"},"propertyNames":{"pattern":"^-?[0-9]+$"}}`, `{"-1":true}`)
	wantShape[checked](t, `{"type":"object","properties":{"n":{"type":"integer","minimum":-128,"maximum":127}},"required":["n"]}`, `{"n":1}`)
	wantShape[timeout](t, `{"type":"object","properties":{"name":{"type":"string"},"after":true},"required":["name","after"]}`, `{"name":"a","after":"3s"}`)
	wantShape[branch](t, `{"type":"object","properties":{"name":{"type":"string"},"children":{"type":"array","items":{"$ref":"#"}},`+
		`"next":{"anyOf":[{"type":"null"},{"$ref":"#"}]}},"required":["name","next"],"additionalProperties":false}`, `{"name":"a","next":{"name":"b","next":null}}`)
	wantShape[[]forest](t, `{"type":"array","items":{"$ref":"#/$defs/forest"},"$defs":{"forest":{"type":"object","additionalProperties":{"$ref":"#/$defs/forest"}}}}`, `[{"a":{}}]`)
	wantShape[struct {
		*private `json:"p,omitempty"`
		ID       int64 `json:"id,string" jsonschema:"its number"`
		Err      error `json:"err,omitempty"`
	}](t, `{"type":"object","properties":{"id":{"type":"string","description":"its number","pattern":"^-?[0-9]+$"}},"required":["id"],"additionalProperties":false}`, `{"id":"7"}`)
}

func TestATypeThatNoValueCouldFillIsRefused(t *testing.T) {
	type loop *loop
	for want, value := range map[string]any{
		"in A, the field B: chan int has no form":       struct{ A struct{ B []chan int } }{},
		"the field M: the keys of map[float64]int":      struct{ M map[float64]int }{},
		"the field S: fmt.Stringer is an interface":     struct{ S fmt.Stringer }{},
		"the field C: it is behind an embedded pointer": struct{ *private }{},
		"the field L: schema.loop has no form":          struct{ L loop }{},
	} {
		if _, err := derive(reflect.TypeOf(value), false); err == nil || !strings.HasPrefix(err.Error(), want) || !strings.Contains(err.Error(), `json:"-"`) {
			t.Errorf("%T: got %v", value, err)
		}
	}
}

func TestDecodeChangesNoValue(t *testing.T) {
	var v struct {
		N   int
		Raw json.RawMessage
	}
	err := Decode([]byte(`{"N": 3.0, "Raw": [1.00000000000000000001, "\" 2.0", 1e999]}`), &v)
	if err != nil || v.N != 3 || string(v.Raw) != `[1.00000000000000000001, "\" 2.0", 1e999]` {
		t.Errorf("got %d, %s, %v", v.N, v.Raw, err)
	}
}

func typesOf(values ...any) (types []reflect.Type) {
	for _, v := range values {
		types = append(types, reflect.TypeOf(v))
	}
	return types
}

var (
	plainLeaves = append(typesOf("", false, 0, int8(0), int32(0), uint16(0), uint64(0), float32(0), 0.0), reflect.TypeFor[any]())
	otherLeaves = typesOf(octet(0), []byte{}, json.Number(""), time.Second, branch{}, forest{}, struct {
		private
		*Base
		B string
	}{})
	// samples has values of the types whose own methods decide what they read.
	samples = map[reflect.Type]any{}
)

func init() {
	for _, v := range []any{
		uuid.MustParse("6ba7b810-9dad-11d1-80b4-00c04fd430c8"), netip.MustParseAddr("::1"), net.ParseIP("10.0.0.1"), time.Unix(1e9, 0).UTC(), slog.LevelWarn,
		new(big.Int).Lsh(big.NewInt(1), 100), big.NewRat(1, 3), json.RawMessage(`{"a":[1]}`), colour(1), checked{1},
	} {
		samples[reflect.TypeOf(v)] = v
	}
}

// drawType builds a type of leaves. Unless it is plain, it has every kind of key, tag and embedding.
func drawType(t *rapid.T, leaves []reflect.Type, plain bool, depth int) reflect.Type {
	kind := rapid.SampledFrom([]reflect.Kind{reflect.Struct, reflect.Struct, reflect.Invalid, reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map}).Draw(t, "kind")
	if depth == 0 || kind == reflect.Invalid {
		return leaves[rapid.IntRange(0, 1<<20).Draw(t, "leaf")%len(leaves)]
	}
	inner := func() reflect.Type { return drawType(t, leaves, plain, rapid.IntRange(0, depth-1).Draw(t, "depth")) }
	switch kind {
	case reflect.Pointer:
		return reflect.PointerTo(inner())
	case reflect.Slice:
		return reflect.SliceOf(inner())
	case reflect.Array:
		return reflect.ArrayOf(rapid.IntRange(0, 2).Draw(t, "length"), inner())
	case reflect.Map:
		keys := typesOf("", 0, uint32(0))
		if plain {
			keys = keys[:1]
		} else if slices.Contains(leaves, reflect.TypeFor[uuid.UUID]()) {
			keys = append(keys, typesOf(uuid.UUID{}, netip.Addr{})...)
		}
		return reflect.MapOf(rapid.SampledFrom(keys).Draw(t, "key"), inner())
	}
	var fields []reflect.StructField
	for _, name := range []string{"A", "B", "C", "D"}[:rapid.IntRange(0, 4).Draw(t, "fields")] {
		f := reflect.StructField{Name: name, Type: inner()}
		tags := []string{"", "-", ",omitempty", strings.ToLower(name), ",omitzero"}
		if !plain {
			tags = append(tags, "A", "B,omitempty", "-,", "a'b", "é $", ",string", "n,string,omitempty")
			f.Anonymous = f.Type.Kind() == reflect.Struct && f.Type.Name() == "" && f.Type.NumMethod() == 0 && rapid.Bool().Draw(t, "embedded")
		}
		f.Tag = reflect.StructTag(fmt.Sprintf(`json:%q jsonschema:"a <%s>"`, rapid.SampledFrom(tags).Draw(t, "tag"), name))
		if f.Anonymous && rapid.Bool().Draw(t, "untagged") {
			f.Tag = ""
		}
		fields = append(fields, f)
	}
	return reflect.StructOf(fields)
}

// fill gives v a value, with nil in it only if nils is set.
func fill(t *rapid.T, v reflect.Value, nils bool, depth int) {
	if sample, ok := samples[v.Type()]; ok {
		v.Set(reflect.ValueOf(sample))
		return
	}
	empty := depth > 6 || nils && rapid.Bool().Draw(t, "nil")
	switch k := v.Kind(); {
	case v.Type() == reflect.TypeFor[json.Number]():
		v.SetString("1.10")
	case isScalar(k):
		v.Set(reflect.ValueOf(rapid.SampledFrom(extremes(v.Type())).Draw(t, "scalar")).Convert(v.Type()))
	case k == reflect.Pointer && (!empty || v.Type() == reflect.TypeFor[*Base]()):
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), nils, depth+1)
	case k == reflect.Slice && !empty:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), nils, depth+1)
	case k == reflect.Map && (!empty || !nils):
		v.Set(reflect.MakeMap(v.Type()))
		if !empty {
			key, member := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key, nils, depth+1)
			fill(t, member, nils, depth+1)
			v.SetMapIndex(key, member)
		}
	case k == reflect.Array:
		for i := range v.Len() {
			fill(t, v.Index(i), nils, depth)
		}
	case k == reflect.Struct:
		for f, member := range v.Fields() {
			if f.IsExported() || f.Anonymous {
				fill(t, member, nils, depth)
			}
		}
	}
}

func extremes(t reflect.Type) []any {
	switch k := t.Kind(); {
	case k == reflect.String:
		return []any{"", "a\"\n\u2028é"}
	case k == reflect.Bool:
		return []any{false, true}
	case isSigned(k):
		return []any{0, int64(-1) << (t.Bits() - 1), ^(int64(-1) << (t.Bits() - 1))}
	case isUnsigned(k):
		return []any{0, ^uint64(0)}
	}
	return []any{0.0, 19.99, 1e-30, -3.4028234663852886e38}
}

func mustDerive(t *rapid.T, typ reflect.Type, accepted bool) string {
	data, err := derive(typ, accepted)
	if err != nil {
		t.Fatal(typ, err)
	}
	return string(data)
}

func TestWhatEncodingJSONWritesFits(t *testing.T) {
	methods := slices.SortedFunc(maps.Keys(samples), func(a, b reflect.Type) int { return strings.Compare(a.String(), b.String()) })
	leaves := slices.Concat(plainLeaves, otherLeaves, methods)
	rapid.Check(t, func(t *rapid.T) {
		typ := drawType(t, leaves, false, 4)
		for _, accepted := range []bool{false, true} {
			v := reflect.New(typ)
			fill(t, v.Elem(), accepted, 0)
			data, err := json.Marshal(v.Interface())
			// A type with methods can write under ",string" what it cannot read back.
			if err != nil || json.Unmarshal(data, reflect.New(typ).Interface()) != nil || string(data) == "null" {
				continue
			}
			text := mustDerive(t, typ, accepted)
			if err := mustCompile(t, text).Check(parse(t, string(data))); err != nil {
				t.Fatalf("%v\n%s\n%s\n%v", typ, text, data, err)
			}
		}
	})
}

// drawFitting makes a value from a shown schema alone, as a model does.
func drawFitting(t *rapid.T, n *node, depth int) any {
	keywords, _ := n.place.value.(map[string]any)
	switch {
	case n.ref != nil:
		return drawFitting(t, n.ref, depth)
	case n.anyOf != nil && depth > 6, n.types == nil && n.anyOf == nil:
		return nil
	case n.anyOf != nil:
		return drawFitting(t, rapid.SampledFrom(n.anyOf).Draw(t, "alternative"), depth)
	case n.enums != nil:
		return rapid.SampledFrom(n.enums[0].values).Draw(t, "choice")
	}
	matching := func(p *pattern) string {
		return rapid.SampledFrom([]string{"0", "-7", "42", "1.5e1", `"a"`, "a"}).Filter(func(s string) bool { ok, _ := p.match(s, time.Now().Add(time.Hour)); return ok }).Draw(t, "text")
	}
	switch rapid.SampledFrom(n.types).Draw(t, "type") {
	case "boolean":
		return true
	case "integer", "number":
		numbers := []json.Number{"0", "-0", "3.0", "1e2"}
		for _, b := range n.bounds {
			numbers = append(numbers, b.text, b.text+".0")
		}
		return rapid.SampledFrom(numbers).Draw(t, "number")
	case "string":
		if n.pattern != nil {
			return matching(n.pattern)
		} else if keywords["contentEncoding"] == "base64" {
			return base64.StdEncoding.EncodeToString([]byte("any"))
		}
		return "any text"
	case "array":
		items := make([]any, max(n.itemCount.min, min(n.itemCount.max, 6-depth, 1)))
		for i := range items {
			items[i] = drawFitting(t, n.items, depth+1)
		}
		return items
	case "object":
		object := map[string]any{}
		for _, name := range slices.Sorted(maps.Keys(n.properties)) {
			if slices.Contains(n.required, name) || rapid.Bool().Draw(t, "given") {
				object[name] = drawFitting(t, n.properties[name], depth+1)
			}
		}
		if !n.additional.never && depth < 6 {
			key := "any key"
			if n.propertyNames != nil {
				key = matching(n.propertyNames.pattern)
			}
			object[key] = drawFitting(t, n.additional, depth+1)
		}
		return object
	}
	return nil
}

func TestWhatFitsIsDecodedWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		typ := drawType(t, slices.Concat(plainLeaves, otherLeaves), false, 4)
		text := mustDerive(t, typ, false)
		shown := mustCompile(t, text)
		value := drawFitting(t, shown.root, 0)
		data, _ := jsonx.Marshal(value)
		// Decode would pass over a property that no field has.
		strict := json.NewDecoder(strings.NewReader(string(withPlainIntegers(data))))
		strict.DisallowUnknownFields()
		err := errors.Join(shown.Check(value), mustCompile(t, mustDerive(t, typ, true)).Check(value),
			Decode(data, reflect.New(typ).Interface()), strict.Decode(reflect.New(typ).Interface()))
		if err != nil {
			t.Fatalf("%v\n%s\n%s\n%v", typ, text, data, err)
		}
	})
}

func TestANumberIsAcceptedOnlyIfItDecodes(t *testing.T) {
	edges := strings.Fields("-1 1.5 127 128 -128 -129 65535 65536 2147483648 9223372036854775807 9223372036854775808 " +
		"-9223372036854775808 -9223372036854775809 18446744073709551615 18446744073709551616 3.4e38 3.5e38 1.7e308 1.8e308")
	for _, typ := range plainLeaves[:len(plainLeaves)-1] {
		text, _ := derive(typ, true)
		for _, edge := range edges {
			misfit, err := mustCompile(t, string(text)).Check(json.Number(edge)), Decode([]byte(edge), reflect.New(typ).Interface())
			if (misfit == nil) != (err == nil) {
				t.Errorf("%s as %v: checking gave %v, and decoding %v", edge, typ, misfit, err)
			}
		}
	}
}

// Keyed input is stored with a digest of its schema, so a type must keep its schema to the byte.
func TestPlainTypesHaveTheSchemasOfJSONSchemaGo(t *testing.T) {
	var dropNull func(s *jsonschema.Schema)
	dropNull = func(s *jsonschema.Schema) {
		if len(s.Types) == 2 {
			s.Type, s.Types = s.Types[1], nil
		}
		for name, p := range s.Properties {
			if !slices.Contains(s.Required, name) || slices.Contains(p.Types, "array") {
				dropNull(p)
			}
		}
		if s.Items != nil {
			dropNull(s.Items)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		typ := drawType(t, slices.Concat(plainLeaves, typesOf(time.Time{}, slog.LevelInfo, big.Rat{})), true, 4)
		s, err := jsonschema.ForType(typ, nil)
		if err != nil {
			t.Fatal(err)
		}
		dropNull(s)
		if want, _ := jsonx.Marshal(s); mustDerive(t, typ, false) != string(want) {
			t.Fatalf("%v:\n got %s\nwant %s", typ, mustDerive(t, typ, false), want)
		}
	})
}
