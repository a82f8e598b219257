package frontmatter

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestAliasesCannotExplode(t *testing.T) {
	header := "description: fine\na: &a [x,x,x,x,x,x,x,x,x]\n"
	for c := 'b'; c <= 'z'; c++ {
		header += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+",", 9) + "]\n"
	}
	for _, header := range []string{header, "description: fine\na: &a [*a]\n"} {
		d, err := Parse("---\n" + header + "---\n")
		if err != nil || d.Invalid == nil || d.Text("description") != "fine" {
			t.Errorf("got %q, %v, %v", d.Text("description"), d.Invalid, err)
		}
	}
}

func agreesWithYAML(t interface{ Fatalf(string, ...any) }, header string) {
	if quick := parseSimple(header); quick != nil {
		slow, err := decode(header)
		if diff := cmp.Diff(slow, quick); err != nil || diff != "" {
			t.Fatalf("%q: %v\n%s", header, err, diff)
		}
	}
}

func TestTheShortCutReadsWhatYAMLReads(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "b c", " ", ":", "#", "'", `"`, `\`, "null", "~", "é", "\u00a0", "\u2028", "\t", "-", "[", "1.10", "\n", "\nk: ", "=", "<<",
		">\n  ", "|-\n ", "\n  ", "\n  k: ", "\nm:\n  k: v"})
	rapid.Check(t, func(t *rapid.T) {
		agreesWithYAML(t, "name: "+strings.Join(rapid.SliceOfN(pieces, 1, 6).Draw(t, "value"), "")+"\n")
	})
	if parseSimple("name: a\ndescription: \"It's: so\"\nb: >-\n  c\n  d\ne:\n  f: g\n") == nil {
		t.Error("the short cut was not taken")
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"name: a\ndescription: 'b'\n", "description: a: b\nhint: [a] [b]\n", "a: >\n b\nc:\n- d\n", "a: |\n  b\n  c\nd:\n  e: f\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, header string) {
		if !utf8.ValidString(header) {
			return
		}
		agreesWithYAML(t, header+"\n")
		if d, err := Parse("---\n" + header + "\n---\nbody"); err == nil && (strings.Contains(d.Text("description"), "\n") || !strings.HasSuffix(d.Body, "body")) {
			t.Fatalf("%q gave %+v", header, d)
		}
	})
}
