package sandbox

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/safefs/pathglob"
	"github.com/belay/belay/sandbox/internal/confine"
)

// packageFolders have thousands of other people's tests, or copies of the project's, and must stay replaceable.
var packageFolders = []string{"node_modules", "site-packages", "__pycache__"}

// protect makes read-only what the globs match now, since a kernel guards paths and not patterns.
func (p *paths) protect(config Config) error {
	for _, text := range config.Protect {
		glob, err := pathglob.Parse(text)
		if err != nil {
			return fmt.Errorf("%s %q: %w", config.say("Config.Protect", "--protect"), text, err)
		}
		p.globs = append(p.globs, glob.In(p.workspace, p.home))
	}
	passed := slices.DeleteFunc(slices.Clone(packageFolders), func(name string) bool {
		return slices.ContainsFunc(config.Protect, func(text string) bool { return strings.Contains(text, name) })
	})
	for _, root := range p.write {
		if p.globs == nil || root.path == p.cache {
			continue
		}
		_ = filepath.WalkDir(root.path, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || p.hidden(path):
			case p.covered(path) || isClosed(entry):
				p.protected = append(p.protected, locate(path))
			case entry.Name() != ".git" && !slices.Contains(passed, entry.Name()):
				return nil
			}
			if err == nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	}
	p.readOnly = append(p.readOnly, p.protected...)
	return nil
}

// isClosed reports whether a folder hides what is in it, which its owner's next command could undo.
func isClosed(entry fs.DirEntry) bool {
	if !entry.IsDir() {
		return false
	}
	info, err := entry.Info()
	return err == nil && info.Mode()&0o500 != 0o500
}

func (p *paths) covered(path string) bool {
	return slices.ContainsFunc(p.globs, func(g pathglob.Glob) bool { return g.Covers(path) })
}

const refusedMark = ".refused-"

// neighbours returns what the globs match now in the folders that hold something protected.
// A new test there could switch off the others, as a TestMain does in Go.
func (p *paths) neighbours() map[string]bool {
	found, listed := map[string]bool{}, map[string]bool{}
	for _, protected := range p.protected {
		dir := filepath.Dir(protected.path)
		if listed[dir] || !p.writable(dir) {
			continue
		}
		listed[dir] = true
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); !strings.Contains(entry.Name(), refusedMark) && p.covered(path) {
				found[path] = true
			}
		}
	}
	return found
}

// refuseNew renames the neighbours that were not there before, and returns a note on each.
func (p *paths) refuseNew(before map[string]bool) (notes []string) {
	for _, path := range slices.Sorted(maps.Keys(p.neighbours())) {
		if before[path] {
			continue
		}
		suffix := refusedMark + time.Now().Format("20060102T150405.000000000")
		outcome := "it was renamed to " + display(filepath.Base(path)+suffix)
		if p.rename(path, suffix) != nil {
			outcome = "remove it"
		}
		notes = append(notes, fmt.Sprintf("The user has protected such files as %s, so none can be added: %s.", display(path), outcome))
	}
	return notes
}

// rename adds to a file's name. No link leads it out of the writable folder.
func (p *paths) rename(path, suffix string) error {
	top := path
	for _, writable := range p.write {
		if confine.Within(top, writable.path) {
			top = writable.path
		}
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	name := "." + path[len(top):]
	if info, err := root.Stat(filepath.Dir(name)); err == nil && info.Mode()&0o300 != 0o300 {
		_ = root.Chmod(filepath.Dir(name), info.Mode()|0o300) // a command has closed it
	}
	return root.Rename(name, name+suffix)
}
