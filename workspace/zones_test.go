package workspace_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

func write(path string) args { return args{"path": path, "content": "new"} }

func TestFileToolsStayInside(t *testing.T) {
	r := open(t, files{
		"../out/key": "SECRET", "../work2/key": "SECRET", "../out/deep/f": "", "in": "",
		"file": "-> ../out/key", "dir": "-> ../out", "deep": "-> ../out/deep", "chain": "-> file", "dangling": "-> ../out/new", "loop": "-> loop",
	})
	for _, path := range []string{
		"../out/key", filepath.Join(r.dir, "../out/key"), r.dir + "2/key", "file", "dir/key", "chain", "deep/../key", "missing/../file", "dangling",
	} {
		r.call("read", args{"path": path}).is(belay.CodePathBlocked, "--allow-read")
		r.call("grep", args{"pattern": ".", "path": path}).is(belay.CodePathBlocked, "--allow-read")
		r.call("write", write(path)).is(belay.CodePathBlocked, "--allow-write")
		r.call("edit", edit(path, "SECRE", "x")).is(belay.CodePathBlocked, "--allow-write")
	}
	for _, pattern := range []string{"../out/*", "dir/*", filepath.Dir(r.dir) + "/**"} {
		r.call("glob", args{"pattern": pattern}).is(belay.CodePathBlocked)
	}
	r.call("glob", args{"pattern": "*/../../out/*"}).is(belay.CodeNoMatch)
	r.call("glob", args{"pattern": "**/key"}).is(belay.CodeNoMatch)
	r.call("grep", args{"pattern": "SECRET"}).is(belay.CodeNoMatch)
	r.call("read", args{"path": "loop"}).is(belay.CodeToolError, "symbolic links")
	r.call("read", args{"path": "../work/in"}).ok()
	r.holds("../out/key", "SECRET")
	r.lacks("../out/new")
}

func TestSandboxPathsBindFileTools(t *testing.T) {
	dir := folder(t, files{
		"../ro/f": "read me", "../rw/f": "", "../one": "just me", "../two": "", "vendor/f": "old", "vendor/mine/f": "",
		"state/key": "SECRET", "state/open/f": "shown", ".env": "SECRET", "peek": "-> state/key", "f": "",
	})
	r := start(t, workspace.Config{Dir: dir, Sandbox: sandbox.Config{
		Tier: sandbox.Off, Read: []string{"../ro", "../one", "state/open"}, Write: []string{"../rw", "vendor/mine"},
		ReadOnly: []string{"vendor"}, Hide: []string{"state", ".env"},
	}})
	r.call("read", args{"path": "../ro/f"}).says("read me")
	r.call("grep", args{"pattern": "me", "path": "../ro"}).says(filepath.Dir(dir) + "/ro/f\n1:read me\n")
	r.call("write", write("../ro/f")).is(belay.CodePathBlocked, "--allow-write "+filepath.Dir(dir)+"/ro")
	r.call("read", args{"path": "../one"}).says("just me")
	r.call("read", args{"path": "../two"}).is(belay.CodePathBlocked)
	r.call("write", write("../rw/sub/f")).ok()
	r.call("write", write("vendor/f")).is(belay.CodePathProtected)
	r.call("write", write("vendor/mine/f")).ok()
	r.holds("vendor/f", "old")

	for _, path := range []string{"state", "state/key", "state/missing", ".env", "peek"} {
		r.call("read", args{"path": path}).is(belay.CodePathBlocked, "hidden")
		r.call("grep", args{"pattern": ".", "path": path}).is(belay.CodePathBlocked)
		r.call("write", write(path)).is(belay.CodePathBlocked)
	}
	r.call("read", args{"path": "state/open/f"}).says("shown")
	r.call("read", args{"path": "."}).says("f\npeek\nvendor/\n")
	r.call("glob", args{"pattern": "**"}).says("f\npeek\nvendor/f\nvendor/mine/f\n")
	r.call("grep", args{"pattern": "SECRET"}).is(belay.CodeNoMatch)
	r.call("shell", args{"command": "true", "workdir": "state"}).is(belay.CodeWorkdirBlocked)
}

func TestProtectedPaths(t *testing.T) {
	r := open(t, files{
		".git/config": "old", ".git/hooks": "-> ../githooks", "innocent": "-> .git/config", "belay.toml": "-> conf/real.toml",
		"bare/HEAD": "", "bare/objects/f": "",
	})
	for _, path := range []string{
		".git/config", ".git/hooks/pre-commit", "githooks/pre-commit", "innocent", ".git/commondir", ".git/modules/m/config",
		".git/rebase-merge/git-rebase-todo", "sub/.git", "sub/.git/config", ".GIT/config", ".git./config", ".g\u200cit/config", "GIT~1/config",
		"bare/config", "bare/hooks/post-update", "belay.toml", "Belay.TOML", "conf/real.toml", ".belay/skills/s/SKILL.md", ".belay",
	} {
		r.call("write", write(path)).is(belay.CodePathProtected)
	}
	r.call("edit", edit("innocent", "old", "new")).is(belay.CodePathProtected)
	r.call("read", args{"path": ".git/config"}).says("old")
	r.lacks("sub")
	for _, path := range []string{".gitignore", ".github/workflows/ci.yml", "app/config", "app/hooks/use.js", "examples/belay.toml"} {
		r.call("write", write(path)).ok()
	}

	r = open(t, files{".git": "gitdir: meta\n"})
	r.call("write", write(".git")).is(belay.CodePathProtected)
	r.call("write", write("meta/config")).is(belay.CodePathProtected)
}

func TestWiderBoundaryAsksWithNoPolicy(t *testing.T) {
	dir := folder(t, files{"../docs/f": "manual", "../docs/key": "SECRET", "../notes/f": "old\n", "../notes/g": "other\n", "link": "-> ../notes/f"})
	config := workspace.Config{
		Dir: dir, AskRead: []string{"../docs"}, AskWrite: []string{"../notes", "../later"},
		Sandbox: sandbox.Config{Hide: []string{"../docs/key"}},
	}
	tools, err := workspace.Tools(config)
	must(t, err)
	// try makes a call, lets decide settle it if it waits, and returns its result.
	try := func(name string, a args, decide func(belay.Approval) bool) (got result, asked int) {
		t.Helper()
		agent, err := belay.New(belay.Config{Tools: tools, Model: replay.New(replay.Call(name, string(encode(a))), replay.Say("done"))})
		must(t, err)
		session := agent.Session("s")
		outcome, err := session.Run(t.Context(), belay.Text("go"))
		for ; outcome.Status == belay.RunWaiting; asked++ {
			waiting := outcome.Waiting[0]
			must(t, session.Settle(t.Context(), belay.Decision{CallID: waiting.CallID, Digest: waiting.Digest, Approved: decide(waiting), By: "test"}))
			outcome, err = belay.Finish(session.Resume(t.Context()))
		}
		must(t, err)
		for event, err := range session.Events(t.Context(), 0) {
			must(t, err)
			if event.Type == belay.EventToolResult {
				got = result{t, *event.Result}
			}
		}
		return got, asked
	}
	for _, c := range []struct {
		tool    string
		args    args
		approve bool
		asked   int
		code    belay.Code
	}{
		{"read", args{"path": "../docs/f"}, true, 1, belay.CodeOK},
		{"read", args{"path": "../docs/f"}, false, 1, belay.CodeApprovalDenied},
		{"grep", args{"pattern": "SECRET", "path": "../docs"}, true, 1, belay.CodeNoMatch},
		{"glob", args{"pattern": "../docs/*"}, true, 1, belay.CodeOK},
		{"read", args{"path": "../docs/key"}, true, 0, belay.CodePathBlocked},
		{"write", write("../docs/f"), true, 0, belay.CodePathBlocked},
		{"read", args{"path": "link"}, true, 1, belay.CodeOK},
		{"write", write("link"), false, 1, belay.CodeApprovalDenied},
		{"write", write("../later/sub/f"), true, 1, belay.CodeOK},
		{"write", write("inside"), false, 0, belay.CodeOK},
		{"shell", args{"command": "true", "workdir": "../docs"}, true, 0, belay.CodeWorkdirBlocked},
	} {
		got, asked := try(c.tool, c.args, func(belay.Approval) bool { return c.approve })
		got.is(c.code)
		if asked != c.asked {
			t.Errorf("%s %v asked %d times, want %d", c.tool, c.args, asked, c.asked)
		}
	}

	got, _ := try("write", write("link"), func(a belay.Approval) bool {
		if !strings.Contains(a.Reason, "notes/f") {
			return false
		}
		if !strings.Contains(a.Preview, "-old\n+new") {
			t.Errorf("the preview is %q", a.Preview)
		}
		must(t, os.Remove(filepath.Join(dir, "link")))
		files{"link": "-> ../notes/g"}.put(t, dir)
		return true
	})
	got.is(belay.CodeApprovalDenied) // the approval did not follow the link

	direct, err := tool(t, config, "read").Handler(t.Context(), encode(args{"path": "../docs/f"}))
	must(t, err)
	result{t, direct}.is(belay.CodePathBlocked, "not approved")
}

func TestBadConfig(t *testing.T) {
	dir := folder(t, files{"file": ""})
	for want, config := range map[string]workspace.Config{
		"no such file":  {Dir: filepath.Join(dir, "missing")},
		"not a folder":  {Dir: filepath.Join(dir, "file")},
		"path is empty": {Dir: dir, AskRead: []string{""}},
		"tier":          {Dir: dir, Sandbox: sandbox.Config{Tier: "strong"}},
	} {
		if _, err := workspace.Tools(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDirDefaultsToTheSandboxsWorkspace(t *testing.T) {
	given, boxed, current := folder(t, files{"which": "given"}), folder(t, files{"which": "boxed"}), folder(t, files{"which": "current"})
	t.Chdir(current)
	for want, config := range map[string]workspace.Config{
		"given":   {Dir: given, Sandbox: sandbox.Config{Workspace: boxed}},
		"boxed":   {Sandbox: sandbox.Config{Workspace: boxed}},
		"current": {},
	} {
		config.Sandbox.Tier = sandbox.Off
		r := start(t, config)
		r.call("read", args{"path": "which"}).ok(want)
		r.sh("cat which").ok(want)
	}
}
