package cli

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

func (o *runOptions) addContinueFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.latest, "continue", false, "go on in the workspace's latest session")
	cmd.MarkFlagsMutuallyExclusive("session", "continue")
}

// chooseLatest turns --continue into a --session.
func (o *runOptions) chooseLatest(ctx context.Context) error {
	if !o.latest {
		return nil
	}
	s, err := o.settings()
	if err != nil {
		return err
	}
	err = o.withSessions(func(agent *belay.Agent) error {
		all, err := sessionsIn(ctx, agent, s.Project())
		for info := range all {
			o.session = info.ID
			break
		}
		return err
	})
	if err == nil && o.session == "" {
		return fmt.Errorf("--continue: %s has no recent session: leave the flag out to start one", s.Project())
	}
	return err
}

// maxListed is how many of the latest sessions are looked at.
const maxListed = 500

// sessionsIn yields those that began in a workspace, the most recently used first.
func sessionsIn(ctx context.Context, agent *belay.Agent, workspace string) (iter.Seq[belay.SessionInfo], error) {
	list, err := agent.Sessions(ctx, belay.Filter{TopLevel: true})
	slices.SortStableFunc(list, func(a, b belay.SessionInfo) int { return b.Updated.Compare(a.Updated) })
	return func(yield func(belay.SessionInfo) bool) {
		for _, info := range list[:min(len(list), maxListed)] {
			if firstWorkspace(ctx, agent.Session(info.ID)) == workspace && !yield(info) {
				return
			}
		}
	}, err
}

// firstWorkspace returns where a session began, if that is known.
func firstWorkspace(ctx context.Context, session *belay.Session) string {
	for e, err := range session.Events(ctx, 0) {
		if err == nil && e.Caller != nil {
			return e.Caller.Metadata["workspace"]
		}
	}
	return ""
}
