// Package cli is the belay command. A command parses its arguments, calls the library
// and prints.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/suggest"
)

// Main runs one command line, and returns its exit code.
func Main(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	env := config.Env(os.Environ())
	p := process{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, env: env, telemetry: &exporter{env: env}}
	stderr := term.New(p.stderr)
	slog.SetDefault(stderr.Logger())
	defer p.telemetry.flush()

	root := rootCommand(p)
	root.SetArgs(args)
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		p.addCompletions(root)
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitUsage, err}
		if ctx.Err() != nil {
			exit.code = exitInterrupted
		}
	}
	if exit.cause != nil {
		stderr.Line(term.Plain, "belay: %s", strings.TrimPrefix(exit.cause.Error(), "belay: "))
	}
	return exit.code
}

func rootCommand(p process) *cobra.Command {
	root := &cobra.Command{
		Use:   "belay",
		Short: "Run a model's work in a folder: confined, recorded and resumable",
		Long:  "Run a model's work in a folder: confined, recorded and resumable.\nWith no command it is a chat, which takes the settings that belay run --help lists.",
		Example: `  belay demo
  belay --model ollama/qwen3
  belay run --model anthropic/claude-sonnet-5 "Find out why the tests fail, and fix it"
  belay exec -- go test ./...`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	cobra.EnableCommandSorting = false
	addGroup(root, "Work", runCommand(p), resumeCommand(p), approveCommand(p), denyCommand(p), sessionsCommand(p),
		execCommand(p), scriptCommand(p), demoCommand(p))
	addGroup(root, "Extend", skillsCommand(p), mcpCommand(p), memoryCommand(p))
	addGroup(root, "Serve", serveCommand(p), tokensCommand(p), workerCommand(p), localClusterCommand(p), migrateCommand(p))
	addGroup(root, "Set up", doctorCommand(p), modelsCommand(p), trustCommand(p), versionCommand(p))
	root.SetCompletionCommandGroupID("Set up")
	addChat(p, root)
	root.Version = version()
	root.SetVersionTemplate("belay {{.Version}}\n")
	root.SetFlagErrorFunc(flagError)
	root.SetHelpFunc(p.writeHelp)
	root.SetHelpCommand(helpCommand(p))
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.HasSubCommands() {
			cmd.Args, cmd.RunE = unknownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	return root
}

// addGroup adds commands that help lists under one heading.
func addGroup(root *cobra.Command, heading string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: heading, Title: heading})
	for _, cmd := range commands {
		cmd.GroupID = heading
	}
	root.AddCommand(commands...)
}

// unknownCommand rejects the arguments of a command that only holds others.
func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if near := suggest.Nearest(args[0], names); near != "" {
		return fmt.Errorf("unknown command %q. Did you mean %s %s?", args[0], cmd.CommandPath(), near)
	}
	return fmt.Errorf("unknown command %q. Those of %s are: %s", args[0], cmd.CommandPath(), strings.Join(names, ", "))
}

func flagError(cmd *cobra.Command, err error) error {
	// After a misspelt command its parent parses the flags. Report the command instead.
	if args := cmd.Flags().Args(); cmd.HasSubCommands() && len(args) > 0 {
		return cmd.ValidateArgs(args)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		// For -model, match the whole word and not just -m.
		if near := suggest.Nearest(cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName()), names); near != "" {
			return fmt.Errorf("%w: did you mean --%s?", err, near)
		}
	}
	return fmt.Errorf("%w: see %s --help", err, cmd.CommandPath())
}

// arguments checks the number of arguments, and shows the usage line if it is wrong.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most || least > 0 && args[0] == "" {
			return errors.New("usage: " + cmd.UseLine())
		}
		return nil
	}
}
