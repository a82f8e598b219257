package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/bytelock"
	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/scope"
)

// A Workspace is the folder in which an agent's tools work.
type Workspace struct {
	Dir string
	// Checkout, if set, is the top of the repository that Dir is a subfolder of. A branch copies all of it.
	Checkout string
	// Hide has paths of which nothing is to be read. A relative one starts at Dir.
	Hide []string
	// Confined, if set, reports whether the command of the call of ctx can have no effects outside
	// Dir. An undo or a rewind names the others among what it cannot take back.
	Confined func(ctx context.Context) bool
}

// Track returns the offer that makes an agent take checkpoints of a workspace, and report
// [belay.Result.Changes] and [belay.Outcome.Changes]. The work of a child is part of its parent's call.
func (a *Archive) Track(w Workspace) (belay.Offer, error) {
	t, err := a.tracker(w)
	if err != nil {
		return belay.Offer{}, err
	}
	return belay.Offer{Hooks: []belay.Hook{{Measure: t.measure, Total: t.total}}}, nil
}

type tracker struct {
	archive *Archive
	*place
	// branch is set where the place is one.
	branch   *Branch
	confined func(context.Context) bool
}

func (a *Archive) tracker(w Workspace) (t *tracker, err error) {
	t = &tracker{archive: a, place: new(place), confined: w.Confined}
	if t.dir, err = filepath.Abs(w.Dir); err == nil {
		t.dir, err = fspath.Resolve("", t.dir)
	}
	if id := a.idAt(t.dir); id != "" && err == nil {
		if t.branch, err = a.readBranch(id); err == nil {
			t.place = t.branch.place()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the workspace %s: %w", w.Dir, err)
	}
	t.hidden = append(t.hidden, a.hidden(w, t.dir)...)
	slices.Sort(t.hidden)
	t.hidden = slices.Compact(t.hidden)
	return t, nil
}

// hidden returns the paths within a folder that are not to be read.
func (a *Archive) hidden(w Workspace, within string) (paths []string) {
	home, _ := os.UserHomeDir() // without one, "~" is an ordinary name
	dir, _ := filepath.Abs(w.Dir)
	for _, name := range append(slices.Clip(w.Hide), a.dir) {
		if path, err := fspath.Resolve(dir, fspath.ExpandHome(home, name)); err == nil && path != within && fspath.Within(within, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (t *tracker) shelf(tenant string) *shelf {
	if t.branch != nil {
		return t.archive.shelf(t.branch.stored.Shelf)
	}
	return t.archive.shelf(name(tenant, t.dir))
}

// outermost returns the call under which a log has this one's work. In a branch, it is the owner's.
func (t *tracker) outermost(call belay.Call) belay.Call {
	for call.Parent().Session != "" && (t.branch == nil || call.Session != t.branch.stored.Key.ID) {
		call = call.Parent()
	}
	return call
}

func (t *tracker) measure(ctx context.Context) (end func() *belay.Changes) {
	call := belay.CallFrom(ctx)
	top, access := t.outermost(call), call.Access
	declares := access.Command == "" && len(access.Writes) > 0
	anywhere := !call.Tool.ReadOnly && !call.Tool.Delegates && !declares
	if t.branch != nil && t.branch.needs(anywhere, slices.Concat(access.Reads, access.Writes)) {
		if err := t.branch.Fill(ctx); err != nil && ctx.Err() == nil {
			slog.Warn("belay: a branch lacks some of the ignored folders", "reason", err)
		}
	}
	switch {
	case call.Tool.ReadOnly:
		return nothing
	case call.Tool.Delegates:
		return func() *belay.Changes { return t.report(ctx, false) }
	}
	r, err := scope.Value(ctx, t, func() (*recording, error) {
		return &recording{tracker: t, key: belay.SessionKey{Tenant: top.Caller.Tenant, ID: top.Session}}, nil
	})
	if err != nil {
		return nothing
	}
	s := &span{session: top.Session, turn: top.Turn, call: top.ID, workspace: t.dir, reach: anyPath}
	declared, outside := t.relative(access.Writes)
	if declares {
		s.reach = declaredPaths
	} else {
		declared, outside = nil, access.Command == "" && access.Dir == "" || t.confined == nil || !t.confined(ctx)
	}
	if outside {
		s.outside = call.Name
	}
	running := r.begin(ctx, s, declared)
	return func() *belay.Changes { return r.end(context.WithoutCancel(ctx), running) }
}

func nothing() *belay.Changes { return nil }

// relative returns the paths that a checkpoint may read, and reports whether there are others.
func (t *tracker) relative(paths []string) (names []string, others bool) {
	for _, path := range paths {
		name, inside := strings.CutPrefix(filepath.ToSlash(path), t.prefix())
		if inside && !t.hides(name) && !slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
			names = append(names, name)
		} else {
			others = true
		}
	}
	slices.Sort(names)
	return slices.Compact(names), others
}

// A recording opens and closes the spans of one run. Where that fails the run goes on, and the
// log shows later that a call has no span.
type recording struct {
	*tracker
	key belay.SessionKey

	mu sync.Mutex
	// job is open from one call to the next, while a background job runs.
	job    *running
	warned bool
}

// A running span shows to other processes that it is alive.
type running struct {
	*span
	mark *os.File
	stop chan struct{}
	// refs are as they were at its start.
	refs *gitrepo.Refs
}

func (r *recording) begin(ctx context.Context, s *span, declared []string) (call *running) {
	stored := r.checkpoint(ctx, nil, func(db *database, problem treeError) (err error) {
		if s.state = open; problem != "" && s.reach != declaredPaths {
			s.state, s.problem = closed, string(problem)
			r.warn(problem)
		}
		if call, err = r.open(db, s); err != nil {
			return err
		}
		if s.reach == anyPath {
			call.refs = db.watcher(r.place).readRefs()
		}
		return db.declare(r.place, s, declared)
	})
	if !stored {
		call.release()
		return nil
	}
	return call
}

func (r *recording) end(ctx context.Context, call *running) (report *belay.Changes) {
	if call == nil {
		return nil
	}
	r.checkpoint(ctx, call, func(db *database, problem treeError) error {
		changes, err := db.changes(call.span)
		if report = summarise(net(changes), call.span.refs); err != nil || problem != "" || !scope.Busy(ctx) {
			return err
		}
		r.job, err = r.open(db, &span{session: call.session, turn: call.turn, call: call.call, workspace: r.dir, state: open, reach: byJob})
		return err
	})
	return report
}

// Close comes when the run has ended its jobs.
func (r *recording) Close() error {
	r.mu.Lock()
	hasJob := r.job != nil
	r.mu.Unlock()
	if hasJob {
		r.checkpoint(context.Background(), nil, func(*database, treeError) error { return nil })
	}
	return nil
}

// checkpoint ends the span of a job, and that of a call if there is one. Then it calls f in the same transaction.
func (r *recording) checkpoint(ctx context.Context, call *running, f func(*database, treeError) error) (stored bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var ending []*span
	for _, e := range []*running{r.job, call} {
		if e != nil {
			ending = append(ending, e.span)
			defer e.release()
		}
	}
	r.job = nil
	err := r.shelf(r.key.Tenant).use(ctx, func(db *database) error {
		if call != nil && call.refs != nil {
			call.span.refs = db.watcher(r.place).readRefs().MovedSince(call.refs)
		}
		problem, err := db.look(ctx, r.key.Tenant, r.place, ending...)
		if err != nil {
			return err
		}
		return f(db, problem)
	})
	if err != nil {
		r.job.release()
		if r.job = nil; ctx.Err() == nil {
			r.warn(err)
		}
	}
	return err == nil
}

func (r *recording) warn(reason error) {
	if !r.warned {
		r.warned = true
		slog.Warn("belay: a call has no checkpoint, so diff and undo will lack it", "reason", reason)
	}
}

// heartbeat is the time between two signs of life. What changed before the last was not done after a crash.
const heartbeat = 100 * time.Millisecond

func (r *recording) open(db *database, s *span) (*running, error) {
	path := db.shelf.mark(r.key)
	mark, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	beat := func() error { return os.Chtimes(path, time.Time{}, time.Now()) }
	err = beat()
	info, statErr := mark.Stat()
	if err = cmp.Or(err, statErr); err == nil {
		s.began = touched(info)
		err = db.addSpan(s)
	}
	if err == nil {
		_, err = bytelock.Try(mark, s.id)
	}
	if err != nil {
		mark.Close()
		return nil, err
	}
	call := &running{span: s, mark: mark, stop: make(chan struct{})}
	go func() {
		for ticks := time.Tick(heartbeat); ; {
			select {
			case <-ticks:
				_ = beat() // without it, more is in doubt
			case <-call.stop:
				return
			}
		}
	}()
	return call, nil
}

func (c *running) release() {
	if c != nil {
		close(c.stop)
		c.mark.Close()
	}
}

func (t *tracker) total(ctx context.Context) *belay.Changes { return t.report(ctx, true) }

// report sums up the spans of the turn of ctx, or those of its call.
func (t *tracker) report(ctx context.Context, wholeTurn bool) (report *belay.Changes) {
	call := belay.CallFrom(ctx)
	shelf := t.shelf(call.Caller.Tenant)
	if t.outermost(call).Session != call.Session || lastAlive(shelf.mark(belay.SessionKey{Tenant: call.Caller.Tenant, ID: call.Session})).IsZero() {
		return nil
	}
	// Without it, the log only lacks a summary.
	_ = shelf.use(context.WithoutCancel(ctx), func(db *database) error {
		condition, args := `session = ? AND turn = ? AND (? OR call = ?) AND state != 'undone' AND workspace = ?`, []any{call.Session, call.Turn, wholeTurn, call.ID, []byte(t.dir)}
		spans, err := db.spans(condition, args...)
		if err == nil && slices.ContainsFunc(spans, func(s *span) bool { return s.state == open }) {
			_, err = db.look(context.WithoutCancel(ctx), call.Caller.Tenant, t.place)
		}
		changes, loadErr := db.changes(spans...)
		if err := cmp.Or(err, loadErr); err != nil {
			return err
		}
		edits := net(changes)
		if report = summarise(edits, movedRefs(spans)); report == nil || !wholeTurn {
			return nil
		}
		return db.countLines(report, edits)
	})
	return report
}
