package provider

import (
	"cmp"
	"crypto/sha256"
	"sync"

	"github.com/belay/belay/provider/internal/wire"
)

// serverTraits shape the requests to one server. A zero field is unknown.
type serverTraits struct {
	quirks wire.Quirks
	// proven has the options that a request has succeeded with.
	proven                         wire.Quirks
	window, outputLimit, toolLimit int
	// defaultLimit is the output limit where the wire requires one and the user set none.
	defaultLimit int
}

func initialTraits(c Config, preset wire.Quirks, route wire.Route) serverTraits {
	t := serverTraits{quirks: preset | route.Quirks, window: c.ContextWindow, defaultLimit: route.OutputLimit}
	switch {
	case route.SearchTool != "":
		t.quirks &^= wire.OmitSearch // a preset speaks of its vendor's Chat Completions
	case !t.quirks.Has(wire.SearchOption):
		t.quirks |= wire.OmitSearch
	}
	return t
}

// knowledge is what a model's callers have learned about its server.
type knowledge struct {
	mu     sync.RWMutex
	traits serverTraits

	rejected digestSet // provider data that the server no longer takes
	told     digestSet // warnings, each with its session
}

func (k *knowledge) load() serverTraits {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.traits
}

func (k *knowledge) learn(news serverTraits) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t := &k.traits
	t.quirks |= news.quirks &^ perRun
	t.proven |= news.proven &^ perRun
	t.window, t.outputLimit, t.toolLimit = lower(t.window, news.window), lower(t.outputLimit, news.outputLimit), lower(t.toolLimit, news.toolLimit)
	if news.defaultLimit > t.defaultLimit {
		t.defaultLimit = news.defaultLimit
		t.proven &^= wire.OmitOutputLimit
	}
}

// lower returns the lower of two limits, where zero is none.
func lower(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// A digestSet remembers values, up to a bound. Forgetting one costs only a refused request or a
// repeated warning.
type digestSet struct {
	mu      sync.RWMutex
	digests map[[sha256.Size]byte]bool
}

const maxDigests = 1 << 16

func (s *digestSet) has(value []byte) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.digests) > 0 && s.digests[sha256.Sum256(value)]
}

// add reports whether value is new.
func (s *digestSet) add(value []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.digests == nil || len(s.digests) >= maxDigests {
		s.digests = map[[sha256.Size]byte]bool{}
	}
	before := len(s.digests)
	s.digests[sha256.Sum256(value)] = true
	return len(s.digests) > before
}
