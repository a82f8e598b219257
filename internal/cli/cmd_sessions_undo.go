package cli

import (
	"context"

	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/term"
)

func undoCommand(p process) *cobra.Command {
	cmd := moveCommand(p, "undo SESSION", 1, func(ctx context.Context, m mover) (checkpoint.Report, error) {
		return m.archive.Undo(ctx, m.session, m.options)
	})
	cmd.Short = "Take back what a session's last turn changed in its workspace"
	cmd.Long = `Take back the changes of the latest turn that made any, and tell the model. Run it
again for the turn before. Your own edits stay: if one is in the way, nothing is undone.
belay sessions redo brings back all that an undo replaced.`
	cmd.Example = "  belay sessions undo k3xq7w2mfa"
	return cmd
}

func redoCommand(p process) *cobra.Command {
	cmd := moveCommand(p, "redo SESSION", 1, func(ctx context.Context, m mover) (checkpoint.Report, error) {
		return m.archive.Redo(ctx, m.session, m.options)
	})
	cmd.Short = "Take back a session's latest undo or rewind"
	cmd.Example = "  belay sessions redo k3xq7w2mfa"
	return cmd
}

func rewindCommand(p process) *cobra.Command {
	cmd := moveCommand(p, "rewind SESSION [CALL_ID|TURN_ID|EVENT]", 2, func(ctx context.Context, m mover) (checkpoint.Report, error) {
		before, err := findPoint(ctx, m.session, m.rest[0])
		if err != nil {
			return checkpoint.Report{}, err
		}
		return m.archive.Rewind(ctx, m.session, before, m.options)
	})
	cmd.Short = "Put files and conversation back to just before a call or a turn"
	cmd.Long = `Put files and conversation back to just before a call or a turn. With only the
session, list those. Your own edits stay: if one is in the way, nothing changes.
belay sessions redo takes a rewind back.`
	cmd.Example = "  belay sessions rewind k3xq7w2mfa\n  belay sessions rewind k3xq7w2mfa call_7Hq2"
	rewind := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return rewind(cmd, args)
		}
		owner := belay.Caller{Tenant: cmd.Flag("tenant").Value.String()}
		return p.withSessions(func(a *belay.Agent) error { return p.listPoints(cmd.Context(), a.Session(args[0]).As(owner)) })
	}
	return cmd
}

func (p process) listPoints(ctx context.Context, s *belay.Session) error {
	events, err := collect(s.History(ctx))
	if err != nil {
		return err
	}
	rows := [][]string{{"EVENT", "TIME", "ID", "WHAT"}}
	for _, point := range term.Points(events) {
		rows = append(rows, []string{fmt.Sprint(point.Seq), point.Time.Local().Format("01-02 15:04:05"), point.ID, point.Describe()})
	}
	return p.printTable(rows)
}

// findPoint returns the event of a call or a turn, which a rewind may have taken back, or the event of that number.
func findPoint(ctx context.Context, s *belay.Session, id string) (int64, error) {
	events, err := collect(s.Events(ctx, 0))
	if err != nil {
		return 0, err
	}
	for _, point := range term.Points(events) {
		if point.ID == id {
			return point.Seq, nil
		}
	}
	seq, _ := strconv.ParseInt(id, 10, 64)
	if i := slices.IndexFunc(events, func(e belay.Event) bool { return e.Seq == seq || e.Turn == id && id != "" }); i >= 0 {
		return events[i].Seq, nil
	}
	return 0, &belay.Error{Code: belay.InputInvalid, Reason: fmt.Sprintf("the session has no call, turn or event %q: see belay sessions rewind %s", id, term.Quote(s.ID()))}
}

func collect(events iter.Seq2[belay.Event, error]) (all []belay.Event, _ error) {
	for e, err := range events {
		if err != nil {
			return nil, err
		}
		all = append(all, e)
	}
	return all, nil
}

// A mover is what a command that changes a session's files works with.
type mover struct {
	archive *checkpoint.Archive
	session *belay.Session
	options checkpoint.Options
	// rest are the arguments after the session.
	rest []string
}

func moveCommand(p process, use string, most int, move func(context.Context, mover) (checkpoint.Report, error)) *cobra.Command {
	var options checkpoint.Options
	var owner belay.Caller
	cmd := &cobra.Command{Use: use, Args: arguments(1, most)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.withArchive(func(agent *belay.Agent, archive *checkpoint.Archive) error {
			report, err := move(cmd.Context(), mover{archive, agent.Session(args[0]).As(owner), options, args[1:]})
			if err == nil {
				p.say("%s", report)
			}
			return term.WithRemedy(err, cmd.CommandPath(), sameArguments(cmd, args))
		})
	}
	addTenantFlag(cmd, &owner.Tenant)
	addMoveFlags(cmd, &options)
	return cmd
}

// sameArguments returns a command's arguments and flags as they would be typed again, with a space before each.
func sameArguments(cmd *cobra.Command, args []string) (text string) {
	for _, arg := range args {
		text += " " + term.Quote(arg)
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.Type() != "bool" {
			text += " --" + f.Name + " " + term.Quote(f.Value.String())
		}
	})
	return text
}

func addMoveFlags(cmd *cobra.Command, o *checkpoint.Options) {
	cmd.Flags().BoolVar(&o.Skip, "skip", false, "leave the files that are in the way, and do the rest")
	if cmd.Name() == "merge" { // nothing in a branch is in doubt
		return
	}
	cmd.Flags().BoolVar(&o.Force, "force", false, "also take back changes that are in doubt, which redo brings back")
}
