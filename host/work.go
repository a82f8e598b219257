package host

import (
	"context"
	"time"

	"github.com/belay/belay"
)

// Work does what a session has to do, on this goroutine, and returns the status
// that it leaves the session in. It is what a worker calls for a key that was given
// to [Config.Schedule]. If the session has nothing to do, it does nothing. A turn
// that fails is a status and no error. Beyond the host's limits, it gives [ErrFull].
//
// Cancelling ctx is like the end of a drain: the status stays [belay.RunUnfinished],
// for another process. Force takes the session from a driver that seems frozen,
// whose next append then fails.
func (h *Host) Work(ctx context.Context, key belay.SessionKey, force bool) (belay.RunStatus, error) {
	if err := h.runs.enter(key, true); err != nil {
		return belay.RunUnfinished, err
	}
	defer h.runs.leave(key)
	return h.work(ctx, key, belay.Runner{Force: force, Assigned: true})
}

func (h *Host) work(ctx context.Context, key belay.SessionKey, runner belay.Runner) (belay.RunStatus, error) {
	began := false
	runner.OnEvent = func(belay.Event) { began = true }
	turn, err := h.drive(ctx, belay.Caller{Tenant: key.Tenant}, key.ID, runner, belay.Runner.Work)
	switch {
	case err != nil || turn.Due && (began || !turn.Foreign):
		return belay.RunUnfinished, err
	case turn.Due || turn.Outcome == nil: // the turn is not this host's, so no worker should come back for it
		return belay.RunInterrupted, nil
	}
	return turn.Status, nil
}

// scheduleTime bounds how long a caller waits for a scheduler that is down.
const scheduleTime = 3 * time.Second

// wake sees to it that stored work gets done, and reports whether the scheduler
// answered in time. Where it fails, a sweep tries again.
func (h *Host) wake(ctx context.Context, key belay.SessionKey) bool {
	if h.config.Schedule == nil {
		h.runs.await(key)
		return true
	}
	// A worker runs what it is given, so another agent's turn must not reach this scheduler.
	s, err := h.Session(ctx, belay.Caller{Tenant: key.Tenant}, key.ID)
	var turn belay.Turn
	if err == nil {
		turn, err = s.LastTurn(context.WithoutCancel(ctx))
	}
	h.report(key, err)
	return err != nil || turn.Foreign || h.schedule(ctx, key)
}

func (h *Host) schedule(ctx context.Context, key belay.SessionKey) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), scheduleTime)
	defer cancel()
	h.report(key, h.config.Schedule(ctx, key))
	return ctx.Err() == nil
}

// takeUp runs a session for which [runs] has made room.
func (h *Host) takeUp(key belay.SessionKey) {
	defer h.runs.leave(key)
	_, err := h.work(context.Background(), key, belay.Runner{})
	h.report(key, err)
}
