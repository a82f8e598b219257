// Package sqlitefile opens SQLite files, and reads or shrinks those on a disk that
// takes no more bytes.
package sqlitefile

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"modernc.org/sqlite"
	lib "modernc.org/sqlite/lib"
)

// Open returns a pool whose connections begin with the pragmas. The path is absolute.
func Open(path string, pragmas ...string) (*sql.DB, error) {
	// On macOS a plain fsync stops at the drive's cache. Other systems ignore this pragma.
	return open(path, url.Values{"_pragma": append([]string{"fullfsync(ON)"}, pragmas...)})
}

// OpenReadOnly reads a database and its WAL without the -shm file, which SQLite
// otherwise has to create. It takes no locks, so keep it only for a moment.
func OpenReadOnly(path string) (*sql.DB, error) {
	if size(path+"-wal") == 0 {
		return open(path, url.Values{"immutable": {"1"}, "mode": {"ro"}})
	}
	// Immutable would ignore the WAL. The exclusive mode indexes it in memory, but
	// asks for a lock that a read-only file cannot give.
	vfs := "unix-none"
	if runtime.GOOS == "windows" {
		vfs = "win32-none"
	}
	return open(path, url.Values{"vfs": {vfs}, "mode": {"ro"}, "_pragma": {"locking_mode(EXCLUSIVE)"}})
}

func open(path string, query url.Values) (*sql.DB, error) {
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: query.Encode()}
	connector, err := sqlite.NewConnector(name.String())
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// size is 0 for a file that is not there.
func size(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// Code returns SQLite's primary result code, or 0 for an error that is not SQLite's.
func Code(err error) int { return extendedCode(err) & 0xff }

func extendedCode(err error) int {
	if e, ok := errors.AsType[*sqlite.Error](err); ok {
		return e.Code()
	}
	return 0
}

// IsFull reports whether err is how SQLite fails on a full disk or a spent quota.
func IsFull(err error) bool {
	switch extendedCode(err) {
	case lib.SQLITE_FULL, lib.SQLITE_IOERR_WRITE, lib.SQLITE_IOERR_SHMOPEN, lib.SQLITE_IOERR_SHMSIZE:
		return true
	}
	return false
}

// IsReadOnly reports whether err says that a file or its folder may not be written.
func IsReadOnly(err error) bool {
	return Code(err) == lib.SQLITE_READONLY || Code(err) == lib.SQLITE_CANTOPEN ||
		errors.Is(err, syscall.EROFS) || errors.Is(err, fs.ErrPermission)
}

// IsDamaged reports whether err comes of bytes that are not as they were written.
func IsDamaged(err error) bool {
	return Code(err) == lib.SQLITE_CORRUPT || Code(err) == lib.SQLITE_NOTADB ||
		extendedCode(err) == lib.SQLITE_IOERR_SHORT_READ || errors.Is(err, ErrDamaged)
}

// ErrDamaged is for damage that a check finds, and on which no query has failed.
var ErrDamaged = errors.New("it is damaged")

// A Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Check reads the structure of the whole database. SQLite keeps no checksums, so
// it passes a value whose bytes have changed.
func Check(ctx context.Context, db Querier) error {
	var report string
	err := db.QueryRowContext(ctx, "PRAGMA integrity_check(1)").Scan(&report)
	if err != nil || report == "ok" {
		return err
	}
	return fmt.Errorf("%w (%s)", ErrDamaged, strings.TrimPrefix(report, "*** in database main ***\n"))
}
