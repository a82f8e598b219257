//go:build linux

package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/testenv"
)

func TestTheOfficialTypeScriptClients(t *testing.T) {
	t.Parallel()
	// The servers' folder of programs, in mcp/testdata/package.json, leads to the clients.
	modules := filepath.Dir(filepath.Dir(testenv.Program(t, "mcp-server-everything")))
	for version, era := range map[string]string{"v1": "legacy", "v2": "modern"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t)
			d.script("echo by the agent > b.txt")
			outside := filepath.Join(t.TempDir(), "private")
			d.write(outside, "diary")
			skill := t.TempDir()
			if err := os.Mkdir(filepath.Join(skill, "scripts"), 0o700); err != nil {
				t.Fatal(err)
			}
			d.write(filepath.Join(skill, "SKILL.md"), "---\nname: greet\ndescription: Says hello.\n---\nBe brief.")
			d.write(filepath.Join(skill, "scripts", "run-workflow.sh"), "echo hello from the skill")
			client := exec.CommandContext(t.Context(), testenv.Program(t, "node"), "testdata/mcp_client.cjs", version, binary,
				"--workspace", d.dir, "--skills", skill, "--ask-tool", "write", "--deny-tool", "glob")
			client.Env = d.env
			client.Env = append(client.Env, "NODE_PATH="+modules, `CALLS=[
				["write", {"path": "a.txt", "content": "héllo"}], ["shell", {"command": "cat a.txt; exit 3"}],
				["shell", {"command": "cat `+outside+`"}], ["read", {"path": "`+outside+`"}], ["glob", {"pattern": "*"}],
				["shell", {"command": "sleep 9", "background": true}], ["run_agent", {"prompt": "go"}],
				["load_skill", {"name": "greet"}], ["read", {"path": "`+skill+`/SKILL.md"}], ["run_skill", {"name": "greet", "prompt": "go"}]]`)
			out, err := client.CombinedOutput()
			want := regexp.MustCompile(`^era: ` + era + `
instructions: .*greet.*Says hello.*
tools: edit glob grep load_skill read run_agent run_skill shell write
asked: Run write\? .*
write: ok false Created a.txt.*
shell: non_zero_exit true \[error: non_zero_exit; exit code 3\] héllo
shell: non_zero_exit true .*
read: path_blocked true .*
glob: policy_blocked true .*
shell: argument_error true .*
run_agent: ok false done
load_skill: ok false .*Be brief.*
read: ok false .*Be brief.*
run_skill: ok false .*hello from the skill.*
$`)
			if err != nil || !want.Match(out) || strings.Contains(string(out), "diary") || d.read("b.txt") != "by the agent\n" {
				t.Fatalf("%v\n%s", err, out)
			}
			if list, _ := d.exits(0, "sessions", "list"); strings.Count(list, "mcp-") != 1 {
				t.Errorf("the sessions are:\n%s", list)
			}
		})
	}
}

func TestAServedCallIsApprovedFromATerminal(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	serve := d.command("mcp", "serve", "--ask-tool", "shell")
	in, _ := serve.StdinPipe()
	out, _ := serve.StdoutPipe()
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	answers, id := bufio.NewScanner(out), 0
	ask := func(method, params string) string {
		id++
		fmt.Fprintf(in, "not JSON\n"+`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		answers.Scan()
		return answers.Text()
	}
	ask("initialize", `{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	if tools := ask("tools/list", `{}`); !strings.Contains(tools, `"shell"`) || strings.Contains(tools, "run_agent") {
		t.Errorf("with no model the tools are %s", tools)
	}
	const call = `{"name":"shell","arguments":{"command":"echo ran >> log"}}`
	command := regexp.MustCompile(`belay (approve \S+ \S+)`).FindStringSubmatch(ask("tools/call", call))
	if command == nil || d.read("log") != "" {
		t.Fatal(answers.Text())
	}
	d.exits(0, strings.Fields(command[1])...)
	if answer := ask("tools/call", call); !strings.Contains(answer, `"code":"ok"`) || d.read("log") != "ran\n" {
		t.Error(answer)
	}
	in.Close()
	if err := serve.Wait(); err != nil {
		t.Error(err)
	}
}

func TestResumeLeavesAServedAgentToItsClient(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script("echo ran >> log")
	serve := d.command("mcp", "serve", "--ask-tool", "shell")
	in, _ := serve.StdinPipe()
	out, _ := serve.StdoutPipe()
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	answers, id := bufio.NewScanner(out), 0
	ask := func(method, params string) string {
		id++
		fmt.Fprintf(in, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		answers.Scan()
		return answers.Text()
	}
	ask("initialize", `{"protocolVersion":"2024-11-05"}`)
	const call = `{"name":"run_agent","arguments":{"prompt":"go"}}`
	waiting := regexp.MustCompile(`belay approve (\S+) (\S+)`).FindStringSubmatch(ask("tools/call", call))
	if waiting == nil {
		t.Fatal(answers.Text())
	}
	if _, stderr := d.exits(0, "approve", waiting[1], waiting[2]); !strings.Contains(stderr, "send the same call again") {
		t.Errorf("approve says %q", stderr)
	}
	if _, stderr := d.exits(2, "resume", waiting[1]); !strings.Contains(stderr, "send the call again") {
		t.Error(stderr)
	}
	if answer := ask("tools/call", call); !strings.Contains(answer, `"code":"ok"`) || d.read("log") != "ran\n" {
		t.Error(answer)
	}
	in.Close()
	if err := serve.Wait(); err != nil {
		t.Error(err)
	}
}

func TestAServerDiesWhenBelayIsKilled(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script()
	server, _ := json.Marshal([]string{"sh", "-c", `trap "" TERM HUP; exec 9>lock; flock 9; setsid sleep 100 & echo up > up; wait`})
	d.write(filepath.Join(d.dir, "servers.json"), `{"slow": {"command": `+string(server)+`}}`)
	run := d.command("run", "--mcp", "servers.json", "go")
	if err := run.Start(); err != nil {
		t.Fatal(err)
	}
	await := func(what string, holds func() bool) {
		for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the server never " + what)
			}
		}
	}
	await("started", func() bool { return d.read("up") != "" })
	lock, err := os.Open(filepath.Join(d.dir, "lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	free := func() bool { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil }
	if free() {
		t.Fatal("the server holds no lock")
	}
	_ = run.Process.Kill()
	_ = run.Wait()
	await("died", free)
}
