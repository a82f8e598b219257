package schema

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"runtime/debug"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
	"pgregory.net/rapid"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/testing/flood"
)

var schemas = map[string]bool{
	`{"properties": {"next": {"$ref": "#"}}}`:                                           true,
	`{"$ref": "#/$defs/a", "$defs": {"a": {"items": {"$ref": "#/$defs/a"}}}}`:           true,
	`{"allOf": [{"$ref": "#n"}], "$defs": {"a": {"$anchor": "n", "type": "object"}}}`:   true,
	`{"$schema": "http://json-schema.org/draft-04/schema#", "properties": {"not": {}}}`: true,

	`{"$ref": "#"}`:      false,
	`{"\u0024ref": "#"}`: false,
	`{"anyOf": [{"not": {"$ref": "#/anyOf/0"}}]}`:                                                   false,
	`{"properties": {"a": {"$ref": "#/$defs/a~1b"}}, "$defs": {"a/b": {"$ref": "#/properties/a"}}}`: false,
	`{"$id": "https://example.com/s", "if": {"$ref": "s"}}`:                                         false,
	`{"$dynamicAnchor": "n", "$dynamicRef": "#n"}`:                                                  false,
	strings.Repeat(`{"not":`, 600) + "{}" + strings.Repeat("}", 600):                                false,
}

func TestASchemaThatCouldNeverBeCheckedIsRefused(t *testing.T) {
	doubling := `{"$ref": "#/$defs/d0", "$defs": {"d40": false`
	for i := range 40 {
		doubling += fmt.Sprintf(`, "d%d": {"anyOf": [{"$ref": "#/$defs/d%[2]d"}, {"$ref": "#/$defs/d%[2]d"}]}`, i, i+1)
	}
	if _, err := Compile([]byte(doubling + "}}")); err == nil {
		t.Error("a schema with 2^40 branches was taken")
	}
	if _, err := Compile([]byte(`{"allOf": [` + strings.Repeat(`{"pattern": "(abcdefgh|x){1000}"},`, 1000) + `{}]}`)); err == nil {
		t.Error("patterns of ten million steps were taken")
	}
	for text, sound := range schemas {
		s, err := Compile([]byte(text))
		if (err == nil) != sound || sound && s.Check(map[string]any{"next": map[string]any{}}) != nil {
			t.Errorf("%.100s: got %v", text, err)
		}
	}
}

// FuzzCompile requires that whatever compiles can check a value, and return.
func FuzzCompile(f *testing.F) {
	debug.SetMaxStack(64 << 20)
	for text := range schemas {
		f.Add(text, `{"a": [{"next": 1}]}`)
	}
	for _, c := range cases {
		f.Add(c.schema, c.value)
	}
	f.Fuzz(func(t *testing.T, text, instance string) {
		s, err := Compile([]byte(text))
		if err != nil {
			_ = jsonx.Explain([]byte(text), err)
			return
		}
		value, err := Parse([]byte(instance))
		if (err == nil) != json.Valid([]byte(instance)) {
			t.Fatalf("Parse gave %v", err)
		}
		if err := s.checkWithin(value, time.Second); err != nil && err.Error() == "" {
			t.Fatal("a misfit has no reason")
		}
	})
}

func parse(t interface{ Fatal(...any) }, text string) any {
	value, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(text, err)
	}
	return value
}

func mustCompile(t interface{ Fatal(...any) }, text string) *Schema {
	s, err := Compile([]byte(text))
	if err != nil {
		t.Fatal(text, err)
	}
	return s
}

const union = `{"anyOf": [
	{"type": "object", "properties": {"op": {"const": "a"}, "x": {"$ref": "#"}}},
	{"type": "object", "properties": {"op": {"const": "b"}, "x": {"$ref": "#"}}},
	{"type": "object", "properties": {"op": {"const": "c"}, "x": {"$ref": "#"}}},
	{"type": "object", "properties": {"op": {"const": "d"}, "x": {"$ref": "#"}}},
	{"type": "number"}]}`

func tree(depth int) string {
	return strings.Repeat(`{"op":"d","x":`, depth) + "1" + strings.Repeat("}", depth)
}

var cases = []struct{ schema, value, misfit string }{
	{`{"multipleOf": 0.01}`, `19.99`, ""},
	{`{"multipleOf": 0.01}`, `19.991`, "must be a multiple of 0.01, not 19.991"},
	{`{"multipleOf": 0.1}`, `0.3`, ""},
	{`{"multipleOf": 2}`, `9007199254740993`, "must be a multiple of 2, not 9007199254740993"},
	{`{"multipleOf": 8}`, `1e999999999999999999999`, ""},
	{`{"multipleOf": 3}`, `1e999999999`, "must be a multiple of 3, not 1e999999999"},
	{`{"maximum": 9007199254740992}`, `9007199254740993`, "must be at most 9007199254740992, not 9007199254740993"},
	{`{"exclusiveMaximum": 0.3}`, `0.29999999999999999999`, ""},
	{`{"exclusiveMinimum": 0}`, `1e-400`, ""},
	{`{"minimum": 1, "exclusiveMinimum": true}`, `1.0`, "must be more than 1, not 1.0"},
	{`{"type": "integer"}`, `1.00000000000000000001`, "type must be integer, not 1.00000000000000000001"},
	{`{"type": "integer"}`, `1.5e400`, ""},
	{`{"const": 9007199254740993}`, `9007199254740992`, "must be 9007199254740993, not 9007199254740992"},
	{`{"enum": [1.10, "a"]}`, `11e-1`, ""},
	{`{"uniqueItems": true}`, `[9007199254740992, 9007199254740993]`, ""},
	{`{"uniqueItems": true}`, `[0, {"a": 1}, -0.0]`, "must have unique items, but 0 and 2 are equal"},
	{`{"type": "string", "nullable": true}`, `null`, ""},
	{`{"items": [{"type": "string"}], "additionalItems": false}`, `["a", 1]`, "1: is not allowed"},
	{`{"patternProperties": {"^(?!x-)": {"type": "string"}}}`, `{"x-a": 1, "b": 2}`, "b: type must be string, not 2"},
	{`{"properties": {"a": {"items": {"required": ["b", "c"]}}}}`, `{"a": [{}]}`, `a.0: lacks the required properties ["b","c"]`},
	{`{"properties": {"a": {}}, "additionalProperties": false}`, `{"b": 1}`, `has the unknown property "b"; the known ones are ["a"]`},
	{`{"anyOf": [{"type": "number"}, {"type": "string", "pattern": "^\\d+$"}]}`, `"x"`, `"x" does not match the pattern ^\d+$ (and no other alternative fits)`},
	{`{"oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}}, "required": ["v"]}]}`, `{"k": 2}`,
		`lacks the required properties ["v"] (and no other alternative fits)`},
	{union, tree(200), ""},
}

func TestCheck(t *testing.T) {
	for _, c := range cases {
		got := ""
		if err := mustCompile(t, c.schema).Check(parse(t, c.value)); err != nil {
			got = err.Error()
		}
		if got != c.misfit {
			t.Errorf("%s against %s:\n got %q\nwant %q", c.value, c.schema, got, c.misfit)
		}
	}
}

func TestPatternsAreECMAScripts(t *testing.T) {
	for _, c := range []struct{ pattern, match, other string }{
		{`^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$`, "-19.99", "+."},
		{`^(?=.*\d)(?=.*[A-Z]).{8,}$`, "Passw0rd", "password"},
		{`(?<!\$)\b\d+$`, "a 12", "$12"},
		{`^(['"]).*\1$`, `"a"`, `"a'`},
		{`^(?<x>.)\k<x>$`, "😀😀", "ab"},
		{`^(?=a)a$`, "a", "a\n"},
		{`^(?!x)\d\w$`, "1a", "١é"},
		{`^\u00e9\u{1F600}\cJ$`, "é😀\n", "é"},
		{`^\p{Script=Greek}+$`, "αβ", "ab"},
		{`^(?!\.)[\w-.]+\@x$`, "a-b.c@x", ".a@x"},
		{`^(?!\-)[\p{L}\-]+$`, "é-a", "p{L}"},
		{`^.{1,2000}$`, "a", ""},
		{`^.$`, "😀", "\r"},
		{`^\s[\s-]$`, "\u00a0\v", "a-"},
		{`^\S[\S]$`, "ab", "a\u2003"},
		{`^[^]*[a]$`, "\na", "b"},
		{`^[.]\.\\s$`, `..\s`, `a.\s`},
		// Go's own syntax keeps its meaning.
		{`(?i)\A[[:alpha:]]+\z`, "aB", "a1"},
		{`(?s)^a.b$`, "a\nb", "ab"},
		{`^[^]]+\Q.\E$`, "a.", "]."},
	} {
		s := mustCompile(t, `{"pattern":`+string(jsonx.Quote(c.pattern))+`}`)
		if err := s.Check(c.match); err != nil || s.Check(c.other) == nil {
			t.Errorf("%s must match %q (%v), and not %q", c.pattern, c.match, err, c.other)
		}
	}
}

// FuzzPattern requires that the two engines agree wherever both read a pattern as ECMAScript.
func FuzzPattern(f *testing.F) {
	f.Add(`^[^\S\n]+.\s[]?$`, "\u2003a\v")
	plain := regexp.MustCompile(`^([a-c.^$*+?|() ]|\\[sSdw.\\]|\[\^?([a-c.]|\\[sSdn\\])*\])*$`)
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := compilePattern(source, new(maxPatternsSize))
		if err != nil || !plain.MatchString(source) || strings.Contains(source, "(?") || !utf8.ValidString(text) {
			return
		}
		other, err := regexp2.Compile(source, regexp2.ECMAScript|regexp2.Unicode)
		if err != nil {
			return
		}
		other.MatchTimeout = maxMatchTime
		got, _ := p.match(text, time.Now().Add(time.Hour))
		if want, err := other.MatchString(text); err == nil && got != want {
			t.Fatalf("%s on %q: got %v", source, text, got)
		}
	})
}

// Under "not", a check that was given up must not count as a fit.
func TestACheckThatCouldTakeForEverIsGivenUp(t *testing.T) {
	deep := strings.Repeat("[", 60) + "1" + strings.Repeat("]", 60)
	for text, value := range map[string]string{
		`{"not": {"pattern": "[ab]{1,1000}[ab]{1,1000}c"}}`: `"` + strings.Repeat("a", 1<<24) + `"`,
		`{"not": {"pattern": "^(?=a)(a|a?)+\\1b$"}}`:        `"` + strings.Repeat("a", 80) + `cb"`,
		`{"not": {"$ref": "#/$defs/a"}, "$defs": {"a": {"type": "array", "anyOf": [{"items": {"$ref": "#/$defs/a"}}, {"items": {"$ref": "#/$defs/a"}}]}}}`: deep,
	} {
		if err := mustCompile(t, text).checkWithin(parse(t, value), 10*time.Millisecond); err == nil || !strings.Contains(err.Error(), "takes too long") {
			t.Errorf("%s: got %v", text, err)
		}
	}
	if err := mustCompile(t, `{"pattern": "^(a+)+$"}`).Check(strings.Repeat("a", 1<<16) + "b"); err == nil || !strings.Contains(err.Error(), "does not match the pattern") {
		t.Errorf("a pattern that needs no backtracking: got %v", err)
	}
}

func TestDecimalsAgreeWithRationals(t *testing.T) {
	numbers := rapid.StringMatching(`-?(0|[1-9][0-9]{0,3}|[1-9][0-9]{20})(\.[0-9]{1,3})?([eE][+-]?[0-9])?`)
	rapid.Check(t, func(t *rapid.T) {
		a, b := numbers.Draw(t, "a"), numbers.Draw(t, "b")
		x, y := parseDecimal(json.Number(a)), parseDecimal(json.Number(b))
		p, _ := new(big.Rat).SetString(a)
		q, _ := new(big.Rat).SetString(b)
		if x.compare(y) != p.Cmp(q) || (x == y) != (p.Cmp(q) == 0) {
			t.Fatal("they compare differently")
		}
		if plain, ok := x.plainInteger(); ok != p.IsInt() || ok && plain != p.RatString() {
			t.Fatalf("as an integer it is %q", plain)
		}
		if q.Sign() > 0 && x.isMultipleOf(y) != new(big.Rat).Quo(p, q).IsInt() {
			t.Fatal("they divide differently")
		}
	})
}

func TestAMalformedSchemaIsRefusedWithItsLine(t *testing.T) {
	for line, want := range map[string]string{
		`"type": "strng"`:          `type must be one of ["string",`,
		`"type": ["string", null]`: `type.1 must be one of`,
		`"required": "a"`:          `required must be a list of property names, not "a"`,
		`"required": true`:         `required must be a list of property names, not true`,
		`"properties": []`:         `properties must be an object, not []`,
		`"items": "string"`:        `items must be a schema, such as {"type": "string"}, not "string"`,
		`"minimum": "3"`:           `minimum must be a number, not "3"`,
		`"maxLength": 1.5`:         `maxLength must be a whole number`,
		`"multipleOf": 0`:          `multipleOf must be more than 0`,
		`"enum": "a"`:              `enum must be a list`,
		`"pattern": "(a"`:          `pattern cannot be used as a regular expression: missing closing )`,
		`"$ref": "#/$defs/b"`:      `$ref leads nowhere`,
		`"$ref": "other.json"`:     `$ref leads to another document`,
	} {
		data := []byte("{\"properties\": {\n\"a\": {\n" + line + "\n}}}")
		_, err := Compile(data)
		if err == nil || !strings.HasPrefix(jsonx.Explain(data, err).Error(), "line 3: properties.a."+want) {
			t.Errorf("%s: got %v", line, err)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for name, c := range map[string][2]string{
		"call":  {`{"type":"object","properties":{"path":{"type":"string"},"limit":{"type":"integer"}},"required":["path"],"additionalProperties":false}`, `{"path":"a.go","limit":20}`},
		"union": {union, tree(10)},
	} {
		s, value := mustCompile(b, c[0]), parse(b, c[1])
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Check(value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestShortPatternsCostLittleToCompile(t *testing.T) {
	for _, c := range []struct {
		pattern string
		count   int
		taken   bool
	}{
		{`^\p{L}{900}$`, 100, true},
		{`(?i)^[a-zà-ÿ0-9]+$`, 100, true},
		{strings.Repeat(`\pL`, 30), 5000, false},
		{strings.Repeat(`\S`, 330_000), 1, false},
		{"(?i)" + strings.Repeat(`[B-\x{1e942}]`, 300), 1, false},
		{"(?=a)" + strings.Repeat("(", 50_000) + strings.Repeat(")", 50_000), 1, false},
	} {
		text := `{"anyOf": [` + strings.Repeat(fmt.Sprintf(`{"pattern": %q},`, c.pattern), c.count) + `false]}`
		flood.AllocatesAtMost(t, 100<<20, func() {
			s, err := Compile([]byte(text))
			if (err == nil) != c.taken || c.taken && s.Check("!") == nil {
				t.Errorf("%d of %.30s: got %v", c.count, c.pattern, err)
			}
		})
	}
	flood.AllocatesAtMost(t, 1<<20, func() {
		if _, err := Compile([]byte(`{"pattern": "` + strings.Repeat("[a-z]{1000}", 200) + `"}`)); err != nil {
			t.Error(err)
		}
	})
}
