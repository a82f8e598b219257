package changes

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/scope"
)

// Track makes an agent record what its runs change in a workspace, which is
// absolute and free of links. It reads nothing of the hidden paths. It wraps the
// policy that c has, so set that first.
func (a Archive) Track(c *belay.Config, workspace string, hidden []string) {
	t := &tracker{archive: a, workspace: workspace}
	for _, name := range hidden {
		if path, err := fspath.Resolve(workspace, name); err == nil && path != workspace && fspath.Within(workspace, path) {
			t.hidden = append(t.hidden, path)
		}
	}
	// Policy, unlike a hook, sees the call as it will run, and again after an approval.
	policy := c.Policy
	c.Policy = func(ctx context.Context, call belay.Call) (verdict belay.Verdict) {
		if policy != nil {
			verdict = policy(ctx, call)
		}
		if verdict.Code == "" {
			t.recording(ctx, call).callBegins(ctx, call, verdict.Ask || call.Access.Ask != "")
		}
		return verdict
	}
	c.Hooks = append(c.Hooks, belay.Hook{Result: func(ctx context.Context, _ belay.ToolCall, result *belay.Result) belay.Verdict {
		call := belay.CallFrom(ctx)
		t.recording(ctx, call).callEnds(call, result)
		return belay.Verdict{}
	}})
}

type tracker struct {
	archive   Archive
	workspace string
	hidden    []string
}

// recording returns that of the call's run, or nil where the call needs none. The
// work of a child is part of its parent's.
func (t *tracker) recording(ctx context.Context, call belay.Call) *recording {
	if call.Tool == nil || call.Tool.ReadOnly {
		return nil
	}
	if parent, ok := scope.Outer[*recording](ctx, t); ok {
		return parent
	}
	if g, ok := ctx.Value(gatheringKey{}).(*Gathering); ok {
		return g.recording(t, call)
	}
	r, _ := scope.Value(ctx, t, func() (*recording, error) {
		return t.newRecording(belay.SessionKey{Tenant: call.Caller.Tenant, ID: call.Session}, call.ID), nil
	})
	return r
}

func (t *tracker) newRecording(key belay.SessionKey, call string) *recording {
	return &recording{
		tracker: t, key: key, call: call, shelf: t.archive.shelf(key.Tenant, t.workspace),
		started: map[string]start{}, others: map[string]bool{},
	}
}

// A recording makes the span of one run.
type recording struct {
	*tracker
	key   belay.SessionKey
	call  string
	shelf shelf

	mu      sync.Mutex
	span    *span
	started map[string]start // by idempotency key
	busy    intervals
	others  map[string]bool // the paths that were written between calls
	pulse   *time.Timer
}

func (r *recording) callBegins(ctx context.Context, call belay.Call, asks bool) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.span == nil {
		r.span = &span{call: r.call, workspace: r.workspace}
		if err := r.shelf.use(ctx, func(db *database) error { return r.begin(ctx, db) }); err != nil {
			r.span.state, r.span.problem = closed, err.Error()
		}
		if r.span.state == open {
			r.pulse = time.AfterFunc(slack/4, r.beat)
		} else if ctx.Err() == nil {
			slog.Warn("belay: this turn will have no diff and no undo", "reason", r.span.problem)
		}
	}
	delete(r.started, call.IdempotencyKey) // one that comes again has been waiting
	if r.pulse != nil {
		r.noteOthersWrites(ctx, call.Access)
	}
	r.started[call.IdempotencyKey] = start{time.Now(), asks}
}

func (r *recording) begin(ctx context.Context, db *database) error {
	if err := r.shelf.recover(ctx, db, r.key); err != nil {
		return err
	}
	r.span.state = open
	_, err := db.look(ctx, r.workspace, r.hidden, nil)
	if problem, ok := errors.AsType[treeError](err); ok {
		r.span.state, r.span.problem = closed, string(problem)
	} else if err != nil {
		return err
	}
	r.span.began = time.Now()
	return cmp.Or(os.WriteFile(r.shelf.mark(r.key), nil, 0o600), db.addSpan(r.key.ID, r.span))
}

// beat leaves a sign of life, by which a later process tells what was written
// before a crash from what was written after it.
func (r *recording) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pulse != nil {
		_ = os.Chtimes(r.shelf.mark(r.key), time.Time{}, time.Now()) // without it, more is in doubt
		r.pulse.Reset(slack / 4)
	}
}

func (r *recording) callEnds(call belay.Call, result *belay.Result) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch s, ok := r.started[call.IdempotencyKey]; {
	case !ok:
	// A command with no facts yet has gone to the background.
	case call.Access.Command != "" && result.Process == nil && result.Code == belay.CodeOK:
		r.started[call.IdempotencyKey] = start{time: s.time}
	default:
		r.busy = append(r.busy, interval{s.time, time.Now()})
		delete(r.started, call.IdempotencyKey)
	}
}

// Close comes when the run has ended its jobs, and still holds its claim.
func (r *recording) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pulse == nil {
		return nil
	}
	r.pulse.Stop()
	r.pulse = nil
	r.busy = append(r.busy, r.sinceStarts()...)
	ctx := context.Background() // an interrupted run is recorded too
	return r.shelf.use(ctx, func(db *database) error {
		if err := db.measure(ctx, r.span, r.busy, r.others); err != nil {
			return err
		}
		return db.closeSpan(r.span)
	})
}
