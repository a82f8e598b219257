package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"

	"github.com/belay/belay/internal/sqlitefile"
)

// formatVersion is raised by any change to schema or to the meaning of its
// values. Every earlier format must still open: testdata holds one of each.
const formatVersion = 2

const schema = `
CREATE TABLE IF NOT EXISTS content (sum TEXT PRIMARY KEY, data BLOB NOT NULL);
-- The trees as they were last seen. Tree 0 is the workspace's, and a branch has one of its own and one of its base.
CREATE TABLE entry (
	tree INTEGER, path BLOB, kind TEXT NOT NULL, perm INTEGER NOT NULL, sum TEXT NOT NULL, stamp TEXT NOT NULL, ignored INTEGER NOT NULL,
	PRIMARY KEY (tree, path)) WITHOUT ROWID;
CREATE TABLE span (
	id INTEGER PRIMARY KEY, session TEXT NOT NULL, turn TEXT NOT NULL, call TEXT NOT NULL, workspace BLOB NOT NULL, began INTEGER NOT NULL,
	state TEXT NOT NULL, reach TEXT NOT NULL, problem TEXT NOT NULL, refs BLOB NOT NULL, outside TEXT NOT NULL);
CREATE INDEX span_by_session ON span (session, turn);
CREATE INDEX open_span ON span (workspace) WHERE state = 'open';
CREATE TABLE change (
	id INTEGER PRIMARY KEY, span INTEGER NOT NULL, path BLOB NOT NULL, old_kind TEXT NOT NULL, old_perm INTEGER NOT NULL, old_sum TEXT NOT NULL,
	new_kind TEXT NOT NULL, new_perm INTEGER NOT NULL, new_sum TEXT NOT NULL, ignored INTEGER NOT NULL, doubtful INTEGER NOT NULL, arrived INTEGER NOT NULL);
CREATE INDEX change_by_span ON change (span);
-- The event seq of the session's log is the notice of an undo or a redo of the span.
CREATE TABLE flip (span INTEGER, seq INTEGER, PRIMARY KEY (span, seq)) WITHOUT ROWID;
`

// In format 1 a span was a whole run, and an open one had a copy of the tree that it began with.
// How that differs from the tree last seen becomes its changes, and the next look finds the rest.
const fromFormat1 = `
ALTER TABLE entry RENAME TO entry1; ALTER TABLE span RENAME TO span1; ALTER TABLE change RENAME TO change1;` + schema + `
INSERT INTO entry SELECT *, 0 FROM entry1 WHERE span = 0;
INSERT INTO span SELECT id, session, '', call, workspace, began, state, 'any', problem, x'', '' FROM span1;
INSERT INTO flip SELECT id, 0 FROM span1 WHERE state = 'undone';
INSERT INTO change SELECT NULL, * FROM (
	SELECT span, path, old_kind, old_perm, old_sum, new_kind, new_perm, new_sum, 0, doubtful, 0 FROM change1
	UNION ALL
	SELECT span1.id, paths.path, ifnull(old.kind, ''), ifnull(old.perm, 0), ifnull(old.sum, ''), ifnull(new.kind, ''), ifnull(new.perm, 0), ifnull(new.sum, ''), 0, 1, 0
	FROM span1 JOIN (SELECT DISTINCT path FROM entry1) paths
	LEFT JOIN entry1 old ON old.span = span1.id AND old.path = paths.path
	LEFT JOIN entry1 new ON new.span = 0 AND new.path = paths.path
	WHERE state = 'open' AND (old.kind, old.perm, old.sum) IS NOT (new.kind, new.perm, new.sum) AND old.kind IS NOT 'ignored' AND new.kind IS NOT 'ignored'
	ORDER BY 1, 2);
DROP TABLE entry1; DROP TABLE span1; DROP TABLE change1;
`

// A database is a shelf's. Its methods are for use within a transaction.
type database struct {
	shelf    *shelf
	path     string
	file     fs.FileInfo
	pool     *sql.DB
	conn     *sql.Conn
	prepared map[string]*sql.Stmt
	// watchers know where each place may differ from its entries.
	watchers map[string]*watcher
	// logged is set where commits go to a write-ahead log, and are not synced by themselves.
	logged bool
	// unsynced is set once the transaction has written what must outlast a power cut.
	unsynced bool
	// hasGarbage is set once there may be contents that nothing refers to.
	hasGarbage bool
}

func openDatabase(path string) (*database, error) {
	// SQLite would make it readable by all.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		file.Close()
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	// The log is cut back after a large transaction.
	pragmas := []string{"busy_timeout(5000)", "secure_delete(ON)", "journal_size_limit(8388608)", "synchronous(NORMAL)"}
	if info.Size() == 0 {
		pragmas = append(pragmas, "auto_vacuum(FULL)") // which is a write, and lasts
	}
	pool, err := sqlitefile.Open(path, pragmas...)
	if err != nil {
		return nil, err
	}
	db, err := connect(pool)
	if err != nil {
		pool.Close()
		return nil, err
	}
	_, err = os.Stat(path + "-wal") // which has been made by now
	db.path, db.file, db.logged = path, info, err == nil
	return db, nil
}

// connect brings the database to the present format.
func connect(pool *sql.DB) (*database, error) {
	conn, err := pool.Conn(context.Background())
	if err != nil {
		return nil, withRemedy(err)
	}
	db := &database{pool: pool, conn: conn, prepared: map[string]*sql.Stmt{}, watchers: map[string]*watcher{}}
	var version int
	switch err = conn.QueryRowContext(context.Background(), `PRAGMA user_version`).Scan(&version); {
	case err != nil:
		err = withRemedy(err)
	case version > formatVersion:
		err = fmt.Errorf("it has format %d, from a newer Belay, and this one reads up to format %d: upgrade Belay", version, formatVersion)
	case version < formatVersion:
		script := fmt.Sprintf("BEGIN; %s PRAGMA user_version = %d; COMMIT", map[int]string{0: schema, 1: fromFormat1}[version], formatVersion)
		_, err = conn.ExecContext(context.Background(), script)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return db, nil
}

func withRemedy(err error) error {
	switch {
	case sqlitefile.IsFull(err):
		return fmt.Errorf("%w: make room on its disk", err)
	case sqlitefile.IsDamaged(err):
		return fmt.Errorf("%w: delete its folder to start afresh", err)
	}
	return err
}

func (db *database) close() {
	for _, w := range db.watchers {
		w.close()
	}
	for _, statement := range db.prepared {
		statement.Close()
	}
	db.conn.Close()
	db.pool.Close()
}

func (db *database) transact(f func(*database) error) error {
	if err := db.execLazily(`BEGIN IMMEDIATE`); err != nil {
		return err
	}
	db.unsynced = false
	err := f(db)
	if err == nil {
		err = db.execLazily(`COMMIT`)
	}
	if err != nil {
		_ = db.execLazily(`ROLLBACK`) // which SQLite may have done
		_ = db.emptyLog()
		return err
	}
	switch {
	case !db.logged && db.path != "": // only now, or the first copy would be written twice
		var mode string
		_ = db.each(`PRAGMA journal_mode = WAL`, nil, []any{&mode}, func() {}) // it works without
		db.logged = mode == "wal"
	case db.logged && db.unsynced:
		return syncFile(db.path + "-wal")
	}
	return nil
}

// syncFile is safe for the log, on which SQLite holds no lock that closing it would drop.
func syncFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// emptyLog leaves nothing in the write-ahead log, which holds what was deleted or never committed.
func (db *database) emptyLog() error { return db.exec(`PRAGMA wal_checkpoint(TRUNCATE)`) }

func (db *database) statement(text string) (*sql.Stmt, error) {
	if db.prepared[text] == nil {
		statement, err := db.conn.PrepareContext(context.Background(), text)
		if err != nil {
			return nil, err
		}
		db.prepared[text] = statement
	}
	return db.prepared[text], nil
}

func (db *database) exec(text string, args ...any) error {
	db.unsynced = true
	return db.execLazily(text, args...)
}

// execLazily is for a write that a power cut may take. A span that is lost so is known to be
// missing, and one that stays open puts more in doubt.
func (db *database) execLazily(text string, args ...any) error {
	statement, err := db.statement(text)
	if err == nil {
		_, err = statement.Exec(args...)
	}
	return err
}

// each scans every row of a query into fields, and then calls f.
func (db *database) each(text string, args, fields []any, f func()) error {
	statement, err := db.statement(text)
	if err != nil {
		return err
	}
	rows, err := statement.Query(args...)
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

// keep stores the content of a file or a link, and returns the version with its sum.
func (db *database) keep(v version, data []byte) (version, error) {
	if !v.hasContent() {
		return v, nil
	}
	v.sum = hash(data)
	return v, db.exec(`INSERT OR IGNORE INTO content VALUES (?, coalesce(?, x''))`, v.sum, data)
}

// content is empty for what is neither a file nor a link.
func (db *database) content(v version) (data []byte, err error) {
	if !v.hasContent() {
		return nil, nil
	}
	err = db.each(`SELECT data FROM content WHERE sum = ?`, []any{v.sum}, []any{&data}, func() {})
	if err == nil && hash(data) != v.sum {
		return nil, errors.New("its checkpoint is damaged")
	}
	return data, err
}

// forgottenTree lists the workspace's files whose copies have been deleted, of which no watcher hears.
const forgottenTree int64 = math.MinInt64

func (db *database) takeForgotten(p *place) (paths []string, _ error) {
	if p.tree != 0 {
		return nil, nil
	}
	var name string
	err := db.each(`SELECT path FROM entry WHERE tree = ?`, []any{forgottenTree}, []any{&name}, func() { paths = append(paths, name) })
	if err != nil || paths == nil {
		return nil, err
	}
	return paths, db.exec(`DELETE FROM entry WHERE tree = ?`, forgottenTree)
}

func (db *database) forget(session string) error {
	const spans = `(SELECT id FROM span WHERE session = ?)`
	return cmp.Or(
		// What the session wrote goes too, unless another's call may be changing it. The next look reads those files again.
		db.exec(`UPDATE entry SET kind = 'unkept', sum = ltrim(stamp, '~'), stamp = '' WHERE tree = 0 AND kind IN ('file', 'link') AND sum IN (
			SELECT new_sum FROM change WHERE span IN `+spans+`) AND NOT EXISTS (SELECT 1 FROM span WHERE state = 'open' AND session != ?)`, session, session),
		db.exec(`REPLACE INTO entry SELECT ?, path, '', 0, '', '', 0 FROM entry WHERE tree = 0 AND kind = 'unkept' AND stamp = ''`, forgottenTree),
		db.exec(`DELETE FROM change WHERE span IN `+spans, session),
		db.exec(`DELETE FROM flip WHERE span IN `+spans, session),
		db.exec(`DELETE FROM span WHERE session = ?`, session),
		db.sweep())
}

// sweep deletes the contents that nothing refers to.
func (db *database) sweep() error {
	db.hasGarbage = false
	return db.exec(`DELETE FROM content WHERE sum NOT IN (
		SELECT sum FROM entry UNION ALL SELECT old_sum FROM change UNION ALL SELECT new_sum FROM change)`)
}
