package sqlite

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
	"github.com/belay/belay/internal/sqlitefile"
)

// Claim implements [belay.Store].
func (s *Store) Claim(ctx context.Context, key belay.SessionKey, force bool) (belay.Claim, error) {
	if err := ctx.Err(); err != nil {
		return belay.Claim{}, err
	}
	if s.readOnly != nil {
		return belay.Claim{}, s.explain(s.readOnly)
	}
	release, err := s.claims.Take(key, force)
	if err != nil {
		return belay.Claim{}, s.explain(err)
	}
	// The clock keeps epochs rising where a session is deleted and made anew.
	var epoch int64
	err = s.write(func(w *writer) error {
		return w.row(`INSERT INTO sessions (tenant, name, epoch) VALUES (?, ?, ?)
			ON CONFLICT DO UPDATE SET epoch = max(epoch + 1, excluded.epoch) RETURNING epoch`,
			key.Tenant, key.ID, time.Now().UnixNano()).scan(&epoch)
	})
	// Deleting takes a claim, so a full disk must not refuse one. The lock keeps
	// others out, and the first append records the epoch.
	if sqlitefile.IsFull(err) && !force {
		if h, headErr := s.head(key); headErr == nil {
			epoch, err = max(h.epoch+1, time.Now().UnixNano()), nil
		}
	}
	if err != nil {
		release()
		return belay.Claim{}, s.explain(err)
	}
	return belay.Claim{Epoch: epoch, Release: release}, nil
}

func (s *Store) isClaimed(key belay.SessionKey) bool {
	return s.claims.Holds(key) || bytelock.IsHeld(s.locks.File, s.claims.Lock(key))
}

// A lockFile has one byte locked for each claimed session. So any
// number of claims need one descriptor, which no child inherits.
type lockFile struct{ *os.File }

func (f lockFile) Try(offset int64) (bool, error) { return bytelock.Try(f.File, offset) }

func (f lockFile) Unlock(offset int64) { _ = bytelock.Release(f.File, offset) } // fails only once it is closed

// openingByte is locked while a process connects to the store or rewrites it.
// Sessions' bytes start at 1.
const openingByte = 0

// rewritingByte is locked to ask other processes to disconnect. It follows sessions' bytes.
const rewritingByte = 1<<62 + 1

func (f lockFile) wait(offset int64) error {
	ctx, cancel := context.WithTimeout(context.Background(), busyTimeoutMS*time.Millisecond)
	defer cancel()
	err := bytelock.Wait(ctx, f.File, offset)
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("another process has been opening or shrinking it for too long")
	}
	return err
}
