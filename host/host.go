// Package host runs sessions apart from whoever asked for them, as a service
// must: a run outlives its request, any number of readers follow it, and a turn
// that one process leaves unfinished is taken up by the next.
//
// Package server puts HTTP in front of a [Host], and package cluster spreads its
// runs over many machines.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belay/belay"
)

// Config describes a [Host].
type Config struct {
	// Agent runs the sessions. Its store and its logger are the host's.
	Agent *belay.Agent
	// ForTenant, if set, returns the agent that runs one tenant's sessions, which
	// must have Agent's store, and no shorter ApprovalTimeout. What it returns is kept.
	ForTenant func(ctx context.Context, tenant string) (*belay.Agent, error)
	// ForRun, if set, can return another agent for one run, such as one that works in the session's branch,
	// and what to call at the run's end. It must have the Name and the store of the tenant's, for which nil stands.
	ForRun func(ctx context.Context, key belay.SessionKey) (agent *belay.Agent, release func(), _ error)

	// MaxRuns and MaxTenantRuns, if set, bound the runs that this process has at
	// once. New work beyond them gets [ErrFull]. Turns that go on after an approval
	// or a restart wait for room.
	MaxRuns, MaxTenantRuns int

	// Schedule, if set, hands the running to other processes, which call
	// [Host.Work]. It is called after the work is stored, and by [Host.Recover] for
	// as long as nobody has begun it, so it must be safe to repeat.
	Schedule func(ctx context.Context, key belay.SessionKey) error
	// SweepEvery is how often [Host.Recover] looks for work: 10 s if zero.
	SweepEvery time.Duration
}

// Why a host takes no new work. Nothing was stored, so the caller can try again.
var (
	ErrFull     = errors.New("too many runs are in progress")
	ErrDraining = errors.New("this process is shutting down")
)

// A Host runs the sessions of one store. It is safe for concurrent use. A session
// that is idle or waits for approval costs it nothing.
type Host struct {
	config Config
	logger *slog.Logger
	store  belay.Store

	agents  sync.Map // of *tenantAgent, by tenant
	runs    runs
	drafts  drafts
	reading *semaphore.Weighted // bounds the followers that read the store
}

type tenantAgent struct {
	mu    sync.Mutex
	agent *belay.Agent
}

// New returns a host. Run [Host.Recover] on a goroutine, to take up what an earlier process left.
func New(c Config) (*Host, error) {
	switch {
	case c.Agent == nil:
		return nil, errors.New("host: Config.Agent is nil")
	case min(c.MaxRuns, c.MaxTenantRuns) < 0 || c.SweepEvery < 0:
		return nil, errors.New("host: a limit is negative: leave it zero for the default")
	}
	c.SweepEvery = cmp.Or(c.SweepEvery, 10*time.Second)
	h := &Host{config: c, logger: cmp.Or(c.Agent.Config().Logger, slog.Default())}
	h.store, h.reading = c.Agent.Config().Store, semaphore.NewWeighted(maxReading)
	h.runs.init(c.MaxRuns, c.MaxTenantRuns, h.takeUp)
	return h, nil
}

// Agent returns the agent that runs a tenant's sessions.
func (h *Host) Agent(ctx context.Context, tenant string) (*belay.Agent, error) {
	if h.config.ForTenant == nil {
		return h.config.Agent, nil
	}
	entry, _ := h.agents.LoadOrStore(tenant, new(tenantAgent))
	t := entry.(*tenantAgent)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.agent == nil {
		agent, err := h.config.ForTenant(context.WithoutCancel(ctx), tenant)
		if err == nil {
			err = h.checkExpiry(agent)
		}
		if err != nil {
			return nil, fmt.Errorf("tenant %q: %w", tenant, err)
		}
		t.agent = agent
	}
	return t.agent, nil
}

// madeAgent returns a tenant's agent if that takes no wait, and else nil.
func (h *Host) madeAgent(tenant string) *belay.Agent {
	if h.config.ForTenant == nil {
		return h.config.Agent
	}
	entry, _ := h.agents.Load(tenant)
	t, _ := entry.(*tenantAgent)
	if t == nil || !t.mu.TryLock() {
		return nil
	}
	defer t.mu.Unlock()
	return t.agent
}

// checkExpiry refuses an agent whose approvals would expire before a sweep looks at them.
func (h *Host) checkExpiry(agent *belay.Agent) error {
	own, swept := agent.Config().ApprovalTimeout, h.config.Agent.Config().ApprovalTimeout
	if own > 0 && (swept == 0 || own < swept) {
		return fmt.Errorf("its approvals expire after %v: give host.Config.Agent an ApprovalTimeout that is no longer", own)
	}
	return nil
}

// Session returns a caller's handle on a session, for whatever starts no run:
// reading, steering, forking and deleting.
func (h *Host) Session(ctx context.Context, caller belay.Caller, id string) (*belay.Session, error) {
	agent, err := h.Agent(ctx, caller.Tenant)
	if err != nil {
		return nil, err
	}
	return agent.Session(id).As(caller), nil
}

// Settle is [belay.Session.Settle], after which the turn goes on by itself.
func (h *Host) Settle(ctx context.Context, caller belay.Caller, id string, d belay.Decision) error {
	s, err := h.Session(ctx, caller, id)
	if err == nil {
		err = s.Settle(ctx, d)
	}
	if err == nil {
		h.wake(ctx, belay.SessionKey{Tenant: caller.Tenant, ID: id})
	}
	return err
}

// Interrupt is [belay.Session.Interrupt], which also ends a turn that no process
// is running at present, or that waits for approval.
func (h *Host) Interrupt(ctx context.Context, caller belay.Caller, id string) error {
	s, err := h.Session(ctx, caller, id)
	if err == nil {
		err = s.Interrupt(ctx)
	}
	if err == nil {
		// If this fails, the log has the request for whoever next takes the turn up.
		_, _ = h.work(ctx, belay.SessionKey{Tenant: caller.Tenant, ID: id}, belay.Runner{Queue: true})
	}
	return err
}

// Drain refuses new work, and returns when every run of this process has ended.
// Each finishes its model call or its round of tools, and leaves the rest of its
// turn for the next process. When ctx ends first, those steps are cancelled, and
// Drain returns the context's error once they have stopped, or after five seconds.
func (h *Host) Drain(ctx context.Context) error { return h.runs.drain(ctx) }
