package postgres

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
)

// List implements [belay.Store].
func (s *Store) List(ctx context.Context, f belay.Filter) ([]belay.SessionInfo, error) {
	query := `SELECT tenant, name, "user", parent, title, status, created, updated, last FROM {s}.sessions WHERE last > 0`
	args := pgx.NamedArgs{
		"tenant": f.Tenant, "user": f.User, "parent": f.Parent, "status": string(f.Status),
		"before": f.UpdatedBefore.Add(time.Microsecond - 1).Truncate(time.Microsecond), "limit": max(0, f.Limit),
	}
	where := func(applies bool, condition string) {
		if applies {
			query += " AND " + condition
		}
	}
	where(!f.AllTenants, "tenant = @tenant")
	where(f.User != "", `"user" = @user`)
	where(f.TopLevel, "parent = ''")
	where(f.Parent != "", "parent <> '' AND parent = @parent")
	where(f.Status != "", "status = @status")
	where(!f.UpdatedBefore.IsZero(), "updated < @before")
	if a := f.After; a != nil {
		args["created"], args["after_tenant"], args["after_name"] = a.Created, a.Tenant, a.ID
		where(true, "created <= @created AND (created, tenant, name) < (@created, @after_tenant, @after_name)")
	}
	rows, _ := s.pool.Query(ctx, s.schema.in(query+" ORDER BY created DESC, tenant DESC, name DESC LIMIT nullif(@limit::bigint, 0)"), args)
	list, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (i belay.SessionInfo, err error) {
		err = row.Scan(&i.Tenant, &i.ID, &i.User, &i.Parent, &i.Title, &i.Status, &i.Created, &i.Updated, &i.Events)
		i.Created, i.Updated = i.Created.UTC(), i.Updated.UTC()
		return i, err
	})
	if err == nil && len(list) > 0 {
		err = s.markClaimed(ctx, list)
	}
	if err != nil {
		return nil, s.schema.explain(err)
	}
	return list, nil
}

func (s *Store) markClaimed(ctx context.Context, list []belay.SessionInfo) error {
	rows, _ := s.pool.Query(ctx, `SELECT classid::bigint << 32 | objid::bigint FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 1 AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) ORDER BY 1`)
	locks, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	for i, info := range list {
		_, locked := slices.BinarySearch(locks, s.claims.Lock(info.SessionKey))
		list[i].Claimed = locked || s.claims.Holds(info.SessionKey)
	}
	return err
}

// Delete implements [belay.Store].
func (s *Store) Delete(ctx context.Context, key belay.SessionKey) error {
	defer s.followers.Wake(key)
	return s.schema.explain(pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		if err := s.serialiseBlobs(ctx, tx, key.Tenant); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, s.schema.in(`DELETE FROM {s}.blobs b USING {s}.blob_refs r, {s}.sessions s
			WHERE s.tenant = $1 AND s.name = $2 AND r.session = s.id AND b.id = r.blob
			AND NOT EXISTS (SELECT FROM {s}.blob_refs WHERE blob = b.id AND session <> s.id)`), key.Tenant, key.ID)
		if err == nil {
			_, err = tx.Exec(ctx, s.schema.in(`DELETE FROM {s}.sessions WHERE tenant = $1 AND name = $2`), key.Tenant, key.ID)
		}
		return err
	}))
}
