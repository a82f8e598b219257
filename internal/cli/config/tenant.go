package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/safefs/fspath"
)

// Tenants makes the settings of each tenant of a service. The nameless tenant is
// the operator. Any other is a guest, with a workspace and build caches of its own.
type Tenants struct {
	// Withheld are the operator's flags that guests do not get, since each would
	// let one guest reach another's files.
	Withheld []string

	dir             string
	operator, guest Settings
}

// Tenants checks the layout, and resolves every path that guests share. It does
// so once, from the operator's workspace, so that no link of a guest's moves one.
func (s *Settings) Tenants() (*Tenants, error) {
	cwd, _ := os.Getwd()
	given := cmp.Or(s.tenants, filepath.Join(s.Home.Dir, "tenants"))
	dir, err := fspath.Resolve(cwd, given)
	if err == nil {
		err = s.checkTenantsFolder(dir)
	}
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("--tenants %s: %w", given, err)
	}
	t := &Tenants{dir: dir, operator: *s, guest: *s}
	t.operator.Sandbox.Hide = append(slices.Clone(s.Sandbox.Hide), dir)
	t.planGuests()
	return t, nil
}

// checkTenantsFolder refuses a folder in which a tenant's name could lead to
// something else, and one that the operator's own runs would look into.
func (s *Settings) checkTenantsFolder(dir string) error {
	state := s.locate(s.Home.Dir)
	for _, other := range [][2]string{{"the workspace", s.Workspace}, {"Belay's state", state}, {"your home", s.locate("~")}} {
		if fspath.Within(dir, other[1]) {
			return fmt.Errorf("it holds %s, %s: name another folder", other[0], other[1])
		}
	}
	if fspath.Within(s.Workspace, dir) && !fspath.Within(state, dir) {
		return errors.New("it lies in the workspace, where belay run would not hide it: name a folder outside")
	}
	k, err := s.SkillSources()
	for _, skills := range slices.Concat(k.Dirs, k.Optional) {
		skills = s.locate(absolute(skills))
		if fspath.Within(skills, dir) || fspath.Within(dir, skills) {
			return fmt.Errorf("it overlaps the skills in %s, which all tenants get: keep the two apart", skills)
		}
	}
	return err
}

// planGuests works out the settings that all guests share.
func (t *Tenants) planGuests() {
	s, g := &t.operator, &t.guest
	// The temporary folder holds the home of each running sandbox, and a file of servers their secrets.
	hidden := append(slices.Clone(s.Sandbox.Hide), s.Workspace, absolute(os.TempDir()))
	files, _ := s.MCPFiles()
	hidden = append(hidden, files...)
	g.Sandbox.Hide = slices.DeleteFunc(s.locateAll(hidden), func(path string) bool { return filepath.Dir(path) == path })

	// Only --allow-read can open a part of what is hidden.
	state := []string{t.dir, s.locate(s.Home.Dir)}
	private := func(path string) bool { return fspath.WithinAny(state, path) || slices.Contains(g.Sandbox.Hide, path) }
	g.Sandbox.Read = t.share("--allow-read", s.Sandbox.Read, private)
	g.AskRead = t.share("--ask-read", s.AskRead, func(path string) bool { return fspath.WithinAny(g.Sandbox.Hide, path) })
	every := func(string) bool { return true }
	g.Sandbox.Write, g.AskWrite = t.share("--allow-write", s.Sandbox.Write, every), t.share("--ask-write", s.AskWrite, every)
	g.Sandbox.Guest, g.publish = true, nil

	g.Skills.Dirs = s.locateAll(s.Skills.Dirs)
	if s.Skills.Request != "" {
		g.Skills.Request = s.locate(s.Skills.Request)
	}
	// A relative path names a project's own servers.
	g.MCP.Files = slices.DeleteFunc(slices.Clone(s.MCP.Files), func(name string) bool { return !filepath.IsAbs(name) && !strings.HasPrefix(name, "~/") })
}

// share returns the paths of a flag that are not to be withheld.
func (t *Tenants) share(flag string, paths []string, withhold func(path string) bool) (shared []string) {
	for _, path := range t.operator.locateAll(paths) {
		if withhold(path) {
			t.Withheld = append(t.Withheld, flag+" "+path)
		} else {
			shared = append(shared, path)
		}
	}
	return shared
}

// Settings returns a tenant's, and makes its workspace if need be.
func (t *Tenants) Settings(name string) (*Settings, error) {
	if name == "" {
		return new(t.operator), nil
	}
	s := t.guest
	s.Workspace = filepath.Join(t.dir, tenantFolder(name))
	s.Sandbox.Workspace, s.Sandbox.Cache = s.Workspace, s.Home.Cache(s.Workspace)
	if s.locate(s.Workspace) != s.Workspace {
		return nil, fmt.Errorf("its workspace %s is a link, and what that leads to is not hidden from the others: move or mount the folder there", s.Workspace)
	}
	return &s, os.MkdirAll(s.Workspace, 0o700)
}

// tenantFolder is the name itself if no file system could confuse it with another.
// Otherwise it is a hash after an underscore, which no such name has.
func tenantFolder(name string) string {
	if len(name) <= 64 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == "" {
		return name
	}
	return "_" + hash([]byte(name))[:32]
}

// Hidden returns a test of whether a path leads to a hidden part of the workspace.
// When the workspace is the user's home, that part holds Belay's state and all tenants.
func (s *Settings) Hidden() func(path string) bool {
	within := slices.DeleteFunc(s.locateAll(s.Sandbox.Hide), func(hidden string) bool { return !fspath.Within(s.Workspace, hidden) })
	return func(path string) bool { return len(within) > 0 && fspath.Covers(within, s.locate(path)) }
}

// locate returns where a path of the settings leads.
func (s *Settings) locate(path string) string {
	path = s.skillPath(path)
	resolved, _ := fspath.Resolve(s.Workspace, path)
	return cmp.Or(resolved, path) // whoever uses a loop of links reports it
}

func (s *Settings) locateAll(paths []string) (located []string) {
	for _, path := range paths {
		located = append(located, s.locate(path))
	}
	return located
}

func absolute(path string) string {
	abs, _ := filepath.Abs(path)
	return cmp.Or(abs, path)
}
