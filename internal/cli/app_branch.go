package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/sandbox"
)

// toBranch describes the workspace with its checkout, which a branch copies whole.
func toBranch(s *config.Settings) (checkpoint.Workspace, error) {
	w := tracked(s)
	cfg := s.Sandbox
	cfg.Protect = nil // which would take a walk
	box, err := sandbox.New(cfg)
	if err != nil {
		return w, err
	}
	w.Checkout = box.Checkout()
	return w, box.Close()
}

// inBranch returns the settings for a session: those of its branch, if it has one or is to get one.
func inBranch(ctx context.Context, s *config.Settings, archive *checkpoint.Archive, key belay.SessionKey, create bool) (*config.Settings, error) {
	b, err := archive.Branch(key)
	if errors.Is(err, checkpoint.ErrNoBranch) {
		if !create {
			return s, nil
		}
		if s.NoSnapshots {
			return nil, errNoCopies
		}
		var w checkpoint.Workspace
		if w, err = toBranch(s); err == nil {
			b, err = archive.MakeBranch(ctx, key, w)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case b.Of != s.Workspace:
		return nil, fmt.Errorf("session %q works in a branch of %s: go on from that folder, or name it with --workspace", key.ID, b.Of)
	}
	return s.InBranch(b), nil
}

// forSession is inBranch for the user's own session.
func (o *options) forSession(ctx context.Context, s *config.Settings, id string) (*config.Settings, error) {
	archive := openArchive(s.Home)
	defer archive.Close()
	s, err := inBranch(ctx, s, archive, belay.SessionKey{ID: id}, o.branch)
	if err != nil && ctx.Err() != nil {
		return nil, &exitError{code: exitInterrupted}
	}
	return s, err
}

// checkCanBranch refuses --branch for a session that has begun in the workspace.
func (o *options) checkCanBranch(ctx context.Context, id string) error {
	if !o.branch {
		return nil
	}
	return o.withArchive(func(agent *belay.Agent, archive *checkpoint.Archive) error {
		_, missing := agent.Session(id).Info(ctx)
		if _, err := archive.Branch(belay.SessionKey{ID: id}); missing != nil || !errors.Is(err, checkpoint.ErrNoBranch) {
			return nil
		}
		return &belay.Error{Code: belay.InputInvalid, Reason: fmt.Sprintf("session %q has begun with no branch: start a new one, or copy it with belay sessions fork --at", id)}
	})
}

// dropUnused deletes the branch of a session that never began.
func (p process) dropUnused(ctx context.Context, id string) {
	ctx = context.WithoutCancel(ctx)
	_ = p.withArchive(func(agent *belay.Agent, _ *checkpoint.Archive) error { // or belay sessions rm does
		if _, err := agent.Session(id).Info(ctx); !errors.Is(err, belay.ErrNotFound) {
			return nil
		}
		return agent.Session(id).Delete(ctx)
	})
}

// assembleIn returns an assembly like a for other settings, which must be closed.
func (a *assembly) assembleIn(ctx context.Context, s *config.Settings) (*belay.Agent, *assembly, error) {
	in := &assembly{process: a.process, Settings: s, archive: a.archive, checking: a.checking, copied: true}
	in.config = belay.Config{Name: a.config.Name, Store: a.config.Store, OnApproval: a.config.OnApproval}
	agent, err := in.build(ctx, a.models)
	return agent, in, err
}

var errNoCopies = errors.New("a branch is a copy of the workspace, and --no-snapshots keeps none: drop that setting")

func (a *assembly) brancher() (checkpoint.Brancher, error) {
	if a.NoSnapshots && a.Branch() == nil {
		return checkpoint.Brancher{}, errNoCopies
	}
	w, err := toBranch(a.Settings)
	return checkpoint.Brancher{Archive: a.ownArchive(), Workspace: w, Tools: a.branchTools}, err
}

func (a *assembly) branchTools(ctx context.Context, b *checkpoint.Branch) ([]*belay.Tool, io.Closer, error) {
	s := a.InBranch(b)
	s.Unpublish() // one sandbox can have a port at a time
	agent, parts, err := a.assembleIn(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	return append(agent.Config().Tools, agent.Config().Checks...), parts, nil
}
