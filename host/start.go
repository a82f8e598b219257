package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/belay/belay"
)

// Started says where a run is to be found.
type Started struct {
	Session string `json:"session"`
	Turn    string `json:"turn"`
	// After is the sequence number from which to follow the run.
	After int64 `json:"after"`
	// Repeated reports that nothing new was started: the input's key is that of
	// this earlier turn, or the turn to resume needed no resuming.
	Repeated bool `json:"repeated,omitempty"`
}

// A request is one of the methods of a Runner, with its arguments.
type request func(belay.Runner, context.Context, *belay.Session) (belay.Turn, error)

// Send starts a turn, and returns once its prompt is stored. The run has the
// values of ctx, and outlives it. Input with the Key of an earlier turn starts
// nothing, even while that one runs. Other input gets [belay.ErrBusy] until the
// last turn has ended. If ctx ends first, the turn may start all the same.
func (h *Host) Send(ctx context.Context, caller belay.Caller, id string, in belay.Input) (Started, error) {
	return h.start(ctx, caller, id, func(r belay.Runner, ctx context.Context, s *belay.Session) (belay.Turn, error) {
		return r.Send(ctx, s, in)
	})
}

// CallTool is [Host.Send] for [belay.Session.CallTool].
func (h *Host) CallTool(ctx context.Context, caller belay.Caller, id, tool string, args json.RawMessage, options ...belay.Option) (Started, error) {
	return h.start(ctx, caller, id, func(r belay.Runner, ctx context.Context, s *belay.Session) (belay.Turn, error) {
		return r.CallTool(ctx, s, tool, args, options...)
	})
}

// Resume is [Host.Send] for [belay.Session.Resume]. Only a turn that failed or
// was interrupted needs it, or one that an earlier version of an unnamed agent began.
func (h *Host) Resume(ctx context.Context, caller belay.Caller, id string, options ...belay.Option) (Started, error) {
	return h.start(ctx, caller, id, func(r belay.Runner, ctx context.Context, s *belay.Session) (belay.Turn, error) {
		return r.Resume(ctx, s, options...)
	})
}

func (h *Host) start(ctx context.Context, caller belay.Caller, id string, req request) (Started, error) {
	if _, err := h.Agent(ctx, caller.Tenant); err != nil {
		return Started{}, err
	}
	key, queue := belay.SessionKey{Tenant: caller.Tenant, ID: id}, h.config.Schedule != nil
	if err := h.runs.enter(key, !queue); err != nil {
		return Started{}, err
	}

	type ending struct {
		turn belay.Turn
		err  error
	}
	opened, ended := make(chan Started, 1), make(chan ending, 1)
	go func() {
		began := false
		runner := belay.Runner{Queue: queue, OnEvent: func(e belay.Event) {
			if e.Type == belay.EventRunStarted {
				began = true
				opened <- Started{Session: id, Turn: e.Turn, After: e.Seq - 1}
			}
		}}
		turn, err := h.drive(context.WithoutCancel(ctx), caller, id, runner, req)
		h.runs.leave(key)
		if began {
			h.report(key, err)
		}
		// Wake here, since the caller may have left. A busy session can be one that only needs waking.
		if began && queue {
			h.schedule(ctx, key)
		} else if !began && turn.Due || errors.Is(err, belay.ErrBusy) {
			h.wake(ctx, key)
		}
		ended <- ending{turn, err}
	}()

	running := opened
	if queue {
		running = nil // wait for the scheduler too
	}
	var end ending
	select {
	case started := <-running:
		return started, nil
	case end = <-ended:
	case <-ctx.Done():
		end.err = ctx.Err()
	}
	switch {
	case len(opened) > 0:
		return <-opened, nil
	case end.err != nil:
		return Started{}, end.err
	}
	return Started{Session: id, Turn: end.turn.ID, After: end.turn.After, Repeated: true}, nil
}

// drive does one run, which a drain pauses and whose deltas followers can read.
func (h *Host) drive(ctx context.Context, caller belay.Caller, id string, runner belay.Runner, req request) (_ belay.Turn, err error) {
	defer func() { // one session's model or policy must not end all the others
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.runs.lifetime, cancel)()
	key := belay.SessionKey{Tenant: caller.Tenant, ID: id}
	agent, err := h.Agent(ctx, key.Tenant)
	if err != nil {
		return belay.Turn{}, err
	}
	if h.config.ForRun != nil && !runner.Queue {
		if own, release, err := h.config.ForRun(ctx, key); err != nil {
			return belay.Turn{}, err
		} else if own != nil {
			agent = own
			defer release()
		}
	}
	draft := h.drafts.open(key)
	defer h.drafts.close(key)

	var seq int64
	onEvent := runner.OnEvent
	runner.Pause = h.runs.pause
	runner.OnEvent = func(e belay.Event) {
		switch e.Type {
		case belay.EventTextDelta, belay.EventReasoningDelta:
			draft.add(seq, e)
		case belay.EventRunStarted:
			draft.forget(e.Seq)
		}
		seq = max(seq, e.Seq)
		if onEvent != nil {
			onEvent(e)
		}
	}
	return req(runner, ctx, agent.Session(id).As(caller))
}

// report logs the failure of a run that has no caller to tell.
func (h *Host) report(key belay.SessionKey, err error) {
	if err != nil && !errors.Is(err, belay.ErrBusy) && !errors.Is(err, belay.ErrNotFound) && !errors.Is(err, context.Canceled) {
		h.logger.Warn("belay: a turn is left unfinished, for a later sweep", "tenant", key.Tenant, "session", key.ID, "error", err)
	}
}
