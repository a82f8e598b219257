//go:build linux

package cluster_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"

	"github.com/belay/belay"
	"github.com/belay/belay/cluster"
	"github.com/belay/belay/host"
	"github.com/belay/belay/internal/testing/pgtest"
	"github.com/belay/belay/internal/testing/temporaltest"
	"github.com/belay/belay/store/postgres"
)

// A rig is one test's schema and pool, and a server that does not sweep unless it
// is told to, so that a lost signal is not covered up.
type rig struct {
	*testing.T
	database *pgtest.Server
	temporal *temporaltest.Server
	pool     string
	// tools is what the model calls in each turn, one a round.
	tools  []*belay.Tool
	server *host.Host
}

var rigs atomic.Int64

func newRig(t *testing.T, database *pgtest.Server, temporal *temporaltest.Server) *rig {
	return &rig{T: t, database: database, temporal: temporal, pool: fmt.Sprint("p", rigs.Add(1))}
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) eventually(what string, happened func() bool) {
	r.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never happened: %s", what)
		}
	}
}

// store opens the store as one more process would.
func (r *rig) store() belay.Store {
	pool, err := pgxpool.New(context.Background(), r.database.URL+"&pool_max_conns=2")
	r.check(err)
	r.Cleanup(pool.Close)
	r.check(postgres.Migrate(r.Context(), pool, r.pool))
	store, err := postgres.Open(r.Context(), pool, r.pool)
	r.check(err)
	r.Cleanup(func() { store.Close() })
	return store
}

// A caller is a model that calls each of its tools in turn, and then says its name.
type caller struct {
	name  string
	tools []*belay.Tool
}

func (caller) Info() belay.ModelInfo { return belay.ModelInfo{Name: "test/caller"} }

func (c caller) Generate(_ context.Context, req *belay.Request, _ func(belay.Delta)) (*belay.Reply, error) {
	round := 0
	for _, m := range req.Messages {
		round += len(m.ToolOutputs)
		if m.Role == belay.RoleUser {
			round = 0
		}
	}
	if round == len(c.tools) {
		return &belay.Reply{Message: belay.Message{Text: c.name}}, nil
	}
	call := belay.ToolCall{Name: c.tools[round].Name, Args: fmt.Appendf(nil, `{"note": "private %d"}`, round)}
	return &belay.Reply{Message: belay.Message{ToolCalls: []belay.ToolCall{call}}}, nil
}

func (r *rig) agent(name string, store belay.Store) *belay.Agent {
	agent, err := belay.New(belay.Config{
		Model: caller{name, r.tools}, Tools: r.tools, Store: store, Logger: slog.New(slog.DiscardHandler),
		Policy: func(_ context.Context, call belay.Call) belay.Verdict {
			return belay.Verdict{Ask: call.Access.Ask != ""}
		},
	})
	r.check(err)
	return agent
}

// serve makes a server that places new sessions in a pool.
func (r *rig) serve(pool string) *host.Host {
	store := r.store()
	scheduler := &cluster.Scheduler{Client: r.temporal.Client, Store: store, Pool: func(belay.SessionKey) string { return pool }}
	h, err := host.New(host.Config{Agent: r.agent("a server", store), Schedule: scheduler.Schedule, SweepEvery: 200 * time.Millisecond})
	r.check(err)
	r.server = h
	return h
}

// background runs f until stop is called, or the test ends.
func (r *rig) background(f func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { f(ctx) })
	stop = func() { cancel(); wg.Wait() }
	r.Cleanup(stop)
	return stop
}

// work starts a worker, which by default is never timed out.
func (r *rig) work(name string, changes ...func(*cluster.Worker)) (stop func()) {
	w := &cluster.Worker{Client: r.temporal.Client, Pool: r.pool, Heartbeat: time.Hour, Host: host.Config{Agent: r.agent(name, r.store())}}
	for _, change := range changes {
		change(w)
	}
	return r.background(func(ctx context.Context) {
		if err := w.Run(ctx); err != nil {
			r.Error(err)
		}
	})
}

var user = belay.Caller{Tenant: "acme", User: "private user"}

func keyOf(id string) belay.SessionKey { return belay.SessionKey{Tenant: user.Tenant, ID: id} }

func (r *rig) workflow(id string) string { return "belay." + r.pool + "/acme/" + id }

func (r *rig) send(id string) (after int64) {
	r.Helper()
	started, err := r.server.Send(r.Context(), user, id, belay.Text("a private prompt"))
	r.check(err)
	return started.After
}

// await follows a session to the next outcome, which must have the status.
func (r *rig) await(id string, after int64, status belay.RunStatus) belay.Event {
	r.Helper()
	ctx, cancel := context.WithTimeout(r.Context(), 2*time.Minute)
	defer cancel()
	for e, err := range r.server.Follow(ctx, user, id, after) {
		r.check(err)
		if e.Outcome != nil {
			if e.Outcome.Status != status {
				r.Fatalf("got %+v, want %s", e.Outcome, status)
			}
			return e
		}
	}
	r.Fatal("the events ended")
	return belay.Event{}
}

func (r *rig) approve(waiting belay.Event) {
	r.Helper()
	r.check(r.server.Settle(r.Context(), user, waiting.Session, belay.Decision{CallID: waiting.Outcome.Waiting[0].CallID, Approved: true}))
}

func (r *rig) results(id string) (codes []belay.Code) {
	session, err := r.server.Session(r.Context(), user, id)
	r.check(err)
	for e, err := range session.Events(r.Context(), 0) {
		r.check(err)
		if e.Type == belay.EventToolResult {
			codes = append(codes, e.Result.Code)
		}
	}
	return codes
}

func (r *rig) count(id string, kind enums.EventType) (n int) {
	for _, e := range r.temporal.History(r, r.workflow(id)) {
		if e.GetEventType() == kind {
			n++
		}
	}
	return n
}

func (r *rig) awaitHistory(id string, kind enums.EventType, n int) []*history.HistoryEvent {
	r.Helper()
	r.eventually(fmt.Sprint(n, " of ", kind), func() bool { return r.count(id, kind) >= n })
	return r.temporal.History(r, r.workflow(id))
}

var record = flag.String("record", "", "a `DIR` in which to write histories, for TestOldHistoriesReplay")

// ofThisMachine matches the names that the SDK makes from the host and the binary.
var ofThisMachine = regexp.MustCompile(`"(identity|name|normalName|binaryChecksum|buildId)": ?"(\d+@|[0-9a-f]{32}|[^"]*:)[^"]*"`)

func (r *rig) record(name string, events []*history.HistoryEvent) {
	if *record == "" {
		return
	}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&history.History{Events: events})
	r.check(err)
	r.check(os.MkdirAll(*record, 0o755))
	r.check(os.WriteFile(filepath.Join(*record, name+".json"), append(ofThisMachine.ReplaceAll(text, []byte(`"$1":"worker"`)), '\n'), 0o644))
}

type note struct {
	Note string `json:"note"`
}

func (r *rig) addTool(run func(context.Context)) *belay.Tool {
	tool := belay.NewTool(fmt.Sprint("private_", len(r.tools)), "A step.", func(ctx context.Context, _ note) (string, error) {
		run(ctx)
		return "a private result", ctx.Err()
	})
	r.tools = append(r.tools, tool)
	return tool
}

// addGate adds a tool that reports each call, and waits to be let through.
func (r *rig) addGate() (entered chan context.Context, open func()) {
	entered, gate := make(chan context.Context, 10), make(chan struct{})
	r.addTool(func(ctx context.Context) {
		entered <- ctx
		select {
		case <-gate:
		case <-ctx.Done():
		}
	})
	return entered, func() { close(gate) }
}

func (r *rig) addApproval() {
	r.addTool(func(context.Context) {}).Access = func(context.Context, json.RawMessage) belay.Access {
		return belay.Access{Ask: "a private reason"}
	}
}
