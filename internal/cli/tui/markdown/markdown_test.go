package markdown

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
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

// TestInlineAgreesWithGoldmark compares the style of each character. Its letters are
// capitals, since small ones can be code that is left as it is.
func TestInlineAgreesWithGoldmark(t *testing.T) {
	type char struct {
		Byte  byte
		Style styled.Style
	}
	parser := goldmark.DefaultParser()
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"*", "**", "_", "__", "`", "A", "B", " ", "."}), 1, 14)
	rapid.Check(t, func(t *rapid.T) {
		source := []byte("x " + strings.Join(pieces.Draw(t, "pieces"), "") + " x")
		var got, want []char
		add := func(to *[]char, text string, style styled.Style) {
			for _, b := range []byte(text) {
				*to = append(*to, char{b, style})
			}
		}
		var walk func(ast.Node, styled.Style)
		walk = func(n ast.Node, style styled.Style) {
			switch n := n.(type) {
			case *ast.Text:
				add(&want, string(n.Value(source)), style)
			case *ast.CodeSpan:
				style |= styled.Cyan
			case *ast.Emphasis:
				style |= []styled.Style{1: styled.Italic, 2: styled.Bold}[n.Level]
			}
			for child := n.FirstChild(); child != nil; child = child.NextSibling() {
				walk(child, style)
			}
		}
		walk(parser.Parse(text.NewReader(source)), styled.Plain)
		for _, p := range emphasise(scan(string(source))) {
			add(&got, p.text, p.style)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q: %s", source, cmp.Diff(want, got))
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
