package sandbox

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/sandbox/internal/confine"
)

const (
	maxNotes = 8
	// jobLoan is how long node_modules names the sandbox's store for a job. Pnpm looks only as
	// it starts, and a dev server must not shut out the user's own pnpm for hours.
	jobLoan = 10 * time.Second
)

// A cleanup leaves the workspace fit for the user's own programs after each command.
type cleanup struct {
	git  *gitrepo.Watch
	pnpm *pnpmStores
	// paths has the protected files, and neighbours those that were there before the running commands.
	paths      *paths
	neighbours map[string]bool
	// evict has the files that the helper renames, and evicted their new names so far.
	evict, evicted []string

	mu sync.Mutex
	// loans counts those of the running commands that may yet start pnpm.
	running, loans int
	// notes say what was undone since the last hints.
	notes []string
}

// begin is called before a command starts, and returns what to call at its end.
func (c *cleanup) begin(isJob bool) (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.git.Begin()
	c.running++
	if c.running == 1 {
		c.evicted = c.findEvicted()
		maps.Copy(c.neighbours, c.paths.neighbours()) // none is forgotten, since a command can close a folder for a while
	} else {
		c.notes = append(c.notes, c.paths.refuseNew(c.neighbours)...) // or a job's file would sway this command
	}
	c.loans++
	c.pnpm.lend(c.nodeModules())
	repay := sync.OnceFunc(func() { c.restorePnpm(1) })
	timer := time.AfterFunc(jobLoan, repay)
	if !isJob {
		timer.Stop()
	}
	return func() {
		timer.Stop()
		c.end()
		repay()
		if isJob {
			c.restorePnpm(0) // it may have written the record since its loan ended
		}
	}
}

func (c *cleanup) restorePnpm(repaid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loans -= repaid
	if c.loans == 0 {
		c.pnpm.restore(c.nodeModules())
	}
}

func (c *cleanup) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	undone, evicted := c.git.End(), c.findEvicted()
	for _, path := range evicted {
		if !slices.Contains(c.evicted, path) {
			undone = append(undone, gitrepo.Undone{Path: filepath.Dir(path), KeptAs: path})
		}
	}
	c.evicted = evicted
	for _, u := range undone {
		c.notes = append(c.notes, undoneNote(u))
	}
	c.notes = append(c.notes, c.paths.refuseNew(c.neighbours)...)
	c.notes = c.notes[:min(len(c.notes), maxNotes)]
	c.running--
}

// nodeModules returns the workspace's own, and those in it that pnpm has filled.
func (c *cleanup) nodeModules() []string {
	top := filepath.Join(c.pnpm.workspace, "node_modules")
	return append(slices.DeleteFunc(c.git.Holding(".pnpm"), func(dir string) bool {
		return dir == top || !confine.Within(dir, c.pnpm.workspace)
	}), top)
}

func (c *cleanup) findEvicted() (paths []string) {
	for _, path := range c.evict {
		names, _ := fs.Glob(os.DirFS(filepath.Dir(path)), filepath.Base(path)+".refused-*")
		for _, name := range names {
			paths = append(paths, filepath.Join(filepath.Dir(path), name))
		}
	}
	return paths
}

func undoneNote(u gitrepo.Undone) string {
	switch {
	case u.Err != nil:
		return fmt.Sprintf("%s can make git run a program outside the sandbox, and could not be set aside (%s): remove it before you run git there.",
			display(u.Path), display(u.Err.Error()))
	case u.Settings != nil:
		return fmt.Sprintf("Settings that could make git run a program outside the sandbox, such as %s, were taken out of %s. Use git -c NAME=VALUE.",
			display(u.Settings[0][:min(len(u.Settings[0]), maxHintPath)]), display(u.Path))
	}
	return fmt.Sprintf("A file that could make git run a program outside the sandbox was renamed to %s.", display(u.KeptAs))
}

func (c *cleanup) takeNotes() (notes []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	notes, c.notes = c.notes, nil
	return notes
}
