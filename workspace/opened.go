package workspace

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/safefs/fspath"
)

// openedFolders returns the folders that [Config.Opened] adds for the call of ctx.
func (w *workspace) openedFolders(ctx context.Context) (paths []string) {
	if w.opened == nil {
		return nil
	}
	for _, path := range w.opened(ctx) {
		if (!fspath.WithinAny(w.readable, path) || w.hides(path)) && isReal(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// isReal reports whether a path exists, and is absolute and free of links.
func isReal(path string) bool {
	real, err := filepath.EvalSymlinks(path)
	return err == nil && real == path && filepath.IsAbs(path)
}

// openedTo returns the paths that the commands of a call get beyond the configured ones.
func (w *workspace) openedTo(ctx context.Context) []grant {
	paths := w.grantedPaths(ctx)
	for _, path := range w.openedFolders(ctx) {
		paths = append(paths, grant{Path: path})
	}
	return paths
}

// forCall returns the workspace as the call of ctx may use it.
func (w *workspace) forCall(ctx context.Context, u use) *workspace {
	wider := w.withGrants(ctx)
	for _, path := range wider.readable[len(w.readable):] {
		w.secrets.searchGranted(&wider.zones, path)
	}
	if u == reading { // an opened folder may lie in a hidden one, which must stay closed to writing
		wider.readable = slices.Concat(wider.readable, w.openedFolders(ctx))
	}
	return wider
}
