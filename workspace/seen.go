package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scope"
)

// seen remembers each file as the model of one session last knew it. It goes by
// contents, since a time can stay the same across a change, or change without one.
type seen struct {
	mu    sync.Mutex
	files map[string][sha256.Size]byte
}

func newSeen() *seen { return &seen{files: map[string][sha256.Size]byte{}} }

type seenKey struct{ w *workspace }

func (w *workspace) seen(ctx context.Context) *seen {
	s, err := scope.Value(ctx, seenKey{w}, func() (*seen, error) {
		call := belay.CallFrom(ctx)
		return w.sessions.get(belay.SessionKey{Tenant: call.Caller.Tenant, ID: call.Session}), nil
	})
	if err != nil {
		return newSeen() // outside a run, there is no earlier call to remember
	}
	return s
}

func (s *seen) record(path string, data []byte) {
	sum := sha256.Sum256(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[path] = sum
}

// check reports whether the model has seen the file, and whether data differs
// from what it saw.
func (s *seen) check(path string, data []byte) (known, changed bool) {
	sum := sha256.Sum256(data)
	s.mu.Lock()
	defer s.mu.Unlock()
	was, known := s.files[path]
	return known, known && was != sum
}

// recentSessions is how many are remembered between their runs, at least.
const recentSessions = 256

// sessions carries what was seen from one run to the next, because people change
// files between turns, and while a call waits for their approval.
type sessions struct {
	mu           sync.Mutex
	newer, older map[belay.SessionKey]*seen
}

func (c *sessions) get(key belay.SessionKey) *seen {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := cmp.Or(c.newer[key], c.older[key], newSeen())
	if c.newer == nil || len(c.newer) == recentSessions {
		c.newer, c.older = map[belay.SessionKey]*seen{}, c.newer
	}
	c.newer[key] = s
	return s
}
