//go:build linux

package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/policy"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/store/sqlite"
)

// An entry is a way for a call to reach the gate. Through each, the call runs the
// file effect.sh, and has a deadline.
type entry struct {
	tool string
	// prepare returns the command that starts the work, less the rules.
	prepare func(d *desk, args string) []string
}

func entries() map[string]entry {
	// model calls each tool, if it is offered and no result has come yet, and then says "done".
	model := func(d *desk, calls ...mockllm.Call) []string {
		server := mockllm.New(d.T)
		server.Respond = func(req *mockllm.Request) mockllm.Reply {
			for _, c := range calls {
				offered := slices.ContainsFunc(req.Tools, func(t mockllm.Tool) bool { return t.Name == c.Name })
				first := !slices.ContainsFunc(req.Messages, func(m mockllm.Message) bool { return m.Role == "assistant" })
				if offered && first != (c.Name == "finish") {
					return mockllm.Use(c.Name, c.Args)
				}
			}
			return mockllm.Say("done")
		}
		return []string{"--model", "compat/m", "--base-url", mockllm.Chat.BaseURL(server.Start())}
	}
	run := func(flags []string, more ...string) []string {
		return slices.Concat([]string{"run", "Go"}, flags, more)
	}
	script := func(d *desk, source string, flags ...string) []string {
		d.write(filepath.Join(d.dir, "s.star"), source)
		return append([]string{"script", "s.star"}, flags...)
	}
	return map[string]entry{
		"built-in": {"shell", func(d *desk, args string) []string { return run(model(d, mockllm.Call{Name: "shell", Args: args})) }},
		"Go tool":  {"work", func(_ *desk, args string) []string { return []string{libraryRole, args} }},
		"MCP": {"far__shell", func(d *desk, args string) []string {
			file := filepath.Join(d.TempDir(), "mcp.json")
			d.write(file, fmt.Sprintf(`{"mcpServers": {"far": {"command": %q, "args": ["mcp", "serve", "--allow-write", %q], "env": {"BELAY_HOME": %q}}}}`,
				binary, filepath.Dir(d.effects()), d.TempDir()))
			return run(model(d, mockllm.Call{Name: "far__shell", Args: args}), "--mcp", file, "--allow-tool", "far__*")
		}},
		"skill": {"run_skill", func(d *desk, args string) []string {
			skill := filepath.Join(d.TempDir(), "job")
			_ = os.MkdirAll(filepath.Join(skill, "scripts"), 0o755)
			d.write(filepath.Join(skill, "SKILL.md"), "---\nname: job\ndescription: Does the job.\n---\nRun it.")
			d.write(filepath.Join(skill, "scripts", "run-workflow.sh"), d.read("effect.sh"))
			args = strings.Replace(args, `"command":"sh effect.sh"`, `"name":"job","prompt":"Go"`, 1)
			return run(model(d, mockllm.Call{Name: "run_skill", Args: args}), "--skills", skill)
		}},
		"script": {"shell", func(d *desk, args string) []string { return script(d, "tools.shell(**"+args+")") }},
		"natural step": {"shell", func(d *desk, args string) []string {
			return script(d, "def f():\n    '''natural\n    Do the job.\n    '''\nscope(f, tools = ['shell'])",
				model(d, mockllm.Call{Name: "shell", Args: args}, mockllm.Call{Name: "finish", Args: `{"kind":"pass"}`})...)
		}},
		"subagent": {"shell", func(d *desk, args string) []string {
			d.write(filepath.Join(d.home, "config.toml"), "[agents.helper]\ndescription = 'Helps.'\ntools = ['shell']")
			return run(model(d, mockllm.Call{Name: "helper", Args: `{"task":"Go"}`}, mockllm.Call{Name: "shell", Args: args}))
		}},
	}
}

func (d *desk) effects() string { return filepath.Join(filepath.Dir(d.home), "out", "effects") }

// A passage is one call on its way through one entry.
type passage struct {
	*desk
	entry
	start []string
}

func newPassage(t *testing.T, e entry, then string, timeoutSec int) *passage {
	p := &passage{desk: newDesk(t), entry: e}
	_ = os.Mkdir(filepath.Dir(p.effects()), 0o755)
	p.write(filepath.Join(p.dir, "effect.sh"), "echo ran >>"+p.effects()+"\n"+then)
	p.start = e.prepare(p.desk, fmt.Sprintf(`{"command":"sh effect.sh","timeout_sec":%d}`, timeoutSec))
	return p
}

// begin and resume return the commands that start the work and that resume it.
func (p *passage) begin(rules ...string) *exec.Cmd {
	if p.start[0] == libraryRole {
		cmd := p.command(append(p.start, rules...)...)
		cmd.Path, _ = os.Executable()
		return cmd
	}
	return p.command(slices.Concat(p.start, []string{"--session", "s", "--allow-write", filepath.Dir(p.effects())}, rules)...)
}

func (p *passage) resume(rules ...string) *exec.Cmd {
	if p.start[0] == libraryRole {
		return p.begin(rules...)
	}
	return p.command("resume", "s")
}

func (p *passage) ends(cmd *exec.Cmd, code int) {
	p.Helper()
	if out, err := cmd.CombinedOutput(); exitCode(err) != code {
		p.Fatalf("%q: %v, want exit code %d\n%s", cmd.Args, err, code, out)
	}
}

func (p *passage) ran() int {
	data, _ := os.ReadFile(p.effects())
	return strings.Count(string(data), "ran")
}

// recorded checks the call's one result, in whichever session has it, and its effects.
func (p *passage) recorded(code belay.Code, effects int) {
	p.Helper()
	var sessions []belay.SessionInfo
	list, _ := p.exits(0, "sessions", "list", "--all", "--json")
	_ = json.Unmarshal([]byte(list), &sessions)
	var codes []belay.Code
	for _, s := range sessions {
		log, _ := p.exits(0, "sessions", "export", s.ID)
		for _, e := range p.events(log, belay.EventToolResult) {
			if e.Call.Name == p.tool {
				codes = append(codes, e.Result.Code)
			}
		}
	}
	if top, _ := p.exits(0, "sessions", "list"); strings.Count(top, "\n") != 2 {
		p.Errorf("want only the session at the top in:\n%s", top)
	}
	if !slices.Equal(codes, []belay.Code{code}) || p.ran() != effects {
		p.Errorf("%s has the results %v and %d effects, want %s and %d", p.tool, codes, p.ran(), code, effects)
	}
}

func TestEveryEntryPassesTheOneGate(t *testing.T) {
	for name, e := range entries() {
		for fate, test := range map[string]func(*testing.T){
			"denied": func(t *testing.T) {
				p := newPassage(t, e, "", 600)
				p.ends(p.begin("--deny-tool", e.tool), 0)
				p.recorded(belay.CodePolicyBlocked, 0)
			},
			"approved": func(t *testing.T) {
				p := newPassage(t, e, "", 600)
				p.ends(p.begin("--ask-tool", e.tool), 3)
				var waiting []belay.Approval
				list, _ := p.exits(0, "sessions", "waiting", "--json")
				_ = json.Unmarshal([]byte(list), &waiting)
				if len(waiting) != 1 || waiting[0].Tool != e.tool || p.ran() > 0 {
					t.Fatalf("after %d effects, these wait: %s", p.ran(), list)
				}
				p.exits(0, "approve", "s", waiting[0].CallID)
				p.ends(p.resume("--ask-tool", e.tool), 0)
				p.recorded(belay.CodeOK, 1)
			},
			"timed out": func(t *testing.T) {
				p := newPassage(t, e, "exec sleep 600", 1)
				p.ends(p.begin(), 0)
				p.recorded(belay.CodeToolTimeout, min(1, p.ran())) // on a slow machine it may not have begun
			},
			"crashed": func(t *testing.T) {
				p := newPassage(t, e, "exec sleep 20", 600)
				cmd := p.begin()
				if err := cmd.Start(); err != nil {
					t.Fatal(err)
				}
				eventually(t, "the call begins", func() bool { return p.ran() > 0 })
				_ = cmd.Process.Kill()
				_ = cmd.Wait()
				p.ends(p.resume(), 0)
				p.recorded(belay.CodeInterrupted, 1)
			},
		} {
			t.Run(name+"/"+fate, func(t *testing.T) { t.Parallel(); test(t) })
		}
	}
}

// libraryRole makes the test binary a user's program with a Go tool, on the same store.
const libraryRole = "library"

func playLibrary(args string, rule []string) int {
	type workArgs struct {
		Command    string `json:"command"`
		TimeoutSec int    `json:"timeout_sec"`
	}
	work := belay.NewTool("work", "", func(ctx context.Context, in workArgs) (string, error) {
		cmd := exec.CommandContext(ctx, "sh", "-c", "exec "+in.Command)
		cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		return "", cmd.Run()
	})
	var rules policy.Rules
	if len(rule) > 0 && rule[0] == "--ask-tool" {
		rules.AskTools = rule[1:]
	} else if len(rule) > 0 {
		rules.DenyTools = rule[1:]
	}
	compiled, policyErr := rules.Compile()
	store, storeErr := sqlite.Open(filepath.Join(os.Getenv("BELAY_HOME"), "belay.db"))
	agent, err := belay.New(belay.Config{Model: replay.New(replay.Call("work", args), replay.Say("done")), Tools: []*belay.Tool{work}, Store: store, Policy: compiled})
	err = errors.Join(policyErr, storeErr, err)
	if err == nil {
		_, err = agent.Session("s").Run(context.Background(), belay.Input{Text: "Go", Key: "once"})
	}
	if errors.Is(err, belay.ErrWaiting) {
		return exitWaiting
	} else if err != nil {
		log.Fatal(err)
	}
	return 0
}
