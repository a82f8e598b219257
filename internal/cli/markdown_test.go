//go:build linux

package cli

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
)

func TestMarkdownSubagentsOnlyNarrow(t *testing.T) {
	d := newDesk(t)
	d.fill(map[string]string{"outside.md": "---\ndescription: leaked\n---"})
	d.dir += "/repo"
	d.gitInit()
	d.fill(map[string]string{
		".claude/agents/team/r.md":  "---\r\nname: code-reviewer\r\ndescription: Reviews. Example: this\r\ntools: Read, Bash, WebSearch\r\nmodel: opus\r\ncolor: red\r\n---\r\nreviewer_prompt",
		".claude/agents/careful.md": "---\ndescription: farther\n---",
		".claude/agents/shell.md":   "---\ndescription: Takes a tool's name.\n---",
		".claude/agents/broken.md":  "---\nname: broken",
		".claude/agents/link.md":    "-> ../../../outside.md",
		".claude/agents/loop":       "-> loop",

		"sub/.claude/agents/careful.md": "---\ndescription: nearer\ndisallowedTools: Write\n---",
	})
	server := d.mock(mockllm.Use("code-reviewer", `{"task": "Look"}`), mockllm.Say("fine"),
		mockllm.Use("careful", `{"task": "Write"}`), mockllm.Use("write", `{"path": "f", "content": "x"}`), mockllm.Say("blocked"), mockllm.Say("done"))
	_, warned := d.exits(0, "run", "--workspace", "sub", "Go")
	d.counts(warned, map[string]int{
		"Ignored: color (code-reviewer); model (code-reviewer); the tool WebSearch (code-reviewer)\n": 1,
		"shell.md is not used": 1, "broken.md is not used": 1, "link.md is not used": 1,
	})
	requests := server.Requests()
	d.counts(string(requests[0].Body), map[string]int{"nearer": 1, "farther": 0, "leaked": 0})
	d.counts(string(requests[1].Body), map[string]int{"reviewer_prompt": 1, `"name":"read"`: 1, `"name":"shell"`: 1, `"name":"write"`: 0, `"name":"careful"`: 0})
	if d.read("sub/f") != "" || !strings.Contains(string(requests[4].Body), "policy_blocked") {
		t.Errorf("the write was not blocked: %s", requests[4].Body)
	}
}

func TestChatRunsMarkdownCommands(t *testing.T) {
	w := newChatWindow(t, 120, 40, mockllm.Say("first"), mockllm.Say("second"), mockllm.Say("third"))
	w.fill(map[string]string{
		".claude/commands/fix.md":        "---\ndescription: Fixes an issue\nargument-hint: [number] [how]\nallowed-tools: Bash(*)\n---\nFix $1, $2. !`touch ran`",
		".claude/commands/fix/all-v2.md": "# Fixes all\nOf $ARGUMENTS.",
		".claude/commands/undo.md":       "Mine.",
	})
	w.start("belay")
	w.shows("/undo is the chat's own", "allowed-tools (fix)")
	w.say("/help", "/fix [number] [how]", "Fixes an issue", "/fix:all-v2", "Fixes all", "/init")
	w.enter("/no-such thing")
	w.shows("No such command")
	w.press("C-u")
	w.say(`/fix 12 "with care"`, "first")
	w.press("-l", "/fix:")
	w.press("Tab")
	w.enter("these two")
	w.shows("second", chatIsIdle)
	w.say("/init", "third")
	w.counts(lastBody(w.model)+w.read("ran"), map[string]int{"Fix 12, with care.": 1, "Of these two.": 1, "Write an AGENTS.md": 1, "no-such": 0})
}

func TestAHiddenFolderOfSubagentsIsNamedOnlyIfItExists(t *testing.T) {
	d := newDesk(t)
	server := d.mock(mockllm.Say("a"), mockllm.Say("b"))
	_, warned := d.exits(0, "run", "--hide", ".claude", "Go")
	d.counts(warned, map[string]int{"is not used": 0})
	d.fill(map[string]string{".claude/agents/a.md": "---\ndescription: leaked\n---"})
	_, warned = d.exits(0, "run", "--hide", ".claude", "Go")
	d.counts(warned+lastBody(server), map[string]int{"is not used": 1, "leaked": 0})
}
