// Package breaker is a circuit breaker: it keeps callers away from something that
// has failed several times in a row, and lets one of them try again after a pause.
package breaker

import (
	"sync"
	"time"
)

const (
	threshold = 3
	pause     = time.Minute
)

// A Breaker is safe for concurrent use. The zero value lets every call through.
type Breaker struct {
	mu        sync.Mutex
	failures  int // in a row
	openUntil time.Time
}

// Allow reports whether a call may go ahead. After the pause it allows one, and
// refuses the rest until that one has succeeded or another pause has passed.
func (b *Breaker) Allow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures < threshold {
		return true
	}
	now := time.Now()
	if now.Before(b.openUntil) {
		return false
	}
	b.openUntil = now.Add(pause)
	return true
}

// Succeed closes the breaker.
func (b *Breaker) Succeed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures = 0
}

// Fail counts a failure. The third in a row opens the breaker.
func (b *Breaker) Fail() { b.count(1) }

// Trip opens the breaker at once, for a failure that is sure to be repeated.
func (b *Breaker) Trip() { b.count(threshold) }

func (b *Breaker) count(failures int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failures += failures
	if b.failures >= threshold {
		b.openUntil = time.Now().Add(pause)
	}
}
