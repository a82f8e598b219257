//go:build linux

package browser_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/browser"
	"github.com/belay/belay/internal/testing/testenv"
)

type args map[string]any

// A user plays the model, one call at a time, so that a test reads as a visit does.
type user struct {
	*testing.T
	calls   chan belay.ToolCall
	results chan belay.Result
	session *belay.Session
	// page is the text of the last page that was read.
	page string
}

func (*user) Info() belay.ModelInfo { return belay.ModelInfo{Name: "test/user"} }

func (u *user) Generate(context.Context, *belay.Request, func(belay.Delta)) (*belay.Reply, error) {
	if call, more := <-u.calls; more {
		return &belay.Reply{Message: belay.Message{ToolCalls: []belay.ToolCall{call}}}, nil
	}
	return &belay.Reply{Message: belay.Message{Text: "done"}}, nil
}

func visit(t *testing.T, config browser.Config, more ...*belay.Tool) *user {
	if config.Program == "" {
		config.Program = testenv.Program(t, "chromium")
	}
	if config.Sandbox.Workspace == "" {
		config.Sandbox.Workspace = t.TempDir()
	}
	tools, err := browser.Tools(config)
	must(t, err)
	u := &user{T: t, calls: make(chan belay.ToolCall, 1), results: make(chan belay.Result)}
	agent, err := belay.New(belay.Config{Model: u, Tools: append(tools, more...), OnApproval: approve(t)})
	must(t, err)
	u.session = agent.Session("s")
	go func() {
		defer close(u.results)
		for e, err := range u.session.Send(context.Background(), belay.Text("Go")) {
			if err != nil {
				t.Error(err)
			} else if e.Type == belay.EventToolResult {
				u.results <- *e.Result
			}
		}
	}()
	t.Cleanup(func() { close(u.calls); <-u.results })
	return u
}

func approve(t *testing.T) func(context.Context, *belay.Session, belay.Approval) {
	return func(ctx context.Context, s *belay.Session, a belay.Approval) {
		if err := s.Settle(ctx, a.Approve()); err != nil {
			t.Error(err)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u *user) call(tool string, a args) (result belay.Result, said string) {
	data, _ := json.Marshal(a)
	u.calls <- belay.ToolCall{Name: tool, Args: data}
	result = <-u.results
	if strings.HasPrefix(result.Text, "URL: ") {
		u.page = result.Text
	}
	return result, result.Text + "\n" + strings.Join(result.Notes, "\n")
}

func (u *user) expect(tool string, a args, code belay.Code, says ...string) belay.Result {
	u.Helper()
	result, said := u.call("browser_"+tool, a)
	for _, want := range append(says, "") {
		if result.Code != code || !strings.Contains(said, want) {
			u.Fatalf("%s %v: want %s and %q, got %s:\n%s", tool, a, code, want, result.Code, said)
		}
	}
	if strings.Contains(said, "SECRET") {
		u.Fatalf("%s %v gave the secret:\n%s", tool, a, said)
	}
	return result
}

// ref returns the number of what the page shows under a name.
func (u *user) ref(name string) int {
	u.Helper()
	match := regexp.MustCompile(`\[(\d+)\] (\S+ ")?` + regexp.QuoteMeta(name)).FindStringSubmatch(u.page)
	if match == nil {
		u.Fatalf("no %q in\n%s", name, u.page)
	}
	n, _ := strconv.Atoi(match[1])
	return n
}

func (u *user) click(name string, code belay.Code, says ...string) {
	u.Helper()
	u.expect("click", args{"ref": u.ref(name)}, code, says...)
}

func (u *user) fill(name, text string, code belay.Code, says ...string) {
	u.Helper()
	u.expect("type", args{"ref": u.ref(name), "text": text}, code, says...)
}

// A site is a server on the loopback, which remembers what it was asked for.
type site struct {
	*httptest.Server
	host string

	mu    sync.Mutex
	asked []string
}

// serve takes pages by path. One that starts with "->" redirects, and /echo shows its form.
func serve(t *testing.T, pages map[string]string) *site {
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.asked = append(s.asked, r.URL.Path)
		s.mu.Unlock()
		page, found := pages[r.URL.Path]
		switch to, redirects := strings.CutPrefix(page, "->"); {
		case redirects:
			http.Redirect(w, r, to, http.StatusFound)
		case found:
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			fmt.Fprint(w, "<!doctype html>"+page)
		case r.URL.Path == "/echo" && r.ParseForm() == nil:
			fmt.Fprint(w, "got ", r.Form)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(s.Close)
	s.host = s.Listener.Addr().String()
	return s
}

func (s *site) requests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.asked, " ")
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(text, "->"); ok {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(text), 0o755))
		}
	}
	return dir
}
