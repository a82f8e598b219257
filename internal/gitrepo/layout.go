// Package gitrepo reads what a sandbox needs to know of git, without running it: a
// program on PATH may be the workspace's, and a repository can configure git to run more.
package gitrepo

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	maxFileSize = 1 << 20
	// maxFolders bounds the search for submodules, and so the mounts that guard them.
	maxFolders = 512
)

// A Layout says where a checkout keeps the files that make git run programs.
type Layout struct {
	// Dir is the checkout's git folder, and is empty if there is none to trust.
	Dir string
	// Common holds its objects and refs. For a linked worktree or a submodule it lies
	// outside the checkout.
	Common string
	// Sensitive paths must not be changed.
	Sensitive []string
	// Forbidden files must not appear. A "commondir" makes git take its configuration and
	// hooks from another folder, and git itself writes one only for a linked worktree.
	Forbidden []string
}

// Inspect finds the layout of the checkout at root, which must hold no links.
func Inspect(root string) Layout {
	var l Layout
	dotGit := filepath.Join(root, ".git")
	info, err := os.Lstat(dotGit)
	switch {
	case err != nil:
		return l
	case info.IsDir():
		l.Dir, l.Common = dotGit, dotGit
	default:
		l.Sensitive = []string{dotGit}
		l.Dir, l.Common = follow(root, dotGit)
		if l.Dir == "" {
			return l
		}
	}
	budget := maxFolders
	l.addRepository(l.Common, &budget)
	l.addConfigured(root)
	if l.Dir != l.Common {
		l.addModules(filepath.Join(l.Dir, "modules"), &budget)
	}

	worktrees, _ := os.ReadDir(filepath.Join(l.Common, "worktrees"))
	for _, entry := range worktrees[:min(len(worktrees), maxFolders)] {
		dir := filepath.Join(l.Common, "worktrees", entry.Name())
		switch checkout := pointer(dir, "gitdir", ""); {
		case dir == l.Dir:
			l.Sensitive = append(l.Sensitive, filepath.Join(dir, "commondir"), filepath.Join(dir, "gitdir"), filepath.Join(dir, "config.worktree"))
		case !strings.HasPrefix(checkout, root+string(filepath.Separator)):
			// The sandbox cannot see this worktree's checkout, so git would take it for stale and
			// prune it.
			l.Sensitive = append(l.Sensitive, dir)
		}
	}
	return l
}

// IsCheckout reports whether root is the top of a checkout with a git folder to trust.
func IsCheckout(root string) bool {
	dir := Inspect(root).Dir
	return dir != "" && readFile(filepath.Join(dir, "HEAD")) != ""
}

// follow reads a .git file. The workspace could point it at any repository of the
// user's, so it counts only if that repository points back.
func follow(root, dotGit string) (dir, common string) {
	dir = pointer(root, ".git", "gitdir: ")
	if dir == "" {
		return "", ""
	}
	if parent := filepath.Dir(dir); filepath.Base(parent) == "worktrees" && pointer(dir, "gitdir", "") == dotGit {
		// A checkout that lies in a folder named "worktrees" could write that pointer itself.
		common = filepath.Dir(parent)
		if dir == root || parent == root || readFile(filepath.Join(common, "HEAD")) == "" || realPath(common, "objects") == "" {
			return "", ""
		}
		return dir, common
	}
	for _, s := range parseConfig(readFile(filepath.Join(dir, "config"))) {
		if s.Key == "core.worktree" && realPath(dir, s.Value) == root {
			return dir, dir
		}
	}
	return "", ""
}

func (l *Layout) addRepository(dir string, budget *int) {
	for _, name := range []string{"hooks", "config", "config.worktree"} {
		l.Sensitive = append(l.Sensitive, filepath.Join(dir, name))
	}
	l.freeze(filepath.Join(dir, "commondir"))
	l.addModules(filepath.Join(dir, "modules"), budget)
}

// freeze keeps a file as it is: unchanged, or absent.
func (l *Layout) freeze(path string) {
	if _, err := os.Lstat(path); err != nil {
		l.Forbidden = append(l.Forbidden, path)
	} else {
		l.Sensitive = append(l.Sensitive, path)
	}
}

// addConfigured adds the other places from which the repository takes hooks and settings.
func (l *Layout) addConfigured(root string) {
	add := func(dir, path string) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		if path != root && len(l.Sensitive) < 8*maxFolders {
			l.Sensitive = append(l.Sensitive, path)
		}
	}
	perWorktree := false
	for _, s := range parseConfig(readFile(filepath.Join(l.Common, "config"))) {
		switch {
		case s.Key == "core.hookspath":
			add(root, s.Value)
		case s.Key == "include.path" || strings.HasPrefix(s.Key, "includeif."):
			add(l.Common, s.Value)
		case s.Key == "extensions.worktreeconfig":
			perWorktree = true
		}
	}
	if perWorktree {
		l.freeze(filepath.Join(l.Dir, "config.worktree"))
		if l.Dir != l.Common {
			l.freeze(filepath.Join(l.Common, "config.worktree"))
		}
	}
}

// addModules searches folders, since a submodule's name may hold slashes.
func (l *Layout) addModules(dir string, budget *int) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() || *budget == 0 {
			continue
		}
		*budget--
		path := filepath.Join(dir, entry.Name())
		if _, err := os.Lstat(filepath.Join(path, "HEAD")); err == nil {
			l.addRepository(path, budget)
		} else {
			l.addModules(path, budget)
		}
	}
}

// pointer returns the real path that a file names, or nothing.
func pointer(dir, name, prefix string) string {
	target, ok := strings.CutPrefix(readFile(filepath.Join(dir, name)), prefix)
	target = strings.TrimRight(target, "\r\n") // git takes spaces for part of the name
	if !ok || target == "" {
		return ""
	}
	return realPath(dir, target)
}

func realPath(dir, path string) string {
	if !filepath.IsAbs(path) {
		path = dir + string(filepath.Separator) + path // not cleaned: ".." after a link leaves the link's target
	}
	resolved, _ := filepath.EvalSymlinks(path)
	return resolved
}

// readFile returns the start of a regular file, and nothing for a pipe that would block.
func readFile(path string) string {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || info.Mode()&fs.ModeType != 0 {
		return ""
	}
	data, _ := io.ReadAll(io.LimitReader(f, maxFileSize))
	return string(data)
}
