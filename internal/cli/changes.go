package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changes"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

func archive(home config.Home) changes.Archive {
	return changes.Archive(filepath.Join(home.Dir, "changes"))
}

func (a *assembly) addChanges(context.Context) error {
	a.track(&a.config)
	return nil
}

func (a *assembly) track(c *belay.Config) {
	if !a.NoSnapshots {
		archive(a.Home).Track(c, a.Workspace, a.Sandbox.Hide)
	}
}

// remarkedPatch returns what a session has changed, or "". Lines that start with "# " come
// first where the patch lacks something, and git apply skips them.
func remarkedPatch(ctx context.Context, a changes.Archive, session *belay.Session) (string, error) {
	d, err := a.Diff(ctx, session)
	if errors.Is(err, belay.ErrNotFound) { // nothing has been sent to it yet
		return "", nil
	}
	var remarks strings.Builder
	for _, remark := range diffRemarks(d) {
		fmt.Fprintf(&remarks, "# %s\n", remark)
	}
	return remarks.String() + d.Patch, err
}

func diffRemarks(d changes.Diff) (remarks []string) {
	for _, missing := range d.Missing {
		remarks = append(remarks, "The patch lacks "+missing)
	}
	return append(remarks, d.Notes...)
}

// moveError gives a conflict its remedy, which is a command.
func moveError(err error, way changes.Direction, remedy string) error {
	if _, ok := errors.AsType[*changes.Conflict](err); ok {
		return fmt.Errorf("%w\nTo leave that as it is and %s the rest: %s", err, way, remedy)
	}
	return err
}

// withArchive is withSessions with the snapshots, which that agent deletes with their sessions.
func withArchive(f func(*belay.Agent, changes.Archive) error) error {
	home, err := config.FindHome()
	if err != nil {
		return err
	}
	return withSessions(func(agent *belay.Agent) error {
		agent, err := agent.With(func(c *belay.Config) { c.Store = archive(home).Wrap(c.Store) })
		if err != nil {
			return err
		}
		return f(agent, archive(home))
	})
}

func diffCommand() *cobra.Command {
	var owner belay.Caller
	cmd := &cobra.Command{
		Use:   "diff SESSION",
		Short: "Print what a session changed in its workspace, as a patch",
		Long: `Print what a session changed in its workspace, with commands too, as a patch for
git apply. What git ignores is left out, and so are your own edits between turns.
If the patch lacks anything else, stderr says what, and the exit code is 1.`,
		Example: "  belay sessions diff k3xq7w2mfa\n  belay sessions diff k3xq7w2mfa | git -C ../other-clone apply",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var d changes.Diff
			err := withArchive(func(agent *belay.Agent, archive changes.Archive) (err error) {
				d, err = archive.Diff(cmd.Context(), agent.Session(args[0]).As(owner))
				return err
			})
			if err != nil {
				return err
			}
			if out := term.New(os.Stdout); out.IsTerminal() {
				out.Patch(d.Patch)
			} else if _, err := os.Stdout.WriteString(d.Patch); err != nil {
				return &exitError{exitFailed, err}
			}
			for _, remark := range diffRemarks(d) {
				term.New(os.Stderr).Line(term.Yellow, "%s", remark)
			}
			if len(d.Missing) > 0 {
				return &exitError{code: exitFailed}
			}
			return nil
		},
	}
	addTenantFlag(cmd, &owner.Tenant)
	return cmd
}

func undoCommand() *cobra.Command {
	cmd := moveCommand(changes.Undo)
	cmd.Short = "Take back what a session's last turn changed in its workspace"
	cmd.Long = `Take back the changes of the latest turn that made any, and tell the model. Run it
again for the turn before. If a file has changed since, nothing is undone.
belay sessions redo brings back all that an undo replaced.`
	return cmd
}

func redoCommand() *cobra.Command {
	cmd := moveCommand(changes.Redo)
	cmd.Short = "Bring back what a session's latest undo took away"
	return cmd
}

func moveCommand(way changes.Direction) *cobra.Command {
	var skip bool
	var owner belay.Caller
	cmd := &cobra.Command{
		Use:     string(way) + " SESSION",
		Example: fmt.Sprintf("  belay sessions %s k3xq7w2mfa", way),
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return withArchive(func(agent *belay.Agent, archive changes.Archive) error {
				summary, err := archive.Move(cmd.Context(), agent.Config().Store, agent.Session(args[0]).As(owner), way, skip)
				if err == nil {
					term.New(os.Stdout).Line(term.Plain, "%s", summary)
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
