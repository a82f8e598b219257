package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
)

func approveCommand(p process) *cobra.Command {
	d := &belay.Decision{Approved: true}
	cmd := decisionCommand(p, d, "Approved")
	cmd.Use, cmd.Short = "approve SESSION CALL_ID", "Let a waiting call run when its session is resumed"
	cmd.Flags().BoolVar(&d.Always, "always", false, "allow the tool for the rest of the session")
	return cmd
}

func denyCommand(p process) *cobra.Command {
	d := new(belay.Decision)
	cmd := decisionCommand(p, d, "Denied")
	cmd.Use, cmd.Short = "deny SESSION CALL_ID", "Refuse a waiting call"
	cmd.Flags().StringVar(&d.Reason, "reason", "", "`TEXT` for the model")
	return cmd
}

// decisionCommand records d, and reports it with the word done.
func decisionCommand(p process, d *belay.Decision, done string) *cobra.Command {
	cmd := &cobra.Command{Args: arguments(2, 2)}
	cmd.Flags().StringVar(&d.By, "by", "", "the `NAME` to record (default: your user name)")
	cmd.Flags().StringVar(&d.Digest, "digest", "", "settle the call only if its request has this `DIGEST`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.withSessions(func(agent *belay.Agent) error {
			d.CallID = args[1]
			if err := agent.Session(args[0]).As(belay.Caller{User: userName()}).Settle(cmd.Context(), *d); err != nil {
				return err
			}
			next, err := nextStep(cmd.Context(), agent, args[0])
			p.note(term.Plain, "%s %s. %s", done, d.CallID, next)
			return err
		})
	}
	return cmd
}

// nextStep says how a session continues, now that its call is decided.
func nextStep(ctx context.Context, agent *belay.Agent, id string) (string, error) {
	last, err := agent.Session(id).LastTurn(ctx)
	switch {
	case err != nil:
		return "", err
	case last.Parent != "":
		return nextStep(ctx, agent, last.Parent)
	case last.Detached:
		return "Its server goes on with it.", nil
	case last.Caller.Metadata[viaKey] == viaMCP || called(last, "run_agent"):
		return "To go on, have the MCP client send the same call again.", nil
	case called(last, "run_skill"):
		return fmt.Sprintf("To go on, repeat belay skills run with --session %s", term.Quote(id)), nil
	}
	return "To go on: belay resume " + term.Quote(id), nil
}
