package textedit

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/internal/text/textfile"
)

func joined(least int, parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), least, 12), func(s []string) string { return strings.Join(s, "") })
}

// An edit is a plain replacement, carried out in the file's own style.
func TestReplaceIsPlainReplacementInTheFilesStyle(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []rune(joined(1, "a", "b", "é", "è", "\n", "$1").Draw(t, "text") + "\n")
		start := rapid.IntRange(0, len(text)-1).Draw(t, "start")
		from := string(text[start:rapid.IntRange(start+1, len(text)).Draw(t, "end")])
		to := joined(0, "a", "é", "ê", "\n", "$1").Filter(func(s string) bool { return s != from }).Draw(t, "to")
		styles := rapid.SampledFrom([]func(string) string{toLF, toCRLF})
		style, sent := styles.Draw(t, "file"), styles.Draw(t, "arguments")
		bom := rapid.SampledFrom([]textfile.Mark{"", "\ufeff", "\xff\xfe", "\xfe\xff"}).Draw(t, "bom")

		got, lines, err := Decode(File{style(string(text)), bom}.Bytes()).Replace(sent(from), sent(to), true)
		want := File{style(strings.ReplaceAll(string(text), from, to)), bom}
		if err != nil || !bytes.Equal(got.Bytes(), want.Bytes()) || len(lines) != strings.Count(string(text), from) {
			t.Fatalf("got %q at %v (%v), want %q", got.Text, lines, err, want.Text)
		}
	})
}

func TestBytesAroundAnEditAreKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		around := joined(0, "a", "\n", "\r\n", "\r", "\xe9", "é", " ", "\ufeff")
		before, after := around.Draw(t, "before"), around.Draw(t, "after")
		got, _, err := Decode([]byte(before+"<old>"+after)).Replace("<old>", "new", false)
		if err != nil || string(got.Bytes()) != before+"new"+after {
			t.Fatalf("got %q (%v)", got.Bytes(), err)
		}
	})
}

func FuzzReplace(f *testing.F) {
	f.Add([]byte("a\r\nb\n\xe9"), "a\nb", "c", false)
	f.Add([]byte("\xff\xfea\x00\x00\xd8"), "\n\n", "x", true)
	f.Fuzz(func(t *testing.T, data []byte, from, to string, all bool) {
		file := Decode(data)
		if !bytes.Equal(file.Bytes(), data) {
			t.Fatalf("%q came back as %q", data, file.Bytes())
		}
		got, _, err := file.Replace(from, to, all)
		if err != nil {
			return
		}
		plain := func(s string) string { return strings.ReplaceAll(s, "\r", "") }
		if want := strings.ReplaceAll(toLF(file.Text), toLF(from), toLF(to)); plain(got.Text) != plain(want) {
			t.Fatalf("got %q, want %q", got.Text, want)
		}
	})
}
