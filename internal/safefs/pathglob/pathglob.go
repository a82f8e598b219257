// Package pathglob matches paths against the globs with which users protect files.
package pathglob

import (
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/safefs/fspath"
)

// A Glob covers the paths that it matches, in either case, and all below them.
// One without a slash matches that name in any folder.
type Glob struct {
	Text string
	// base is the part before the first wildcard, and names the rest.
	base     string
	names    []string
	anywhere bool
	dir      string
}

// Parse reads a glob, which matches once it is anchored with [Glob.In].
func Parse(text string) (Glob, error) {
	clean := path.Clean(filepath.ToSlash(text))
	names := strings.Split(clean, "/")
	wild := slices.IndexFunc(names, func(name string) bool { return strings.ContainsAny(name, `*?[\`) })
	if wild < 0 {
		wild = len(names)
	}
	g := Glob{Text: text, base: strings.Join(names[:wild], "/"), names: names[wild:]}
	if g.base == "" && path.IsAbs(clean) {
		g.base = "/"
	}
	g.anywhere = !strings.Contains(strings.TrimSuffix(text, "/"), "/")
	if _, err := path.Match(clean, ""); err != nil || text == "" || strings.ContainsAny(text, "{}") || strings.HasPrefix(text, "!") {
		return g, errors.New("give a path, with *, **, ? and closed [...] as its only wildcards")
	}
	return g, nil
}

// In anchors a glob at a project's folder and a home, which may be empty, with its links as they are now.
func (g Glob) In(dir, home string) Glob {
	base, err := fspath.Resolve(dir, fspath.ExpandHome(home, g.base))
	if err != nil {
		base = "" // it leads nowhere, so nothing is below it
	}
	g.dir, g.base = dir, base
	return g
}

// Covers takes an absolute path that is free of links.
func (g Glob) Covers(file string) bool {
	below := func(dir string) (names []string, ok bool) {
		dir, file := strings.ToLower(dir), strings.ToLower(file)
		if !fspath.Within(dir, file) {
			return fspath.Names(file), false
		}
		return fspath.Names(file[len(dir):]), true
	}
	own, _ := below(g.dir) // not the names of the folders that hold the project
	if g.anywhere && slices.ContainsFunc(own, func(name string) bool { return matches(strings.TrimSuffix(g.Text, "/"), name) }) {
		return true
	}
	rest, within := below(g.base)
	return g.base != "" && within && leads(g.names, rest)
}

func matches(glob, name string) bool {
	ok, _ := path.Match(strings.ToLower(glob), name)
	return ok
}

// leads reports whether globs match a path's first names, where "**" matches any
// number of them. It goes back only to the last "**", so it takes no long time.
func leads(globs, path []string) bool {
	deep, retry := -1, 0
	for g, n := 0, 0; g < len(globs); {
		switch {
		case globs[g] == "**":
			deep, retry = g, n
			g++
		case n < len(path) && matches(globs[g], path[n]):
			g++
			n++
		case deep >= 0 && retry < len(path):
			retry++
			g, n = deep+1, retry
		default:
			return false
		}
	}
	return true
}
