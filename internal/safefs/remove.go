// Package safefs and those below it handle files that a confined command may have
// made, changed or linked elsewhere.
package safefs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/belay/belay/internal/safefs/rmtree"
)

// RemoveAll is [rmtree.Remove] by path. A folder that does not exist is no error.
func RemoveAll(path string) error {
	parent, err := os.OpenRoot(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer parent.Close()
	return rmtree.Remove(parent, filepath.Base(path))
}
