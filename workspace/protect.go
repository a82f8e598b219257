package workspace

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/fspath"
)

// protect refuses a write that could make a program run outside the sandbox, by
// way of the user's own git or the next start of Belay.
//
// Git reads programs' names from more files than hooks and config (commondir,
// modules/*/config, a rebase's todo list), so all of .git is closed. A model has
// git itself for that.
func (z *zones) protect(path string) error {
	names := fspath.Names(path)
	if fspath.Within(z.dir, path) {
		names = fspath.Names(path[len(z.dir):])
		if len(names) > 0 && (mayAlias(names[0], "belay.toml", "belay~1.tom") || mayAlias(names[0], ".belay", "belay~1")) {
			return z.errBelayConfig(path)
		}
	}
	// Any of these may be a link to a name that looks harmless.
	if fspath.Covers(z.targets("belay.toml", ".belay"), path) {
		return z.errBelayConfig(path)
	}
	if slices.ContainsFunc(names, func(name string) bool { return mayAlias(name, ".git", "git~1") }) ||
		fspath.Covers(z.targets(".git", ".git/hooks", ".git/config", z.gitDir()), path) || inBareRepository(path) {
		return belay.CodePathProtected.Errorf("%s belongs to git, which runs programs named in its files, so it cannot be written. Use git's commands.", z.show(path))
	}
	return nil
}

func (z *zones) errBelayConfig(path string) error {
	return belay.CodePathProtected.Errorf("%s configures Belay, so only the user may change it.", z.show(path))
}

// mayAlias reports whether some file system takes name for want, or for its short
// name on Windows. Some ignore case, invisible characters, trailing dots and
// spaces, or a stream's name after a colon.
func mayAlias(name, want, short string) bool {
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimRight(strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return r
	}, name), ". ")
	return strings.EqualFold(name, want) || strings.EqualFold(name, short)
}

// targets returns where names lead, but not the workspace itself or what holds it.
func (z *zones) targets(names ...string) (paths []string) {
	for _, name := range names {
		if path, err := z.resolve(name); err == nil && !fspath.Within(path, z.dir) {
			paths = append(paths, path)
		}
	}
	return paths
}

// gitDir returns the folder that the workspace's .git names, if that is a file.
func (z *zones) gitDir() string {
	f, _, err := z.open(filepath.Join(z.dir, ".git"))
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, maxPath))
	if dir, ok := strings.CutPrefix(string(text), "gitdir: "); ok {
		return strings.TrimRight(dir, "\r\n")
	}
	return ""
}

// inBareRepository reports whether path is the config or a hook of a folder that
// git would take for a repository, whatever its name.
func inBareRepository(path string) bool {
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		switch strings.ToLower(filepath.Base(path)) {
		case "config", "config.worktree", "commondir", "hooks":
			if exists(dir, "HEAD") && (exists(dir, "objects") || exists(dir, "commondir")) {
				return true
			}
		}
	}
	return false
}

func exists(dir, name string) bool {
	_, err := os.Lstat(filepath.Join(dir, name))
	return err == nil
}
