package policy_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/provider/replay"
)

type list = []string

// What a verdict comes to, beside the codes.
const (
	runs belay.Code = "runs"
	asks belay.Code = "asks"
)

type fataler interface {
	Helper()
	Fatal(...any)
}

func compile(t fataler, rules policy.Rules) belay.Policy {
	t.Helper()
	p, err := rules.Compile()
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func outcome(v belay.Verdict) belay.Code {
	switch {
	case v.Code != "":
		return v.Code
	case v.Ask:
		return asks
	}
	return runs
}

func expect(t *testing.T, p belay.Policy, call belay.Call, want belay.Code) {
	t.Helper()
	if v := p(t.Context(), call); outcome(v) != want || (want == runs) != (v.Reason == "") {
		t.Errorf("%s %+v: %s (%s), want %s", call.Name, call.Access, outcome(v), v.Reason, want)
	}
}

func using(name string, access belay.Access) belay.Call {
	return belay.Call{ToolCall: belay.ToolCall{Name: name, Args: json.RawMessage("{}")}, Tool: &belay.Tool{Name: name}, Access: access}
}

func named(name string) belay.Call   { return using(name, belay.Access{}) }
func command(line string) belay.Call { return using("run", belay.Access{Command: line}) }
func reads(paths ...string) belay.Call {
	return using("load", belay.Access{Reads: paths})
}
func writes(paths ...string) belay.Call { return using("save", belay.Access{Writes: paths}) }

func TestTools(t *testing.T) {
	for _, c := range []struct {
		rules policy.Rules
		tool  string
		want  belay.Code
	}{
		{policy.Rules{}, "any", runs},
		{policy.Rules{AllowTools: list{"a"}}, "b", runs},
		{policy.Rules{AskTools: list{"a"}}, "a", asks},
		{policy.Rules{AskTools: list{"a"}}, "ab", runs},
		{policy.Rules{DenyTools: list{"Shell"}}, "shell", belay.CodePolicyBlocked},
		{policy.Rules{DenyTools: list{"github__*"}, AllowTools: list{"github__get"}, AskTools: list{"*"}}, "github__get", belay.CodePolicyBlocked},
		{policy.Rules{AskTools: list{"*"}, AllowTools: list{"github__*"}}, "github__get", runs},
		{policy.Rules{AskTools: list{"github__delete"}, AllowTools: list{"github__*"}}, "github__delete", asks},
		{policy.Rules{AskTools: list{"*__delete"}, AllowTools: list{"github__*"}}, "github__delete", asks},
		{policy.Rules{AskTools: list{"a"}, AllowTools: list{"a"}}, "a", asks},
		{policy.Rules{OnlyTools: list{"a*"}}, "ab", runs},
		{policy.Rules{OnlyTools: list{"a*"}, AllowTools: list{"b"}}, "b", belay.CodePolicyBlocked},
		{policy.Rules{OnlyTools: list{}}, "a", belay.CodePolicyBlocked},
		{policy.Rules{AskChanges: true}, "a", asks},
		{policy.Rules{AskChanges: true, AllowTools: list{"a"}}, "a", runs},
	} {
		expect(t, compile(t, c.rules), named(c.tool), c.want)
	}
}

func TestPresets(t *testing.T) {
	permissive, strict := compile(t, policy.Permissive()), compile(t, policy.Strict())
	look := reads("f")
	look.Tool.ReadOnly = true
	for _, c := range []struct {
		call               belay.Call
		permissive, strict belay.Code
	}{
		{look, runs, runs},
		{writes("f"), runs, asks},
		{writes("app/.env"), runs, belay.CodePathProtected},
		{command("rm -rf build"), runs, asks},
		{command("$CC x.c"), runs, asks},
		{command("sudo make install"), belay.CodeElevationBlocked, belay.CodeElevationBlocked},
	} {
		expect(t, permissive, c.call, c.permissive)
		expect(t, strict, c.call, c.strict)
	}
}

func TestLimits(t *testing.T) {
	p := compile(t, policy.Rules{MaxArgBytes: 10, MaxTimeoutSec: 60})
	call := named("a")
	call.Args = json.RawMessage(`{"a":"12"}`)
	expect(t, p, call, runs)
	call.Args = json.RawMessage(`{"a":"123"}`)
	expect(t, p, call, belay.CodeArgumentsTooLarge)

	call = named("a")
	call.Timeout = time.Hour
	expect(t, p, call, runs) // the model has no say in this deadline
	call.Tool.Schema = json.RawMessage(`{"properties": {"timeout_sec": {"type": "number"}}}`)
	expect(t, p, call, belay.CodeTimeoutTooLong)
	call.Timeout = time.Minute
	expect(t, p, call, runs)
}

func linked(t *testing.T, links map[string]string) string {
	dir := filepath.Join(t.TempDir(), "secret.pem", "work") // a name above the project protects nothing
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestZones(t *testing.T) {
	dir := linked(t, map[string]string{"out": "../elsewhere"})
	p := compile(t, policy.Rules{Workspace: dir, Write: list{"."}, Read: list{"../ro"}, AskRead: list{"../docs"}, AskWrite: list{"../notes", "../ro/drafts"}})
	for path, want := range map[string][2]belay.Code{
		"new/file":        {runs, runs},
		"../ro/f":         {runs, belay.CodePathBlocked},
		"../ro/drafts/f":  {runs, asks},
		"../docs/f":       {asks, belay.CodePathBlocked},
		"../notes/f":      {asks, asks},
		"../work2/f":      {belay.CodePathBlocked, belay.CodePathBlocked},
		"missing/../../f": {belay.CodePathBlocked, belay.CodePathBlocked},
		"out/f":           {belay.CodePathBlocked, belay.CodePathBlocked},
	} {
		expect(t, p, reads(dir+"/"+path), want[0])
		expect(t, p, writes(dir+"/"+path), want[1])
	}
	expect(t, p, reads("f", "../docs/f", "../f"), belay.CodePathBlocked)
	expect(t, p, named("none"), runs)
}

func TestWorkdirs(t *testing.T) {
	dir := linked(t, map[string]string{"app-link": "app"})
	p := compile(t, policy.Rules{Workspace: dir, Workdirs: list{"app"}})
	for path, want := range map[string]belay.Code{
		"app": runs, "app/sub": runs, "app-link": runs,
		"app2": belay.CodeWorkdirBlocked, "app/..": belay.CodeWorkdirBlocked, "": belay.CodeWorkdirBlocked,
	} {
		expect(t, p, using("run", belay.Access{Command: "ls", Dir: path}), want)
	}
	expect(t, p, writes("f"), runs)
}

func TestProtect(t *testing.T) {
	dir := linked(t, map[string]string{".env": "real.txt", "alias": "deploy/prod"})
	p := compile(t, policy.Rules{Workspace: dir, Protect: list{".env", "*.pem", "vendor/", "deploy/prod", "db/**/*.sql", "./Makefile"}})
	for _, path := range (list{".env", "real.txt", "a/.ENV", "a/k.pem", "a/vendor/x", "deploy/prod/x", "alias/x", "db/1.sql", "db/a/b/1.sql", "makefile"}) {
		expect(t, p, writes(filepath.Join(dir, path)), belay.CodePathProtected)
		expect(t, p, reads(filepath.Join(dir, path)), runs)
		expect(t, p, command("true && echo x >> "+path), belay.CodePathProtected)
	}
	for _, path := range (list{".envrc", "deploy/production", "x/deploy/prod", "db/a/notes", "sub/Makefile"}) {
		expect(t, p, writes(filepath.Join(dir, path)), runs)
	}
}

func TestBadRulesAreAllNamed(t *testing.T) {
	_, err := policy.Rules{
		DenyTools: list{"a[", "read,write"}, AllowTools: list{""}, MaxArgBytes: -1, Protect: list{"[x", "*.{a,b}"}, Write: list{"src/*"},
		DenyCommands: list{"curl | sh", " ", "^rm"}, AllowCommands: list{"git commit -m 'x'", "A=1 make", "npm test:*"},
	}.Compile()
	for _, want := range (list{
		`deny_tools has "a["`, "read,write", `allow_tools has ""`, "negative", `protect has "[x"`, "{a,b}", "src/*",
		"curl | sh", `deny_commands has " "`, "^rm", "git commit", "A=1", "test:*",
	}) {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from: %v", want, err)
		}
	}
}

func TestRulesFromTOML(t *testing.T) {
	var rules policy.Rules
	if err := toml.Unmarshal([]byte("only_commands = []\nask_tools = ['save']\n"), &rules); err != nil {
		t.Fatal(err)
	}
	p := compile(t, rules)
	expect(t, p, command("ls"), belay.CodeCommandBlocked)
	expect(t, p, writes("f"), asks)
}

func TestJoinOnlyNarrows(t *testing.T) {
	user := compile(t, policy.Rules{AskTools: list{"a", "d"}, DenyTools: list{"b"}})
	project := compile(t, policy.Rules{AllowTools: list{"*"}, AllowCommands: list{"*"}, AllowElevation: true, AskTools: list{"b", "c"}, DenyTools: list{"d"}})
	for _, p := range []belay.Policy{policy.Join(user, nil, project), policy.Join(project, user)} {
		for tool, want := range map[string]belay.Code{"a": asks, "b": belay.CodePolicyBlocked, "c": asks, "d": belay.CodePolicyBlocked, "e": runs} {
			expect(t, p, named(tool), want)
		}
		expect(t, p, command("sudo id"), belay.CodeElevationBlocked)
	}
	expect(t, policy.Join(), named("a"), runs)
}

func TestPolicyJudgesAUsersOwnTool(t *testing.T) {
	type input struct {
		Script string `json:"script"`
	}
	var ran list
	tool := belay.NewTool("remote", "Runs a script.", func(_ context.Context, in input) (string, error) {
		ran = append(ran, in.Script)
		return "", nil
	})
	tool.Access = func(_ context.Context, args json.RawMessage) belay.Access {
		var in input
		_ = json.Unmarshal(args, &in)
		return belay.Access{Command: in.Script}
	}
	model := replay.New(replay.Call("remote", `{"script": "ls"}`), replay.Call("remote", `{"script": "ls; reboot"}`), replay.Call("remote", `{"script": "git push"}`))
	agent, err := belay.New(belay.Config{
		Model: model, Tools: []*belay.Tool{tool}, Policy: compile(t, policy.Rules{DenyCommands: list{"reboot"}, AskCommands: list{"git push"}}),
	})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := agent.Session("s").Run(t.Context(), belay.Text("go"))
	if len(ran) != 1 || len(got.Waiting) != 1 || got.Waiting[0].Reason != `the rule "git push" asks about "git push"` {
		t.Fatalf("ran %q, and ended with %+v", ran, got)
	}
	history := model.Requests()[2].Messages
	if told := history[len(history)-1].ToolOutputs[0].Text; !strings.Contains(told, "command_blocked") || !strings.Contains(told, "reboot") {
		t.Errorf("the model was told %q", told)
	}
}
