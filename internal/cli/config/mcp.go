package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/textfile"
)

// MCP are the settings of the MCP client.
type MCP struct {
	Files []string
	// Confined and Trusted name servers, and may be globs.
	Confined, Trusted []string
	Timeout           time.Duration
	// Off starts no server, whatever the files say.
	Off bool
}

// ProjectMCPFile is where other products look for a project's servers.
const ProjectMCPFile = ".mcp.json"

const maxMCPFileSize = 4 << 20

func mcpKeys() []*Key {
	return []*Key{
		appendKey(Key{Name: "mcp", Arg: "FILE", Usage: "a file of MCP servers, as other products write them", IsPath: true},
			func(s *Settings) *[]string { return &s.MCP.Files }, widens),
		appendKey(Key{Name: "mcp-sandbox", Arg: "SERVER", Usage: "an MCP server to confine as commands are, or * for all"},
			func(s *Settings) *[]string { return &s.MCP.Confined }, narrows),
		appendKey(Key{Name: "mcp-trust-hints", Arg: "SERVER", Usage: "an MCP server whose read-only tools run without asking"},
			func(s *Settings) *[]string { return &s.MCP.Trusted }, widens),
		scalarKey(Key{Name: "mcp-timeout", Arg: "DURATION", Usage: "the deadline of a call to an MCP server (default 6m)"},
			func(s *Settings) *time.Duration { return &s.MCP.Timeout }, ParseDuration, lowerThanSet),
	}
}

// finishMCP adds the project's own file, if it was ever trusted, and keeps all the
// files from being written: a model that could write one could start any program.
func (s *Settings) finishMCP() {
	if _, err := os.Stat(s.Home.trustFile(filepath.Join(s.Workspace, ProjectMCPFile))); err == nil && !slices.Contains(s.MCP.Files, ProjectMCPFile) {
		s.MCP.Files = slices.Insert(s.MCP.Files, 0, ProjectMCPFile)
		s.sources["mcp"] = slices.Insert(s.sources["mcp"], 0, "belay mcp trust")
	}
	s.Sandbox.ReadOnly = append(s.Sandbox.ReadOnly, s.MCP.Files...)
}

// MCPFiles returns the files whose servers may be started, later ones winning, and a
// warning for each that is skipped. A relative path names a file that the project
// controls, so it counts only if that file is trusted.
func (s *Settings) MCPFiles() (paths, warnings []string) {
	var refused []string
	for _, name := range s.MCP.Files {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(name, "~/") {
			name = filepath.Join(home, name[2:])
		}
		if filepath.IsAbs(name) {
			paths = append(paths, name)
			continue
		}
		path, data, err := readMCPFile(s.Project(), name)
		switch {
		case err == nil && s.Home.trusts(path, data):
			paths = append(paths, path)
		case !errors.Is(err, fs.ErrNotExist):
			refused = append(refused, path)
		}
	}
	for _, path := range refused {
		if !slices.Contains(paths, path) {
			name, _ := filepath.Rel(s.Project(), path)
			warnings = append(warnings, fmt.Sprintf("%s is not trusted as it now is, so its servers were not started. Read it, then run: belay mcp trust %s", path, name))
		}
	}
	return paths, warnings
}

func readMCPFile(workspace, name string) (path string, data []byte, err error) {
	path = filepath.Clean(name)
	if !filepath.IsAbs(path) {
		path = filepath.Join(workspace, name)
	}
	info, err := os.Stat(path)
	if err != nil {
		return path, nil, err
	}
	if !info.Mode().IsRegular() { // a stranger's link to a pipe would never end
		return path, nil, fmt.Errorf("%s is not a regular file", path)
	}
	data, err = textfile.Read(path, maxMCPFileSize)
	return path, data, err
}

// TrustMCP lets a project's file of servers, as it is now, start them. It
// returns the file's path and text. One that check refuses is not trusted.
func (h Home) TrustMCP(workspace, name string, check func(path, workspace string) error) (path string, data []byte, err error) {
	if workspace, err = resolveWorkspace(workspace); err != nil {
		return "", nil, err
	}
	path, data, err = readMCPFile(workspace, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s to trust", path)
	}
	if err == nil {
		err = check(path, workspace)
	}
	if err == nil {
		err = errors.Join(h.Make(), os.MkdirAll(filepath.Dir(h.trustFile(path)), 0o700))
	}
	if err != nil {
		return "", nil, err
	}
	return path, data, os.WriteFile(h.trustFile(path), []byte(trustRecord(path, data)), 0o600)
}

// DistrustMCP undoes [Home.TrustMCP].
func (h Home) DistrustMCP(workspace, name string) (path string, err error) {
	if workspace, err = resolveWorkspace(workspace); err != nil {
		return "", err
	}
	path, _, _ = readMCPFile(workspace, name)
	if err := os.Remove(h.trustFile(path)); !errors.Is(err, fs.ErrNotExist) {
		return path, err
	}
	return path, nil
}

// AllowedTools returns the rules by which the user lets tools run without approval. An
// untrusted project's are not among them.
func (s *Settings) AllowedTools() []string {
	if s.user.Policy == nil {
		return s.Rules.AllowTools
	}
	return slices.Concat(s.user.Policy.AllowTools, s.Rules.AllowTools)
}
