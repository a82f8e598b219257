package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/safefs/nofollow"
)

const (
	maxGlobPaths = 500
	maxPattern   = 4096
	// maxGlobChoices bounds what a pattern's braces multiply out to, since each
	// choice is tried on each file.
	maxGlobChoices = 1024
)

type globArgs struct {
	Pattern string `json:"pattern" jsonschema:"such as **/*.go or src/*.{js,ts}"`
	Path    string `json:"path,omitempty" jsonschema:"folder to search; default: the workspace"`
}

func (w *workspace) globTool() *belay.Tool {
	t := newTool("glob", "List the files whose paths match a pattern. * stays within a folder and ** crosses them. Honours .gitignore.", w.glob)
	t.ReadOnly = true
	t.Access = withArgs(func(ctx context.Context, in globArgs) belay.Access {
		root, _ := in.split()
		return w.forPath(ctx, root, reading).access(root, reading)
	})
	return t
}

// split moves the folders with which the pattern starts into the path, so that
// they are checked, and only they are walked.
func (in globArgs) split() (root, pattern string) {
	base, pattern := doublestar.SplitPattern(in.Pattern)
	switch {
	case base == ".":
		return cmp.Or(in.Path, "."), pattern
	case in.Path == "" || filepath.IsAbs(base):
		return base, pattern
	}
	return in.Path + "/" + base, pattern
}

func (w *workspace) glob(ctx context.Context, in globArgs) (belay.Result, error) {
	name, pattern := in.split()
	if err := checkGlob("pattern", pattern); err != nil {
		return belay.Result{}, err
	}
	w = w.forPath(ctx, name, reading)
	root, err := w.locate(ctx, name, reading)
	if err != nil {
		return belay.Result{}, err
	}
	prefix, found := asPrefix(root), listing{limit: maxGlobPaths}
	k := walk{visit: func(_ nofollow.Dir, path string, _ fs.FileInfo) {
		if doublestar.MatchUnvalidated(pattern, path[len(prefix):]) {
			found.add(path, []string{oneLine(w.show(filepath.FromSlash(path)))}, 1)
		}
	}}
	deep := strings.Contains(pattern, "**")
	if !deep {
		depth := strings.Count(pattern, "/")
		k.enter = func(path string) bool { return strings.Count(path[len(prefix):], "/") < depth }
	}
	switch err := k.run(ctx, &w.zones, root); {
	case errors.Is(err, fs.ErrNotExist) && name != in.Path:
		return belay.Result{Code: belay.CodeNoMatch, Text: fmt.Sprintf("No files match: there is no folder %s%s", name, cmp.Or(w.nearest(root), "."))}, nil
	case err != nil:
		return belay.Result{}, w.failedToFind("search", name, root, err)
	}

	text, shown := found.text(pageSize(ctx), func(string) string { return "" })
	result := belay.Result{Text: text, Notes: k.notes(shown == 0)}
	switch {
	case found.total == 0:
		result.Code, result.Text = belay.CodeNoMatch, "No files match."
		if !deep {
			result.Text += fmt.Sprintf(" To look in every folder, use **/%s", pattern)
		}
	case shown < found.total:
		result.Notes = append(result.Notes, fmt.Sprintf("The first %d of %d files. Narrow the pattern to see the rest.", shown, found.total))
	}
	return result, nil
}

// checkGlob refuses a pattern that cannot be matched, and calls it by the argument's name.
func checkGlob(argument, pattern string) error {
	switch {
	case pattern == "" || len(pattern) > maxPattern || !doublestar.ValidatePattern(pattern):
		return belay.CodeArgumentError.Errorf("The %s must name files, as **/*.go does, with its brackets and braces closed, in at most %d bytes.", argument, maxPattern)
	case choices(pattern) > maxGlobChoices:
		return belay.CodeArgumentError.Errorf("The %s's braces make more than %d choices. Use fewer.", argument, maxGlobChoices)
	}
	return nil
}

// choices returns an upper bound on what the braces of a pattern multiply out to.
func choices(pattern string) int {
	n := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		n = min(n*(1+strings.Count(group, ",")), maxGlobChoices+1)
	}
	return n
}
