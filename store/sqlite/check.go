package sqlite

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/sqlitefile"
)

// Check reads the whole store, and fails if it is damaged or cannot be written.
// It checks SQLite's structure, that each event is JSON, and each blob's hash.
func (s *Store) Check(ctx context.Context) error {
	err := s.read(func(r *reader) error {
		if err := sqlitefile.Check(ctx, r.db); err != nil {
			return err
		}
		if err := checkEvents(ctx, r); err != nil {
			return err
		}
		return checkBlobs(ctx, r)
	})
	if err == nil {
		err = s.write(func(w *writer) error {
			return w.exec(fmt.Sprint("PRAGMA user_version = ", formatVersion)) // a write that changes nothing
		})
	}
	return s.explain(err)
}

// checkEvents finds what the structure does not show: the last page of a long value
// holds no pointer, so it can be zeroed unnoticed.
func checkEvents(ctx context.Context, r *reader) error {
	return r.each(`SELECT s.tenant, s.name, e.seq, CAST(e.data AS BLOB) FROM events e CROSS JOIN sessions s ON s.id = e.session`,
		nil, func(rows *sql.Rows) (bool, error) {
			var key belay.SessionKey
			var seq int64
			var data sql.RawBytes
			if err := rows.Scan(&key.Tenant, &key.ID, &seq, &data); err != nil {
				return false, err
			}
			if !json.Valid(data) {
				return false, damaged(fmt.Sprint("event ", seq), key)
			}
			return true, ctx.Err()
		})
}

func checkBlobs(ctx context.Context, r *reader) error {
	hash := sha256.New()
	return r.each(`SELECT s.tenant, s.name, b.sha256, c.start + length(c.data) = b.size, c.data
		FROM chunks c CROSS JOIN blobs b ON b.id = c.blob
		CROSS JOIN sessions s ON s.id = (SELECT session FROM blob_refs WHERE blob = b.id)
		WHERE b.sha256 IS NOT NULL ORDER BY c.blob, c.start`, nil, func(rows *sql.Rows) (bool, error) {
		var key belay.SessionKey
		var sum string
		var last bool
		var chunk sql.RawBytes
		if err := rows.Scan(&key.Tenant, &key.ID, &sum, &last, &chunk); err != nil {
			return false, err
		}
		hash.Write(chunk)
		if last {
			if hex.EncodeToString(hash.Sum(nil)) != sum {
				return false, damaged("a blob", key)
			}
			hash.Reset()
		}
		return true, ctx.Err()
	})
}

func damaged(what string, key belay.SessionKey) error {
	where := fmt.Sprintf("%s of the session %q", what, key.ID)
	if key.Tenant != "" {
		where += fmt.Sprintf(" of the tenant %q", key.Tenant)
	}
	return fmt.Errorf("%w (%s)", sqlitefile.ErrDamaged, where)
}
