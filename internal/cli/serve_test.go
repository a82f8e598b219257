//go:build linux

package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay"
)

// A served is a running belay serve, as one token's holder sees it.
type served struct {
	testing.TB
	cmd                *exec.Cmd
	url, token, banner string
	stderr             string // a file
}

// startServe returns once the server has printed its address.
func startServe(t testing.TB, cmd *exec.Cmd) served {
	t.Helper()
	s := served{TB: t, cmd: cmd, stderr: filepath.Join(t.TempDir(), "stderr")}
	stderr, err := os.Create(s.stderr)
	s.check(err)
	defer stderr.Close()
	cmd.Args, cmd.Stderr = append(cmd.Args, "--addr", "127.0.0.1:0"), stderr
	stdout, err := cmd.StdoutPipe()
	s.check(err)
	s.check(cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		s.banner += lines.Text() + "\n"
		words := strings.Fields(lines.Text())
		switch words[0] {
		case "Listening":
			s.url = words[2]
		case "Token:":
			s.token = words[1]
		case "Console:":
			return s
		}
	}
	t.Fatalf("the server did not start:\n%s%s", s.banner, s.log())
	return s
}

func (s served) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s served) log() string {
	data, _ := os.ReadFile(s.stderr)
	return string(data)
}

func (s served) as(token string) served {
	s.token = strings.TrimSpace(token)
	return s
}

// open sends a request, given as "METHOD PATH", and returns the body if it has the status.
func (s served) open(request, accept, body string, status int) (io.ReadCloser, error) {
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	r.Header.Set("Authorization", "Bearer "+s.token)
	r.Header.Set("Accept", accept)
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != status {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("%s: got %s %s, want %d\n%s", request, resp.Status, text, status, s.log())
	}
	return resp.Body, nil
}

func (s served) do(request, body string, status int) (string, error) {
	r, err := s.open(request, "application/json", body, status)
	if err != nil {
		return "", err
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	return string(text), err
}

func (s served) expect(request, body string, status int) string {
	s.Helper()
	text, err := s.do(request, body, status)
	s.check(err)
	return text
}

func (s served) follow(id string) *bufio.Scanner {
	s.Helper()
	body, err := s.open("GET /v1/sessions/"+id+"/events", "text/event-stream", "", http.StatusOK)
	s.check(err)
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	s.Cleanup(cancel)
	context.AfterFunc(ctx, func() { body.Close() })
	return bufio.NewScanner(body)
}

// until returns a stream's events up to one of a type, or up to its proper end.
func (s served) until(lines *bufio.Scanner, last belay.EventType) (events []belay.Event) {
	s.Helper()
	for lines.Scan() {
		if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
			var e belay.Event
			s.check(json.Unmarshal([]byte(data), &e))
			events = append(events, e)
			if e.Type == last {
				return events
			}
		}
	}
	if lines.Err() != nil || last != "" {
		s.Fatalf("the stream ended with %v, waiting for %q after %d events\n%s", lines.Err(), last, len(events), s.log())
	}
	return events
}

// run starts a session, and returns its outcome and the text of its results.
func (s served) run(id string) (o belay.Outcome, results string) {
	s.Helper()
	s.expect("POST /v1/sessions/"+id+"/turns", `{"text":"go"}`, http.StatusAccepted)
	return s.outcome(id)
}

func (s served) outcome(id string) (o belay.Outcome, results string) {
	s.Helper()
	events := s.until(s.follow(id), belay.EventRunFinished)
	for _, e := range events {
		if e.Type == belay.EventToolResult {
			results += string(e.Result.Code) + ": " + e.Result.Text + "\n"
		}
	}
	return *events[len(events)-1].Outcome, results
}

func (s served) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never: %s\n%s", what, s.log())
		}
	}
}

func (d *desk) newToken(args ...string) string {
	d.Helper()
	token, _ := d.exits(0, append([]string{"tokens", "create"}, args...)...)
	return strings.TrimSpace(token)
}

func TestTheNextServerGoesOnAfterASignal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		signal     syscall.Signal
		drain      string
		exit       int
		ran, first string
	}{
		"a drain finishes the step": {syscall.SIGTERM, "3m", 0, "began\nended\nsecond\n", "ok"},
		"a drain runs out of time":  {syscall.SIGTERM, "1ms", 0, "began\nsecond\n", "interrupted"},
		"a crash":                   {syscall.SIGKILL, "3m", -1, "began\nsecond\n", "interrupted"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t)
			d.script("echo began >>ran; until [ -e go ]; do sleep 0.05; done; echo ended >>ran", "echo second >>ran")
			s := startServe(t, d.command("serve", "--drain-timeout", c.drain))
			s.expect("POST /v1/sessions/s/turns", `{"text":"go"}`, http.StatusAccepted)
			stream := s.follow("s")
			s.await("the command begins", func() bool { return d.read("ran") != "" })
			s.check(s.cmd.Process.Signal(c.signal))
			if c.first == "ok" {
				s.await("new work is refused", func() bool {
					_, err := s.do("POST /v1/sessions/none/resume", "", http.StatusServiceUnavailable)
					return err == nil
				})
				s.expect("GET /healthz", "", http.StatusServiceUnavailable)
				d.write(filepath.Join(d.dir, "go"), "")
				s.until(stream, belay.EventToolResult)
			}
			if c.signal == syscall.SIGTERM {
				s.until(stream, "")
			}
			if err := s.cmd.Wait(); exitCode(err) != c.exit || strings.Contains(d.read("ran"), "second") {
				t.Fatalf("the server ended with %v, having run %q\n%s", err, d.read("ran"), s.log())
			}

			o, results := startServe(t, d.command("serve")).outcome("s")
			if o.Status != belay.RunSuccess || d.read("ran") != c.ran || !strings.HasPrefix(results, c.first) {
				t.Errorf("got %+v, having run %q, with the results\n%s", o, d.read("ran"), results)
			}
		})
	}
}

func TestTheOwnersToken(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script(`echo "[$BELAY_TOKEN]"`)
	s := startServe(t, d.command("serve"))
	if !strings.Contains(s.banner, s.url+"/#token="+s.token+"\n") || len(s.token) < 26 {
		t.Errorf("it printed\n%s", s.banner)
	}
	s.expect("GET /v1/skills", "", http.StatusOK)
	s.as("").expect("GET /v1/me", "", http.StatusUnauthorized)
	if _, stderr := d.exits(exitUsage, "serve", "--addr", strings.TrimPrefix(s.url, "http://")); !strings.Contains(stderr, "give --addr a free") {
		t.Errorf("on a port in use: %s", stderr)
	}

	d.env = append(d.env, "BELAY_TOKEN=given-token\r\n")
	given := startServe(t, d.command("serve", "--sandbox", "off"))
	given.as(s.token).expect("GET /v1/me", "", http.StatusUnauthorized)
	if _, results := given.as("given-token").run("s"); !strings.Contains(results, "[]") || strings.Contains(given.banner+given.log(), "given-token") {
		t.Errorf("the token got out:\n%s%s%s", results, given.banner, given.log())
	}
}

func TestTokensWorkAndEndInRunningServers(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script("true")
	shared := filepath.Join(t.TempDir(), "tokens")
	serve := func() served { return startServe(t, d.command("serve", "--tokens", shared, "--ask-tool", "shell")) }
	one, other := serve(), serve()
	holder := func(role string) served {
		return one.as(d.newToken("--tokens", shared, "--tenant", "acme", "--user", "a-"+role, "--role", role))
	}
	viewer, member, operator := holder("viewer"), holder("member"), holder("Operator")
	if me := other.as(member.token).expect("GET /v1/me", "", http.StatusOK); !strings.HasPrefix(me, `{"tenant":"acme","user":"a-member","role":"member"`) {
		t.Error(me)
	}

	viewer.expect("POST /v1/sessions/s/turns", `{"text":"go"}`, http.StatusForbidden)
	viewer.expect("POST /v1/chat/completions", "", http.StatusForbidden)
	o, _ := member.run("s")
	decision := fmt.Sprintf(`{"call_id":%q,"approved":true}`, o.Waiting[0].CallID)
	for _, s := range []served{viewer, member} {
		s.expect("GET /v1/sessions/s", "", http.StatusOK)
		s.expect("POST /v1/sessions/s/approvals", decision, http.StatusForbidden)
		s.expect("DELETE /v1/sessions/s", "", http.StatusForbidden)
	}
	peer := one.as(d.newToken("--tokens", shared, "--tenant", "acme", "--user", "peer", "--role", "member"))
	peer.expect("GET /v1/sessions/s", "", http.StatusNotFound)
	one.expect("GET /v1/sessions/s", "", http.StatusNotFound) // not even to the owner
	operator.expect("POST /v1/sessions/s/approvals", decision, http.StatusNoContent)

	stream := other.as(viewer.token).follow("s")
	other.until(stream, belay.EventToolResult)
	d.exits(0, "tokens", "revoke", "--tokens", shared, viewer.token)
	viewer.expect("GET /v1/me", "", http.StatusUnauthorized)
	other.as(viewer.token).expect("GET /v1/me", "", http.StatusUnauthorized)
	other.until(stream, "")
	member.expect("GET /v1/me", "", http.StatusOK)

	for _, dir := range []string{shared, d.home} {
		one.check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if data, _ := os.ReadFile(path); strings.Contains(path+string(data), member.token) {
				t.Errorf("%s has a token in the clear", path)
			}
			return err
		}))
	}

	// Tokens that cannot be read are not thereby revoked.
	one.check(os.Rename(shared, shared+".away"))
	d.write(shared, "")
	member.expect("GET /v1/me", "", http.StatusServiceUnavailable)
}

func TestTenantsShareNoFiles(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	tenants := t.TempDir()
	d.script(fmt.Sprintf(`cat %s/*/mark %s/mark "$GOCACHE/mark" 2>/dev/null; mkdir -p "$GOCACHE" && echo "left by $PWD" | tee mark >"$GOCACHE/mark"`, tenants, d.dir))
	s := startServe(t, d.command("serve", "--tenants", tenants))
	first, second := s.as(d.newToken("--tenant", "first", "--user", "u")), s.as(d.newToken("--tenant", "../first", "--user", "u"))
	for _, tenant := range []served{first, s, second} {
		if _, results := tenant.run("s"); !strings.HasPrefix(results, "ok") || strings.Contains(results, "left by") {
			t.Errorf("a tenant's first command gave %s", results)
		}
	}
	if _, results := first.run("again"); strings.Count(results, "left by") != 2 || strings.Count(results, "/first\n") != 2 {
		t.Errorf("a tenant's second command gave %s", results)
	}
}
