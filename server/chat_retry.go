package server

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
)

// OpenAI's clients send a request again after a timeout or a lost connection, with no
// idempotency key. They do number their attempts. So attempt 0 always starts a run, and
// this file finds the run that a later attempt belongs to.

const retryHeader = "X-Stainless-Retry-Count"

// retryWindow is how long after its end a run can be joined. A request whose first attempt never
// arrived looks like one whose answer was lost, so a longer time would serve old answers to new requests.
const retryWindow = time.Minute

// retryGrace is how long a run outlives an attempt: the client's longest wait before the next, and some slack.
func retryGrace(attempt int) time.Duration {
	return time.Second/2<<min(attempt, 4) + 2*time.Second
}

// A chatRun is a run that a retry may join.
type chatRun struct {
	id, prefix string
	attempt    int // the latest that joined
	clients    int
	abandoned  bool        // its last client left without a response
	stop       *time.Timer // set while it waits for a retry
	left       time.Time
}

// likelihood ranks runs as the one that a retry belongs to.
func (r *chatRun) likelihood() int {
	switch {
	case r.stop != nil:
		return 2
	case r.clients > 0: // a proxy may not have passed the hang-up on
		return 1
	}
	return 0
}

type retries struct {
	secret string // stands for the token of a caller who has none

	mu      sync.Mutex
	runs    map[string][]*chatRun // by prefix, newest first
	refused map[account]time.Time
	swept   time.Time
}

// joinChat returns the run of a request that numbers its attempts, and nil for any other.
func (x *exchange) joinChat(body []byte, mayRedact bool) (*chatRun, error) {
	attempt, err := strconv.Atoi(x.r.Header.Get(retryHeader))
	if err != nil || attempt < 0 {
		return nil, nil //nolint:nilerr // some clients send "omit"
	}
	// Equal requests get ids with one prefix, by which another server finds their runs. The
	// token is hashed too, or the id would let its readers guess a prompt that a hook has redacted.
	secret := x.r.Header.Get("Authorization")
	if secret == "" && mayRedact {
		secret = x.retries.secret
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %x", x.caller.Tenant, x.caller.User, secret, sha256.Sum256(body)))
	prefix := fmt.Sprintf("chatcmpl-%.10x", sum)
	var stored []string
	if attempt > 0 {
		list, err := x.sessions(belay.Filter{User: x.caller.User, TopLevel: true, Limit: maxPageSize})
		if err != nil {
			return nil, err
		}
		for _, info := range list {
			if strings.HasPrefix(info.ID, prefix) && (info.Status == belay.RunUnfinished || time.Since(info.Updated) < retryWindow) {
				stored = append(stored, info.ID)
			}
		}
	}
	return x.retries.join(x.caller, prefix, attempt, stored), nil
}

// join picks an earlier attempt's run, or else a new one. Stored has the ids that any server gave such requests of late.
func (t *retries) join(caller belay.Caller, prefix string, attempt int, stored []string) *chatRun {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	// After a refusal a retry is to be expected that has no run, and must not take another request's.
	refused := time.Since(t.refused[account{caller.Tenant, caller.User}]) < retryWindow
	var candidates []*chatRun
	for _, r := range t.runs[prefix] {
		stored = slices.DeleteFunc(stored, func(id string) bool { return id == r.id })
		if r.attempt < attempt && !r.expired() && (r.abandoned || !refused) {
			candidates = append(candidates, r)
		}
	}
	var run *chatRun
	if len(candidates) > 0 {
		run = slices.MaxFunc(candidates, func(a, b *chatRun) int { return cmp.Or(a.likelihood()-b.likelihood(), a.attempt-b.attempt) })
	} else {
		run = &chatRun{id: prefix + strings.ToLower(rand.Text()[:12]), prefix: prefix}
		if len(stored) > 0 && !refused {
			run.id = stored[0]
		}
		t.runs[prefix] = slices.Insert(t.runs[prefix], 0, run)
	}
	if run.stop != nil {
		run.stop.Stop()
	}
	run.attempt, run.abandoned, run.stop = attempt, false, nil
	run.clients++
	return run
}

// leave ends an attempt. If that got no response, stop is given, and is called unless a retry comes in time.
func (t *retries) leave(run *chatRun, stop func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	run.clients--
	run.left = time.Now()
	if run.clients > 0 || stop == nil {
		return
	}
	var timer *time.Timer
	timer = time.AfterFunc(retryGrace(run.attempt), func() {
		t.mu.Lock()
		due := run.stop == timer
		if due {
			run.stop = nil
		}
		t.mu.Unlock()
		if due {
			stop()
		}
	})
	run.abandoned, run.stop = true, timer
}

// refuse notes that a caller was told to try again.
func (t *retries) refuse(caller belay.Caller) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	t.refused[account{caller.Tenant, caller.User}] = time.Now()
}

func (r *chatRun) expired() bool { return r.clients == 0 && time.Since(r.left) > retryWindow }

func (t *retries) sweep() {
	if t.runs == nil {
		t.runs, t.refused = map[string][]*chatRun{}, map[account]time.Time{}
	}
	if time.Since(t.swept) < retryWindow {
		return
	}
	t.swept = time.Now()
	maps.DeleteFunc(t.refused, func(_ account, at time.Time) bool { return time.Since(at) > retryWindow })
	for prefix, runs := range t.runs {
		t.runs[prefix] = slices.DeleteFunc(runs, (*chatRun).expired)
		if len(t.runs[prefix]) == 0 {
			delete(t.runs, prefix)
		}
	}
}
