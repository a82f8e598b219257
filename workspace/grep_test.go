package workspace_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/internal/text/textfile"
)

func TestGrepGlob(t *testing.T) {
	r := open(t, files{"a.go": "x", "b.ts": "x", "src/c.go": "x", "src/x/d.go": "x", "src/e.js": "x", "x": "x"})
	for _, c := range []struct{ path, glob, want string }{
		{"", "*.go", "a.go src/c.go src/x/d.go"},
		{"", "*.{ts,js}", "b.ts src/e.js"},
		{"", "src/*.go", "src/c.go"},
		{"", "/*.go", "a.go"},
		{"", "./src/**/*.go", "src/c.go src/x/d.go"},
		{"", r.dir + "/*.ts", "b.ts"},
		{"src", "x/*", "src/x/d.go"},
		{"src", "src/x/*", "src/x/d.go"},
		{"", "!*.go", "b.ts src/e.js x"},
		{"", "!src/**", "a.go b.ts x"},
		{"", "!x", "a.go b.ts src/c.go src/e.js"},
		{"", "!x/", "a.go b.ts src/c.go src/e.js x"},
		{"a.go", "*.ts", "a.go"},
	} {
		got := r.call("grep", args{"pattern": "x", "path": c.path, "glob": c.glob, "files_only": true})
		if got.Text != strings.ReplaceAll(c.want, " ", "\n")+"\n" {
			t.Errorf("%s in %q: got %q, want %s", c.glob, c.path, got.Text, c.want)
		}
	}
	r.call("grep", args{"pattern": "x", "glob": "*.rs"}).is(belay.CodeNoMatch).says("No file matches the glob.")
	r.call("grep", args{"pattern": "y", "glob": "*.go"}).is(belay.CodeNoMatch).says("No lines match.")
	r.call("grep", args{"pattern": "x", "glob": "{a"}).is(belay.CodeArgumentError, "The glob")
}

func TestGrepOptions(t *testing.T) {
	r := open(t, files{"a": "1\r\nhit\r\n3\r\n4\r\n5\r\nhit\r\nhit\r\n8", "b": "HIT\n", "c": "hit\n"})
	r.call("grep", args{"pattern": "hit", "context": 1}).says("a\n1-1\n2:hit\n3-3\n--\n5-5\n6:hit\n7:hit\n8-8\nc\n1:hit\n")
	r.call("grep", args{"pattern": "hit", "context": 1, "limit": 1}).ok("The first 1 of 4 matching lines", "Raise the limit").says("a\n1-1\n2:hit\n3-3\n")
	r.call("grep", args{"pattern": "HIT", "context": 1000}).ok("at most 40").says("b\n1:HIT\n")
	r.call("grep", args{"pattern": "z|hit", "ignore_case": true, "files_only": true, "limit": 2}).ok("The first 2 of 3 files").says("a\nb\n")
	r.call("grep", args{"pattern": "hit", "context": -1}).is(belay.CodeArgumentError)
	files{"many": strings.Repeat("x\n", 300)}.put(t, r.dir)
	r.call("grep", args{"pattern": "x", "limit": 1000}).ok("The first 200 of 300")
}

// The padding puts the ends of chunks on each side of the matches, and several in one context.
func TestGrepContextIsRipgreps(t *testing.T) {
	rg, r, random := testenv.Program(t, "rg"), open(t, nil), rand.New(rand.NewPCG(1, 1))
	for round := range 20 {
		var text strings.Builder
		for i := range 40 {
			word := []string{"hit", "a", "b", "c", "d", "e"}[random.IntN(6)]
			fmt.Fprintf(&text, "%s%d%s\n", word, i, strings.Repeat(" ", random.IntN(2)*random.IntN(90_000)))
		}
		files{"f": text.String() + "hit"}.put(t, r.dir)
		context := 1 + round%5
		want, err := exec.Command(rg, "--no-config", "-n", fmt.Sprint("-C", context), "hit", r.dir+"/f").Output()
		must(t, err)
		words := func(s string) string { return strings.Join(strings.Fields(strings.ReplaceAll(s, "...", "")), " ") }
		if got, want := words(r.call("grep", args{"pattern": "hit", "context": context}).Text), words("f\n"+string(want)); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
}

func TestGrepMasksContextAcrossChunks(t *testing.T) {
	line := strings.Repeat("Q7", 32) + "\n"
	r, key := open(t, nil), "-----BEGIN "+"PRIVATE KEY-----\n"+strings.Repeat(line, 4)+"-----END "+"PRIVATE KEY-----\n"
	for short := 0; short < len(key)+30; short += 30 {
		files{"f": strings.Repeat("\n", 64<<10-short) + "above\n" + key + "below\n"}.put(t, r.dir)
		for _, pattern := range []string{"above", "below"} {
			if got := r.call("grep", args{"pattern": pattern, "context": 5}).without("Q7"); strings.Count(got.Text, "-[masked:private-key:") != 4 {
				t.Fatalf("got %s", got.Text)
			}
		}
	}
}

func TestGrepNamesWhatItsEncodingHid(t *testing.T) {
	const little, big textfile.Mark = "\xff\xfe", "\xfe\xff"
	r := open(t, files{
		"bin/elf": "\x7fELF\x02\x01\x01\x00\x00\x00", "bin/png": "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "bin/numbers": "\x01\x00\x02\x00\x03\x00", "bin/mp3": "\xff\xfe\x00\x00\x01",
		"old/latin": "caf\xe9\n", "old/new": "café\n",
		"wide/a": string(little.Join("café\r\n")[2:]), "wide/b": string(big.Join("привет, café и мир\n")[2:]),
		"wide/c": string(little.Join("café\n")) + strings.Repeat("x\x00", 8<<20), "wide/d": string(little.Join("café\n")) + "\x00\xd8",
	})
	for _, a := range []args{{"pattern": "café", "path": "bin"}, {"pattern": "caf", "path": "old"}} {
		if notes := r.call("grep", a).Notes; len(notes) > 0 {
			t.Errorf("%v: got %q", a, notes)
		}
	}
	r.call("grep", grep("café")).ok(`16 MiB: "wide/a", "wide/b", "wide/c" and 1 more.`, `missed: "old/latin".`).says("old/new\n1:café\n")
	r.call("grep", args{"pattern": "caf", "path": "wide/a"}).is(belay.CodeToolError, "UTF-16", "iconv")
}
