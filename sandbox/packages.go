package sandbox

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// sharePackages lets commands use, read-only, the packages that the user has installed or
// fetched. It is a convenience: what fails here is missing inside, as on a new machine.
func (y *policy) sharePackages(home, cache string) {
	if y.guest || y.home == "" {
		return
	}
	y.sharePython(home)
	// Commands write to the cache, so a link in it must not lead these writes elsewhere.
	_ = os.MkdirAll(cache, 0o700)
	root, err := os.OpenRoot(cache)
	if err != nil {
		return
	}
	defer root.Close()
	if y.projectHas("Cargo.toml") {
		y.shareCargo(root)
	}
	if y.projectHas(".pre-commit-config.yaml") {
		y.sharePreCommit(root)
	}
}

// projectHas reports whether a file is at the top of the checkout, or near that of the workspace.
func (y *policy) projectHas(name string) bool {
	for _, pattern := range []string{name, "*/" + name, "*/*/" + name} {
		if found, _ := fs.Glob(os.DirFS(y.workspace), pattern); found != nil {
			return true
		}
	}
	top := y.enclosingCheckout()
	return top != "" && locate(filepath.Join(top, name)).exists
}

// sharePython adds the packages of "pip install --user" to the private home's, which stay writable.
func (y *policy) sharePython(home string) {
	for _, site := range [][2]string{{".local", "lib/python*/site-packages"}, {"Library/Python", "*/lib/python/site-packages"}} {
		base := filepath.Join(y.home, site[0])
		if site[0] == ".local" {
			base = cmp.Or(os.Getenv("PYTHONUSERBASE"), base)
		}
		names, _ := fs.Glob(os.DirFS(base), site[1])
		for _, name := range names {
			users, own := filepath.Join(base, name), filepath.Join(home, site[0], name)
			if y.offer(users) && os.MkdirAll(own, 0o700) == nil {
				_ = os.WriteFile(filepath.Join(own, "user.pth"), []byte("import site; site.addsitedir("+strconv.QuoteToASCII(users)+")\n"), 0o600)
			}
		}
	}
}

// shareCargo links each fetched file into the cache, so that Cargo can still add others beside it.
func (y *policy) shareCargo(cache *os.Root) {
	users := cmp.Or(os.Getenv("CARGO_HOME"), filepath.Join(y.home, ".cargo"))
	for _, part := range []string{"registry/index", "registry/cache", "git/db", "git/checkouts"} {
		if !y.offer(filepath.Join(users, part)) {
			continue
		}
		_ = fs.WalkDir(os.DirFS(users), part, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			revision := part == "git/checkouts" && strings.Count(name, "/") == 3 // which never changes
			if entry.IsDir() && !revision {
				return cache.MkdirAll("cargo/"+name, 0o700)
			}
			_ = cache.Symlink(filepath.Join(users, name), "cargo/"+name) // it fails where there is one already
			if entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		})
	}
	config := filepath.Join(users, "config.toml")
	if sources := cargoSources(y.userSetting(config)); sources != "" {
		replaceFile(cache, "cargo/config.toml", sources)
	}
}

// cargoSources returns the lines of Cargo's configuration that say where crates come from,
// since fetched crates are filed under that address. It leaves out tokens and passwords.
func cargoSources(config string) string {
	var out strings.Builder
	var wanted bool
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		key, _, _ := strings.Cut(line, "=")
		header := strings.HasPrefix(line, "[")
		if header {
			wanted = strings.HasPrefix(line, "[source.") || strings.HasPrefix(line, "[registries.")
		}
		if wanted && (header || slices.Contains([]string{"replace-with", "registry", "index"}, strings.TrimSpace(key))) {
			if strings.Contains(line, "@") {
				return ""
			}
			line, _, _ = strings.Cut(line, "#")
			out.WriteString(line + "\n")
		}
	}
	return out.String()
}

// sharePreCommit copies the index of the hooks that pre-commit has installed, which names
// them by their full paths. The rest of its folder holds patches from other projects.
func (y *policy) sharePreCommit(cache *os.Root) {
	caches := cmp.Or(os.Getenv("XDG_CACHE_HOME"), filepath.Join(y.home, ".cache"))
	users := cmp.Or(os.Getenv("PRE_COMMIT_HOME"), filepath.Join(caches, "pre-commit"))
	index := filepath.Join(users, "db.db")
	info, err := os.Stat(index)
	if err != nil || y.tainted(locate(index)) || inAny(y.hide, locate(index).path) {
		return
	}
	hooks, _ := fs.Glob(os.DirFS(users), "repo*")
	for _, name := range hooks {
		y.offer(filepath.Join(users, name))
	}
	if own, err := cache.Lstat("pre-commit/db.db"); err == nil && own.ModTime().After(info.ModTime()) {
		return
	}
	if data, err := os.ReadFile(index); err == nil {
		replaceFile(cache, "pre-commit/db.db", string(data))
	}
}

// userSetting reads a file of the user's, unless it is hidden or a command could have written it.
func (p *paths) userSetting(path string) string {
	if found := locate(path); !filepath.IsAbs(path) || p.tainted(found) || inAny(p.hide, found.path) {
		return ""
	}
	return readSetting(path)
}

// replaceFile never opens what is there, which a command may have made a pipe.
func replaceFile(root *os.Root, name, text string) {
	_ = root.MkdirAll(filepath.Dir(name), 0o700)
	_ = root.Remove(name)
	if f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, _ = f.WriteString(text)
		f.Close()
	}
}
