// Package rmtree removes a folder below an [os.Root]. It is apart from safefs because
// the sandbox's helper uses it, and starts later if it imports path/filepath.
package rmtree

import (
	"os"
	slash "path"
)

// Remove removes a folder even where a command has made parts of it read-only,
// as Go does to its module cache.
func Remove(parent *os.Root, name string) error {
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
