//go:build linux

package cli

import (
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
)

func TestContinueTakesTheWorkspacesLatestSession(t *testing.T) {
	w := newChatWindow(t, 80, 24, mockllm.Say("a"), mockllm.Say("b"), mockllm.Say("c"), mockllm.Say("d"), mockllm.Say("in the chat"))
	if _, stderr := w.exits(2, "run", "--continue", "Go"); len(w.model.Requests()) > 0 {
		t.Fatal(stderr)
	}
	w.exits(0, "run", "older_prompt")
	w.exits(0, "run", "latest_prompt")
	w.exits(0, "run", "--workspace", t.TempDir(), "elsewhere_prompt")
	w.exits(2, "run", "--continue", "--session", "s", "Go")
	w.exits(0, "run", "--continue", "next_prompt")
	w.start("belay --continue")
	w.say("More", "in the chat")
	w.counts(lastBody(w.model), map[string]int{"older_prompt": 0, "latest_prompt": 1, "elsewhere_prompt": 0, "next_prompt": 1, "not a chat": 1, "The user is here": 1})
	w.counts(w.text(), map[string]int{"situation": 0})
}

func TestTheSituationIsToldWhenItChangesAndLeavesTheInstructions(t *testing.T) {
	d := newDesk(t)
	d.gitInit()
	server := d.mock(mockllm.Say("a"), mockllm.Say("b"), mockllm.Say("c"))
	d.exits(0, "run", "--session", "s", "One")
	d.exits(0, "run", "--session", "s", "Two")
	d.fill(map[string]string{".git/HEAD": "ref: refs/heads/topic\n", ".git/MERGE_HEAD": "x"})
	d.exits(0, "run", "--session", "s", "--check", "true checked", "Three")
	d.counts(lastBody(server), map[string]int{"Today is": 2, `branch \"trunk\".`: 1, `\"topic\", in the middle of a merge`: 1, "must pass: true checked": 1})
	requests := server.Requests()
	if requests[0].Instructions != requests[2].Instructions {
		t.Errorf("the instructions became %q", requests[2].Instructions)
	}
	if size := len(requests[0].Body); size >= 8000 {
		t.Errorf("the first request has %d bytes", size)
	} else {
		t.Logf("the first request has %d bytes", size)
	}
}

func TestTheSituationIsToldAfterAFailedTurnAndAReset(t *testing.T) {
	d := newDesk(t)
	server := d.mock(mockllm.Say("a"), mockllm.Say("b"), mockllm.Say("c"))
	d.exits(1, "run", "--session", "s", "--check", "false", "--max-checks", "1", "One")
	d.exits(0, "run", "--session", "s", "Never mind")
	d.counts(lastBody(server), map[string]int{"Today is": 2, "must pass": 1})
	d.exits(0, "sessions", "reset", "s")
	d.exits(0, "run", "--session", "s", "Two")
	d.counts(lastBody(server), map[string]int{"Today is": 1, "must pass": 0})
}
