package sqlite

import (
	"context"
	"database/sql"
	"iter"
	"time"

	"github.com/belay/belay"
)

const (
	// ofSession selects the events e of the session s.
	ofSession = `e.id BETWEEN s.id << 32 AND (s.id << 32) + 0xffffffff`
	lastEvent = `(SELECT e.id FROM events e WHERE ` + ofSession + ` ORDER BY e.id DESC LIMIT 1)`
	headQuery = `SELECT id, epoch, coalesce(` + lastEvent + ` & 0xffffffff, 0) FROM sessions s WHERE tenant = ? AND name = ?`
)

// A head is where a session's log ends.
type head struct{ id, epoch, last int64 }

func scanHead(r row) (h head, err error) {
	err = r.scan(&h.id, &h.epoch, &h.last)
	return h, err
}

func (s *Store) head(key belay.SessionKey) (h head, _ error) {
	err := s.read(func(r *reader) (err error) {
		h, err = scanHead(r.row(headQuery, key.Tenant, key.ID))
		return err
	})
	return h, err
}

// Append implements [belay.Store].
func (s *Store) Append(ctx context.Context, key belay.SessionKey, batch belay.Batch) (last int64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	err = s.write(func(w *writer) error {
		h, err := scanHead(w.row(headQuery, key.Tenant, key.ID))
		switch first := batch.Records[0].Seq; {
		case err != nil:
			return err
		case batch.Epoch != 0 && batch.Epoch < h.epoch:
			return belay.ErrFenced
		case first != 0 && first != h.last+1:
			return belay.ErrConflict
		}
		if batch.Epoch > h.epoch { // the claim found no room to record itself
			if err := w.exec(`UPDATE sessions SET epoch = ? WHERE id = ?`, batch.Epoch, h.id); err != nil {
				return err
			}
		}
		last = h.last
		for _, r := range batch.Records {
			last++
			err := w.exec(`INSERT INTO events (id, time, type, turn, append, data) VALUES (?, ?, ?, ?, ?, CAST(? AS TEXT))`,
				h.id<<32+last, r.Time.UnixMicro(), string(r.Type), r.Turn, r.Append, []byte(r.Data))
			if err != nil {
				return err
			}
		}
		return summarise(w, h, batch)
	})
	if err != nil {
		return 0, s.explain(err)
	}
	s.followers.Wake(key)
	return last, nil
}

func summarise(w *writer, h head, batch belay.Batch) error {
	sum := batch.Summary
	if h.last > 0 && sum == (belay.Summary{}) {
		return nil
	}
	return w.exec(`UPDATE sessions SET created = coalesce(created, ?),
		user = coalesce(nullif(?, ''), user), parent = coalesce(nullif(?, ''), parent),
		title = coalesce(nullif(?, ''), title), status = coalesce(nullif(?, ''), status) WHERE id = ?`,
		batch.Records[len(batch.Records)-1].Time.UnixMicro(), sum.User, sum.Parent, sum.Title, string(sum.Status), h.id)
}

const pageBytes = 1 << 20

// Read implements [belay.Store]. It reads a page at a time, so that a slow
// consumer holds no connection.
func (s *Store) Read(ctx context.Context, key belay.SessionKey, after int64) iter.Seq2[belay.Record, error] {
	return func(yield func(belay.Record, error) bool) {
		for after, more := max(0, after), true; more; {
			var page []belay.Record
			err := ctx.Err()
			if err == nil {
				err = s.read(func(r *reader) (err error) {
					page, more, err = r.page(key, after)
					return err
				})
			}
			if err != nil {
				yield(belay.Record{}, s.explain(err))
				return
			}
			for _, r := range page {
				after = r.Seq
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

func (r *reader) page(key belay.SessionKey, after int64) (page []belay.Record, more bool, err error) {
	size := 0
	err = r.each(readQuery, []any{min(after, 1<<32), key.Tenant, key.ID}, func(rows *sql.Rows) (bool, error) {
		var r belay.Record
		var micros int64
		err := rows.Scan(&r.Seq, &micros, (*string)(&r.Type), &r.Turn, &r.Append, (*[]byte)(&r.Data))
		r.Time = time.UnixMicro(micros).UTC()
		page, size = append(page, r), size+len(r.Data)+128
		return size < pageBytes, err
	})
	return page, size >= pageBytes, err
}

const readQuery = `SELECT e.seq, e.time, e.type, e.turn, e.append, CAST(e.data AS BLOB) FROM sessions s JOIN events e
	ON e.id > (s.id << 32) + ? AND e.id <= (s.id << 32) + 0xffffffff WHERE s.tenant = ? AND s.name = ? ORDER BY e.id`
