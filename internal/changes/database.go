package changes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	lib "modernc.org/sqlite/lib"

	"github.com/belay/belay/internal/sqlitefile"
)

// formatVersion is raised by any change to schema or to the meaning of its
// values. Every earlier format must still open: testdata holds one of each.
const formatVersion = 1

const schema = `
CREATE TABLE content (sum TEXT PRIMARY KEY, data BLOB NOT NULL);
-- Span 0 is the tree as it was last seen. Any other is what an open span began with.
CREATE TABLE entry (
	span INTEGER, path BLOB, kind TEXT NOT NULL, perm INTEGER NOT NULL, sum TEXT NOT NULL, stamp TEXT NOT NULL,
	PRIMARY KEY (span, path)) WITHOUT ROWID;
CREATE TABLE span (
	id INTEGER PRIMARY KEY, session TEXT NOT NULL, call TEXT NOT NULL, workspace BLOB NOT NULL,
	began INTEGER NOT NULL, state TEXT NOT NULL, problem TEXT NOT NULL);
CREATE TABLE change (
	span INTEGER, path BLOB, old_kind TEXT NOT NULL, old_perm INTEGER NOT NULL, old_sum TEXT NOT NULL,
	new_kind TEXT NOT NULL, new_perm INTEGER NOT NULL, new_sum TEXT NOT NULL, doubtful INTEGER NOT NULL,
	PRIMARY KEY (span, path)) WITHOUT ROWID;
`

// A database is a shelf's, within one transaction.
type database struct {
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
}

// use is transact under the shelf's lock.
func (s shelf) use(ctx context.Context, f func(*database) error) error {
	return s.locked(ctx, func() error { return s.transact(ctx, f) })
}

// view is use for what also works in an archive that is read-only, and has no lock to take.
func (s shelf) view(ctx context.Context, f func(*database) error) error {
	called := false
	err := s.locked(ctx, func() error {
		called = true
		return s.transact(ctx, f)
	})
	if !called && sqlitefile.IsReadOnly(err) {
		return s.transact(ctx, f)
	}
	return err
}

// transact keeps all that f writes, or nothing. The caller holds the lock.
func (s shelf) transact(ctx context.Context, f func(*database) error) error {
	err := s.tryTransact(ctx, f)
	if sqlitefile.Code(err) != lib.SQLITE_NOTADB {
		return err
	}
	if err := sqlitefile.FinishRewrite(s.path()); err != nil {
		return fmt.Errorf("%s: %w", s.path(), err)
	}
	return s.tryTransact(ctx, f)
}

func (s shelf) path() string { return filepath.Join(string(s), "changes.db") }

func (s shelf) tryTransact(ctx context.Context, f func(*database) error) error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	// SQLite would make it readable by all.
	if file, err := os.OpenFile(s.path(), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	pragmas := []string{"secure_delete(ON)"}
	if info, err := os.Stat(s.path()); err == nil && info.Size() == 0 {
		pragmas = append(pragmas, "auto_vacuum(FULL)") // which is a write, and lasts
	}
	pool, err := sqlitefile.Open(s.path(), pragmas...)
	if err != nil {
		return err
	}
	defer pool.Close()
	return s.transactIn(ctx, pool, f)
}

func (s shelf) transactIn(ctx context.Context, pool *sql.DB, f func(*database) error) (err error) {
	db := &database{prepared: map[string]*sql.Stmt{}}
	if db.tx, err = pool.BeginTx(context.WithoutCancel(ctx), nil); err == nil {
		defer func() { _ = db.tx.Rollback() }()
		err = db.prepareFormat()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.path(), err)
	}
	if err := f(db); err != nil {
		return err
	}
	return db.tx.Commit()
}

func (db *database) prepareFormat() error {
	var version int
	err := db.tx.QueryRow(`PRAGMA user_version`).Scan(&version)
	switch {
	case err != nil:
		return fmt.Errorf("%w: delete its folder to start afresh", err)
	case version > formatVersion:
		return fmt.Errorf("it has format %d, from a newer Belay, and this one reads up to format %d: upgrade Belay", version, formatVersion)
	case version == 0:
		_, err = db.tx.Exec(fmt.Sprintf("%s PRAGMA user_version = %d", schema, formatVersion))
	}
	return err
}

func (db *database) exec(statement string, args ...any) (err error) {
	if db.prepared[statement] == nil {
		if db.prepared[statement], err = db.tx.Prepare(statement); err != nil {
			return err
		}
	}
	_, err = db.prepared[statement].Exec(args...)
	return err
}

// each scans every row of a query into fields, and then calls f.
func (db *database) each(query string, args, fields []any, f func()) error {
	rows, err := db.tx.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		f()
	}
	return rows.Err()
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (db *database) keep(data []byte) (sum string, err error) {
	sum = hash(data)
	return sum, db.exec(`INSERT OR IGNORE INTO content VALUES (?, coalesce(?, x''))`, sum, data)
}

// content is empty for what is neither a file nor a link.
func (db *database) content(v version) (data []byte, err error) {
	if !v.hasContent() {
		return nil, nil
	}
	err = db.tx.QueryRow(`SELECT data FROM content WHERE sum = ?`, v.sum).Scan(&data)
	if errors.Is(err, sql.ErrNoRows) || err == nil && hash(data) != v.sum {
		return nil, errors.New("its snapshot is damaged")
	}
	return data, err
}

// lastSeen is the span whose entries spare the next look from reading every file.
const lastSeen = 0

func (db *database) tree(span int64) (tree, error) {
	var path string
	var e entry
	t := tree{}
	return t, db.each(`SELECT path, kind, perm, sum, stamp FROM entry WHERE span = ?`, []any{span},
		[]any{&path, &e.kind, &e.perm, &e.sum, &e.stamp}, func() { t[path] = e })
}

// replaceLastSeen writes only what differs from old.
func (db *database) replaceLastSeen(old, now tree) (err error) {
	for path := range old {
		if _, stays := now[path]; !stays && err == nil {
			err = db.exec(`DELETE FROM entry WHERE span = 0 AND path = ?`, []byte(path))
		}
	}
	for path, e := range now {
		if was := old[path]; (was.version != e.version || was.stamp != e.stamp) && err == nil {
			err = db.exec(`REPLACE INTO entry VALUES (0, ?, ?, ?, ?, ?)`, []byte(path), e.kind, e.perm, e.sum, e.stamp)
		}
	}
	return err
}

// addSpan gives s its id. An open one begins with the tree that was last seen.
func (db *database) addSpan(session string, s *span) error {
	err := db.tx.QueryRow(`INSERT INTO span VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id`,
		session, s.call, []byte(s.workspace), s.began.UnixNano(), s.state, s.problem).Scan(&s.id)
	if err != nil || s.state != open {
		return err
	}
	return db.exec(`INSERT INTO entry SELECT ?, path, kind, perm, sum, '' FROM entry WHERE span = 0`, s.id)
}

func (db *database) closeSpan(s *span) error {
	s.state = closed
	for _, c := range s.changes {
		if err := db.exec(`INSERT INTO change VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`, s.id, []byte(c.path),
			c.old.kind, c.old.perm, c.old.sum, c.new.kind, c.new.perm, c.new.sum, c.doubtful); err != nil {
			return err
		}
	}
	return cmp.Or(db.updateSpan(s), db.exec(`DELETE FROM entry WHERE span = ?`, s.id), db.sweep())
}

func (db *database) updateSpan(s *span) error {
	return db.exec(`UPDATE span SET began = ?, state = ?, problem = ? WHERE id = ?`, s.began.UnixNano(), s.state, s.problem, s.id)
}

// spans returns those of a session, oldest first and without their changes.
func (db *database) spans(session string) (spans []*span, _ error) {
	var s span
	var began int64
	err := db.each(`SELECT id, call, workspace, began, state, problem FROM span WHERE session = ? ORDER BY id`, []any{session},
		[]any{&s.id, &s.call, &s.workspace, &began, &s.state, &s.problem},
		func() { s.began = time.Unix(0, began); spans = append(spans, new(s)) })
	return spans, err
}

func (db *database) loadChanges(s *span) error {
	var c change
	return db.each(`SELECT path, old_kind, old_perm, old_sum, new_kind, new_perm, new_sum, doubtful FROM change WHERE span = ?`, []any{s.id},
		[]any{&c.path, &c.old.kind, &c.old.perm, &c.old.sum, &c.new.kind, &c.new.perm, &c.new.sum, &c.doubtful},
		func() { s.changes = append(s.changes, c) })
}

func (db *database) forget(session string) error {
	return cmp.Or(
		// What the session wrote goes too. The next look reads those files again.
		db.exec(`DELETE FROM entry WHERE span = 0 AND sum IN (
			SELECT new_sum FROM change WHERE span IN (SELECT id FROM span WHERE session = ?))`, session),
		db.exec(`DELETE FROM entry WHERE span IN (SELECT id FROM span WHERE session = ?)`, session),
		db.exec(`DELETE FROM change WHERE span IN (SELECT id FROM span WHERE session = ?)`, session),
		db.exec(`DELETE FROM span WHERE session = ?`, session),
		db.sweep())
}

// sweep deletes the contents that nothing refers to.
func (db *database) sweep() error {
	return db.exec(`DELETE FROM content WHERE sum NOT IN (
		SELECT sum FROM entry UNION ALL SELECT old_sum FROM change UNION ALL SELECT new_sum FROM change)`)
}
