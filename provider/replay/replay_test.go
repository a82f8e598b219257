package replay

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay"
)

// play runs one turn, and returns what happened in it and its events as JSON lines.
func play(t *testing.T, model belay.Model) (story string, export []byte) {
	t.Helper()
	echo := belay.NewTool("echo", "", func(_ context.Context, in struct{ Text string }) (string, error) { return in.Text, nil })
	agent, err := belay.New(belay.Config{Model: model, Tools: []*belay.Tool{echo}})
	if err != nil {
		t.Fatal(err)
	}
	for e, err := range agent.Scratch().Send(t.Context(), belay.Text("Go")) {
		switch {
		case err != nil:
			return story + err.Error(), export
		case e.Result != nil:
			story += fmt.Sprintf("%s:%.5s ", e.Result.Code, e.Result.Text)
		case e.Outcome != nil:
			story += e.Outcome.Text
		}
		line, _ := e.MarshalJSON()
		export = append(append(export, line...), '\n')
	}
	return story, export
}

func load(t *testing.T, data []byte) (*Model, error) {
	path := filepath.Join(t.TempDir(), "turns.jsonl")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestARecordingAndAnExportBothPlayAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recording bytes.Buffer
		original := New(Call("echo", `{"Text": "hello"}`), Turn{ErrorCode: belay.ProviderTimeout}, Call("echo", `{"cut`), Say("Done."))
		want, export := play(t, Record(original, &recording))
		if want != "ok:hello argument_error:The c Done." || !strings.Contains(recording.String(), "provider_timeout") {
			t.Fatalf("got %q, recorded as:\n%s", want, &recording)
		}
		for _, file := range [][]byte{recording.Bytes(), export} {
			model, err := load(t, file)
			if err != nil {
				t.Fatal(err)
			}
			for range 2 { // each session gets the script from its start
				if got, _ := play(t, model); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		}
	})
}

func TestAScriptThatRunsOutSaysSo(t *testing.T) {
	if got, _ := play(t, New(Call("echo", `{"Text":"a"}`))); !strings.Contains(got, "has 1 turns and was asked for another") {
		t.Errorf("got %q", got)
	}
}

func TestScriptsAsPeopleWriteThem(t *testing.T) {
	const call, answer = `{"tool_calls": [{"name": "echo", "args": {"Text": "hi"}}]}`, `{"text": "Done."}`
	for _, script := range []string{
		call + "\n" + answer,
		"\xef\xbb\xbf\r\n" + call + "\r\n\r\n" + answer + "\r\n",
		"[\n  " + call + ",\n  " + answer + "\n]\n",
		call + "\n" + `{"role": "assistant", "Text": "Done."}`,
	} {
		model, err := load(t, []byte(script))
		if err != nil {
			t.Fatalf("%q: %v", script, err)
		}
		if got, _ := play(t, model); got != "ok:hi Done." {
			t.Errorf("%q: got %q", script, got)
		}
	}
	for script, want := range map[string]string{
		"":                                "no turns",
		answer + "\n\n" + `{"txet": "a"}`: `line 3: unknown field "txet"`,
		answer + "\n" + `{"text": "a`:     "line 2",
		"[" + answer:                      "not closed",
		answer + "]":                      "after the last turn",
		`"Done."`:                         "must be a JSON object",
		`{"tool_calls": [{"args": {}}]}`:  "no name",
		`{"role": "user", "text": "Hi."}`: "no turns",
		`{"tool_calls": [{"name": "echo", "arguments": {}}]}`: `unknown field "arguments"`,
	} {
		if _, err := load(t, []byte(script)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", script, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`[{"text":"a","tool_calls":[{"name":"t","args":"{"}]}, {"type":"message","role":"assistant"}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if turns, err := parse(data); (err == nil) != (len(turns) > 0) {
			t.Fatalf("got %d turns and %v", len(turns), err)
		}
	})
}

func TestRespondAnswersOnceTheTurnsHaveRunOut(t *testing.T) {
	model := New(Call("echo", `{"Text": "hello"}`))
	model.Respond = func(req *belay.Request) Turn {
		return Say("It said " + req.Messages[len(req.Messages)-1].ToolOutputs[0].Text)
	}
	if story, _ := play(t, model); story != "ok:hello It said hello" {
		t.Errorf("got %q", story)
	}
}

func TestAnExportPlaysNothingThatWasRewound(t *testing.T) {
	reply := func(seq int, text string) string {
		return fmt.Sprintf(`{"type":"message","seq":%d,"role":"assistant","text":%q}`, seq, text)
	}
	rewound := reply(1, "a") + reply(2, "b") + `{"type":"rewound","seq":3,"to":1}` + reply(4, "c")
	for export, want := range map[string]string{rewound: "ac", rewound + `{"type":"rewound","seq":5,"to":2}`: "ab"} {
		model, err := load(t, []byte(export))
		if err != nil {
			t.Fatal(err)
		}
		var got string
		for _, turn := range model.Turns {
			got += turn.Text
		}
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
