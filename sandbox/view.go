package sandbox

import (
	"context"
	"path/filepath"

	"github.com/belay/belay/sandbox/internal/confine"
)

// A View says which of the host's files commands see, for tools that work beside them.
type View struct {
	// Read has the readable paths, and Hide what is hidden in them. The innermost decides.
	Read, Hide []string
	// Private holds the commands' HOME and TempDir, which is their TMPDIR.
	Private, TempDir string
	// Tmp is the folder that commands see as /tmp, in a tier that gives them their own.
	Tmp string
}

// View starts the sandbox, and returns what its commands see.
func (s *Sandbox) View(ctx context.Context) (View, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in, err := s.instance(ctx)
	if err != nil {
		return View{}, err
	}
	v := View{Private: in.scratch.own(), TempDir: in.scratch.temp()}
	if in.tier == Namespaces {
		v.Tmp = filepath.Join(in.scratch.path, "tmp")
	}
	for _, r := range in.rules {
		if r.Access.Grants() {
			v.Read = append(v.Read, r.Path)
		} else if r.Access == confine.Hide {
			v.Hide = append(v.Hide, r.Path)
		}
	}
	return v, nil
}

// Checkout returns the top of the repository that commands can read because the workspace
// is a subfolder of it, or "".
func (s *Sandbox) Checkout() string { return s.paths.enclosingCheckout() }
