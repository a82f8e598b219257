// Package limit makes the callers of one model share its allowances.
package limit

import (
	"context"
	"sync"
	"time"
)

// A Limiter admits requests in the order of their arrival.
type Limiter struct {
	requests, tokens int // a minute; 0 is no limit

	slots    chan struct{} // one for each request in flight; nil is no limit
	front    chan struct{} // held by the caller at the front of the line
	released chan struct{} // wakes that caller when a request has ended

	mu     sync.Mutex
	paused time.Time
	recent []*Ticket // of the last minute, oldest first
	spent  int       // their tokens
}

// A Ticket is the right to make one request.
type Ticket struct {
	at      time.Time
	tokens  int
	counted bool // in Limiter.spent
}

// New returns a limiter. A limit of zero is none.
func New(concurrent, requestsPerMinute, tokensPerMinute int) *Limiter {
	l := &Limiter{
		requests: requestsPerMinute,
		tokens:   tokensPerMinute,
		front:    make(chan struct{}, 1),
		released: make(chan struct{}, 1),
	}
	if concurrent > 0 {
		l.slots = make(chan struct{}, concurrent)
	}
	return l
}

// Acquire waits until a request of about so many tokens may start. It fails only
// with ctx. A request above the whole allowance gets a minute to itself.
func (l *Limiter) Acquire(ctx context.Context, tokens int) (*Ticket, error) {
	if l.slots != nil {
		select {
		case l.slots <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	t := &Ticket{tokens: tokens}
	if err := l.queue(ctx, t); err != nil {
		l.Release(t, 0)
		return nil, err
	}
	return t, nil
}

func (l *Limiter) queue(ctx context.Context, t *Ticket) error {
	if l.requests == 0 && l.tokens == 0 && l.admit(t) <= 0 {
		return nil // without a rate limit, callers need not queue
	}
	select {
	case l.front <- struct{}{}:
		defer func() { <-l.front }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for wait := l.admit(t); wait > 0; wait = l.admit(t) {
		select {
		case <-time.After(wait):
		case <-l.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// admit counts t in, or says how long to wait before asking again.
func (l *Limiter) admit(t *Ticket) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	if wait := l.paused.Sub(now); wait > 0 || l.requests == 0 && l.tokens == 0 {
		return wait
	}
	for len(l.recent) > 0 && now.Sub(l.recent[0].at) >= time.Minute {
		l.spent -= l.recent[0].tokens
		l.recent[0].counted = false
		l.recent = l.recent[1:]
	}
	if l.requests > 0 && len(l.recent) >= l.requests || l.tokens > 0 && l.spent > 0 && l.spent+t.tokens > l.tokens {
		return l.recent[0].at.Add(time.Minute).Sub(now)
	}
	t.at, t.counted = now, true
	l.recent = append(l.recent, t)
	l.spent += t.tokens
	return 0
}

// Release ends a request, and replaces its estimate by the tokens that it used.
func (l *Limiter) Release(t *Ticket, tokens int) {
	if l.tokens > 0 {
		l.mu.Lock()
		if t.counted {
			l.spent += tokens - t.tokens
			t.tokens = tokens
		}
		l.mu.Unlock()
		select {
		case l.released <- struct{}{}:
		default:
		}
	}
	if l.slots != nil {
		<-l.slots
	}
}

// Pause lets no request start for d.
func (l *Limiter) Pause(d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := time.Now().Add(d); until.After(l.paused) {
		l.paused = until
	}
}
