package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/store/postgres"
)

func migrateCommand(p process) *cobra.Command {
	var url string
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Make or update Belay's tables in PostgreSQL",
		Long: `Make or update Belay's tables in PostgreSQL, which no other command changes.
They go in the schema "belay", or the first that the URL's search_path names.`,
		Example: "  belay migrate --store postgres://belay@localhost/agents",
		Args:    arguments(0, 0),
	}
	cmd.Flags().StringVar(&url, "store", "", "the PostgreSQL `URL` (default: BELAY_STORE)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		url = cmp.Or(url, p.env.Get("BELAY_STORE"))
		if url == "" {
			return errors.New("name the database with --store or BELAY_STORE. SQLite needs no migrating")
		}
		pool, schema, err := openPool(cmd.Context(), url)
		if err != nil {
			return err
		}
		defer pool.Close()
		if err := postgres.Migrate(cmd.Context(), pool, schema); err != nil {
			return &exitError{exitFailed, err}
		}
		p.note(term.Plain, "The schema %s is up to date.", schema)
		return nil
	}
	return cmd
}
