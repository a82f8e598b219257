package postgres

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
)

// One statement is one round trip. The update locks the session's row, which puts
// its appends in order.
const appendQuery = `WITH s AS (
	UPDATE {s}.sessions SET last = last + cardinality($5::timestamptz[]),
		created = coalesce(created, ($5)[cardinality($5)]), updated = ($5)[cardinality($5)],
		"user" = coalesce(nullif($10, ''), "user"), parent = coalesce(nullif($11, ''), parent),
		title = coalesce(nullif($12, ''), title), status = coalesce(nullif($13, ''), status)
	WHERE tenant = $1 AND name = $2 AND $3::bigint IN (0, epoch) AND $4::bigint IN (0, last + 1)
	RETURNING id, last
), added AS (
	INSERT INTO {s}.events
	SELECT s.id, s.last - cardinality($5) + n, time, type, turn, append, data::json
	FROM s, unnest($5, $6::text[], $7::text[], $8::text[], $9::text[]) WITH ORDINALITY r (time, type, turn, append, data, n)
) SELECT last FROM s`

// Append implements [belay.Store].
func (s *Store) Append(ctx context.Context, key belay.SessionKey, batch belay.Batch) (last int64, err error) {
	var times []time.Time
	var types, turns, appends, data []string
	for _, r := range batch.Records {
		times, types, turns = append(times, r.Time), append(types, string(r.Type)), append(turns, r.Turn)
		appends, data = append(appends, r.Append), append(data, string(r.Data))
	}
	defer s.followers.Wake(key)
	first, sum, tries := batch.Records[0], batch.Summary, 0
	try := func() error {
		tries++
		return s.pool.QueryRow(ctx, s.schema.in(appendQuery), key.Tenant, key.ID, batch.Epoch, first.Seq,
			times, types, turns, appends, data, sum.User, sum.Parent, sum.Title, string(sum.Status)).Scan(&last)
	}
	if first.Seq != 0 {
		err = s.outage.retry(ctx, try) // safe to repeat: only one try can store this sequence number
	} else if err = s.outage.retry(ctx, func() error { return s.pool.Ping(ctx) }); err == nil {
		err = try()
	}
	if !errors.Is(err, pgx.ErrNoRows) {
		return last, s.schema.explain(err)
	}
	if tries > 1 { // an earlier try may have committed, and its answer been lost
		err = s.scan(ctx, `SELECT seq FROM {s}.events JOIN {s}.sessions ON id = session
			WHERE tenant = $1 AND name = $2 AND seq = $3 AND append = $4 AND data::text = $5`,
			[]any{key.Tenant, key.ID, first.Seq, first.Append, data[0]}, nil)
		if err == nil {
			return first.Seq + int64(len(data)) - 1, nil
		} else if !errors.Is(err, pgx.ErrNoRows) {
			return 0, s.schema.explain(err)
		}
	}
	return 0, s.whyRefused(ctx, key, batch.Epoch)
}

func (s *Store) whyRefused(ctx context.Context, key belay.SessionKey, epoch int64) error {
	var latest int64
	err := s.scan(ctx, `SELECT epoch FROM {s}.sessions WHERE tenant = $1 AND name = $2`, []any{key.Tenant, key.ID}, &latest)
	switch {
	case err != nil:
		return s.schema.explain(err)
	case epoch != 0 && epoch != latest:
		return belay.ErrFenced
	}
	return belay.ErrConflict
}

// A page has at most pageSize records, and ends with the one that takes it past pageBytes.
const pageSize, pageBytes = 256, 1 << 20

// readQuery takes one record at a time, so that the server measures none beyond the page.
// The inner LIMIT keeps each step on the primary key, whatever the planner's statistics say.
const readQuery = `WITH RECURSIVE page AS (
	SELECT id AS session, $3::bigint AS seq, NULL::timestamptz AS time, '' AS type, '' AS turn, '' AS append, '' AS data, 0 AS n, 0::bigint AS bytes
	FROM {s}.sessions WHERE tenant = $1 AND name = $2
	UNION ALL
	SELECT p.session, e.*, n + 1, bytes + octet_length(convert_to(e.data, pg_client_encoding())) FROM page p, LATERAL (
		SELECT seq, time, type, turn, append, data::text FROM {s}.events WHERE session = p.session AND seq > p.seq ORDER BY seq LIMIT 1
	) e WHERE n < $4 AND bytes < $5
) SELECT seq, time, type, turn, append, data FROM page WHERE n > 0 ORDER BY n`

// Read implements [belay.Store]. It reads a page at a time, so that a slow
// consumer holds no connection.
func (s *Store) Read(ctx context.Context, key belay.SessionKey, after int64) iter.Seq2[belay.Record, error] {
	return func(yield func(belay.Record, error) bool) {
		for after, more := after, true; more; {
			page, err := collect(ctx, s, readQuery, []any{key.Tenant, key.ID, after, pageSize, pageBytes}, scanRecord)
			if err != nil {
				yield(belay.Record{}, s.schema.explain(err))
				return
			}
			size := 0
			for _, r := range page {
				after, size = r.Seq, size+len(r.Data)
				if !yield(r, nil) {
					return
				}
			}
			more = len(page) == pageSize || size >= pageBytes
		}
	}
}

func scanRecord(row pgx.CollectableRow) (r belay.Record, err error) {
	err = row.Scan(&r.Seq, &r.Time, &r.Type, &r.Turn, &r.Append, (*[]byte)(&r.Data))
	r.Time = r.Time.UTC()
	return r, err
}

// Follow implements [belay.Store]. All followers share one poll, which finds
// another process's append within about 100 ms.
func (s *Store) Follow(ctx context.Context, key belay.SessionKey, after int64) (int64, error) {
	// NOTIFY would make every commit of the database take one lock, and is lost on a reconnect.
	return s.followers.Follow(ctx, key, after)
}

func (s *Store) last(ctx context.Context, key belay.SessionKey) (last int64, err error) {
	err = s.scan(ctx, `SELECT last FROM {s}.sessions WHERE tenant = $1 AND name = $2`, []any{key.Tenant, key.ID}, &last)
	return last, s.schema.explain(err)
}

// changed returns the sessions whose logs have changed since the last poll. It returns
// none while the server is down, so that followers survive a restart.
func (s *Store) changed(keys []belay.SessionKey) (changed []belay.SessionKey) {
	var tenants, names []string
	for _, key := range keys {
		tenants, names = append(tenants, key.Tenant), append(names, key.ID)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	rows, _ := s.pool.Query(ctx, s.schema.in(`SELECT coalesce(last, -1) FROM unnest($1::text[], $2::text[]) WITH ORDINALITY k (tenant, name, n)
		LEFT JOIN {s}.sessions USING (tenant, name) ORDER BY n`), tenants, names)
	lasts, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	if err != nil {
		return nil
	}
	now := make(map[belay.SessionKey]int64, len(keys))
	for i, key := range keys {
		now[key] = lasts[i]
		if s.polled[key] != lasts[i] {
			changed = append(changed, key)
		}
	}
	s.polled = now
	return changed
}
