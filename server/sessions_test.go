package server

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/host"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/store/sqlite"
	"github.com/belay/belay/subagent"
)

func onSQLite(t *testing.T) func(*setup) {
	store := must(sqlite.Open(t.TempDir() + "/belay.db"))(t)
	t.Cleanup(func() { store.Close() })
	return func(s *setup) { s.agent.Store = store }
}

func TestAKeyStartsOneTurn(t *testing.T) {
	t.Parallel()
	b := newBed(t, onSQLite(t))
	c := b.as("a.u").with(keyHeader, "k")
	// Retries can overtake the request that they repeat.
	started := make([]host.Started, 8)
	var wg sync.WaitGroup
	for i := range started {
		wg.Go(func() { started[i] = c.send("s", "hold") })
	}
	wg.Wait()
	<-b.model.held
	c.expect("POST /v1/sessions/s/turns", `{"text":"say other"}`, http.StatusConflict, "key_reused")
	b.as("a.u").expect("POST /v1/sessions/s/turns", `{"text":"hold"}`, http.StatusConflict, `"busy"`)
	close(b.model.release)
	c.outcome("s", 0)
	b.as("a.u").run("s", "say a later turn")
	fresh := 0
	for _, s := range append(started, c.send("s", "hold")) {
		if s.Turn != started[0].Turn || s.After != 0 {
			t.Errorf("got %+v and %+v", started[0], s)
		}
		if !s.Repeated {
			fresh++
		}
	}
	if calls := b.model.calls.Load(); fresh != 1 || calls != 2 {
		t.Errorf("%d requests were new, and the model was called %d times", fresh, calls)
	}
}

func TestAWriteRepeatedUnderItsKeyHappensOnce(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	c := b.as("a.u")
	count := func(kind belay.EventType) (n int) {
		for _, e := range all[belay.Event](c, "/v1/sessions/s/events?after=0") {
			if e.Type == kind {
				n++
			}
		}
		return n
	}
	twice := func(key, route, body string, status int) {
		t.Helper()
		for range 2 {
			c.with(keyHeader, key).expect("POST /v1/sessions/s/"+route, body, status)
		}
	}
	call := c.run("s", "call deploy").Waiting[0].CallID
	twice("steer", "steer", `{"text":"fail provider_quota_exhausted"}`, http.StatusNoContent)
	c.with(keyHeader, "steer").expect("POST /v1/sessions/s/steer", `{"text":"other"}`, http.StatusConflict, "key_reused")

	after := get[belay.SessionInfo](c, "/v1/sessions/s").Events
	twice("yes", "approvals", fmt.Sprintf(`{"call_id":%q,"approved":true}`, call), http.StatusNoContent)
	twice("no", "approvals", fmt.Sprintf(`{"call_id":%q,"approved":false}`, call), http.StatusConflict)
	c.outcome("s", after)

	// The turn fails each time, so without its key each resume would start a run.
	after = get[belay.SessionInfo](c, "/v1/sessions/s").Events
	for range 2 {
		c.with(keyHeader, "resume").expect("POST /v1/sessions/s/resume", "", http.StatusAccepted)
		c.outcome("s", after)
	}
	if steers, runs := count(belay.EventSteered), count(belay.EventRunStarted); steers != 1 || runs != 3 {
		t.Errorf("%d steers and %d runs", steers, runs)
	}

	twice("fork", "fork", "", http.StatusCreated)
	twice("named", "fork", `{"id":"copy"}`, http.StatusCreated)
	twice("itself", "fork", `{"id":"s"}`, http.StatusBadRequest)
	if ids := c.listed(""); len(ids) != 3 {
		t.Errorf("the sessions are %q", ids)
	}
}

func TestAnApprovalIsSettledOnceByItsCaller(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	c := b.as("a.first")
	c.run("s", "call deploy")
	a, after := get[page[belay.Approval]](c, "/v1/approvals").Data[0], get[belay.SessionInfo](c, "/v1/sessions/s").Events
	path, decision := "POST /v1/sessions/"+a.Session+"/approvals", `{"call_id":%q,"digest":%q,"approved":true}`
	c.expect(path, fmt.Sprintf(decision, a.CallID, "stale"), http.StatusConflict, "look at it again")
	b.as("a.guest").expect(path, fmt.Sprintf(decision, a.CallID, a.Digest), http.StatusForbidden)
	b.as("a.boss").expect(path, fmt.Sprintf(decision, a.CallID, a.Digest), http.StatusNoContent)
	c.expect(path, fmt.Sprintf(decision, a.CallID, a.Digest), http.StatusConflict, `"settled"`)
	if o := c.outcome("s", after); o.Text != "Result: deploy 1" {
		t.Errorf("got %+v", o)
	}
	c.expect("GET /v1/sessions/s/events", "", http.StatusOK, `"by":"boss"`)
	c.expect("GET /v1/approvals", "", http.StatusOK, `{"data":[]}`)
}

// A meddler is a store that lets a test act between two of the server's steps.
type meddler struct {
	belay.Store
	listed    func(belay.Filter)
	releasing func()
}

func (m meddler) List(ctx context.Context, f belay.Filter) ([]belay.SessionInfo, error) {
	if m.listed != nil {
		defer m.listed(f)
	}
	return m.Store.List(ctx, f)
}

func (m meddler) Claim(ctx context.Context, key belay.SessionKey, force bool) (belay.Claim, error) {
	claim, err := m.Store.Claim(ctx, key, force)
	release := claim.Release
	if err == nil && m.releasing != nil {
		claim.Release = func() { m.releasing(); release() }
	}
	return claim, err
}

func TestAnApprovalIsListedWhileItsRunEnds(t *testing.T) {
	t.Parallel()
	for lists := range int64(4) {
		var c client
		var count atomic.Int64
		asking, ending := make(chan struct{}), make(chan struct{})
		c = newBed(t, func(s *setup) {
			s.agent.OnApproval = func(context.Context, *belay.Session, belay.Approval) { close(asking); <-ending }
			s.agent.Store = meddler{Store: belay.NewMemoryStore(), listed: func(f belay.Filter) {
				if f.Status != "" && count.Add(1) == lists+1 {
					close(ending)
					c.outcome("s", 0)
				}
			}}
		}).as("a.u")
		c.send("s", "call deploy")
		<-asking
		if p := get[page[belay.Approval]](c, "/v1/approvals"); len(p.Data) != 1 || p.Next != "" {
			t.Errorf("with the run ending after %d lists: %+v", lists+1, p)
		}
	}
}

func TestASessionCanBeUsedOnceItsOutcomeIsSeen(t *testing.T) {
	t.Parallel()
	c := newBed(t, func(s *setup) {
		s.agent.Store = meddler{Store: belay.NewMemoryStore(), releasing: func() { time.Sleep(100 * time.Millisecond) }}
	}).as("a.u")
	for range 2 {
		c.follow("s", c.send("s", "say hi").After).until(belay.EventRunFinished)
	}
	c.expect("DELETE /v1/sessions/s", "", http.StatusNoContent)
}

func TestAChildCanOnlyBeRead(t *testing.T) {
	t.Parallel()
	b := newBed(t, func(s *setup) {
		deployer := subagent.Agent{Name: "deployer", Description: "Deploys.", Model: s.agent.Model}
		s.agent.Tools = append(s.agent.Tools, must(subagent.Tools(subagent.Config{Agents: []subagent.Agent{deployer}}))(t)...)
		s.agent.Model = replay.New(replay.Call("deployer", `{"task":"call deploy"}`), replay.Say("It is live."))
	})
	c := b.as("a.u")
	asked := c.run("parent", "Delegate").Waiting[0]
	child := url.PathEscape(asked.Child)
	c.expect("GET /v1/sessions/"+child+"/approvals", "", http.StatusOK, "it goes live")
	for _, r := range routes() {
		if strings.Contains(r.pattern, "{id}") && !strings.HasPrefix(r.pattern, "GET") {
			c.expect(strings.Replace(r.pattern, "{id}", child, 1), "", http.StatusConflict, `"child"`, `its parent, \"parent\"`)
		}
	}
	after := get[belay.SessionInfo](c, "/v1/sessions/parent").Events
	c.expect("POST /v1/sessions/parent/approvals", fmt.Sprintf(`{"call_id":%q,"approved":true}`, asked.CallID), http.StatusNoContent)
	if o := c.outcome("parent", after); o.Text != "It is live." || b.deploys.Load() != 1 {
		t.Errorf("got %+v, after %d deploys", o, b.deploys.Load())
	}
}

func TestAnInterruptLeavesAnApprovalToBeSettled(t *testing.T) {
	t.Parallel()
	c := newBed(t).as("a.u")
	call := c.run("s", "call deploy").Waiting[0].CallID
	c.expect("POST /v1/sessions/s/interrupt", "", http.StatusNoContent)
	c.eventually("it stops", func() bool { return get[belay.SessionInfo](c, "/v1/sessions/s").Status == belay.RunInterrupted })
	after := get[belay.SessionInfo](c, "/v1/sessions/s").Events
	c.expect("GET /v1/approvals", "", http.StatusOK, call, `"tenant":"a","session":"s"`)
	c.expect("POST /v1/sessions/s/approvals", fmt.Sprintf(`{"call_id":%q,"approved":true}`, call), http.StatusNoContent)
	if o := c.outcome("s", after); o.Text != "Result: deploy 1" {
		t.Errorf("got %+v", o)
	}
}

func TestInterruptSteerAndResume(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	c := b.as("a.u")
	c.send("s", "hold")
	<-b.model.held
	c.expect("DELETE /v1/sessions/s", "", http.StatusConflict, `"busy"`)
	c.expect("POST /v1/sessions/s/interrupt", "", http.StatusNoContent)
	if o := c.outcome("s", 0); o.Status != belay.RunInterrupted {
		t.Fatalf("got %+v", o)
	}
	resumed := decoded[host.Started](t, c.expect("POST /v1/sessions/s/resume", "", http.StatusAccepted).body)
	<-b.model.held
	c.expect("POST /v1/sessions/s/steer", `{"text":"say steered"}`, http.StatusNoContent)
	close(b.model.release)
	if o := c.outcome("s", resumed.After); o.Text != "steered" {
		t.Errorf("got %+v", o)
	}
}

func TestListsArePaged(t *testing.T) {
	t.Parallel()
	c := newBed(t, onSQLite(t)).as("a.u")
	ids := []string{"a b", "a/b", "a", "ä?#%", "a.b"}
	for _, id := range ids {
		c.run(url.PathEscape(id), "call save")
		c.run(url.PathEscape(id), "call save")
		c.run(url.PathEscape(id), "call deploy")
	}
	c.run("failed", "fail auth_invalid_credentials")
	slices.Reverse(ids)
	for _, limit := range []string{"?limit=1", "?limit=2", "?limit=5", "?limit=1000"} {
		var listed, asking []string
		for _, s := range all[belay.SessionInfo](c, "/v1/sessions"+limit+"&status=waiting&user=u") {
			listed = append(listed, s.ID)
		}
		for _, a := range all[belay.Approval](c, "/v1/approvals"+limit) {
			asking = append(asking, a.Session)
		}
		if !slices.Equal(listed, ids) || !slices.Equal(asking, ids) {
			t.Errorf("%s: sessions %q, approvals %q", limit, listed, asking)
		}
		events := all[belay.Event](c, "/v1/sessions/a/events"+limit+"&after=1")
		for i, e := range events {
			if e.Seq != int64(i+2) {
				t.Fatalf("%s: event %d has seq %d", limit, i, e.Seq)
			}
		}
		artifacts, skills := all[artifact](c, "/v1/sessions/a/artifacts"+limit), all[skillView](c, "/v1/skills"+limit)
		if int64(len(events)+1) != get[belay.SessionInfo](c, "/v1/sessions/a").Events || len(artifacts) != 2 || len(skills) != 2 {
			t.Errorf("%s: %d events, %v, %v", limit, len(events), artifacts, skills)
		}
	}

	// The failed session is the newest, and has no call to fill the page with.
	if p := get[page[belay.Approval]](c, "/v1/approvals?limit=2"); len(p.Data) != 2 {
		t.Errorf("the first page of approvals is %+v", p)
	}

	first := get[page[belay.SessionInfo]](c, "/v1/sessions?limit=1")
	c.expect("DELETE /v1/sessions/failed", "", http.StatusNoContent)
	c.expect("POST /v1/sessions/a/fork", "", http.StatusCreated)
	c.run("newer", "say hi")
	if next := get[page[belay.SessionInfo]](c, "/v1/sessions?limit=1&cursor="+first.Next); next.Data[0].ID != ids[0] {
		t.Errorf("after changes, the second page is %+v", next)
	}
}

func pngData(t testing.TB) string {
	var b bytes.Buffer
	if err := png.Encode(&b, image.NewGray(image.Rect(0, 0, 16, 16))); err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(b.Bytes())
}

func TestFilesAreServedInert(t *testing.T) {
	t.Parallel()
	c := newBed(t).as("a.u")
	svg := base64.StdEncoding.EncodeToString([]byte(`<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>`))
	c.expect("POST /v1/sessions/s/turns", fmt.Sprintf(`{"text":"call save","language":"French","attachments":[{"name":"a.html","data":%q},{"name":"b.png","data":%q}]}`,
		pngData(t), svg), http.StatusAccepted)
	c.outcome("s", 0)
	var kinds []string
	var path string
	for _, e := range all[belay.Event](c, "/v1/sessions/s/events?after=0") {
		for _, blob := range e.Blobs() {
			path = "GET /v1/sessions/s/artifacts/" + blob.SHA256
			r := c.expect(path, "", http.StatusOK)
			kinds = append(kinds, r.header.Get("Content-Type"))
			if int64(len(r.body)) != blob.Size || r.header.Get("Content-Disposition") != "attachment" ||
				r.header.Get("X-Content-Type-Options") != "nosniff" || !strings.HasPrefix(r.header.Get("Content-Security-Policy"), "sandbox;") {
				t.Errorf("%+v: %d bytes, %v", blob, len(r.body), r.header)
			}
		}
	}
	if want := []string{"image/png", "application/octet-stream", "application/octet-stream"}; !slices.Equal(kinds, want) {
		t.Errorf("the types are %q", kinds)
	}
	if r := c.with("Range", "bytes=2-8").expect(path, "", http.StatusPartialContent); r.body != "doctype" {
		t.Errorf("the range is %q", r.body)
	}
	c.run("other", "say hi")
	c.expect(strings.Replace(path, "/s/", "/other/", 1), "", http.StatusNotFound)
}

func FuzzSessionCursor(f *testing.F) {
	f.Add("MTcwMCBhIGI")
	f.Fuzz(func(t *testing.T, cursor string) {
		place, err := parseSessionCursor(cursor, "mine")
		if err != nil || place == nil {
			return
		}
		if again, err := parseSessionCursor(sessionCursor(*place), "mine"); err != nil || *again != *place || place.Tenant != "mine" {
			t.Errorf("%+v became %+v, %v", place, again, err)
		}
	})
}
