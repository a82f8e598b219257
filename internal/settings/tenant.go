package settings

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/fspath"
)

// ForTenant returns the settings of one tenant of a service. The nameless tenant
// has the workspace itself. Any other has a folder and build caches of its own,
// and sees neither the workspace nor another tenant's folder.
func (s *Settings) ForTenant(name string) (*Settings, error) {
	cwd, _ := os.Getwd()
	all, err := fspath.Resolve(cwd, cmp.Or(s.tenants, filepath.Join(s.Home.Dir, "tenants")))
	if err == nil && fspath.WithinAny([]string{all}, s.Workspace) {
		err = fmt.Errorf("it holds the workspace, %s: name another folder", s.Workspace)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Join(all, tenantFolder(name)), 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("--tenants %s: %w", s.tenants, err)
	}
	own := *s
	own.Sandbox.Hide = append(slices.Clone(s.Sandbox.Hide), all)
	if name == "" {
		return &own, nil
	}
	own.Workspace = filepath.Join(all, tenantFolder(name))
	own.Sandbox.Workspace, own.Sandbox.Cache = own.Workspace, s.Home.Cache(own.Workspace)
	// The operator's Go modules may be private. A workspace at the top holds the system too.
	home, _ := os.UserHomeDir()
	gopath, _, _ := strings.Cut(cmp.Or(os.Getenv("GOPATH"), filepath.Join(home, "go")), string(filepath.ListSeparator))
	for _, path := range []string{s.Workspace, filepath.Join(cmp.Or(os.Getenv("GOMODCACHE"), filepath.Join(gopath, "pkg", "mod")), "cache", "download")} {
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) && filepath.Dir(path) != path {
			own.Sandbox.Hide = append(own.Sandbox.Hide, path)
		}
	}
	return &own, nil
}

// tenantFolder is the name itself where every file system keeps that apart from
// all other names, and otherwise a hash, marked so that it is no one's name.
func tenantFolder(name string) string {
	if len(name) <= 64 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == "" {
		return name
	}
	return "_" + hash([]byte(name))[:32]
}
