package term

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
)

const hostile = "a\x1b]0;title\x07\x1b[2J\r\u009b31m\u202eb\x9b"

func TestNoEventPutsAControlCharacterOnTheTerminal(t *testing.T) {
	call := belay.ToolCall{ID: hostile, Name: hostile, Args: []byte(hostile)}
	approval := belay.Approval{CallID: hostile, Tool: hostile, Reason: hostile, Preview: hostile}
	var out strings.Builder
	for _, v := range []*View{{Console: New(&out), Whole: true}, {Console: New(&out), Stream: true}} {
		v.Approval(approval)
		for _, e := range []belay.Event{
			{Type: belay.EventTextDelta, Text: "\x1b"},
			{Type: belay.EventTextDelta, Text: "[2J"},
			{Type: belay.EventMessage, Message: &belay.Message{Role: belay.RoleAssistant, Text: hostile, ToolCalls: []belay.ToolCall{call}}},
			{Type: belay.EventToolStarted, Call: &call, Time: time.Now()},
			{Type: belay.EventToolResult, Call: &call, Result: &belay.Result{Code: belay.CodeToolError, Text: hostile, Notes: []string{hostile}}},
			{Type: belay.EventApprovalRequested, Approval: &approval},
			{Type: belay.EventAttemptFailed, Attempt: &belay.Attempt{Status: "retry", Reason: hostile}},
			{Type: belay.EventRunFinished, Outcome: &belay.Outcome{Status: belay.RunFailed, Reason: hostile}},
		} {
			v.Show(e)
		}
	}
	if got := out.String(); strings.ContainsAny(got, "\x1b\x07\r\u009b\u202e") || !strings.Contains(got, `a\x1b]0;title\x07\x1b[2J\x0d\u009b31m\u202eb`) {
		t.Errorf("got %q", got)
	}
}

func TestAQuotedWordIsOneWordToAShell(t *testing.T) {
	sh := testenv.Program(t, "sh")
	words := rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("a '\"$`\\;*~#\n-"))), 200, 200).Example(1)
	script := `printf '%s\0'`
	for _, word := range words {
		script += " " + Quote(word)
	}
	if out, err := exec.Command(sh, "-c", script).Output(); err != nil || string(out) != strings.Join(words, "\x00")+"\x00" {
		t.Errorf("got %q, %v", out, err)
	}
}
