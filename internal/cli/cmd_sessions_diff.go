package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/term"
)

// annotatedPatch returns what a session has changed, or "". Lines that start with "# " come
// first where the patch lacks something, and git apply skips them.
func annotatedPatch(ctx context.Context, a *checkpoint.Archive, session *belay.Session) (string, error) {
	d, err := a.Diff(ctx, session)
	if errors.Is(err, belay.ErrNotFound) { // nothing has been sent to it yet
		return "", nil
	}
	var notes strings.Builder
	for _, note := range diffNotes(d) {
		fmt.Fprintf(&notes, "# %s\n", note)
	}
	return notes.String() + d.Patch, err
}

func diffNotes(d checkpoint.Diff) (notes []string) {
	for _, missing := range d.Missing {
		notes = append(notes, "The patch lacks "+missing)
	}
	return append(notes, d.Notes...)
}

func diffCommand(p process) *cobra.Command {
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
			var d checkpoint.Diff
			err := p.withArchive(func(agent *belay.Agent, archive *checkpoint.Archive) (err error) {
				d, err = archive.Diff(cmd.Context(), agent.Session(args[0]).As(owner))
				return err
			})
			if err != nil {
				return err
			}
			if out := term.New(p.stdout); out.IsTerminal() {
				out.Patch(d.Patch)
			} else if _, err := p.stdout.WriteString(d.Patch); err != nil {
				return &exitError{exitFailed, err}
			}
			for _, note := range diffNotes(d) {
				p.note(term.Yellow, "%s", note)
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
