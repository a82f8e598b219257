package sqlitefile

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// marked returns a database of 50 rows whose rewrite to 20 has stopped after the mark.
func marked(t *testing.T) (path, draft string) {
	path = filepath.Join(t.TempDir(), "test.db")
	db, err := Open(path, "journal_mode(WAL)")
	check(t, err)
	_, err = db.Exec(`CREATE TABLE t AS WITH RECURSIVE c(n) AS (SELECT 1 UNION SELECT n + 1 FROM c WHERE n < 50) SELECT n, randomblob(3000) FROM c`)
	check(t, errors.Join(err, db.Close()))
	draft, err = makeDraft(t.Context(), path, t.TempDir(), func(db *sql.DB) error {
		_, err := db.Exec("DELETE FROM t WHERE n <= 30")
		return err
	})
	check(t, err)
	check(t, mark(path, draft))
	return path, draft
}

func TestARewriteIsFinishedFromAnyPoint(t *testing.T) {
	path, draft := marked(t)
	old, err := os.ReadFile(path)
	check(t, err)
	edited, err := os.ReadFile(draft)
	check(t, err)
	for written := markSize; written <= len(edited); written += markSize {
		check(t, os.WriteFile(path, slices.Concat(old[:markSize], edited[markSize:written], old[written:]), 0o600))
		check(t, os.WriteFile(draft, edited, 0o600))
		db, err := Open(path)
		check(t, err)
		if err := Check(t.Context(), db); !IsDamaged(err) {
			t.Fatalf("reading a half replaced database: %v", err)
		}
		check(t, errors.Join(db.Close(), FinishRewrite(path)))

		db, err = Open(path)
		check(t, err)
		var rows int
		var mode string
		err = db.QueryRow("SELECT count(*), journal_mode FROM t, pragma_journal_mode").Scan(&rows, &mode)
		check(t, errors.Join(err, Check(t.Context(), db), db.Close()))
		if rows != 20 || mode != "wal" || size(draft) > 0 {
			t.Fatalf("after %d bytes: %d rows, journal mode %s, and a draft of %d bytes", written, rows, mode, size(draft))
		}
	}
}

func TestADraftThatHasChangedIsNotUsed(t *testing.T) {
	path, draft := marked(t)
	before := size(path)
	check(t, os.WriteFile(draft, []byte("something else"), 0o600))
	if err := FinishRewrite(path); err == nil || !strings.Contains(err.Error(), draft) || size(path) != before || size(draft) == 0 {
		t.Errorf("got %v, and files of %d and %d bytes", err, size(path), size(draft))
	}
}

func FuzzParseMark(f *testing.F) {
	f.Add(markPrefix + "sum\x00/a/draft\x00rest")
	f.Add(markPrefix + "sum\x00/a/dra")
	f.Add("SQLite format 3\x00")
	f.Fuzz(func(t *testing.T, head string) {
		sum, draft, ok := parseMark([]byte(head))
		if ok != strings.HasPrefix(head, markPrefix+sum+"\x00"+draft+"\x00") {
			t.Errorf("got %q, %q, %v", sum, draft, ok)
		}
	})
}
