package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

func sessionsCommand(p process) *cobra.Command {
	cmd := &cobra.Command{
		Use:        "sessions",
		SuggestFor: []string{"list", "ls", "show", "diff", "undo", "redo", "rewind", "merge", "history", "log"},
		Short:      "List, show, diff, undo, rewind, fork and delete stored sessions",
	}
	cmd.AddCommand(listCommand(p), waitingCommand(p), showCommand(p), diffCommand(p), undoCommand(p), redoCommand(p), rewindCommand(p), exportCommand(p), artifactCommand(p),
		forkCommand(p), mergeCommand(p),
		sessionCommand(p, "reset SESSION", "Make the model forget a session; its log stays", 1, 1,
			func(ctx context.Context, s *belay.Session, _ []string) error { return s.Reset(ctx) }),
		sessionCommand(p, "interrupt SESSION", "Stop a session that another process is running", 1, 1,
			func(ctx context.Context, s *belay.Session, _ []string) error { return s.Interrupt(ctx) }),
		removeCommand(p))
	return cmd
}

// sessionCommand makes a command whose first argument is a session. f gets the rest.
func sessionCommand(p process, use, short string, least, most int, f func(context.Context, *belay.Session, []string) error) *cobra.Command {
	var owner belay.Caller
	cmd := &cobra.Command{Use: use, Short: short, Args: arguments(least, most)}
	addTenantFlag(cmd, &owner.Tenant)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.withSessions(func(a *belay.Agent) error { return f(cmd.Context(), a.Session(args[0]).As(owner), args[1:]) })
	}
	return cmd
}

func addTenantFlag(cmd *cobra.Command, tenant *string) {
	cmd.Flags().Var((*nameFlag)(tenant), "tenant", "the `NAME` of a server's tenant, for its sessions in place of your own")
}

// A nameFlag selects sessions by a name. It refuses an empty one, which tends to
// be an unset shell variable and would select other sessions than were meant.
type nameFlag string

func (f *nameFlag) String() string { return string(*f) }
func (f *nameFlag) Type() string   { return "string" }

func (f *nameFlag) Set(name string) error {
	if name == "" {
		return errors.New("it is empty: give a name, or leave the flag out")
	}
	*f = nameFlag(name)
	return nil
}

func addFilterFlags(cmd *cobra.Command, f *belay.Filter) {
	addTenantFlag(cmd, &f.Tenant)
	cmd.Flags().BoolVar(&f.AllTenants, "all-tenants", false, "your own sessions and those of every tenant")
	cmd.MarkFlagsMutuallyExclusive("tenant", "all-tenants")
	cmd.Flags().Var((*nameFlag)(&f.User), "user", "only the sessions of this user `NAME`")
	cmd.Flags().Func("older-than", "only those with no event for a `DURATION`, such as 30d", func(text string) error {
		age, err := config.ParseDuration(text)
		f.UpdatedBefore = time.Now().Add(-age)
		return err
	})
}

func listCommand(p process) *cobra.Command {
	var filter belay.Filter
	var asJSON, all bool
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List sessions, newest first", Args: arguments(0, 0)}
	addFilterFlags(cmd, &filter)
	cmd.Flags().Var((*nameFlag)(&filter.Parent), "parent", "the children of a `SESSION`")
	cmd.Flags().BoolVar(&all, "all", false, "children too")
	cmd.Flags().IntVar(&filter.Limit, "limit", 0, "at most `N` sessions")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return p.withSessions(func(agent *belay.Agent) error {
			filter.TopLevel = !all && filter.Parent == ""
			list, err := agent.Sessions(cmd.Context(), filter)
			if err != nil {
				return err
			}
			if asJSON {
				return p.printJSON(append([]belay.SessionInfo{}, list...))
			}
			rows := [][]string{{"SESSION", "STATUS", "UPDATED", "USER", "TITLE"}}
			for _, s := range list {
				if s.Claimed {
					s.Status = "running"
				}
				rows = append(rows, []string{s.ID, string(s.Status), s.Updated.Local().Format("2006-01-02 15:04"), s.User, s.Title})
			}
			if filter.AllTenants {
				rows[0] = slices.Insert(rows[0], 0, "TENANT")
				for i, s := range list {
					rows[i+1] = slices.Insert(rows[i+1], 0, cmp.Or(s.Tenant, "-"))
				}
			}
			return p.printTable(rows)
		})
	}
	return cmd
}

func waitingCommand(p process) *cobra.Command {
	var filter belay.Filter
	var asJSON bool
	cmd := &cobra.Command{Use: "waiting", Short: "List the calls that wait for approval, in all sessions", Args: arguments(0, 0)}
	addTenantFlag(cmd, &filter.Tenant)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return p.withSessions(func(agent *belay.Agent) error {
			calls, err := agent.Waiting(cmd.Context(), filter)
			if err != nil {
				return err
			}
			if asJSON {
				return p.printJSON(append([]belay.Approval{}, calls...))
			}
			out := term.New(p.stdout)
			for _, a := range calls {
				out.Line(term.Bold, "session %s", a.Session)
				out.Approval(a)
			}
			if len(calls) == 0 {
				p.note(term.Dim, "No call is waiting for approval.")
			}
			return nil
		})
	}
	return cmd
}

func removeCommand(p process) *cobra.Command {
	var filter belay.Filter
	cmd := &cobra.Command{
		Use: "rm [SESSION...]", Aliases: []string{"remove"}, Short: "Delete sessions, with their children, artifacts, checkpoints and branches", Args: arguments(0, math.MaxInt),
		Example: "  belay sessions rm k3xq7w2mfa\n  belay sessions rm --older-than 30d --all-tenants\n  belay sessions rm --all --tenant acme",
	}
	addFilterFlags(cmd, &filter)
	cmd.Flags().BoolVar(&filter.All, "all", false, "every session")
	cmd.MarkFlagsMutuallyExclusive("all", "user")
	cmd.MarkFlagsMutuallyExclusive("all", "older-than")
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		selects := filter.All || filter.User != "" || !filter.UpdatedBefore.IsZero()
		if selects == (len(ids) > 0) {
			return errors.New("name the sessions to delete, or else select them with --user, --older-than or --all")
		}
		if filter.AllTenants && !selects {
			return errors.New("a session's id belongs to one tenant: name that with --tenant, in place of --all-tenants")
		}
		return p.withArchive(func(agent *belay.Agent, _ *checkpoint.Archive) (err error) {
			for _, id := range ids {
				err = errors.Join(err, agent.Session(id).As(belay.Caller{Tenant: filter.Tenant}).Delete(cmd.Context()))
			}
			if len(ids) == 0 {
				var deleted []belay.SessionInfo
				deleted, err = agent.DeleteSessions(cmd.Context(), filter)
				p.note(term.Plain, "Sessions deleted: %d", len(deleted))
			}
			return err
		})
	}
	return cmd
}

func newSessionID() string { return strings.ToLower(rand.Text()[:10]) }

// withSessions calls f with an agent that has the store and no model.
func (p process) withSessions(f func(*belay.Agent) error) error {
	home, err := config.FindHome(p.env)
	if err == nil {
		err = home.Make()
	}
	if err != nil {
		return err
	}
	store, err := openStore(context.Background(), home)
	if err != nil {
		return err
	}
	defer store.Close()
	agent, err := belay.New(belay.Config{Store: store})
	if err != nil {
		return err
	}
	return sessionError(f(agent))
}

// withArchive is withSessions plus the snapshots. Deleting a session then deletes its snapshots too.
func (p process) withArchive(f func(*belay.Agent, *checkpoint.Archive) error) error {
	home, err := config.FindHome(p.env)
	if err != nil {
		return err
	}
	archive := openArchive(home)
	defer archive.Close()
	return p.withSessions(func(agent *belay.Agent) error {
		agent, err := agent.With(func(c *belay.Config) { c.Store = deletingAll(home, archive, c.Store) })
		if err != nil {
			return err
		}
		return f(agent, archive)
	})
}
