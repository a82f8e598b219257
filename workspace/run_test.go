package workspace_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox"
	"github.com/belay/belay/workspace"
)

type args map[string]any

// files maps paths to contents. One that starts with "-> " is a link.
type files map[string]string

func (f files) put(t testing.TB, dir string) {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folder makes a workspace, in a folder of its own that "../" reaches.
func folder(t testing.TB, f files) string {
	t.Helper()
	parent, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	dir := filepath.Join(parent, "work")
	must(t, os.Mkdir(dir, 0o755))
	f.put(t, dir)
	return dir
}

func tool(t testing.TB, config workspace.Config, name string) *belay.Tool {
	t.Helper()
	tools, err := workspace.Tools(config)
	must(t, err)
	for _, tool := range tools {
		if tool.Name == name {
			return tool
		}
	}
	t.Fatalf("there is no tool %s", name)
	return nil
}

func makes(command string, outputs ...string) args {
	return args{"command": command, "outputs": outputs}
}

func encode(a args) json.RawMessage {
	data, _ := json.Marshal(a)
	return data
}

// A puppet is a model that makes the calls that a test hands it.
type puppet chan []belay.ToolCall

func (puppet) Info() belay.ModelInfo { return belay.ModelInfo{Name: "test/puppet"} }

func (p puppet) Generate(ctx context.Context, _ *belay.Request, _ func(belay.Delta)) (*belay.Reply, error) {
	select {
	case calls := <-p:
		return &belay.Reply{Message: belay.Message{Role: belay.RoleAssistant, ToolCalls: calls}}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// A run is one run of a real agent, with no policy, that a test steps through.
type run struct {
	t       *testing.T
	dir     string
	session *belay.Session
	model   puppet
	results chan belay.Result
	end     func()
}

// open starts a run in a new workspace, whose commands are not confined.
func open(t *testing.T, f files) *run {
	return start(t, workspace.Config{Dir: folder(t, f), Sandbox: sandbox.Config{Tier: sandbox.Off}})
}

func start(t *testing.T, config workspace.Config, changes ...func(*belay.Config)) *run {
	t.Helper()
	tools, err := workspace.Tools(config)
	must(t, err)
	r := &run{t: t, dir: config.Dir, model: make(puppet, 1), results: make(chan belay.Result, 64)}
	settings := belay.Config{Model: r.model, Tools: tools, MaxRounds: 10_000}
	for _, change := range changes {
		change(&settings)
	}
	agent, err := belay.New(settings)
	must(t, err)
	r.session = agent.Session("test")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		defer close(r.results)
		for event, err := range r.session.Send(ctx, belay.Text("work")) {
			if err != nil && ctx.Err() == nil {
				t.Error(err)
			}
			if event.Type == belay.EventToolResult {
				r.results <- *event.Result
			}
		}
	})
	r.end = func() { cancel(); running.Wait() }
	t.Cleanup(r.end)
	return r
}

func (r *run) call(name string, a args) result {
	r.t.Helper()
	r.model <- []belay.ToolCall{{Name: name, Args: encode(a)}}
	return r.next()
}

func (r *run) next() result {
	r.t.Helper()
	got, ok := <-r.results
	if !ok {
		r.t.Fatal("the run ended without a result")
	}
	return result{r.t, got}
}

func (r *run) sh(command string) result {
	r.t.Helper()
	return r.call("shell", args{"command": command})
}

// holds checks the contents of a file.
func (r *run) holds(name, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(filepath.Join(r.dir, name)); err != nil || string(got) != want {
		r.t.Errorf("%s holds %.200q (%v), want %.200q", name, got, err, want)
	}
}

func (r *run) lacks(name string) {
	r.t.Helper()
	if _, err := os.Lstat(filepath.Join(r.dir, name)); err == nil {
		r.t.Errorf("%s exists", name)
	}
}

type result struct {
	t testing.TB
	belay.Result
}

func (r result) all() string { return r.Text + "\n" + strings.Join(r.Notes, "\n") }

// is checks the code, and that the text or the notes have each of parts.
func (r result) is(code belay.Code, parts ...string) result {
	r.t.Helper()
	if r.Code != code {
		r.t.Errorf("code %s, want %s: %.500s", r.Code, code, r.all())
	}
	for _, part := range parts {
		if !strings.Contains(r.all(), part) {
			r.t.Errorf("%q is missing from %.500q", part, r.all())
		}
	}
	return r
}

func (r result) ok(parts ...string) result {
	r.t.Helper()
	return r.is(belay.CodeOK, parts...)
}

func (r result) says(text string) result {
	r.t.Helper()
	if r.Text != text {
		r.t.Errorf("text %.500q, want %.500q", r.Text, text)
	}
	return r
}

func (r result) without(part string) result {
	r.t.Helper()
	if strings.Contains(r.all(), part) {
		r.t.Errorf("%q is in %.500q", part, r.all())
	}
	return r
}

func (r result) exited(code int) result {
	r.t.Helper()
	if r.Process == nil || r.Process.ExitCode == nil || *r.Process.ExitCode != code {
		r.t.Errorf("process %+v, want exit code %d", r.Process, code)
	}
	return r
}
