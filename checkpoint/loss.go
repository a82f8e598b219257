package checkpoint

// This file finds the files that may hold data of which no checkpoint has a copy.

import (
	"context"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// rebuiltFolders hold nothing that their tools cannot make again.
var rebuiltFolders = []string{"node_modules", "__pycache__", ".pytest_cache", ".venv"}

func (c change) madeByCommand() bool {
	return c.span.reach != declaredPaths && !c.old.hasContent() && c.new.hasContent()
}

// holders returns the paths that may hold such data: what was moved here, what a command had made by the span
// of the last loss, and wherever those went. To remove one of them is a loss in its turn.
func holders(changes []change, lastLoss int64) map[string]bool {
	paths, sums := map[string]bool{}, map[string]bool{}
	for {
		loss := lastLoss
		for _, c := range changes {
			if c.arrived || c.madeByCommand() && c.span.id <= lastLoss || sums[c.new.sum] {
				paths[c.path] = true
			}
			if paths[c.path] && c.new.hasContent() {
				sums[c.new.sum] = true
			} else if paths[c.path] && c.old.hasContent() {
				loss = max(loss, c.span.id)
			}
		}
		if loss == lastLoss {
			return paths
		}
		lastLoss = loss
	}
}

// lastLoss returns the latest span in which such data may have gone, or 0.
func (r *restoration) lastLoss(ctx context.Context, changes []change) (last int64) {
	for _, c := range changes {
		if (c.old.kind == unkept || c.old == ignoredFolder) && c.new.kind != unkept && !slices.Contains(rebuiltFolders, path.Base(c.path)) {
			last = max(last, c.span.id)
		}
	}
	// Nothing records a removal within an ignored folder, so its times must tell. Format 1 has none for a span.
	made := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !c.madeByCommand() || c.span.turn == "" })
	if len(made) == 0 {
		return last
	}
	for _, name := range r.db.ignoredFolders(r.place) {
		if slices.Contains(rebuiltFolders, path.Base(name)) {
			continue
		}
		at := lastRemoval(ctx, r.path(name), made[0].span.began)
		for _, c := range made {
			if !at.Before(c.span.began) {
				last = max(last, c.span.id)
			}
		}
	}
	return last
}

// lastRemoval returns the latest time of a folder at or below top that has lost entries since t and, unlike a build's, gained none.
func lastRemoval(ctx context.Context, top string, t time.Time) (last time.Time) {
	isNew := func(e fs.DirEntry) bool { info, err := e.Info(); return err == nil && !touched(info).Before(t) }
	_ = filepath.WalkDir(top, func(dir string, e fs.DirEntry, err error) error {
		if err != nil || !e.IsDir() {
			return ctx.Err()
		}
		if info, err := e.Info(); err == nil && !info.ModTime().Before(t) && info.ModTime().After(last) && born(dir, info).Before(t) {
			if entries, _ := os.ReadDir(dir); !slices.ContainsFunc(entries, isNew) {
				last = info.ModTime()
			}
		}
		return ctx.Err()
	})
	return last
}
