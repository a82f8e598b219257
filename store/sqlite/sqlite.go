// Package sqlite keeps sessions in one SQLite file, which the processes of one
// machine can share. What it acknowledges has been synced to disk.
package sqlite

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	driver "modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"

	"github.com/belay/belay"
	"github.com/belay/belay/store/internal/claims"
	"github.com/belay/belay/store/internal/follow"
)

const (
	formatVersion = 1
	applicationID = 0x42454c59 // "BELY"
	busyTimeoutMS = 30_000
	readers       = 4
)

//go:embed schema.sql
var schema string

// A Store is a [belay.Store] in an SQLite file. Beside that it keeps SQLite's
// -wal and -shm files, and a -claims file whose locks the kernel drops when a
// process dies. They must be on a local file system.
type Store struct {
	path      string
	locks     lockFile
	claims    claims.Table
	writer    *writer
	reader    *reader
	followers follow.Set
	version   atomic.Int64 // of the data, at the last poll
}

var _ belay.Store = (*Store)(nil)

// Open opens the store at path, creating it and its folder, for their owner
// alone, if need be. It refuses a store of a newer format, and leaves it as it is.
func Open(path string) (*Store, error) {
	s := &Store{path: path}
	if err := s.open(); err != nil {
		_ = s.Close()
		return nil, s.explain(err)
	}
	return s, nil
}

func (s *Store) open() (err error) {
	if s.path == "" || s.path == ":memory:" {
		return errors.New("a file's path is needed: for a store in memory, use belay.NewMemoryStore")
	}
	path, err := filepath.Abs(s.path)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // every name of the file must lead to the same claims
	}
	if s.locks.File, err = os.OpenFile(path+"-claims", os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	s.claims.Locks, s.followers.Last, s.followers.Changed = s.locks, s.last, s.changed
	// SQLite's busy timeout does not cover two processes that both switch to WAL.
	if err := s.locks.lockOpening(); err != nil {
		return err
	}
	defer s.locks.Unlock(openingByte)
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		f.Close()
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}

	db, err := connect(path, "synchronous(FULL)", "foreign_keys(ON)", "secure_delete(ON)")
	if err != nil {
		return err
	}
	if s.writer, err = newWriter(db); err != nil {
		return err
	}
	if err := s.prepareFormat(); err != nil {
		return err
	}
	if db, err = connect(path, "query_only(ON)"); err != nil {
		return err
	}
	// Connecting now spares the first turn the wait.
	s.reader = newReader(db)
	_, err = s.reader.statement(readQuery)
	return err
}

func connect(path string, pragmas ...string) (*sql.DB, error) {
	query := url.Values{"_pragma": append(pragmas, fmt.Sprintf("busy_timeout(%d)", busyTimeoutMS))}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
	connector, err := driver.NewConnector(name.String())
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

func (s *Store) prepareFormat() error {
	ctx, conn := context.Background(), s.writer.conn
	var application, version, tables int
	err := conn.QueryRowContext(ctx, `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &tables)
	switch {
	case err != nil:
		return err
	case application == applicationID && version > formatVersion:
		return fmt.Errorf("it has format %d, from a newer Belay, and this one reads up to format %d: upgrade Belay", version, formatVersion)
	case application == applicationID:
		return nil
	case tables > 0:
		return errors.New("it is another program's database: choose another path")
	}
	// An empty file needs no journal on disk for its switch to WAL.
	_, err = conn.ExecContext(ctx, fmt.Sprintf(`PRAGMA journal_mode = MEMORY; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; %s
		PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT`, schema, applicationID, formatVersion))
	return err
}

// Close releases the store's claims and files.
func (s *Store) Close() error {
	var errs []error
	if s.reader != nil {
		errs = append(errs, s.reader.db.Close())
	}
	if s.writer != nil {
		errs = append(errs, s.writer.close())
	}
	if s.locks.File != nil {
		s.claims.Do(func() { _ = s.locks.Close() }) // nothing was written to it
	}
	return s.explain(errors.Join(errs...))
}

// explain names the store in an error, and the remedy where there is one.
func (s *Store) explain(err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	remedy := ""
	if e, ok := errors.AsType[*driver.Error](err); ok {
		switch e.Code() & 0xff {
		case lib.SQLITE_FULL, lib.SQLITE_IOERR:
			remedy = ": check that its disk has room; what was stored before is safe"
		case lib.SQLITE_BUSY:
			remedy = ": another process has kept it locked for too long"
		case lib.SQLITE_NOTADB, lib.SQLITE_CORRUPT:
			remedy = ": restore it from a copy, or move it away to start afresh"
		}
	}
	return fmt.Errorf("store %s: %w%s", s.path, err, remedy)
}

// isRefusal reports whether err is one that the store's contract defines, and not a
// failure of the database.
func isRefusal(err error) bool {
	return errors.Is(err, belay.ErrConflict) || errors.Is(err, belay.ErrFenced) ||
		errors.Is(err, belay.ErrNotFound) || errors.Is(err, belay.ErrBusy)
}
