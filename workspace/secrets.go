package workspace

import (
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/internal/safefs/nofollow"
	"github.com/belay/belay/workspace/internal/textedit"
)

const (
	maxSecretFile = 1 << 20
	// maxSecretFolders bounds the search in a workspace such as a home folder. The nearest come first.
	maxSecretFolders = 50_000
	// clockTick is how long after a change another may get the same time.
	clockTick = 50 * time.Millisecond
)

// dependencyFolders hold other people's files, and are too large to search at every call.
var dependencyFolders = []string{".git", "node_modules", "site-packages", "__pycache__", ".cache"}

// secrets knows the secret values of the credential files that the tools may read, and of the
// sandbox's environment. It forgets none: an old key may still work.
type secrets struct {
	zones zones

	mu      sync.Mutex
	values  credential.Values // replaced, never changed
	masker  *credential.Masker
	visited map[string]*visit
	outside map[string]map[string]*visit // the same, for each other path that was allowed or granted
}

// A visit is what was found at a path, which holds until that changes.
type visit struct {
	info           fs.FileInfo
	at             time.Time
	folders, files []string
}

// Secrets looks at what has changed since it was last called.
func (s *secrets) Secrets(ctx context.Context) map[string]string {
	grants := runbox.Grants(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.search()
	for _, g := range grants {
		if !isReal(g.Path) {
			continue
		}
		if _, err := s.zones.checkGrant(grant(g)); err == nil {
			wider := s.zones
			wider.readable = append(slices.Clip(wider.readable), g.Path)
			s.searchOutside(&wider, g.Path)
		}
	}
	return s.values
}

// known returns the masker of the last search. The agent has a new one made for each result.
func (s *secrets) known() *credential.Masker { return s.forFile(nil, "") }

// forFile returns a masker for the text of one file. It searches only for the first,
// since no other file than this one can put a new secret into the text.
func (s *secrets) forFile(z *zones, path string) *credential.Masker {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.visited == nil {
		s.search()
	}
	if credential.Source(path) {
		s.learn(z, path)
	}
	if s.masker == nil {
		s.masker = credential.NewMasker(s.values)
	}
	return s.masker
}

func (s *secrets) search() {
	roots := []string{s.zones.dir}
	if s.zones.checkout != "" { // commands can read all of it
		roots = append(roots, s.zones.checkout)
	}
	s.visited = s.walk(&s.zones, s.visited, roots...)
	for _, path := range s.zones.readable {
		if !slices.Contains(roots, path) {
			s.searchOutside(&s.zones, path)
		}
	}
}

// searchGranted looks at a path that z has been widened to. Only the calls of its session pay for that.
func (s *secrets) searchGranted(z *zones, path string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.searchOutside(z, path)
}

// searchOutside gives a path a walk of its own, so that a large one does not use up the workspace's.
func (s *secrets) searchOutside(z *zones, path string) {
	if credential.Source(path) {
		s.learn(z, path)
	}
	if s.outside == nil {
		s.outside = map[string]map[string]*visit{}
	}
	s.outside[path] = s.walk(z, s.outside[path], path)
}

// walk heeds no .gitignore, since that is where credential files are listed.
func (s *secrets) walk(z *zones, before map[string]*visit, queue ...string) map[string]*visit {
	visited := make(map[string]*visit, len(before))
	changed := func(path string) bool {
		now := time.Now()
		info, err := os.Stat(path)
		v := before[path]
		same := err == nil && v != nil && v.info != nil && nofollow.Same(v.info, info) && v.at.Sub(info.ModTime()).Abs() > clockTick
		if !same {
			v = &visit{info: info, at: now}
		}
		visited[path] = v
		return !same
	}
	for i := 0; i < len(queue) && i < maxSecretFolders; i++ {
		dir := queue[i]
		if i > 0 && dir == s.zones.dir {
			continue
		}
		if changed(dir) {
			s.list(dir, visited[dir])
		}
		queue = append(queue, visited[dir].folders...)
		for _, file := range visited[dir].files {
			if changed(file) {
				s.learn(z, file)
			}
		}
	}
	return visited
}

func (s *secrets) list(dir string, v *visit) {
	entries, _ := os.ReadDir(dir) // what cannot be listed here, no tool can list
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case !entry.IsDir() && credential.Source(path):
			v.files = append(v.files, path)
		case entry.IsDir() && !slices.Contains(dependencyFolders, entry.Name()) && !s.zones.hides(path):
			v.folders = append(v.folders, path)
		}
	}
}

func (s *secrets) learn(z *zones, file string) {
	path, err := z.resolve(file)
	if err != nil {
		return
	}
	if _, err := z.checkPath(path, reading); err != nil {
		return
	}
	f, _, err := z.open(path)
	if err != nil {
		return
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxSecretFile))
	text := textedit.Decode(data)
	if text.Binary() {
		return
	}
	values := maps.Clone(s.values)
	values.AddFile(file, text.Text)
	if len(values) > len(s.values) {
		s.values, s.masker = values, nil
	}
}
