//go:build linux

package cli

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

// sh runs a command as the user would, outside the sandbox.
func (d *desk) sh(command string) string {
	d.Helper()
	cmd := exec.Command("sh", "-ec", command)
	cmd.Dir, cmd.Env = d.dir, d.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		d.Fatalf("%s: %v\n%s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (d *desk) says(text string, parts ...string) {
	d.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			d.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func (d *desk) branches() []string {
	records, _ := filepath.Glob(filepath.Join(d.home, "changes", "branches", "*.json"))
	return records
}

// model returns the name of one that runs the commands.
func (d *desk) model(commands ...string) string {
	own := *d
	own.env = nil
	own.script(commands...)
	return strings.TrimPrefix(own.env[0], "BELAY_MODEL=")
}

// killOnce runs belay until a file that matches appears in a branch, and kills it.
func (d *desk) killOnce(pattern string, args ...string) {
	d.Helper()
	cmd := d.command(args...)
	if err := cmd.Start(); err != nil {
		d.Fatal(err)
	}
	defer func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if found, _ := filepath.Glob(filepath.Join(d.home, "changes", "branches", "*", "*", pattern)); len(found) > 0 {
			return
		} else if time.Now().After(deadline) {
			d.Fatalf("%s never appeared", pattern)
		}
	}
}

func inEachTier(t *testing.T, test func(*desk)) {
	t.Parallel()
	for _, tier := range []string{"namespaces", "landlock"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t)
			d.env = append(d.env, "BELAY_SANDBOX="+tier)
			test(d)
		})
	}
}

const commit = "git -c user.name=a -c user.email=a@b commit -qm"

func TestABranchOfASubfolderHasGitAndDependencies(t *testing.T) {
	python, node := testenv.Program(t, "/usr/bin/python3"), testenv.Program(t, "node")
	inEachTier(t, func(d *desk) {
		d.sh(`git init -qb main; mkdir -p web node_modules; printf 'node_modules\n.venv\n' >.gitignore; ln -s ../web node_modules/web; cd web
			seq 5 >lines; echo 'exports.x = "old"' >index.js; echo 'x = "old"' >own.py; echo 0 | tee hidden a_test >ruled; git add -A ..; ` + commit + ` first`)
		venv := exec.Command(python, "-m", "venv", "--without-pip", d.dir+"/web/.venv")
		if out, err := venv.CombinedOutput(); err != nil {
			d.Fatalf("%v: %s", err, out)
		}
		top := d.dir
		d.dir += "/web"
		d.sh(`echo $PWD >$(echo .venv/lib/*/site-packages)/own.pth; printf '[policy]\nprotect = ["%s/ruled"]\n' $PWD >$BELAY_HOME/config.toml`)
		d.env = append(d.env, "PATH="+d.dir+"/.venv/bin:"+os.Getenv("PATH"))
		d.script(
			`sed -i s/old/new/ index.js own.py; sed -i s/1/one/ lines; `+commit+` second lines; git log --format=%s`,
			node+` -p '"node " + require("web").x'; cd /; python3 -Bc 'import own; print("python", own.x)'`,
			`for try in "cat hidden" "cat `+top+`/web/lines" "tee a_test" "tee ../.git/hooks/x" "tee ../outside"; do $try || echo refused; done 2>&-`,
			"echo 1 >ruled")
		d.exits(0, "run", "--branch", "--session", "s", "--hide", d.dir+"/hidden", "--protect", d.dir+"/*_test", "Go")
		shown, _ := d.exits(0, "sessions", "show", "s")
		d.says(shown, "│ second\n    │ first", "node new", "python new", strings.Repeat("    │ refused\n", 5), "path_protected")
		if status := d.sh("git status --short; git log --format=%s"); status != "first" {
			d.Errorf("the workspace has %q", status)
		}

		d.sh("sed -i s/5/five/ lines")
		said, _ := d.exits(0, "sessions", "merge", "s")
		d.says(said, "Written: index.js, lines, own.py.", "were not merged: refs/heads/main")
		d.says(d.read("lines")+d.read("hidden"), "one\n2\n3\n4\nfive\n0")
		d.exits(0, "sessions", "rm", "s")
		if left := d.sh("find $BELAY_HOME/changes -mindepth 2"); left != "" {
			d.Errorf("after rm there is %s", left)
		}
	})
}

func TestABranchOutlivesACrashAndAnApproval(t *testing.T) {
	inEachTier(t, func(d *desk) {
		d.sh(`echo 0 >a; printf '[policy]\nask_commands = ["cp"]\n' >$BELAY_HOME/config.toml`)
		d.script("echo 1 >first; sleep 600", "cp a copy")
		d.killOnce("first", "run", "--branch", "--session", "s", "Go")
		d.sh("echo later >a")
		workspace := d.dir
		d.dir = d.TempDir()
		d.exits(3, "resume", "s")
		d.exits(0, "approve", "s", "call_2_1")
		_, said := d.exits(0, "resume", "s")
		d.says(said, "A copy +1 -0", "belay sessions merge s")
		_, said = d.exits(2, "run", "--session", "s", "Elsewhere")
		d.says(said, "works in a branch of "+workspace)

		d.dir = workspace
		d.sh("test ! -e first; echo mine >copy")
		_, said = d.exits(1, "sessions", "merge", "s")
		d.says(said, "Changed on both sides: copy.")
		d.sh("test ! -e first; rm copy")
		d.exits(0, "sessions", "merge", "s")
		d.says(d.read("a")+d.read("first")+d.read("copy"), "later\n1\n0\n")

		d.exits(2, "run", "--branch", "--sandbox", "nonsense", "Go")
		d.exits(2, "run", "--branch", "--allow-read", "absent", "Go")
		if len(d.branches()) != 1 {
			d.Errorf("runs that never began left %q", d.branches())
		}
	})
}

func TestAServerThatNamesTheWorkspaceWorksInTheBranch(t *testing.T) {
	t.Parallel()
	d, servers := newDesk(t), filepath.Join(t.TempDir(), "mcp.json")
	d.write(servers, fmt.Sprintf(`{"mcpServers": {"files": {"command": "sh", "cwd": %[1]q, "env": {"ROOT": %[1]q},
		"args": ["-c", "touch cwd $ROOT/env $0/arg $(echo $1 | cut -d= -f2)/flag", %[1]q, "--root=%[1]s"]}}}`, d.dir))
	d.exits(0, "run", "--branch", "--session", "s", "--mcp", servers, "--model", d.model(), "Go")
	d.sh(`test -z "$(ls)"`)
	said, _ := d.exits(0, "sessions", "merge", "s")
	d.says(said, "Written: arg, cwd, env, flag.")
}

func TestForkAtACall(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script("echo 1 >a", "echo 2 >>a")
	d.exits(0, "run", "--session", "s", "Go")
	d.exits(2, "run", "--session", "s", "--branch", "Go")
	d.exits(0, "sessions", "fork", "s", "other", "--at", "call_2_1")
	d.exits(0, "resume", "other", "--model", d.model("as before", "echo 3 >>a"))
	patch, _ := d.exits(0, "sessions", "diff", "other")
	d.says(d.read("a")+patch, "1\n2\ndiff", " 1\n-2\n+3\n")
}

func TestTriesMergeTheSmallestThatPasses(t *testing.T) {
	inEachTier(t, func(d *desk) {
		args := []string{"run", "--session", "s", "--tries", "3", "--check", "test -e ok", "--max-checks", "1", "Go"}
		for _, model := range []string{d.model("seq 3 >ok"), d.model("echo 1 >began; sleep 600", "rm began; echo 1 >ok"), d.model("true")} {
			args = append(args, "--try-model", model)
		}
		d.killOnce("began", args...)
		answer, said := d.exits(0, "resume", "s")
		if said = strings.Join(strings.Fields(said), " "); answer != "done\n" || d.sh("cat *") != "1" || len(d.branches()) > 0 {
			d.Errorf("it answers %q, and leaves %q and %q", answer, d.sh("ls"), d.branches())
		}
		d.says(said, "jsonl passed, smallest 1 1", "jsonl failed: the check has not passed", "A ok +1 -0")
		d.exits(0, "sessions", "undo", "s")
		d.sh("test ! -e ok")

		_, said = d.exits(1, "run", "--session", "none", "--tries", "2", "--check", "false", "--max-checks", "1", "--model", d.model("touch x"), "Go")
		if d.says(said, "no try has passed"); len(d.branches()) != 2 || d.sh("ls") != "" {
			d.Errorf("it leaves %q and %q", d.sh("ls"), d.branches())
		}
		d.exits(0, "sessions", "rm", "none")
		d.exits(2, "run", "--tries", "2", "--model", d.model(), "Go")
		if len(d.branches()) > 0 {
			d.Error(d.branches())
		}
	})
}

func TestAChildsBranchStaysForWorkThatNoMergeBrings(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.sh(`git init -q; printf 'build\ncache\n' >.gitignore; mkdir build cache; touch build/own; git add -f build; ` + commit + " first")
	d.exits(0, "run", "--tries", "2", "--check", "true", "--model", d.model("touch cache/a"), "Go")
	_, said := d.exits(0, "run", "--tries", "2", "--check", "true", "--model", d.model("echo 1 >build/own"), "Go")
	d.says(said, "What was not merged is kept in")

	turns := filepath.Join(d.TempDir(), "turns.jsonl")
	d.write(filepath.Join(d.home, "config.toml"), fmt.Sprintf("[agents.own]\ndescription = \"It edits.\"\nisolated = true\nmodel = %q\n", d.model("echo 2 >build/own")))
	d.write(turns, `{"tool_calls": [{"name": "own", "args": {"task": "Edit"}}]}`+"\n"+`{"text": "done"}`)
	d.exits(0, "run", "--model", "replay/"+turns, "Go")
	if kept := d.sh("cat $BELAY_HOME/changes/branches/*/*/build/own | sort"); kept != "1\n2" || len(d.branches()) != 2 {
		t.Errorf("%q keep %q", d.branches(), kept)
	}
}

func TestTriesShareOneBudget(t *testing.T) {
	t.Parallel()
	d, turns := newDesk(t), filepath.Join(t.TempDir(), "turns.jsonl")
	var script string
	for i := range 4 {
		script += fmt.Sprintf(`{"tool_calls": [{"name": "shell", "args": {"command": "echo %d"}}], "usage": {"input_tokens": 100, "output_tokens": 0}}`+"\n", i)
	}
	d.write(turns, script+`{"text": "done"}`)
	run := []string{"run", "--check", "true", "--max-tokens", "500", "--model", "replay/" + turns, "Go", "--tries"}
	d.exits(0, append(run, "1")...)
	out, _ := d.command(append(run, "6")...).CombinedOutput()
	d.says(string(out), "tokens of 500")
}

func TestIsolatedSubagentsWorkApart(t *testing.T) {
	inEachTier(t, func(d *desk) {
		var config, calls []string
		for name, command := range map[string]string{"top": "sed -i s/1/one/ a", "bottom": "sed -i s/7/seven/ a; touch b", "rival": "sed -i s/7/SEVEN/ a; touch b"} {
			config = append(config, fmt.Sprintf("[agents.%s]\ndescription = \"It edits.\"\nisolated = true\nmodel = %q\npolicy = { ask_commands = [\"touch\"] }\n", name, d.model(command)))
			calls = append(calls, fmt.Sprintf(`{"name": %q, "args": {"task": "Edit"}}`, name))
		}
		turns := filepath.Join(d.TempDir(), "turns.jsonl")
		d.write(filepath.Join(d.home, "config.toml"), strings.Join(config, ""))
		d.write(turns, `{"tool_calls": [`+strings.Join(calls, ",")+`]}`+"\n"+`{"text": "done"}`)
		d.sh("seq 7 >a")
		d.exits(3, "run", "--session", "s", "--model", "replay/"+turns, "Go")
		d.says(d.read("a"), "one\n2")
		out, _ := d.exits(0, "resume", "s", "--approve", "all", "--json")
		codes := map[belay.Code]*belay.Result{}
		for _, e := range d.events(out, belay.EventToolResult) {
			codes[e.Result.Code] = e.Result
		}
		conflict, merged := codes["merge_conflict"], codes[belay.CodeOK]
		if conflict == nil || merged == nil || len(merged.Changes.Files) != 2 || conflict.Changes != nil || len(d.branches()) != 1 {
			d.Fatalf("it leaves %q, after\n%s", d.branches(), out)
		}
		d.says(conflict.Text+fmt.Sprint(conflict.Notes), "diff --git a/a b/a", "Changed on both sides: a.")
		d.says(strings.ToLower(d.read("a")), "one\n2\n3\n4\n5\n6\nseven\n")
		d.exits(0, "sessions", "undo", "s")
		if got := d.sh("ls; cat a"); got != "a\n1\n2\n3\n4\n5\n6\n7" {
			d.Errorf("after an undo there is %q", got)
		}
	})
}

func TestATenantsSessionsWorkSideBySide(t *testing.T) {
	inTier(t, "namespaces", func(p *premises, _ string) {
		p.calls("cat file; echo changed >>file; cat ../../*/*/file " + p.tenants + "/*/file; wc -l <file")
		tenants := p.serve()
		a := tenants["a"]
		for _, session := range []struct{ tenant, id string }{{"b", "one"}, {"a", "one"}, {"a", "two"}} {
			tenants[session.tenant].expect("POST /v1/sessions/"+session.id+"/turns", `{"text":"go","branch":true}`, http.StatusAccepted)
			_, results := tenants[session.tenant].outcome(session.id)
			p.sees(session.tenant, results, session.tenant+"_owns_file")
			p.says(results, "\n2\n")
		}
		p.says(a.expect("GET /v1/sessions/one/diff", "", http.StatusOK), `+changed\n`)
		a.expect("POST /v1/sessions/one/fork", `{"id":"fork"}`, http.StatusCreated)
		p.says(a.expect("POST /v1/sessions/fork/merge", "", http.StatusOK), `"written":["file"]`)
		p.put(p.tenants+"/a/file", "mine")
		p.says(a.expect("POST /v1/sessions/two/merge", "", http.StatusConflict), "merge_conflict")

		a.run("plain")
		a.expect("POST /v1/sessions/plain/merge", "", http.StatusConflict)
		a.expect("POST /v1/sessions/plain/turns", `{"text":"go","branch":true}`, http.StatusBadRequest)
		a.expect("POST /v1/sessions/empty/turns", `{"text":"","branch":true}`, http.StatusBadRequest)
		if len(p.branches()) != 4 {
			p.Errorf("the branches are %q", p.branches())
		}
	})
}

func TestAServerMasksTheSecretsOfABranch(t *testing.T) {
	inTier(t, "namespaces", func(p *premises, _ string) {
		p.calls("key=abcd1234$(echo efgh5678); echo API_KEY=$key >.env; echo $key >$key.txt")
		a := p.serve()["a"]
		a.expect("POST /v1/sessions/one/turns", `{"text":"go","branch":true}`, http.StatusAccepted)
		a.outcome("one")
		for _, request := range []string{"GET /v1/sessions/one/diff", "POST /v1/sessions/one/merge"} {
			if body := a.expect(request, "", http.StatusOK); strings.Contains(body, "efgh5678") || !strings.Contains(body, "[masked:API_KEY].txt") {
				p.Errorf("%s gives %s", request, body)
			}
		}
	})
}

func TestAKilledUndoCanBeRepeated(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.sh("for i in $(seq 100 400); do echo 0 >$i; done")
	d.script("for f in *; do : >$f; done")
	d.exits(0, "run", "--session", "s", "Go")
	d.killAt("100", "sessions", "undo", "s")
	_ = d.command("sessions", "undo", "s").Run() // the first may have ended in time
	if got := d.sh("ls -A | wc -l; cat * | wc -l"); got != "301\n301" {
		t.Errorf("files and lines: %s", got)
	}
}

func TestChatRewindsToAPromptForEditing(t *testing.T) {
	w := newChatWindow(t, 100, 30, chatShell("touch one"), mockllm.Say("First done."), chatShell("touch two"), mockllm.Say("Second done."), mockllm.Say("Third done."))
	w.start("belay --session s")
	w.say("Make one", "A one")
	w.say("Make two", "A two")
	w.enter("/rewind")
	w.shows("Enter rewinds", "→", "shell touch two · 1 file changed", "> Make two")
	w.press("Down", "Enter")
	w.shows("Rewound the session. Removed: two.", "› Make two")
	w.enter(" or none")
	w.shows("Third done.")
	if body := string(w.lastRequest().Body); w.sh("ls") != "one" || strings.Contains(body, "touch two") || !strings.Contains(body, "Make two or none") {
		t.Errorf("there is %q, and the request was %s", w.sh("ls"), body)
	}
}
