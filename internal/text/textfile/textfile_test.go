package textfile

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestTextAsEditorsSaveIt(t *testing.T) {
	for _, saved := range []string{"café", "\xef\xbb\xbfcafé", "caf\xe9", "\xff\xfec\x00a\x00f\x00\xe9\x00", "\xfe\xff\x00c\x00a\x00f\x00\xe9"} {
		if got, err := ReadFrom(strings.NewReader(saved), "f", 10); err != nil || string(got) != "café" {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
	for saved, want := range map[string]string{"a\x00b": "f is not text", strings.Repeat("x", 1025): "f is over the limit of 1 KiB"} {
		if _, err := ReadFrom(strings.NewReader(saved), "f", 1024); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfe\x00\xd8a"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, ok := Decode(data); ok && !utf8.Valid(text) {
			t.Fatalf("%q became %q", data, text)
		}
	})
}
