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

func tracked(s *config.Settings) checkpoint.Workspace {
	sealed := s.Sandbox.Tier != sandbox.Off && len(s.Sandbox.Net)+len(s.Sandbox.Write) == 0
	return checkpoint.Workspace{Dir: s.Workspace, Hide: s.Sandbox.Hide, Confined: func(ctx context.Context) bool {
		return sealed && !slices.ContainsFunc(runbox.Grants(ctx), func(g runbox.Grant) bool { return g.Write || g.Host != "" })
	}}
}

func (a *assembly) addChanges(context.Context) error {
	archive := a.ownArchive()
	if a.NoSnapshots && a.Branch() == nil {
		return nil
	}
	offer, err := archive.Track(tracked(a.Settings))
	a.config.Add(offer)
	return err
}
