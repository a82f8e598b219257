package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/policy"
)

// InBranch returns the settings for work in a branch of the workspace. What the user has
// trusted and ruled stays the project's, and paths in it lead to the branch's copies.
func (s *Settings) InBranch(b *checkpoint.Branch) *Settings {
	in := *s
	in.project, in.branches = s.Project(), append(slices.Clip(s.branches), b)
	in.Workspace, in.Sandbox.Workspace = b.Dir, b.Dir
	home, _ := os.UserHomeDir() // without one, "~" is an ordinary name
	move := func(paths []string) (moved []string) {
		for _, path := range paths {
			moved = append(moved, b.Path(s.locate(path)))
		}
		return moved
	}
	box := &in.Sandbox
	box.Read, box.Write, in.AskRead, in.AskWrite = move(box.Read), move(box.Write), move(s.AskRead), move(s.AskWrite)
	box.ReadOnly = slices.Concat(box.ReadOnly, move(box.ReadOnly), b.Shared)
	box.Hide = slices.Concat(s.locateAll(box.Hide), move(box.Hide))
	box.Protect = slices.Clone(box.Protect)
	for i, glob := range box.Protect {
		if full := fspath.ExpandHome(home, glob); filepath.IsAbs(full) {
			box.Protect[i] = b.Path(full)
		}
	}
	if b.Checkout != b.Dir {
		box.Read = append(box.Read, b.Checkout)
	}
	// A path that still leads to the original must fail, and not run its code or change it.
	if original := b.Original(); !fspath.Within(original, s.locate("~")) {
		box.Hide = append(box.Hide, original)
	}
	box.Env = slices.Clip(box.Env)
	for _, name := range []string{"PATH", "VIRTUAL_ENV"} {
		paths := filepath.SplitList(s.variable(name))
		if slices.ContainsFunc(paths, func(path string) bool { return b.Path(path) != path }) {
			for i := range paths {
				paths[i] = b.Path(paths[i])
			}
			box.Env = append(box.Env, name+"="+strings.Join(paths, string(filepath.ListSeparator)))
		}
	}
	return &in
}

// variable returns the value that commands get.
func (s *Settings) variable(name string) string {
	for _, given := range slices.Backward(s.Sandbox.Env) {
		if value, ok := strings.CutPrefix(given, name+"="); ok {
			return value
		}
	}
	return s.env.Get(name)
}

// Project returns the user's own folder, of which the workspace may be a branch.
func (s *Settings) Project() string {
	if s.project != "" {
		return s.project
	}
	return s.Workspace
}

// Branch returns the one that the workspace is, or nil.
func (s *Settings) Branch() *checkpoint.Branch {
	if len(s.branches) == 0 {
		return nil
	}
	return s.branches[len(s.branches)-1]
}

// InWorkspace returns the workspace's counterpart of a path in the project.
func (s *Settings) InWorkspace(path string) string {
	for _, b := range s.branches {
		path = b.Path(path)
	}
	return path
}

// Instruct returns instructions about the project as they are for the workspace.
func (s *Settings) Instruct(text string) string {
	for _, b := range s.branches {
		text = b.Instructions(text)
	}
	return text
}

// Unpublish drops the ports of --publish.
func (s *Settings) Unpublish() { s.publish = nil }

// compile returns rules about the project as a policy for the workspace.
func (s *Settings) compile(rules policy.Rules) (belay.Policy, error) {
	rules.Workspace = s.Project()
	p, err := rules.Compile()
	for _, b := range s.branches {
		p = b.Policy(p)
	}
	return p, err
}
