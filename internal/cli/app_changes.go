package cli

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/sandbox"
)

func openArchive(home config.Home) *checkpoint.Archive {
	return checkpoint.Open(filepath.Join(home.Dir, "changes"))
}

// ownArchive opens one, unless the assembly has it already.
func (a *assembly) ownArchive() *checkpoint.Archive {
	if a.archive == nil {
		a.archive = openArchive(a.Home)
		a.closers = append(a.closers, a.archive)
	}
	return a.archive
}

func (a *assembly) addChanges(context.Context) error {
	archive := a.ownArchive()
	if a.NoSnapshots {
		return nil
	}
	sealed := a.Sandbox.Tier != sandbox.Off && len(a.Sandbox.Net)+len(a.Sandbox.Write) == 0
	offer, err := archive.Track(checkpoint.Workspace{Dir: a.Workspace, Hide: a.Sandbox.Hide, Confined: func(ctx context.Context) bool {
		return sealed && !slices.ContainsFunc(runbox.Grants(ctx), func(g runbox.Grant) bool { return g.Write || g.Host != "" })
	}})
	a.config.Add(offer)
	return err
}
