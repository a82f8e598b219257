package wire

import (
	"encoding/json"
	"testing"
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
		var root map[string]json.RawMessage
		if json.Unmarshal(legal, &root) != nil || string(root["type"]) != `"object"` || root["properties"] == nil || root["anyOf"] != nil {
			t.Fatalf("%s became %s", schema, legal)
		}
	})
}
