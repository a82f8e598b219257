// Package fspath says where a path really leads, and what it lies within.
package fspath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const (
	separator = string(filepath.Separator)
	maxLinks  = 40 // as in Linux
	// FoldsCase reports whether names on this system usually ignore case.
	FoldsCase = runtime.GOOS == "darwin" || runtime.GOOS == "windows"
)

// ErrLoop is the error of a path whose links never end.
var ErrLoop = errors.New("too many levels of symbolic links")

// ExpandHome puts home, unless that is empty, in place of the "~" of "~" and "~/...".
func ExpandHome(home, path string) string {
	if home != "" && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

// Resolve returns the absolute path, free of links, to which path leads from the
// absolute folder dir. Unlike [filepath.EvalSymlinks] it needs nothing to exist,
// so it also says where a file would be made, through a dangling link included.
func Resolve(dir, path string) (string, error) {
	if !filepath.IsAbs(path) {
		path = dir + separator + path // not Join: ".." after a link leaves its target
	}
	done, rest := split(path)
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil || info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) == 0 {
			done = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			done = next
			continue
		}
		links++
		if links > maxLinks {
			return "", ErrLoop
		}
		root, names := split(target)
		if filepath.IsAbs(target) {
			done = root
		}
		rest = append(names, rest...)
	}
	return done, nil
}

func split(path string) (root string, names []string) {
	volume := filepath.VolumeName(path)
	return volume + separator, Names(path[len(volume):])
}

// Names returns the elements of a path.
func Names(path string) []string {
	return strings.FieldsFunc(filepath.ToSlash(path), func(r rune) bool { return r == '/' })
}

// Within reports whether path is root or lies below it. Both must be clean.
func Within(root, path string) bool {
	rest, ok := strings.CutPrefix(path, root)
	return ok && atBoundary(root, rest)
}

// WithinAny reports whether path lies [Within] one of roots.
func WithinAny(roots []string, path string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return Within(root, path) })
}

// Covers is [WithinAny] for roots that forbid something. Where the system ignores
// case it does too, so that another spelling is no way round them.
func Covers(roots []string, path string) bool {
	if !FoldsCase {
		return WithinAny(roots, path)
	}
	path = fold(path)
	return slices.ContainsFunc(roots, func(root string) bool { return Within(fold(root), path) })
}

func fold(s string) string { return strings.ToLower(strings.ToUpper(s)) }

func atBoundary(root, rest string) bool {
	return rest == "" || strings.HasPrefix(rest, separator) || strings.HasSuffix(root, separator)
}
