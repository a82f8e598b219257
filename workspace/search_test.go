package workspace_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/belay/belay"
)

func grep(pattern string) args { return args{"pattern": pattern} }

func TestGrep(t *testing.T) {
	r := open(t, files{
		"b.go": "one\nTwo\nthree two", "a/dos.txt": bom + "two\r\n", ".hidden": "two\n", "binary": "two\x00", ".git/HEAD": "two",
		"wide": "\xff\xfet\x00w\x00o\x00", "latin": "caf\xe9 four\n", "report": `{"ok": false}`,
	})
	r.call("grep", grep("two")).ok().says(".hidden\n1:two\na/dos.txt\n1:two\nb.go\n3:three two\nwide\n1:two\n")
	r.call("grep", args{"pattern": "(?i)^two$", "path": "b.go"}).says("b.go\n2:Two\n")
	r.call("grep", args{"pattern": "^two$", "path": "a"}).says("a/dos.txt\n1:two\n")
	r.call("grep", grep("four")).says("latin\n1:caf\uFFFD four\n")
	r.call("grep", grep(`one\sTwo`)).is(belay.CodeNoMatch)
	r.call("grep", grep(`^$`)).is(belay.CodeNoMatch)
	r.call("grep", grep(`one\nTwo`)).is(belay.CodeArgumentError, "one line at a time")
	r.call("grep", grep("f(")).is(belay.CodeArgumentError, "missing closing )", "backslash")
	r.call("grep", grep("")).is(belay.CodeArgumentError)
	r.call("grep", args{"pattern": "x", "path": "missing"}).is(belay.CodeToolError, "no such file")
	r.call("grep", args{"pattern": "two", "path": "binary"}).is(belay.CodeToolError, "binary")
}

func TestGrepLargeFiles(t *testing.T) {
	var text, want strings.Builder
	for i := 1; i <= 50_000; i++ {
		fmt.Fprintf(&text, "line %d\n", i)
		if i%500 == 0 {
			fmt.Fprintf(&want, "%d:line %d\n", i, i)
		}
	}
	r := open(t, files{"f": text.String(), "min.js": strings.Repeat("é", 200_000) + "needle" + strings.Repeat("é", 200_000) + "\nneedle\n"})
	r.call("grep", grep("[05]00$")).says("f\n" + want.String())
	if got := r.call("grep", grep("needle")).ok("1:...é", "éneedleé", "é...\n2:needle\n").without("\uFFFD"); len(got.Text) > 400 {
		t.Errorf("got %d bytes", len(got.Text))
	}
}

func TestSearchesKeepTheFirstAndCountAll(t *testing.T) {
	tree := files{}
	var lines, paths string
	for i := range 1200 {
		name := fmt.Sprintf("d%02d/f%04d", i/40, i)
		tree[name] = "x\nx\n"
		if i < 100 {
			lines += name + "\n1:x\n2:x\n"
		}
		if i < 500 {
			paths += name + "\n"
		}
	}
	r := open(t, tree)
	r.call("grep", grep("x")).ok("The first 200 of 2400 matching lines, which are in 1200 files").says(lines)
	r.call("glob", grep("**/f*")).ok("The first 500 of 1200 files").says(paths)
}

func TestGlob(t *testing.T) {
	r := open(t, files{"a.go": "", "b.ts": "", "src/c.go": "", "src/x/d.go": "", "src/e.js": "", "app/[id]/page.ts": ""})
	r.call("glob", grep("*.go")).says("a.go\n")
	r.call("glob", grep("./**/*.go")).says("a.go\nsrc/c.go\nsrc/x/d.go\n")
	r.call("glob", grep("*/*.{go,js}")).says("src/c.go\nsrc/e.js\n")
	r.call("glob", grep("{a.go,src/x/d.go}")).says("a.go\nsrc/x/d.go\n")
	r.call("glob", grep(r.dir+"/src/*.go")).says("src/c.go\n")
	r.call("glob", grep(`app/\[id\]/*`)).says("app/[id]/page.ts\n")
	r.call("glob", args{"pattern": "*", "path": "app/[id]"}).says("app/[id]/page.ts\n")
	r.call("glob", args{"pattern": "x/*", "path": "src"}).says("src/x/d.go\n")
	r.call("glob", grep("*.js")).is(belay.CodeNoMatch, "**/*.js")
	r.call("glob", grep("nowhere/*")).is(belay.CodeNoMatch, "no folder nowhere")
	r.call("glob", args{"pattern": "*", "path": "nowhere"}).is(belay.CodeToolError)
	r.call("glob", grep("[a")).is(belay.CodeArgumentError)
	r.call("glob", grep(strings.Repeat("{a,b}", 40))).is(belay.CodeArgumentError, "choices")
}

func TestSearchHonoursGitignore(t *testing.T) {
	r := open(t, files{
		".gitignore": bom + "*.log\r\n!keep.log\r\n/build/\r\n", ".git/info/exclude": "local\nkeep.log\n", "sub/.gitignore": "!sub.log\ngen\n",
		"a.log": "hit", "keep.log": "hit", "local": "hit", "build/out.log": "hit", "gen": "hit",
		"sub/sub.log": "hit", "sub/b.log": "hit", "sub/gen/f": "hit", "sub/build/f": "hit", "sub/local": "hit",
		"nested/.git/HEAD": "", "nested/own.log": "hit",
	})
	r.call("grep", grep("hit")).says("gen\n1:hit\nkeep.log\n1:hit\nnested/own.log\n1:hit\nsub/build/f\n1:hit\nsub/sub.log\n1:hit\n")
	r.call("glob", grep("sub/**")).says("sub/.gitignore\nsub/build/f\nsub/sub.log\n")
	r.call("grep", args{"pattern": "hit", "path": "build"}).says("build/out.log\n1:hit\n")
	r.call("grep", args{"pattern": "hit", "path": "a.log"}).ok()
	r.call("glob", grep("**/out.log")).is(belay.CodeNoMatch, "What git ignores was left out")
}
