package postgres

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// maxOutage is how long the server may be away before operations fail.
const maxOutage = 30 * time.Second

// An outage lets operations wait out a restart or a failover, so that a run keeps
// the results that it could not yet store. They share one clock: once the server
// has been away for too long, all fail at once.
type outage struct {
	mu          sync.Mutex
	first, last time.Time // of the failures since the server last answered
}

// retry repeats try while the server is unreachable, so try must be safe to repeat.
func (o *outage) retry(ctx context.Context, try func() error) error {
	// Any operation that succeeds resets the shared clock, so a statement that breaks every
	// connection needs a deadline of its own.
	limit := time.Now().Add(maxOutage)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		err := try()
		if ctx.Err() != nil || !o.worthWaiting(err) || time.Now().After(limit) {
			return err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

func (o *outage) worthWaiting(err error) bool {
	away := err != nil && serverAway(err)
	o.mu.Lock()
	defer o.mu.Unlock()
	if !away {
		o.last = time.Time{}
		return false
	}
	now := time.Now()
	if now.Sub(o.last) > maxOutage {
		o.first = now
	}
	o.last = now
	return now.Sub(o.first) < maxOutage
}

func serverAway(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch refusal.Code {
		case adminShutdown, crashShutdown, cannotConnectNow, idleSessionTimeout, tooManyConnections:
			return true
		}
		return strings.HasPrefix(refusal.Code, connectionException)
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}

// scan reads the one row of a statement that is safe to repeat.
func (s *Store) scan(ctx context.Context, query string, args []any, into ...any) error {
	return s.outage.retry(ctx, func() error { return s.pool.QueryRow(ctx, s.schema.in(query), args...).Scan(into...) })
}

// collect is scan for any number of rows.
func collect[T any](ctx context.Context, s *Store, query string, args []any, row pgx.RowToFunc[T]) (all []T, err error) {
	err = s.outage.retry(ctx, func() (err error) {
		rows, _ := s.pool.Query(ctx, s.schema.in(query), args...)
		all, err = pgx.CollectRows(rows, row)
		return err
	})
	return all, err
}
