//go:build linux

package skill_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/skill"
)

func workflow(t *testing.T, script string) skill.Set {
	return skill.Path(tree(t, files{"s/SKILL.md": md("s"), "s/scripts/run-workflow.sh": script}))
}

func callRun(t *testing.T, session *belay.Session, args json.RawMessage) (events transcript) {
	for e, err := range session.CallTool(t.Context(), "run_skill", args) {
		if err != nil && events.results() == nil {
			t.Fatal(err)
		}
		events = append(events, e)
	}
	return events
}

// run calls run_skill for the skill s, and checks that no work folder is left.
func run(t *testing.T, set skill.Set, config skill.Config, args string) (report skill.Report, events transcript) {
	t.Helper()
	config.JSON, config.Dir = true, cmp.Or(config.Dir, t.TempDir())
	if config.Workspace+config.Sandbox.Workspace == "" {
		config.Workspace = t.TempDir()
	}
	call := json.RawMessage(`{"name": "s", ` + cmp.Or(args, `"prompt": ""`) + `}`)
	events = callRun(t, newAgent(t, offered(set, config)).Session("s"), call)
	result := events.results()[0]
	if result.Code == belay.CodeToolUnavailable {
		testenv.Skip(t, "%s", result.Text)
	}
	if err := json.Unmarshal([]byte(result.Text), &report); err != nil {
		t.Fatal(result.Text)
	}
	left, _ := os.ReadDir(filepath.Join(config.Dir, "work"))
	same(t, len(left), 0)
	return report, events
}

func delivered(events transcript) string {
	var paths []string
	for _, a := range events.results()[0].Artifacts {
		paths = append(paths, a.Path)
	}
	return strings.Join(paths, " ")
}

func TestAWorkflowIsConfined(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "secret")
	t.Setenv("KSADK_SKILL_SERVICE_TOKEN", "secret")
	for _, tier := range []sandbox.Tier{sandbox.Namespaces, sandbox.Landlock} {
		for _, place := range []string{"ws/s", "apart/s"} {
			t.Run(string(tier)+" "+place, func(t *testing.T) {
				dir := tree(t, files{
					"ws/private": "secret", "ws/given.txt": "given", "ws/data/a": "nested", "ws/data/link": "-> ../private", "ws/data/.git/config": "secret",
					place + "/SKILL.md": md("s"), place + "/scripts/run-workflow.sh": `
						env; ls -A; cat inputs/given.txt inputs/data/a inputs/data/link inputs/data/.git/config "$KSADK_WORKFLOW_PROMPT/private"
						echo >inputs/given.txt; touch "$KSADK_WORKFLOW_PROMPT/made"
						touch "$KSADK_SKILL_ROOT_DIR/made" || echo READ-ONLY
						for name in WORKFLOW_PROMPT SKILL_WORKDIR SKILL_OUTPUT_DIR SKILL_ROOT_DIR; do
							[ "$(printenv KSADK_$name)" = "$(printenv BELAY_$name)" ] || exit 1
						done
						[ "$KSADK_SKILL_OUTPUT_DIR" = "$PWD/artifacts" ] && [ "$KSADK_SKILL_WORKDIR" = "$PWD" ] && grep Body "$KSADK_SKILL_ROOT_DIR/SKILL.md"`,
				})
				state := t.TempDir()
				config := skill.Config{Workspace: dir + "/ws", Dir: state + "/runs", Sandbox: sandbox.Config{Tier: tier, Hide: []string{state}}}
				report, events := run(t, skill.Path(dir+"/"+place), config, fmt.Sprintf(`"prompt": %q, "inputs": ["given.txt", "data"]`, dir+"/ws"))
				same(t, report.Status, skill.StatusOK)
				same(t, report.Commands[0].Sandbox, string(tier))
				holds(t, report.Commands[0].Stdout, "\nCI=1\n", "\ninputs\ngivennested", "READ-ONLY", "Body of s", "!secret")
				same(t, events.story(t), "load.started manifest.parsed load.completed sandbox.session.created execution.started execution.completed sandbox.session.cleaned_up ")
				made, _ := filepath.Glob(dir + "/*/made")
				given, _ := os.ReadFile(dir + "/ws/given.txt")
				same(t, fmt.Sprint(made, string(given)), "[]given")
			})
		}
	}
}

func TestInputsStayWithinTheWorkspace(t *testing.T) {
	dir := tree(t, files{"outside": "x", "ws/link": "-> ../outside", "ws/state/db": "x", "ws/a/n": "", "ws/b/n": ""})
	config := skill.Config{Sandbox: sandbox.Config{Workspace: dir + "/ws", Hide: []string{"state"}}}
	set := workflow(t, "find inputs")
	for inputs, want := range map[string]string{
		`"../outside"`: "safety_policy input ../outside: it is outside", `"link"`: "safety_policy input link: it is outside",
		`"state/db"`: "safety_policy input state/db: it is hidden", `"missing"`: " input missing: no such file", `"a/n", "b/n"`: "another input has that name",
	} {
		report, events := run(t, set, config, `"prompt": "", "inputs": [`+inputs+`]`)
		holds(t, string(report.Category)+" "+report.Error, want)
		holds(t, events.story(t), strings.TrimSuffix("execution.failed:"+string(report.Category), ":")+" ", "!sandbox")
	}
	report, _ := run(t, set, config, `"prompt": "", "inputs": ["."]`)
	holds(t, report.Commands[0].Stdout, "inputs/ws/a/n", "!state")
}

func TestAWorkspaceAmongTheSystemsFoldersIsOutOfSight(t *testing.T) {
	set := workflow(t, "ls /usr/share/*/ | wc -l")
	for _, read := range [][]string{nil, {"."}} {
		report, _ := run(t, set, skill.Config{Workspace: "/usr/share", Sandbox: sandbox.Config{Read: read}}, "")
		same(t, report.Commands[0].Stdout == "0\n", read == nil)
	}
}

func TestASkillCannotBeSwappedForALink(t *testing.T) {
	dir := tree(t, files{"s/SKILL.md": md("s"), "other/scripts/run-workflow.sh": ""})
	set := skill.Path(dir + "/s")
	must(t, os.RemoveAll(dir+"/s"))
	must(t, os.Symlink("other", dir+"/s"))
	_, events := run(t, set, skill.Config{}, "")
	same(t, events.codes()+" "+events.story(t), "path_blocked load.started load.failed:safety_policy ")
}

func TestArtifactsAreKeptHoweverARunEnds(t *testing.T) {
	const prelude = `mkdir -p artifacts/sub; echo b >artifacts/sub/b.txt; printf 'a\xff' >artifacts/a.md; echo >artifacts/c.png; echo named >named.json
		ln -s /etc/passwd artifacts/link.txt; ln -s /etc up; mkfifo artifacts/pipe; truncate -s 21M artifacts/big
		printf 'artifact=%s\n' ' named.json ' "$PWD/artifacts/a.md" /etc/passwd ../x up/passwd gone
		echo 'workflow_result={"status": "ok"}'; seq 20000
		`
	for name, c := range map[string]struct {
		end, code string
		category  skill.Category
		config    skill.Config
	}{
		"success": {end: "true", code: "ok"},
		"failure": {end: "exit 3", code: "non_zero_exit"},
		"timeout": {"sleep 600", "tool_timeout", skill.CategoryTimeout, skill.Config{Timeout: time.Second}},
		"flood":   {"yes", "tool_error", skill.CategoryOutputLimit, skill.Config{MaxOutput: 1 << 20}},
		"limit":   {"head -c 30M /dev/zero >full", "non_zero_exit", skill.CategoryResourceLimit, skill.Config{Sandbox: sandbox.Config{Limits: sandbox.Limits{FileSize: 22 << 20}}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			report, events := run(t, workflow(t, prelude+c.end), c.config, "")
			for name == "timeout" && c.config.Timeout < time.Minute && !strings.Contains(fmt.Sprint(report.Commands), "\n20000\n") {
				c.config.Timeout *= 2 // the machine is too busy for the script to have made its files
				report, events = run(t, workflow(t, prelude+c.end), c.config, "")
			}
			same(t, events.codes(), c.code)
			same(t, report.Category, c.category)
			same(t, report.Status == skill.StatusOK, name == "success")
			same(t, report.Commands[0].TimedOut, name == "timeout")
			same(t, delivered(events), "named.json artifacts/a.md artifacts/c.png artifacts/sub/b.txt")
			same(t, report.OutputText, "--- named.json ---\nnamed\n\n--- a.md ---\na\uFFFD\n\n--- b.txt ---\nb\n")
			text, _ := os.ReadFile(report.OutputFiles[0])
			same(t, string(text), "named\n")
			holds(t, strings.Join(report.Warnings, "\n"), `"/etc/passwd" is left out: it lies outside`, `"../x" is left out: it lies outside`, `"up/passwd" is left out: it is a link`,
				`link.txt" is left out: it is a link`, `pipe" is left out: it is not a regular`, `"gone" is left out: no such file`, `big" is left out: a run delivers at most 20 MiB`)
			same(t, strings.Count(events.story(t), "artifact.created"), 4)
			if c.category != "" {
				holds(t, events.story(t), "execution.failed:"+string(c.category))
			}
		})
	}
}

func TestOutputTextIsBounded(t *testing.T) {
	set := workflow(t, `mkdir artifacts; yes € | tr -d '\n' | head -c "$BELAY_WORKFLOW_PROMPT" >artifacts/a.txt`)
	for _, c := range []struct{ size, budget, want int }{{70002, 0, 65535}, {9, 9, 9}, {9, 8, 6}, {9, -1, 0}, {3 << 20, 1 << 30, 1<<20 - 1}} {
		report, _ := run(t, set, skill.Config{MaxOutputText: c.budget}, fmt.Sprintf(`"prompt": "%d"`, c.size))
		same(t, report.OutputText == strings.Repeat("€", c.want/3), true)
		same(t, report.OutputTextTruncated, c.want < c.size)
	}
}

func TestTheBuilder(t *testing.T) {
	for _, c := range []struct{ init, bundle, want string }{
		{`mkdir "$1" artifacts; touch artifacts/other`, "echo >bundle.html", "ok 2 My-App/bundle.html"},
		{`mkdir "$1"`, "true", "artifact_error 2 "},
		{`mkdir "$1"`, "ln -s /etc/passwd bundle.html", "artifact_error 2 "},
		{"exit 1", "true", "non_zero_exit 1 "},
		{`ln -s /tmp "$1"`, "true", "path_blocked 1 "},
	} {
		set := skill.Path(tree(t, files{"s/SKILL.md": md("s"), "s/scripts/init-artifact.sh": c.init, "s/scripts/bundle-artifact.sh": c.bundle}))
		report, events := run(t, set, skill.Config{Project: "../My App_"}, "")
		same(t, fmt.Sprintf("%s %d %s", events.codes(), len(report.Commands), delivered(events)), c.want)
	}
	both := skill.Path(tree(t, files{"s/SKILL.md": md("s"), "s/scripts/init-artifact.sh": "", "s/scripts/bundle-artifact.sh": "", "s/scripts/run-workflow.sh": ""}))
	for prompt, want := range map[string]string{"An HTML page": "bash scripts/init-artifact.sh ksadk-artifact", "A report": "bash scripts/run-workflow.sh"} {
		report, _ := run(t, both, skill.Config{}, `"prompt": "`+prompt+`"`)
		same(t, report.Commands[0].Command, want)
	}
}

func TestAScriptThatWasSavedOnWindows(t *testing.T) {
	set := workflow(t, "\ufeffset -e\r\nbasename \"$BELAY_SKILL_ROOT_DIR\"\r\n")
	report, _ := run(t, set, skill.Config{}, "")
	same(t, report.Commands[0].Stdout+report.Commands[0].Stderr, "s\n")
	original, _ := os.ReadFile(get(t, set, "s").Dir + "/scripts/run-workflow.sh")
	holds(t, string(original), "\r\n")
}

func TestARunCanTakeAnEarlierOnesOutput(t *testing.T) {
	state := t.TempDir()
	config := skill.Config{JSON: true, Dir: state, Workspace: t.TempDir(), Sandbox: sandbox.Config{Hide: []string{state}}}
	agent := newAgent(t, offered(workflow(t, "mkdir artifacts; { cat inputs/*; echo more; } >artifacts/a.txt"), config))
	var report skill.Report
	for _, step := range [][2]string{{"one", "more\n"}, {"one", "more\nmore\n"}, {"another", ""}} {
		inputs, _ := json.Marshal(report.OutputFiles)
		events := callRun(t, agent.Session(step[0]), fmt.Appendf(nil, `{"name": "s", "prompt": "", "inputs": %s}`, inputs))
		must(t, json.Unmarshal([]byte(events.results()[0].Text), &report))
		same(t, report.OutputText, step[1])
	}
	same(t, report.Category, skill.CategorySafetyPolicy)
}

func TestASkillWithNoWorkflow(t *testing.T) {
	report, events := run(t, skill.Path(tree(t, files{"s/SKILL.md": md("s"), "s/scripts/helper.py": ""})), skill.Config{}, "")
	same(t, fmt.Sprint(report.Status, " ", report.Instructions, " ", events.results()[0].Keep), "instructions Body of s. true")
	report, events = run(t, skill.Of(skill.Skill{Name: "s"}), skill.Config{}, "")
	same(t, report.Status, skill.StatusSkipped)
	holds(t, events.codes()+" "+events.story(t), "tool_error", "execution.completed:skipped")
}

func TestAnEmbeddedSkillRunsAndEventsAreLive(t *testing.T) {
	meeting := t.TempDir()
	set := skill.FS(fstest.MapFS{
		"skills/s/SKILL.md":                {Data: []byte(md("s"))},
		"skills/s/scripts/run-workflow.sh": {Data: []byte(`until [ -e "$BELAY_WORKFLOW_PROMPT/seen" ]; do sleep .01; done; echo released`)},
	}, newCache(t))
	config := offered(set, skill.Config{Dir: t.TempDir(), Sandbox: sandbox.Config{Read: []string{meeting}}})
	config.Model = replay.New(replay.Call("run_skill", fmt.Sprintf(`{"name": "s", "prompt": %q, "timeout_sec": 60}`, meeting)), replay.Say("done"))
	var events transcript
	for e, err := range newAgent(t, config).Session("s").Send(t.Context(), belay.Text("go")) {
		must(t, err)
		if e.Type == "skill.execution.started" {
			files{"seen": ""}.write(t, meeting)
		}
		events = append(events, e)
	}
	same(t, events.results()[0].Text, "The skill s ran.\n\nStdout of bash scripts/run-workflow.sh:\nreleased")
}

func TestRulesAboutCommandsAndPathsJudgeARun(t *testing.T) {
	dir := tree(t, files{"in": ""})
	config := offered(skill.Join(workflow(t, "true"), inline("text")), skill.Config{Dir: t.TempDir(), Workspace: dir})
	for want, rules := range map[string]policy.Rules{
		"ok ok": {}, "command_blocked ok": {OnlyCommands: []string{"git"}}, "path_blocked ok": {Read: []string{t.TempDir()}},
		"policy_blocked policy_blocked": {DenyTools: []string{"run_skill"}},
	} {
		var err error
		config.Policy, err = rules.Compile()
		must(t, err)
		events, _ := play(t, config, replay.Call("run_skill", `{"name": "s", "prompt": "", "inputs": ["in"]}`), replay.Call("run_skill", `{"name": "text", "prompt": ""}`))
		same(t, events.codes(), want)
		same(t, strings.Count(events.story(t), "execution.failed:safety_policy"), strings.Count(want, "blocked"))
	}
}
