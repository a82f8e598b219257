package sqlite

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
)

// Claim implements [belay.Store].
func (s *Store) Claim(ctx context.Context, key belay.SessionKey, force bool) (belay.Claim, error) {
	if err := ctx.Err(); err != nil {
		return belay.Claim{}, err
	}
	release, err := s.claims.Take(key, force)
	if err != nil {
		return belay.Claim{}, s.explain(err)
	}
	// The clock keeps epochs rising where a session is deleted and made anew.
	var epoch int64
	err = s.writer.do(func() error {
		return s.writer.row(`INSERT INTO sessions (tenant, name, epoch) VALUES (?, ?, ?)
			ON CONFLICT DO UPDATE SET epoch = max(epoch + 1, excluded.epoch) RETURNING epoch`,
			key.Tenant, key.ID, time.Now().UnixNano()).scan(&epoch)
	})
	if err != nil {
		release()
		return belay.Claim{}, s.explain(err)
	}
	return belay.Claim{Epoch: epoch, Release: release}, nil
}

func (s *Store) isClaimed(key belay.SessionKey) bool {
	return s.claims.Holds(key) || bytelock.IsHeld(s.locks.File, s.claims.Lock(key))
}

// A lockFile is empty, and has one byte locked for each claimed session. So any
// number of claims need one descriptor, which no child inherits.
type lockFile struct{ *os.File }

func (f lockFile) Try(offset int64) (bool, error) { return bytelock.Try(f.File, offset) }

func (f lockFile) Unlock(offset int64) { _ = bytelock.Release(f.File, offset) } // fails only once it is closed

// openingByte is locked while a process opens the store. Sessions' bytes start at 1.
const openingByte = 0

func (f lockFile) lockOpening() error {
	ctx, cancel := context.WithTimeout(context.Background(), busyTimeoutMS*time.Millisecond)
	defer cancel()
	err := bytelock.Wait(ctx, f.File, openingByte)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("another process has been opening it for too long")
	}
	return err
}
