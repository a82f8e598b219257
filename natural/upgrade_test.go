package natural_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/natural"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/store/sqlite"
)

// A ledger is a program whose step uses every part of the prompt.
type ledger struct {
	Size    string
	Notes   []string
	Total   int
	Charges int
}

func (l *ledger) step(session string) natural.Step {
	step := natural.Step{
		Session: session, Result: &l.Total, InLoop: true,
		Text: "---\nchoices: {size: [small, large]}\nwhole: [rows]\nraises: [Late]\n---\n" +
			"Set <:size> and <:notes> from <order>, <order.email>, <rows> and <charge>.",
		Vars: natural.Vars{
			"size": &l.Size, "notes": &l.Notes, "rows": make([]int, 100), "NotFound": belay.ErrNotFound,
			"order":  map[string]any{"email": "ada@example.com", "password": "p", "items": make([]int, 1000)},
			"charge": func(n int) int { l.Charges++; return 2 * n },
		},
	}
	// With NotFound, these fill the room for unnamed variables to the byte, so that the last is left out.
	for i := range 23 {
		step.Vars[fmt.Sprintf("v%02d", i)] = strings.Repeat("x", 172)
	}
	step.Vars["v01"] = strings.Repeat("x", 134)
	return step
}

var (
	ledgerTurns  = []replay.Turn{assign("paid", "charge(21)"), assign("size", "small"), eval(`notes.append("held")`), returns("paid")}
	talkingFirst = append([]replay.Turn{replay.Say("Done.")}, ledgerTurns...)
	redacting    = []belay.Hook{{Input: func(_ context.Context, in *belay.Input) belay.Verdict {
		in.Text = strings.ReplaceAll(in.Text, "ada@example.com", "[address]")
		return belay.Verdict{}
	}}}
)

// storedSteps are the sessions of a sample.
var storedSteps = []struct {
	session string
	config  belay.Config
	turns   []replay.Turn
	// left is how many of the turns the model has yet to take.
	left  int
	waits bool
}{
	{session: "finished", turns: ledgerTurns},
	{session: "redacted", config: belay.Config{Hooks: redacting}, turns: ledgerTurns},
	{session: "reminded", turns: talkingFirst},
	{session: "waiting", config: askAbout("held"), turns: ledgerTurns, left: 1, waits: true},
	{session: "reminded-waiting", config: askAbout("held"), turns: talkingFirst, left: 1, waits: true},
	{session: "failed", config: belay.Config{Hooks: redacting}, turns: ledgerTurns, left: 2},
}

func openStore(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	store, err := sqlite.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func storeSteps(t *testing.T, path string) {
	store := openStore(t, path)
	defer store.Close()
	for _, s := range storedSteps {
		s.config.Store = store
		_, err := newRig(t, s.config, s.turns[:len(s.turns)-s.left]...).Do(t.Context(), new(ledger).step(s.session))
		if (err == nil) != (s.left == 0) || errors.Is(err, belay.ErrWaiting) != s.waits {
			t.Fatalf("%s: %v", s.session, err)
		}
	}
}

// replaySteps checks that each stored step refuses other input, goes on with its own,
// and can then be replayed without a model.
func replaySteps(t *testing.T, path string) {
	store := openStore(t, path)
	defer store.Close()
	changes := map[string]func(*natural.Step){
		"text":                     func(s *natural.Step) { s.Text += " Hurry." },
		"choices":                  func(s *natural.Step) { s.Text = strings.Replace(s.Text, "large", "huge", 1) },
		"error types":              func(s *natural.Step) { delete(s.Vars, "NotFound") },
		"endings":                  func(s *natural.Step) { s.InLoop = false },
		"type of the result":       func(s *natural.Step) { s.Result = new(float64) },
		"unnamed variable":         func(s *natural.Step) { s.Vars["v00"] = strings.Repeat("y", 172) },
		"part that is not in view": func(s *natural.Step) { s.Vars["order"].(map[string]any)["items"].([]int)[900]++ },
	}
	for _, s := range storedSteps {
		t.Run(s.session, func(t *testing.T) {
			s.config.Store = store
			r := newRig(t, s.config, s.turns...)
			for name, change := range changes {
				step := new(ledger).step(s.session)
				change(&step)
				if _, err := r.Do(t.Context(), step); !errors.Is(err, belay.ErrMismatch) {
					t.Errorf("with another %s, the error is %v", name, err)
				}
			}
			if s.waits {
				r.approve(s.session)
			}
			for range 2 {
				var got ledger
				r.must(got.step(s.session))
				if diff := cmp.Diff(ledger{Size: "small", Notes: []string{"held"}, Total: 42}, got); diff != "" {
					t.Error(diff)
				}
			}
			if n := len(r.model.Requests()); n != s.left {
				t.Errorf("the model was asked %d times, want %d", n, s.left)
			}
		})
	}
}

// testdata/6900025.db is what storeSteps stored when built with the release of that commit.
func TestStepsOfTheFirstReleaseReplay(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	replaySteps(t, filepath.Join(dir, "6900025.db"))
}

// This test stores steps, and has a build with other wording replay them and the first release's.
func TestRewordingThePromptBreaksNoStoredStep(t *testing.T) {
	const variable = "BELAY_TEST_STORED_STEPS"
	if path := os.Getenv(variable); path != "" {
		replaySteps(t, path)
		r := newRig(t, belay.Config{}, ledgerTurns...)
		r.must(new(ledger).step(""))
		if !strings.Contains(r.prompt(), "reworded") || !strings.Contains(r.results()[0], "reworded") {
			t.Errorf("this build has the usual wording:\n%s\n%s", r.prompt(), r.results())
		}
		return
	}
	path := filepath.Join(t.TempDir(), "steps.db")
	storeSteps(t, path)
	tests := t.Name() + "|TestStepsOfTheFirstReleaseReplay|TestWhatAStepStoresStaysTheSame"
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "test", "-count=1", "-overlay", rewordedOverlay(t), "-run", tests, ".")
	cmd.Env = append(os.Environ(), variable+"="+path)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// rewordedOverlay returns a file for go's -overlay flag that adds a word to each phrase in prompt.go.
func rewordedOverlay(t *testing.T) string {
	const original = "internal/step/prompt.go"
	source, err := os.ReadFile(original)
	if err != nil {
		t.Fatal(err)
	}
	literal := regexp.MustCompile("`[^`]*`" + `|"(\\.|[^"\\])*"`)
	source = literal.ReplaceAllFunc(source, func(quoted []byte) []byte {
		return []byte(strings.Replace(string(quoted), " ", " reworded ", 1))
	})
	dir := t.TempDir()
	reworded, overlay := filepath.Join(dir, "prompt.go"), filepath.Join(dir, "overlay.json")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{original: reworded}})
	if err := errors.Join(err, os.WriteFile(reworded, source, 0o600), os.WriteFile(overlay, replace, 0o600)); err != nil {
		t.Fatal(err)
	}
	return overlay
}
