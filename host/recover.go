package host

import (
	"cmp"
	"context"
	"time"

	"github.com/belay/belay"
)

// Recover takes up the turns that have work to do and no process doing it: those
// that a crash or a drain left, that were approved from elsewhere, or whose
// approvals have expired. It looks now and then every SweepEvery, until ctx ends or
// the host drains, and logs what goes wrong. Any number of processes may call it.
//
// It takes only turns that a host of the same agent started (see [belay.Config.Name]), so a
// store can be shared with other agents, the command line, or a program that calls [belay.Session.Send].
func (h *Host) Recover(ctx context.Context) {
	tick := time.NewTicker(h.config.SweepEvery)
	defer tick.Stop()
	var idle map[belay.SessionKey]idleMark
	for {
		var err error
		idle, err = h.sweep(ctx, idle)
		if err != nil && ctx.Err() == nil {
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

// An idleMark says for how long a session that only seemed to have work need not be read again.
type idleMark struct {
	events int64
	until  time.Time // or zero, for as long as the log does not grow
}

func (i idleMark) holds(s belay.SessionInfo) bool {
	return i.events == s.Events && (i.until.IsZero() || time.Now().Before(i.until))
}

// sweep wakes the sessions that have work, and returns those that only seemed to.
func (h *Host) sweep(ctx context.Context, wasIdle map[belay.SessionKey]idleMark) (map[belay.SessionKey]idleMark, error) {
	idle := map[belay.SessionKey]idleMark{}
	filters := []belay.Filter{{Status: belay.RunUnfinished}}
	if timeout := h.config.Agent.Config().ApprovalTimeout; timeout > 0 {
		filters = append(filters, belay.Filter{Status: belay.RunWaiting, UpdatedBefore: time.Now().Add(-timeout)})
	}
	for _, f := range filters {
		f.AllTenants, f.TopLevel, f.Limit = true, true, sweepPage
		for {
			page, err := h.config.Agent.Sessions(ctx, f)
			if err != nil {
				return idle, err
			}
			for _, s := range page {
				if s.Claimed || h.runs.has(s.SessionKey) {
					continue
				}
				if mark := wasIdle[s.SessionKey]; mark.holds(s) {
					idle[s.SessionKey] = mark
					continue
				}
				due, until := h.isDue(ctx, s.SessionKey)
				if !due {
					idle[s.SessionKey] = idleMark{s.Events, until}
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

// isDue reads whether a session has work, and if not, when to look again. It makes
// no tenant's agent, so that one that is slow to make holds up no other.
func (h *Host) isDue(ctx context.Context, key belay.SessionKey) (due bool, until time.Time) {
	agent := h.madeAgent(key.Tenant)
	turn, err := cmp.Or(agent, h.config.Agent).Session(key.ID).As(belay.Caller{Tenant: key.Tenant}).LastTurn(ctx)
	switch {
	case err != nil:
		h.report(key, err)
		return false, time.Now()
	case !turn.Detached:
		return false, time.Time{}
	case turn.Due && turn.Foreign && agent != nil:
		h.logger.Warn("belay: a turn that is due is another agent's, and is left for that. If it is an earlier version of this one, give the two one name",
			"tenant", key.Tenant, "session", key.ID, "owner", turn.Agent)
		return false, time.Time{}
	}
	return turn.Due, turn.Expires
}
