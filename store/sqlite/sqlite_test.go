package sqlite

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/belay/belay"
	"github.com/belay/belay/store/internal/chunked"
	"github.com/belay/belay/store/storetest"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(roleVariable); role != "" {
		playRole(role, os.Args[1])
		return
	}
	goleak.VerifyTestMain(m)
}

func mustOpen(t testing.TB, path string) *Store {
	t.Helper()
	s, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) (belay.Store, belay.Store) {
		path := filepath.Join(t.TempDir(), "a folder?#%41", "belay.db")
		return mustOpen(t, path), mustOpen(t, path)
	})
}

func TestFilesAreTheOwnersAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	mustOpen(t, filepath.Join(dir, "belay.db"))
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(files) != 4 {
		t.Errorf("got the files %q, want the database, -wal, -shm and -claims", files)
	}
	for _, name := range append(files, dir) {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}
}

func TestWhatIsNotOursIsRefusedAndLeftAlone(t *testing.T) {
	execute := func(path, statement string) {
		db, err := sql.Open("sqlite", path)
		if err == nil {
			_, err = db.Exec(statement)
		}
		if err != nil || db.Close() != nil {
			t.Fatal(err)
		}
	}
	for want, prepare := range map[string]func(path string){
		"format 2, from a newer Belay": func(path string) {
			_ = mustOpen(t, path).Close()
			execute(path, "PRAGMA user_version = 2")
		},
		"another program's database": func(path string) { execute(path, "CREATE TABLE accounts (id)") },
		"move it away":               func(path string) { _ = os.WriteFile(path, bytes.Repeat([]byte("not a database\n"), 100), 0o600) },
	} {
		path := filepath.Join(t.TempDir(), "belay.db")
		prepare(path)
		before, _ := os.ReadFile(path)
		if _, err := Open(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want an error that names the file and says %q", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s: the file was changed", want)
		}
	}
}

func TestDeleteLeavesNoRow(t *testing.T) {
	ctx, s := t.Context(), mustOpen(t, filepath.Join(t.TempDir(), "belay.db"))
	count := func(table string) (n int) {
		if err := s.reader.row("SELECT count(*) FROM " + table).scan(&n); err != nil {
			t.Fatal(err)
		}
		return n
	}
	keys := []belay.SessionKey{{ID: "a"}, {ID: "b"}}
	for _, key := range keys {
		if err := appendOne(ctx, s, key, 10); err != nil {
			t.Fatal(err)
		}
		if _, err := s.PutBlob(ctx, key, bytes.NewReader(make([]byte, 2*chunked.Size+1))); err != nil {
			t.Fatal(err)
		}
	}
	if blobs, chunks := count("blobs"), count("chunks"); blobs != 1 || chunks != 3 {
		t.Errorf("the same bytes twice made %d blobs of %d chunks, want 1 of 3", blobs, chunks)
	}
	for _, key := range keys {
		if err := s.Delete(ctx, key); err != nil {
			t.Fatal(err)
		}
	}
	for _, table := range []string{"sessions", "events", "blobs", "chunks", "blob_refs"} {
		if n := count(table); n != 0 {
			t.Errorf("%s still has %d rows", table, n)
		}
	}
}

func TestDeleteGivesTheSpaceBack(t *testing.T) {
	for _, autoVacuum := range []bool{true, false} {
		ctx, path := t.Context(), filepath.Join(t.TempDir(), "belay.db")
		if !autoVacuum {
			createWithoutAutoVacuum(t, path)
		}
		s, other := mustOpen(t, path), mustOpen(t, path)
		check(t, errors.Join(addSession(ctx, s, "large", 1<<20), addSession(ctx, s, "small", 10)))
		check(t, s.Delete(ctx, belay.SessionKey{ID: "large"}))
		if size := fileSize(t, path) + fileSize(t, path+"-wal"); size > 100<<10 || countRecords(t, other, "small") != 1 {
			t.Errorf("auto-vacuum %v: the small session is lost, or takes %d bytes", autoVacuum, size)
		}
		check(t, other.Check(ctx))
	}
}

// createWithoutAutoVacuum makes a store as the first release did.
func createWithoutAutoVacuum(t *testing.T, path string) {
	db, err := sql.Open("sqlite", path)
	check(t, err)
	_, err = db.Exec(fmt.Sprintf("PRAGMA journal_mode = WAL; %s PRAGMA application_id = %d; PRAGMA user_version = 1", schema, applicationID))
	check(t, errors.Join(err, db.Close()))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fileSize(t *testing.T, path string) int64 {
	info, err := os.Stat(path)
	check(t, err)
	return info.Size()
}

func countRecords(t *testing.T, s *Store, id string) (n int) {
	for _, err := range s.Read(t.Context(), belay.SessionKey{ID: id}, 0) {
		if err != nil {
			t.Error(err)
		}
		n++
	}
	return n
}

// addSession stores a record and a blob, each of about size bytes.
func addSession(ctx context.Context, s *Store, id string, size int) error {
	key := belay.SessionKey{ID: id}
	if err := appendOne(ctx, s, key, size); err != nil {
		return err
	}
	_, err := s.PutBlob(ctx, key, strings.NewReader(id+strings.Repeat("b", size)))
	return err
}

// appendOne claims a session and adds a record of about size bytes.
func appendOne(ctx context.Context, s *Store, key belay.SessionKey, size int) error {
	claim, err := s.Claim(ctx, key, false)
	if err != nil {
		return err
	}
	defer claim.Release()
	data := []byte(`{"text":"` + strings.Repeat("x", size) + `"}`)
	_, err = s.Append(ctx, key, belay.Batch{Epoch: claim.Epoch, Records: []belay.Record{{Type: "test.event", Data: data}}})
	return err
}

func BenchmarkAppend(b *testing.B) {
	ctx, s, key := b.Context(), mustOpen(b, filepath.Join(b.TempDir(), "belay.db")), belay.SessionKey{ID: "s"}
	if err := appendOne(ctx, s, key, 1); err != nil {
		b.Fatal(err)
	}
	batch := belay.Batch{Records: []belay.Record{{Type: "test.event", Data: []byte(`{"text":"` + strings.Repeat("x", 700) + `"}`)}}}
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.Append(ctx, key, batch); err != nil {
			b.Fatal(err)
		}
	}
}
