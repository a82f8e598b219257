package tui

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// running returns a chat in the middle of a turn, which cannot be steered yet.
func running(t *testing.T, width, height int) *chat {
	agent, err := belay.New(belay.Config{})
	if err != nil {
		t.Fatal(err)
	}
	c := newChat(t.Context(), nil, &loadedSession{Scene: Scene{Session: agent.Session("s")}})
	c.Update(tea.WindowSizeMsg{Width: width, Height: height})
	c.job = &job{started: time.Now(), cancel: func() {}}
	return c
}

func TestOnlyALineTypedUnderTheQuestionAnswersIt(t *testing.T) {
	// ? shows a question, ! arms it, ^ is Up, v pastes "y", _ is Ctrl-U and * is Ctrl-Y.
	for steps, want := range map[string]string{
		"?!y\r":         "answered",
		"?!no, why\r":   "answered",
		"dr?!aft_y\r":   "answered",
		"?y\r!":         "waits",
		"?y!\r":         "waits",
		"y?!\r":         "waits",
		"?!y?!\r":       "waits",
		"?!v\r":         "waits",
		"?!^\r":         "waits",
		"y_?!*\r":       "waits",
		"?!\r":          "waits",
		"sa?!y\r":       "steers",
		"?!a bad one\r": "steers",
		"no ?!way\r":    "steers",
	} {
		c := running(t, 80, 24)
		c.history.add("y", "")
		for _, step := range steps {
			switch step {
			case '?':
				c.question = &question{}
			case '!':
				c.question.armed = true
			case '^':
				c.Update(tea.KeyPressMsg{Code: tea.KeyUp})
			case 'v':
				c.Update(tea.PasteMsg{Content: "y"})
			case '_':
				c.Update(tea.KeyPressMsg{Code: 'u', Mod: tea.ModCtrl})
			case '*':
				c.Update(tea.KeyPressMsg{Code: 'y', Mod: tea.ModCtrl})
			case '\r':
				c.Update(tea.KeyPressMsg{Code: tea.KeyEnter})
			default:
				c.Update(tea.KeyPressMsg{Code: step, Text: string(step)})
			}
		}
		got := "waits"
		if c.question == nil {
			got = "answered"
		} else if len(c.queue) > 0 {
			got = "steers"
		}
		if got != want {
			t.Errorf("%q %s, want: %s", steps, got, want)
		}
	}
}

func TestTab(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"src/main.go", "src/main_test.go", "src/.hidden", "日本/x", "日曜/x"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	long := strings.Repeat("line\n", 20)
	for _, test := range []struct{ typed, want, shown string }{
		{"/mo", "/model ", "go on with another model"},
		{"read @s", "read @src/", ""},
		{"read src/", "read src/main", "main.go/  main_test.go/"},
		{"日", "日", "日曜/  日本/"},
		{"nothing", "nothing", "No file"},
		{"a\n", "a\n\t", ""},
		{long, long, "  line\n"},
		{strings.Repeat(long, 400), strings.Repeat(long, 400), "too long to edit"},
	} {
		c := running(t, 80, 24)
		c.Workspace, c.colour = dir, false
		c.Update(tea.PasteMsg{Content: test.typed})
		c.Update(tea.KeyPressMsg{Code: tea.KeyTab})
		if view := c.View().Content; c.editor.text() != test.want || !strings.Contains(view, test.shown) {
			t.Errorf("%.20q becomes %.20q in:\n%s", test.typed, c.editor.text(), view)
		}
	}
}

func TestAQuestionSaysThatItsCallHasScrolledAway(t *testing.T) {
	for lines, want := range map[int]bool{3: false, 30: true} {
		c, a := running(t, 80, 24), belay.Approval{Tool: "shell", Preview: "rm a" + strings.Repeat("\n", lines) + "ls"}
		c.question = &question{Approval: a, rows: c.ask(a)}
		if view := c.View().Content; strings.Contains(view, "Scroll up") != want {
			t.Errorf("with %d lines:\n%s", lines, view)
		}
	}
}

func TestAScriptsTurnIsLeftToResume(t *testing.T) {
	c := running(t, 80, 24)
	c.job = nil
	c.enter(&loadedSession{Scene: c.Scene, events: []belay.Event{{Type: belay.EventRunStarted, Caller: new(belay.Caller)}, {Type: "call_requested"}}})
	c.resume("")
	if c.job != nil || !strings.Contains(fmt.Sprint(c.finished), "belay resume s") {
		t.Errorf("the chat said %q", c.finished)
	}
}

func TestARewindGivesNoTokensBack(t *testing.T) {
	agent, err := belay.New(belay.Config{Model: replay.New(replay.Turn{Text: "Hi", Usage: belay.Usage{InputTokens: 100}})})
	if err != nil {
		t.Fatal(err)
	}
	session := agent.Session("s")
	_, runErr := session.Run(t.Context(), belay.Text("Go"))
	rewindErr := session.Rewind(t.Context(), 1)
	o, err := load(t.Context(), Scene{Session: session})
	if err := errors.Join(runErr, rewindErr, err); err != nil {
		t.Fatal(err)
	}
	c := running(t, 80, 24)
	if c.enter(o); c.used.InputTokens != 100 {
		t.Errorf("the tally is %+v", c.used)
	}
}

func TestWhateverIsSaidFitsTheScreenAsText(t *testing.T) {
	texts := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"word ", "\n", "\r", "\t", "日本語", "\x1b]52;c;x\a", "\u009b2J", "\u202e", "- ", "```", "|a|b|\n|-|-|\n", "--- a\n+++ b\n", strings.Repeat("x", 90),
	}), 0, 12), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(r *rapid.T) {
		width, height := rapid.IntRange(12, 100).Draw(r, "width"), rapid.IntRange(1, 30).Draw(r, "height")
		c, text := running(t, width, height), func() string { return texts.Draw(r, "text") }
		c.colour = false
		args, _ := json.Marshal(map[string]string{"command": text()})
		call := &belay.ToolCall{ID: "1", Name: text(), Args: args}
		for _, msg := range []tea.Msg{
			tea.PasteMsg{Content: text()},
			belay.Event{Type: belay.EventMessage, Message: &belay.Message{Role: belay.RoleUser, Text: text()}},
			belay.Event{Type: belay.EventReasoningDelta, Text: text()},
			belay.Event{Type: belay.EventTextDelta, Text: text()},
			logged(text()),
			action(func(c *chat) tea.Cmd {
				c.question = &question{Approval: belay.Approval{Tool: text(), Reason: text(), Preview: text()}, armed: true}
				c.ask(c.question.Approval)
				c.decided(&belay.Decision{By: text(), Reason: text()})
				return nil
			}),
			belay.Event{Type: belay.EventToolStarted, Call: call, Time: time.Now()},
			belay.Event{Type: belay.EventToolResult, Call: call, Result: &belay.Result{Code: belay.CodeToolError, Text: text(), Notes: []string{text()}}},
			belay.Event{Type: belay.EventRunFinished, Outcome: &belay.Outcome{Status: belay.RunFailed, Reason: text()}},
		} {
			c.Update(msg)
			view := c.View()
			rows := strings.Split(view.Content, "\n")
			if len(rows) > height || view.Cursor.Y >= len(rows) {
				r.Fatalf("the cursor is in row %d of %q", view.Cursor.Y, rows)
			}
			for _, row := range c.finished { // which pile up, since the first batch is never reported printed
				rows = append(rows, row.Render(false))
			}
			for _, row := range rows {
				if ansi.StringWidth(row) > width || strings.ContainsAny(row, "\x1b\u009b\u202e\a\r\t\n") {
					r.Fatalf("the row %q", row)
				}
			}
		}
	})
}

func TestLogLinesAreDiverted(t *testing.T) {
	before, d := os.Stderr, new(stderrRedirect)
	if err := d.begin(); err != nil {
		t.Fatal(err)
	}
	var lines []string
	d.to(func(line string) { lines = append(lines, line) })
	slog.With("server", "s").Warn("from a logger", "error", "two\nlines\x1b")
	os.Stderr.WriteString("from a printer\n")
	d.restore()
	if got := strings.Join(lines, "|"); got != `belay: from a logger: two\nlines\x1b (server s)|from a printer` || os.Stderr != before {
		t.Errorf("got %q", got)
	}
}

func TestADiffShowsNoBinaryBytes(t *testing.T) {
	const binary, text = "diff --git a/b b/b\nGIT binary patch\nliteral 1\nIc$@(M\n\nliteral 0\nKc$@(M\n\n", "diff --git a/t b/t\n+GIT binary patch\n"
	const short = "diff --git a/b b/b\n(a binary file)\n"
	if got := withoutBinary(binary + text + binary); got != short+text+short {
		t.Errorf("got %q", got)
	}
}

func TestAPatchIsShownByItsFiles(t *testing.T) {
	c := running(t, 80, 24)
	patch := belay.ToolCall{ID: "1", Name: "apply_patch", Args: []byte(`{"input":"*** Begin Patch\n*** Add File: a\n+x\n*** Delete File: b\n*** End Patch"}`)}
	c.call(patch).diff = "--- /dev/null\n+++ a\n@@ -0,0 +1 @@\n+x\n--- b\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n"
	c.result(belay.Event{Call: &patch, Result: &belay.Result{Code: belay.CodeOK}})
	for _, want := range []string{"Add a, Delete b", "+1 -1", "+++ a", "--- b"} {
		if shown := fmt.Sprint(c.finished); !strings.Contains(shown, want) {
			t.Errorf("%q is missing from %q", want, shown)
		}
	}
}
