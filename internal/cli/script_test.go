//go:build linux

package cli

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
)

func TestTheTaskSuite(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	suite := absolute("../../natural/suite")
	stdout, _ := d.exits(0, "script", suite+"/suite.star", "--model", "replay/"+suite+"/turns.jsonl")
	if !strings.HasSuffix(stdout, "\n34 of 34\n") {
		t.Error(stdout)
	}
	// A model that gives up on everything must not score, but for the one task that asks it to.
	d.write(filepath.Join(d.dir, "lazy.jsonl"), strings.Repeat(`{"tool_calls": [{"name": "finish", "args": {"kind": "raise", "message": "no"}}]}`+"\n", 99))
	stdout, _ = d.exits(1, "script", suite+"/suite.star", "--model", "replay/lazy.jsonl")
	if !strings.HasSuffix(stdout, "\n1 of 34\n") {
		t.Error(stdout)
	}
}

var mapItems = flag.Int("map-items", 1000, "the size of the parallel map that is killed")

func TestAKilledMapRepeatsNoFinishedItem(t *testing.T) {
	t.Parallel()
	d, n := newDesk(t), *mapItems
	d.write(filepath.Join(d.dir, "map.star"), `
def double(n):
    """natural
    Return twice <n>.
    """
items = range(int(args[0]))
print(parallel_map(double, items, workers = 32) == [2 * n for n in items])
`)
	d.write(filepath.Join(d.dir, "turns.jsonl"), strings.Repeat(`{"tool_calls": [{"name": "finish", "args": {"kind": "return", "expression": "2 * n"}}]}`+"\n", n))
	// Events are printed once they are stored, so a reply that is seen twice was asked for twice.
	replied := map[string]bool{}
	for _, killAt := range []int{n / 4, n / 2, -1} {
		cmd := d.command("script", "map.star", fmt.Sprint(n), "--session", "s", "--json", "--model", "replay/turns.jsonl")
		pipe, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("it did not start: ", err)
		}
		right := false
		for lines := bufio.NewScanner(pipe); lines.Scan(); {
			var e belay.Event
			if json.Unmarshal(lines.Bytes(), &e) != nil {
				continue // cut by the kill
			}
			right = right || e.Type == "script.print" && strings.Contains(string(e.Data), "True")
			if e.Message == nil || e.Message.Role != belay.RoleAssistant {
				continue
			}
			if replied[e.Session] {
				t.Fatalf("the step in %s was run again", e.Session)
			}
			replied[e.Session] = true
			if len(replied) == killAt {
				_ = cmd.Process.Kill()
			}
		}
		if err := cmd.Wait(); (err == nil) != (killAt < 0) || right != (killAt < 0) {
			t.Fatalf("killed at %d: %v, and the results are right: %v", killAt, err, right)
		}
	}
	// A kill can come between storing a reply and printing it.
	if len(replied) < n-2*32 || len(replied) > n {
		t.Errorf("%d replies for %d items", len(replied), n)
	}
}
