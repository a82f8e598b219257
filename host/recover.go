package host

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/detach"
)

// Recover takes up the turns that have work to do and no process doing it: those
// that a crash or a drain left, that were approved from elsewhere, or whose
// approvals have expired. It looks now and then every SweepEvery, until ctx ends or
// the host drains, and logs what goes wrong. Any number of processes may call it.
//
// It takes only turns that a host started, so a store can be shared with the
// command line or with a program that calls [belay.Session.Send].
func (h *Host) Recover(ctx context.Context) {
	tick := time.NewTicker(h.config.SweepEvery)
	defer tick.Stop()
	var idle map[belay.SessionKey]idleness
	for {
		var err error
		if idle, err = h.sweep(ctx, idle); err != nil && ctx.Err() == nil {
			h.logger.Warn("belay: looking for unfinished turns", "error", err)
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		case <-h.runs.pause:
			return
		}
	}
}

const sweepPage = 500

// An idleness says for how long a session that only seemed to have work need not be read again.
type idleness struct {
	events int64
	until  time.Time // or zero, for as long as the log does not grow
}

func (i idleness) holds(s belay.SessionInfo) bool {
	return i.events == s.Events && (i.until.IsZero() || time.Now().Before(i.until))
}

// sweep wakes the sessions that have work, and returns those that only seemed to.
func (h *Host) sweep(ctx context.Context, wasIdle map[belay.SessionKey]idleness) (map[belay.SessionKey]idleness, error) {
	idle := map[belay.SessionKey]idleness{}
	filters := []belay.Filter{{Status: belay.RunUnfinished}}
	if timeout := h.config.Agent.Config().ApprovalTimeout; timeout > 0 {
		filters = append(filters, belay.Filter{Status: belay.RunWaiting, UpdatedBefore: time.Now().Add(-timeout)})
	}
	for _, f := range filters {
		for f.AllTenants, f.TopLevel, f.Limit = true, true, sweepPage; ; {
			page, err := h.config.Agent.Sessions(ctx, f)
			if err != nil {
				return idle, err
			}
			for _, s := range page {
				if s.Claimed || h.runs.has(s.SessionKey) {
					continue
				} else if was := wasIdle[s.SessionKey]; was.holds(s) {
					idle[s.SessionKey] = was
				} else if due, until := h.look(ctx, s.SessionKey); !due {
					idle[s.SessionKey] = idleness{s.Events, until}
				} else if !h.wake(ctx, s.SessionKey) {
					return idle, nil // the rest would fare no better
				}
			}
			if len(page) < sweepPage {
				break
			}
			f.After = &page[len(page)-1]
		}
	}
	return idle, nil
}

// look reads whether a session has work, and if not, when to look again. It needs
// no tenant's agent, so that one that is slow to make holds up no other.
func (h *Host) look(ctx context.Context, key belay.SessionKey) (due bool, until time.Time) {
	s := h.config.Agent.Session(key.ID).As(belay.Caller{Tenant: key.Tenant})
	_, err := h.drive(ctx, key, s, detach.Terms{Automatic: true, Queue: true, Look: true}, resume, nil)
	if needless, ok := errors.AsType[*detach.Needless](err); ok {
		return needless.Status == string(belay.RunUnfinished), needless.Until
	}
	h.report(key, err)
	return false, time.Now()
}
