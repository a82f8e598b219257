package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	xterm "golang.org/x/term"

	"github.com/belay/belay/internal/cli/tui"
)

// addChat makes the bare command a chat.
func addChat(p process, root *cobra.Command) {
	o := runOptions{options: options{process: p}}
	root.Flags().StringVar(&o.session, "session", "", "chat in the session with this `ID`, made if it is new")
	o.addContinueFlag(root)
	o.addFlags(root, everyKey)
	// Most flags are hidden to keep belay --help short. belay run --help lists them.
	root.Flags().VisitAll(func(f *pflag.Flag) {
		f.Hidden = !slices.Contains([]string{"session", "continue", "workspace", "config", "model", "approve"}, f.Name)
	})
	root.SuggestionsMinimumDistance = 2
	root.Args = refuseArguments
	root.RunE = func(cmd *cobra.Command, _ []string) error { return o.chat(cmd.Context()) }
}

func refuseArguments(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := root.SuggestionsFor(args[0]); len(near) > 0 && args[0] != "" {
		return fmt.Errorf("unknown command %q. Did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf(`unknown command %q: see belay --help. For one task: belay run "PROMPT". To chat: belay`, args[0])
}

func (o *runOptions) chat(ctx context.Context) error {
	switch {
	case !xterm.IsTerminal(int(o.stdin.Fd())):
		return o.run(ctx, nil)
	case !xterm.IsTerminal(int(o.stdout.Fd())) || o.env.Get("TERM") == "dumb":
		return errors.New(`the chat needs a terminal to draw on. For a pipe or a file: belay run "PROMPT"`)
	}
	if err := o.chooseLatest(ctx); err != nil {
		return err
	}
	err := tui.Run(ctx, &chatHost{typed: o.options}, o.session)
	if errors.Is(err, context.Canceled) {
		return &exitError{code: exitInterrupted}
	}
	return err
}
