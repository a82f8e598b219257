package textfile

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestTextAsEditorsSaveIt(t *testing.T) {
	for _, saved := range []string{"café", "\xef\xbb\xbfcafé", "\xff\xfec\x00a\x00f\x00\xe9\x00", "\xfe\xff\x00c\x00a\x00f\x00\xe9"} {
		if got, err := ReadFrom(strings.NewReader(saved), "f", 10); err != nil || string(got) != "café" {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
}

func TestOtherBytesAreRefusedWithTheCause(t *testing.T) {
	for name, test := range map[string]struct{ saved, want string }{
		"Latin-1":        {"caf\xe9", "f is not UTF-8 at line 1: save it as UTF-8"},
		"Windows-1251":   {"\uFFFD\r\n\r\n\xcf\xf0\xe8\xe2\xe5\xf2\r\n", "f is not UTF-8 at line 3"},
		"GBK":            {"a\n\xc4\xe3\xba\xc3\n", "f is not UTF-8 at line 2"},
		"a wrong mark":   {"\xef\xbb\xbfa\ncaf\xe9", "f is not UTF-8 at line 2"},
		"far in":         {strings.Repeat("é\n", 300) + "\xc3", "f is not UTF-8 at line 301"},
		"lone surrogate": {"\xff\xfe\n\x00\x00\xd8a\x00", "f is damaged UTF-16 at line 2"},
		"odd length":     {"\xfe\xff\x00a\x00", "f is damaged UTF-16 at line 1"},
		"binary":         {"a\x00b\xe9", "f is not text"},
		"too long":       {strings.Repeat("x", 1025), "f is over the limit of 1 KiB"},
	} {
		if got, err := ReadFrom(strings.NewReader(test.saved), "f", 1024); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %q, %v, want %q", name, got, err, test.want)
		}
	}
}

func TestAnyTextSurvivesEachEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		mark := rapid.SampledFrom([]Mark{markUTF8, markUTF16LE, markUTF16BE}).Draw(t, "mark")
		text := string(rapid.SliceOf(rapid.SampledFrom([]rune("a\né\uFEFF\uFFFD\uFFFE日😀"))).Draw(t, "text"))
		if got, err := Decode(mark.Join(text), "f"); err != nil || string(got) != text {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

// FuzzDecode holds that a file is either refused or read with nothing lost.
func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xff\xfe\x00\xd8a"))
	f.Add([]byte("\xff\xfe\xff\xfea\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := Decode(data, "f")
		if err == nil && (!utf8.Valid(text) || !bytes.Equal(markOf(data).Join(string(text)), data)) {
			t.Fatalf("%q became %q", data, text)
		}
	})
}
