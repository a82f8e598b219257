// Package sqlite keeps sessions in one SQLite file, which the processes of one
// machine can share. What it acknowledges has been synced to disk.
package sqlite

import (
	_ "embed" // for the schema
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	lib "modernc.org/sqlite/lib"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/sqlitefile"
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
	path      string // as it was given
	file      string // absolute, and free of links
	readOnly  error  // why the claims cannot be written, if so
	locks     lockFile
	claims    claims.Table
	followers follow.Set
	version   atomic.Int64 // of the data, at the last poll
	// vacuumFailedAt is the number of pages in use then. The writer's turn guards it.
	vacuumFailedAt int64

	mu          sync.RWMutex // locked to connect or disconnect, and read-locked to use a connection
	writer      *writer
	reader      *reader
	closed      bool
	rewritePoll *time.Timer
}

var _ belay.Store = (*Store)(nil)

// Open opens the store at path, creating it and its folder, for their owner
// alone, if need be. It refuses a store of a newer format, and leaves it as it is.
// A store on a full or read-only disk opens, and can be read.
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
	s.file = path
	s.locks.File, err = os.OpenFile(path+"-claims", os.O_RDWR|os.O_CREATE, 0o600)
	if sqlitefile.IsReadOnly(err) {
		s.readOnly = err
		s.locks.File, _ = os.Open(path + "-claims") // without it, nothing is claimed
	} else if err != nil {
		return err
	}
	s.claims.Locks, s.followers.Last, s.followers.Changed = s.locks, s.last, s.changed
	err = s.exclusively(func() error {
		if s.readOnly == nil {
			s.rewritePoll = time.AfterFunc(rewritePollInterval, s.disconnectForRewrite)
		}
		// Under the lock: closing a descriptor drops the locks of this process's connections.
		f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return f.Close()
	})
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := s.read(func(*reader) error { return nil }); err != nil {
		return err
	}
	if s.readOnly == nil {
		s.keepReserve()
	}
	return nil
}

// Close releases the store's claims and files.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.rewritePoll != nil {
		s.rewritePoll.Stop()
	}
	err := s.disconnect()
	if s.locks.File != nil {
		s.claims.Do(func() { _ = s.locks.Close() }) // nothing in it is ever read
	}
	return s.explain(err)
}

// explain names the store in an error, and the remedy where there is one.
func (s *Store) explain(err error) error {
	if err == nil || isRefusal(err) {
		return err
	}
	remedy := ""
	switch code := sqlitefile.Code(err); {
	case sqlitefile.IsDamaged(err):
		remedy = ": restore it from a copy, or export the sessions that can still be read and move it away to start afresh"
	case sqlitefile.IsReadOnly(err):
		remedy = ": it cannot be written here: check its permissions, or copy its folder to a writable disk"
	case code == lib.SQLITE_FULL, code == lib.SQLITE_IOERR:
		remedy = ": check that its disk has room, or delete sessions; what was stored before is safe"
	case code == lib.SQLITE_BUSY:
		remedy = ": another process has kept it locked for too long"
	}
	return fmt.Errorf("store %s: %w%s", s.path, err, remedy)
}

// isRefusal reports whether err is one that the store's contract defines, and not a
// failure of the database.
func isRefusal(err error) bool {
	return errors.Is(err, belay.ErrConflict) || errors.Is(err, belay.ErrFenced) ||
		errors.Is(err, belay.ErrNotFound) || errors.Is(err, belay.ErrBusy)
}
