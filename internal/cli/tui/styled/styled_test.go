package styled

import (
	"regexp"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"
)

func joined(rows []Line) string {
	var texts []string
	for _, row := range rows {
		texts = append(texts, row.String())
	}
	return strings.Join(texts, "|")
}

func TestWrap(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "> ",
		"one two three four":  "> one two|  three|  four",
		"eight ch   next":     "> eight ch|  next",
		"eight ch   ":         "> eight ch",
		"a unbreakableword":   "> a|  unbreaka|  bleword",
		"  indented":          ">   indent|  ed",
		"a日本語のテキスト":           "> a日本語|  のテキス|  ト",
		"a\tb":                "> a   b",
		"abcdefge\u0301hijkl": "> abcdefge\u0301|  hijkl",
	} {
		if got := joined(Text(Plain, text).Wrap(10, Hanging(Text(Dim, "> ")))); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestRenderAndCut(t *testing.T) {
	line := Text(Bold|Red, "a\x1b]0;x\a").Add(Plain, "\n")
	if got, want := line.Render(true), "\x1b[1;31m"+`a\x1b]0;x\x07`+"\x1b[0m"+`\n`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := Text(Plain, "日本語").Cut(4).String(); got != "日…" {
		t.Errorf("cut to %q", got)
	}
}

func TestRowsFitAndLoseNothing(t *testing.T) {
	sgr := regexp.MustCompile("\x1b\\[[0-9;]+m")
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "word", " ", "  ", "\t", "日", "é", "🙂", "\x1b[2J", "\u009b", "\r", "\xff"}), 0, 40)
	rapid.Check(t, func(t *rapid.T) {
		var line Line
		for i, piece := range pieces.Draw(t, "pieces") {
			line = line.Add(Style(i%3), piece)
		}
		width := rapid.IntRange(2, 30).Draw(t, "width")
		broken, wrapped := line.Break(width, Margin{}), line.Wrap(width, Hanging(Spaces(3)))
		for _, row := range append(append([]Line{line.Cut(width)}, broken...), wrapped...) {
			if row.Width() > width || strings.ContainsFunc(sgr.ReplaceAllString(row.Render(true), ""), unicode.IsControl) {
				t.Fatalf("the row %q", row.Render(true))
			}
		}
		bare := strings.NewReplacer(" ", "", "|", "").Replace
		if strings.ReplaceAll(joined(broken), "|", "") != line.String() || bare(joined(wrapped)) != bare(line.String()) {
			t.Fatalf("%q became %q and %q", line, joined(broken), joined(wrapped))
		}
	})
}
