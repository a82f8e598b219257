package server

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/belay/belay"
)

// openFiles refuses nobody, so that only the server can.
type openFiles struct{}

func (openFiles) Branch(context.Context, belay.SessionKey, bool) (bool, error) { return true, nil }

func (openFiles) Fork(ctx context.Context, s *belay.Session, id string) error {
	_, err := s.Fork(ctx, id)
	return err
}

func (openFiles) Diff(context.Context, *belay.Session) (string, []string, error) {
	return "secret patch", nil, nil
}

func (openFiles) Merge(context.Context, *belay.Session) (Merged, error) {
	return Merged{Summary: "secret merge"}, nil
}

// lateFiles find the session still claimed at the first merge.
type lateFiles struct {
	openFiles
	tried atomic.Bool
}

func (f *lateFiles) Merge(ctx context.Context, s *belay.Session) (Merged, error) {
	if !f.tried.Swap(true) {
		return Merged{}, belay.ErrBusy
	}
	return f.openFiles.Merge(ctx, s)
}

func TestAMergeWaitsForTheClaimOfARunThatHasEnded(t *testing.T) {
	t.Parallel()
	c := newBed(t, func(s *setup) { s.server.Files = &lateFiles{} }).as("a.u")
	c.run("s", "say hi")
	c.expect("POST /v1/sessions/s/merge", "", http.StatusOK, "secret merge")
}

// TestEveryRouteKeepsToItsCaller makes each route's request with no token, with another
// tenant's, with another user's, and then with the owner's, which shows that it was a good one.
func TestEveryRouteKeepsToItsCaller(t *testing.T) {
	t.Parallel()
	// What the stranger and the owner get. A stranger's success is in its own tenant.
	cases := map[string]struct {
		body            string
		stranger, owner int
		shows           string
	}{
		"GET /healthz":                             {"", 200, 200, "ok"},
		"GET /openapi.json":                        {"", 200, 200, `"openapi":"3.1.0"`},
		"GET /v1/me":                               {"", 200, 200, `{"tenant":"secret","user":"owner","role":"staff","model":"test/puppet"}`},
		"GET /v1/sessions":                         {"", 200, 200, "secret"},
		"GET /v1/sessions/{id}":                    {"", 404, 200, "secret"},
		"DELETE /v1/sessions/{id}":                 {"", 404, 204, ""},
		"POST /v1/sessions/{id}/fork":              {`{"id":"copy"}`, 404, 201, "secret"},
		"POST /v1/sessions/{id}/turns":             {`{"text":"say hello"}`, 202, 409, "waiting"},
		"POST /v1/sessions/{id}/resume":            {"", 404, 202, ""},
		"POST /v1/sessions/{id}/interrupt":         {"", 404, 204, ""},
		"POST /v1/sessions/{id}/steer":             {`{"text":"go left"}`, 404, 204, ""},
		"GET /v1/sessions/{id}/events":             {"", 404, 200, "secret"},
		"GET /v1/sessions/{id}/diff":               {"", 404, 200, "secret patch"},
		"POST /v1/sessions/{id}/merge":             {"", 404, 200, "secret merge"},
		"GET /v1/approvals":                        {"", 200, 200, "it goes live"},
		"GET /v1/sessions/{id}/approvals":          {"", 404, 200, "it goes live"},
		"POST /v1/sessions/{id}/approvals":         {`{"call_id":"CALL","approved":true}`, 404, 204, ""},
		"GET /v1/sessions/{id}/artifacts":          {"", 404, 200, "page.html"},
		"GET /v1/sessions/{id}/artifacts/{sha256}": {"", 404, 200, htmlPage},
		"GET /v1/skills":                           {"", 200, 200, "secret-notes"},
		"GET /v1/skills/{name}":                    {"", 404, 200, "Do it well."},
		"POST /v1/chat/completions":                {`{"messages":[{"role":"user","content":"say hi"}]}`, 200, 200, "hi"},
		"GET /v1/models":                           {"", 200, 200, "belay"},
		"GET /v1/models/{model}":                   {"", 200, 200, "belay"},
	}
	for _, route := range routes() {
		t.Run(route.pattern, func(t *testing.T) {
			want, ok := cases[route.pattern]
			if !ok {
				t.Fatal("this route has no case")
			}
			b := newBed(t, func(s *setup) { s.server.Files = openFiles{} })
			owner := b.as("secret.owner")
			owner.run("s", "call save")
			call := owner.run("s", "call deploy").Waiting[0].CallID
			before := owner.do("GET /v1/sessions", "").body
			fill := strings.NewReplacer("{id}", "s", "{sha256}", fmt.Sprintf("%x", sha256.Sum256([]byte(htmlPage))),
				"{name}", "secret-notes", "{model}", "belay", "CALL", call).Replace
			request, body := fill(route.pattern), fill(want.body)

			if route.kind == public {
				b.as("").expect(request, body, http.StatusOK)
			} else {
				for _, token := range []string{"", "forged"} {
					if r := b.as(token).expect(request, body, http.StatusUnauthorized); r.header.Get("WWW-Authenticate") != "Bearer" {
						t.Errorf("headers: %v", r.header)
					}
				}
			}
			// The same user's name in another tenant, who also tries the headers that might be believed.
			stranger := b.as("other.owner").with("X-Tenant", "secret").with("OpenAI-Organization", "secret")
			for _, c := range []client{stranger, stranger.with("Accept", eventStream)} {
				got := strings.ReplaceAll(c.expect(request, body, want.stranger).body, `named \"secret-notes\"`, "")
				if route.kind != public && strings.Contains(got, "secret") || strings.Contains(got, call) {
					t.Errorf("the stranger got %s", got)
				}
				if want.stranger == http.StatusAccepted {
					stranger.outcome("s", 0)
					if n := len(b.model.last.Load().Messages); n != 1 {
						t.Errorf("the stranger's turn had %d messages", n)
					}
					break
				}
			}
			// The tenant's other users, one of whom has no name.
			for _, c := range []client{b.as("secret.peer"), b.as("secret."), b.as("secret.peer").with("Accept", eventStream)} {
				status := want.owner
				if strings.Contains(route.pattern, "{id}") {
					status = http.StatusNotFound
				}
				if got := c.expect(request, body, status).body; strings.Contains(got, `"session":"s"`) || strings.Contains(got, call) {
					t.Errorf("%s got %s", c.token, got)
				}
			}
			if strings.HasPrefix(request, "GET") && request != "GET /v1/me" {
				b.as("secret.boss").expect(request, body, want.owner, want.shows)
			}
			if after := owner.do("GET /v1/sessions", "").body; after != before || b.deploys.Load() != 0 {
				t.Errorf("the owner's sessions went from %s to %s", before, after)
			}
			owner.expect(request, body, want.owner, want.shows)
		})
	}
}

func TestBadRequestsSayWhatIsWrong(t *testing.T) {
	t.Parallel()
	c := newBed(t).as("a.u")
	c.run("s", "say hi")
	const turns = "POST /v1/sessions/new/turns"
	for _, bad := range []struct {
		request, body string
		status        int
		says          string
	}{
		{turns, "", 400, "the prompt is empty"},
		{turns, `{"text":`, 400, "not the JSON"},
		{turns, `[]`, 400, "must be a JSON object"},
		{turns, `{"text":1}`, 400, "text cannot be a JSON number"},
		{turns, `{"text":"a"} {}`, 400, "after top-level value"},
		{turns, `{"prompt":"a"}`, 400, `unknown field \"prompt\"`},
		{turns, `{"text":"a","tenant":"b"}`, 400, `unknown field \"tenant\"`},
		{turns, `{"text":"a","schema":{"type":7}}`, 400, "schema cannot be used"},
		{turns, `{"attachments":[{"name":"a","data":"%%"}]}`, 400, "base64"},
		{turns, `{"attachments":[{"name":"a.bin","data":"AAECAw=="}]}`, 400, "a.bin"},
		{"POST /v1/sessions/a%00b/turns", `{"text":"a"}`, 400, "one line"},
		{"GET /v1/sessions/" + strings.Repeat("x", 257), "", 400, "256 bytes"},
		{"GET /v1/sessions/new", "", 404, "not found"},
		{"GET /v1/sessions/new/events?after=5", "", 404, "not found"},
		{"GET /v1/sessions?limit=0", "", 400, "from 1 to 1000"},
		{"GET /v1/sessions?limit=1001", "", 400, "from 1 to 1000"},
		{"GET /v1/sessions?status=done", "", 400, "status must be"},
		{"GET /v1/sessions?parent=%00", "", 400, "one line"},
		{"GET /v1/sessions?cursor=zzz", "", 400, "cursor"},
		{"GET /v1/approvals?cursor=zzz", "", 400, "cursor"},
		{"GET /v1/skills?cursor=-1", "", 400, "cursor"},
		{"GET /v1/skills/a-note", "", 404, "did you mean a-notes?"},
		{"GET /v1/sessions/s/events?after=-1", "", 400, "seq"},
		{"GET /v1/sessions/s/events?after=99", "", 400, "read it from 0"},
		{"POST /v1/sessions/%2E%2E/turns", `{"text":"a"}`, 400, "no URL"},
		{"GET /v1/sessions/s/artifacts/..%2Fx", "", 400, "SHA-256"},
		{"POST /v1/sessions/s/fork", `{"id":"s"}`, 400, "exists already"},
		{"POST /v1/sessions/s/fork", `{"id":".."}`, 400, "no URL"},
		{"POST /v1/sessions/s/steer", `{"text":"a"}`, 409, `"idle"`},
		{"POST /v1/sessions/s/approvals", `{"call_id":"c"}`, 400, "approved are needed"},
		{"POST /v1/sessions/s/approvals", `{"call_id":"c","approved":true,"by":"boss"}`, 400, `unknown field \"by\"`},
		{"POST /v1/sessions/s/approvals", `{"call_id":"c","approved":true}`, 409, `"settled"`},
		{"PUT /v1/sessions/s", "", 405, "use GET or DELETE"},
		{"GET /v2/sessions", "", 404, "/openapi.json"},
	} {
		c.expect(bad.request, bad.body, bad.status, bad.says)
	}
	if list := all[belay.SessionInfo](c, "/v1/sessions?limit=9"); len(list) != 1 {
		t.Errorf("the refusals left %+v", list)
	}
	c.expect(turns, "\ufeff{\"text\": \"say hi\"}\r\n", http.StatusAccepted)
}

func TestTheConsoleNeedsNoToken(t *testing.T) {
	t.Parallel()
	r := newBed(t).as("").expect("GET /", "", http.StatusOK, "<title>")
	if !strings.Contains(r.header.Get("Content-Security-Policy"), "default-src 'none'") {
		t.Errorf("headers: %v", r.header)
	}
}

func TestOtherOriginsMustBeAllowed(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(s *setup) { s.server.Origins = []string{"https://Chat.example/"} })
	for origin, allowed := range map[string]bool{"https://chat.example": true, "https://other.example": false, "null": false} {
		from := func(token string) client {
			return b.as(token).with("Origin", origin).with("Sec-Fetch-Site", "cross-site")
		}
		asked := from("").with("Access-Control-Request-Headers", "authorization").do("OPTIONS /v1/chat/completions", "")
		sent := from("a.u").do("POST /v1/chat/completions", ask("say hi", ""))
		if (asked.header.Get("Access-Control-Allow-Headers") == "authorization") != allowed || (sent.status == http.StatusOK) != allowed ||
			(sent.header.Get("Access-Control-Allow-Origin") != "") != allowed || sent.header.Get("Access-Control-Allow-Credentials") != "" {
			t.Errorf("%s: %+v, %+v", origin, asked, sent)
		}
	}
	for _, origin := range []string{"*", "chat.example", "https://*.example", "https://chat.example/app"} {
		config := b.handler.config
		config.Origins = []string{origin}
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), "is not an origin") {
			t.Errorf("%s: %v", origin, err)
		}
	}
}

func TestAFailureOfTheServerIsLoggedAndNotShown(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(s *setup) {
		s.host.ForTenant = func(context.Context, string) (*belay.Agent, error) { return nil, errors.New("/srv/private is full") }
	})
	r := b.as("a.u").expect("GET /v1/sessions", "", http.StatusInternalServerError)
	if strings.Contains(r.body, "private") || !strings.Contains(b.log.String(), "/srv/private is full") {
		t.Errorf("the client got %s, and the log %s", r.body, b.log.String())
	}

	b = newBed(t, func(s *setup) {
		s.server.Authenticate = func(*http.Request) (belay.Caller, error) {
			return belay.Caller{}, fmt.Errorf("%w: /srv/private is gone", ErrUnavailable)
		}
	})
	r = b.as("a.u").expect("GET /v1/me", "", http.StatusServiceUnavailable, `"unavailable"`)
	if strings.Contains(r.body, "private") || !strings.Contains(b.log.String(), "/srv/private is gone") {
		t.Errorf("the client got %s, and the log %s", r.body, b.log.String())
	}
}
