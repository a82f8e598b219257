package sqlite

import (
	"context"
	"errors"
	"io"

	"github.com/belay/belay"
	"github.com/belay/belay/store/internal/chunked"
)

// PutBlob implements [belay.Store]. Each chunk is a commit of its own, so that no
// other writer waits for long. The session refers to the blob from its first chunk
// on, so what a crash leaves is deleted with the session.
func (s *Store) PutBlob(ctx context.Context, key belay.SessionKey, r io.Reader) (belay.Artifact, error) {
	u := &upload{store: s, key: key}
	blob, err := chunked.Split(r, func(start int64, chunk []byte, sum string) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return s.explain(u.add(start, chunk, sum))
	})
	if err != nil {
		u.abandon()
	}
	return blob, err
}

type upload struct {
	store *Store
	key   belay.SessionKey
	blob  int64 // once a chunk is stored
}

// add stores a chunk. The last one comes with the hash of the whole.
func (u *upload) add(start int64, chunk []byte, sum string) error {
	blob := u.blob
	err := u.store.write(func(w *writer) error {
		h, err := scanHead(w.row(headQuery, u.key.Tenant, u.key.ID))
		if err == nil && blob != 0 { // the session may have been deleted and made anew
			err = w.row(`SELECT id FROM blobs WHERE id = ?`, blob).scan(&blob)
		}
		if err != nil {
			return err
		}
		refer := func(blob int64) error { return w.exec(`INSERT OR IGNORE INTO blob_refs VALUES (?, ?)`, h.id, blob) }

		var twin int64
		if err := w.row(`SELECT id FROM blobs WHERE tenant = ? AND sha256 = ?`, u.key.Tenant, sum).scan(&twin); err == nil {
			return errors.Join(w.exec(`DELETE FROM blobs WHERE id = ?`, blob), refer(twin))
		} else if !errors.Is(err, belay.ErrNotFound) {
			return err
		}
		if blob == 0 {
			if err := w.row(`INSERT INTO blobs (tenant) VALUES (?) RETURNING id`, u.key.Tenant).scan(&blob); err != nil {
				return err
			}
			if err := refer(blob); err != nil {
				return err
			}
		}
		if len(chunk) > 0 {
			if err := w.exec(`INSERT INTO chunks VALUES (?, ?, ?)`, blob, start, chunk); err != nil {
				return err
			}
		}
		return w.exec(`UPDATE blobs SET sha256 = nullif(?, ''), size = ? WHERE id = ?`, sum, start+int64(len(chunk)), blob)
	})
	if err == nil {
		u.blob = blob
	}
	return err
}

// abandon gives the space back at once, if it can.
func (u *upload) abandon() {
	if u.blob != 0 {
		_ = u.store.write(func(w *writer) error { return w.exec(`DELETE FROM blobs WHERE id = ? AND sha256 IS NULL`, u.blob) })
	}
}

// OpenBlob implements [belay.Store].
func (s *Store) OpenBlob(ctx context.Context, key belay.SessionKey, sum string) (io.ReadSeekCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var id, size int64
	err := s.read(func(r *reader) error {
		return r.row(`SELECT b.id, b.size FROM sessions s JOIN blobs b ON b.tenant = s.tenant
			JOIN blob_refs r ON r.session = s.id AND r.blob = b.id WHERE s.tenant = ? AND s.name = ? AND b.sha256 = ?`,
			key.Tenant, key.ID, sum).scan(&id, &size)
	})
	if err != nil {
		return nil, s.explain(err)
	}
	return chunked.Join(size, func(offset int64) (start int64, chunk []byte, err error) {
		err = s.read(func(r *reader) error {
			return r.row(`SELECT start, data FROM chunks WHERE blob = ? AND start <= ? ORDER BY start DESC LIMIT 1`, id, offset).scan(&start, &chunk)
		})
		return start, chunk, s.explain(err)
	}), nil
}
