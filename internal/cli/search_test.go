//go:build linux

package cli

import (
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
)

func TestWebSearchShowsItsSources(t *testing.T) {
	reply := mockllm.Reply{Body: `{"type":"message","stop_reason":"end_turn","content":[{"type":"text","text":"It rains.",` +
		`"citations":[{"url":"https://news.test/a","title":"News\u001b[2J"}]}]}`}
	d, server := newDesk(t), mockllm.New(t, reply)
	d.env = append(d.env, "ANTHROPIC_API_KEY=the-key")
	out, stderr := d.exits(0, "run", "--model", "anthropic/mock", "--base-url", server.Start(), "--web-search", "What is new?")
	if out != "It rains.\n" || !strings.Contains(stderr, "source: https://news.test/a  News") || strings.Contains(stderr, "\x1b[2J") {
		t.Errorf("got %q and %q", out, stderr)
	}
	if body := string(server.Requests()[0].Body); !strings.Contains(body, "web_search_20250305") {
		t.Errorf("no search in %s", body)
	}
}
