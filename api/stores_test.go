//go:build linux

package api_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pgtest"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/sqlite"
)

// newestFormat is the one that a new store has. When it rises, BELAY_PIN=1 makes
// its folder in stores/. The folders of older formats are never changed.
const newestFormat = 1

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStoresOfEveryFormatOpenWhole(t *testing.T) {
	for format := 1; format <= newestFormat; format++ {
		dir := fmt.Sprint("stores/", format)
		if _, err := os.Stat(dir); err != nil && format == newestFormat && os.Getenv("BELAY_PIN") != "" {
			writeStores(t, dir)
		}
		t.Run(fmt.Sprint("sqlite ", format), func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "belay.db")
			check(t, os.WriteFile(path, must(os.ReadFile(dir+"/sqlite.db")), 0o600))
			store := must(sqlite.Open(path))
			defer store.Close()
			opensWhole(t, store, dir+"/sqlite.jsonl")
		})
		t.Run(fmt.Sprint("postgres ", format), func(t *testing.T) {
			pool := must(pgxpool.New(t.Context(), pgtest.Start(t).URL))
			defer pool.Close()
			must(pool.Exec(t.Context(), string(must(os.ReadFile(dir+"/postgres.sql")))))
			check(t, postgres.Migrate(t.Context(), pool, "belay"))
			store := must(postgres.Open(t.Context(), pool, "belay"))
			defer store.Close()
			opensWhole(t, store, dir+"/postgres.jsonl")
		})
	}
}

// opensWhole compares a store with what was read from it when it was made, and
// then goes on with its sessions.
func opensWhole(t *testing.T, store belay.Store, contents string) {
	want, got := strings.Split(string(must(os.ReadFile(contents))), "\n"), strings.Split(export(t, store), "\n")
	if len(got) != len(want) {
		t.Fatalf("got %d lines, and %s has %d", len(got), contents, len(want))
	}
	for i := range len(want) - 1 {
		var then, now any
		check(t, json.Unmarshal([]byte(want[i]), &then))
		check(t, json.Unmarshal([]byte(got[i]), &now))
		if diff := cmp.Diff(then, withoutNewFields(now, then)); diff != "" {
			t.Errorf("%s:%d: %s", contents, i+1, diff)
		}
	}
	goOn(t, store)
}

func withoutNewFields(now, then any) any {
	switch now := now.(type) {
	case map[string]any:
		old, _ := then.(map[string]any)
		for name, value := range now {
			if was, ok := old[name]; ok {
				now[name] = withoutNewFields(value, was)
			} else {
				delete(now, name)
			}
		}
	case []any:
		old, _ := then.([]any)
		for i := range min(len(now), len(old)) {
			now[i] = withoutNewFields(now[i], old[i])
		}
	}
	return now
}

// export returns a line for each session and each event, and checks every blob.
func export(t *testing.T, store belay.Store) string {
	var out bytes.Buffer
	agent, lines := must(belay.New(belay.Config{Store: store})), json.NewEncoder(&out)
	for _, info := range must(agent.Sessions(t.Context(), belay.Filter{AllTenants: true})) {
		check(t, lines.Encode(info))
		session := agent.Session(info.ID).As(belay.Caller{Tenant: info.Tenant})
		for e, err := range session.Events(t.Context(), 0) {
			check(t, err)
			check(t, lines.Encode(e))
			for _, blob := range e.Blobs() {
				r := must(session.Open(t.Context(), blob.SHA256))
				if sum := fmt.Sprintf("%x", sha256.Sum256(must(io.ReadAll(r)))); sum != blob.SHA256 {
					t.Errorf("blob %s has the hash %s", blob.SHA256, sum)
				}
				check(t, r.Close())
			}
		}
	}
	return out.String()
}

func writeStores(t *testing.T, dir string) {
	check(t, os.MkdirAll(dir, 0o755))
	path := filepath.Join(t.TempDir(), "belay.db")
	lite := must(sqlite.Open(path))
	fill(t, lite)
	check(t, os.WriteFile(dir+"/sqlite.jsonl", []byte(export(t, lite)), 0o644))
	check(t, lite.Close())
	check(t, os.WriteFile(dir+"/sqlite.db", must(os.ReadFile(path)), 0o644))

	server := pgtest.Start(t)
	pool := must(pgxpool.New(t.Context(), server.URL))
	defer pool.Close()
	check(t, postgres.Migrate(t.Context(), pool, "belay"))
	store := must(postgres.Open(t.Context(), pool, "belay"))
	defer store.Close()
	fill(t, store)
	check(t, os.WriteFile(dir+"/postgres.jsonl", []byte(export(t, store)), 0o644))
	check(t, os.WriteFile(dir+"/postgres.sql", dump(t, server.URL), 0o644))
}
