//go:build linux

package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/testenv"
)

func TestSubagentGoesOnAfterSIGKILL(t *testing.T) {
	d := newDesk(t)
	d.script("echo first >>log", "echo second >>log; sleep 600", "echo third >>log")
	child := strings.TrimPrefix(d.env[len(d.env)-1], "BELAY_MODEL=")
	d.write(filepath.Join(d.home, "config.toml"), fmt.Sprintf("[agents.helper]\ndescription = 'Helps.'\nmodel = %q", child))
	parent := filepath.Join(d.home, "parent.jsonl")
	d.write(parent, `{"tool_calls": [{"name": "helper", "args": {"task": "Work"}}]} {"text": "parent done"}`)

	cmd := d.command("run", "--session", "s", "--model", "replay/"+parent, "Go")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); !strings.Contains(d.read("log"), "second") && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	_, _ = cmd.Process.Kill(), cmd.Wait()
	if out, _ := d.exits(0, "resume", "s", "--model", "replay/"+parent); out != "parent done\n" || d.read("log") != "first\nsecond\nthird\n" {
		t.Errorf("got %q, and the log %q", out, d.read("log"))
	}
}

func TestBrowserIsOnlyTheUsersToTurnOn(t *testing.T) {
	testenv.Program(t, "chromium")
	d := newDesk(t)
	d.write(filepath.Join(d.dir, "belay.toml"), "browser = true\nbrowser_program = '/bin/false'")
	d.write(filepath.Join(d.dir, "page.html"), `<button onclick="this.textContent = 6 * 7">Go</button>`)
	turns := filepath.Join(d.home, "turns.jsonl")
	d.write(turns, `{"tool_calls": [{"name": "browser_open", "args": {"url": "page.html"}}, {"name": "browser_click", "args": {"ref": 1}}]} {"text": "done"}`)
	run := []string{"run", "--json", "--model", "replay/" + turns, "Go"}
	if out, warned := d.exits(0, run...); !strings.Contains(out, "unknown_tool") || !strings.Contains(warned, "Ignored: browser, browser_program") {
		t.Errorf("got %s%s", out, warned)
	}
	if out, _ := d.exits(0, append(run, "--browser")...); !strings.Contains(out, `[1] button \"42\"`) {
		t.Errorf("got %s", out)
	}
}
