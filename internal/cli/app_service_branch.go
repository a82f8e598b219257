package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/host"
	"github.com/belay/belay/server"
	"github.com/belay/belay/workspace"
)

// forRun assembles an agent for each run of a session that has a branch.
func (v *service) forRun(ctx context.Context, key belay.SessionKey) (*belay.Agent, func(), error) {
	own := v.assembled(key.Tenant)
	s, err := inBranch(ctx, own.Settings, own.archive, key, false)
	if err != nil || s.Branch() == nil {
		return nil, nil, err
	}
	agent, parts, err := own.assembleIn(ctx, s)
	return agent, func() { _ = parts.Close() }, err // a later sandbox removes what this cannot
}

// serviceFiles are the checkpoints of a service that runs its own turns.
type serviceFiles struct {
	*service
	host    *host.Host
	archive *checkpoint.Archive
}

func (f serviceFiles) Branch(ctx context.Context, key belay.SessionKey, create bool) (bool, error) {
	if _, err := f.host.Agent(ctx, key.Tenant); err != nil {
		return false, err
	}
	s, err := inBranch(ctx, f.assembled(key.Tenant).Settings, f.archive, key, create)
	return err == nil && s.Branch() != nil, err
}

func (f serviceFiles) Fork(ctx context.Context, s *belay.Session, id string) error {
	_, _, err := f.archive.ForkAt(ctx, s, id, 0, checkpoint.Workspace{}, checkpoint.Options{})
	return err
}

// masker knows the secrets of a session's branch too, which the workspace may never have had.
func (f serviceFiles) masker(ctx context.Context, session *belay.Session) (func(string) string, error) {
	info, err := session.Info(ctx)
	if err != nil {
		return nil, err
	}
	agent, err := f.host.Agent(ctx, info.Tenant)
	if err != nil {
		return nil, err
	}
	s, err := inBranch(ctx, f.assembled(info.Tenant).Settings, f.archive, info.SessionKey, false)
	if err != nil || s.Branch() == nil {
		return agent.Masker(ctx), err
	}
	tools, err := workspace.Tools(workspace.Config{Dir: s.Workspace, Sandbox: s.Sandbox})
	if err == nil { // a derived agent keeps the secrets of the first
		agent, err = agent.With(func(c *belay.Config) { c.Tools = tools })
	}
	if err != nil {
		return nil, err
	}
	return agent.Masker(ctx), nil
}

func each(f func(string) string, texts []string) (changed []string) {
	for _, text := range texts {
		changed = append(changed, f(text))
	}
	return changed
}

func (f serviceFiles) Diff(ctx context.Context, s *belay.Session) (string, []string, error) {
	d, err := f.archive.Diff(ctx, s)
	mask, maskErr := f.masker(ctx, s)
	if err := cmp.Or(err, maskErr); err != nil {
		return "", nil, err
	}
	return mask(d.Patch), each(mask, d.Missing), nil
}

func (f serviceFiles) Merge(ctx context.Context, s *belay.Session) (server.Merged, error) {
	mask, err := f.masker(ctx, s)
	if err != nil {
		return server.Merged{}, err
	}
	report, err := f.archive.Merge(ctx, s, checkpoint.Options{})
	if conflict, ok := errors.AsType[*checkpoint.Conflict](err); ok {
		return server.Merged{Summary: mask(conflict.Error()), Conflicts: conflict.Paths}, nil
	}
	return server.Merged{Summary: mask(report.String()), Written: each(mask, report.Written), Removed: each(mask, report.Removed)}, err
}
