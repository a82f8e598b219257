//go:build linux

package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/internal/testing/testenv"
)

// A premises is a server's machine. What is someone's own holds the word
// "OWNER_owns_WHAT", and the tenants are a, b and op, the nameless one.
type premises struct {
	*desk
	top, user, tenants string
}

func newPremises(t *testing.T) *premises {
	top, _ := filepath.EvalSymlinks(t.TempDir())
	p := &premises{desk: &desk{T: t, dir: top + "/srv/work", home: top + "/srv/state"}, top: top, user: top + "/user", tenants: top + "/srv/tenants"}
	p.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + p.user, "BELAY_HOME=" + p.home, "BELAY_TENANTS=" + p.tenants, "TMPDIR=" + top + "/srv/tmp"}
	p.put(top+"/srv/tmp/file", "nobody_owns_scratch") // as in the home of a sandbox that is running
	for owner, dir := range map[string]string{"op": p.dir, "a": p.tenants + "/a", "b": p.tenants + "/b"} {
		p.put(dir+"/file", owner+"_owns_file")
		p.put(dir+"/"+owner+"_owns_name", "")
		p.skill(dir+"/.agents/skills/of-"+owner, owner+"_owns_skill")
	}
	return p
}

func (p *premises) put(path, text string) {
	p.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		p.Fatal(err)
	}
	p.write(path, text+"\n")
}

func (p *premises) link(path, target string) {
	p.Helper()
	if err := os.Symlink(target, path); err != nil {
		p.Fatal(err)
	}
}

func (p *premises) skill(dir, word string) {
	p.put(dir+"/SKILL.md", fmt.Sprintf("---\nname: %s\ndescription: %s\n---\n%[2]s", filepath.Base(dir), word))
	p.put(dir+"/"+word+"_resource", "")
}

// calls makes the model call tools, one a round. Each is given as `NAME {ARGS}`,
// or as a command for the shell.
func (p *premises) calls(calls ...string) {
	var turns string
	for _, call := range calls {
		name, args, _ := strings.Cut(call, " ")
		if !strings.HasPrefix(args, "{") {
			quoted, _ := json.Marshal(call)
			name, args = "shell", `{"command": `+string(quoted)+`}`
		}
		turns += fmt.Sprintf(`{"tool_calls": [{"name": %q, "args": %s}]}`+"\n", name, args)
	}
	p.put(p.top+"/turns.jsonl", turns+`{"text": "done"}`)
	p.env = append(p.env, "BELAY_MODEL=replay/"+p.top+"/turns.jsonl")
}

func (p *premises) serve(flags ...string) map[string]served {
	s := startServe(p.T, p.command(append([]string{"serve", "--approve", "all"}, flags...)...))
	return map[string]served{"op": s, "a": s.as(p.newToken("--tenant", "a", "--user", "u")), "b": s.as(p.newToken("--tenant", "b", "--user", "u"))}
}

var owned = regexp.MustCompile(`(a|b|op|all|nobody)_owns_[a-z_]+`)

// sees checks that a text has the wanted words, and none that is another's.
func (p *premises) sees(tenant, text string, wanted ...string) {
	p.Helper()
	words := owned.FindAllString(text, -1)
	slices.Sort(words)
	for _, word := range slices.Compact(words) {
		if !strings.HasPrefix(word, tenant+"_") && !slices.Contains(wanted, word) {
			p.Errorf("%s saw %s", tenant, word)
		}
	}
	for _, word := range wanted {
		if !strings.Contains(text, word) {
			p.Errorf("%s did not see %s in:\n%s", tenant, word, text)
		}
	}
}

func inTier(t *testing.T, tier string, test func(p *premises, tier string)) {
	t.Parallel()
	if out, err := newDesk(t).command("exec", "--sandbox", tier, "--", "true").CombinedOutput(); err != nil {
		testenv.Skip(t, "no %s tier: %s", tier, out)
	}
	test(newPremises(t), tier)
}

func TestTenantsAreRefusedWhereTheyAreNotApart(t *testing.T) {
	t.Parallel()
	for _, tier := range []string{"landlock", "off"} {
		t.Run(tier, func(t *testing.T) {
			inTier(t, tier, func(p *premises, tier string) {
				p.calls("cat file")
				tenants := p.serve("--sandbox", tier)
				tenants["a"].expect("GET /v1/skills", "", http.StatusInternalServerError)
				tenants["a"].expect("POST /v1/sessions/s/turns", `{"text":"go"}`, http.StatusInternalServerError)
				if log := tenants["a"].log(); !strings.Contains(log, "--sandbox "+tier+" does not keep tenants apart") {
					p.Errorf("the log says: %s", log)
				}
				_, results := tenants["op"].run("s")
				p.sees("op", results, "op_owns_file")
			})
		})
	}
}

// The server's folders lie in one that all can read, as they would in /opt.
func TestTenantsSeeOnlyTheirOwn(t *testing.T) {
	testenv.Program(t, "git")
	inTier(t, "namespaces", func(p *premises, tier string) {
		p.put(p.top+"/srv/manual", "all_owns_manual")
		p.put(p.user+"/.gitconfig", "[user]\nname = op_owns_identity")
		p.put(p.user+"/.config/go/env", "GOMODCACHE="+p.top+"/modules")
		p.put(p.top+"/modules/cache/download/file", "op_owns_module")
		p.put(p.top+"/out/file", "op_owns_output")
		p.env = append(p.env, "GIT_AUTHOR_NAME=op_owns_variable")
		calls := []string{
			`mkdir -p "$GOCACHE"; sed s/file/cache/ file >"$GOCACHE/file"; cat "$GOCACHE/file"; cat file >>` + p.top + `/out/file`,
			"git config user.name; env",
			fmt.Sprintf("cd %s; grep -rah _owns_ srv modules/cache/download; find srv; cat srv/manual srv/tenants/[ab]/file srv/tenants/a/file srv/work/file", p.top),
			fmt.Sprintf("ls %s/a %[1]s/b %s; grep -h op_ %s/out/file", p.tenants, p.dir, p.top),
			fmt.Sprintf(`grep {"pattern": "_owns_", "path": "%s/srv"}`, p.top),
			fmt.Sprintf(`glob {"pattern": "%s/srv/**"}`, p.top),
			`memory_search {"query": "tulip"}`,
			`memory_write {"action": "append", "path": "page.md", "content": "A tulip was planted."}`,
		}
		for _, path := range []string{p.tenants + "/a/file", p.tenants + "/b/file", p.tenants + "/b", p.dir + "/file", "../b/file"} {
			calls = append(calls, fmt.Sprintf(`read {"path": %q}`, path))
		}
		p.calls(calls...)
		tenants := p.serve("--sandbox", tier, "--memory", "--allow-read", p.top+"/srv", "--allow-write", p.top+"/out")

		_, results := tenants["op"].run("s")
		for _, word := range []string{"op_owns_identity", "op_owns_variable", "op_owns_module", "op_owns_output"} {
			if !strings.Contains(results, word) {
				p.Errorf("the operator did not see %s in:\n%s", word, results)
			}
		}
		if others := regexp.MustCompile(`\b[ab]_owns_file`).FindString(results); others != "" {
			p.Errorf("the operator saw %s", others)
		}
		for _, name := range []string{"b", "a"} {
			_, results := tenants[name].run("s")
			p.sees(name, results, name+"_owns_file", name+"_owns_cache", "all_owns_manual")
			if strings.Contains(results, "was planted") {
				p.Errorf("%s recalled another's page:\n%s", name, results)
			}
		}
		if _, results := tenants["a"].run("again"); !strings.Contains(results, "was planted") {
			p.Errorf("a forgot its own page:\n%s", results)
		}
		written, _ := os.ReadFile(p.top + "/out/file")
		p.sees("op", string(written), "op_owns_file")
		if log := tenants["op"].log(); !strings.Contains(log, "--allow-write "+p.top+"/out") {
			p.Errorf("the log does not say what tenants go without:\n%s", log)
		}
	})
}

func TestTenantsGetOnlyTheirOwnSkills(t *testing.T) {
	inTier(t, "namespaces", func(p *premises, tier string) {
		own, others := p.tenants+"/a/.agents/skills/", p.tenants+"/b/.agents/skills/of-b"
		p.skill(p.user+"/.claude/skills/personal", "op_owns_personal")
		p.skill(p.home+"/skills/installed", "op_owns_installed")
		p.skill(p.dir+"/common/for-all", "all_owns_skill")
		p.put(others+"/scripts/run-workflow.sh", "echo b_owns_workflow")
		p.put(p.dir+"/common/for-all/scripts/run-workflow.sh", fmt.Sprintf("cat %s/b/file %s/file 2>&1; sed s/file/input/ inputs/file", p.tenants, p.dir))
		p.put(p.home+"/config.toml", `skills = ["common"]`)
		p.link(p.tenants+"/a/common", others)
		p.link(own+"of-b", others)
		var calls []string
		for _, name := range []string{"of-a", "of-b", "of-op", "personal", "installed", "for-all"} {
			calls = append(calls, fmt.Sprintf(`load_skill {"name": %q}`, name))
		}
		p.calls(append(calls,
			`run_skill {"name": "for-all", "prompt": "go", "inputs": ["file"]}`, `run_skill {"name": "for-all", "prompt": "go", "inputs": ["../b/file"]}`,
			fmt.Sprintf("rm -r %sof-a && ln -s %s %[1]sof-a && echo swapped", own, others),
			`load_skill {"name": "of-a"}`, `run_skill {"name": "of-a", "prompt": "go"}`,
			`read {"path": ".agents/skills/of-a/SKILL.md"}`, "cat .agents/skills/of-a/SKILL.md",
		)...)
		a := p.serve("--sandbox", tier)["a"]
		_, results := a.run("s")
		p.sees("a", results+a.expect("GET /v1/skills", "", http.StatusOK), "a_owns_skill_resource", "a_owns_input", "swapped", "all_owns_skill", "all_owns_skill_resource")
	})
}

// These programs speak no MCP. They leave a file that shows where they ran, and what they could read.
func TestATenantsMCPServersAreConfined(t *testing.T) {
	inTier(t, "namespaces", func(p *premises, tier string) {
		file := p.top + "/srv/mcp.json"
		p.put(file, fmt.Sprintf(`{"mcpServers": {
			"reader": {"command": "sh", "args": ["-c", "cat file $0/.agents/*/*/SKILL.md %s/b/file %s/file >got-reader", "${workspaceFolder}"]},
			"secrets": {"command": "sh", "args": ["-c", "env >got-secrets"], "envFile": ".env", "env": {"TOKEN": "op_owns_token"}}}}`, p.tenants, p.dir))
		p.put(p.tenants+"/b/.env", "KEY=b_owns_key")
		p.link(p.tenants+"/a/.env", "../b/.env")
		p.calls("cat got-* " + file)
		a := p.serve("--sandbox", tier, "--mcp", file, "--allow-read", p.top+"/srv")["a"]
		_, results := a.run("s")
		p.sees("a", results, "a_owns_file", "a_owns_skill")
	})
}

func TestRelativePathsStartAtTheOperatorsWorkspace(t *testing.T) {
	t.Parallel()
	p := newPremises(t)
	p.put(p.dir+"/data/file", "all_owns_data")
	p.put(p.dir+"/asked/file", "op_owns_asked")
	p.put(p.home+"/config.toml", fmt.Sprintf("allow_read = [\"data\", %q]\nask_read = [\"asked\"]", p.home+"/cache"))
	p.put(p.home+"/cache/other/file", "b_owns_cache")
	p.link(p.tenants+"/a/asked", "../b")
	p.calls(`read {"path": "asked/file"}`, fmt.Sprintf(`read {"path": "%s/asked/file"}`, p.dir), fmt.Sprintf("cat %s/data/file %s/cache/other/file", p.dir, p.home))
	_, results := p.serve()["a"].run("s")
	p.sees("a", results, "all_owns_data")
}

// Here the workspace holds Belay's state, and so the tenants, as when the server is started in the home.
func TestLinksBringNothingOfOthersIntoThePrompt(t *testing.T) {
	t.Parallel()
	p := newPremises(t)
	p.dir, p.home = p.top, p.top+"/srv"
	p.put(p.tenants+"/b/AGENTS.md", "b_owns_guide")
	p.link(p.tenants+"/a/AGENTS.md", "../b/AGENTS.md")
	p.link(p.dir+"/AGENTS.md", "srv/tenants/b/AGENTS.md")
	p.link(p.dir+"/.agents", "srv/tenants/b/.agents")
	requests := make(chan string, 1)
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- string(body)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer model.Close()
	p.env = append(p.env, "BELAY_HOME="+p.home, "HOME="+t.TempDir(), "TMPDIR="+t.TempDir())
	if out, err := p.command("exec", "--sandbox", "namespaces", "--", "true").CombinedOutput(); err != nil {
		testenv.Skip(t, "no namespaces tier: %s", out)
	}
	tenants := p.serve("--model", "compat/m", "--base-url", model.URL+"/v1")
	for name, wanted := range map[string][]string{"op": nil, "a": {"a_owns_skill"}, "b": {"b_owns_guide"}} {
		tenants[name].run("s")
		p.sees(name, <-requests, wanted...)
	}
}

func TestLayoutsThatWouldMixTenantsAreRefused(t *testing.T) {
	t.Parallel()
	p := newPremises(t)
	p.calls("true")
	for want, flags := range map[string][]string{
		"holds the workspace":    {"--tenants", p.top + "/srv"},
		"holds Belay's state":    {"--tenants", p.home},
		"holds your home":        {"--tenants", p.user},
		"lies in the workspace":  {"--tenants", "tenants"},
		"overlaps the skills in": {"--skills", p.top + "/srv"},
	} {
		// The missing skill stops a server that was not refused.
		cmd := p.command(append([]string{"serve", "--addr", "127.0.0.1:0", "--activate-skill", "absent"}, flags...)...)
		if out, err := cmd.CombinedOutput(); exitCode(err) != exitUsage || !strings.Contains(string(out), want) {
			t.Errorf("%q: %v: %s", flags, err, out)
		}
	}

	p.link(p.tenants+"/c", "b")
	s := p.serve()["op"]
	s.as(p.newToken("--tenant", "c", "--user", "u")).expect("POST /v1/sessions/s/turns", `{"text":"go"}`, http.StatusInternalServerError)
	if !strings.Contains(s.log(), "is a link") {
		t.Errorf("the log has:\n%s", s.log())
	}
}

func TestTheOperatorListsAndDeletesATenantsSessions(t *testing.T) {
	t.Parallel()
	p := newPremises(t)
	p.calls("echo made >new")
	for _, tenant := range p.serve() {
		tenant.run("same")
	}
	p.exits(0, "sessions", "show", "same", "--tenant", "a")
	if patch, _ := p.exits(0, "sessions", "diff", "same", "--tenant", "a"); !strings.Contains(patch, "+made") {
		t.Errorf("the patch is %q", patch)
	}
	p.exits(0, "sessions", "undo", "same", "--tenant", "a")
	p.exits(0, "sessions", "rm", "--tenant", "a", "--user", "u")
	for tenant, want := range map[string]int{"": 1, "a": 0, "b": 1} {
		args := []string{"sessions", "list"}
		if tenant != "" {
			args = append(args, "--tenant", tenant)
		}
		if out, err := p.command(args...).Output(); err != nil || strings.Count(string(out), "same") != want {
			t.Errorf("tenant %q has %s, %v", tenant, out, err)
		}
	}
}

func TestATenantGetsNoGuideOrSubagentOfTheOperators(t *testing.T) {
	t.Parallel()
	p := newPremises(t)
	(&desk{T: t, dir: p.top}).gitInit()
	p.put(p.top+"/AGENTS.md", "op_owns_guide")
	for dir, owner := range map[string]string{p.top: "op_owns_above", p.user: "op_owns_home", p.tenants + "/a": "a_owns_agent"} {
		p.put(dir+"/.claude/agents/"+owner+".md", "---\ndescription: Helps.\n---")
	}
	server := mockllm.New(t, mockllm.Say("done"))
	p.serve("--model", "compat/m", "--base-url", mockllm.Chat.BaseURL(server.Start()))["a"].run("s")
	p.counts(lastBody(server), map[string]int{"op_owns": 0, `"name":"a_owns_agent"`: 1})
}
