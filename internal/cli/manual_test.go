//go:build linux

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/syntax"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/testing/manual"
	"github.com/belay/belay/internal/testing/pinned"
	"github.com/belay/belay/natural/script"
)

// eachCommand walks the commands, with those that cobra adds when it runs.
func eachCommand(visit func(*cobra.Command)) {
	root := rootCommand(process{})
	root.InitDefaultCompletionCmd()
	for queue := []*cobra.Command{root}; len(queue) > 0; queue = append(queue[1:], queue[0].Commands()...) {
		visit(queue[0])
	}
}

func TestCommandsArePinned(t *testing.T) {
	var lines []string
	for _, key := range config.Keys() {
		lines = append(lines, "setting "+key.Name+" "+key.Variable()+" "+key.FileKey())
	}
	eachCommand(func(cmd *cobra.Command) {
		path := cmd.CommandPath()
		lines = append(lines, path)
		for _, alias := range cmd.Aliases {
			lines = append(lines, path+" is also "+alias)
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			line := path + " --" + f.Name
			if f.NoOptDefVal == "" {
				line += " VALUE"
			}
			lines = append(lines, line)
			if f.Shorthand != "" {
				lines = append(lines, line+" is also -"+f.Shorthand)
			}
		})
	})
	pinned.Check(t, "../../api/cli.txt", lines)
}

// TestManualsExamples gives the manual's and the help's command lines, config files
// and scripts to the code that would read them.
func TestManualsExamples(t *testing.T) {
	env := config.Env{"BELAY_HOME=" + t.TempDir()}
	eachCommand(func(cmd *cobra.Command) {
		tryCommands(t, "the help of "+cmd.CommandPath(), strings.ReplaceAll(cmd.Example, "\n  ", "\n"))
	})
	for _, b := range manual.Blocks(t, "../..") {
		var err error
		switch b.Language {
		case "sh":
			tryCommands(t, b.String(), b.Text)
		case "starlark":
			_, err = script.Compile("example.star", []byte(b.Text))
		case "toml":
			path := filepath.Join(t.TempDir(), "config.toml")
			err = os.WriteFile(path, []byte(b.Text), 0o600)
			if err == nil {
				_, err = config.Load(config.Request{Env: env, Config: path, Workspace: t.TempDir()})
			}
		}
		if err != nil {
			t.Errorf("%s: %v", b, err)
		}
	}
}

// tryCommands checks the command, flags and number of arguments of each use of belay.
func tryCommands(t *testing.T, where, text string) {
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		t.Errorf("%s: %v", where, err)
		return
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 || call.Args[0].Lit() != "belay" {
			return true
		}
		var args []string
		for _, word := range call.Args[1:] {
			args = append(args, text[word.Pos().Offset():word.End().Offset()])
		}
		root := rootCommand(process{})
		root.InitDefaultHelpCmd()
		root.InitDefaultCompletionCmd(args...)
		cmd, rest, err := root.Find(args)
		if err == nil {
			cmd.InitDefaultHelpFlag()
			err = cmd.ParseFlags(rest)
		}
		if err == nil && !cmd.Flags().Changed("help") {
			err = cmd.ValidateArgs(cmd.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: belay %s: %v", where, strings.Join(args, " "), err)
		}
		return true
	})
}
