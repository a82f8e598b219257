package script_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/script"
	"github.com/belay/belay/provider/replay"
)

// TestScripts runs each script in testdata/*.txt. Comments say what happens:
//
//	#> CALL [&& CALL] [=> TEXT]   the model's next reply, and what its last call gives
//	#= LINE                       the next line that is printed
//	#! TEXT                       the error has TEXT
//	#+ TEXT                       the model is sent TEXT
//	#- TEXT                       it never is
//	#? N                          N calls wait for approval, which is given
//
// Each is then run again with a model that has nothing to say, and must come to the
// same end with no effect repeated.
func TestScripts(t *testing.T) {
	for name, source := range testScripts(t) {
		t.Run(name, func(t *testing.T) {
			says := map[byte][]string{}
			for line := range strings.Lines(source) {
				line = strings.TrimSpace(line)
				if len(line) > 3 && line[0] == '#' {
					says[line[1]] = append(says[line[1]], line[3:])
				}
			}
			h, turns := newHost(t), says['>']
			var sent strings.Builder
			var expected []string
			h.model = func(req *belay.Request) (replay.Turn, error) {
				h.mu.Lock()
				defer h.mu.Unlock()
				describe(&sent, req)
				if len(turns) == 0 {
					return replay.Turn{}, errNoTurn
				}
				reply, gives, _ := strings.Cut(turns[0], " => ")
				turns = turns[1:]
				if gives != "" {
					expected = append(expected, gives)
				}
				return turnOf(reply), nil
			}
			approvals, results, err := h.runApproving(source, "one", "two")
			checkEnd(t, h, err, says)
			if want := append(says['?'], "0")[0]; len(turns) > 0 || fmt.Sprint(approvals) != want {
				t.Errorf("%d approvals, want %s; replies left over: %q", approvals, want, turns)
			}
			checkResults(t, results, expected)
			for _, text := range says['+'] {
				if !strings.Contains(sent.String(), text) {
					t.Errorf("%q was not sent:\n%s", text, &sent)
				}
			}
			for _, text := range says['-'] {
				if strings.Contains(sent.String(), text) {
					t.Errorf("%q was sent:\n%s", text, &sent)
				}
			}
			if err != nil && (strings.Contains(err.Error(), "auth_invalid") || strings.Contains(err.Error(), "budget")) {
				return // which is tried afresh
			}
			notes := len(h.notes)
			sent.Reset()
			_, err = h.run(t.Context(), source, "one", "two")
			checkEnd(t, h, err, says)
			if sent.Len() > 0 || len(h.notes) != notes {
				t.Errorf("the rerun did something again: %q, %s", h.notes, &sent)
			}
		})
	}
}

func testScripts(t testing.TB) map[string]string {
	paths, _ := filepath.Glob("testdata/*.txt")
	scripts := map[string]string{}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			scripts[strings.TrimSuffix(filepath.Base(path), ".txt")+"/"+file.Name] = string(file.Data)
		}
	}
	if len(scripts) == 0 {
		t.Fatal("there are no scripts")
	}
	return scripts
}

func describe(w *strings.Builder, req *belay.Request) {
	w.WriteString(req.Instructions)
	for _, tool := range req.Tools {
		fmt.Fprintf(w, "\ntool %s %s", tool.Name, tool.Schema)
	}
	for _, m := range req.Messages {
		fmt.Fprintf(w, "\n%s%v", m.Text, m.ToolOutputs)
	}
}

func checkEnd(t *testing.T, h *host, err error, says map[byte][]string) {
	t.Helper()
	if err != nil && says['!'] == nil {
		t.Error(err)
	}
	for _, text := range says['!'] {
		if !strings.Contains(fmt.Sprint(err), text) {
			t.Errorf("the error is %v, want %s", err, text)
		}
	}
	if !slices.Equal(h.printed, says['=']) {
		t.Errorf("it printed %q, want %q", h.printed, says['='])
	}
}

// checkResults finds each text in a later result than the one before.
func checkResults(t *testing.T, events []belay.Event, texts []string) {
	t.Helper()
	var results []string
	for _, e := range events {
		if e.Result != nil {
			results = append(results, e.Result.Text)
		}
	}
	for _, text := range texts {
		i := slices.IndexFunc(results, func(result string) bool { return strings.Contains(result, text) })
		if i < 0 {
			t.Errorf("no result has %q: %q", text, results)
		}
		results = results[i+1:]
	}
}

func FuzzCompile(f *testing.F) {
	for _, source := range testScripts(f) {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if _, err := script.Compile("t.star", []byte(source)); err != nil && (!strings.HasPrefix(err.Error(), "t.star") || strings.Contains(err.Error(), "$end") && !strings.Contains(source, "$")) {
			t.Fatal(err)
		}
	})
}
