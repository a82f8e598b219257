package workspace

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// A fileFilter chooses the files of a search, as ripgrep's --glob does. The zero value chooses all.
type fileFilter struct {
	pattern string
	exclude bool
	folders bool // the pattern is for folders only
	// bases are the prefixes that the pattern may start from. With none, it is for a base name.
	bases []string
}

func newFileFilter(glob, root, workspace string) (f fileFilter, err error) {
	if glob == "" {
		return f, nil
	}
	glob, f.exclude = strings.CutPrefix(glob, "!")
	glob, f.folders = strings.CutSuffix(glob, "/")
	if strings.Contains(glob, "/") {
		f.bases = []string{asPrefix(root), asPrefix(workspace)}
	}
	if strings.HasPrefix(glob, "/") {
		f.bases = append(f.bases, "/")
	}
	f.pattern = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
	return f, checkGlob("glob", f.pattern)
}

func (f fileFilter) wantsFile(name string) bool {
	return f.pattern == "" || f.exclude != (!f.folders && f.matches(name))
}

func (f fileFilter) wantsFolder(name string) bool { return !f.exclude || !f.matches(name) }

func (f fileFilter) matches(name string) bool {
	for _, base := range f.bases {
		if rest, ok := strings.CutPrefix(name, base); ok && doublestar.MatchUnvalidated(f.pattern, rest) {
			return true
		}
	}
	return f.bases == nil && doublestar.MatchUnvalidated(f.pattern, path.Base(name))
}
