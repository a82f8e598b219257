package postgres

import (
	"context"
	"io"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
	"github.com/belay/belay/store/internal/chunked"
)

// changeBlobs runs statements as one transaction, in turn with the tenant's others,
// so that a delete cannot take a blob just as another session comes to refer to it.
// They are sent at once: a process that froze between two would hold up all the rest.
func (s *Store) changeBlobs(ctx context.Context, tenant string, args pgx.NamedArgs, statements ...string) error {
	args["tenant"] = tenant
	return s.outage.retry(ctx, func() error {
		var batch pgx.Batch
		batch.Queue(serialise, s.schema, "blobs of "+tenant)
		for _, statement := range statements {
			batch.Queue(s.schema.in(statement), args)
		}
		return s.pool.SendBatch(ctx, &batch).Close()
	})
}

// PutBlob implements [belay.Store]. It holds no connection while it reads r, which
// may need one. The session refers to the blob from the start, so what a crash
// leaves is deleted with the session.
func (s *Store) PutBlob(ctx context.Context, key belay.SessionKey, r io.Reader) (belay.Artifact, error) {
	var session, id int64
	err := s.scan(ctx, `WITH s AS (SELECT id FROM {s}.sessions WHERE tenant = $1 AND name = $2),
		b AS (INSERT INTO {s}.blobs (tenant) SELECT $1 FROM s RETURNING id)
		INSERT INTO {s}.blob_refs SELECT s.id, b.id FROM s, b RETURNING session, blob`, []any{key.Tenant, key.ID}, &session, &id)
	if err != nil {
		return belay.Artifact{}, s.schema.explain(err)
	}
	blob, err := chunked.Split(r, func(start int64, chunk []byte, sum string) (err error) {
		if len(chunk) > 0 {
			err = s.outage.retry(ctx, func() error {
				_, err := s.pool.Exec(ctx, s.schema.in(`INSERT INTO {s}.chunks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`), id, start, chunk)
				return err
			})
		}
		if err == nil && sum != "" {
			err = s.seal(ctx, key.Tenant, session, id, belay.Artifact{Size: start + int64(len(chunk)), SHA256: sum})
		}
		return s.schema.explain(err)
	})
	if err != nil { // give the space back at once, if that can be done
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lockTimeout) // the upload most likely failed because ctx ended
		defer cancel()
		_, _ = s.pool.Exec(ctx, s.schema.in(`DELETE FROM {s}.blobs WHERE id = $1 AND sha256 IS NULL`), id)
	}
	return blob, err
}

// seal gives a new blob its hash. If the tenant already has a blob with that hash, the
// session refers to that one and the new one is deleted.
func (s *Store) seal(ctx context.Context, tenant string, session, id int64, blob belay.Artifact) error {
	const twin = `{s}.blobs WHERE tenant = @tenant AND sha256 = @sum AND id <> @id`
	return s.changeBlobs(ctx, tenant, pgx.NamedArgs{"session": session, "id": id, "sum": blob.SHA256, "size": blob.Size},
		`INSERT INTO {s}.blob_refs VALUES (@session, coalesce((SELECT id FROM `+twin+`), @id)) ON CONFLICT DO NOTHING`,
		`DELETE FROM {s}.blobs WHERE id = @id AND EXISTS (SELECT FROM `+twin+`)`,
		`UPDATE {s}.blobs SET sha256 = @sum, size = @size WHERE id = @id`)
}

// OpenBlob implements [belay.Store]. The blob can be read for as long as ctx lasts.
func (s *Store) OpenBlob(ctx context.Context, key belay.SessionKey, sum string) (io.ReadSeekCloser, error) {
	var id, size int64
	err := s.scan(ctx, `SELECT b.id, b.size FROM {s}.sessions s JOIN {s}.blobs b USING (tenant)
		JOIN {s}.blob_refs r ON r.session = s.id AND r.blob = b.id WHERE tenant = $1 AND s.name = $2 AND b.sha256 = $3`,
		[]any{key.Tenant, key.ID, sum}, &id, &size)
	if err != nil {
		return nil, s.schema.explain(err)
	}
	return chunked.Join(size, func(offset int64) (start int64, chunk []byte, err error) {
		err = s.scan(ctx, `SELECT start, data FROM {s}.chunks WHERE blob = $1 AND start <= $2 ORDER BY start DESC LIMIT 1`,
			[]any{id, offset}, &start, &chunk)
		return start, chunk, s.schema.explain(err)
	}), nil
}
