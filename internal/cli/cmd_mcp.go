package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/mcp"
)

func mcpCommand(p process) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the workspace's tools over MCP, or trust a project's MCP servers",
	}
	cmd.AddCommand(mcpServeCommand(p), mcpTrustCommand(p))
	return cmd
}

func mcpTrustCommand(p process) *cobra.Command {
	var workspace string
	var revoke bool
	cmd := &cobra.Command{
		Use:   "trust [FILE]",
		Short: "Let the workspace's .mcp.json start its servers",
		Long: `A project's .mcp.json arrives with its repository, and starts nothing until you
trust it. Once you do, each run in that workspace starts its programs, unconfined
unless --mcp-sandbox names them. Trust ends when the file changes.

FILE, relative to the workspace, is for another file that the mcp setting names.`,
		Args: arguments(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			home, err := config.FindHome(p.env)
			if err != nil {
				return err
			}
			out, name := term.New(p.stdout), append(args, config.ProjectMCPFile)[0]
			if revoke {
				file, err := home.DistrustMCP(workspace, name)
				if err == nil {
					out.Line(term.Plain, "%s is not trusted.", file)
				}
				return err
			}
			file, text, err := home.TrustMCP(workspace, name, func(path, workspace string) error {
				if _, err := mcp.Load(path, workspace); err != nil {
					return fmt.Errorf("%w. Put that right, and trust it then", err)
				}
				return nil
			})
			if err == nil {
				out.Write(term.Dim, string(text)).Line(term.Plain, "%s is trusted, as above, until it changes. To check its servers: belay doctor", file)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&workspace, "workspace", "", "the project's `DIR` (default: the current folder)")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take the trust back")
	return cmd
}
