// Package claims builds a store's claims on locks that die with their process.
package claims

import (
	"crypto/sha256"
	"encoding/binary"
	"sync"

	"github.com/belay/belay"
)

// Locks are numbered, and shared between processes. No two methods are called at once.
type Locks interface {
	Try(lock int64) (bool, error)
	Unlock(lock int64)
}

// A Table is the claims that one store holds.
type Table struct {
	Locks Locks
	// Space keeps apart stores whose locks are numbered together.
	Space string

	mu   sync.Mutex
	held map[int64]*holder
}

type holder struct{ locked bool }

// Lock returns the number of a session's lock, which is above 0.
func (t *Table) Lock(key belay.SessionKey) int64 {
	sum := sha256.Sum256([]byte(t.Space + "\x00" + key.Tenant + "\x00" + key.ID))
	return 1 + int64(binary.BigEndian.Uint64(sum[:])>>2)
}

// Take fails with [belay.ErrBusy] unless the session is free or force is set.
func (t *Table) Take(key belay.SessionKey, force bool) (release func(), err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	lock := t.Lock(key)
	if t.held[lock] != nil && !force {
		return nil, belay.ErrBusy
	}
	// A forced claim may go without the lock: its epoch fences whoever has that.
	mine := &holder{locked: t.held[lock] != nil && t.held[lock].locked}
	if !mine.locked {
		if mine.locked, err = t.Locks.Try(lock); err != nil {
			return nil, err
		}
	}
	if !mine.locked && !force {
		return nil, belay.ErrBusy
	}
	if t.held == nil {
		t.held = map[int64]*holder{}
	}
	t.held[lock] = mine
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.held[lock] != mine {
			return
		}
		delete(t.held, lock)
		if mine.locked {
			t.Locks.Unlock(lock)
		}
	}, nil
}

// Holds reports whether this store has a claim on the session.
func (t *Table) Holds(key belay.SessionKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.held[t.Lock(key)] != nil
}

// Do calls f while nothing else uses the locks.
func (t *Table) Do(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
}
