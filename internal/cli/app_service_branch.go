package cli

import (
	"context"
	"errors"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/host"
	"github.com/belay/belay/server"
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

func (f serviceFiles) Diff(ctx context.Context, s *belay.Session) (string, []string, error) {
	d, err := f.archive.Diff(ctx, s)
	return d.Patch, d.Missing, err
}

func (f serviceFiles) Merge(ctx context.Context, s *belay.Session) (server.Merged, error) {
	report, err := f.archive.Merge(ctx, s, checkpoint.Options{})
	if conflict, ok := errors.AsType[*checkpoint.Conflict](err); ok {
		return server.Merged{Summary: conflict.Error(), Conflicts: conflict.Paths}, nil
	}
	return server.Merged{Summary: report.String(), Written: report.Written, Removed: report.Removed}, err
}
