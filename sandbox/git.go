package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/belay/belay/internal/gitrepo"
	"github.com/belay/belay/sandbox/internal/confine"
)

// addGit guards the repositories among the writable paths, opens the one that the
// workspace is part of, and gives the private home the user's identity.
func (y *policy) addGit(home string) error {
	gitDir := filepath.Join(y.workspace, ".git")
	checkouts := slices.Clone(y.write)
	if top := y.enclosingCheckout(); top != "" && (y.offer(top) || y.isNamed(top)) {
		checkouts = append(checkouts, place{path: top})
	}
	for i, root := range checkouts {
		if root.path == y.cache {
			continue
		}
		layout := gitrepo.Inspect(root.path)
		if layout.Dir != "" && (!y.hidden(layout.Common) || i == len(y.write) && y.isOwnGitFolder(root.path, layout.Common)) {
			y.add(confine.Write, place{path: layout.Common})
			if root.path == y.workspace || i == len(y.write) {
				gitDir = layout.Dir
			}
			// Only what exists can be guarded, and git takes an empty folder of hooks for none.
			_ = os.Mkdir(filepath.Join(layout.Common, "hooks"), 0o755)
		}
		for _, path := range layout.Sensitive {
			found := locate(path)
			y.add(confine.ReadOnly, found)
			if found.exists {
				y.guardedGit = append(y.guardedGit, path, found.path)
			}
		}
		y.evict = append(y.evict, layout.Forbidden...)
	}

	if y.guest {
		return os.WriteFile(filepath.Join(home, ".gitconfig"), []byte("[user]\n\tname = Belay\n\temail = belay@localhost\n"), 0o600)
	}
	config, ignore := gitrepo.UserFiles(y.home, gitDir, func(path string) bool {
		// A file that commands can write could include any other of the user's.
		found := locate(path)
		return filepath.IsAbs(path) && (!y.tainted(found) || y.writable(found.path) && y.writable(y.home))
	})
	err := os.WriteFile(filepath.Join(home, ".gitconfig"), []byte(config), 0o600)
	if ignore != "" {
		folder := filepath.Join(home, ".config", "git")
		err = errors.Join(err, os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "ignore"), []byte(ignore), 0o600))
	}
	return err
}

// isOwnGitFolder reports whether a checkout that is opened within a hidden folder has its git folder in it, not hidden itself.
func (p *paths) isOwnGitFolder(top, gitDir string) bool {
	return confine.Within(gitDir, top) && !slices.ContainsFunc(p.hide, func(h place) bool { return confine.Within(h.path, top) && confine.Within(gitDir, h.path) })
}

// maxNestedGuards bounds the nested repositories that get guards, each of which takes mounts.
const maxNestedGuards = 64

// enclosingCheckout returns the top of the repository that the workspace is a subfolder of, if
// it is the user's. One that holds the home folder is a repository of dotfiles, not the project.
func (p *paths) enclosingCheckout() string {
	if p.guest {
		return ""
	}
	for dir := p.workspace; dir != filepath.Dir(dir) && !confine.Within(p.home, dir); dir = filepath.Dir(dir) {
		dotGit := filepath.Join(dir, ".git")
		if _, err := os.Lstat(dotGit); err != nil {
			continue
		}
		// Anyone can make a /tmp/.git.
		owned := ownedByUs(dotGit) || sameOwner(dotGit, p.workspace)
		if dir == p.workspace || !owned || inAny(p.hide, p.workspace) && !p.isNamed(dir) || confine.Within(p.workspace, dotGit) || !gitrepo.IsCheckout(dir) {
			return ""
		}
		return dir
	}
	return ""
}

// watchGit returns a watch over the repositories in the writable folders. It also guards the
// nested ones that have hooks or settings of the user's, since a watch cannot put those back.
func (y *policy) watchGit(scratch string, tier Tier) *gitrepo.Watch {
	var roots, hidden []string
	for _, r := range y.wanted {
		switch {
		case r.Access == confine.Hide:
			hidden = append(hidden, r.Path)
		case r.Access != confine.Write || r.Path == scratch || r.Path == y.cache || tier == Off:
		case y.writable(y.home) && (confine.Within(y.home, r.Path) || y.writable("/") && r.Path != y.workspace):
			// Git obeys the home's .gitconfig everywhere, so the long search would protect nothing.
		default:
			roots = append(roots, r.Path)
		}
	}
	watch := gitrepo.NewWatch(roots, slices.Concat(hidden, y.guardedGit, y.evict, []string{y.cache, filepath.Dir(scratch)}))
	nested := slices.DeleteFunc(watch.Customised(), func(dir string) bool {
		return slices.ContainsFunc(y.write, func(p place) bool { return p.path == dir })
	})
	for _, dir := range nested[:min(len(nested), maxNestedGuards)] {
		for _, path := range gitrepo.Inspect(dir).Sensitive {
			y.add(confine.ReadOnly, locate(path))
		}
	}
	return watch
}
