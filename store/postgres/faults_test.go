//go:build linux

package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pgtest"
	"github.com/belay/belay/store/postgres"
)

func recordAt(seq int64) []belay.Record {
	return []belay.Record{{Seq: seq, Time: time.Now(), Type: "test.event", Append: fmt.Sprint(seq), Data: []byte("{}")}}
}

func claimed(t *testing.T, store belay.Store) bool {
	list, err := store.List(t.Context(), belay.Filter{})
	check(t, err)
	return list[0].Claimed
}

// start claims a session and gives it one record.
func start(t *testing.T, store belay.Store, key belay.SessionKey) belay.Claim {
	claim, err := store.Claim(t.Context(), key, false)
	check(t, err)
	_, err = store.Append(t.Context(), key, belay.Batch{Epoch: claim.Epoch, Records: recordAt(1)})
	check(t, err)
	return claim
}

func onlyTheLatestClaimCounts(t *testing.T, server *pgtest.Server) {
	ctx, key := t.Context(), belay.SessionKey{ID: "s"}
	a, b, c := replica(t, server, "latest"), replica(t, server, "latest"), replica(t, server, "latest")
	frozen := start(t, a, key)
	forced, err := b.Claim(ctx, key, true)
	check(t, err)
	forced.Release()
	if claimed(t, c) {
		t.Error("the fenced driver is listed as the session's")
	}
	_, err = c.Claim(ctx, key, false)
	check(t, err)

	_, err = b.Claim(ctx, key, true)
	check(t, err)
	frozen.Release()
	check(t, c.Close())
	if _, err := a.Claim(ctx, key, false); !errors.Is(err, belay.ErrBusy) || !claimed(t, a) {
		t.Errorf("a forced claim did not outlast the earlier ones: got %v", err)
	}
}

func aRefusedClaimCostsNoOther(t *testing.T, server *pgtest.Server) {
	ctx, store := t.Context(), replica(t, server, "refused")
	start(t, store, belay.SessionKey{ID: "s"})
	_, err := connect(t, server).Exec(ctx, "DROP SEQUENCE refused.epochs")
	check(t, err)
	if _, err := store.Claim(ctx, belay.SessionKey{ID: "next"}, false); err == nil || !claimed(t, replica(t, server, "refused")) {
		t.Errorf("got %v, and the first claim must hold", err)
	}
}

func count(t *testing.T, pool *pgxpool.Pool, rows string) (n int) {
	check(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM "+rows).Scan(&n))
	return n
}

func anIdleTimeoutCostsNoClaim(t *testing.T, server *pgtest.Server) {
	store, pool := replica(t, server, "idle", "idle_session_timeout=700", "application_name=idler"), connect(t, server)
	start(t, store, belay.SessionKey{ID: "s"}).Release()
	eventually(t, "the server hangs up", func() bool { return count(t, pool, "pg_stat_activity WHERE application_name = 'idler'") == 0 })
	start(t, store, belay.SessionKey{ID: "next"})
}

// A quitter is a client that hangs up in the middle of an upload.
type quitter struct{ cancel func() }

func (q quitter) Read([]byte) (int, error) { q.cancel(); return 0, io.ErrUnexpectedEOF }

func anAbandonedBlobTakesNoSpace(t *testing.T, server *pgtest.Server) {
	store, key := replica(t, server, "abandoned"), belay.SessionKey{ID: "s"}
	start(t, store, key)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := store.PutBlob(ctx, key, io.MultiReader(strings.NewReader(strings.Repeat("x", 2<<20)), quitter{cancel}))
	if n := count(t, connect(t, server), "abandoned.chunks"); err == nil || n > 0 {
		t.Errorf("got %v, and %d chunks are left", err, n)
	}
}

func aFullTableOfLocksNamesTheRemedy(t *testing.T, server *pgtest.Server) {
	ctx, store, key := t.Context(), replica(t, server, "full"), belay.SessionKey{ID: "s"}
	start(t, store, key)
	hog, err := connect(t, server).Acquire(ctx)
	check(t, err)
	defer hog.Release()
	_, _ = hog.Exec(ctx, "SELECT pg_advisory_lock(0, n) FROM generate_series(1, 1000000) n") // up to the first that is refused
	var refusal error
	for i := 0; refusal == nil && i < 100; i++ { // the server's own work may have freed a few
		_, refusal = store.Claim(ctx, belay.SessionKey{ID: fmt.Sprint(i)}, false)
	}
	_, err = hog.Exec(ctx, "SELECT pg_advisory_unlock_all()")
	check(t, err)
	if !strings.Contains(fmt.Sprint(refusal), "max_locks_per_transaction") || !claimed(t, store) {
		t.Errorf("got %v, and the first claim must hold", refusal)
	}
}

// A tripwire calls trip in place of handing over one of the server's answers.
type tripwire struct {
	net.Conn
	answers *atomic.Int64 // until then
	trip    func() error
}

func (w tripwire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err == nil && w.answers.Add(-1) == 0 {
		if err := w.trip(); err != nil {
			return 0, err
		}
	}
	return n, err
}

// atEachAnswer repeats work, on a new store each time, with trip at the first answer,
// then at the second, and so on. The session that work gets has one record.
func atEachAnswer(t *testing.T, server *pgtest.Server, schema string, trip func() error, work func(belay.Store, belay.SessionKey)) {
	config, err := pgxpool.ParseConfig(server.URL)
	check(t, err)
	var answers atomic.Int64
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return tripwire{conn, &answers, trip}, err
	}
	healthy := replica(t, server, schema)
	for n := int64(1); answers.Load() <= 0; n++ {
		pool, err := pgxpool.NewWithConfig(t.Context(), config.Copy())
		check(t, err)
		store, err := postgres.Open(t.Context(), pool, schema)
		check(t, err)
		key := belay.SessionKey{ID: fmt.Sprint(n)}
		start(t, healthy, key).Release()
		answers.Store(n)
		work(store, key)
		left := answers.Swap(0)
		check(t, store.Close())
		pool.Close()
		answers.Store(left)
	}
}

func aLostAnswerChangesNothing(t *testing.T, server *pgtest.Server) {
	ctx := t.Context()
	atEachAnswer(t, server, "lost", func() error { return io.ErrUnexpectedEOF }, func(store belay.Store, key belay.SessionKey) {
		claim, err := store.Claim(ctx, key, false)
		check(t, err)
		last, err := store.Append(ctx, key, belay.Batch{Epoch: claim.Epoch, Records: append(recordAt(2), recordAt(3)...)})
		check(t, err)
		blob, err := store.PutBlob(ctx, key, strings.NewReader(key.ID))
		check(t, err)
		file, err := store.OpenBlob(ctx, key, blob.SHA256)
		check(t, err)
		text, err := io.ReadAll(file)
		check(t, err)
		stored, err := store.Follow(ctx, key, 0)
		check(t, err)
		if last != 3 || stored != 3 || string(text) != key.ID {
			t.Errorf("with answer %s lost: appended up to %d, the log ends at %d, and the blob is %q", key.ID, last, stored, text)
		}
	})
}

func aFrozenProcessHoldsUpNobody(t *testing.T, server *pgtest.Server) {
	other, its := replica(t, server, "frozen"), belay.SessionKey{ID: "other"}
	start(t, other, its)
	meanwhile := func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := other.PutBlob(ctx, its, strings.NewReader("the same bytes")); err != nil {
			t.Error(err)
		}
		return nil
	}
	atEachAnswer(t, server, "frozen", meanwhile, func(store belay.Store, key belay.SessionKey) {
		_, err := store.PutBlob(t.Context(), key, strings.NewReader("the same bytes"))
		check(t, err)
		check(t, store.Delete(t.Context(), key))
	})
}

func writersAndFollowersOutlastACrash(t *testing.T, server *pgtest.Server) {
	ctx, store, other := t.Context(), replica(t, server, "busy"), replica(t, server, "busy")
	var wg sync.WaitGroup
	var over atomic.Bool
	for i := range 4 {
		key := belay.SessionKey{ID: fmt.Sprint(i)}
		claim := start(t, store, key)
		wg.Go(func() {
			for seq := int64(2); !over.Load(); seq++ {
				last, err := store.Append(ctx, key, belay.Batch{Epoch: claim.Epoch, Records: recordAt(seq)})
				if err == nil && last == seq {
					last, err = other.Follow(ctx, key, seq-1)
				}
				if err != nil || last != seq {
					t.Errorf("record %d: got %d, %v", seq, last, err)
					return
				}
			}
		})
	}
	server.Crash()
	over.Store(true)
	wg.Wait()
}
