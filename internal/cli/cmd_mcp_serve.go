package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/mcp"
)

func mcpServeCommand(p process) *cobra.Command {
	o := options{process: p}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Offer the confined tools, the skills and the agent to an MCP client on stdio",
		Long: `Offer the workspace's confined tools and its skills to an MCP client, on stdin and
stdout. Where a model is set, the agent itself is offered too, as run_agent.
Each call passes the policy, and is kept in a session whose id starts with "mcp-".`,
		Example: `  {"mcpServers": {"belay": {"command": "belay", "args": ["mcp", "serve", "--workspace", "/path/to/project"]}}}`,
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.serveMCP(cmd.Context()) },
	}
	o.addFlags(cmd, func(key *config.Key) bool { return !strings.HasPrefix(key.Name, "mcp") })
	return cmd
}

func (o *options) serveMCP(ctx context.Context) error {
	s, err := o.load()
	if err != nil {
		return err
	}
	if err := refuseBlockingReview(s, "an MCP client"); err != nil {
		return err
	}
	// A file of servers that is shared with an editor may name this command, which would start itself.
	s.MCP.Off = true
	// A grant is a session's, and a client's calls do not share one.
	s.FixedAccess = true
	models, err := s.Models()
	if err != nil && !errors.Is(err, config.ErrNoModel) {
		return err
	}
	agent, parts, err := o.assemble(ctx, s, nil, models)
	if err != nil {
		return err
	}
	defer parts.Close()
	caller := o.caller(ctx, agent, s)
	caller.Metadata[viaKey] = viaMCP
	service := mcp.ServeConfig{
		Agent: agent, Caller: caller, Tools: []string{"read", "write", "edit", "grep", "glob", "shell"},
		Instructions: "These tools work in the folder " + s.Workspace + ". Commands cannot run in the background.\n\n" + parts.skills.Instructions,
	}
	for _, tool := range parts.skills.Tools {
		service.Tools = append(service.Tools, tool.Name)
	}
	if s.Approve != config.ApproveAsk {
		service.Decide = func(_ context.Context, a belay.Approval) belay.Decision {
			decision, _ := s.Approve.Decide(a)
			return decision
		}
	}
	return sessionError(mcp.Serve(ctx, service, o.stdin, o.stdout))
}
