// Package follow lets any number of callers wait for logs to grow, at the cost
// of one poll for all of them.
package follow

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
)

// interval is how soon a follower hears of another process's append.
const interval = 100 * time.Millisecond

// A Set is the calls of a store's Follow that are waiting.
type Set struct {
	// Last returns the last sequence number of a log.
	Last func(context.Context, belay.SessionKey) (int64, error)
	// Changed returns those of the keys whose logs another process may have
	// changed since the last call. It is called only while someone waits.
	Changed func([]belay.SessionKey) []belay.SessionKey

	mu      sync.Mutex
	waiting map[belay.SessionKey]map[chan struct{}]bool
	poll    *time.Timer
}

// Follow implements the method of [belay.Store].
func (s *Set) Follow(ctx context.Context, key belay.SessionKey, after int64) (int64, error) {
	woken := make(chan struct{}, 1)
	s.add(key, woken)
	defer s.remove(key, woken)
	for ctx.Err() == nil {
		if last, err := s.Last(ctx, key); err != nil || last > after {
			return last, err
		}
		select {
		case <-woken:
		case <-ctx.Done():
		}
	}
	return 0, ctx.Err()
}

// Wake tells followers at once of this process's own change.
func (s *Set) Wake(keys ...belay.SessionKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		for woken := range s.waiting[key] {
			select {
			case woken <- struct{}{}:
			default:
			}
		}
	}
}

func (s *Set) add(key belay.SessionKey, woken chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting == nil {
		s.waiting = map[belay.SessionKey]map[chan struct{}]bool{}
	}
	if s.waiting[key] == nil {
		s.waiting[key] = map[chan struct{}]bool{}
	}
	s.waiting[key][woken] = true
	if s.poll == nil {
		s.poll = time.AfterFunc(interval, s.check)
	}
}

func (s *Set) remove(key belay.SessionKey, woken chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting[key], woken)
	if len(s.waiting[key]) == 0 {
		delete(s.waiting, key)
	}
}

func (s *Set) check() {
	s.mu.Lock()
	keys := slices.Collect(maps.Keys(s.waiting))
	if len(keys) == 0 {
		s.poll = nil
		s.mu.Unlock()
		return
	}
	poll := s.poll
	s.mu.Unlock()
	s.Wake(s.Changed(keys)...)
	poll.Reset(interval)
}
