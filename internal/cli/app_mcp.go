package cli

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/mcp"
)

// mcpConfig reads the servers that may be started. Of two with one name, the later file's wins.
func mcpConfig(s *config.Settings) (cfg mcp.Config, warnings []string, _ error) {
	files, warnings := s.MCPFiles()
	cfg = mcp.Config{Allow: s.AllowedTools(), Sandbox: s.Sandbox}
	// Commands could plant code in their own cache, and a server holds secrets.
	cfg.Sandbox.Cache += "-mcp"
	sources := map[string]string{}
	for _, file := range files {
		servers, err := loadServers(s, file)
		if err != nil {
			return cfg, nil, fmt.Errorf("a file of MCP servers cannot be used: %w", err)
		}
		if len(servers) == 0 {
			warnings = append(warnings, file+" has no MCP server that is enabled")
		}
		for _, server := range servers {
			sources[server.Name] = file
			cfg.Servers = append(slices.DeleteFunc(cfg.Servers, func(old mcp.Server) bool { return old.Name == server.Name }), server)
		}
	}
	// named returns the servers that a setting's value selects.
	named := func(glob string) (servers []*mcp.Server) {
		for i := range cfg.Servers {
			// To path.Match a slash would end the name.
			flatten := func(s string) string { return strings.ReplaceAll(strings.ToLower(s), "/", "_") }
			if ok, _ := path.Match(flatten(glob), flatten(cfg.Servers[i].Name)); ok {
				servers = append(servers, &cfg.Servers[i])
			}
		}
		return servers
	}
	for _, glob := range s.MCP.Trusted {
		for _, server := range named(glob) {
			server.Trusted = true
		}
	}
	for _, glob := range s.MCP.Confined {
		if len(named(glob)) == 0 && len(cfg.Servers) > 0 {
			warnings = append(warnings, fmt.Sprintf("--mcp-sandbox %s confines nothing, since no server has that name", glob))
		}
		for _, server := range named(glob) {
			server.Confined = true
		}
	}
	for _, server := range named("*") {
		server.Confined = server.Confined || s.Sandbox.Guest // it starts among files that the guest wrote
		server.Timeout = cmp.Or(server.Timeout, s.MCP.Timeout)
		leadToWorkspace(server, s)
		launchOutside(server, s.Workspace, s.InWorkspace(filepath.Dir(sources[server.Name])), cfg.Sandbox.Cache)
	}
	return cfg, warnings, nil
}

// leadToWorkspace has a server that is given a path in the project work in the branch, if there is one.
func leadToWorkspace(server *mcp.Server, s *config.Settings) {
	server.Dir = s.InWorkspace(server.Dir)
	for i, arg := range server.Command {
		if flag, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(flag, "-") {
			server.Command[i] = flag + "=" + s.InWorkspace(value)
		} else {
			server.Command[i] = s.InWorkspace(arg)
		}
	}
	for name, value := range server.Env {
		server.Env[name] = s.InWorkspace(value)
	}
}

// loadServers reads no envFile from a guest's workspace, where it could be a link to
// another tenant's file. So for a guest it expands the paths against a folder that
// does not exist, and then rewrites them to the workspace.
func loadServers(s *config.Settings, file string) ([]mcp.Server, error) {
	if !s.Sandbox.Guest {
		return mcp.Load(file, s.Workspace)
	}
	absent := filepath.Join(s.Home.Dir, "a-tenant's-envFile-is-never-read", filepath.Base(s.Workspace))
	servers, err := mcp.Load(file, absent)
	move := strings.NewReplacer(absent, s.Workspace).Replace
	for i := range servers {
		server := &servers[i]
		server.Dir, server.URL = move(server.Dir), move(server.URL)
		for j, arg := range server.Command {
			server.Command[j] = move(arg)
		}
		for _, values := range []map[string]string{server.Env, server.Headers} {
			for name, value := range values {
				values[name] = move(value)
			}
		}
	}
	return servers, err
}

// launchOutside starts a launcher such as npx in the folder of the file that names it,
// or in the cache if it is confined. In the workspace it would run the project's
// node_modules or Python files in place of the package, with the server's secrets.
func launchOutside(server *mcp.Server, workspace, folder, cache string) {
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	if inside, _ := filepath.Rel(workspace, folder); len(server.Command) == 0 || server.Dir != "" || filepath.IsLocal(inside) {
		return
	}
	program := filepath.Base(server.Command[0])
	if !slices.Contains([]string{"npx", "pnpx", "bunx", "uvx"}, program) && (!strings.HasPrefix(program, "python") || !slices.Contains(server.Command, "-m")) {
		return
	}
	server.Dir = folder
	if server.Confined {
		server.Dir = cache
	}
	for i, arg := range server.Command {
		if first, _, _ := strings.Cut(arg, "/"); first == "." || first == ".." || i == 0 && arg != program && !filepath.IsAbs(arg) {
			server.Command[i] = filepath.Join(workspace, arg)
		}
	}
}

func (a *assembly) addMCP(ctx context.Context) error {
	if a.MCP.Off {
		return nil
	}
	cfg, warnings, err := mcpConfig(a.Settings)
	for _, warning := range warnings {
		a.warn("%s", warning)
	}
	if err != nil || len(cfg.Servers) == 0 {
		return err
	}
	if b := a.Branch(); b != nil { // a server may be among the project's dependencies
		if err := b.Fill(ctx); err != nil {
			a.warn("%v", err)
		}
	}
	client, err := mcp.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	for _, server := range client.Status() {
		if server.Err != nil {
			a.warn("going on without the MCP server %q: %v", server.Name, server.Err)
		}
		for _, note := range server.Notes {
			a.warn("MCP server %q: %s", server.Name, note)
		}
	}
	a.config.Tools, a.closers = append(a.config.Tools, client.Tools()...), append(a.closers, client)
	a.ready = append(a.ready, func(agent *belay.Agent) {
		if err := client.Attach(agent); err != nil {
			a.warn("changes to the tools of MCP servers will be missed: %v", err)
		}
	})
	return nil
}
