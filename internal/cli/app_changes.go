package cli

import (
	"context"
	"path/filepath"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/changes"
	"github.com/belay/belay/internal/cli/config"
)

func archive(home config.Home) changes.Archive {
	return changes.Archive(filepath.Join(home.Dir, "changes"))
}

func (a *assembly) addChanges(context.Context) error {
	a.track(&a.config)
	return nil
}

func (a *assembly) track(c *belay.Config) {
	if !a.NoSnapshots {
		archive(a.Home).Track(c, a.Workspace, a.Sandbox.Hide)
	}
}
