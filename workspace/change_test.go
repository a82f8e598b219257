package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/workspace"
)

const bom = "\xef\xbb\xbf"

func edit(path, from, to string) args { return args{"path": path, "old_text": from, "new_text": to} }

func TestEditChangesOnlyWhatWasAsked(t *testing.T) {
	for _, c := range []struct{ name, file, from, to, want string }{
		{"LF matches CRLF", "a\r\nb\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\n"},
		{"CRLF matches LF", "a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"},
		{"CR is never doubled", "a\r\nb\r\n", "a\r\n", "x\r\ny\r\n", "x\r\ny\r\nb\r\n"},
		{"a new line takes the file's ending", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"mixed endings stay", "a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nB\nc\nd", "a\r\nB\nc\r\nd\n"},
		{"the mark stays", bom + "one\ntwo\n", "one", "1", bom + "1\ntwo\n"},
		{"Latin-1 stays", "x=1\n#caf\xe9\n", "x=1", "x=2", "x=2\n#caf\xe9\n"},
		{"UTF-16 stays", "\xff\xfea\x00\r\x00\n\x00", "a", "é\nb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\r\x00\n\x00"},
		{"dollars are literal", "price\n", "price", "$1 $$ ${x} \\1 $&", "$1 $$ ${x} \\1 $&\n"},
		{"no newline is added", "a", "a", "b", "b"},
		{"a colour is just text", "c: #000000\n", "#000000", "#FF0000", "c: #FF0000\n"},
		{"to nothing", "a\nb\n", "a\nb\n", "", ""},
		{"characters that share bytes", "é\n", "é", "è", "è\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := open(t, files{"f": c.file})
			r.call("edit", edit("f", c.from, c.to)).ok("Edited f")
			r.holds("f", c.want)
		})
	}
}

func TestFailedEditSaysWhyAndChangesNothing(t *testing.T) {
	const code = "package p\n\nfunc add(a, b int) int {\n\tsum := a + b\n\treturn sum\n}\n\nfunc nop() {\n}\n"
	for _, c := range []struct{ name, file, from, to, want string }{
		{"indentation", code, "    sum := a + b\n    return sum", "x", "line 4, and differs only in whitespace:\n\tsum := a + b\n\treturn sum"},
		{"one line of several", code, "func add(a, b int) int {\n\tsum := a - b\n\treturn sum\n}", "x", "line 3, and first differs at line 4:\nfunc add"},
		{"a typo", code, "func ad(a, b int)", "x", "line 3:\nfunc add(a, b int) int {"},
		{"nothing like it", code, "zzzqqq", "x", "Nothing in the file resembles it"},
		{"several", "x\ny\nx\n", "x", "z", "lines 1, 3; add text"},
		{"overlapping", "aaa", "aa", "b", "more than once"},
		{"empty", "a", "", "b", "use write"},
		{"the same", "a", "a", "a", "the same"},
		{"non-ASCII into Latin-1", "x=1\n#caf\xe9\n", "x=1", "x=é", "only ASCII"},
		{"binary", "a\x00b", "a", "c", "binary"},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := open(t, files{"f": c.file})
			r.call("edit", edit("f", c.from, c.to)).is(belay.CodeToolError, c.want)
			r.holds("f", c.file)
		})
	}
}

func TestReplaceAll(t *testing.T) {
	r := open(t, files{"f": "x\r\ny x\n", "big": strings.Repeat("x", 1<<20)})
	r.call("edit", args{"path": "f", "old_text": "x", "new_text": "x\nx", "replace_all": true}).ok("2 replacements, at lines 1, 2")
	r.holds("f", "x\r\nx\r\ny x\nx\n")
	r.call("edit", args{"path": "big", "old_text": "x", "new_text": strings.Repeat("y", 1<<16), "replace_all": true}).is(belay.CodeToolError, "16 MiB")
}

func TestWrite(t *testing.T) {
	r := open(t, files{"dos": bom + "a\r\nb\r\n", "latin": "caf\xe9\n", "dir/f": ""})
	r.call("write", args{"path": "a/b/c.txt", "content": "hi\n"}).ok("Created a/b/c.txt (3 bytes)")
	r.holds("a/b/c.txt", "hi\n")
	r.call("write", args{"path": "a/b/c.txt", "content": ""}).ok("Replaced")
	r.holds("a/b/c.txt", "")
	r.call("read", args{"path": "dos"}).ok()
	r.call("write", args{"path": "dos", "content": "c\nd\n"}).ok("were kept")
	r.holds("dos", bom+"c\r\nd\r\n")
	r.call("write", args{"path": "latin", "content": "caf\uFFFD!\n"}).is(belay.CodeToolError, "would be lost")
	r.holds("latin", "caf\xe9\n")
	r.call("read", args{"path": "latin"}).ok()
	r.call("write", args{"path": "latin", "content": "café\n"}).ok("was not UTF-8, and now is")
	r.call("write", args{"path": "dir", "content": "x"}).is(belay.CodeToolError, "is a folder")
	r.call("write", args{"path": "new/", "content": "x"}).is(belay.CodeToolError, "is a folder")
	r.call("write", args{"path": "dos/x", "content": "x"}).is(belay.CodeToolError, "a file stands where a folder is needed")
	r.call("write", args{"path": strings.Repeat("n", 255), "content": "x"}).ok()
	r.call("edit", edit("missing/f", "a", "b")).is(belay.CodeToolError, "use write")
	r.lacks("missing")
	r.call("glob", args{"pattern": "**/*.tmp"}).is(belay.CodeNoMatch)
}

func TestChangeKeepsLinksAndMode(t *testing.T) {
	r := open(t, files{"real.md": "a", "link.md": "-> real.md", "dangling": "-> made/later", "run.sh": "a", "one": "a"})
	must(t, os.Symlink(filepath.Join(r.dir, "real.md"), filepath.Join(r.dir, "absolute.md")))
	must(t, os.Chmod(filepath.Join(r.dir, "run.sh"), 0o757))
	must(t, os.Link(filepath.Join(r.dir, "one"), filepath.Join(r.dir, "two")))

	r.call("edit", edit("link.md", "a", "b")).ok()
	r.call("edit", edit("absolute.md", "b", "c")).ok()
	r.holds("real.md", "c")
	if target, _ := os.Readlink(filepath.Join(r.dir, "link.md")); target != "real.md" {
		t.Error("the link was replaced")
	}
	r.call("write", args{"path": "dangling", "content": "x"}).ok()
	r.holds("made/later", "x")

	r.call("edit", edit("run.sh", "a", "b")).ok()
	if info, _ := os.Stat(filepath.Join(r.dir, "run.sh")); info.Mode() != 0o757 {
		t.Errorf("the mode is %v", info.Mode())
	}
	r.call("edit", edit("one", "a", "longer")).ok()
	r.holds("two", "longer")
	r.call("read", args{"path": "two"}).ok()
	r.call("write", args{"path": "two", "content": "s"}).ok()
	r.holds("one", "s")
}

func TestTwoEditsInOneTurnBothLand(t *testing.T) {
	r := open(t, files{"f": "a b"})
	r.call("read", args{"path": "f"}).ok()
	r.model <- []belay.ToolCall{{Name: "edit", Args: encode(edit("f", "a", "1"))}, {Name: "edit", Args: encode(edit("f", "b", "2"))}}
	r.next().ok().without("has changed")
	r.next().ok().without("has changed")
	r.holds("f", "1 2")
}

func TestEditsFromManySessionsAllLand(t *testing.T) {
	const n = 16
	var before, after string
	for i := range n {
		before, after = before+fmt.Sprintf("<%d>", i), after+fmt.Sprintf("[%d]", i)
	}
	r := open(t, files{"f": before})
	shared := tool(t, workspace.Config{Dir: r.dir}, "edit")
	var sessions sync.WaitGroup
	for i := range n {
		sessions.Go(func() {
			got, _ := shared.Handler(t.Context(), encode(edit("f", fmt.Sprintf("<%d>", i), fmt.Sprintf("[%d]", i))))
			result{t, got}.ok()
		})
	}
	sessions.Wait()
	r.holds("f", after)
}

func TestChangeSinceReadIsNotLost(t *testing.T) {
	r := open(t, files{"f": "a b\n"})
	path := filepath.Join(r.dir, "f")
	r.call("read", args{"path": "f"}).ok()
	info, _ := os.Stat(path)
	files{"f": "a c\n"}.put(t, r.dir) // the same size, and then the same time
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))

	r.call("write", args{"path": "./f", "content": "mine"}).is(belay.CodeToolError, "has changed", "Read it again")
	r.call("edit", edit("f", "a", "z")).ok("has changed")
	r.holds("f", "z c\n")
	r.call("write", args{"path": "f", "content": "mine"}).is(belay.CodeToolError, "has changed")
	r.call("read", args{"path": "f"}).says("z c\n")
	must(t, os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0))) // which changes nothing
	r.call("write", args{"path": "f", "content": "mine"}).ok()
	r.holds("f", "mine")

	r.call("read", args{"path": "new"}).is(belay.CodeToolError)
	files{"new": "theirs"}.put(t, r.dir)
	r.call("write", args{"path": "new", "content": "mine"}).is(belay.CodeToolError, "have not read it")
	r.holds("new", "theirs")
}

func TestChangeBetweenRunsIsNotLost(t *testing.T) {
	dir := folder(t, files{"f": "old"})
	tools, err := workspace.Tools(workspace.Config{Dir: dir})
	must(t, err)
	agent, err := belay.New(belay.Config{Tools: tools})
	must(t, err)
	call := func(session, name string, a args) (got result) {
		for event, err := range agent.Session(session).CallTool(t.Context(), name, encode(a)) {
			must(t, err)
			if event.Type == belay.EventToolResult {
				got = result{t, *event.Result}
			}
		}
		return got
	}
	call("first", "read", args{"path": "f"}).ok()
	call("second", "write", args{"path": "f", "content": "theirs"}).ok()
	call("first", "write", write("f")).is(belay.CodeToolError, "has changed")
}

func TestReaderNeverSeesHalfAWrite(t *testing.T) {
	versions := []string{strings.Repeat("a", 1<<18), strings.Repeat("b", 1<<17)}
	dir := folder(t, files{"f": versions[0]})
	write, done := tool(t, workspace.Config{Dir: dir}, "write"), make(chan struct{})
	go func() {
		defer close(done)
		for i := range 20 {
			got, _ := write.Handler(t.Context(), encode(args{"path": "f", "content": versions[i%2]}))
			result{t, got}.ok()
		}
	}()
	for {
		if data, err := os.ReadFile(filepath.Join(dir, "f")); string(data) != versions[0] && string(data) != versions[1] {
			t.Errorf("read %d bytes (%v)", len(data), err)
			<-done
		}
		select {
		case <-done:
			return
		default:
		}
	}
}

// An approval holds only while the preview stays the same.
func TestPreviewTellsBinaryFilesOfOneSizeApart(t *testing.T) {
	preview := func(data string) string {
		config := workspace.Config{Dir: folder(t, files{"f": data})}
		return tool(t, config, "write").Preview(t.Context(), encode(args{"path": "f", "content": "x"}))
	}
	if got := preview("\x00\x01\x02"); got == preview("\x00\x01\x03") {
		t.Errorf("both are %q", got)
	}
}

func TestPreview(t *testing.T) {
	config := workspace.Config{Dir: folder(t, files{"f": "a\nb\n", "../secret": "key\n"})}
	for _, c := range []struct {
		tool string
		args args
		want string
	}{
		{"edit", edit("f", "b", "c"), "--- f\n+++ f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"},
		{"write", args{"path": "d/new", "content": "x\n"}, "--- /dev/null\n+++ d/new\n@@ -0,0 +1 @@\n+x\n"},
		{"write", args{"path": "../secret", "content": "x\n"}, "As things stand, this call would fail."},
		{"edit", edit("f", "zzz", "c"), "As things stand, this call would fail."},
		{"shell", args{"command": "make", "workdir": "sub\nrm x", "background": true}, "# in \"sub\\nrm x\"\n# in the background\nmake"},
	} {
		if got := tool(t, config, c.tool).Preview(t.Context(), encode(c.args)); !strings.HasPrefix(got, c.want) || strings.Contains(got, "key") {
			t.Errorf("%s %v: got %q, want %q", c.tool, c.args, got, c.want)
		}
	}
	if entries, _ := os.ReadDir(config.Dir); len(entries) != 1 {
		t.Errorf("a preview made files: %v", entries)
	}
}
