package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/detach"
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

type events = iter.Seq2[belay.Event, error]

// Send starts a turn, and returns once its prompt is stored. The run has the
// values of ctx, and outlives it. Input with the Key of an earlier turn starts
// nothing, even while that one runs. Other input gets [belay.ErrBusy] until the
// last turn has ended. If ctx ends first, the turn may start all the same.
func (h *Host) Send(ctx context.Context, caller belay.Caller, id string, in belay.Input) (Started, error) {
	if in.Stored != nil && h.config.Schedule != nil {
		return Started{}, &belay.Error{Code: belay.InputInvalid, Reason: "another process runs this turn from its log, so the prompt must be stored as it is"}
	}
	return h.start(ctx, caller, id, func(ctx context.Context, s *belay.Session) events { return s.Send(ctx, in) })
}

// CallTool is [Host.Send] for [belay.Session.CallTool].
func (h *Host) CallTool(ctx context.Context, caller belay.Caller, id, tool string, args json.RawMessage) (Started, error) {
	return h.start(ctx, caller, id, func(ctx context.Context, s *belay.Session) events { return s.CallTool(ctx, tool, args) })
}

// Resume is [Host.Send] for [belay.Session.Resume]. Only a turn that failed or
// was interrupted needs it.
func (h *Host) Resume(ctx context.Context, caller belay.Caller, id string) (Started, error) {
	return h.start(ctx, caller, id, resume)
}

func resume(ctx context.Context, s *belay.Session) events { return s.Resume(ctx) }

func (h *Host) start(ctx context.Context, caller belay.Caller, id string, begin func(context.Context, *belay.Session) events) (Started, error) {
	s, err := h.Session(ctx, caller, id)
	if err != nil {
		return Started{}, err
	}
	key, queue := belay.SessionKey{Tenant: caller.Tenant, ID: id}, h.config.Schedule != nil
	if err := h.runs.enter(key, !queue); err != nil {
		return Started{}, err
	}
	opened, ended := make(chan belay.Event, 1), make(chan error, 1)
	go func() {
		status, err := h.drive(context.WithoutCancel(ctx), key, s, detach.Terms{Queue: queue}, begin, opened)
		h.runs.leave(key)
		if status != "" {
			h.report(key, err)
		}
		// Here, since the caller may have left. A busy session can be one that only needs waking.
		needless, repeated := errors.AsType[*detach.Needless](err)
		if queue && status != "" || repeated && needless.Status == string(belay.RunUnfinished) || errors.Is(err, belay.ErrBusy) {
			h.wake(ctx, key)
		}
		ended <- err
	}()

	var first belay.Event
	running := opened
	if queue {
		running = nil // wait for the scheduler too
	}
	select {
	case first = <-running:
	case err = <-ended:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if len(opened) > 0 {
		first, err = <-opened, nil
	}
	if needless, ok := errors.AsType[*detach.Needless](err); ok {
		return Started{id, needless.Turn, needless.After, true}, nil
	} else if err != nil {
		return Started{}, err
	}
	return Started{Session: id, Turn: first.Turn, After: first.Seq - 1}, nil
}

// drive does one run, and sends its first event to opened if that is set. The
// status is empty if the run did not begin. An outcome that is stored is no error.
func (h *Host) drive(ctx context.Context, key belay.SessionKey, s *belay.Session, terms detach.Terms,
	begin func(context.Context, *belay.Session) events, opened chan<- belay.Event,
) (status belay.RunStatus, err error) {
	defer func() { // one session's model or policy must not end all the others
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.runs.lifetime, cancel)()
	terms.Tenant, terms.Session, terms.Pause = key.Tenant, key.ID, h.runs.pause
	draft := h.drafts.open(key)
	defer h.drafts.close(key)

	var seq int64
	stored := false
	for e, err := range begin(detach.With(ctx, terms), s) {
		switch {
		case err != nil && (stored || errors.Is(err, detach.ErrPaused)):
		case err != nil:
			return status, err
		case e.Type == belay.EventTextDelta || e.Type == belay.EventReasoningDelta:
			draft.add(seq, e)
		case e.Type == belay.EventRunStarted:
			draft.forget(e.Seq)
			if status = belay.RunUnfinished; opened != nil {
				opened <- e
			}
		case e.Outcome != nil && e.Seq != 0:
			status, stored = e.Outcome.Status, true
		}
		seq = max(seq, e.Seq)
	}
	return status, nil
}

// report logs the failure of a run that has no caller to tell.
func (h *Host) report(key belay.SessionKey, err error) {
	if err != nil && !errors.Is(err, belay.ErrBusy) && !errors.Is(err, belay.ErrNotFound) && !errors.Is(err, context.Canceled) {
		h.logger.Warn("belay: a turn is left unfinished, for a later sweep", "tenant", key.Tenant, "session", key.ID, "error", err)
	}
}
