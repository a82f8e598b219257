package server

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func TestTheOfficialClientsRetriesRunAToolOnce(t *testing.T) {
	t.Parallel()
	node := nodeWithOpenAI(t)
	for name, c := range map[string]struct {
		requests int
		mode     string
	}{"plain": {1, ""}, "streamed": {1, "stream"}, "two equal requests": {2, ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The tool outlasts two attempts of each request.
			var runs, lastAttempts atomic.Int64
			done := make(chan struct{})
			b := newBed(t, func(s *setup) {
				s.agent.Tools = []*belay.Tool{belay.NewTool("slow", "Takes long.", func(ctx context.Context, _ struct{}) (string, error) {
					runs.Add(1)
					select {
					case <-done:
						return "ok", nil
					case <-ctx.Done():
						return "", ctx.Err()
					}
				})}
				s.agent.Model = replay.New(replay.Call("slow", `{}`), replay.Say("Done."))
				authenticate := s.server.Authenticate
				s.server.Authenticate = func(r *http.Request) (belay.Caller, error) {
					if r.Header.Get(retryHeader) == "2" && lastAttempts.Add(1) == int64(c.requests) {
						close(done)
					}
					return authenticate(r)
				}
			})
			out, err := exec.CommandContext(t.Context(), node, "testdata/retry.cjs", b.url+"/v1", "a.u", "Go", fmt.Sprint(c.requests), c.mode).CombinedOutput()
			if err != nil || string(out) != strings.Repeat("Done.\n", c.requests) || runs.Load() != int64(c.requests) {
				t.Errorf("%d runs of the tool: %v\n%s", runs.Load(), err, out)
			}
		})
	}
}

func TestOnlyARetryJoinsARun(t *testing.T) {
	t.Parallel()
	store := onSQLite(t)
	here, there := newBed(t, store, func(s *setup) { s.host.MaxRuns = 1 }), newBed(t, store)
	session := func(b *bed, token, attempt string) string {
		t.Helper()
		id := b.as(token).with(retryHeader, attempt).expect(completions, conversation, http.StatusOK, "three").header.Get(sessionHeader)
		b.as(token).outcome(id, 0)
		return id
	}
	first, second := session(here, "a.u", "0"), session(here, "a.u", "0")
	if first == second {
		t.Error("two requests had one run")
	}
	if got := session(here, "a.u", "1"); got != second {
		t.Errorf("a retry after a lost answer got %s, not %s", got, second)
	}
	if got := session(there, "a.u", "2"); got != second {
		t.Errorf("a retry at another server got %s, not %s", got, second)
	}
	session(here, "a.boss", "1")
	if n := here.model.calls.Load() + there.model.calls.Load(); n != 3 {
		t.Errorf("three requests had %d runs", n)
	}

	here.as("a.other").send("full", "hold")
	here.as("a.u").with(retryHeader, "0").expect(completions, conversation, http.StatusTooManyRequests)
	close(here.model.release)
	here.as("a.other").outcome("full", 0)
	if got := session(here, "a.u", "1"); got == first || got == second {
		t.Error("the retry of a refused request got another's answer")
	}
}

func TestARunThatNoRetryJoinsIsStopped(t *testing.T) {
	t.Parallel()
	c := newBed(t).as("a.u")
	ctx, hangUp := context.WithCancel(t.Context())
	go func() { <-c.model.held; hangUp() }()
	r := must(http.NewRequestWithContext(ctx, http.MethodPost, c.url+"/v1/chat/completions", strings.NewReader(ask("hold", ""))))(t)
	r.Header = http.Header{"Authorization": {"Bearer a.u"}, retryHeader: {"0"}}
	if resp, err := http.DefaultClient.Do(r); err == nil {
		resp.Body.Close()
		t.Fatal(resp.Status)
	}
	c.eventually("the run is interrupted", func() bool { return len(c.listed("status=interrupted")) == 1 })
}

// However equal requests time out and come back, there are as many runs as requests, and none is shared.
func TestEqualRequestsKeepARunEach(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var table retries
		attempts, connected, runs := map[int]int{}, map[int]*chatRun{}, map[string]bool{}
		for _, request := range rapid.SliceOf(rapid.IntRange(0, 3)).Draw(rt, "steps") {
			if run := connected[request]; run != nil {
				table.leave(run, func() {})
				delete(connected, request)
				continue
			}
			run := table.join(belay.Caller{}, "p", attempts[request], nil)
			attempts[request]++
			connected[request], runs[run.id] = run, true
			if run.clients != 1 || len(runs) != len(attempts) {
				rt.Fatalf("%d requests have %d runs, one with %d clients", len(attempts), len(runs), run.clients)
			}
		}
	})
}
