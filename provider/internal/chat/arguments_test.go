package chat

import (
	"testing"

	"github.com/belay/belay/provider/internal/rawjson"
)

func FuzzArguments(f *testing.F) {
	for _, seed := range []string{`{}`, ` {"a":"}\"{\\"} ` + "\n", `{"a":[{},{}]}{}`, `{"a":}`, `[{}]`, `}{}`, `"{}"`, `{} x`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var a arguments
		for _, c := range data {
			a.data = append(a.data, c)
			if got, want := a.whole(), rawjson.IsObject(a.data); got != want {
				t.Fatalf("%q is whole: got %v, want %v", a.data, got, want)
			}
		}
	})
}
