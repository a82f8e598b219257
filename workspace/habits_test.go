package workspace_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

func TestOtherProductsArgumentsAreTaken(t *testing.T) {
	r := open(t, files{"f": "a\nb\na\n"})
	r.call("read", args{"file_path": "f", "offset": "2", "limit": nil, "description": "look"}).says("b\na\n")
	r.call("read", args{"file_path": "f", "path": "f"}).ok()
	r.call("read", args{"file_path": "f", "path": "g"}).is(belay.CodeArgumentError, "occurs twice")
	r.call("edit", args{"file_path": "f", "old_string": "a", "new_string": "c", "replace_all": "true"}).ok()
	r.call("edit", args{"file_path": "f", "edits": `[{"old_string":"b","new_string":"d"}]`}).ok()
	r.holds("f", "c\nd\nc\n")
	r.call("grep", args{"pattern": "D", "-i": true, "-n": true, "-A": 0, "-B": 1, "output_mode": "content", "include": "f"}).says("f\n1-c\n2:d\n3-c\n")
	r.call("grep", args{"pattern": "c", "output_mode": "files_with_matches", "head_limit": 5}).says("f\n")
	r.call("shell", args{"command": []string{"bash", "-lc", "echo $((1+1))"}, "timeout_ms": 60000}).says("2\n")
	r.call("shell", args{"cmd": []string{"echo", "$HOME; *"}, "timeout": 60}).says("$HOME; *\n")
	r.call("shell", args{"command": "sleep 100", "timeout": 1000}).is(belay.CodeToolTimeout)
	r.call("shell", args{"script": "true"}).is(belay.CodeArgumentError, "Required arguments: command")
}

func TestSeveralEditsAreAllOrNone(t *testing.T) {
	r := open(t, files{"f": "1\n2\n3\n4\n5\n6\n7\n8\n9\nx\n", ".env": "TOKEN=abcdef0123456789abcdef\nA=1\n"})
	pair := func(from, to string) args { return args{"old_text": from, "new_text": to} }
	r.call("edit", args{"path": "f", "edits": []args{pair("1", "one"), pair("0", "")}}).is(belay.CodeToolError, "edit 2 of 2")
	r.call("edit", args{"path": "f", "old_text": "1"}).is(belay.CodeArgumentError, "both old_text and new_text")
	r.call("edit", args{"path": "f", "edits": []args{pair("1", "one"), pair("one", "a\nb"), pair("x", "y")}}).
		ok("3 replacements", "From line 1 it now reads:\na\nb\n2\n3\nFrom line 9 it now reads:\n8\n9\ny")
	r.holds("f", "a\nb\n2\n3\n4\n5\n6\n7\n8\n9\ny\n")

	r.call("edit", args{"path": ".env", "edits": []args{pair("TOKEN=a", "# "), pair("# bcdef0123456789abcdeX", "")}}).is(belay.CodeToolError).without("89abcdef")
	r.call("edit", edit(".env", "TOKEN=a", "# ")).without("89abcdef")
}

func TestWriteReplacesOnlyWhatWasRead(t *testing.T) {
	dir := folder(t, files{"f": "a\nb\nc\n", "bin": "\x00\x01"})
	store := belay.NewMemoryStore()
	var turns []replay.Turn
	// Each call has an agent and tools of its own, as after a restart.
	call := func(name string, a args) (got result) {
		tools, err := workspace.Tools(workspace.Config{Dir: dir})
		must(t, err)
		turns = append(turns, replay.Call(name, string(encode(a))), replay.Say("done"))
		agent, err := belay.New(belay.Config{Model: replay.New(turns...), Tools: tools, Store: store})
		must(t, err)
		for e, err := range agent.Session("s").Send(t.Context(), belay.Text("go")) {
			must(t, err)
			if e.Result != nil {
				got = result{t, *e.Result}
			}
		}
		return got
	}
	replace := args{"path": "f", "content": "new"}
	call("write", replace).is(belay.CodeToolError, "have not read it")
	call("write", args{"path": "bin", "content": "new"}).is(belay.CodeToolError, "binary")
	call("read", args{"path": "f", "limit": 1}).ok()
	call("read", args{"path": "f", "offset": 3}).ok()
	call("write", replace).is(belay.CodeToolError, "only a part", "offset=2")
	call("read", args{"path": "f", "offset": 2}).ok()
	call("edit", edit("f", "b", "B")).ok()
	call("write", replace).ok("Replaced")
}

func TestAPageFitsASmallWindow(t *testing.T) {
	var text, got string
	for i := range 500 {
		text += fmt.Sprintln("line", i)
	}
	r := start(t, workspace.Config{Dir: folder(t, files{"f": text})}, func(c *belay.Config) { c.MaxResultBytes = 1500 })
	for range 3 {
		got += r.call("read", args{"path": "f", "offset": 1 + strings.Count(got, "\n")}).ok().Text
	}
	if got != text {
		t.Errorf("the pages come to %q", got)
	}
	r.call("grep", args{"pattern": "line"}).ok("The first").without("left out")
}

func TestAMissingNameGetsTheNearest(t *testing.T) {
	dir := folder(t, files{"Shot 9.41\u202fAM.txt": "", "cafe\u0301/menu.md": "", "src/main.go": "", "secret.txt": ""})
	r := start(t, workspace.Config{Dir: dir, Sandbox: sandbox.Config{Tier: sandbox.Off, Hide: []string{"secret.txt"}}})
	r.call("read", args{"path": "Shot 9.41 AM.txt"}).is(belay.CodeToolError, `Did you mean "Shot 9.41\u202fAM.txt"?`)
	r.call("read", args{"path": "café/menu.md"}).is(belay.CodeToolError, `Did you mean "cafe\u0301/menu.md"?`)
	r.call("edit", edit("Src/mian.go", "a", "b")).is(belay.CodeToolError, "Did you mean src/main.go?")
	r.call("grep", args{"pattern": "a", "path": "srcs"}).is(belay.CodeToolError, "Did you mean src?")
	r.call("read", args{"path": "secrets.txt"}).is(belay.CodeToolError).without("mean")
}

func TestApplyPatch(t *testing.T) {
	dir := folder(t, files{"run.sh": "a\n", "old": "old\n", "keep": "1\n2\n", "link": "-> keep"})
	must(t, os.Chmod(filepath.Join(dir, "run.sh"), 0o755))
	config := workspace.Config{Dir: dir, ApplyPatch: true, Sandbox: sandbox.Config{Tier: sandbox.Off}}
	patch := func(body string) args { return args{"input": "*** Begin Patch\n" + body + "\n*** End Patch"} }
	const good = "*** Add File: d/new\n+hi\n*** Delete File: old\n*** Update File: run.sh\n*** Move to: bin/run\n-a\n+b\n*** Update File: keep\n-1\n*** Update File: keep\n+3"

	denying, err := policy.Rules{DenyTools: []string{"write"}}.Compile()
	must(t, err)
	start(t, config, func(c *belay.Config) { c.Policy = denying }).call("apply_patch", patch(good)).is(belay.CodePolicyBlocked)

	r := start(t, config)
	r.call("apply_patch", patch(good+"\n*** Update File: keep\n-22")).is(belay.CodeToolError, "no file was changed", "hunk 1")
	r.call("apply_patch", patch(good+"\n*** Add File: .git/hooks/x\n+a")).is(belay.CodePathProtected)
	r.call("apply_patch", patch("*** Update File: old\n*** Move to: ../out")).is(belay.CodePathBlocked)
	r.call("apply_patch", patch("*** Update File: old\n*** Move to: keep")).is(belay.CodeToolError, "exists already")
	r.call("apply_patch", patch("*** Add File: old\n+a")).is(belay.CodeToolError, "have not read it")
	r.call("apply_patch", patch("*** Delete File: link")).is(belay.CodeToolError, "is a link")
	r.lacks("d")
	r.holds("old", "old\n")

	preview := tool(t, config, "apply_patch").Preview(t.Context(), encode(patch(good)))
	result{t, belay.Result{Code: belay.CodeOK, Text: preview}}.ok("--- old\n+++ /dev/null\n", "+++ bin/run\n", "-1\n 2\n+3\n")
	r.call("apply_patch", patch(good)).says("Created d/new.\nCreated bin/run.\nChanged keep.\nDeleted old.\nDeleted run.sh.\n")
	r.sh("test -x bin/run && cat d/new bin/run keep && ls").says("hi\nb\n2\n3\nbin\nd\nkeep\nlink\n")
}

func patching(t *testing.T, f files) (*run, func(body string) result) {
	r := start(t, workspace.Config{Dir: folder(t, f), ApplyPatch: true, Sandbox: sandbox.Config{Tier: sandbox.Off}})
	return r, func(body string) result {
		t.Helper()
		return r.call("apply_patch", args{"input": "*** Begin Patch\n" + body + "\n*** End Patch"})
	}
}

func TestAChainOfMovesThatFailsLosesNoFile(t *testing.T) {
	r, patch := patching(t, files{"a": "A\n", "b": "B\n"})
	patch("*** Add File: d\n+x\n*** Update File: b\n*** Move to: d/c\n*** Update File: a\n*** Move to: b").is(belay.CodeToolError, "left out")
	r.holds("a", "A\n")
	r.holds("b", "B\n")
}

func TestWhatWasReadMovesWithAFile(t *testing.T) {
	r, patch := patching(t, files{"read": "1\n", "unread": "2\n"})
	r.call("read", args{"path": "read"}).ok()
	patch("*** Update File: read\n*** Move to: moved\n*** Update File: unread\n*** Move to: read").ok()
	r.call("write", args{"path": "moved", "content": "new"}).ok()
	r.call("write", args{"path": "read", "content": "new"}).is(belay.CodeToolError, "Nothing was written")
}

func TestAFailedPatchFindsItsPlaceAmongMasks(t *testing.T) {
	r, patch := patching(t, files{".env": "A=1\nTOKEN=abcdef0123456789abcdef\nB=2\n"})
	patch("*** Update File: .env\n TOKEN=[masked:TOKEN]\n-B=3").is(belay.CodeToolError, "first differs at line 3").without("0123")
	patch("*** Update File: .env\n@@ TOKEN=[masked:TOKEN]\n-B=2").ok()
	r.holds(".env", "A=1\nTOKEN=abcdef0123456789abcdef\n")
}

func TestArgumentsThatAreOnlyFilledInAreIgnored(t *testing.T) {
	r := open(t, files{"f.py": "a\n"})
	r.call("shell", args{"command": "true", "timeout_ms": 60000, "timeout_sec": nil}).ok()
	r.call("grep", args{"pattern": "a", "type": "py", "glob": nil, "output_mode": nil}).ok("f.py")
	r.call("edit", args{"path": "f.py", "old_text": "a", "new_text": nil}).is(belay.CodeArgumentError)
	r.call("write", args{"path": "g", "content": nil}).is(belay.CodeArgumentError)
	r.call("edit", args{"path": "f.py", "old_text": "a", "new_text": "b", "edits": []args{{"old_text": "", "new_text": ""}}}).ok()
	r.holds("f.py", "b\n")
}
