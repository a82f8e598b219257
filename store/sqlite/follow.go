package sqlite

import (
	"context"

	"github.com/belay/belay"
)

// Follow implements [belay.Store].
func (s *Store) Follow(ctx context.Context, key belay.SessionKey, after int64) (int64, error) {
	return s.followers.Follow(ctx, key, after)
}

func (s *Store) last(_ context.Context, key belay.SessionKey) (int64, error) {
	h, err := s.head(key)
	return h.last, s.explain(err)
}

// changed returns all of the keys or none: SQLite says only whether another process wrote,
// not which logs.
func (s *Store) changed(keys []belay.SessionKey) []belay.SessionKey {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.writer == nil {
		return keys
	}
	version, err := s.writer.dataVersion()
	if s.version.Swap(version) == version && err == nil {
		return nil
	}
	return keys
}
