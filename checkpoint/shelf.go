package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	lib "modernc.org/sqlite/lib"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
	"github.com/belay/belay/internal/sqlitefile"
)

// linger is how long a shelf that is not used keeps its database open and its workspace watched.
const linger = time.Minute

// A shelf is the folder of one tenant's workspace.
type shelf struct {
	dir string
	// turn is the lock within this process, and guards the rest.
	turn chan struct{}
	db   *database
	idle *time.Timer
}

func (s *shelf) path() string { return filepath.Join(s.dir, "changes.db") }

func (s *shelf) mark(key belay.SessionKey) string { return filepath.Join(s.dir, markName(key)) }

// locked calls f while nobody else uses the shelf, in any process.
func (s *shelf) locked(ctx context.Context, f func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return lock(ctx, filepath.Dir(s.dir), filepath.Base(s.dir), f)
}

// lock calls f while it holds the archive's lock for a name.
func lock(ctx context.Context, archive, name string, f func() error) error {
	if err := os.MkdirAll(archive, 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(archive, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.Sum256([]byte(name))
	if err := bytelock.Wait(ctx, file, int64(binary.BigEndian.Uint32(sum[:])>>1)); err != nil {
		return err
	}
	return f()
}

// use is transact under the lock.
func (s *shelf) use(ctx context.Context, f func(*database) error) error {
	return s.locked(ctx, func() error { return s.transact(f) })
}

// view is use for what must also work in an archive that is read-only or full. There it gets a copy.
func (s *shelf) view(ctx context.Context, f func(*database) error) error {
	called := false
	err := s.use(ctx, func(db *database) error { called = true; return f(db) })
	if called || !sqlitefile.IsReadOnly(err) && !sqlitefile.IsFull(err) {
		return err
	}
	dir, err := os.MkdirTemp("", "belay-changes-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, os.DirFS(s.dir)); err != nil {
		return err
	}
	db, err := openDatabase(filepath.Join(dir, filepath.Base(s.path())))
	if err != nil {
		return fmt.Errorf("%s: %w", s.path(), err)
	}
	defer db.close()
	db.shelf = s
	return db.transact(f)
}

// transact keeps all that f writes, or nothing. The caller holds the lock.
func (s *shelf) transact(f func(*database) error) error {
	if err := s.open(); err != nil {
		return fmt.Errorf("%s: %w", s.path(), err)
	}
	err := s.db.transact(f)
	if err != nil {
		s.close() // which gives back the room that it took, and forgets what the watchers have told it
	}
	return err
}

func (s *shelf) open() (err error) {
	if s.idle == nil {
		s.idle = time.AfterFunc(linger, func() { _ = s.rest() })
	}
	s.idle.Reset(linger)
	if s.isOpen() {
		return nil
	}
	s.close()
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	s.db, err = openDatabase(s.path())
	if sqlitefile.Code(err) == lib.SQLITE_NOTADB {
		if err := sqlitefile.FinishRewrite(s.path()); err != nil {
			return err
		}
		s.db, err = openDatabase(s.path())
	}
	if err == nil {
		s.db.shelf = s
	}
	return err
}

// isOpen is false once another process has removed the shelf.
func (s *shelf) isOpen() bool {
	info, err := os.Stat(s.path())
	return s.db != nil && err == nil && os.SameFile(info, s.db.file)
}

func (s *shelf) close() {
	if s.db != nil {
		s.db.close()
		s.db = nil
	}
}

// rest closes the shelf until its next use.
func (s *shelf) rest() error {
	s.turn <- struct{}{}
	opened := s.db != nil
	if s.idle != nil {
		s.idle.Stop()
	}
	<-s.turn
	if !opened {
		return nil
	}
	return s.locked(context.Background(), func() error {
		defer s.close()
		if !s.isOpen() || !s.db.hasGarbage {
			return nil
		}
		return s.db.transact((*database).sweep)
	})
}

// forget removes the whole shelf with its last session.
func (s *shelf) forget(ctx context.Context, key belay.SessionKey) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	other := func(e fs.DirEntry) bool { return strings.HasSuffix(e.Name(), markSuffix) && e.Name() != markName(key) }
	if !slices.ContainsFunc(entries, other) {
		s.close()
		return os.RemoveAll(s.dir)
	}
	forget := func(db *database) error { return cmp.Or(db.forgetTree(treeNumber(branchID(key))), db.forget(key.ID)) }
	switch err = s.transact(forget); {
	case err == nil:
		err = s.db.emptyLog()
	case sqlitefile.IsFull(err):
		// Unlike the store, checkpoints can be done without, so their copy may go to memory if no disk has room.
		err = sqlitefile.Rewrite(ctx, s.path(), sqlitefile.ScratchFolders(), func(pool *sql.DB) error {
			db, err := connect(pool)
			if err != nil {
				return err
			}
			return errors.Join(db.transact(forget), db.conn.Close())
		})
	}
	if err != nil {
		return err
	}
	return os.Remove(s.mark(key))
}
