package skill

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/skill/internal/archive"
	"github.com/belay/belay/skill/internal/remote"
)

// maxStaged bounds the packages that one index or repository puts on the disk.
const maxStaged = 500

// A stage is a temporary folder in which a source is unpacked and looked at.
type stage struct {
	Installer
	dir      string
	unpacked int
	found    []Set
	problems []Problem
	// restoring is set where the lock file's hash decides what is accepted.
	restoring bool
}

// A candidate is a skill that is ready to be installed.
type candidate struct {
	Installed
	dir string
}

func (in Installer) withStage(f func(*stage) error) error {
	dir, err := os.MkdirTemp("", "belay-install-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if dir, err = resolve(dir); err != nil {
		return err
	}
	return f(&stage{Installer: in, dir: dir})
}

// fetch returns at least one skill of a source, or an error.
func (st *stage) fetch(ctx context.Context, source Source) ([]candidate, error) {
	shown := remote.Shown(source.Address)
	recorded, err := st.gather(ctx, source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", shown, err)
	}
	set := Join(st.found...)
	for _, p := range set.problems {
		st.problems = append(st.problems, Problem{st.show(shown, p.Path), p.Err})
	}
	skills := slices.DeleteFunc(set.All(), func(s Skill) bool { // a nested skill is installed with its parent
		return slices.ContainsFunc(set.skills, func(outer *Skill) bool { return outer.Dir != s.Dir && fspath.Within(outer.Dir, s.Dir) })
	})
	if wanted := split(source.Only); wanted != nil {
		skills = nil
		for _, name := range wanted {
			s, err := set.Get(name)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", shown, err)
			}
			skills = append(skills, s)
		}
	}
	if len(skills) == 0 {
		return nil, fmt.Errorf("%s has no skill that can be installed: a skill is a folder with a %s", shown, skillFile)
	}
	var candidates []candidate
	for _, s := range skills {
		hash, err := digestOf(s.Dir)
		if err == nil && !st.restoring && !fspath.Within(st.dir, s.Dir) { // a folder of the user's, not a package
			err = withFiles(s.Dir, refuseCredentials)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: skill %s: %w", shown, s.Name, err)
		}
		candidates = append(candidates, candidate{Installed{s.Name, recorded, hash}, s.Dir})
	}
	return candidates, nil
}

// show names a staged file by its source.
func (st *stage) show(source, path string) string {
	if !fspath.Within(st.dir, path) {
		return path
	}
	names := fspath.Names(path[len(st.dir):])
	return source + ": " + strings.Join(names[min(1, len(names)):], "/")
}

// gather unpacks a source, and returns its address for the lock file.
func (st *stage) gather(ctx context.Context, source Source) (recorded string, err error) {
	address := source.Address
	repository, ref, isGit := gitAddress(address)
	u, _ := url.Parse(address)
	web := u != nil && (u.Scheme == "http" || u.Scheme == "https")
	isIndex := web && (strings.Trim(u.Path, "/") == "" || strings.HasSuffix(u.Path, ".json"))
	if u != nil && u.Scheme == "file" && !isGit {
		address = filepath.FromSlash(u.Path)
	}
	info, statErr := os.Stat(address)
	isFolder := statErr == nil && info.IsDir()
	switch {
	case source.Hash != "" && (isGit || isIndex || isFolder):
		return "", errors.New("a hash can be checked only for a file")
	case isGit:
		commit, err := st.gatherGit(ctx, repository, ref)
		if _, statErr := os.Stat(repository); statErr == nil {
			repository = st.record(repository)
		}
		return "git+" + st.withoutSecrets(repository) + "#" + commit, err
	case isIndex:
		return st.withoutSecrets(address), st.gatherIndex(ctx, source)
	case web:
		data, err := remote.Get(ctx, st.Cache.Client, address)
		if err != nil {
			return "", err
		}
		return st.withoutSecrets(address), st.gatherFile(data, u.Path, source.Hash)
	case statErr != nil:
		return "", fmt.Errorf("%w: name a folder, an archive, a URL or a git repository", withoutPath(statErr))
	case isFolder:
		st.search(address)
		return st.record(address), nil
	}
	data, err := archive.ReadFile(address)
	if err != nil {
		return "", err
	}
	abs, _ := filepath.Abs(address)
	return st.record(address), st.gatherFile(data, filepath.ToSlash(abs), source.Hash)
}

// gitAddress tells a repository by "git+", by its scheme, by ".git", or by being
// OWNER/NAME on a well-known forge.
func gitAddress(address string) (repository, ref string, ok bool) {
	repository, ref, _ = strings.Cut(address, "#")
	if rest, ok := strings.CutPrefix(repository, "git+"); ok {
		return rest, ref, true
	}
	for _, forge := range []string{"https://github.com/", "https://gitlab.com/", "https://codeberg.org/"} {
		rest, onForge := strings.CutPrefix(repository, forge)
		ok = ok || onForge && strings.Count(strings.Trim(rest, "/"), "/") == 1
	}
	if local, isFile := strings.CutPrefix(repository, "file://"); isFile {
		_, err := os.Stat(filepath.Join(local, ".git"))
		_, bareErr := os.Stat(filepath.Join(local, "HEAD"))
		ok = err == nil || bareErr == nil
	}
	has := func(prefix string) bool { return strings.HasPrefix(repository, prefix) }
	return repository, ref, ok || has("git@") || has("ssh://") || has("git://") || strings.HasSuffix(strings.TrimRight(repository, "/"), ".git")
}

// withoutSecrets drops a URL's credentials and its query, since the lock file gets committed.
func (st *stage) withoutSecrets(address string) string {
	u, err := url.Parse(address)
	if err != nil || !strings.HasPrefix(u.Scheme, "http") || u.User == nil && u.RawQuery == "" {
		return address
	}
	shown := remote.Shown(address)
	if u.RawQuery != "" && !st.restoring {
		st.problems = append(st.problems, Problem{shown, errors.New("its query may hold a secret, so " + lockName + " lacks it: add it there if it is needed and holds none")})
	}
	return shown
}

// record makes a path within the project relative, so that it holds in any checkout.
func (in Installer) record(path string) string {
	path, _ = resolve(path)
	dir, _ := filepath.Abs(in.Dir)
	if project, err := resolve(filepath.Dir(dir)); err == nil && fspath.Within(project, path) {
		rel, _ := filepath.Rel(project, path)
		return "../" + filepath.ToSlash(rel)
	}
	return path
}

// locate undoes record.
func (in Installer) locate(source string) string {
	address, isGit := strings.CutPrefix(source, "git+")
	if !strings.HasPrefix(address, "../") && !strings.HasPrefix(address, "./") {
		return source
	}
	address, _ = filepath.Abs(filepath.Join(in.Dir, address))
	if isGit {
		return "git+" + address
	}
	return address
}

// search finds the skills of a folder, and follows no link out of it.
func (st *stage) search(dir string) {
	real, _ := resolve(dir)
	st.found = append(st.found, (&finder{within: real}).open(dir).Where(func(s Skill) bool { return s.Dir != "" }))
}

// unpack gives the files a folder called name, which a skill with no name takes.
func (st *stage) unpack(files archive.Files, name string) error {
	st.unpacked++
	if st.unpacked > maxStaged {
		return fmt.Errorf("it has over %d skills", maxStaged)
	}
	if _, err := files.Digest(); err != nil { // before a byte is written
		return fmt.Errorf("the package is refused: %w", err)
	}
	parent := filepath.Join(st.dir, fmt.Sprint(st.unpacked))
	if err := os.Mkdir(parent, 0o700); err != nil {
		return err
	}
	dir := filepath.Join(parent, "skill")
	if slug(name) != "" {
		dir = filepath.Join(parent, slug(name))
	}
	err := files.Extract(dir)
	if err == nil {
		st.search(dir)
	}
	return err
}

func (st *stage) gatherFile(data []byte, name, hash string) (err error) {
	if hash != "" {
		if hash, err = parseHash(hash); err != nil {
			return err
		} else if hash != archive.Sum(data) {
			return fmt.Errorf("%w: it should be %s and is %s", ErrHashMismatch, hash, archive.Sum(data))
		}
	}
	stem, _, _ := strings.Cut(path.Base(name), ".")
	if isSkillFile(path.Base(name)) {
		stem = path.Base(path.Dir(name))
	}
	switch {
	case archive.Is(data):
		return st.unpack(archive.Open(data), stem)
	case key(path.Ext(name)) == ".md":
		return st.unpack(archive.Of(map[string][]byte{skillFile: data}), stem)
	}
	return fmt.Errorf("%w, nor a Markdown file; put git+ in front of a repository", archive.ErrFormat)
}

func (st *stage) gatherIndex(ctx context.Context, source Source) error {
	cache := st.Cache
	cache.AllowHashMismatch = false
	set := Index(ctx, source.Address, cache)
	if len(set.skills) == 0 && len(set.problems) > 0 {
		return set.problems[0].Err
	}
	// A skill is installed under its own name, which the index may not have.
	if wanted := split(source.Only); wanted != nil && len(set.Only(wanted...).skills) == len(wanted) {
		set = set.Only(wanted...)
	}
	st.problems = append(st.problems, set.problems...)
	for _, s := range set.skills {
		o, err := s.open(ctx, nil)
		if err == nil {
			err = errors.Join(withFiles(o.Dir, func(files archive.Files) error { return st.unpack(files, s.Name) }), o.Close())
		}
		if err != nil {
			return fmt.Errorf("skill %s: %w", s.Name, err)
		}
	}
	return nil
}

func (st *stage) gatherGit(ctx context.Context, address, ref string) (commit string, _ error) {
	repository, err := remote.Fetch(ctx, filepath.Join(st.dir, "git"), address, ref)
	if err != nil {
		return "", err
	}
	folders, err := repository.Folders(ctx, skillFile)
	if err == nil && len(folders) > maxStaged {
		err = fmt.Errorf("it has over %d skills", maxStaged)
	}
	if err != nil {
		return "", err
	}
	for _, folder := range folders {
		name := path.Base(folder)
		if folder == "." {
			name = strings.TrimSuffix(path.Base(address), ".git")
		}
		data, err := repository.Archive(ctx, folder)
		if err == nil && !st.restoring {
			err = repository.CheckWhole(ctx, folder, archive.Open(data))
		}
		if err == nil {
			err = st.unpack(archive.Open(data), name)
		}
		if err != nil {
			st.problems = append(st.problems, Problem{remote.Shown(address) + ": " + folder, err})
		}
	}
	return repository.Commit, nil
}
