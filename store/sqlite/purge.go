package sqlite

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/sqlitefile"
)

// This file deletes on a full disk. A deletion in one transaction needs as much room
// as it frees, so here it takes many, each small enough for the room that the store
// has kept in reserve. All are SQLite's own, and a power loss can fall between any two.

// reserveSize has room for the -shm file and some 50 pages of the WAL.
const reserveSize = 256 << 10

// keepReserve takes what it can get of the reserve, which is the content of the
// claims file. The bytes are random, since a file system may compress others.
func (s *Store) keepReserve() {
	info, err := s.locks.Stat()
	if err != nil || info.Size() >= reserveSize {
		return
	}
	filler := make([]byte, reserveSize-info.Size())
	rand.Read(filler)
	_, _ = s.locks.WriteAt(filler, info.Size())
}

// A tombstone is a session that is deleted, but for its rows. It is in no list, and
// no key names it, as a tenant's name has no line break.
const tombstones = `(SELECT id FROM sessions WHERE tenant = char(10))`

// bury makes tombstones of a session and of the abandoned ones.
func (s *Store) bury(key belay.SessionKey) error {
	var abandoned []belay.SessionKey
	err := s.read(func(r *reader) (err error) {
		abandoned, err = s.abandoned(r)
		return err
	})
	if err != nil {
		return err
	}
	return s.withWriter(func(w *writer) error {
		for _, k := range slices.Insert(abandoned, 0, key) {
			if err := w.emptyWAL(); err != nil {
				return err
			}
			err := w.do(func() error {
				return w.exec(`UPDATE sessions SET tenant = char(10), name = id, created = NULL
					WHERE tenant = ? AND name = ? AND (? OR created IS NULL)`, k.Tenant, k.ID, k == key)
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// purgeSteps each change at most %d rows. A blob loses its hash before its chunks,
// so that no upload takes what is left of it for its twin.
var purgeSteps = []string{
	`DELETE FROM events WHERE id IN (SELECT e.id FROM sessions s JOIN events e ON ` + ofSession + ` WHERE s.id IN ` + tombstones + ` LIMIT %d)`,
	`UPDATE blobs SET sha256 = NULL WHERE id IN (SELECT b.id FROM blob_refs r JOIN blobs b ON b.id = r.blob
		WHERE r.session IN ` + tombstones + ` AND b.sha256 IS NOT NULL
		AND NOT EXISTS (SELECT 1 FROM blob_refs WHERE blob = b.id AND session NOT IN ` + tombstones + `) LIMIT %d)`,
	`DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks WHERE blob IN (` + buriedBlobs + `) LIMIT %d)`,
	`DELETE FROM blobs WHERE id IN (` + buriedBlobs + ` LIMIT %d)`,
	`DELETE FROM blob_refs WHERE (session, blob) IN (SELECT session, blob FROM blob_refs WHERE session IN ` + tombstones + ` LIMIT %d)`,
	`DELETE FROM sessions WHERE id IN (SELECT id FROM ` + tombstones + ` LIMIT %d)`,
}

const buriedBlobs = `SELECT b.id FROM blob_refs r JOIN blobs b ON b.id = r.blob WHERE r.session IN ` + tombstones + ` AND b.sha256 IS NULL`

// incrementalVacuum is the value of auto_vacuum while a purge is unfinished.
const incrementalVacuum = 2

// purge removes the tombstones, those that a crash has left too.
func (w *writer) purge() (err error) {
	var buried bool
	var autoVacuum int
	err = w.do(func() error {
		return w.row(`SELECT EXISTS `+tombstones+`, auto_vacuum FROM pragma_auto_vacuum`).scan(&buried, &autoVacuum)
	})
	if err != nil || !buried && autoVacuum != incrementalVacuum {
		return err
	}
	// Zeroing or moving the pages of one large value could outgrow the room. The vacuum
	// does away with their content later, a few pages at a time.
	if _, err := w.alone("PRAGMA secure_delete = FAST"); err != nil {
		return err
	}
	defer func() {
		_, resetErr := w.alone("PRAGMA secure_delete = ON")
		err = errors.Join(err, resetErr)
	}()
	if autoVacuum != 0 {
		if _, err := w.alone("PRAGMA auto_vacuum = INCREMENTAL"); err != nil {
			return err
		}
	}
	for _, step := range purgeSteps {
		err := w.repeat(func(size int) (bool, error) {
			result, err := w.alone(fmt.Sprintf(step, size))
			if err != nil {
				return false, err
			}
			changed, err := result.RowsAffected()
			return changed > 0, err
		})
		if err != nil {
			return err
		}
	}
	if autoVacuum == 0 {
		return nil
	}
	if err := w.repeat(w.vacuum); err != nil {
		return err
	}
	_, err = w.alone("PRAGMA auto_vacuum = FULL")
	return err
}

// vacuum cuts some free pages off the file.
func (w *writer) vacuum(pages int) (more bool, _ error) {
	err := w.do(func() error {
		if _, err := w.conn.ExecContext(context.Background(), fmt.Sprintf("PRAGMA incremental_vacuum(%d)", pages)); err != nil {
			return err
		}
		return w.row(`SELECT freelist_count > 0 FROM pragma_freelist_count`).scan(&more)
	})
	return more, err
}

// repeat calls step until there is no more to do, with as large a size as there is room for.
func (w *writer) repeat(step func(size int) (more bool, err error)) error {
	for size := 16; ; {
		if err := w.emptyWAL(); err != nil {
			return err
		}
		more, err := step(size)
		switch {
		case sqlitefile.IsFull(err) && size > 1:
			size = max(size/4, 1)
		case err != nil || !more:
			return err
		default:
			size += size/4 + 1
		}
	}
}

// alone runs a statement outside any other's transaction.
func (w *writer) alone(statement string) (sql.Result, error) {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	return w.conn.ExecContext(context.Background(), statement)
}
