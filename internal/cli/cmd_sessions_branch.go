package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

func mergeCommand(p process) *cobra.Command {
	cmd := moveCommand(p, "merge SESSION", 1, func(ctx context.Context, m mover) (checkpoint.Report, error) {
		report, err := m.archive.Merge(ctx, m.session, m.options)
		if errors.Is(err, checkpoint.ErrNoBranch) {
			err = fmt.Errorf("%w, so there is nothing to merge: start one with belay run --branch", err)
		}
		return report, err
	})
	cmd.Short = "Bring the changes in a session's branch into its workspace"
	cmd.Long = `Bring the changes in a session's branch into its workspace, three-way. If both have
changed the same lines, name those files and change nothing. The branch stays until
belay sessions rm drops it.`
	cmd.Example = "  belay sessions merge k3xq7w2mfa"
	return cmd
}

func forkCommand(p process) *cobra.Command {
	var at string
	var move checkpoint.Options
	var owner belay.Caller
	cmd := &cobra.Command{
		Use: "fork SESSION [NEW]", Short: "Copy a session, and print the copy's id", Args: arguments(1, 2),
		Long: `Copy a session, and print the copy's id. With --at, the copy ends just before a call
or a turn, and gets a branch with the files as they were then.`,
		Example: "  belay sessions fork k3xq7w2mfa\n  belay sessions fork k3xq7w2mfa other-way --at call_7Hq2",
	}
	cmd.Flags().Var((*nameFlag)(&at), "at", "the `ID` of a call or a turn, as belay sessions rewind lists them")
	addTenantFlag(cmd, &owner.Tenant)
	addMoveFlags(cmd, &move)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, id := cmd.Context(), append(args, newSessionID())[1]
		return p.withArchive(func(agent *belay.Agent, archive *checkpoint.Archive) (err error) {
			session := agent.Session(args[0]).As(owner)
			var before int64
			var w checkpoint.Workspace
			if at != "" {
				if before, err = findPoint(ctx, session, at); err == nil {
					w, err = p.workspaceOf(ctx, archive, session, owner.Tenant)
				}
			}
			if err != nil {
				return err
			}
			fork, report, err := archive.ForkAt(ctx, session, id, before, w, move)
			if err != nil {
				return term.WithRemedy(err, cmd.CommandPath(), sameArguments(cmd, args))
			}
			if b, err := archive.Branch(belay.SessionKey{Tenant: owner.Tenant, ID: id}); err == nil {
				p.note(term.Dim, "The fork has a branch, in %s. %s", b.Dir, report)
			}
			_, err = fmt.Fprintln(p.stdout, fork.ID())
			return err
		})
	}
	return cmd
}

// workspaceOf returns where a session has worked, with what its settings hide. That is nowhere if it has had no folder.
func (p process) workspaceOf(ctx context.Context, archive *checkpoint.Archive, session *belay.Session, tenant string) (checkpoint.Workspace, error) {
	dir, err := archive.Dir(ctx, session)
	if err != nil || tenant != "" { // a tenant's has nothing around it or hidden in it
		return checkpoint.Workspace{Dir: dir}, err
	}
	o := options{process: p}
	if err := o.recall(ctx, session); err != nil {
		return checkpoint.Workspace{}, err
	}
	if o.Workspace = cmp.Or(dir, o.Workspace); o.Workspace == "" {
		return checkpoint.Workspace{}, nil
	}
	o.Remembered = slices.DeleteFunc(o.Remembered, func(v config.Value) bool { return v.Name != "hide" }) // others may have been withheld
	s, err := o.settings()
	if err != nil {
		return checkpoint.Workspace{}, err
	}
	return toBranch(s)
}
