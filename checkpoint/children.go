package checkpoint

// This file runs child sessions in branches.

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/internal/text/clip"
)

// A Brancher gives child sessions branches of their parent's workspace. Its methods are for a
// tool's handler, which should be Repeatable and Delegates: after a crash or an approval, they go on.
type Brancher struct {
	Archive   *Archive
	Workspace Workspace
	// Tools returns tools that work in a branch, and what to close after the child's run, which may
	// be nil. The child gets those that have the names of its own. Its hooks and policy stay.
	Tools func(ctx context.Context, b *Branch) ([]*belay.Tool, io.Closer, error)
}

// brief is for a model that works in a branch.
const brief = "The workspace is a private copy of the user's. Your changes to its files are merged later, and its commits are not."

// Instructions returns a model's instructions for the workspace, as they are for the branch.
func (b *Branch) Instructions(text string) string {
	text = relocator(b.stored.Top, b.Checkout)(text)
	if strings.Contains(text, brief) {
		return text
	}
	return strings.TrimLeft(text+"\n\n"+brief, "\n")
}

// work calls f with the agent as it works in the branch of one of its children.
func (r Brancher) work(ctx context.Context, agent *belay.Agent, name string, f func(child *belay.Session) error) (*Branch, error) {
	b, err := r.Archive.MakeBranch(ctx, childKey(ctx, agent, name), r.Workspace)
	if err != nil {
		return nil, err
	}
	tools, closer, err := r.Tools(ctx, b)
	if err != nil {
		return b, err
	}
	if closer != nil {
		defer closer.Close()
	}
	offer, err := r.Archive.Track(Workspace{Dir: b.Dir, Confined: r.Workspace.Confined})
	if err != nil {
		return b, err
	}
	replace := func(own []*belay.Tool) []*belay.Tool {
		return slices.DeleteFunc(slices.Clone(tools), func(t *belay.Tool) bool {
			return !slices.ContainsFunc(own, func(o *belay.Tool) bool { return o.Name == t.Name })
		})
	}
	agent, err = agent.With(func(c *belay.Config) {
		c.Tools, c.Checks, c.Policy, c.Instructions = replace(c.Tools), replace(c.Checks), b.Policy(c.Policy), b.Instructions(c.Instructions)
		for role, o := range c.Roles {
			o.Tools, o.Policy = replace(o.Tools), b.Policy(o.Policy)
			c.Roles[role] = o
		}
		for i := range c.Hooks {
			c.Hooks[i].Measure, c.Hooks[i].Total = nil, nil // they measure the workspace
		}
		c.Add(offer)
	})
	if err != nil {
		return b, err
	}
	return b, f(agent.Child(ctx, name))
}

func childKey(ctx context.Context, agent *belay.Agent, name string) belay.SessionKey {
	return belay.SessionKey{Tenant: belay.CallFrom(ctx).Caller.Tenant, ID: agent.Child(ctx, name).ID()}
}

// The events that keep a call from doing again what it did before a crash.
const (
	eventMerged belay.EventType = "branch.merged"
	eventTried  belay.EventType = "branch.tried"
)

// emitted reads the body of the event that the call of ctx has stored, if it has.
func emitted[Body any](ctx context.Context, t belay.EventType) (body Body, ok bool) {
	call := belay.CallFrom(ctx)
	for _, e := range call.Emitted(t) {
		var own struct {
			CallID string `json:"call_id"`
		}
		if json.Unmarshal(e.Data, &own) == nil && own.CallID == call.ID {
			return body, json.Unmarshal(e.Data, &body) == nil
		}
	}
	return body, false
}

// CodeMergeConflict is the code of a result whose changes could not be merged.
const CodeMergeConflict belay.Code = "merge_conflict"

type merged struct {
	Child  string `json:"child"`
	Report string `json:"report"`
	Kept   bool   `json:"kept,omitempty"`
}

// handBack merges a child's branch, and reports whether that must be kept for work that the merge has left in it.
func (b *Branch) handBack(ctx context.Context, call belay.Call) (report Report, keep bool, err error) {
	if report, err = b.merge(ctx, Options{}, call); err != nil {
		return report, false, err
	}
	if keep = len(report.left) > 0 || b.mayTrack(report.built, report.Stays.Folders); keep {
		report.left = append(report.left, fmt.Sprintf("What was not merged is kept in %s.", b.Dir))
	}
	return report, keep, nil
}

// mayTrack reports whether git's index seems to name one of some ignored files, or a file in one of some
// ignored folders. A change to those is not a build's, to be made again.
func (b *Branch) mayTrack(files, folders []string) bool {
	if len(files)+len(folders) == 0 {
		return false
	}
	dir, err := nofollow.Open(b.Checkout, filepath.Join(b.Checkout, ".git"), false)
	if err != nil {
		return false
	}
	defer dir.Close()
	info, err := dir.Lstat("index")
	if err != nil {
		return false
	}
	index, err := readFile(dir, info, maxCopied)
	has := func(suffix string) func(string) bool {
		return func(name string) bool { return bytes.Contains(index, []byte(name+suffix)) }
	}
	return err != nil || slices.ContainsFunc(files, has("\x00")) || slices.ContainsFunc(folders, has("/"))
}

// Isolate has run work with agent's child of that name in a branch, and merges the branch if the result's code is
// ok. After a conflict the result has the patch instead, and the branch stays. It fits subagent.Agent.Isolate.
func (r Brancher) Isolate(ctx context.Context, agent *belay.Agent, name string, run func(child *belay.Session) (belay.Result, error)) (result belay.Result, err error) {
	call := belay.CallFrom(ctx)
	b, err := r.work(ctx, agent, name, func(child *belay.Session) error {
		result, err = run(child)
		return err
	})
	if err != nil {
		return result, err
	}
	done, ok := emitted[merged](ctx, eventMerged)
	if !ok && result.Code == belay.CodeOK {
		var report Report
		if report, done.Kept, err = b.handBack(ctx, call); err == nil {
			report.did = "Its changes were merged."
			done.Child, done.Report, ok = b.stored.Key.ID, report.String(), true
			err = call.Emit(eventMerged, done)
		}
	}
	if ok && err == nil {
		result.Notes = append(result.Notes, done.Report)
		if done.Kept {
			return result, nil
		}
		return result, b.Drop(ctx)
	}
	conflict, isConflict := errors.AsType[*Conflict](err)
	if err != nil && !isConflict {
		return result, fmt.Errorf("its changes were not merged: %w", err)
	}
	d, changes, err := b.diff(ctx)
	switch {
	case err != nil:
		return result, err
	case changes == nil:
		return result, b.Drop(ctx)
	case isConflict:
		result.Code = CodeMergeConflict
		result.Notes = append(result.Notes, "None of its changes were merged. "+strings.Join(conflict.reasons, " "))
	}
	result.Text += "\n\n" + d.Patch
	result.Notes = append(result.Notes, fmt.Sprintf("The patch above is not in the workspace. It is kept in the branch of session %s.", b.stored.Key.ID))
	return result, nil
}

// A Try is one of several attempts at a task.
type Try struct {
	Session string        `json:"session"`
	Model   string        `json:"model"`
	Outcome belay.Outcome `json:"outcome"`
	// Files and Lines are the size of its change: the files that git does not ignore, and the lines added and removed.
	Files int `json:"files"`
	Lines int `json:"lines"`
	// Best marks the one that has succeeded with the smallest change.
	Best bool `json:"best,omitempty"`
}

// Tries runs each agent on the input at once, each in a branch, as children that share the budget of the
// call's run. It merges the one that succeeds with the smallest change, so give the input a [belay.Check].
// It then drops all the branches, which stay if none succeeds or after a [*Conflict]. The best one's
// also stays if it has changes that no merge brings, to ignored files that git tracks or outside the workspace.
func (r Brancher) Tries(ctx context.Context, agents []*belay.Agent, in belay.Input) ([]Try, Report, error) {
	type decision struct {
		Tries []Try `json:"tries"`
	}
	call := belay.CallFrom(ctx)
	d, decided := emitted[decision](ctx, eventTried)
	if !decided {
		var err error
		if d.Tries, err = r.tryAll(ctx, agents, in); err != nil {
			return nil, Report{}, err
		}
	}
	best := slices.IndexFunc(d.Tries, func(t Try) bool { return t.Best })
	if best < 0 {
		return d.Tries, Report{}, nil
	}
	if !decided {
		if err := call.Emit(eventTried, d); err != nil {
			return nil, Report{}, err
		}
	}
	var report Report
	var keep bool
	branch := func(t Try) (*Branch, error) {
		return r.Archive.Branch(belay.SessionKey{Tenant: call.Caller.Tenant, ID: t.Session})
	}
	b, err := branch(d.Tries[best])
	if err == nil {
		report, keep, err = b.handBack(ctx, call)
	}
	for i := 0; i < len(d.Tries) && (err == nil || errors.Is(err, ErrNoBranch)); i++ {
		if b, err = branch(d.Tries[i]); err == nil && (i != best || !keep) {
			err = b.Drop(ctx)
		}
	}
	if errors.Is(err, ErrNoBranch) { // it was dropped before a crash
		err = nil
	}
	return d.Tries, report, err
}

func (r Brancher) tryAll(ctx context.Context, agents []*belay.Agent, in belay.Input) ([]Try, error) {
	tries, errs := make([]Try, len(agents)), make([]error, len(agents))
	var all sync.WaitGroup
	for i, agent := range agents {
		all.Go(func() { tries[i], errs[i] = r.try(ctx, agent, fmt.Sprint("try-", i+1), in) })
	}
	all.Wait()
	if err := cmp.Or(ctx.Err(), errors.Join(errs...)); err != nil {
		return nil, err
	}
	var best *Try
	for i, t := range tries {
		if t.Outcome.Status == belay.RunSuccess && (best == nil || cmp.Or(t.Lines-best.Lines, t.Files-best.Files) < 0) {
			best = &tries[i]
		}
	}
	if best != nil {
		best.Best = true
	}
	return tries, nil
}

// try gives an error only where the attempt has not come to an end.
func (r Brancher) try(ctx context.Context, agent *belay.Agent, name string, in belay.Input) (t Try, _ error) {
	if model := agent.Config().Model; model != nil {
		t.Model = model.Info().Name
	}
	b, err := r.work(ctx, agent, name, func(child *belay.Session) error {
		switch turn, err := child.LastTurn(ctx); {
		case errors.Is(err, belay.ErrNotFound):
			t.Outcome, err = child.Run(ctx, in)
			return unlessFailed(t.Outcome, err)
		case err != nil:
			return err
		case turn.Status == belay.RunFailed && turn.Outcome.ErrorCode == belay.ToolExecutionFailed: // it has had its tries at the check
			t.Outcome = *turn.Outcome
			return nil
		default:
			t.Outcome, err = belay.Finish(child.Resume(ctx))
			return unlessFailed(t.Outcome, err)
		}
	})
	if err != nil {
		return t, err
	}
	t.Session, t.Outcome.Changes, t.Outcome.Text = b.stored.Key.ID, nil, clip.Middle(t.Outcome.Text, maxAnswer)
	err = b.archive.shelf(b.stored.Shelf).use(ctx, func(db *database) error {
		u, err := b.unmerged(ctx, db)
		for _, e := range u.edits {
			if f, ok := e.fileChange(); ok && !e.ignored && err == nil {
				f.Added, f.Removed, err = db.lines(e)
				t.Files, t.Lines = t.Files+1, t.Lines+f.Added+f.Removed
			}
		}
		return err
	})
	return t, err
}

// maxAnswer keeps the record of all the tries within what an event can hold.
const maxAnswer = 16 << 10

func unlessFailed(o belay.Outcome, err error) error {
	if o.Status == belay.RunFailed {
		return nil
	}
	return err
}
