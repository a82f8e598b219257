package server

import (
	"context"
	"net/http"

	"github.com/belay/belay"
)

// Files is what a server needs to give sessions branches, and to show what they have changed.
// Package checkpoint has the parts, and [host.Config.ForRun] has a session work in its branch.
type Files interface {
	// Branch reports whether a session has a branch. With create it makes one first.
	Branch(ctx context.Context, key belay.SessionKey, create bool) (bool, error)
	// Fork is [belay.Session.Fork], and copies the session's branch if it has one.
	Fork(ctx context.Context, s *belay.Session, id string) error
	// Diff returns what a session has changed, and names what the patch lacks.
	Diff(ctx context.Context, s *belay.Session) (patch string, missing []string, _ error)
	// Merge brings a branch's changes into the workspace, or none of them if there are conflicts.
	Merge(ctx context.Context, s *belay.Session) (merged Merged, _ error)
}

// Merged says what a merge did. Its paths start at the workspace.
type Merged struct {
	Summary   string   `json:"summary"`
	Written   []string `json:"written,omitempty"`
	Removed   []string `json:"removed,omitempty"`
	Conflicts []string `json:"-"`
}

func (x *exchange) sessionKey() belay.SessionKey {
	return belay.SessionKey{Tenant: x.caller.Tenant, ID: x.id()}
}

var errNoFiles = refuse(http.StatusNotImplemented, "no_checkpoints", "this server keeps no checkpoints, so it has no branches or diffs")

// branch gives a new session its branch. One that has begun in the workspace stays there.
func (x *exchange) branch(isNew bool) error {
	if x.config.Files == nil {
		return errNoFiles
	}
	has, err := x.config.Files.Branch(context.WithoutCancel(x.ctx), x.sessionKey(), isNew)
	if err == nil && !has {
		return invalid("session %q has begun with no branch: ask for one in a new session's first turn", x.id())
	}
	return err
}

func (x *exchange) diff() error {
	if x.config.Files == nil {
		return errNoFiles
	}
	agent, err := x.config.Host.Agent(x.ctx, x.caller.Tenant)
	if err != nil {
		return err
	}
	patch, missing, err := x.config.Files.Diff(x.ctx, agent.Session(x.id()).As(x.caller))
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, struct {
		Patch   string   `json:"patch"`
		Missing []string `json:"missing,omitempty"`
	}{agent.Masker(x.ctx)(patch), missing})
}

func (x *exchange) merge() error {
	if x.config.Files == nil {
		return errNoFiles
	}
	if has, err := x.config.Files.Branch(x.ctx, x.sessionKey(), false); err != nil {
		return err
	} else if !has {
		return refuse(http.StatusConflict, "no_branch", "session %q has no branch: its changes are in the workspace already", x.id())
	}
	s, err := x.session(x.id())
	if err != nil {
		return err
	}
	var merged Merged
	err = x.onceReleased(s, func() (err error) {
		merged, err = x.config.Files.Merge(x.ctx, s)
		return err
	})
	switch {
	case err != nil:
		return err
	case len(merged.Conflicts) > 0:
		return refuse(http.StatusConflict, "merge_conflict", "%s", merged.Summary)
	}
	return x.reply(http.StatusOK, merged)
}
