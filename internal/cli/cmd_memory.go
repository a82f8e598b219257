package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/memory"
)

func memoryCommand(p process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "memory",
		Short: "Find, search and erase what the model has saved with --memory",
	}
	var caller belay.Caller
	cmd.PersistentFlags().StringVar(&caller.Tenant, "tenant", "", "the `NAME` of the user's tenant")
	cmd.PersistentFlags().StringVar(&caller.User, "user", "", "the `NAME` of the user (default: yours)")
	add := func(use, short string, least, most int, run func(context.Context, *memory.Wiki, belay.Caller, []string) error) {
		cmd.AddCommand(&cobra.Command{Use: use, Short: short, Args: arguments(least, most), RunE: func(cmd *cobra.Command, args []string) error {
			home, err := config.FindHome(p.env)
			if err != nil {
				return err
			}
			wiki, err := memory.Open(home.Memory())
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("user") {
				caller.User = userName()
			}
			return sessionError(run(cmd.Context(), wiki, caller, args))
		}})
	}
	add("path", "Print the folder of a user's pages", 0, 0, func(_ context.Context, wiki *memory.Wiki, caller belay.Caller, _ []string) error {
		_, err := fmt.Fprintln(p.stdout, wiki.Dir(caller))
		return err
	})
	add("search WORD...", "Print the sections that match best", 1, 64, p.searchMemory)
	add("erase", "Remove all of a user's pages", 0, 0, p.eraseMemory)
	return cmd
}

func (p process) searchMemory(ctx context.Context, wiki *memory.Wiki, caller belay.Caller, words []string) error {
	hits, err := wiki.Search(ctx, caller, strings.Join(words, " "), 20)
	if err != nil {
		return err
	}
	if len(hits) == 0 {
		p.note(term.Plain, "No match.")
	}
	var rows [][]string
	for _, hit := range hits {
		rows = append(rows, []string{fmt.Sprintf("%s:%d", hit.Path, hit.Line), clip.Line(hit.Text, 160)})
	}
	return p.printTable(rows)
}

// eraseMemory fails if the user has no pages, so that a mistyped name is not taken for an erasure.
func (p process) eraseMemory(ctx context.Context, wiki *memory.Wiki, caller belay.Caller, _ []string) error {
	if _, err := os.Stat(wiki.Dir(caller)); os.IsNotExist(err) {
		return fmt.Errorf("the user %q of the tenant %q has no memory", caller.User, caller.Tenant)
	}
	if err := wiki.Erase(ctx, caller); err != nil {
		return err
	}
	p.note(term.Plain, "Erased. Sessions keep what was written and read in them, until belay sessions rm.")
	return nil
}
