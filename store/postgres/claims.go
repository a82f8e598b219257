package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/belay/belay"
)

// A session is claimed while the lock of its latest epoch is held. So a fenced driver
// blocks no new claim, even if it is frozen and never releases its lock.
const claimQuery = `INSERT INTO {s}.sessions AS s (tenant, name, epoch) VALUES ($1, $2, $3)
	ON CONFLICT (tenant, name) DO UPDATE SET epoch = $3
	WHERE s.epoch = $3 OR s.epoch < $3 AND ($4 OR pg_try_advisory_xact_lock($5 # s.epoch))
	RETURNING epoch`

// Claim implements [belay.Store].
func (s *Store) Claim(ctx context.Context, key belay.SessionKey, force bool) (belay.Claim, error) {
	for {
		var epoch int64
		err := s.outage.retry(ctx, func() (err error) {
			epoch, err = s.locks.take(ctx)
			return err
		})
		if err != nil {
			return belay.Claim{}, s.schema.explain(err)
		}
		release := func() { s.locks.release(epoch) }
		err = s.scan(ctx, claimQuery, []any{key.Tenant, key.ID, epoch, force, s.locks.space}, nil)
		if err == nil {
			return belay.Claim{Epoch: epoch, Release: release}, nil
		}
		release()
		switch {
		case !errors.Is(err, pgx.ErrNoRows):
			return belay.Claim{}, s.schema.explain(err)
		case !force:
			return belay.Claim{}, belay.ErrBusy
		}
		// A claim with a later epoch got in first.
	}
}
