package checkpoint

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay/internal/gitignore"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/nofollow"
)

// inherited returns the rules of the repository that a workspace is a part of,
// unless they ignore the workspace itself.
func inherited(workspace string) (rules *gitignore.Rules) {
	top := filepath.Dir(workspace)
	for ; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			break
		}
	}
	if top == filepath.Dir(top) {
		return nil
	}
	for _, name := range fspath.Names(workspace[len(top):]) {
		if dir, err := nofollow.Open(top, top, false); err == nil {
			rules = rulesIn(dir, asPrefix(top), rules)
			dir.Close()
		}
		if top = filepath.Join(top, name); rules.Ignores(filepath.ToSlash(top), true) {
			return nil
		}
	}
	return rules
}

func hasRules(e fs.FileInfo) bool { return e.Name() == ".git" || e.Name() == ".gitignore" }

// rulesIn adds a folder's own rules to those from above, which end at a repository.
func rulesIn(dir nofollow.Dir, prefix string, rules *gitignore.Rules) *gitignore.Rules {
	if _, err := dir.Lstat(".git"); err == nil {
		rules = (*gitignore.Rules)(nil).With(prefix, ignoreFile(dir, ".git", "info", "exclude"))
	}
	return rules.With(prefix, ignoreFile(dir, ".gitignore"))
}

func ignoreFile(dir nofollow.Dir, names ...string) string {
	if len(names) > 1 {
		sub, err := dir.Sub(names[0])
		if err != nil {
			return ""
		}
		defer sub.Close()
		return ignoreFile(sub, names[1:]...)
	}
	info, err := dir.Lstat(names[0])
	if err != nil {
		return ""
	}
	data, _ := readFile(dir, info, gitignore.MaxSize)
	return string(data)
}

// rulesFor returns the rules for a file, and whether git ignores it or a folder on the way to it.
func (p *place) rulesFor(name string) (rules *gitignore.Rules, ignored bool) {
	rules, at := inherited(p.dir), p.dir
	names := strings.Split(name, "/")
	for i, next := range names {
		if dir, err := nofollow.Open(p.dir, at, false); err == nil {
			rules = rulesIn(dir, asPrefix(at), rules)
			dir.Close()
		}
		at = filepath.Join(at, next)
		ignored = ignored || rules.Ignores(filepath.ToSlash(at), i < len(names)-1)
	}
	return rules, ignored
}
