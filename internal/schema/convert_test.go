package schema

import (
	"encoding/json"
	"testing"
)

const habitual = `{"type":"object","required":["must"],"$defs":{"node":{"type":"object","properties":{"n":{"type":"integer"},"next":{"$ref":"#/$defs/node"}}}},
"properties":{"must":{"type":"integer"},"flag":{"type":"boolean"},"text":{"type":"string"},"any":{},"level":{"enum":[1,2]},
"either":{"anyOf":[{"type":"string"},{"type":"number"}]},"maybe":{"anyOf":[{"type":"integer"},{"type":"null"}]},
"list":{"type":"array","items":{"$ref":"#/$defs/node"}},"map":{"type":"object","additionalProperties":{"type":"integer"}}}}`

func converted(t testing.TB, s *Schema, args string) string {
	parsed, _ := Parse([]byte(args))
	object, ok := parsed.(map[string]any)
	if !ok {
		return args
	}
	s.Convert(object)
	data, err := json.Marshal(object)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestConvert(t *testing.T) {
	s, err := Compile([]byte(habitual))
	if err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		`{"flag":"true","level":"2","maybe":"3","must":" 12345678901234567890 "}`: `{"flag":true,"level":2,"maybe":3,"must":12345678901234567890}`,
		`{"list":"[{\"n\":\"1\",\"next\":{\"next\":null}}]","map":{"a":"1"}}`:     `{"list":[{"n":1,"next":{}}],"map":{"a":1}}`,
		`{"flag":null,"level":null,"list":null}`:                                  `{}`,

		// Each of these is right as it is, or would lose something.
		`{"any":"1","either":"1","other":"1","text":"[1]"}`:       "",
		`{"any":null,"map":{"a":null},"maybe":null,"must":null}`:  "",
		`{"flag":"1","list":"[{\"n\":1}","must":"1.5","text":10}`: "",
		`{"list":"[{\"n\":1,\"n\":2}]","must":"007"}`:             "",
	} {
		if want == "" {
			want = args
		}
		if got := converted(t, s, args); got != want {
			t.Errorf("%s\n got %s\nwant %s", args, got, want)
		}
	}
}

func FuzzConvertKeepsWhatFits(f *testing.F) {
	s, _ := Compile([]byte(habitual))
	f.Add(`{"must":1,"either":"1","list":[{"n":1}]}`)
	f.Fuzz(func(t *testing.T, args string) {
		parsed, _ := Parse([]byte(args))
		if object, ok := parsed.(map[string]any); ok {
			if fits := s.Check(object) == nil; s.Convert(object) != nil && fits {
				t.Error("it was changed")
			}
		}
	})
}
