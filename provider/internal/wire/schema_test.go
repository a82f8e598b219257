package wire

import (
	"encoding/json"
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/provider/internal/rawjson"
)

var schemas = [][2]string{
	{``, `{"type":"object","properties":{}}`},
	{`{"$schema":"x","type":["null","object"],"required":null}`, `{"type":"object","properties":{}}`},
	{ // order and digits are kept, and a property may be named like a keyword
		`{"type":"object","properties":{"z":{"const":9007199254740993,"default":null},"items":true,"anyOf":{"type":["null","array"]}},"additionalProperties":false}`,
		`{"type":"object","properties":{"z":{"const":9007199254740993,"default":null},"items":{},"anyOf":{"type":["null","array"],"items":{}}},"additionalProperties":false}`},
	{
		`{"oneOf":[{"properties":{"op":{"const":"a"},"x":{}},"required":["op","x"]},{"properties":{"op":{"const":"b"}},"required":["op"]},{"type":"string"}]}`,
		`{"properties":{"op":{"anyOf":[{"const":"a"},{"const":"b"}]},"x":{}},"required":["op"],"type":"object"}`},
	{
		`{"required":["a"],"allOf":[{"properties":{"a":{}},"required":["a"]},{"$ref":"#/$defs/b~1c"}],"$defs":{"b/c":{"properties":{"b":{"type":"array"}},"required":["b"]}}}`,
		`{"required":["a","b"],"$defs":{"b/c":{"properties":{"b":{"type":"array","items":{}}},"required":["b"]}},"properties":{"a":{},"b":{"type":"array","items":{}}},"type":"object"}`},
	{`{"$ref":"#/$defs/a","$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"},{"$ref":"#/$defs/a"}]}}}`, "hopeless"},
	{"{\"title\":\"\xff\"}", "{\"title\":\"\uFFFD\",\"type\":\"object\",\"properties\":{}}"},
	{`{"properties":{"p":{"type":"array","items":[{"type":"string"},true],"additionalItems":false},"q":{"items":[],"additionalItems":{"type":"null"}}}}`,
		`{"properties":{"p":{"type":"array","prefixItems":[{"type":"string"},{}],"maxItems":2,"items":{}},"q":{"items":{"type":"null"}}},"type":"object"}`},
	{`{"properties":{"n":{"minimum":0,"exclusiveMinimum":true,"maximum":9,"exclusiveMaximum":false,"required":true}}}`,
		`{"properties":{"n":{"exclusiveMinimum":0,"maximum":9}},"type":"object"}`},
	{`{"type":"array"}`, "hopeless"},
	{`{"anyOf":[{"type":"string"}]}`, "hopeless"},
	{`{"type":"object","properties":{"a":{"pattern":"^(?!x)"},"b":{"pattern":"(.)\\1"},"c":{"pattern":"\\(?!\\\\1"}}}`,
		`{"type":"object","properties":{"a":{},"b":{},"c":{"pattern":"\\(?!\\\\1"}}}`},
	{`{"type":`, "hopeless"},
}

func TestLegalSchema(t *testing.T) {
	for _, c := range schemas {
		got, err := LegalSchema([]byte(c[0]))
		if err != nil {
			got = []byte("hopeless")
		}
		if string(got) != c[1] {
			t.Errorf("%s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}

func FuzzLegalSchema(f *testing.F) {
	for _, c := range schemas {
		f.Add([]byte(c[0]))
	}
	f.Fuzz(func(t *testing.T, schema []byte) {
		legal, err := LegalSchema(schema)
		if err != nil {
			return
		}
		if renamed := (renaming{}).schema(legal, 0); !json.Valid(renamed) {
			t.Fatalf("%s became %s", schema, renamed)
		}
		NameSchema(schema)
		var root map[string]json.RawMessage
		if json.Unmarshal(legal, &root) != nil || string(root["type"]) != `"object"` || root["properties"] == nil || root["anyOf"] != nil {
			t.Fatalf("%s became %s", schema, legal)
		}
	})
}

func TestRenamedArgumentsComeBack(t *testing.T) {
	legal := regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
	rapid.Check(t, func(t *rapid.T) {
		properties, args := map[string]any{}, map[string]any{}
		for _, name := range rapid.SliceOf(rapid.StringMatching(`[a_$é\[ ]{0,3}(x{63})?`)).Draw(t, "names") {
			properties[name], args[name] = map[string]any{}, []any{nil, map[string]any{name: name}}
		}
		schema, _ := json.Marshal(map[string]any{"properties": properties})
		want, _ := json.Marshal(args)
		names := renaming{}
		offered := rawjson.ParseObject(rawjson.Get(names.schema(schema, 0), "properties"))
		sent := names.args(want)
		for _, p := range offered {
			if !legal.MatchString(p.Key) || rawjson.Get(sent, p.Key) == nil {
				t.Fatalf("%q is illegal, or not in %s", p.Key, sent)
			}
		}
		if got := names.inverse().args(sent); string(got) != string(want) {
			t.Fatalf("%s came back as %s", want, got)
		}
	})
}
