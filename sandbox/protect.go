package sandbox

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/safefs/pathglob"
)

// protect makes read-only what the globs match now, since a kernel guards paths and not patterns.
func (p *paths) protect(config Config) error {
	var globs []pathglob.Glob
	for _, text := range config.Protect {
		glob, err := pathglob.Parse(text)
		if err != nil {
			return fmt.Errorf("%s %q: %w", config.say("Config.Protect", "--protect"), text, err)
		}
		globs = append(globs, glob.In(p.workspace, p.home))
	}
	// Installed packages have thousands of tests of their own, and must stay replaceable.
	inPackages := slices.ContainsFunc(config.Protect, func(text string) bool { return strings.Contains(text, "node_modules") })
	for _, root := range p.write {
		if globs == nil || root.path == p.cache {
			continue
		}
		_ = filepath.WalkDir(root.path, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil: // what cannot be listed here, a command cannot list
				return nil
			case p.hidden(path):
			case slices.ContainsFunc(globs, func(g pathglob.Glob) bool { return g.Covers(path) }):
				p.protected = append(p.protected, locate(path))
			case entry.Name() != ".git" && (inPackages || entry.Name() != "node_modules"):
				return nil
			}
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	}
	p.readOnly = append(p.readOnly, p.protected...)
	return nil
}
