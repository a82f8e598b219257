package linematch

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// agree compares the lines that a Matcher finds with those that regexp does.
func agree(t interface{ Fatalf(string, ...any) }, expr string, texts ...string) {
	re, err := regexp.Compile(expr)
	p, ourErr := Compile(expr)
	if err != nil && ourErr == nil {
		t.Fatalf("%q was accepted", expr)
	}
	if err != nil {
		return
	}
	var m *Matcher
	if ourErr == nil {
		m = p.Matcher()
	}
	for _, text := range texts {
		var got, want []int
		offset := 0
		for line := range strings.Lines(text) {
			if re.MatchString(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")) {
				want = append(want, offset)
			}
			offset += len(line)
		}
		if m != nil { // a pattern is refused only if no line could match it
			for offset := range m.Lines([]byte(text)) {
				got = append(got, offset)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q in %.300q: got lines at %v, want %v", expr, text, got, want)
		}
	}
}

func joined(most int, parts ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most), func(s []string) string { return strings.Join(s, "") })
}

func TestAgreesWithRegexp(t *testing.T) {
	exprs := joined(6, "a", "ab", "k", "S", "é", "É", " ", ".", "(?s:.)", "|", "*", "+", "?", "{2}", "^", "$", "(?m:^)", `\b`, `\B`, `\w`, `\s`,
		"[^a]", "[KS]", `[\nk]`, "(ab|k)", "(a|)", "(?i)", "(?i:ask)", `\x{FFFD}`, `\n`, `\pL`)
	texts := joined(30, "a", "A", "b", "k", "K", "\u212a", "s", "S", "\u017f", "é", "É", " ", "\n", "\n", "\r\n", "\xff", "\xc3", "ASK")
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			agree(t, exprs.Draw(t, "expr"), rapid.SliceOfN(texts, 4, 4).Draw(t, "texts")...)
		}
	})
}

func TestPatternWithMoreStatesThanFit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := make([]byte, 60_000)
	for i := range text {
		text[i] = "ab"[random.IntN(2)]
		if i%1000 == 999 {
			text[i] = '\n'
		}
	}
	const expr = "a[ab]{20}$"
	agree(t, expr, string(text))
	p, _ := Compile(expr)
	m := p.Matcher()
	for range m.Lines(text) {
		if n := len(m.dfa.states); n > maxMemory/1024 {
			t.Fatalf("%d states are held", n)
		}
	}
}

func TestCommonByteFallsBack(t *testing.T) {
	agree(t, "aZ", strings.Repeat("Z", 500)+"\n"+strings.Repeat("Z", 500)+"aZ\n")
}

func TestNeedles(t *testing.T) {
	for expr, want := range map[string]string{
		`func \w+Handler\(`: "Handler(", "(?i)ToDo": "todo", "TODO|FIXME": "TODO FIXME", `\d+`: "", "a|b*": "", "(xyz)?a": "a", `[QZ]\d`: "Q Z",
	} {
		p, _ := Compile(expr)
		var got []string
		for _, n := range p.needles {
			got = append(got, string(n.text))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", expr, got, want)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add(`(?i)\bfoo|ba[rz]+$`, "a FOO\r\nbazz\n\xff")
	f.Add(`^\s*$`, "\n \nx")
	f.Fuzz(func(t *testing.T, expr, text string) { agree(t, expr, text) })
}
