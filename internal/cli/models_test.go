//go:build linux

package cli

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
)

func TestModelsListsTheCatalogue(t *testing.T) {
	d := newDesk(t)
	for query, want := range map[string]string{
		"openai": "openai/gpt-5.5 ", "HAIKU": "vertex/claude-haiku-4-5@20251001 ", "anthropic/claude-haiku-4-5": "anthropic/claude-haiku-4-5-20251001  200000  64000",
	} {
		if out, _ := d.exits(0, "models", query); !strings.Contains(out, want) || strings.Contains(out, "openrouter/openai") {
			t.Errorf("%s: no %q in\n%s", query, want, out)
		}
	}
	const want = `"prices":{"input":5,"output":30,"cached":0.5,"long":{"above":272000,"input":10,"output":45,"cached":1}}`
	if out, _ := d.exits(0, "models", "--json", "openai/gpt-5.5"); !strings.Contains(out, want) || strings.Count(out, "\n") != 1 {
		t.Errorf("got %s", out)
	}
	if _, stderr := d.exits(1, "models", "anthropic/claude-sonet-5"); !strings.Contains(stderr, "Did you mean anthropic/claude-sonnet-5") {
		t.Errorf("got %s", stderr)
	}
	d.env = append(d.env, "ANTHROPIC_API_KEY=the-key")
	if out, _ := d.exits(0, "doctor", "--model", "anthropic/claude-sonet-5"); !strings.Contains(out, "which has anthropic/claude-sonnet-5 ") {
		t.Errorf("got %s", out)
	}
}

func TestACostNeedsNoSettings(t *testing.T) {
	reply := mockllm.Reply{Text: "Hi", InputTokens: 1_000_000, CachedTokens: 1_000_000}
	d, url := newDesk(t), mockllm.New(t, reply, reply).Start()
	config := filepath.Join(d.home, "prices.toml")
	d.write(config, "[models.'anthropic/private']\nprices = { input = 2.0, output = 10.0 }")
	d.env = append(d.env, "ANTHROPIC_API_KEY=the-key")
	for model, want := range map[string]string{"anthropic/claude-sonnet-5": " $0.2002", "anthropic/private": " at most $2.0002"} {
		if _, stderr := d.exits(0, "run", "--config", config, "--model", model, "--base-url", url, "--max-cost", "5", "Go"); !strings.Contains(stderr, want) {
			t.Errorf("%s: no %q in\n%s", model, want, stderr)
		}
	}
}

func TestEachModelGetsItsOwnSettings(t *testing.T) {
	busy := mockllm.Reply{Status: http.StatusServiceUnavailable, Text: "busy"}
	d, server := newDesk(t), mockllm.New(t, busy, busy, busy, mockllm.Say("Hi"))
	config := filepath.Join(d.home, "models.toml")
	d.write(config, `
max_output_tokens = 5000
fallback = ["anthropic/second", "anthropic/third", "anthropic/claude-haiku-4-5"]
[models."anthropic/first"]
effort = "low"
max_output_tokens = 6000
[models."Anthropic/second"]
effort = "medium"
extra_body = { top_p = 0.5 }
[models."anthropic/third"]
effort = ""
temperature = 0.25`)
	d.env = append(d.env, "ANTHROPIC_API_KEY=the-key")
	d.exits(0, "run", "--config", config, "--model", "anthropic/first", "--base-url", server.Start(), "--effort", "high", "Go")
	for i, wants := range [][]string{
		{`"effort":"high"`, `"max_tokens":6000`},
		{`"effort":"medium"`, `"max_tokens":5000`, `"top_p":0.5`},
		{`"temperature":0.25}`},
		{`"budget_tokens":3750`},
	} {
		body := string(server.Requests()[i].Body)
		for _, want := range wants {
			if !strings.Contains(body, want) {
				t.Errorf("request %d has no %s: %s", i, want, body[max(0, len(body)-300):])
			}
		}
	}
}
