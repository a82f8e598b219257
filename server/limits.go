package server

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/belay/belay"
)

// rates holds a bucket of requests for each user who has lately made some.
type rates struct {
	mu      sync.Mutex
	buckets map[account]*rate.Limiter
	swept   time.Time
}

type account struct{ tenant, user string }

func (r *rates) take(caller belay.Caller, perMinute int) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.buckets == nil {
		r.buckets = map[account]*rate.Limiter{}
	}
	if now.Sub(r.swept) > time.Minute { // drop full buckets, which equal new ones
		maps.DeleteFunc(r.buckets, func(_ account, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(perMinute) })
		r.swept = now
	}
	who := account{caller.Tenant, caller.User}
	if r.buckets[who] == nil {
		r.buckets[who] = rate.NewLimiter(rate.Limit(perMinute)/60, perMinute)
	}
	if r.buckets[who].AllowN(now, 1) {
		return nil
	}
	return refuse(http.StatusTooManyRequests, "rate_limited", "you are over the limit of %d requests a minute", perMinute).
		retryIn(max(time.Second, time.Minute/time.Duration(perMinute)))
}

// streams counts the open streams of each tenant.
type streams struct {
	mu   sync.Mutex
	open map[string]int
}

func (s *streams) enter(tenant string, limit int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[tenant] >= limit {
		return refuse(http.StatusTooManyRequests, "too_many_streams", "your tenant is at its limit of %d open streams: close one", limit).retryIn(time.Second)
	}
	if s.open == nil {
		s.open = map[string]int{}
	}
	s.open[tenant]++
	return nil
}

func (s *streams) leave(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[tenant]--
	if s.open[tenant] == 0 {
		delete(s.open, tenant)
	}
}
