package cli

import (
	"context"
	"path/filepath"

	"github.com/belay/belay/internal/changes"
	"github.com/belay/belay/internal/cli/config"
)

func archive(home config.Home) changes.Archive {
	return changes.Archive(filepath.Join(home.Dir, "changes"))
}

func (a *assembly) addChanges(context.Context) error {
	if !a.NoSnapshots {
		archive(a.Home).Track(&a.config, a.Workspace, a.Sandbox.Hide)
	}
	return nil
}
