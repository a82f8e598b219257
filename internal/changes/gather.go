package changes

import (
	"context"
	"slices"
	"sync"

	"github.com/belay/belay"
)

// A Gathering makes one span of all that the children of a call do, where that
// call itself passes no policy, as a script's does not. Each child would otherwise
// look at the whole tree by itself.
type Gathering struct {
	session string
	inert   []string

	mu   sync.Mutex
	call string
	r    *recording
}

type gatheringKey struct{}

// Gather returns the context in which to run a session. The inert tools have no
// effects of their own.
func Gather(ctx context.Context, session string, inert []string) (context.Context, *Gathering) {
	g := &Gathering{session: session, inert: inert}
	return context.WithValue(ctx, gatheringKey{}, g), g
}

// Observe must see the session's events as they happen.
func (g *Gathering) Observe(e belay.Event) {
	if e.Type == belay.EventToolStarted && e.Session == g.session {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.call = e.Call.ID
	}
}

func (g *Gathering) recording(t *tracker, call belay.Call) *recording {
	if slices.Contains(g.inert, call.Name) {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.r == nil {
		g.r = t.newRecording(belay.SessionKey{Tenant: call.Caller.Tenant, ID: g.session}, g.call)
	}
	return g.r
}

// Close ends the span, once the session's run is over.
func (g *Gathering) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.r == nil {
		return nil
	}
	return g.r.Close()
}
