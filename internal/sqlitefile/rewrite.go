package sqlitefile

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	lib "modernc.org/sqlite/lib"
)

// Rewrite deletes from a database on a full disk, where SQLite cannot: its journal
// needs room before any is freed. edit works on a copy in the first of the folders
// that has room, which is then written over the original and is meanwhile the only whole one.
//
// A process that dies meanwhile leaves the original whole, or a mark in it from
// which [FinishRewrite] goes on. Rewrite waits five seconds for connections in
// WAL mode to close, and the caller must keep new ones out until it returns.
func Rewrite(ctx context.Context, path string, folders []string, edit func(*sql.DB) error) error {
	for _, folder := range folders {
		draft, err := makeDraft(ctx, path, folder, edit)
		if err == nil {
			return replace(path, draft)
		}
		if Code(err) == lib.SQLITE_BUSY {
			return errors.New("its disk is full, and another process has it open: stop that process or make some room, and try again")
		}
		if _, isFileError := errors.AsType[*fs.PathError](err); !isFileError && !IsFull(err) {
			return err
		}
	}
	return errors.New("its disk is full, and there is no safe place for a working copy: " +
		"free a megabyte there, or set TMPDIR to a folder on another disk that outlasts a restart")
}

// makeDraft returns an edited copy in folder, which fits where the original is.
func makeDraft(ctx context.Context, path, folder string, edit func(*sql.DB) error) (string, error) {
	draft, journalMode, err := copyTo(ctx, path, folder, true)
	if err != nil {
		return "", err
	}
	err = withDraft(draft, edit)
	room := size(path) + size(path+"-wal")
	if err == nil && size(draft) > room {
		// Auto-vacuum keeps a map of the pages, which can outweigh a small deletion.
		larger := draft
		draft, _, err = copyTo(ctx, larger, folder, false)
		_ = os.Remove(larger)
	}
	if err == nil && size(draft) > room {
		err = errors.New("its disk is full, and this frees too little: delete something larger first")
	}
	if err == nil {
		err = withDraft(draft, func(db *sql.DB) error {
			_, err := db.Exec("PRAGMA journal_mode = " + journalMode)
			return err
		})
	}
	if err != nil {
		_ = os.Remove(draft)
		return "", err
	}
	return draft, nil
}

func withDraft(draft string, f func(*sql.DB) error) error {
	db, err := Open(draft, "journal_mode(OFF)", "foreign_keys(ON)", "secure_delete(ON)")
	if err != nil {
		return err
	}
	return errors.Join(f(db), db.Close())
}

// copyTo makes a compact copy of a database, with what its WAL holds.
func copyTo(ctx context.Context, path, folder string, autoVacuum bool) (copied, journalMode string, _ error) {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return "", "", err
	}
	// The exclusive mode needs no -shm file, and fails if anyone else is connected.
	db, err := Open(path, "busy_timeout(5000)", "locking_mode(EXCLUSIVE)")
	if err != nil {
		return "", "", err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)
	var hasAutoVacuum bool
	err = db.QueryRow("SELECT journal_mode, auto_vacuum > 0 FROM pragma_journal_mode, pragma_auto_vacuum").Scan(&journalMode, &hasAutoVacuum)
	if err == nil && hasAutoVacuum != autoVacuum { // a change is left to the next vacuum, but a repeat is a write
		_, err = db.Exec("PRAGMA auto_vacuum = " + map[bool]string{true: "FULL", false: "NONE"}[autoVacuum])
	}
	if err != nil {
		return "", "", err
	}
	file, err := os.CreateTemp(folder, "belay-*.db")
	if err != nil {
		return "", "", err
	}
	file.Close()
	if _, err := db.ExecContext(ctx, "VACUUM INTO ?", file.Name()); err != nil {
		_ = os.Remove(file.Name())
		return "", "", err
	}
	return file.Name(), journalMode, nil
}

// The mark takes the place of SQLite's header, since a file of its own would need
// room, and so that nothing reads a database that is half replaced. It is
// markPrefix, the draft's SHA-256 and the draft's path, each ended by a NUL.
const (
	markPrefix = "Belay rewrite\x00"
	markSize   = 4096 // one page
)

func parseMark(head []byte) (sum, draft string, ok bool) {
	rest, marked := bytes.CutPrefix(head, []byte(markPrefix))
	fields := strings.SplitN(string(rest), "\x00", 3)
	if !marked || len(fields) < 3 {
		return "", "", false
	}
	return fields[0], fields[1], true
}

func replace(path, draft string) error {
	if err := mark(path, draft); err != nil {
		return err
	}
	return FinishRewrite(path)
}

func mark(path, draft string) error {
	var sum string
	err := withFile(draft, func(f *os.File) (err error) {
		sum, err = digest(f)
		return err
	})
	if err != nil {
		return err
	}
	if folder, err := os.Open(filepath.Dir(draft)); err == nil {
		_ = folder.Sync() // for the draft's name; Windows has no such call
		folder.Close()
	}
	return withFile(path, func(f *os.File) error {
		_, err := f.WriteString(markPrefix + sum + "\x00" + draft + "\x00")
		return err
	})
}

// FinishRewrite completes a [Rewrite] that was cut short, and does nothing to any
// other file. Call it only once SQLite has refused the file: closing a descriptor
// drops the locks of this process's connections.
func FinishRewrite(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	head, err := io.ReadAll(io.LimitReader(file, markSize))
	file.Close()
	sum, draft, marked := parseMark(head)
	if err != nil || !marked {
		return err
	}
	if err := overwrite(path, draft, sum); err != nil {
		return fmt.Errorf("it was being replaced by %s, which has all its data, and that cannot be finished: %w", draft, err)
	}
	_ = os.Remove(draft)
	return nil
}

func overwrite(path, draft, sum string) error {
	source, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer source.Close()
	actual, err := digest(source)
	if err != nil {
		return err
	}
	if actual != sum {
		return errors.New("that file has changed")
	}
	err = withFile(path+"-wal", func(wal *os.File) error { return wal.Truncate(0) })
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	length := size(draft)
	return withFile(path, func(f *os.File) error {
		write := func(from, to int64) error {
			_, err := io.Copy(io.NewOffsetWriter(f, from), io.NewSectionReader(source, from, to-from))
			return err
		}
		if err := errors.Join(f.Truncate(length), write(markSize, length), f.Sync()); err != nil {
			return err
		}
		return write(0, markSize) // last, since it removes the mark
	})
}

// withFile opens a file that exists, and syncs it after f.
func withFile(path string, f func(*os.File) error) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(f(file), file.Sync(), file.Close())
}

func digest(r io.Reader) (string, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, r)
	return hex.EncodeToString(hash.Sum(nil)), err
}
