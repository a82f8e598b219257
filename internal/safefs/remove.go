// Package safefs and those below it handle files that a confined command may have
// made, changed or linked elsewhere.
package safefs

import (
	"errors"
	"io/fs"
	"os"
	slash "path"
	"path/filepath"
)

// RemoveAll is [RemoveTree] by path. A folder that does not exist is no error.
func RemoveAll(path string) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return RemoveTree(parent, filepath.Base(path))
}

// RemoveTree removes a folder even where a command has made parts of it read-only,
// as Go does to its module cache.
func RemoveTree(parent *os.Root, name string) error {
	if parent.RemoveAll(name) == nil {
		return nil
	}
	_ = parent.Chmod(name, 0o700)
	if tree, err := parent.OpenRoot(name); err == nil {
		unlock(tree, ".")
		tree.Close()
	}
	return parent.RemoveAll(name)
}

func unlock(tree *os.Root, name string) {
	_ = tree.Chmod(name, 0o700)
	dir, err := tree.Open(name)
	if err != nil {
		return
	}
	entries, _ := dir.ReadDir(-1)
	dir.Close()
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(tree, slash.Join(name, entry.Name()))
		}
	}
}
