//go:build linux

package cli

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testing/mockllm"
)

// The mistakes that need no server are in testdata/first_minute.txt.
func TestAWrongKeyOrURLSaysWhatToDo(t *testing.T) {
	t.Parallel()
	model := mockllm.New(t, mockllm.Say("hello"))
	model.Key, model.ExpectRefusals = "right", true
	right := model.Start()
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	down := httptest.NewServer(nil)
	down.Close()

	d := newDesk(t)
	for name, c := range map[string]struct{ key, url, want string }{
		"key":  {"wrong", right, "Check the key from ANTHROPIC_API_KEY"},
		"path": {"right", site.URL, "Check the model's name and the base URL"},
		"down": {"right", down.URL, "Check that the server is running"},
	} {
		d.env = append(d.env, "ANTHROPIC_API_KEY="+c.key)
		_, said := d.exits(1, "run", "--session", name, "--max-attempts", "1", "--model", "anthropic/m", "--base-url", c.url, "Hello")
		if !strings.Contains(said, c.want) || !strings.HasSuffix(said, ":\n  belay resume "+name+"\n") || strings.Count(said, "\n") > 5 {
			t.Errorf("a wrong %s gives:\n%s", name, said)
		}
	}
	d.env = append(d.env, "ANTHROPIC_API_KEY=right")
	if answer, _ := d.exits(0, "resume", "path", "--base-url", right); answer != "hello\n" {
		t.Errorf("with the URL put right, the answer is %q", answer)
	}
}
