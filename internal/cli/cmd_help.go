package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	xterm "golang.org/x/term"
)

// helpCommand, unlike cobra's, fails on a command that there is not.
func helpCommand(p process) *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND...]", Short: "Show a command's help",
		RunE: func(help *cobra.Command, args []string) error {
			cmd, rest, err := help.Root().Find(args)
			if err == nil && cmd.HasSubCommands() {
				err = cmd.ValidateArgs(rest)
			}
			if err == nil {
				p.writeHelp(cmd, nil)
			}
			return err
		},
	}
}

// commandHeading groups the commands at the top.
func commandHeading(cmd *cobra.Command) string {
	switch name := cmd.Name(); {
	case cmd.Parent().HasParent():
		return "Commands"
	case slices.Contains([]string{"run", "resume", "approve", "deny", "sessions", "exec", "script", "demo"}, name):
		return "Work"
	case slices.Contains([]string{"skills", "mcp", "memory"}, name):
		return "Extend"
	case slices.Contains([]string{"serve", "tokens", "worker", "cluster", "migrate"}, name):
		return "Serve"
	}
	return "Set up"
}

// flagHeading puts a command's own flags apart from the settings, where it has many.
func flagHeading(f *pflag.Flag, many bool) string {
	if setting, ok := f.Value.(settingFlag); ok && many {
		return setting.key.Group
	}
	return "Flags"
}

// A section is a heading over rows of a name and what it means.
type section struct {
	heading string
	rows    [][2]string
}

type sections []section

func (all *sections) add(heading, name, meaning string) {
	i := slices.IndexFunc(*all, func(s section) bool { return s.heading == heading })
	if i < 0 {
		i, *all = len(*all), append(*all, section{heading: heading})
	}
	(*all)[i].rows = append((*all)[i].rows, [2]string{name, meaning})
}

func (p process) writeHelp(cmd *cobra.Command, _ []string) {
	out, width := p.stdout, 100
	if columns, _, err := xterm.GetSize(int(p.stdout.Fd())); err == nil {
		width = min(max(columns, 60), 120)
	}
	fmt.Fprintf(out, "%s\n\nUsage:\n", cmp.Or(cmd.Long, cmd.Short))
	if !cmd.HasSubCommands() || !cmd.HasParent() {
		fmt.Fprintf(out, "  %s\n", cmd.UseLine())
	}
	if cmd.HasSubCommands() {
		fmt.Fprintf(out, "  %s COMMAND\n", cmd.CommandPath())
	}
	if text := example(cmd); text != "" {
		fmt.Fprintf(out, "\nExamples:\n%s\n", text)
	}

	var all sections
	for _, heading := range []string{"Work", "Extend", "Serve", "Set up", "Commands"} {
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() && commandHeading(sub) == heading {
				all.add(heading, sub.Name(), sub.Short)
			}
		}
	}
	var flags []*pflag.Flag
	cmd.InheritedFlags() // merges them into Flags
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" && f.Name != "version" {
			flags = append(flags, f)
		}
	})
	many := len(flags) > 12
	for _, f := range flags {
		name, meaning := describeFlag(f)
		all.add(flagHeading(f, many), name, meaning)
	}
	for _, s := range all {
		s.write(out, width)
	}
	if cmd.HasSubCommands() {
		fmt.Fprintf(out, "\nFor more: %s COMMAND --help\n", cmd.CommandPath())
	} else if many {
		fmt.Fprint(out, "\nThe flags under a topic are also variables and config keys: --allow-net, BELAY_ALLOW_NET, allow_net.\n")
	}
}

func describeFlag(f *pflag.Flag) (name, meaning string) {
	arg, meaning := pflag.UnquoteUsage(f)
	if name = strings.TrimSpace("--" + f.Name + " " + arg); f.Shorthand != "" {
		name = "-" + f.Shorthand + ", " + name
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) && !strings.Contains(meaning, "(default") {
		meaning += " (default " + f.DefValue + ")"
	}
	return name, meaning
}

// maxNameWidth leaves room for the meanings. A longer name has a line to itself.
const maxNameWidth = 27

func (s section) write(out io.Writer, width int) {
	names := len("completion") // so that the groups of commands line up
	for _, row := range s.rows {
		if len(row[0]) <= maxNameWidth {
			names = max(names, len(row[0]))
		}
	}
	indent := names + 3
	fmt.Fprintf(out, "\n%s:\n", s.heading)
	for _, row := range s.rows {
		line := fmt.Sprintf("  %-*s ", names, row[0])
		for i, word := range strings.Fields(row[1]) {
			if i == 0 && len(line) > indent || i > 0 && len(line)+1+len(word) > width {
				fmt.Fprintln(out, strings.TrimRight(line, " "))
				line = strings.Repeat(" ", indent)
			}
			line += " " + word
		}
		fmt.Fprintln(out, line)
	}
}

// example returns a command's own, or else the first of each command under it.
func example(cmd *cobra.Command) string {
	if own := cmp.Or(cmd.Example, shortExamples(cmd)); own != "" {
		return own
	}
	var firsts []string
	for _, sub := range cmd.Commands()[:min(4, len(cmd.Commands()))] {
		if first, _, _ := strings.Cut(example(sub), "\n"); strings.HasPrefix(first, "  belay ") {
			firsts = append(firsts, first)
		}
	}
	return strings.Join(firsts, "\n")
}
