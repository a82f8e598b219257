//go:build linux

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pgtest"
	"github.com/belay/belay/provider/replay"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, server *pgtest.Server, settings ...string) *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), strings.Join(append([]string{server.URL, "pool_max_conns=2"}, settings...), "&"))
	check(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// replica opens the store as one more process would.
func replica(t *testing.T, server *pgtest.Server, schema string, settings ...string) *postgres.Store {
	pool := connect(t, server, settings...)
	check(t, postgres.Migrate(t.Context(), pool, schema))
	store, err := postgres.Open(t.Context(), pool, schema)
	check(t, err)
	t.Cleanup(func() { check(t, store.Close()) })
	return store
}

func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func TestPostgreSQL(t *testing.T) {
	server := pgtest.Start(t)
	n := 0
	storetest.Run(t, func(t *testing.T) (belay.Store, belay.Store) {
		n++
		schema := fmt.Sprintf(`it's "odd"; @x $%d`, n)
		return replica(t, server, schema), replica(t, server, schema)
	})
	for name, test := range map[string]func(*testing.T, *pgtest.Server){
		"APageIsBoundedInBytes":            aPageIsBoundedInBytes,
		"MigratesOnlyOnRequest":            migratesOnlyOnRequest,
		"ClaimsShareOneConnection":         claimsShareOneConnection,
		"ClaimsAndFollowersOutlastACrash":  claimsAndFollowersOutlastACrash,
		"WritersAndFollowersOutlastACrash": writersAndFollowersOutlastACrash,
		"OnlyTheLatestClaimCounts":         onlyTheLatestClaimCounts,
		"ARefusedClaimCostsNoOther":        aRefusedClaimCostsNoOther,
		"ALostAnswerChangesNothing":        aLostAnswerChangesNothing,
		"AFrozenProcessHoldsUpNobody":      aFrozenProcessHoldsUpNobody,
		"AnIdleTimeoutCostsNoClaim":        anIdleTimeoutCostsNoClaim,
		"AnAbandonedBlobTakesNoSpace":      anAbandonedBlobTakesNoSpace,
		"AFullTableOfLocksNamesTheRemedy":  aFullTableOfLocksNamesTheRemedy,
		"AStricterIsolationIsRefused":      aStricterIsolationIsRefused,
		"TheDeepestJSONIsKept":             theDeepestJSONIsKept,
	} {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func migratesOnlyOnRequest(t *testing.T, server *pgtest.Server) {
	ctx, pool := t.Context(), connect(t, server)
	if _, err := postgres.Open(ctx, pool, "fresh"); !strings.Contains(fmt.Sprint(err), "call postgres.Migrate") {
		t.Errorf("before a migration: got %v", err)
	}
	var wg sync.WaitGroup
	for range 4 {
		own := connect(t, server)
		wg.Go(func() {
			if err := postgres.Migrate(ctx, own, "fresh"); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	_, err := pool.Exec(ctx, "UPDATE fresh.format SET version = 2")
	check(t, err)
	_, err = postgres.Open(ctx, pool, "fresh")
	for _, err := range []error{err, postgres.Migrate(ctx, pool, "fresh")} {
		if !strings.Contains(fmt.Sprint(err), "format 2, from a newer Belay") {
			t.Errorf("a newer format: got %v", err)
		}
	}
}

func aStricterIsolationIsRefused(t *testing.T, server *pgtest.Server) {
	const remedy = "default_transaction_isolation=read%20committed"
	replica(t, server, "strict", remedy)
	_, err := postgres.Open(t.Context(), connect(t, server, "default_transaction_isolation=serializable"), "strict")
	if !strings.Contains(fmt.Sprint(err), remedy) {
		t.Errorf("got %v", err)
	}
}

// The server parses a model's arguments by recursion, and Go lets 10,000 levels through.
func theDeepestJSONIsKept(t *testing.T, server *pgtest.Server) {
	store, key := replica(t, server, "deep"), belay.SessionKey{ID: "s"}
	start(t, store, key)
	records := recordAt(2)
	records[0].Data = []byte(strings.Repeat(`{"a":`, 10_000) + `"\ud800 \u0000"` + strings.Repeat("}", 10_000))
	_, err := store.Append(t.Context(), key, belay.Batch{Records: records})
	check(t, err)
	for r, err := range store.Read(t.Context(), key, 1) {
		check(t, err)
		if string(r.Data) == string(records[0].Data) {
			return
		}
	}
	t.Error("it is lost or changed")
}

func claimsShareOneConnection(t *testing.T, server *pgtest.Server) {
	ctx, store, other := t.Context(), replica(t, server, "claims"), replica(t, server, "claims")
	for i := range 200 { // on a pool of two
		_, err := store.Claim(ctx, belay.SessionKey{ID: fmt.Sprint(i)}, false)
		check(t, err)
	}
	key := belay.SessionKey{ID: "7"}
	_, err := replica(t, server, "another schema").Claim(ctx, key, false)
	check(t, err)
	if _, err := other.Claim(ctx, key, false); !errors.Is(err, belay.ErrBusy) {
		t.Errorf("while the first replica lives: got %v", err)
	}
	check(t, store.Close())
	_, err = other.Claim(ctx, key, false)
	check(t, err)
}

func claimsAndFollowersOutlastACrash(t *testing.T, server *pgtest.Server) {
	ctx, store, other := t.Context(), replica(t, server, "crash"), replica(t, server, "crash")
	agent, err := belay.New(belay.Config{Model: replay.New(replay.Say("done")), Store: store})
	check(t, err)
	_, err = agent.Session("s").Run(ctx, belay.Text("A NUL, \x00, is text too."))
	check(t, err)
	key := belay.SessionKey{ID: "s"}
	claim, err := store.Claim(ctx, key, false)
	check(t, err)
	before, err := other.List(ctx, belay.Filter{})
	check(t, err)
	followed := make(chan error, 1)
	go func() { _, err := other.Follow(ctx, key, before[0].Events); followed <- err }()
	time.Sleep(300 * time.Millisecond) // for the follower to be waiting

	server.Crash()
	eventually(t, "the log is whole, and the claim is taken again", func() bool {
		after, err := other.List(ctx, belay.Filter{})
		return err == nil && len(after) == 1 && after[0] == before[0]
	})
	eventually(t, "the driver appends", func() bool {
		_, err := store.Append(ctx, key, belay.Batch{Epoch: claim.Epoch, Records: []belay.Record{{Type: "test.event", Data: []byte("{}")}}})
		return err == nil
	})
	check(t, <-followed)
}

func aPageIsBoundedInBytes(t *testing.T, server *pgtest.Server) {
	ctx, store, key := t.Context(), replica(t, server, "pages"), belay.SessionKey{ID: "s"}
	claim, err := store.Claim(ctx, key, false)
	check(t, err)
	defer claim.Release()
	const records, size = 40, 700_000
	for range records {
		record := belay.Record{Time: time.Now(), Type: "test.event", Data: []byte(`"` + strings.Repeat("é", size/2) + `"`)}
		_, err := store.Append(ctx, key, belay.Batch{Records: []belay.Record{record}})
		check(t, err)
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only ages what pools hold
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, read := live(), int64(0)
	for r, err := range store.Read(ctx, key, 0) {
		check(t, err)
		read++
		if held := live() - before; r.Seq != read || held > records*size/4 {
			t.Fatalf("record %d came as number %d, with %d bytes held", r.Seq, read, held)
		}
	}
	if read != records {
		t.Errorf("read %d records of %d", read, records)
	}
}
