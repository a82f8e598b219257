package jsonx

import (
	"encoding/json"
	"reflect"
	"testing"
)

func TestWithoutKeepsBytesAndOrder(t *testing.T) {
	got := Without([]byte(`{"z": 9007199254740993, "drop": {"a":1}, "a": [1.50, "<"]}`), func(name string, _ []byte) bool { return name == "drop" })
	if want := `{"z":9007199254740993,"a":[1.50, "<"]}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestCanonical(t *testing.T) {
	a, b := Canonical([]byte(`{"b": ["\u0041"], "a": 9007199254740993}`)), Canonical([]byte(`{"a":9007199254740993,"b":["A"]}`))
	if c := Canonical([]byte(`{"a":9007199254740992,"b":["A"]}`)); string(a) != string(b) || string(a) == string(c) {
		t.Errorf("got %s, %s and %s; want only the first two equal", a, b, c)
	}
}

func FuzzWithout(f *testing.F) {
	f.Add([]byte(`{"a":1,"b":{"a":2},"\u0061":3}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		out := Without(data, func(name string, _ []byte) bool { return name == "a" })
		var want, got map[string]json.RawMessage
		if json.Unmarshal(data, &want) != nil {
			return
		}
		delete(want, "a")
		if json.Unmarshal(out, &got) != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s became %s", data, out)
		}
	})
}

func FuzzShortcuts(f *testing.F) {
	for _, seed := range []string{`{"path":"a b,c"}`, `{"b":1,"a":2}`, `{"a": "<"}`, `{"a":"\u0061"}`, `{"a":[1.0]}`, "\"é\"", `{"a`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, want := Canonical(data), reencode(data); string(got) != string(want) {
			t.Errorf("Canonical gives %s, want %s", got, want)
		}
		if want, _ := Marshal(string(data)); string(Quote(string(data))) != string(want) {
			t.Errorf("Quote gives %s, want %s", Quote(string(data)), want)
		}
	})
}
