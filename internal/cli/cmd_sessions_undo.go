package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changes"
	"github.com/belay/belay/internal/cli/term"
)

func undoCommand(p process) *cobra.Command {
	cmd := moveCommand(p, changes.Undo)
	cmd.Short = "Take back what a session's last turn changed in its workspace"
	cmd.Long = `Take back the changes of the latest turn that made any, and tell the model. Run it
again for the turn before. If a file has changed since, nothing is undone.
belay sessions redo brings back all that an undo replaced.`
	return cmd
}

func redoCommand(p process) *cobra.Command {
	cmd := moveCommand(p, changes.Redo)
	cmd.Short = "Bring back what a session's latest undo took away"
	return cmd
}

func moveCommand(p process, way changes.Direction) *cobra.Command {
	var skip bool
	var owner belay.Caller
	cmd := &cobra.Command{
		Use:     string(way) + " SESSION",
		Example: fmt.Sprintf("  belay sessions %s k3xq7w2mfa", way),
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return p.withArchive(func(agent *belay.Agent, archive changes.Archive) error {
				summary, err := archive.Move(cmd.Context(), agent.Config().Store, agent.Session(args[0]).As(owner), way, skip)
				if err == nil {
					p.say("%s", summary)
				}
				skipping := cmd.CommandPath() + " --skip " + term.Quote(args[0])
				if owner.Tenant != "" {
					skipping += " --tenant " + term.Quote(owner.Tenant)
				}
				return moveError(err, way, skipping)
			})
		},
	}
	addTenantFlag(cmd, &owner.Tenant)
	cmd.Flags().BoolVar(&skip, "skip", false, fmt.Sprintf("leave the files that cannot be put back without a loss, and %s the rest", way))
	return cmd
}

// moveError gives a conflict its remedy, which is a command.
func moveError(err error, way changes.Direction, remedy string) error {
	if _, ok := errors.AsType[*changes.Conflict](err); ok {
		return fmt.Errorf("%w\nTo leave that as it is and %s the rest: %s", err, way, remedy)
	}
	return err
}
