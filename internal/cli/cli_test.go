//go:build linux

package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/belay/belay"
)

// binary is the program as users build it, which is what these tests run.
var binary string

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == libraryRole {
		os.Exit(playLibrary(os.Args[2], os.Args[3:]))
	}
	dir, err := os.MkdirTemp("", "belay-test-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "belay")
	build := exec.Command("go", "build", "-race=false", "-o", binary, "../../cmd/belay")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		log.Panicf("%v\n%s", err, out)
	}
	m.Run()
}

// TestScripts runs testdata/*.txt, in which "exits CODE ARGS..." runs belay.
// The workspace is the folder ws.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("BELAY_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("PATH", filepath.Dir(binary)+":"+os.Getenv("PATH"))
			env.Cd = filepath.Join(env.WorkDir, "ws")
			return os.MkdirAll(env.Cd, 0o755)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if code := exitCode(ts.Exec(binary, args[1:]...)); strconv.Itoa(code) != args[0] {
					ts.Fatalf("the exit code is %d", code)
				}
			},
		},
	})
}

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -2
	}
	return 0
}

// A desk is a user's workspace, state and environment.
type desk struct {
	*testing.T
	dir, home string
	env       []string
}

func newDesk(t *testing.T) *desk {
	d := &desk{T: t, dir: t.TempDir(), home: t.TempDir()}
	d.env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "BELAY_HOME=" + d.home}
	return d
}

func (d *desk) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), binary, args...)
	cmd.Dir, cmd.Env = d.dir, d.env
	return cmd
}

// exits runs belay, and returns its output if it ends with the code.
func (d *desk) exits(code int, args ...string) (stdout, stderr string) {
	d.Helper()
	var out, errOut bytes.Buffer
	cmd := d.command(args...)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); exitCode(err) != code {
		d.Fatalf("belay %q: %v, want exit code %d\n%s\n%s", args, err, code, &out, &errOut)
	}
	return out.String(), errOut.String()
}

func (d *desk) write(path, text string) {
	d.Helper()
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		d.Fatal(err)
	}
}

func (d *desk) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(d.dir, name))
	return string(data)
}

// script makes the model run shell commands, one a round, and then say "done".
func (d *desk) script(commands ...string) {
	var turns string
	for _, command := range commands {
		quoted, _ := json.Marshal(command)
		turns += fmt.Sprintf(`{"tool_calls": [{"name": "shell", "args": {"command": %s}}]}`+"\n", quoted)
	}
	path := filepath.Join(d.TempDir(), "turns.jsonl")
	d.write(path, turns+`{"text": "done"}`)
	d.env = append(d.env, "BELAY_MODEL=replay/"+path)
}

func (d *desk) events(lines string, types ...belay.EventType) (events []belay.Event) {
	d.Helper()
	for line := range bytes.Lines([]byte(lines)) {
		var e belay.Event
		if err := json.Unmarshal(line, &e); err != nil {
			d.Fatalf("%q: %v", line, err)
		}
		if slices.Contains(types, e.Type) {
			events = append(events, e)
		}
	}
	return events
}
