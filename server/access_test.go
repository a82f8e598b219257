package server

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/subagent"
)

func (c client) listed(query string) (ids []string) {
	c.Helper()
	for _, info := range all[belay.SessionInfo](c, "/v1/sessions?"+query) {
		ids = append(ids, info.ID)
	}
	slices.Sort(ids)
	return ids
}

func TestAListHasOnlyTheCallersSessions(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.as("a.").run("unnamed-1", "say hi")
	for i := range defaultPageSize + 5 { // more than one page between those with no user
		b.as("a.busy").send(fmt.Sprint("busy-", i), "say hi")
	}
	b.as("a.").run("unnamed-2", "say hi")
	b.as("a.ann").run("ann", "say hi")
	for _, c := range []struct{ token, query, want string }{
		{"a.ann", "limit=1", "ann"},
		{"a.ann", "user=ann", "ann"},
		{"a.ann", "user=busy", ""},
		{"a.", "limit=1", "unnamed-1 unnamed-2"},
		{"a.", "user=ann", ""},
		{"a.boss", "user=ann", "ann"},
	} {
		if got := strings.Join(b.as(c.token).listed(c.query), " "); got != c.want {
			t.Errorf("%s with %s got %q, want %q", c.token, c.query, got, c.want)
		}
	}
	b.as("a.ann").expect("GET /v1/sessions/unnamed-1", "", http.StatusNotFound)
}

func TestAChildGoesWithItsParentsOwner(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(s *setup) {
		helper := subagent.Agent{Name: "helper", Description: "Helps.", Model: s.agent.Model}
		s.agent.Tools = append(s.agent.Tools, must(subagent.Tools(subagent.Config{Agents: []subagent.Agent{helper}}))(t)...)
		s.agent.Model = replay.New(replay.Say("Hello."), replay.Call("helper", `{"task":"say done"}`), replay.Say("Done."))
	})
	ann, bob := b.as("a.ann"), b.as("a.bob")
	ann.run("s", "Hello")
	b.as("a.boss").run("s", "Delegate")
	children := ann.listed("parent=s")
	if len(children) != 1 || len(bob.listed("parent=s")) != 0 {
		t.Fatalf("the owner lists %q, and another user %q", children, bob.listed("parent=s"))
	}
	child := "/v1/sessions/" + children[0]
	ann.expect("GET "+child+"/events", "", http.StatusOK)
	bob.expect("GET "+child+"/events", "", http.StatusNotFound)
	bob.expect("POST "+child+"/turns", `{"text":"say hi"}`, http.StatusNotFound)

	ann.expect("DELETE /v1/sessions/s", "", http.StatusNoContent)
	bob.expect("POST "+child+"/turns", `{"text":"say hi"}`, http.StatusBadRequest, "kept for child sessions")
}

func TestOneUserGetsAnIDThatSeveralChoose(t *testing.T) {
	t.Parallel()
	b := newBed(t, onSQLite(t))
	var accepted atomic.Int64
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			switch r := b.as(fmt.Sprint("a.u", i)).with(keyHeader, "k").do("POST /v1/sessions/s/turns", `{"text":"say hi"}`); r.status {
			case http.StatusAccepted:
				accepted.Add(1)
			case http.StatusNotFound:
			default:
				t.Errorf("got %+v", r)
			}
		})
	}
	wg.Wait()
	if n := accepted.Load(); n != 1 {
		t.Errorf("%d users got the session", n)
	}
	late := b.as("a.late")
	late.run("own", "say hi")
	late.expect("POST /v1/sessions/own/fork", `{"id":"s"}`, http.StatusNotFound, "choose another")
}

func TestASessionIsCheckedOnceTheBodyHasArrived(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	bob := b.as("a.bob")
	bob.run("s", "say hi")
	body, w := io.Pipe()
	go func() {
		defer w.Close()
		_, _ = io.WriteString(w, strings.Repeat(" ", 16<<20)) // returns only once the server is reading
		bob.expect("DELETE /v1/sessions/s", "", http.StatusNoContent)
		b.as("a.ann").run("s", "say secret")
	}()
	resp := bob.open("POST /v1/sessions/s/fork", body)
	resp.Body.Close()
	if resp.StatusCode != http.StatusNotFound {
		t.Error(resp.Status)
	}
}

func TestUsersShareNoChatKey(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	for _, token := range []string{"a.ann", "a.bob", "a.boss"} {
		b.as(token).with(keyHeader, "k").expect(completions, conversation, http.StatusOK)
	}
	if n := b.model.calls.Load(); n != 3 {
		t.Errorf("three users had %d runs", n)
	}
}

func TestAStreamEndsWithItsGrant(t *testing.T) {
	t.Parallel()
	var withdrawn atomic.Bool
	b := newBed(t, func(s *setup) {
		s.server.AllowOthers = func(*http.Request, belay.Caller) bool { return !withdrawn.Load() }
		s.tune = func(h *Handler) { h.heartbeat = 5 * time.Millisecond }
	})
	b.as("a.ann").run("s", "say hi")
	f := b.as("a.bob").follow("s", 0)
	f.until(belay.EventRunFinished)
	withdrawn.Store(true)
	if rest := f.rest(); rest != "" {
		t.Errorf("got %s", rest)
	}
}
