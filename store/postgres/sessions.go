package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
)

const heldLocks = `SELECT classid::bigint << 32 | objid::bigint FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
	AND mode = 'ShareLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`

// List implements [belay.Store].
func (s *Store) List(ctx context.Context, f belay.Filter) ([]belay.SessionInfo, error) {
	query := `SELECT tenant, name, "user", parent, title, status, created, updated, last, (@space # epoch) IN (` + heldLocks + `)
		FROM {s}.sessions WHERE last > 0`
	args := pgx.NamedArgs{
		"tenant": f.Tenant, "name": f.ID, "user": f.User, "parent": f.Parent, "status": string(f.Status), "space": s.locks.space,
		"before": f.UpdatedBefore.Add(time.Microsecond - 1).Truncate(time.Microsecond), "limit": max(0, f.Limit),
	}
	where := func(applies bool, condition string) {
		if applies {
			query += " AND " + condition
		}
	}
	where(!f.AllTenants, "tenant = @tenant")
	where(f.ID != "", "name = @name")
	where(f.User != "", `"user" = @user`)
	where(f.TopLevel, "parent = ''")
	where(f.Parent != "", "parent <> '' AND parent = @parent")
	where(f.Status != "", "status = @status")
	where(!f.UpdatedBefore.IsZero(), "updated < @before")
	if a := f.After; a != nil {
		args["created"], args["after_tenant"], args["after_name"] = a.Created, a.Tenant, a.ID
		where(true, "created <= @created AND (created, tenant, name) < (@created, @after_tenant, @after_name)")
	}
	query += " ORDER BY created DESC, tenant DESC, name DESC LIMIT nullif(@limit::bigint, 0)"
	list, err := collect(ctx, s, query, []any{args}, func(row pgx.CollectableRow) (i belay.SessionInfo, err error) {
		err = row.Scan(&i.Tenant, &i.ID, &i.User, &i.Parent, &i.Title, &i.Status, &i.Created, &i.Updated, &i.Events, &i.Claimed)
		i.Created, i.Updated = i.Created.UTC(), i.Updated.UTC()
		return i, err
	})
	return list, s.schema.explain(err)
}

// Delete implements [belay.Store].
func (s *Store) Delete(ctx context.Context, key belay.SessionKey) error {
	defer s.followers.Wake(key)
	return s.schema.explain(s.changeBlobs(ctx, key.Tenant, pgx.NamedArgs{"name": key.ID},
		`DELETE FROM {s}.blobs b USING {s}.blob_refs r, {s}.sessions s
			WHERE s.tenant = @tenant AND s.name = @name AND r.session = s.id AND b.id = r.blob
			AND NOT EXISTS (SELECT FROM {s}.blob_refs WHERE blob = b.id AND session <> s.id)`,
		`DELETE FROM {s}.sessions WHERE tenant = @tenant AND name = @name`))
}
