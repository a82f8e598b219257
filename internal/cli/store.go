package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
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

// withSessions calls f with an agent that has the store and no model.
func withSessions(f func(*belay.Agent) error) error {
	home, err := config.FindHome()
	if err == nil {
		err = home.Make()
	}
	if err != nil {
		return err
	}
	store, err := openStore(context.Background(), home)
	if err != nil {
		return err
	}
	defer store.Close()
	agent, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	return sessionError(f(agent))
}

const storeUsage = "a PostgreSQL `URL` to keep sessions in (default: BELAY_STORE, else SQLite)"

func migrateCommand() *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Make or update Belay's tables in PostgreSQL",
		Long: `Make or update Belay's tables in PostgreSQL, which no other command changes.
They go in the schema "belay", or the first that the URL's search_path names.`,
		Example: "  belay migrate --store postgres://belay@localhost/agents",
		Args:    arguments(0, 0),
	}
	cmd.Flags().StringVar(&url, "store", "", "the PostgreSQL `URL` (default: BELAY_STORE)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if url = cmp.Or(url, os.Getenv("BELAY_STORE")); url == "" {
			return errors.New("name the database with --store or BELAY_STORE. SQLite needs no migrating")
		}
		pool, schema, err := openPool(cmd.Context(), url)
		if err != nil {
			return err
		}
		defer pool.Close()
		if err := postgres.Migrate(cmd.Context(), pool, schema); err != nil {
			return &exitError{exitFailed, err}
		}
		term.New(os.Stderr).Line(term.Plain, "The schema %s is up to date.", schema)
		return nil
	}
	return cmd
}
