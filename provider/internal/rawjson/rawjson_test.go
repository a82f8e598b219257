package rawjson

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"pgregory.net/rapid"
)

// decode builds with a Scanner what [json.Unmarshal] would.
func decode(s *Scanner) any {
	switch s.Peek() {
	case jx.Object:
		object := map[string]any{}
		for key := range s.Members {
			object[string(key)] = decode(s)
		}
		return object
	case jx.Array:
		array := []any{}
		for range s.Elements {
			array = append(array, decode(s))
		}
		return array
	case jx.String:
		return s.Str()
	case jx.Bool:
		return s.Bool()
	case jx.Null:
		s.Skip()
		return nil
	}
	return s.Float()
}

// jx takes surrogates two at a time, so a lone one also spoils a pair that follows it at once.
var surrogateBeforePair = regexp.MustCompile(`(?i)\\ud[89a-f]..\\ud[89ab]..\\ud[c-f]..`)

func agreesWithStandard(t interface{ Fatalf(string, ...any) }, data []byte) {
	skipped, read := Scan(data), Scan(data)
	skipped.Skip()
	got, valid := decode(read), json.Valid(data)
	if (skipped.End() == nil) != valid || (read.End() == nil) != valid {
		t.Fatalf("%q: skipping says %v and reading %v, but valid is %v", data, skipped.End(), read.End(), valid)
	}
	var want any
	if json.Unmarshal(data, &want) == nil && !surrogateBeforePair.Match(data) && !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: got %#v, want %#v", data, got, want)
	}
}

func FuzzScanner(f *testing.F) {
	const maxDepth = 10000 // as in encoding/json
	for _, seed := range []string{
		``, ` {"a" : [1, -0.5e+3, true, false, null, {}], "b\u0062": "\"\\\/\b\f\n\r\t"} `, `"\ud83d\ude00 \ud83d \ude00\ud83d\u0041"`,
		"\"caf\xc3\xa9 \xff \xed\xa0\x80\"", "\"\x01\"", `"\x"`, `"\u12"`, `"\u+123"`, `"\u1_23"`, `[1,]`, `{"a":1,}`, `{"a"}`, `{,}`, `01`, `1.`, `-`, `1e`,
		`nul`, `{} {}`, "{}\x00", `1e999`, `{} [1,`, `[1 2]`, `[ 1 , "a" ]`, "{\"\xff\xff\":1}", strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth), strings.Repeat("[", maxDepth+1) + strings.Repeat("]", maxDepth+1),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) { agreesWithStandard(t, data) })
}

func TestScannerOnTokenSoup(t *testing.T) {
	token := rapid.SampledFrom([]string{"{", "}", "[", "]", ",", ":", " ", `"`, `"key"`, `"more than eight"`, `\`, `\ud83d`, `\ude00`, "é", "0", "-1", ".5", "e2", "null", "true"})
	rapid.Check(t, func(t *rapid.T) {
		agreesWithStandard(t, []byte(strings.Join(rapid.SliceOfN(token, 0, 8).Draw(t, "tokens"), "")))
	})
}

func FuzzString(f *testing.F) {
	f.Add("plain text of some length, \"quoted\\\" \x00\x1f\x7f\r\n\t é 😀 \xff\xc3")
	f.Fuzz(func(t *testing.T, s string) {
		var got string
		if quoted := Quote(s); json.Unmarshal(quoted, &got) != nil || got != string([]rune(s)) || !utf8.Valid(quoted) {
			t.Fatalf("%q became %q", s, quoted)
		}
	})
}

func TestWrongTypesReadAsZero(t *testing.T) {
	s := Scan([]byte(`[{"a":1}, "7", -3, 1e30, null, 5]`))
	var counts []int
	for range s.Elements {
		counts = append(counts, s.Count())
	}
	if want := []int{0, 0, 0, 0, 0, 5}; !reflect.DeepEqual(counts, want) || s.End() != nil {
		t.Errorf("got %v, %v", counts, s.End())
	}
}

func TestMerge(t *testing.T) {
	got := Merge([]byte(`{"z":9007199254740993,"o":{"a":1,"b":2},"l":[1]}`), []byte(`{"o":{"a":null,"c":{"d":null}},"l":[2],"n":1}`))
	if want := `{"z":9007199254740993,"o":{"b":2,"c":{}},"l":[2],"n":1}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnErrorIsFinal(t *testing.T) {
	for _, text := range []string{`{"a":1} 2`, `{"a":1} x`, `{"a":tru,"b":2}`, `{"a":"\x","b":2}`} {
		s := Scan([]byte(text))
		for key := range s.Members {
			s.Text()
			if string(key) == "b" {
				t.Errorf("%s: the loop went on", text)
			}
		}
		if first, again := s.End(), s.End(); first == nil || again == nil {
			t.Errorf("%s: End says %v and then %v", text, first, again)
		}
	}
}
