package workspace

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/internal/gitignore"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// maxWalkDepth bounds the folders that a walk holds open.
const maxWalkDepth = 128

// A walk visits in parallel what lies below a folder, but not .git, what git
// ignores, or what is hidden. It follows no link.
type walk struct {
	// visit is called concurrently, for all but folders. Paths are absolute, with slashes.
	visit func(dir nofollow.Dir, path string, entry fs.FileInfo)
	// enter, if set, says whether a folder is worth entering.
	enter func(path string) bool
	// everything turns off .gitignore.
	everything bool

	// skipped counts what could not be read, and ignored what git ignores.
	skipped, ignored atomic.Int64

	zones   *zones
	workers chan struct{}
	running sync.WaitGroup
}

// run walks root, a folder that has passed checkPath.
func (k *walk) run(ctx context.Context, z *zones, root string) error {
	dir, err := z.openDir(root)
	if err != nil {
		return err
	}
	k.zones, k.workers = z, make(chan struct{}, min(runtime.GOMAXPROCS(0), 16))
	k.workers <- struct{}{}
	k.folder(ctx, dir, asPrefix(root), k.inherited(root), 0)
	<-k.workers
	k.running.Wait()
	return ctx.Err()
}

func asPrefix(dir string) string { return strings.TrimSuffix(filepath.ToSlash(dir), "/") + "/" }

// inherited returns the ignore rules of the folders above root. It drops them at an
// ignored folder, since a model that names one wants it searched.
func (k *walk) inherited(root string) (rules *gitignore.Rules) {
	dir := k.zones.anchor(root)
	if fspath.Within(k.zones.dir, root) {
		dir = cmp.Or(k.zones.checkout, k.zones.dir)
	}
	for _, name := range fspath.Names(root[len(dir):]) {
		rules = k.rulesIn(dir, rules, exists(dir, ".git"), true)
		dir = filepath.Join(dir, name)
		if rules.Ignores(filepath.ToSlash(dir), true) {
			rules = nil
		}
	}
	return rules
}

// rulesIn adds a folder's own rules to those from above.
func (k *walk) rulesIn(dir string, rules *gitignore.Rules, isRepository, hasFile bool) *gitignore.Rules {
	if k.everything {
		return nil
	}
	if isRepository {
		rules = (*gitignore.Rules)(nil).With(asPrefix(dir), k.ignoreFile(filepath.Join(dir, ".git", "info", "exclude")))
	}
	if hasFile {
		rules = rules.With(asPrefix(dir), k.ignoreFile(filepath.Join(dir, ".gitignore")))
	}
	return rules
}

func (k *walk) ignoreFile(path string) string {
	if k.zones.hides(path) {
		return ""
	}
	f, _, err := k.zones.open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, gitignore.MaxSize+1))
	return string(data)
}

// folder walks dir, and closes it.
func (k *walk) folder(ctx context.Context, dir nofollow.Dir, prefix string, rules *gitignore.Rules, depth int) {
	defer dir.Close()
	entries, err := dir.List()
	if err != nil {
		k.skipped.Add(1)
	}
	var isRepository, hasFile bool
	for _, entry := range entries {
		isRepository = isRepository || entry.Name() == ".git"
		hasFile = hasFile || entry.Name() == ".gitignore"
	}
	rules = k.rulesIn(filepath.FromSlash(prefix), rules, isRepository, hasFile)

	for _, entry := range entries {
		path := prefix + entry.Name()
		switch {
		case ctx.Err() != nil:
			return
		case entry.Name() == ".git" || k.zones.hides(filepath.FromSlash(path)):
		case entry.IsDir() && k.enter != nil && !k.enter(path):
		case rules.Ignores(path, entry.IsDir()):
			k.ignored.Add(1)
		case !entry.IsDir():
			k.visit(dir, path, entry)
		case depth == maxWalkDepth:
			k.skipped.Add(1)
		default:
			sub, err := dir.Sub(entry.Name())
			if err != nil {
				k.skipped.Add(1)
				continue
			}
			select {
			case k.workers <- struct{}{}:
				k.running.Go(func() {
					k.folder(ctx, sub, path+"/", rules, depth+1)
					<-k.workers
				})
			default:
				k.folder(ctx, sub, path+"/", rules, depth+1)
			}
		}
	}
}

// notes says why a search may have missed something.
func (k *walk) notes(foundNothing bool) (notes []string) {
	if n := k.skipped.Load(); n > 0 {
		notes = append(notes, count(int(n), "path")+" could not be read.")
	}
	if foundNothing && k.ignored.Load() > 0 {
		notes = append(notes, "What git ignores was left out. To search such a folder, give it as path.")
	}
	return notes
}
