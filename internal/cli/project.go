package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/safefs/inside"
	"github.com/belay/belay/internal/text/textfile"
)

// A projectDir is a folder whose files are read for the model. They may be a stranger's,
// or links that the model has made, so none may lead out of its bounds.
type projectDir struct {
	path   string
	bounds inside.Folder
}

// projectDirs returns the folders from the top of the repository down to the workspace.
// The workspace is its own bounds, and the repository is that of the others.
func projectDirs(s *config.Settings) ([]projectDir, error) {
	hidden := hiddenPaths(s)
	workspace, err := inside.New(s.Workspace, hidden)
	if err != nil {
		return nil, err
	}
	dirs := []projectDir{{workspace.Dir, workspace}}
	top := enclosingCheckout(s)
	if top == "" {
		return dirs, nil
	}
	repository, err := inside.New(top, hidden)
	for dir := workspace.Dir; err == nil && dir != repository.Dir && fspath.Within(repository.Dir, dir); {
		dir = filepath.Dir(dir)
		dirs = slices.Insert(dirs, 0, projectDir{dir, repository})
	}
	return dirs, err
}

// hiddenPaths returns the absolute paths that the model may not read unasked.
func hiddenPaths(s *config.Settings) []string {
	hidden := slices.Concat(s.Sandbox.Hide, s.AskRead)
	home, _ := os.UserHomeDir() // without one, "~" is an ordinary name
	for i, path := range hidden {
		if hidden[i] = fspath.ExpandHome(home, path); !filepath.IsAbs(hidden[i]) {
			hidden[i] = filepath.Join(s.Workspace, path)
		}
	}
	return hidden
}

// enclosingCheckout leaves it to the sandbox to say which repository is the project's. A tenant has none.
func enclosingCheckout(s *config.Settings) string {
	if b := s.Branch(); b != nil {
		return b.Checkout
	}
	if top := gitrepo.Top(s.Workspace); top == "" || top == s.Workspace {
		return "" // which saves making a sandbox
	}
	w, _ := toBranch(s) // the sandbox's own check reports a failure
	return w.Checkout
}

// read returns the text of a file, and the path that its name leads to.
func (d projectDir) read(name string, limit int) (text, target string, err error) {
	path := filepath.Join(d.path, name)
	if target, err = d.bounds.Resolve(path); err != nil {
		return "", "", fmt.Errorf("%s is not used: %w", path, err)
	}
	rel, _ := filepath.Rel(d.bounds.Dir, target)
	if target != path && (credential.Named(target) || slices.Contains(fspath.Names(strings.ToLower(rel)), ".git")) {
		return "", "", fmt.Errorf("%s is not used: it is a link to a file that may hold secrets", path)
	}
	data, err := d.bounds.Read(target, int64(limit)+1)
	if errors.Is(err, fs.ErrNotExist) {
		return "", "", err
	} else if err != nil {
		return "", "", fmt.Errorf("%s is not used: %w", path, err)
	}
	data, err = textfile.ReadFrom(bytes.NewReader(data), path, limit)
	return strings.TrimSpace(strings.ReplaceAll(string(data), "\r\n", "\n")), target, err
}

// list returns the entries of a folder, or none if it is out of bounds.
func (d projectDir) list(name string) ([]fs.DirEntry, error) {
	path, err := d.bounds.Resolve(filepath.Join(d.path, name))
	if err != nil {
		return nil, err
	}
	return os.ReadDir(path)
}
