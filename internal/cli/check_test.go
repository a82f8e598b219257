//go:build linux

package cli

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/store/sqlite"
)

func TestACheckPassesOnNothingThatEndsWithTheRun(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script("echo hi >$TMPDIR/built")
	if _, said := d.exits(1, "run", "--max-checks", "1", "--check", "test -f $TMPDIR/built", "Go"); !strings.Contains(said, "test -f $TMPDIR/built: exit code 1") {
		t.Error(said)
	}
}

func TestTheLastLineNamesOnlyFailuresThatMatter(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script("exit 7")
	if _, said := d.exits(0, "run", "Go"); !strings.Contains(said, "not recovered: shell exit 7") {
		t.Error(said)
	}
	if _, said := d.exits(0, "run", "--check", "true", "Go"); strings.Contains(said, "recovered") {
		t.Error(said)
	}
}

// storeChain stores a task with --check as the first release did, up to the check's result.
func (d *desk) storeChain(id string, code belay.Code) {
	store, err := sqlite.Open(filepath.Join(d.home, "belay.db"))
	if err != nil {
		d.Fatal(err)
	}
	defer store.Close()
	check := &belay.Tool{Name: "check", Handler: func(context.Context, json.RawMessage) (belay.Result, error) {
		return belay.Result{Code: code, Text: "the check's output"}, nil
	}}
	agent, err := belay.New(belay.Config{Model: replay.New(replay.Say(`{"n":1}`)), Tools: []*belay.Tool{check}, Store: store})
	if err != nil {
		d.Fatal(err)
	}
	metadata := map[string]string{"workspace": d.dir, "check": `{"command":"true"}`}
	_, err = agent.Session(id).As(belay.Caller{Metadata: metadata}).Run(d.Context(), belay.Input{Text: "Go", Schema: []byte(`{"type":"object"}`)})
	metadata["follows"] = "true"
	_, checkErr := belay.Finish(agent.Session(id).As(belay.Caller{Metadata: metadata}).CallTool(d.Context(), "check", nil))
	if err := errors.Join(err, checkErr); err != nil {
		d.Fatal(err)
	}
}

func TestAStoredChainOfChecksResumes(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.storeChain("passed", belay.CodeOK)
	d.storeChain("failed", belay.CodeNonZeroExit)
	turns := filepath.Join(t.TempDir(), "turns.jsonl")
	d.write(turns, `{"text": "plain words"}`+"\n"+`{"text": "{\"n\":2}"}`)
	for id, want := range map[string]string{"passed": `{"n":1}`, "failed": `{"n":2}`} {
		if answer, _ := d.exits(0, "resume", id, "--model", "replay/"+turns); strings.TrimSpace(answer) != want {
			t.Errorf("the answer of the chain that %s is %q", id, answer)
		}
	}
}
