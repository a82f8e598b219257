package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/tui"
	"github.com/belay/belay/store/postgres"
	"github.com/belay/belay/store/sqlite"
)

type closableStore interface {
	belay.Store
	io.Closer
}

// openStore opens PostgreSQL where the home names it, and otherwise SQLite.
func openStore(ctx context.Context, home config.Home) (closableStore, error) {
	if home.Postgres == "" {
		return sqlite.Open(home.Store())
	}
	pool, schema, err := openPool(ctx, home.Postgres)
	if err != nil {
		return nil, err
	}
	store, err := postgres.Open(ctx, pool, schema)
	if err != nil {
		pool.Close()
		return nil, err
	}
	return pooledStore{store, pool}, nil
}

type pooledStore struct {
	*postgres.Store
	pool *pgxpool.Pool
}

func (s pooledStore) Close() error {
	defer s.pool.Close()
	return s.Store.Close()
}

// openPool also returns the schema, which is the first of the URL's search_path.
func openPool(ctx context.Context, url string) (*pgxpool.Pool, string, error) {
	cfg, err := pgxpool.ParseConfig(url)
	if err != nil || !strings.Contains(url, "://") && !strings.Contains(url, "=") { // its error can repeat a password
		return nil, "", errors.New("--store or BELAY_STORE is no PostgreSQL URL, such as postgres://USER:PASSWORD@HOST/DATABASE. Leave it out for SQLite, which lives in BELAY_HOME")
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	return pool, firstSchema(cfg.ConnConfig.RuntimeParams["search_path"]), err
}

// firstSchema reads a search_path as PostgreSQL does, which folds names that have no quotes.
func firstSchema(path string) string {
	path = strings.TrimSpace(path)
	if !strings.HasPrefix(path, `"`) {
		name, _, _ := strings.Cut(path, ",")
		return cmp.Or(strings.ToLower(strings.TrimSpace(name)), "belay")
	}
	// A doubled quote stands for one, and no name has a NUL.
	name, _, _ := strings.Cut(strings.ReplaceAll(path[1:], `""`, "\x00"), `"`)
	return strings.ReplaceAll(name, "\x00", `"`)
}

// storeName describes the store, with no password.
func storeName(home config.Home) string {
	if cfg, err := pgxpool.ParseConfig(home.Postgres); err == nil && home.Postgres != "" {
		return fmt.Sprintf("PostgreSQL database %s at %s", cfg.ConnConfig.Database, cfg.ConnConfig.Host)
	}
	return home.Store()
}

func (a *assembly) addStore(ctx context.Context) error { return a.startStore(ctx)() }

// startStore returns the function that waits for the store, and puts it in a.config.
func (a *assembly) startStore(ctx context.Context) (wait func() error) {
	if a.config.Store != nil {
		return func() error { return nil }
	}
	var store closableStore
	opened := make(chan error, 1)
	go func() {
		var err error
		store, err = openStore(ctx, a.Home)
		opened <- err
	}()
	return func() error {
		err := <-opened
		if err == nil {
			a.config.Store = deletingAll(a.Home, a.ownArchive(), store)
			a.closers = slices.Insert(a.closers, 0, io.Closer(store))
		}
		return err
	}
}

func historyFile(home config.Home) string { return filepath.Join(home.Dir, "history") }

// deletingAll returns a store that deletes with a session what the home keeps of it.
func deletingAll(home config.Home, archive *checkpoint.Archive, store belay.Store) belay.Store {
	return archive.Wrap(forgettingHistory{store, historyFile(home)})
}

type forgettingHistory struct {
	belay.Store
	file string
}

// Delete takes the history first: after a crash in between, the session is still there to delete.
func (f forgettingHistory) Delete(ctx context.Context, key belay.SessionKey) error {
	if key.Tenant == "" { // a chat has no other
		if err := tui.ForgetHistory(f.file, key.ID); err != nil {
			return fmt.Errorf("its prompts cannot be deleted from the chat's history: %w", err)
		}
	}
	return f.Store.Delete(ctx, key)
}
