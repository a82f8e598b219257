package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	lib "modernc.org/sqlite/lib"

	"github.com/belay/belay/internal/bytelock"
	"github.com/belay/belay/internal/sqlitefile"
)

// SQLite needs to write in order to connect, so a store on a full or read-only
// disk may have no connections. It tries again whenever it is used.

// read calls f with the store's reader, or else with one that needs no writing.
func (s *Store) read(f func(*reader) error) error {
	s.mu.RLock()
	if s.reader != nil {
		defer s.mu.RUnlock()
		return f(s.reader)
	}
	s.mu.RUnlock()
	return s.exclusively(func() error {
		err := s.connect()
		if err == nil {
			return f(s.reader)
		}
		if !sqlitefile.IsFull(err) && !sqlitefile.IsReadOnly(err) {
			return err
		}
		db, openErr := sqlitefile.OpenReadOnly(s.file)
		if openErr != nil {
			return openErr
		}
		defer db.Close()
		empty, formatErr := checkFormat(db)
		if empty {
			return err
		}
		if formatErr != nil {
			return formatErr
		}
		return f(newReader(db))
	})
}

// write runs f in a transaction, as [writer.do] does.
func (s *Store) write(f func(*writer) error) error {
	return s.withWriter(func(w *writer) error {
		return w.do(func() error { return f(w) })
	})
}

func (s *Store) withWriter(f func(*writer) error) error {
	if s.readOnly != nil {
		return s.readOnly
	}
	s.mu.RLock()
	for s.writer == nil {
		s.mu.RUnlock()
		if err := s.exclusively(s.connect); err != nil {
			return err
		}
		s.mu.RLock()
	}
	defer s.mu.RUnlock()
	return f(s.writer)
}

// exclusively calls f while nothing else uses this Store, and no other one connects.
// SQLite's busy timeout does not cover two processes that both switch to WAL.
func (s *Store) exclusively(f func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fs.ErrClosed
	}
	if s.readOnly == nil {
		if err := s.locks.wait(openingByte); err != nil {
			return err
		}
		defer s.locks.Unlock(openingByte)
	}
	return f()
}

// connect makes both the writer and the reader, or neither.
func (s *Store) connect() error {
	if s.writer != nil {
		return nil
	}
	err := s.tryConnect()
	if sqlitefile.Code(err) != lib.SQLITE_NOTADB {
		return err
	}
	if err := sqlitefile.FinishRewrite(s.file); err != nil {
		return err
	}
	return s.tryConnect()
}

func (s *Store) tryConnect() (err error) {
	defer func() {
		if err != nil {
			_ = s.disconnect()
		}
	}()
	patience := fmt.Sprintf("busy_timeout(%d)", busyTimeoutMS)
	db, err := sqlitefile.Open(s.file, patience, "synchronous(FULL)", "foreign_keys(ON)", "secure_delete(ON)")
	if err != nil {
		return err
	}
	if s.writer, err = newWriter(db); err != nil {
		return err
	}
	empty, err := checkFormat(s.writer.conn)
	if empty {
		// An empty file needs no journal on disk for its switch to WAL.
		_, err = s.writer.conn.ExecContext(context.Background(), fmt.Sprintf(`PRAGMA journal_mode = MEMORY;
			PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; %s
			PRAGMA application_id = %d; PRAGMA user_version = %d; COMMIT`, schema, applicationID, formatVersion))
	}
	if err != nil {
		return err
	}
	if db, err = sqlitefile.Open(s.file, patience, "query_only(ON)"); err != nil {
		return err
	}
	// Connecting now spares the first turn the wait.
	s.reader = newReader(db)
	_, err = s.reader.statement(readQuery)
	return err
}

func (s *Store) disconnect() error {
	var errs []error
	if s.reader != nil {
		errs = append(errs, s.reader.db.Close())
	}
	if s.writer != nil {
		errs = append(errs, s.writer.close())
	}
	s.reader, s.writer = nil, nil
	s.version.Store(-1) // each connection counts versions for itself
	return errors.Join(errs...)
}

// rewritePollInterval is well within the time that [sqlitefile.Rewrite] waits.
const rewritePollInterval = time.Second

// disconnectForRewrite disconnects if another process wants to rewrite the store, so that
// sessions can be deleted from a full disk under a running server.
func (s *Store) disconnectForRewrite() {
	s.mu.RLock()
	asked := !s.closed && bytelock.IsHeld(s.locks.File, rewritingByte)
	if !s.closed {
		s.rewritePoll.Reset(rewritePollInterval)
	}
	s.mu.RUnlock()
	if asked {
		s.mu.Lock()
		defer s.mu.Unlock()
		_ = s.disconnect() // the other process reports a connection that stays
	}
}

// checkFormat refuses a database that is neither empty nor a store that it can read.
func checkFormat(db sqlitefile.Querier) (empty bool, _ error) {
	var application, version, tables int
	err := db.QueryRowContext(context.Background(), `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).Scan(&application, &version, &tables)
	switch {
	case err != nil:
		return false, err
	case application == applicationID && version > formatVersion:
		return false, fmt.Errorf("it has format %d, from a newer Belay, and this one reads up to format %d: upgrade Belay", version, formatVersion)
	case application == applicationID:
		return false, nil
	case tables > 0:
		return false, errors.New("it is another program's database: choose another path")
	}
	return true, nil
}
