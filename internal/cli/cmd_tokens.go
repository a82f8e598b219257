package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tokens"
)

func addTokensFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "tokens", "", "the `DIR` of tokens, which servers can share (default: tokens in BELAY_HOME)")
}

func tokensDir(home config.Home, flag string) tokens.Dir {
	return tokens.Dir(cmp.Or(absolute(flag), filepath.Join(home.Dir, "tokens")))
}

func tokensCommand(p process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tokens",
		Short: "Create, list and revoke the tokens of belay serve",
		Long:  "Create, list and revoke the tokens of belay serve. A running server sees each change at once.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(createTokenCommand(p), listTokensCommand(p), revokeTokenCommand(p))
	return cmd
}

// onTokens gives cmd the flag --tokens, and makes it run f on that folder.
func onTokens(p process, cmd *cobra.Command, f func(dir tokens.Dir, args []string) error) *cobra.Command {
	var flag string
	addTokensFlag(cmd.Flags(), &flag)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		home, err := config.FindHome(p.env)
		if err != nil {
			return err
		}
		return f(tokensDir(home, flag), args)
	}
	return cmd
}

func createTokenCommand(p process) *cobra.Command {
	var t tokens.Token
	cmd := &cobra.Command{
		Use:   "create --tenant NAME --user NAME",
		Short: "Make a token, and print it. Only its hash is kept.",
		Long: `Make a token, and print it. Only its hash is kept.

The users of a tenant share its workspace. Without --tenant, that is the server's own.
A member reads, starts, steers, stops and forks its own sessions. A viewer reads everyone's.
An operator does all that to anyone's, and also settles approvals and deletes.`,
		Example: "  belay tokens create --tenant support --user helpdesk --role member --expires 90d",
		Args:    arguments(0, 0),
	}
	cmd.Flags().StringVar(&t.Tenant, "tenant", "", "the `NAME` of the tenant")
	cmd.Flags().StringVar(&t.User, "user", "", "the `NAME` that its turns and decisions are recorded under")
	cmd.Flags().StringVar(&t.Role, "role", roleOperator, "the `ROLE`: viewer, member or operator")
	cmd.Flags().Func("expires", "end it after a `DURATION`, such as 90d (default: never)", func(text string) error {
		life, err := config.ParseDuration(text)
		t.Expires = time.Now().Add(life).UTC().Truncate(time.Second)
		return err
	})
	return onTokens(p, cmd, func(dir tokens.Dir, _ []string) error {
		t.Role = strings.ToLower(t.Role)
		// An unset shell variable must not hand out the server's own workspace.
		if cmd.Flags().Changed("tenant") && t.Tenant == "" {
			return errors.New("--tenant is empty: name one, or leave it out for the server's own workspace")
		}
		if err := checkToken(t); err != nil {
			return err
		}
		secret, id, err := dir.Create(t)
		if err != nil {
			return &exitError{exitFailed, err}
		}
		p.note(term.Dim, "It cannot be shown again. To end it: belay tokens revoke %s", id)
		_, err = fmt.Fprintln(p.stdout, secret)
		return err
	})
}

func checkToken(t tokens.Token) error {
	for _, name := range []string{t.Tenant, t.User} {
		if len(name) > 256 || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name) {
			return errors.New("a tenant or a user must be one line of at most 256 bytes, with no space around it")
		}
	}
	if t.User == "" {
		return errors.New("say whose token it is with --user NAME")
	}
	if !slices.Contains([]string{roleViewer, roleMember, roleOperator}, t.Role) {
		return fmt.Errorf("there is no role %q: use viewer, member or operator", t.Role)
	}
	return nil
}

func listTokensCommand(p process) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List tokens, oldest first", Args: arguments(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print a JSON array")
	return onTokens(p, cmd, func(dir tokens.Dir, _ []string) error {
		list, err := dir.List()
		if *asJSON {
			return errors.Join(p.printJSON(list), err)
		}
		rows := [][]string{{"ID", "TENANT", "USER", "ROLE", "CREATED", "EXPIRES"}}
		for _, t := range list {
			expires := "never"
			if !t.Expires.IsZero() {
				expires = t.Expires.Local().Format(time.DateTime)
			}
			rows = append(rows, []string{t.ID, cmp.Or(t.Tenant, "-"), t.User, t.Role, t.Created.Local().Format(time.DateTime), expires})
		}
		return errors.Join(p.printTable(rows), err)
	})
}

func revokeTokenCommand(p process) *cobra.Command {
	cmd := &cobra.Command{Use: "revoke ID|TOKEN", Short: "End a token, and its open streams", Args: arguments(1, 1)}
	return onTokens(p, cmd, func(dir tokens.Dir, args []string) error {
		id, err := dir.Revoke(args[0])
		if errors.Is(err, tokens.ErrUnknown) {
			return fmt.Errorf("there is no such token in %s: see belay tokens list", dir)
		}
		if err != nil {
			return &exitError{exitFailed, err}
		}
		p.note(term.Plain, "The token %s is revoked.", id)
		return nil
	})
}
