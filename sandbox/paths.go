package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/pathglob"
	"github.com/belay/belay/sandbox/internal/confine"
)

const maxLinks = 40

// A place is a path with its symbolic links resolved.
type place struct {
	path   string
	links  []confine.Link
	exists bool
}

// locate resolves an absolute path as far as it exists. It keeps the links on the way:
// the sandbox must show them, and must know if a command could have made one.
func locate(path string) place {
	if runtime.GOOS == "windows" {
		resolved, err := filepath.EvalSymlinks(path)
		return place{path: cmp.Or(resolved, path), exists: err == nil}
	}
	p := place{path: "/"}
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		next := filepath.Join(p.path, name)
		info, err := os.Lstat(next)
		if err != nil || len(p.links) > maxLinks {
			p.path = filepath.Join(next, rest)
			return p
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			p.path = next
			continue
		}
		target, _ := os.Readlink(next)
		p.links = append(p.links, confine.Link{Path: next, Target: target})
		rest = target + "/" + rest
		if filepath.IsAbs(target) {
			p.path = "/"
		}
	}
	p.exists = true
	return p
}

// paths are those of a Config, checked and resolved.
type paths struct {
	home, workspace, cache string
	// write starts with the workspace.
	read, write, readOnly, hide []place
	// protected are those of readOnly that Config.Protect matches.
	protected []place
	globs     []pathglob.Glob
	guest     bool
}

func checkPaths(config Config, tier Tier) (*paths, error) {
	p := &paths{guest: config.Guest}
	if home, err := os.UserHomeDir(); err == nil && filepath.IsAbs(home) {
		p.home = locate(home).path
	}
	dir, err := filepath.Abs(p.expandHome(config.Workspace))
	if err != nil {
		return nil, fmt.Errorf("the workspace: %w", err)
	}
	workspace, setting := locate(dir), config.say("Config.Workspace", "--workspace")
	p.workspace, p.write = workspace.path, []place{workspace}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("the workspace %s is not a folder that exists: make it, or pass another with %s", display(dir), setting)
	}
	if p.workspace == "/" && tier != Off {
		return nil, errors.New("a workspace of / would leave nothing to protect: pass a project's folder with " + setting)
	}

	var grants []grant
	for _, list := range []struct {
		name   string
		given  []string
		into   *[]place
		grants bool
	}{
		{config.say("Config.Write", "--allow-write"), config.Write, &p.write, true},
		{config.say("Config.Read", "--allow-read"), config.Read, &p.read, true},
		{"the read-only path", config.ReadOnly, &p.readOnly, false},
		{"the hidden path", config.Hide, &p.hide, false},
	} {
		for _, path := range list.given {
			if path == "" || strings.Contains(path, "\x00") {
				return nil, fmt.Errorf("%s %q is not a path", list.name, path)
			}
			found := locate(p.absolute(path))
			*list.into = append(*list.into, found)
			if list.grants {
				grants = append(grants, grant{list.name, path, found})
			}
		}
	}
	if slices.ContainsFunc(p.hide, func(h place) bool { return h.path == p.workspace }) && tier != Off {
		return nil, fmt.Errorf("the workspace %s is itself to be hidden: choose another, or %s", display(p.workspace),
			config.say("take it out of Config.Hide", "drop that --hide, or keep Belay's state elsewhere with BELAY_HOME"))
	}

	if config.Cache != "" {
		cache := locate(p.absolute(config.Cache))
		cache.exists = true
		p.cache, p.write = cache.path, append(p.write, cache)
		grants = append(grants, grant{cacheName, config.Cache, cache})
	}
	return p, p.checkGrants(grants)
}

const cacheName = "the cache folder"

// A grant is a path to open, and how the user asked for it.
type grant struct {
	name, given string
	place
}

// checkGrants checks the grants once all are known, since any of them may hold a link to another.
func (p *paths) checkGrants(grants []grant) error {
	// A command could have made a link in a writable folder, so a path through one grants
	// nothing.
	viaUntrustedLink := func(found place) bool {
		return slices.ContainsFunc(found.links, func(l confine.Link) bool { return p.writable(l.Path) })
	}
	trusted := *p
	trusted.read = slices.DeleteFunc(slices.Clone(p.read), viaUntrustedLink)
	trusted.write = append([]place{p.write[0]}, slices.DeleteFunc(slices.Clone(p.write[1:]), viaUntrustedLink)...)
	for _, g := range grants {
		// A link in a hidden folder is distrusted too, since another sandbox's commands may write
		// there. The cache is exempt: Belay keeps it in a hidden folder.
		err := trusted.checkGrant(g.place, viaUntrustedLink(g.place) || g.name != cacheName && p.behindHiddenLink(g.place))
		if err == nil && g.name == cacheName {
			err = os.MkdirAll(g.path, 0o700)
		}
		if err != nil {
			return fmt.Errorf("%s %s: %w", g.name, display(g.given), err)
		}
	}
	*p = trusted
	return nil
}

func (p *paths) checkGrant(found place, viaUntrustedLink bool) error {
	switch {
	case !found.exists:
		return errors.New("it does not exist: make it first, or name the folder that will hold it")
	case confine.Within(found.path, "/proc"):
		return errors.New("the sandbox has a /proc of its own")
	case viaUntrustedLink && (!p.writable(found.path) || p.hidden(found.path) || inAny(p.readOnly, found.path)):
		return fmt.Errorf("it leads to %s through a link that commands can change: if that is meant, name that path", display(found.path))
	}
	return nil
}

func (p *paths) expandHome(path string) string { return fspath.ExpandHome(p.home, path) }

func (p *paths) absolute(path string) string {
	path = p.expandHome(path)
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(p.workspace, path)
}

func (p *paths) writable(path string) bool { return inAny(p.write, path) }

// isNamed reports whether the user has opened this very path to reading.
func (p *paths) isNamed(path string) bool {
	return slices.ContainsFunc(p.read, func(p place) bool { return p.path == path })
}

func inAny(places []place, path string) bool {
	return slices.ContainsFunc(places, func(p place) bool { return confine.Within(path, p.path) })
}

// hidden reports whether a path is hidden. A workspace inside a hidden folder is not.
func (p *paths) hidden(path string) bool {
	return slices.ContainsFunc(p.hide, func(h place) bool {
		return confine.Within(path, h.path) && (!confine.Within(p.workspace, h.path) || !confine.Within(path, p.workspace))
	})
}

func (p *paths) behindHiddenLink(found place) bool {
	return slices.ContainsFunc(found.links, func(l confine.Link) bool { return p.hidden(l.Path) })
}

// tainted reports whether a command, or the repository, can control what is at a place.
func (p *paths) tainted(found place) bool {
	return p.writable(found.path) || slices.ContainsFunc(found.links, func(l confine.Link) bool { return p.writable(l.Path) })
}
