package cli

import (
	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
)

func trustCommand(p process) *cobra.Command {
	var workspace string
	var revoke bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Let the workspace's belay.toml widen the policy",
		Long: `A project's belay.toml arrives with its repository. Until you trust it, it can
only narrow. Once you do, it can open paths and hosts, send your keys to another
server and start programs. Trust ends when the file changes.`,
		Args: arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			home, err := config.FindHome(p.env)
			if err != nil {
				return err
			}
			out := term.New(p.stdout)
			if revoke {
				path, err := home.Distrust(workspace)
				if err == nil {
					out.Line(term.Plain, "%s is not trusted.", path)
				}
				return err
			}
			path, text, err := home.Trust(workspace)
			if err == nil {
				out.Write(term.Dim, string(text)).Line(term.Plain, "%s is trusted, as above, until it changes. To undo: belay trust --revoke", path)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&workspace, "workspace", "", "the project's `DIR` (default: the current folder)")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take the trust back")
	return cmd
}
