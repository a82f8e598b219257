package server

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
)

func (h *Handler) openStreams(tenant string) int {
	h.streams.mu.Lock()
	defer h.streams.mu.Unlock()
	return h.streams.open[tenant]
}

func TestARunOutlivesItsClient(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	c := b.as("a.u")
	f := c.follow("s", c.send("s", "hold").After)
	if e := f.until(belay.EventTextDelta); e.Text != "Before" {
		t.Errorf("got %+v", e)
	}
	f.Close()
	b.eventually("the server sees the client go", func() bool { return b.handler.openStreams("a") == 0 })
	close(b.model.release)
	if o := c.outcome("s", 0); o.Text != "Before and after" {
		t.Errorf("got %+v", o)
	}
}

func TestAStreamResumesWithNoGapAndNoRepeat(t *testing.T) {
	t.Parallel()
	c := newBed(t, onSQLite(t)).as("a.u")
	const turns = 12
	c.run("s", "call save")
	written := make(chan struct{})
	go func() {
		defer close(written)
		for range turns - 1 {
			c.run("s", "call save")
		}
	}()
	random := rand.New(rand.NewPCG(1, 2))
	var seq int64
	for finished := 0; finished < turns; {
		// As a browser reconnects: with the first URL, and the last id.
		f := c.with("Last-Event-ID", fmt.Sprint(seq)).follow("s", 0)
		for n := random.IntN(6); n >= 0 && finished < turns; n-- {
			e := f.event()
			if e.Seq == 0 {
				continue
			}
			seq++
			if e.Seq != seq {
				t.Fatalf("got event %d, want %d", e.Seq, seq)
			}
			if e.Outcome != nil {
				finished++
			}
		}
		f.Close()
	}
	<-written
}

func TestAReaderThatStopsHoldsUpNobodyAndIsDropped(t *testing.T) {
	t.Parallel()
	for name, writeTimeout := range map[string]time.Duration{"held": time.Hour, "dropped": 50 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			b := newBed(t, func(s *setup) { s.tune = func(h *Handler) { h.writeTimeout = writeTimeout } })
			c := b.as("a.u")
			c.send("s", "flood")
			stuck := c.follow("s", 0)
			defer stuck.Close()
			// Far more than the sockets can buffer.
			for turn := range 3 {
				if turn > 0 {
					c.send("s", "flood")
				}
				b.eventually("the turn ends", func() bool {
					s := get[belay.SessionInfo](c, "/v1/sessions/s")
					return s.Status == belay.RunSuccess && !s.Claimed
				})
			}
			if name == "dropped" {
				b.eventually("the reader is dropped", func() bool { return b.handler.openStreams("a") == 0 })
			} else if p := get[page[struct{}]](c, "/v1/sessions/s/events"); p.Next == "" {
				t.Errorf("one page held all %d events", len(p.Data))
			}
		})
	}
}

func TestAStreamEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(client){
		"when its token is revoked":   func(c client) { c.revoked.Store(c.token, true) },
		"when its session is deleted": func(c client) { c.expect("DELETE /v1/sessions/s", "", http.StatusNoContent) },
	} {
		t.Run(name, func(t *testing.T) {
			c := newBed(t, func(s *setup) { s.tune = func(h *Handler) { h.heartbeat = 5 * time.Millisecond } }).as("a.u")
			c.run("s", "say hi")
			f := c.follow("s", 0)
			f.until(belay.EventRunFinished)
			if line := must(f.lines.ReadString('\n'))(t); line != ":\n" {
				t.Errorf("a quiet stream sent %q", line)
			}
			end(c)
			if rest := f.rest(); rest != "" {
				t.Errorf("got %s", rest)
			}
		})
	}
}

func TestADrainDeliversWhatFinishesAndEndsStreams(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	c := b.as("a.u")
	events := c.follow("s", c.send("s", "hold").After)
	chat := c.stream("POST /v1/chat/completions", ask("hold", `,"stream":true`))
	<-b.model.held
	<-b.model.held
	drained := make(chan error)
	go func() { drained <- b.handler.Drain(context.Background()) }()
	b.eventually("new work is refused", func() bool {
		r := c.do("POST /v1/sessions/none/resume", "")
		return r.status == http.StatusServiceUnavailable && r.header.Get("Retry-After") == "1"
	})
	c.expect("GET /healthz", "", http.StatusServiceUnavailable, "draining")
	close(b.model.release)
	if err := <-drained; err != nil {
		t.Fatal(err)
	}
	if rest := events.rest(); !strings.Contains(rest, `"text":"Before and after"`) {
		t.Errorf("the events were %s", rest)
	}
	if text, end := chat.chatText(); text != "Before and after" || end != "[DONE]" {
		t.Errorf("the chat was %q, %s", text, end)
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	refused := func(c client, request, body, code, retryAfter string) {
		c.Helper()
		if r := c.expect(request, body, http.StatusTooManyRequests, code); r.header.Get("Retry-After") != retryAfter {
			c.Errorf("headers: %v", r.header)
		}
	}
	t.Run("body", func(t *testing.T) {
		c := newBed(t, func(s *setup) { s.server.MaxBody = 100 }).as("a.u")
		fits := fmt.Sprintf("%-100s", `{"text":"say hi"}`)
		c.expect("POST /v1/sessions/s/turns", fits+" ", http.StatusRequestEntityTooLarge, "100 bytes")
		c.expect("POST /v1/sessions/s/turns", fits, http.StatusAccepted)
		// With no length stated, and no end.
		endless, w := io.Pipe()
		defer w.Close()
		resp := c.open("POST /v1/chat/completions", io.MultiReader(strings.NewReader(fits+" "), endless))
		resp.Body.Close()
		if resp.StatusCode != http.StatusRequestEntityTooLarge {
			t.Error(resp.Status)
		}
	})
	t.Run("rate", func(t *testing.T) {
		b := newBed(t, func(s *setup) { s.server.MaxRate = 1 })
		b.as("a.u").expect("GET /v1/me", "", http.StatusOK)
		refused(b.as("a.u"), "GET /v1/me", "", "rate_limited", "60")
		b.as("a.other").expect("GET /v1/me", "", http.StatusOK)
		b.as("b.u").expect("GET /v1/me", "", http.StatusOK)
	})
	t.Run("runs", func(t *testing.T) {
		b := newBed(t, func(s *setup) { s.host.MaxRuns, s.host.MaxTenantRuns = 2, 1 })
		b.as("a.u").send("s", "hold")
		refused(b.as("a.u"), "POST /v1/sessions/t/turns", `{"text":"hold"}`, "too_many_runs", "1")
		b.as("b.u").send("s", "hold")
		refused(b.as("c.u"), "POST /v1/chat/completions", conversation, "too_many_runs", "1")
		b.as("c.u").expect("GET /v1/sessions", "", http.StatusOK, `{"data":[]}`)
	})
	t.Run("streams", func(t *testing.T) {
		b := newBed(t, func(s *setup) { s.server.MaxStreams = 1 })
		c := b.as("a.u")
		f := c.follow("s", c.send("s", "say hi").After)
		refused(c.with("Accept", eventStream), "GET /v1/sessions/s/events", "", "too_many_streams", "1")
		refused(c, "POST /v1/chat/completions", ask("say hi", ""), "too_many_streams", "1")
		b.as("b.u").run("s", "say hi")
		f.Close()
		b.eventually("the place is free", func() bool { return c.do("POST /v1/chat/completions", ask("say hi", "")).status == http.StatusOK })
	})
}
