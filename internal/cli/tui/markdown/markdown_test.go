package markdown

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// shown streams a document in pieces of a size.
func shown(s Stream, document string, size int, colour bool) string {
	var rows []styled.Line
	for piece := range slices.Chunk([]byte(document), size) {
		rows = append(rows, s.Write(string(piece))...)
		s.Pending()
	}
	var b strings.Builder
	for _, row := range append(rows, s.End()...) {
		b.WriteString(row.Render(colour) + "\n")
	}
	return b.String()
}

func TestBlocks(t *testing.T) {
	for name, test := range map[string]struct{ in, want string }{
		"gaps":        {"\n\n# Title\r\n\r\n\r\nText\n\n", "Title\n\nText\n"},
		"lists":       {"- one two three four five six\n  * nested\n10. ten and then some more words", "• one two three four\n  five six\n  • nested\n10. ten and then some\n    more words\n"},
		"quote":       {"> - quoted words that go on and on\n>\n> end", "│ • quoted words that go\n│   on and on\n│ \n│ end\n"},
		"code":        {"````go\n\t# *a*\n\n```\n| x\n````\n*b*", "````go\n    # *a*\n\n```\n| x\n````\nb\n"},
		"rule":        {"* * *", strings.Repeat("─", 24) + "\n"},
		"links":       {"[a *b*](http://x) f[i](y)", "a b (http://x) f[i](y)\n"},
		"names":       {`a_b_c ~/x ~/y 2 * 3 \*`, "a_b_c ~/x ~/y 2 * 3 *\n"},
		"not bold":    {"2*3*4 a*(b)*c 2**8-2**4\n__init__.py **a**b *c*", "2*3*4 a*(b)*c 2**8-2**4\n__init__.py ab c\n"},
		"nested code": {"1. a\n   ```go\n   if x {\n   \ty()\n   ```", "1. a\n   ```go\n   if x {\n       y()\n   ```\n"},
		"table":       {"| Name | N |\n|---|--:|\n| 日本 | 1 |\n| a\\|b | 100 |\nafter", "Name    N\n────  ───\n日本    1\na|b   100\nafter\n"},
		"narrowed":    {"|A|B|\n|-|-|\n|x|words that do not fit in it|", "A  B\n─  ─────────────────────\nx  words that do not fit\n   in it\n"},
		"too wide":    {"|A|B|C|\n|-|-|-|\n|aaaaaaaaa|bbbbbbbbb|ccccccccc|", "A: aaaaaaaaa\nB: bbbbbbbbb\nC: ccccccccc\n"},
		"extra cells": {"|A|\n|-|\n|x|y|", "A\n─  ─\nx  y\n"},
		"no table":    {"| just\n| bars", "| just\n| bars\n"},
	} {
		if diff := cmp.Diff(test.want, shown(Stream{Width: 24}, test.in, 3, false)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestStylesOrMarks(t *testing.T) {
	const document = "**a** `b` ~~c~~\n```diff\n+d"
	if got, want := shown(Stream{Width: 40}, document, 1, true), "\x1b[1ma\x1b[0m \x1b[36mb\x1b[0m \x1b[9mc\x1b[0m\n\x1b[2m```diff\x1b[0m\n\x1b[32m+d\x1b[0m\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := shown(Stream{Width: 40, Marks: true}, document, 1, false); got != document+"\n" {
		t.Errorf("with no styles: %q", got)
	}
}

func TestCodeIsColoured(t *testing.T) {
	marks := strings.NewReplacer("\x1b[36m", "<k ", "\x1b[32m", "<s ", "\x1b[2m", "<c ", "\x1b[0m", ">")
	for _, c := range []struct{ language, line, want string }{
		{"go", `if x.type == "a\"//" { // for`, `<k if> x.type == <s "a\"//"> { <c // for>`},
		{"sh", `for n in $# 'a b'; do # it's`, `<k for> n <k in> $# <s 'a b'>; <k do><c  # it's>`},
		{"rust", `fn f<'a>(x: &'a str)`, `<k fn> f<'a>(x: &'a str)`},
		{"", `if "so"`, `if "so"`},
	} {
		if got := marks.Replace(highlight(c.language, c.line).Render(true)); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestALineWithNoEndIsLetGo(t *testing.T) {
	s := Stream{Width: 80}
	if rows := s.Write(strings.Repeat("word ", 20000)); len(rows) < 1000 || len(s.Pending()) > maxLine/70 {
		t.Errorf("%d rows are final, and %d pending", len(rows), len(s.Pending()))
	}
}

func TestInlineStyles(t *testing.T) {
	marks := strings.NewReplacer("\x1b[1m", "<b ", "\x1b[3m", "<i ", "\x1b[1;3m", "<bi ", "\x1b[9m", "<s ", "\x1b[4m", "<u ", "\x1b[2m", "<d ", "\x1b[36m", "<c ", "\x1b[0m", ">")
	for in, want := range map[string]string{
		"*A**B**C* __D__":            "<i A><bi B><i C> <b D>",
		"`` a`\\* `` \\*":            "<c a`\\*> *",
		"~~a~~ ~/a:~/b ~~~c~~~":      "<s a> ~/a:~/b ~~~c~~~",
		"[a](x/f(1) 'T') ![](y.png)": `<u a><d  (x/f(1) "T")> <d  (y.png)>`,
		"[`a.go`](a.go)":             "\x1b[4;36ma.go>",
		"List<T> &#27; <b>x</b>":     "List<T> &#27; <b>x</b>",
		"[1]: http://x \\":           "[1]: http://x \\",
	} {
		if got := marks.Replace(new(Stream).inline(in, styled.Plain).Render(true)); got != want {
			t.Errorf("%s: got %q, want %q", in, got, want)
		}
	}
}

func TestNoWordIsLost(t *testing.T) {
	marks := []string{"*", "**", "_", "~~", "`", "```", "[", "![", "](", "]", ")", "/", `"`, "<", ">", "\\", "&", ";", ":", "|", "|-|\n", "- ", "1. ", "# ", " ", "    ", "\t", "\r", "\n"}
	pieces := rapid.SliceOfN(rapid.SampledFrom(append(marks, "", "", "", "")), 1, 24)
	rapid.Check(t, func(t *rapid.T) {
		var document, letters string
		for i, piece := range pieces.Draw(t, "pieces") {
			if piece == "" {
				piece = string(rune('A' + i))
				letters += piece
			}
			document += piece
		}
		got := shown(Stream{Width: 200}, document, 5, false)
		for _, letter := range letters {
			if !strings.ContainsRune(got, letter) {
				t.Fatalf("%q is shown as %q, without %c", document, got, letter)
			}
		}
	})
}

// FuzzStream holds that rows are safe, and the same however the text was split.
func FuzzStream(f *testing.F) {
	f.Add("# a\n- **b** [c](d.e) `f`\n\n|g|h|\n|-|-:|\n|日|\x1b[2J|\n> ```\n~~~\n\u009b\r\n", uint8(20), uint8(2))
	f.Add("- ```go\n  \tif \"\x1b\" /* \xff\n```sh\n#", uint8(9), uint8(0))
	f.Fuzz(func(t *testing.T, document string, width, size uint8) {
		s := Stream{Width: int(width)}
		whole := shown(s, document, len(document)+1, false)
		if split := shown(s, document, int(size)+1, false); split != whole {
			t.Errorf("whole: %q\nsplit: %q", whole, split)
		}
		if strings.ContainsFunc(whole, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Errorf("a control character is in %q", whole)
		}
	})
}

// BenchmarkStream writes replies in pieces of 16 bytes, and redraws after each.
func BenchmarkStream(b *testing.B) {
	const part = "## Plan\n\nThe **parser** reads `go.mod`, and [its guide](https://example.com/guide) says *why* it does so in one pass.\n\n" +
		"- one\n  - two\n\n| a | b |\n|---|--:|\n| x | 1 |\n\n```go\nfunc main() { return }\n```\n"
	for _, kib := range []int{16, 256} {
		b.Run(fmt.Sprint(kib, " KiB"), func(b *testing.B) {
			document := strings.Repeat(part, kib<<10/len(part))
			b.SetBytes(int64(len(document)))
			for b.Loop() {
				shown(Stream{Width: 100}, document, 16, true)
			}
		})
	}
}

// BenchmarkRedraw has the most that can be pending.
func BenchmarkRedraw(b *testing.B) {
	line := func(piece string) string { return strings.Repeat(piece, maxLine/len(piece)) }
	for name, pending := range map[string]string{
		"prose": line("some **bold** words "), "quotes": line(">"), "lists": line("+ "), "links": line("[a]("), "brackets": line("["), "emphasis": line("*A _A "),
		"table": "|a|b|\n|-|-|\n" + strings.Repeat("| `name` | what it **does** |\n", maxTableRows-2),
	} {
		b.Run(name, func(b *testing.B) {
			s := Stream{Width: 100}
			s.Write(pending)
			for b.Loop() {
				s.Pending()
			}
		})
	}
}
