package gitrepo

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxIncludes bounds the files read for one user, which also ends a loop of includes.
const maxIncludes = 32

// UserFiles returns a global configuration and ignore file for a private home. They carry
// the user's identity and the settings that shape a commit, as git would see them for the
// repository at gitDir, and nothing that could hold a credential or name a program.
// Files that trusted rejects are not read.
func UserFiles(home, gitDir string, trusted func(path string) bool) (config, ignore string) {
	folder := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	u := userReader{home: home, gitDir: gitDir, trusted: trusted}
	if global := os.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		u.read(global)
	} else {
		u.read(filepath.Join(folder, "config"))
		u.read(filepath.Join(home, ".gitconfig"))
	}

	// A commit must work for a user who never told git a name. Any later line overrides these.
	var out strings.Builder
	out.WriteString("[user]\n\tname = Belay\n\temail = " + quote(cmp.Or(os.Getenv("EMAIL"), "belay@localhost")) + "\n")
	excludes := filepath.Join(folder, "ignore")
	for _, s := range u.settings {
		switch s.Key {
		case "user.name", "user.email", "init.defaultbranch", "core.autocrlf", "core.eol", "pull.rebase", "safe.directory":
			section, name, _ := strings.Cut(s.Key, ".")
			out.WriteString("[" + section + "]\n\t" + name + " = " + quote(s.Value) + "\n")
		case "core.excludesfile":
			excludes = u.expand(s.Value, home)
		}
	}
	if trusted(excludes) {
		ignore = readFile(excludes)
	}
	return out.String(), ignore
}

type userReader struct {
	home, gitDir string
	trusted      func(string) bool
	files        int
	settings     []setting
}

func (u *userReader) read(path string) {
	u.files++
	if u.files > maxIncludes || !u.trusted(path) {
		return
	}
	dir := filepath.Dir(path)
	for _, s := range parseConfig(readFile(path)) {
		condition, conditional := strings.CutPrefix(s.Key, "includeif.")
		condition, isPath := strings.CutSuffix(condition, ".path")
		if s.Key == "include.path" || conditional && isPath && u.holds(condition, dir) {
			u.read(u.expand(s.Value, dir))
		} else {
			u.settings = append(u.settings, s)
		}
	}
}

// holds evaluates an includeIf condition. It supports only "gitdir", which people use to
// keep work and private identities apart.
func (u *userReader) holds(condition, dir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	if strings.HasPrefix(pattern, "~/") || strings.HasPrefix(pattern, "./") {
		pattern = filepath.ToSlash(u.expand(pattern, dir))
	} else if !filepath.IsAbs(pattern) {
		pattern = "**/" + pattern
	}
	gitDir := filepath.ToSlash(u.gitDir)
	if kind == "gitdir/i" {
		kind, pattern, gitDir = "gitdir", strings.ToLower(pattern), strings.ToLower(gitDir)
	}
	matched, _ := doublestar.Match(pattern, gitDir)
	return kind == "gitdir" && matched
}

func (u *userReader) expand(path, dir string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(u.home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
