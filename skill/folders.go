package skill

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/skill/internal/cache"
)

const eventFolderOpened = "skill.folder.opened"

// A grant is the record that a session may read a folder. Being in the log, it
// outlasts the process, and no text can forge it.
type grant struct {
	Path string `json:"path"`
	// The rest is set for a package: the cache's folder, and the entry's key.
	Cache      string `json:"cache,omitempty"`
	Hash       string `json:"hash,omitempty"`
	Unverified bool   `json:"unverified,omitempty"`
}

// Folders returns what the session of a tool call may read because of skills: the
// folders of the set's activated skills, those of any skill that the session has
// loaded, and that of its runs' output files. Give it to the workspace tools as
// workspace.Config.Opened.
func (set Set) Folders(ctx context.Context) (paths []string) {
	grants := emitted[grant](ctx, eventFolderOpened)
	for _, s := range set.skills {
		if s.active && s.Dir != "" {
			grants = append(grants, s.grant(s.cacheKey()))
		}
	}
	for _, g := range grants {
		if !slices.Contains(paths, g.Path) && g.hold(ctx) {
			paths = append(paths, g.Path)
		}
	}
	return paths
}

// cacheKey is that of a package that has been fetched.
func (s *Skill) cacheKey() cache.Key {
	if s.pkg != nil && s.pkg.last.Load() != nil {
		return *s.pkg.last.Load()
	}
	return cache.Key{Hash: s.Hash}
}

func (s *Skill) grant(key cache.Key) grant {
	if s.pkg == nil {
		return grant{Path: s.Dir}
	}
	store, _ := s.pkg.cache.store() // it succeeded when the package was opened
	return grant{s.Dir, store.Dir, key.Hash, key.Unverified}
}

// hold checks a package once in each run, and keeps it from eviction until the run ends.
func (g grant) hold(ctx context.Context) bool {
	if g.Hash == "" {
		return true
	}
	_, err := scope.Value(ctx, g, func() (*cache.Entry, error) {
		return cache.Cache{Dir: g.Cache}.Get(ctx, cache.Key{Hash: g.Hash, Unverified: g.Unverified})
	})
	return err == nil
}

func (g grant) record(ctx context.Context) error {
	if belay.CallFrom(ctx).Tool == nil || slices.Contains(emitted[grant](ctx, eventFolderOpened), g) {
		return nil
	}
	return belay.CallFrom(ctx).Emit(eventFolderOpened, g)
}

// share opens the skill's folder to the session. The run takes over closing o.
func (o *opened) share(ctx context.Context) error {
	if o.Dir == "" {
		return nil
	}
	g := o.grant(o.key)
	if o.entry != nil {
		if held, _ := scope.Value(ctx, g, func() (*cache.Entry, error) { return o.entry, nil }); held != o.entry {
			_ = o.entry.Close()
		}
		o.entry = nil
	}
	return g.record(ctx)
}

func emitted[Body any](ctx context.Context, kind belay.EventType) (bodies []Body) {
	for _, e := range belay.CallFrom(ctx).Emitted(kind) {
		var body Body
		if json.Unmarshal(e.Data, &body) == nil {
			bodies = append(bodies, body)
		}
	}
	return bodies
}
