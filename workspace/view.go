package workspace

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/sandbox"
)

// forPath is [workspace.forCall] for a call that names a path. If that lies outside the zones,
// they are widened to what commands reach: the system, the toolchains and temporary files.
func (w *workspace) forPath(ctx context.Context, name string, u use) *workspace {
	w = w.forCall(ctx, u)
	path, err := w.resolve(name)
	if err != nil || fspath.WithinAny(w.readable, path) && !w.hides(path) || fspath.WithinAny(w.askRead, path) {
		return w
	}
	view, err := w.view(ctx)
	if err != nil {
		return w // no command reaches anything either
	}
	wider := *w
	own := []string{view.Private}
	if filepath.IsAbs(name) && w.inCommandsTmp(view, path, u) { // "../x" means the folder around the workspace
		wider.tmp, own = view.Tmp, append(own, view.Tmp)
	}
	if _, missing := os.Lstat(path); view.Tmp == "" && filepath.Dir(path) == "/tmp" && (u == writing || missing != nil) {
		wider.inPlaceOfTmp = view.TempDir
	}
	wider.writable, wider.readable = slices.Concat(w.writable, own), slices.Concat(w.readable, own)
	if u == reading && !w.sandbox.Guest { // this process may hold rights that a guest's commands lack
		system := slices.DeleteFunc(view.Read, func(path string) bool { return fspath.WithinAny(hostState, path) })
		wider.readable, wider.hidden = append(wider.readable, system...), slices.Concat(w.hidden, view.Hide)
	}
	return &wider
}

// inCommandsTmp reports whether a path names a file in the commands' own /tmp. A file
// of the host's that is only to be read does not, so that the refusal names the right flag.
func (w *workspace) inCommandsTmp(view sandbox.View, path string, u use) bool {
	if view.Tmp == "" || !fspath.Within("/tmp", path) {
		return false
	}
	names := fspath.Names(path)
	if len(names) > 1 && slices.ContainsFunc(view.Read, func(granted string) bool { return fspath.Within("/tmp/"+names[1], granted) }) {
		return false // commands see the host's there
	}
	_, missingOnHost := os.Lstat(path)
	return u == writing || missingOnHost != nil || exists(view.Tmp, filepath.Join(names[1:]...))
}

// view returns what the commands of the run see.
func (w *workspace) view(ctx context.Context) (sandbox.View, error) {
	b, err := w.currentBox(ctx)
	if err != nil {
		return sandbox.View{}, err
	}
	return b.View(ctx)
}
