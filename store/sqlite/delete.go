package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/sqlitefile"
)

// Delete implements [belay.Store], and gives the space back to the file system.
// It works on a full disk too.
func (s *Store) Delete(ctx context.Context, key belay.SessionKey) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer s.followers.Wake(key)
	var holdsData bool
	err := s.read(func(r *reader) error {
		return r.row(`SELECT created IS NOT NULL OR EXISTS (SELECT 1 FROM blob_refs WHERE session = s.id)
			FROM sessions s WHERE tenant = ? AND name = ?`, key.Tenant, key.ID).scan(&holdsData)
	})
	if errors.Is(err, belay.ErrNotFound) {
		return nil
	} else if err != nil {
		return s.explain(err)
	}

	remove := func(w *writer) error { return deleteRows(w, key) }
	err = s.write(remove)
	if !holdsData {
		return s.explain(err)
	}
	defer s.keepReserve()
	wasFull := sqlitefile.IsFull(err)
	if wasFull && s.locks.Truncate(0) == nil {
		err = s.bury(key)
	}
	if sqlitefile.IsFull(err) {
		return s.explain(s.rewrite(ctx, remove))
	} else if err != nil {
		return s.explain(err)
	}

	err = s.withWriter(func(w *writer) error { return s.shrink(w, wasFull) })
	if sqlitefile.IsFull(err) {
		err = s.rewrite(ctx, remove)
	}
	if err != nil {
		slog.Warn("belay: the session is deleted, but the store keeps its size", "reason", s.explain(err))
	}
	return nil
}

func deleteRows(w *writer, key belay.SessionKey) error {
	h, err := scanHead(w.row(headQuery, key.Tenant, key.ID))
	if errors.Is(err, belay.ErrNotFound) {
		return nil
	}
	for _, query := range []string{
		`DELETE FROM blobs WHERE id IN (SELECT blob FROM blob_refs WHERE session = ?1)
			AND NOT EXISTS (SELECT 1 FROM blob_refs WHERE blob = blobs.id AND session <> ?1)`,
		`DELETE FROM events WHERE id BETWEEN ?1 << 32 AND (?1 << 32) + 0xffffffff`,
		`DELETE FROM sessions WHERE id = ?1`,
	} {
		if err == nil {
			err = w.exec(query, h.id)
		}
	}
	return err
}

// shrink cuts the free pages off the files.
func (s *Store) shrink(w *writer, urgent bool) error {
	if err := w.purge(); err != nil {
		return err
	}
	return errors.Join(w.emptyWAL(), s.enableAutoVacuum(w, urgent), w.emptyWAL())
}

// enableAutoVacuum converts a store that was made without it, by copying every page.
func (s *Store) enableAutoVacuum(w *writer, urgent bool) error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	var enabled bool
	var used int64
	err := w.row(`SELECT auto_vacuum > 0, page_count - freelist_count
		FROM pragma_auto_vacuum, pragma_page_count, pragma_freelist_count`).scan(&enabled, &used)
	// A try that fails has filled the disk for a moment, so it is not soon repeated.
	if err != nil || enabled || !urgent && s.vacuumFailedAt > 0 && used > s.vacuumFailedAt/2 {
		return err
	}
	if _, err = w.conn.ExecContext(context.Background(), "PRAGMA auto_vacuum = FULL; VACUUM"); err != nil {
		s.vacuumFailedAt = used
	}
	return err
}

// emptyWAL moves the WAL into the database. Other writers wait meanwhile, so it
// soon gives up on a slow reader, and leaves the rest to the next checkpoint.
func (w *writer) emptyWAL() error {
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	ctx := context.Background()
	_, err := w.conn.ExecContext(ctx, "PRAGMA busy_timeout = 100; PRAGMA wal_checkpoint(TRUNCATE)")
	_, resetErr := w.conn.ExecContext(ctx, fmt.Sprint("PRAGMA busy_timeout = ", busyTimeoutMS))
	return errors.Join(err, resetErr)
}

// rewrite deletes through a copy on another disk, for which other processes wait. It is for
// a full store that has no reserve, or cannot shrink in place for lack of auto_vacuum.
func (s *Store) rewrite(ctx context.Context, remove func(*writer) error) error {
	return s.exclusively(func() error {
		if err := s.locks.wait(rewritingByte); err != nil {
			return err
		}
		defer s.locks.Unlock(rewritingByte)
		if err := s.disconnect(); err != nil {
			return err
		}
		return sqlitefile.Rewrite(ctx, s.file, sqlitefile.LastingFolders(s.file), func(db *sql.DB) error {
			abandoned, err := s.abandoned(newReader(db))
			if err != nil {
				return err
			}
			w, err := newWriter(db)
			if err != nil {
				return err
			}
			err = w.do(func() error {
				for _, key := range abandoned {
					if err := deleteRows(w, key); err != nil {
						return err
					}
				}
				return remove(w)
			})
			return errors.Join(err, w.close())
		})
	})
}

// abandoned returns the sessions whose first append never came, as when an
// attachment filled the disk. They can hold blobs, and no list shows them.
func (s *Store) abandoned(r *reader) (keys []belay.SessionKey, _ error) {
	err := r.each(`SELECT tenant, name FROM sessions WHERE created IS NULL`, nil, func(rows *sql.Rows) (bool, error) {
		var key belay.SessionKey
		err := rows.Scan(&key.Tenant, &key.ID)
		if !s.isClaimed(key) {
			keys = append(keys, key)
		}
		return true, err
	})
	return keys, err
}
