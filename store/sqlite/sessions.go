package sqlite

import (
	"context"
	"database/sql"
	"time"

	"github.com/belay/belay"
)

// List implements [belay.Store].
func (s *Store) List(ctx context.Context, f belay.Filter) ([]belay.SessionInfo, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	query := `SELECT s.tenant, s.name, s.user, s.parent, s.title, s.status, s.created, last.time, last.seq
		FROM sessions s CROSS JOIN events last ON last.id = ` + lastEvent + ` WHERE true`
	var args []any
	where := func(applies bool, condition string, values ...any) {
		if applies {
			query, args = query+" AND "+condition, append(args, values...)
		}
	}
	where(!f.AllTenants, "s.tenant = ?", f.Tenant)
	where(f.ID != "", "s.name = ?", f.ID)
	where(f.User != "", "s.user = ?", f.User)
	where(f.TopLevel, "s.parent = ''")
	where(f.Parent != "", "s.parent <> '' AND s.parent = ?", f.Parent)
	where(f.Status != "", "s.status = ?", string(f.Status))
	where(f.Status != "" && f.Status != belay.RunSuccess, "s.status <> 'success'") // repeats the partial index's condition, so that SQLite uses it
	where(!f.UpdatedBefore.IsZero(), "last.time < ?", f.UpdatedBefore.Add(time.Microsecond-1).UnixMicro())
	if a := f.After; a != nil {
		where(true, "s.created <= ? AND (s.created, s.tenant, s.name) < (?, ?, ?)", a.Created.UnixMicro(), a.Created.UnixMicro(), a.Tenant, a.ID)
	}
	query += " ORDER BY s.created DESC, s.tenant DESC, s.name DESC"

	var list []belay.SessionInfo
	add := func(rows *sql.Rows) (bool, error) {
		var i belay.SessionInfo
		var created, updated int64
		err := rows.Scan(&i.Tenant, &i.ID, &i.User, &i.Parent, &i.Title, (*string)(&i.Status), &created, &updated, &i.Events)
		i.Created, i.Updated = time.UnixMicro(created).UTC(), time.UnixMicro(updated).UTC()
		i.Claimed = s.isClaimed(i.SessionKey)
		list = append(list, i)
		return len(list) != f.Limit, err
	}
	err := s.read(func(r *reader) error { return r.each(query, args, add) })
	if err != nil {
		return nil, s.explain(err)
	}
	return list, nil
}
