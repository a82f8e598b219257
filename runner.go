package belay

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"
)

// A Runner runs turns for a service, detached from whoever asked for them. Such a
// turn stays [Turn.Due] until it has an outcome, so any process can take it up with
// [Runner.Work] after a crash, a deploy or an approval. Package host is built on it.
//
// Each method returns how its turn stands afterwards. A turn that failed is not an
// error: the failure is in the Turn. If the context ends, the turn is left due.
type Runner struct {
	// Queue makes the runner only store what it is given, for another to run.
	Queue bool
	// Force takes a session from a driver that still has its claim, and fences that driver.
	Force bool
	// Assigned says that a scheduler chose this process for the session. Work then leaves
	// a turn only if its agent and this one have different names.
	Assigned bool
	// Pause, once closed, makes runs stop between two steps and leave their turns due.
	Pause <-chan struct{}
	// OnEvent, if set, gets each event of a run. A request that leaves nothing to do,
	// such as a key that was sent before, has none.
	OnEvent func(Event)
}

// Send starts a turn. While the last turn is due, it fails with [ErrBusy].
func (rn Runner) Send(ctx context.Context, s *Session, in Input) (Turn, error) {
	if rn.Queue && in.Stored != nil {
		return Turn{}, invalidInput("another process runs this turn from its log, so the prompt must be stored as it is")
	}
	return rn.run(ctx, s, sendRequest(in))
}

// CallTool starts a turn of one call, as [Session.CallTool] does.
func (rn Runner) CallTool(ctx context.Context, s *Session, tool string, args json.RawMessage, options ...Option) (Turn, error) {
	return rn.run(ctx, s, callRequest(keyOf(options), tool, args))
}

// Resume goes on with the last turn, unless that has succeeded or is due for this agent already.
func (rn Runner) Resume(ctx context.Context, s *Session, options ...Option) (Turn, error) {
	return rn.run(ctx, s, resumeRequest(keyOf(options)))
}

// Work runs the last turn if it is due, and not [Turn.Foreign].
func (rn Runner) Work(ctx context.Context, s *Session) (Turn, error) {
	return rn.run(ctx, s, request{start: runStart{Resumed: true, Automatic: true}})
}

func (rn Runner) run(ctx context.Context, s *Session, req request) (Turn, error) {
	req.runner, req.start.Detached, req.start.Queued = &rn, true, rn.Queue && !req.start.Automatic
	r := s.newRun(ctx, req, func(e Event, _ error) bool {
		if rn.OnEvent != nil {
			rn.OnEvent(e)
		}
		return true
	})
	if err := r.drive(ctx); err != nil {
		return Turn{}, err
	}
	if r.existing != nil {
		return r.existing.seenBy(s.agent), nil
	}
	return r.state.describeTurn(time.Now()).seenBy(s.agent), nil
}

// mayTake reports whether a runner may go on with a turn of owner's unasked.
func (req request) mayTake(owner identity) bool {
	return req.agent.owns(owner) || req.runner.Assigned && !req.agent.namedOtherThan(owner)
}

// claimDetached needs no claim to find that there is nothing to do. It waits up to two
// seconds for a claim that is about to end, since a follower sees a run's outcome a
// moment before its driver lets go.
func (r *run) claimDetached(ctx context.Context) (*journal, plan, error) {
	s, rn := r.session, r.runner
	if r.start.Automatic && (rn.Queue || rn.Force) {
		// Taking the claim fences its last holder, who may still be at work. So see first whether there is anything to do.
		log, err := s.read(ctx)
		if err != nil {
			return nil, plan{}, err
		}
		p, err := log.state.plan(r.request, time.Now())
		// A detached driver is fenced even after its turn's end, or one that hangs there would block the next turn.
		fence := rn.Force && log.state.turn.detached && r.mayTake(log.state.turn.owner)
		switch {
		case fence:
		case err != nil:
			return nil, plan{}, s.wrap(err)
		case p.existing != nil:
			return log, p, nil
		}
	}
	for wait := time.Millisecond; ; wait *= 2 {
		log, err := s.claim(ctx, rn.Force)
		busy := errors.Is(err, ErrBusy)
		if busy {
			log, err = s.read(ctx)
		}
		if err != nil {
			return nil, plan{}, err
		}
		p, err := log.state.plan(r.request, time.Now())
		t := &log.state.turn
		running := t.id != "" && t.end == nil && !t.queued
		switch {
		case err != nil:
			log.close()
			return nil, plan{}, s.wrap(err)
		case !busy || p.existing != nil:
			return log, p, nil
		case running || wait > time.Second:
			return nil, plan{}, s.wrap(ErrBusy)
		}
		sleep(ctx, wait)
	}
}

// A run pauses between two steps. A call that runs children can be one very long step,
// so the children pause too, and then the call is cancelled and left open.

// pauseSignal returns the channel that asks this run to pause, if it can. A child
// can only if every call above it will be made again.
func (r *run) pauseSignal() <-chan struct{} {
	call := r.parent
	switch {
	case r.runner != nil:
		return r.runner.Pause
	case r.session.parent != "" && call.isRunning() && call.Tool.Repeatable && call.pauses.cancel != nil:
		return call.run.pauseSignal()
	}
	return nil
}

// pausing reports whether the run should leave its turn for the next process.
func (r *run) pausing() bool {
	if r.state.turn.stopAsked {
		return false
	}
	select {
	case <-r.pauseSignal():
		return true
	case <-r.callerDone:
		return r.runner != nil
	default:
		return false
	}
}

// suspend ends a run that pauses. A child's tool must not take that for a result,
// so the child returns only once the call is cancelled.
func (r *run) suspend() error {
	if r.runner != nil {
		return nil
	}
	r.parent.pauses.wait()
	return &Error{Code: ControlInterrupted, Reason: "the run was paused, for another process to go on", Err: context.Canceled}
}

// A pauseGroup cancels a call once one of its children has paused and none is in a step.
type pauseGroup struct {
	cancel    context.CancelFunc
	cancelled <-chan struct{}

	mu      sync.Mutex
	working int
	paused  bool
}

// enter and leave count a child's run in and out.
func (g *pauseGroup) enter() { g.add(+1, false) }
func (g *pauseGroup) leave() { g.add(-1, false) }

// wait pauses a child that has entered, until the call is cancelled.
func (g *pauseGroup) wait() {
	g.add(-1, true)
	<-g.cancelled
	g.add(+1, true)
}

func (g *pauseGroup) add(n int, pausing bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.working += n
	g.paused = g.paused || pausing
	if g.paused && g.working == 0 {
		g.cancel()
	}
}

func (g *pauseGroup) hasPaused() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.paused
}
