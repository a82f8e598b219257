package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	lockTimeout = 10 * time.Second
	// checkInterval is how soon locks are taken again after their connection was lost.
	checkInterval = 500 * time.Millisecond
)

// epochLocks are a store's advisory locks, one for each epoch that it has claimed,
// all on one connection. The server drops them when that ends, so a driver can
// find its session taken over. The epoch then fences it.
//
// They are shared locks, so that a new connection can take them before the server has
// noticed that the old one is dead.
type epochLocks struct {
	pool   *pgxpool.Pool
	schema schema
	// space, xor an epoch, is the number of its lock. It keeps schemas apart.
	space int64

	// busy guards the rest. Unlike a mutex, it can be waited for under a context.
	busy chan struct{}
	conn *pgx.Conn
	// held is what conn should hold, and so what a new one has to take.
	held    map[int64]bool
	checker *time.Timer // nil while no check is due
	closed  bool
}

func newEpochLocks(pool *pgxpool.Pool, s schema) *epochLocks {
	sum := sha256.Sum256([]byte("belay " + s))
	space := int64(binary.BigEndian.Uint64(sum[:]) >> 1)
	return &epochLocks{pool: pool, schema: s, space: space, busy: make(chan struct{}, 1), held: map[int64]bool{}}
}

// take returns a new epoch, locked.
func (l *epochLocks) take(ctx context.Context) (epoch int64, err error) {
	select {
	case l.busy <- struct{}{}:
		defer func() { <-l.busy }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if err := l.connect(); err != nil {
		return 0, err
	}
	epoch, err = l.query(`SELECT epoch FROM nextval($1) epoch, pg_advisory_lock_shared($2 # epoch)`, l.schema.in("{s}.epochs"), l.space)
	if err != nil {
		return 0, err
	}
	l.held[epoch] = true
	if l.checker == nil {
		l.checker = time.AfterFunc(checkInterval, l.check)
	}
	return epoch, nil
}

func (l *epochLocks) release(epoch int64) {
	l.busy <- struct{}{}
	defer func() { <-l.busy }()
	held := l.held[epoch]
	delete(l.held, epoch)
	if held && l.conn != nil {
		if _, err := l.query(`SELECT 0 FROM pg_advisory_unlock_shared($1)`, l.space^epoch); err != nil {
			l.disconnect() // closing the connection also releases the lock
		}
	}
}

func (l *epochLocks) check() {
	l.busy <- struct{}{}
	defer func() { <-l.busy }()
	if len(l.held) == 0 {
		l.checker = nil
		return
	}
	if l.conn != nil {
		_, _ = l.query(`SELECT 0`)
	}
	_ = l.connect() // a failure is retried at the next check
	l.checker.Reset(checkInterval)
}

// query takes no context, because cancelling one would close the connection that holds
// every claim. An error from the server, such as a full lock table, leaves the held locks
// in place.
func (l *epochLocks) query(sql string, args ...any) (answer int64, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	err = l.conn.QueryRow(ctx, sql, args...).Scan(&answer)
	if l.conn.IsClosed() {
		l.conn = nil
	}
	return answer, err
}

// connect makes a connection, unless there is one.
func (l *epochLocks) connect() error {
	if l.closed {
		return errors.New("it is closed")
	} else if l.conn != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
	defer cancel()
	pooled, err := l.pool.Acquire(ctx) // so that the caller's hooks and credentials apply
	if err != nil {
		return err
	}
	l.conn = pooled.Hijack()
	// By default a server takes hours to notice that a client's machine is gone.
	_, err = l.conn.Exec(ctx, `SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3; SET tcp_user_timeout = 25000`)
	if err == nil {
		_, err = l.conn.Exec(ctx, `SELECT pg_advisory_lock_shared($1 # epoch) FROM unnest($2::bigint[]) epoch`, l.space, slices.Collect(maps.Keys(l.held)))
	}
	if err != nil {
		l.disconnect()
	}
	return err
}

func (l *epochLocks) disconnect() {
	if l.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), lockTimeout)
		defer cancel()
		_ = l.conn.Close(ctx)
		l.conn = nil
	}
}

func (l *epochLocks) close() {
	l.busy <- struct{}{}
	defer func() { <-l.busy }()
	l.closed = true
	clear(l.held)
	if l.conn != nil {
		// Unlock now: the server releases the locks only some time after the connection closes.
		_, _ = l.query(`SELECT 0 FROM pg_advisory_unlock_all()`)
		l.disconnect()
	}
}
