package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	xterm "golang.org/x/term"
)

// helpCommand replaces cobra's, which exits with 0 on an unknown command.
func helpCommand(p process) *cobra.Command {
	return &cobra.Command{
		Use: "help [COMMAND...]", Short: "Show a command's help",
		RunE: func(help *cobra.Command, args []string) error {
			cmd, rest, err := help.Root().Find(args)
			if err != nil {
				return err
			}
			if cmd.HasSubCommands() {
				if err := cmd.ValidateArgs(rest); err != nil {
					return err
				}
			}
			p.writeHelp(cmd, nil)
			return nil
		},
	}
}

// manyFlags is the number above which help sorts a command's settings by topic.
const manyFlags = 12

func (p process) writeHelp(cmd *cobra.Command, _ []string) {
	out, width := p.stdout, 100
	if columns, _, err := xterm.GetSize(int(out.Fd())); err == nil {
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
	writeCommands(out, cmd, width)
	topics := flagTopics(cmd)
	for _, topic := range topics {
		fmt.Fprintf(out, "\n%s:\n%s", topic.Name(), topic.FlagUsagesWrapped(width))
	}
	if cmd.HasSubCommands() {
		fmt.Fprintf(out, "\nFor more: %s COMMAND --help\n", cmd.CommandPath())
	} else if len(topics) > 1 {
		fmt.Fprint(out, "\nThe flags under a topic are also variables and config keys: --allow-net, BELAY_ALLOW_NET, allow_net.\n")
	}
}

// writeCommands lists the commands under cmd, each group under its heading.
func writeCommands(out io.Writer, cmd *cobra.Command, width int) {
	var heading string
	for _, sub := range cmd.Commands() {
		if !sub.IsAvailableCommand() {
			continue
		}
		if own := cmp.Or(sub.GroupID, "Commands"); own != heading {
			heading = own
			fmt.Fprintf(out, "\n%s:\n", heading)
		}
		name := fmt.Sprintf("  %-*s ", sub.NamePadding(), sub.Name())
		summary := ansi.Wordwrap(sub.Short, width-len(name), "")
		fmt.Fprintln(out, name+strings.ReplaceAll(summary, "\n", "\n"+strings.Repeat(" ", len(name))))
	}
}

// flagTopics returns the flags that help shows, in sets named by their headings.
func flagTopics(cmd *cobra.Command) []*pflag.FlagSet {
	var flags []*pflag.Flag
	cmd.InheritedFlags() // merges them into Flags
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden && f.Name != "help" && f.Name != "version" {
			flags = append(flags, f)
		}
	})
	var topics []*pflag.FlagSet
	for _, f := range flags {
		heading := "Flags"
		if setting, ok := f.Value.(settingFlag); ok && len(flags) > manyFlags {
			heading = setting.key.Group
		}
		i := slices.IndexFunc(topics, func(topic *pflag.FlagSet) bool { return topic.Name() == heading })
		if i < 0 {
			i = len(topics)
			topics = append(topics, pflag.NewFlagSet(heading, pflag.ContinueOnError))
			topics[i].SortFlags = false
		}
		topics[i].AddFlag(f)
	}
	return topics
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
