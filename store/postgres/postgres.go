// Package postgres keeps sessions in a schema of a PostgreSQL database, where
// the replicas of a service can share them. [Migrate] makes the tables, and [Open]
// returns the store.
package postgres

import (
	"context"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay"
	"github.com/belay/belay/store/internal/follow"
)

const formatVersion = 1

//go:embed schema.sql
var tables string

// A Store is a [belay.Store] in PostgreSQL. It borrows a connection of the pool
// for each operation, and takes one more out of it for all of its claims. That
// one needs a session of its own, so the pool cannot go through a proxy that pools
// by transaction. Each claim is one entry in the server's table of locks, whose
// size max_locks_per_transaction sets.
//
// While the server restarts, operations wait for it, for up to 30 seconds.
type Store struct {
	pool      *pgxpool.Pool
	schema    schema
	locks     *epochLocks
	outage    outage
	followers follow.Set
	polled    map[belay.SessionKey]int64 // only the poll uses it
}

var _ belay.Store = (*Store)(nil)

// A schema is its name, quoted.
type schema string

func newSchema(name string) (schema, error) {
	if name == "" || len(name) > 63 || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("postgres: a schema's name must have from 1 to 63 bytes, and %q does not", name)
	}
	return schema(pgx.Identifier{name}.Sanitize()), nil
}

func (s schema) in(query string) string { return strings.ReplaceAll(query, "{s}", string(s)) }

type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// version is 0 for a schema that has no store.
func (s schema) version(ctx context.Context, db querier) (version int, err error) {
	var exists bool
	if err = db.QueryRow(ctx, `SELECT to_regclass($1) IS NOT NULL`, s.in("{s}.format")).Scan(&exists); err == nil && exists {
		err = db.QueryRow(ctx, s.in(`SELECT version FROM {s}.format`)).Scan(&version)
	}
	if version > formatVersion {
		err = fmt.Errorf("it has format %d, from a newer Belay, and this one reads up to format %d: upgrade Belay", version, formatVersion)
	}
	return version, err
}

// Migrate creates the store in the named schema, and the schema too if it is
// missing, or brings the store to the present format. Replicas may call it at once.
func Migrate(ctx context.Context, pool *pgxpool.Pool, schemaName string) error {
	s, err := newSchema(schemaName)
	if err != nil {
		return err
	}
	return s.explain(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, serialise, s, "migrate"); err != nil {
			return err
		}
		if version, err := s.version(ctx, tx); err != nil || version == formatVersion {
			return err
		}
		// IF NOT EXISTS would need the right to create schemas even where this one exists.
		var exists bool
		err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schemaName).Scan(&exists)
		if err == nil && !exists {
			_, err = tx.Exec(ctx, s.in(`CREATE SCHEMA {s}`))
		}
		if err == nil {
			_, err = tx.Exec(ctx, s.in(tables))
		}
		return err
	}))
}

// serialise holds other transactions about the same schema and subject until this
// one ends. Locks of two numbers never clash with those of one, which claims use.
const serialise = `SELECT pg_advisory_xact_lock(hashtext('belay ' || $1), hashtext($2))`

// Open returns the store in the named schema. It changes no table: see [Migrate].
// The pool stays the caller's to close, after the store. Its transactions must be
// READ COMMITTED by default, as PostgreSQL's are.
func Open(ctx context.Context, pool *pgxpool.Pool, schemaName string) (*Store, error) {
	s, err := newSchema(schemaName)
	if err != nil {
		return nil, err
	}
	version, err := s.version(ctx, pool)
	if err == nil && version < formatVersion {
		err = errors.New("it is missing or out of date: run belay migrate, or call postgres.Migrate")
	} else if err == nil {
		err = checkIsolation(ctx, pool)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	store := &Store{pool: pool, schema: s, locks: newEpochLocks(pool, s)}
	store.followers.Last, store.followers.Changed = store.last, store.changed
	return store, nil
}

// checkIsolation refuses the levels at which writers of one session fail, rather
// than wait their turn.
func checkIsolation(ctx context.Context, db querier) error {
	var level string
	if err := db.QueryRow(ctx, `SHOW default_transaction_isolation`).Scan(&level); err != nil || strings.HasPrefix(level, "read ") {
		return err
	}
	return fmt.Errorf("transactions are %s by default: connect with default_transaction_isolation=read%%20committed in the URL", level)
}

// Close releases the store's claims, and their connection.
func (s *Store) Close() error {
	s.locks.close()
	return nil
}
