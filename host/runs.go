package host

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay"
)

// runs counts the runs of this process, holds them to their limits, and queues
// the sessions that wait for room.
type runs struct {
	limit, tenantLimit int
	takeUp             func(belay.SessionKey)

	// A drain closes pause, and ends lifetime when its time is up.
	pause    chan struct{}
	lifetime context.Context
	cancel   context.CancelFunc
	going    sync.WaitGroup

	mu       sync.Mutex
	draining bool
	total    int
	tenants  map[string]int
	sessions map[belay.SessionKey]int
	queue    []belay.SessionKey
	queued   map[belay.SessionKey]bool
}

func (r *runs) init(limit, tenantLimit int, takeUp func(belay.SessionKey)) {
	r.limit, r.tenantLimit, r.takeUp, r.pause = limit, tenantLimit, takeUp, make(chan struct{})
	r.tenants, r.sessions, r.queued = map[string]int{}, map[belay.SessionKey]int{}, map[belay.SessionKey]bool{}
	r.lifetime, r.cancel = context.WithCancel(context.Background())
}

// enter counts a run, which must then leave.
func (r *runs) enter(key belay.SessionKey, limited bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		return ErrDraining
	}
	// A session has one run at most, so a repeated request needs no room of its own.
	if limited && r.sessions[key] == 0 {
		if err := r.full(key.Tenant); err != nil {
			return err
		}
	}
	r.count(key)
	return nil
}

func (r *runs) full(tenant string) error {
	switch {
	case r.limit > 0 && r.total >= r.limit:
		return fmt.Errorf("%w: the limit is %d", ErrFull, r.limit)
	case r.tenantLimit > 0 && r.tenants[tenant] >= r.tenantLimit:
		return fmt.Errorf("%w: a tenant's limit is %d", ErrFull, r.tenantLimit)
	}
	return nil
}

func (r *runs) count(key belay.SessionKey) {
	r.going.Add(1)
	if r.sessions[key]++; r.sessions[key] == 1 {
		r.total++
		r.tenants[key.Tenant]++
	}
}

func (r *runs) leave(key belay.SessionKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.going.Done()
	if r.sessions[key]--; r.sessions[key] > 0 {
		return
	}
	delete(r.sessions, key)
	r.total--
	if r.tenants[key.Tenant]--; r.tenants[key.Tenant] == 0 {
		delete(r.tenants, key.Tenant)
	}
	// One place is free, so one session at most can have it.
	if i := slices.IndexFunc(r.queue, r.ready); i >= 0 {
		next := r.queue[i]
		r.queue = slices.Delete(r.queue, i, i+1)
		delete(r.queued, next)
		r.begin(next)
	}
}

// await has a session taken up once there is room and its present run has ended.
func (r *runs) await(key belay.SessionKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.queued[key]:
	case r.ready(key):
		r.begin(key)
	default:
		r.queue, r.queued[key] = append(r.queue, key), true
	}
}

func (r *runs) ready(key belay.SessionKey) bool {
	return !r.draining && r.sessions[key] == 0 &&
		(r.limit == 0 || r.total < r.limit) && (r.tenantLimit == 0 || r.tenants[key.Tenant] < r.tenantLimit)
}

func (r *runs) begin(key belay.SessionKey) {
	r.count(key)
	go r.takeUp(key)
}

func (r *runs) has(key belay.SessionKey) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sessions[key] > 0 || r.queued[key]
}

func (r *runs) drain(ctx context.Context) error {
	r.mu.Lock()
	if !r.draining {
		r.draining = true
		close(r.pause)
	}
	busy := r.total > 0
	r.mu.Unlock()
	if !busy {
		return nil
	}
	ended := make(chan struct{})
	go func() { r.going.Wait(); close(ended) }()
	select {
	case <-ended:
		return nil
	case <-ctx.Done():
	}
	r.cancel()
	select {
	case <-ended:
	case <-time.After(stopTime):
	}
	return ctx.Err()
}

// stopTime bounds the wait for cancelled runs, which a store that hangs would hold for ever.
const stopTime = 5 * time.Second
