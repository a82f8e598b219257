package host

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/detach"
)

// Work does what a session has to do, on this goroutine, and returns the status
// that it leaves the session in. It is what a worker calls for a key that was given
// to [Config.Schedule]. If the session has nothing to do, it does nothing. A turn
// that fails is a status and no error.
//
// Cancelling ctx is like the end of a drain: the status stays [belay.RunUnfinished],
// for another process. Force takes the session from a driver that seems frozen,
// whose next append then fails.
func (h *Host) Work(ctx context.Context, key belay.SessionKey, force bool) (belay.RunStatus, error) {
	if err := h.runs.enter(key, false); err != nil {
		return belay.RunUnfinished, err
	}
	defer h.runs.leave(key)
	return h.goOn(ctx, key, detach.Terms{Force: force})
}

// inspect returns a session's status and runs nothing, but ends a turn that was
// asked to stop while it had no driver.
func (h *Host) inspect(ctx context.Context, key belay.SessionKey) (belay.RunStatus, error) {
	return h.goOn(ctx, key, detach.Terms{Queue: true})
}

func (h *Host) goOn(ctx context.Context, key belay.SessionKey, terms detach.Terms) (belay.RunStatus, error) {
	s, err := h.Session(ctx, belay.Caller{Tenant: key.Tenant}, key.ID)
	if err != nil {
		return belay.RunUnfinished, err
	}
	terms.Automatic = true
	status, err := h.drive(ctx, key, s, terms, resume, nil)
	if needless, ok := errors.AsType[*detach.Needless](err); ok {
		return belay.RunStatus(needless.Status), nil
	} else if status == "" {
		status = belay.RunUnfinished
	}
	return status, err
}

// scheduleTime bounds how long a caller waits for a scheduler that is down.
const scheduleTime = 3 * time.Second

// wake sees to it that stored work gets done, and reports whether that is under
// way. Where it is not, a sweep tries again.
func (h *Host) wake(ctx context.Context, key belay.SessionKey) bool {
	if h.config.Schedule == nil {
		h.runs.await(key)
		return true
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), scheduleTime)
	defer cancel()
	err := h.config.Schedule(ctx, key)
	h.report(key, err)
	return err == nil
}

// takeUp runs a session for which [runs] has made room.
func (h *Host) takeUp(key belay.SessionKey) {
	defer h.runs.leave(key)
	_, err := h.goOn(context.Background(), key, detach.Terms{})
	h.report(key, err)
}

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
	var idle map[belay.SessionKey]int64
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

// sweep returns the sessions that only seemed to have work, with the lengths of
// their logs, so that the next sweep need not read them again.
func (h *Host) sweep(ctx context.Context, wasIdle map[belay.SessionKey]int64) (map[belay.SessionKey]int64, error) {
	idle := map[belay.SessionKey]int64{}
	filters := []belay.Filter{{Status: belay.RunUnfinished}}
	if h.approvalTimeout > 0 {
		filters = append(filters, belay.Filter{Status: belay.RunWaiting, UpdatedBefore: time.Now().Add(-h.approvalTimeout)})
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
				}
				status := belay.RunStatus("")
				if wasIdle[s.SessionKey] != s.Events {
					status, err = h.inspect(ctx, s.SessionKey)
					h.report(s.SessionKey, err)
				}
				switch status {
				case belay.RunWaiting: // on a longer timeout than the present one
				case belay.RunUnfinished:
					if err == nil && !h.wake(ctx, s.SessionKey) {
						return idle, nil // the rest would fare no better
					}
				default:
					idle[s.SessionKey] = s.Events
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
