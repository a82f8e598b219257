package script

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"

	"go.starlark.net/starlark"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/natural/internal/step"
)

// Config describes one run of a script. Its functions are called one at a time.
type Config struct {
	// Session is the id of the session that logs the run. Running the script again
	// in it replays what is finished, and goes on from there. If empty, nothing is kept.
	Session string
	Caller  belay.Caller
	Args    []string
	// Path is logged as where the script is, for whoever resumes it. The default is its name.
	Path string
	// Print gets each line that the script prints. If nil, they are dropped.
	Print func(line string)
	// Observe sees the events of the script's session, and those of its steps, tool
	// calls and turns, which are children of that. Replayed ones are from the log.
	Observe func(e belay.Event, replayed bool)
	// OpenModel opens a model that the script asks for by name.
	OpenModel func(name string) (belay.Model, error)
}

// toolName is that of the one call that a run of a script is in its session.
const toolName = "script"

// invocation is that call's arguments.
type invocation struct {
	File string   `json:"file"`
	Args []string `json:"args"`
}

// The events that a script adds to its session.
const (
	eventProgress belay.EventType = "script.progress"
	eventHandled  belay.EventType = "script.handled"
)

// A run is one execution of a script.
//
// Each step, tool call and turn is a child session, named by its path: its number in
// its thread, after the path of whatever started the thread. A thread is
// deterministic, so a rerun meets the same children in the same places, however the
// threads interleave.
type run struct {
	*Script
	Config
	agent       *belay.Agent
	offered     []*belay.Tool
	predeclared starlark.StringDict

	// mu is held by whichever thread is running Starlark, and released while it waits.
	mu sync.Mutex
	// locked has the containers that the items of a parallel map share.
	locked  map[starlark.Value]bool
	handled map[string]*raised
	// printed counts each thread's lines, which an approval must not make it print again.
	printed map[string]int
	err     error

	// output is held while Print or Observe runs.
	output sync.Mutex
}

// Run runs the script from the top, as one turn of its session, under the agent's
// budget. Steps get the agent's model, hooks and policy but not its tools or
// instructions, which are for the script's own calls and turns.
//
// Unless the error is nil, running it again in the same session goes on: after
// [belay.ErrWaiting], once the calls in the outcome are settled. A script or an input
// that the log does not match gives [belay.ErrMismatch].
func (s *Script) Run(ctx context.Context, agent *belay.Agent, config Config) (belay.Outcome, error) {
	r := &run{Script: s, Config: config, agent: agent, locked: map[starlark.Value]bool{}, printed: map[string]int{}}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	tool := &belay.Tool{Name: toolName, Repeatable: true, Delegates: true, Timeout: step.Forever}
	tool.Handler = func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
		return belay.Result{}, r.handle(ctx, fail)
	}
	// The script is the host's own code. What it does passes the gate call by call.
	host, err := agent.With(func(c *belay.Config) {
		r.offered = c.Tools
		if r.Caller.Role != "" && c.Roles != nil {
			r.offered = c.Roles[r.Caller.Role].Tools
		}
		c.Tools, c.Roles, c.Disabled, c.Policy = []*belay.Tool{tool}, nil, nil, nil
		for i, h := range c.Hooks {
			c.Hooks[i] = belay.Hook{Total: h.Total}
		}
	})
	if err != nil {
		return belay.Outcome{}, err
	}
	events, err := r.start(ctx, step.SessionOf(host, r.Session).As(r.Caller))
	if err != nil {
		return belay.Outcome{}, err
	}
	outcome, err := belay.Finish(r.observed(events))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return outcome, r.err
	}
	return outcome, err
}

// start takes up the session's last run of a script if that is not over, and else
// begins another.
func (r *run) start(ctx context.Context, session *belay.Session) (iter.Seq2[belay.Event, error], error) {
	turn, err := session.LastTurn(ctx)
	if err != nil && !errors.Is(err, belay.ErrNotFound) {
		return nil, err
	}
	if err == nil {
		if err := checkNotRewound(ctx, session); err != nil {
			return nil, err
		}
	}
	var last *invocation
	if turn.Call != nil && turn.Call.Name == toolName {
		_ = json.Unmarshal(turn.Call.Args, &last) // other arguments are no script's
	}
	mask := r.agent.Masker(ctx)
	args, err := jsonx.Marshal(invocation{cmp.Or(r.Path, r.name), masked(r.Args, mask)})
	var now invocation // as the log would give it back
	if err = errors.Join(err, json.Unmarshal(args, &now)); err != nil {
		return nil, err
	}
	switch {
	case last != nil && !slices.Equal(masked(last.Args, mask), now.Args):
		return nil, step.Mismatch(clip.Line(fmt.Sprintf("the script was run with the arguments %q", last.Args), 500))
	case last != nil && turn.Result == nil:
		return session.Resume(ctx), nil
	}
	return session.CallTool(ctx, toolName, args), nil
}

// checkNotRewound fails once a rewind has taken back a run. Its children keep their logs,
// so another would pass over steps whose effects are gone.
func checkNotRewound(ctx context.Context, session *belay.Session) error {
	runs := func(events iter.Seq2[belay.Event, error]) (n int, _ error) {
		for e, err := range events {
			if err != nil {
				return 0, err
			}
			if e.Type == belay.EventCallRequested && e.Call.Name == toolName {
				n++
			}
		}
		return n, nil
	}
	all, err := runs(session.Events(ctx, 0))
	standing, historyErr := runs(session.History(ctx))
	if err := cmp.Or(err, historyErr); err != nil || standing == all {
		return err
	}
	return step.Mismatch("a rewind has taken back a run of the script")
}

// masked returns arguments as they are stored. The script itself gets them from its Config.
func masked(args []string, mask func(string) string) []string {
	stored := make([]string, len(args))
	for i, arg := range args {
		stored[i] = mask(arg)
	}
	return stored
}

// handle is the tool's handler. A failure ends the run with the call still open, so
// that the session is failed and not finished.
func (r *run) handle(ctx context.Context, fail context.CancelCauseFunc) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	err := trace(r.execute(ctx))
	if err == nil || ctx.Err() != nil || errors.Is(err, belay.ErrWaiting) {
		return err
	}
	code := belay.ToolExecutionFailed
	if cause, ok := errors.AsType[*belay.Error](err); ok {
		code = cause.Code
	} else if errors.Is(err, belay.ErrMismatch) {
		code = belay.InputInvalid
	}
	r.err = err
	fail(&belay.Error{Code: code, Reason: clip.Middle(err.Error(), 4000)})
	return err
}

func (r *run) execute(ctx context.Context) (err error) {
	defer recoverPanic(&err)
	r.handled = map[string]*raised{}
	for _, e := range belay.CallFrom(ctx).Emitted(eventHandled) {
		failure := new(raised)
		if err := json.Unmarshal(e.Data, failure); err != nil {
			return err
		}
		r.handled[failure.At] = failure
	}
	bare, err := r.agent.With(func(c *belay.Config) { c.Tools, c.Roles, c.Instructions = nil, nil, "" })
	if err != nil {
		return err
	}
	r.predeclared = r.builtins()
	scope := step.NewScope(bare, step.Settings{Name: belay.CallFrom(ctx).Session, Gated: true})
	thread, end := r.newThread(&frame{ctx: ctx, scope: scope})
	defer end()
	_, err = r.program.Init(thread, r.predeclared)
	return err
}

// A frame is what a thread's steps and calls run within.
type frame struct {
	ctx   context.Context
	path  string
	scope *step.Scope
	// reviews are the scopes', outermost first.
	reviews []starlark.Callable
	// within is the step whose model called this thread's function, if one did.
	within *step.Run
	// replaying is set where that call is from the log.
	replaying bool

	count, lines int
}

func frameOf(thread *starlark.Thread) *frame { return thread.Local("frame").(*frame) }

// next returns the path of the thread's next child.
func (f *frame) next() string {
	f.count++
	return f.path + "/" + strconv.Itoa(f.count)
}

// fork returns the frame of another thread.
func (f *frame) fork(path string) *frame {
	return &frame{ctx: f.ctx, path: path, scope: f.scope, reviews: f.reviews, within: f.within, replaying: f.replaying}
}

// knownFailure returns the error to give instead of running a child whose log is unfinished.
func (r *run) knownFailure(f *frame, path string) error {
	if failure := r.handled[path]; failure != nil {
		return failure
	} else if f.replaying {
		return step.Mismatch("the function did not do this when the model called it")
	}
	return nil
}

func (r *run) newThread(f *frame) (_ *starlark.Thread, end func() bool) {
	thread := &starlark.Thread{Print: func(_ *starlark.Thread, line string) {
		f.lines++
		if r.Print != nil && f.lines > r.printed[f.path] {
			r.printed[f.path] = f.lines
			r.output.Lock()
			defer r.output.Unlock()
			r.Print(line)
		}
	}}
	thread.SetLocal("frame", f)
	return thread, context.AfterFunc(f.ctx, func() { thread.Cancel("interrupted") })
}

// call calls a function on a thread of its own.
func (r *run) call(f *frame, fn starlark.Callable, args starlark.Tuple, kwargs []starlark.Tuple) (_ starlark.Value, err error) {
	defer recoverPanic(&err)
	thread, end := r.newThread(f)
	defer end()
	v, err := starlark.Call(thread, fn, args, kwargs)
	return v, trace(err)
}

// recoverPanic turns a panic of the interpreter into the thread's error.
func recoverPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the interpreter failed: %v", p)
	}
}

func (r *run) unlocked(f func()) {
	r.mu.Unlock()
	defer r.mu.Lock()
	f()
}

// observed passes events to Observe as they go by.
func (r *run) observed(events iter.Seq2[belay.Event, error]) iter.Seq2[belay.Event, error] {
	return func(yield func(belay.Event, error) bool) {
		for e, err := range events {
			if err == nil {
				r.observe(e, false)
			}
			if !yield(e, err) {
				return
			}
		}
	}
}

func (r *run) observe(e belay.Event, replayed bool) {
	if r.Observe != nil {
		r.output.Lock()
		defer r.output.Unlock()
		r.Observe(e, replayed)
	}
}
