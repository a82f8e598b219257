package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/skill"
)

// prefix is where the tests mount the handler, as a user's service might.
const prefix = "/agent"

const htmlPage = "<!doctype html><script>alert(1)</script>"

// A bed is a server, with a model that does what each prompt says.
type bed struct {
	*testing.T
	handler *Handler
	url     string
	model   *puppet
	revoked sync.Map
	log     lockedBuffer
	deploys atomic.Int64
}

type setup struct {
	agent  belay.Config
	host   host.Config
	server Config
	tune   func(*Handler)
}

func newBed(t *testing.T, changes ...func(*setup)) *bed {
	b := &bed{T: t, model: &puppet{release: make(chan struct{}), held: make(chan struct{}, 100)}}
	save := belay.NewTool("save", "Keeps a page.", func(ctx context.Context, _ struct{}) (belay.Result, error) {
		a, err := belay.CallFrom(ctx).SaveArtifact(ctx, "page.html", strings.NewReader(htmlPage))
		return belay.Result{Text: "saved", Artifacts: []belay.Artifact{a}}, err
	})
	deploy := belay.NewTool("deploy", "Needs approval.", func(context.Context, struct{}) (string, error) {
		return fmt.Sprint("deploy ", b.deploys.Add(1)), nil
	})
	deploy.Access = func(context.Context, json.RawMessage) belay.Access { return belay.Access{Ask: "it goes live"} }
	logger := slog.New(slog.NewTextHandler(&b.log, nil))
	s := setup{
		agent:  belay.Config{Model: b.model, Tools: []*belay.Tool{save, deploy}, Logger: logger},
		server: Config{Authenticate: b.authenticate, AllowOthers: isBoss, Logger: logger, Skills: skillsOf(skill.Cache{Dir: t.TempDir()})},
		tune:   func(*Handler) {},
	}
	for _, change := range changes {
		change(&s)
	}
	s.host.Agent = must(belay.New(s.agent))(t)
	s.server.Host = must(host.New(s.host))(t)
	b.handler = must(New(s.server))(t)
	s.tune(b.handler)
	web := httptest.NewServer(http.StripPrefix(prefix, b.handler))
	b.url = web.URL + prefix
	t.Cleanup(func() {
		_ = b.handler.Drain(t.Context()) // which has ended, so that held runs are cancelled
		web.Close()
	})
	return b
}

func skillsOf(cache skill.Cache) func(context.Context, string) (skill.Set, error) {
	return func(_ context.Context, tenant string) (skill.Set, error) {
		files := fstest.MapFS{}
		for _, name := range []string{tenant + "-notes", tenant + "-triage"} {
			files[name+"/SKILL.md"] = &fstest.MapFile{Data: []byte("---\nname: " + name + "\ndescription: A skill.\n---\nDo it well.\n")}
		}
		return skill.FS(files, cache), nil
	}
}

// authenticate takes tokens of the form TENANT.USER.
func (b *bed) authenticate(r *http.Request) (belay.Caller, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	tenant, user, ok := strings.Cut(token, ".")
	if _, revoked := b.revoked.Load(token); !ok || revoked {
		return belay.Caller{}, errors.New("no valid token")
	}
	if user == "guest" && r.Pattern == "POST /v1/sessions/{id}/approvals" {
		return belay.Caller{}, ErrForbidden
	}
	return belay.Caller{Tenant: tenant, User: user, Role: "staff"}, nil
}

func isBoss(_ *http.Request, caller belay.Caller) bool { return caller.User == "boss" }

// A puppet goes by the first line of the last prompt: "call TOOL", "hold" (in the
// middle of its reply), "fail CODE", "stumble" (once), "flood", or "say TEXT".
type puppet struct {
	held, release chan struct{}
	stumbled      atomic.Bool
	calls         atomic.Int64
	last          atomic.Pointer[belay.Request]
}

func (*puppet) Info() belay.ModelInfo { return belay.ModelInfo{Name: "test/puppet"} }

func (p *puppet) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	p.calls.Add(1)
	p.last.Store(req)
	reply := &belay.Reply{Usage: belay.Usage{InputTokens: 10, CachedTokens: 4, OutputTokens: 3}}
	say := func(text string) {
		reply.Message.Text += text
		emit(belay.Delta{Text: text})
	}
	wait := func() error {
		p.held <- struct{}{}
		select {
		case <-p.release:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	last := req.Messages[len(req.Messages)-1]
	if last.Role == belay.RoleTool {
		say("Result: " + strings.Split(last.ToolOutputs[0].Text, "\n")[0])
		return reply, nil
	}
	line, _, _ := strings.Cut(last.Text, "\n")
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "call":
		say("Calling.")
		reply.Message.ToolCalls = []belay.ToolCall{{Name: rest, Args: json.RawMessage("{\r\n }")}}
	case "hold":
		say("Before")
		if err := wait(); err != nil {
			return nil, err
		}
		say(" and after")
	case "fail":
		return nil, &belay.Error{Code: belay.ErrorCode(rest), Reason: "as asked", Final: true}
	case "stumble":
		if !p.stumbled.Swap(true) {
			say("Wrong")
			return nil, errors.Join(wait(), &belay.Error{Code: belay.ProviderTemporary, Reason: "cut", RetryAfter: time.Millisecond})
		}
		say("Right")
	case "flood":
		say(strings.Repeat("x", 4<<20))
	default:
		for _, word := range strings.SplitAfter(cmp.Or(rest, "Yes."), " ") {
			say(word)
		}
	}
	return reply, nil
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// A client is one user of a bed.
type client struct {
	*bed
	token   string
	headers []string
}

func (b *bed) as(token string) client { return client{bed: b, token: token} }

func (c client) with(name, value string) client {
	c.headers = append([]string{name, value}, c.headers...)
	return c
}

// open sends a request, given as "METHOD PATH". Closing the body hangs up.
func (c client) open(request string, body io.Reader) *http.Response {
	c.Helper()
	method, path, _ := strings.Cut(request, " ")
	ctx, cancel := context.WithTimeout(c.Context(), 2*time.Minute)
	c.Cleanup(cancel)
	r := must(http.NewRequestWithContext(ctx, method, c.url+path, body))(c)
	if c.token != "" {
		r.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(c.headers); i += 2 {
		r.Header.Set(c.headers[i], c.headers[i+1])
	}
	return must(http.DefaultClient.Do(r))(c)
}

type response struct {
	status int
	header http.Header
	body   string
}

// do returns the whole response, which it holds against the OpenAPI document.
func (c client) do(request, body string) response {
	c.Helper()
	resp := c.open(request, strings.NewReader(body))
	defer resp.Body.Close()
	r := response{resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body))(c))}
	if err := conforms(resp.Request, body, r); err != nil {
		c.Errorf("%s: %v\n%.500s", request, err, r.body)
	}
	return r
}

// expect is do for a response with a status and some pieces of text.
func (c client) expect(request, body string, status int, pieces ...string) response {
	c.Helper()
	r := c.do(request, body)
	for _, piece := range append(pieces, "") {
		if r.status != status || !strings.Contains(r.body, piece) {
			c.Fatalf("%s %.200s: got %d %.500s, want %d with %q", request, body, r.status, r.body, status, piece)
		}
	}
	return r
}

func decoded[T any](t testing.TB, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%.500s: %v", text, err)
	}
	return v
}

func get[T any](c client, path string) T {
	c.Helper()
	return decoded[T](c, c.expect("GET "+path, "", http.StatusOK).body)
}

// all joins the pages of a list, whose path has a query.
func all[T any](c client, path string) (items []T) {
	c.Helper()
	for p := get[page[T]](c, path); ; p = get[page[T]](c, path+"&cursor="+p.Next) {
		items = append(items, p.Data...)
		if p.Next == "" {
			return items
		}
	}
}

func (c client) send(id, text string) host.Started {
	c.Helper()
	return decoded[host.Started](c, c.expect("POST /v1/sessions/"+id+"/turns", fmt.Sprintf(`{"text":%q}`, text), http.StatusAccepted).body)
}

// run sends a prompt, and waits until the run has ended.
func (c client) run(id, text string) belay.Outcome {
	c.Helper()
	return c.outcome(id, c.send(id, text).After)
}

func (c client) outcome(id string, after int64) belay.Outcome {
	c.Helper()
	f := c.follow(id, after)
	defer f.Close()
	end := f.until(belay.EventRunFinished)
	c.eventually("the claim is released", func() bool { return !get[belay.SessionInfo](c, "/v1/sessions/"+id).Claimed })
	return *end.Outcome
}

func (b *bed) eventually(what string, holds func() bool) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("never: %s", what)
		}
	}
}

// A feed reads server-sent events.
type feed struct {
	testing.TB
	io.Closer
	header http.Header
	lines  *bufio.Reader
}

func (c client) stream(request, body string) *feed {
	c.Helper()
	resp := c.with("Accept", eventStream).open(request, strings.NewReader(body)) //nolint:bodyclose // by the feed
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Content-Type") != eventStream {
		c.Fatalf("%s: %s %s", request, resp.Status, must(io.ReadAll(resp.Body))(c))
	}
	return &feed{c.T, resp.Body, resp.Header, bufio.NewReader(resp.Body)}
}

func (c client) follow(id string, after int64) *feed {
	c.Helper()
	return c.stream(fmt.Sprintf("GET /v1/sessions/%s/events?after=%d", id, after), "")
}

// message returns no data where the server has ended the stream.
func (f *feed) message() (id, data string) {
	f.Helper()
	for {
		line, err := f.lines.ReadString('\n')
		if errors.Is(err, io.EOF) && line == "" {
			return "", ""
		}
		line = strings.TrimSuffix(must(line, err)(f), "\n")
		switch field, value, _ := strings.Cut(line, ": "); {
		case strings.Contains(line, "\r"):
			f.Fatalf("a line has a carriage return: %q", line)
		case field == "id":
			id = value
		case field == "data":
			data = value
		case line == "" && data != "":
			return id, data
		case line != "" && line != ":":
			f.Fatalf("a stray line: %q", line)
		}
	}
}

func (f *feed) event() belay.Event {
	f.Helper()
	id, data := f.message()
	e := decoded[belay.Event](f, data)
	if (id != "" || e.Seq != 0) && id != fmt.Sprint(e.Seq) {
		f.Fatalf("the id of %s is %q", data, id)
	}
	return e
}

func (f *feed) until(t belay.EventType) belay.Event {
	f.Helper()
	for {
		if e := f.event(); e.Type == t {
			return e
		}
	}
}

// rest reads until the server ends the stream.
func (f *feed) rest() (all string) {
	f.Helper()
	for _, data := f.message(); data != ""; _, data = f.message() {
		all += data + "\n"
	}
	return all
}
