package skill

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/skill/internal/archive"
)

// stagePrefix marks a folder that is not yet, or no longer, an installed skill.
const stagePrefix = ".stage-"

// Pack returns a skill's folder as a zip, and the zip's hash. The same files give
// the same bytes. It leaves out .git, .belay, .env, .env.local and caches, refuses any
// other credential, and holds the folder to the limits of a package.
func Pack(dir string) (zip []byte, hash string, err error) {
	if _, err := skillIn(dir); err != nil {
		return nil, "", err
	}
	err = withFiles(dir, func(files archive.Files) error {
		if err := refuseCredentials(files); err != nil {
			return err
		}
		zip, err = files.Zip()
		return err
	})
	if err != nil {
		return nil, "", fmt.Errorf("%s: %w", dir, err)
	}
	return zip, archive.Sum(zip), nil
}

// refuseCredentials leaves nothing out, since the skill may need the file.
func refuseCredentials(files archive.Files) error {
	name, err := files.Find(func(name string, head []byte) bool { return credential.Named(name) || credential.PrivateKey(head) })
	if name != "" {
		return fmt.Errorf("%q looks like a credential: move it out of the skill's folder, or rename it if it is none", name)
	}
	return err
}

// skillIn returns the skill whose own folder is dir.
func skillIn(dir string) (Skill, error) {
	set := Path(dir)
	real, _ := resolve(dir)
	if own := set.Where(func(s Skill) bool { return s.Dir == real && real != "" }).All(); len(own) > 0 {
		return own[0], nil
	}
	if len(set.problems) > 0 {
		return Skill{}, set.problems[0]
	}
	return Skill{}, fmt.Errorf("%s is not a folder with a %s", dir, skillFile)
}

func withFiles(dir string, use func(archive.Files) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(archive.Authored(root.FS()))
}

func digestOf(dir string) (digest string, err error) {
	err = withFiles(dir, func(files archive.Files) error {
		digest, err = files.Digest()
		return err
	})
	return digest, err
}

// An Installer keeps skills in Dir/skills, and their sources and hashes in
// Dir/skills.lock. Installing runs nothing of a skill's.
type Installer struct {
	Dir   string
	Cache Cache
	// Force replaces or removes a folder that was changed, or not made by an install.
	Force bool
}

// An Installed skill is an entry of the lock file.
type Installed struct {
	Name string `json:"name"`
	// Source is where it came from. A repository has its commit after a #, and a
	// relative path starts at the installer's Dir.
	Source string `json:"source"`
	// Hash covers the names and contents of its files, in whatever form they came.
	Hash string `json:"hash"`
}

// A Source is where to install from.
type Source struct {
	// Address is a folder, a SKILL.md, a zip or a tar.gz, on disk or at a URL; a
	// site with a well-known index; or a git repository, with an optional #REF.
	// "git+" in front marks a repository whose address does not show it.
	Address string
	// Only, if set, names the skills to take from a source that has several.
	Only []string
	// Hash, if set, is the SHA-256 that the file at Address must have.
	Hash string
}

// Install installs the skills of a source and records them. Problems are those of
// the source's other skills, and a URL's query, which is not recorded.
// If it fails, nothing has changed.
func (in Installer) Install(ctx context.Context, source Source) (installed []Installed, problems []Problem, err error) {
	err = in.withStage(func(stage *stage) error {
		found, err := stage.fetch(ctx, source)
		problems = stage.problems
		if err != nil {
			return err
		}
		for _, c := range found {
			installed = append(installed, c.Installed)
		}
		return in.change(ctx, func(lock *lockFile) error { return in.place(lock, found) })
	})
	if err != nil {
		return nil, problems, err
	}
	return installed, problems, nil
}

// Restore installs what the lock file lists and the folder lacks, and returns
// that. A source whose files no longer have the recorded hash is refused.
func (in Installer) Restore(ctx context.Context) (restored []Installed, _ error) {
	lock, err := readLock(in.Dir)
	if err != nil {
		return nil, err
	}
	missing := map[string][]Installed{} // by source, so that each is fetched once
	for _, want := range lock.Skills {
		if digest, err := digestOf(in.folder(want.Name)); err != nil || digest != want.Hash {
			missing[want.Source] = append(missing[want.Source], want)
		}
	}
	var errs []error
	for _, source := range slices.Sorted(maps.Keys(missing)) {
		err := in.withStage(func(st *stage) error { return in.restore(ctx, st, missing[source]) })
		errs = append(errs, err)
		if err == nil {
			restored = append(restored, missing[source]...)
		}
	}
	return restored, errors.Join(errs...)
}

// restore installs skills that have one source.
func (in Installer) restore(ctx context.Context, st *stage, wanted []Installed) error {
	st.restoring = true
	source := Source{Address: in.locate(wanted[0].Source)}
	for _, want := range wanted {
		source.Only = append(source.Only, want.Name)
	}
	found, err := st.fetch(ctx, source)
	if err != nil {
		for _, p := range st.problems {
			err = errors.Join(err, p)
		}
		return err
	}
	for i, c := range found {
		j := slices.IndexFunc(wanted, func(want Installed) bool { return key(want.Name) == key(c.Name) && want.Hash == c.Hash })
		if j < 0 {
			return fmt.Errorf("skill %s: %w: its source now has %s, unlike the lock file; to accept that, install it anew", c.Name, ErrHashMismatch, c.Hash)
		}
		found[i].Installed = wanted[j]
	}
	return in.change(ctx, func(lock *lockFile) error { return in.place(lock, found) })
}

// Remove removes an installed skill, and its entry.
func (in Installer) Remove(ctx context.Context, name string) error {
	return in.change(ctx, func(lock *lockFile) error {
		i := lock.index(name)
		if i < 0 {
			return fmt.Errorf("%s lists no skill named %q", filepath.Join(in.Dir, lockName), name)
		}
		if err := in.mayReplace(lock, Installed{Name: name}); err != nil {
			return err
		}
		lock.Skills = slices.Delete(lock.Skills, i, i+1)
		return os.RemoveAll(in.folder(name))
	})
}

// folder returns where a skill is installed. An unusual name is mapped to a safe one.
func (in Installer) folder(name string) string {
	return filepath.Join(in.Dir, "skills", folderName(name))
}

func folderName(name string) string {
	name = key(name)
	if followsSpec(name) {
		return name
	}
	sum := archive.Sum([]byte(name))
	return strings.TrimPrefix(slug(name)+"-"+sum[len(sum)-8:], "-")
}

// change calls f under a lock, and then writes the lock file if f has changed it.
func (in Installer) change(ctx context.Context, f func(*lockFile) error) error {
	// In an untrusted project these may be links that send the files elsewhere.
	for _, path := range []string{in.Dir, filepath.Join(in.Dir, "skills"), filepath.Join(in.Dir, lockName)} {
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return fmt.Errorf("%s is a link, and nothing is installed through one", path)
		}
	}
	store, err := in.Cache.store()
	if err != nil {
		return err
	}
	dir, _ := filepath.Abs(in.Dir)
	guard, err := store.Lock(ctx, dir)
	if err != nil {
		return err
	}
	defer guard.Close()
	lock, err := readLock(in.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	before := slices.Clone(lock.Skills)
	err = f(&lock)
	if slices.Equal(before, lock.Skills) {
		return err
	}
	return errors.Join(err, lock.write(in.Dir))
}

// mayReplace refuses to replace a folder with local changes, which would be lost.
func (in Installer) mayReplace(lock *lockFile, with Installed) error {
	dir := in.folder(with.Name)
	if _, err := os.Lstat(dir); in.Force || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	digest, err := digestOf(dir)
	if i := lock.index(with.Name); err == nil && (digest == with.Hash || i >= 0 && digest == lock.Skills[i].Hash) {
		if name := privateFileIn(dir); name != "" { // which the digest does not cover
			return fmt.Errorf("%s has %s, which was not installed: move that away, or pass --force", dir, name)
		}
		return nil
	}
	return fmt.Errorf("%s has files that were not installed, or were changed since: move it away, or pass --force", dir)
}

func privateFileIn(dir string) (found string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error { // the digest fails on what cannot be read
		if archive.Private(filepath.Base(name)) {
			found = name
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// place copies all the skills beside their folders before it replaces any.
func (in Installer) place(lock *lockFile, found []candidate) error {
	for _, c := range found {
		if err := in.mayReplace(lock, c.Installed); err != nil {
			return err
		}
	}
	skills := filepath.Join(in.Dir, "skills")
	if err := os.MkdirAll(skills, 0o755); err != nil {
		return err
	}
	stage := filepath.Join(skills, stagePrefix+"install")
	defer os.RemoveAll(stage)
	if err := errors.Join(os.RemoveAll(stage), os.Mkdir(stage, 0o700)); err != nil {
		return err
	}
	for _, c := range found {
		if err := withFiles(c.dir, func(files archive.Files) error { return files.Extract(filepath.Join(stage, folderName(c.Name))) }); err != nil {
			return err
		}
	}
	for _, c := range found {
		staged := filepath.Join(stage, folderName(c.Name))
		if err := os.Rename(in.folder(c.Name), staged+".old"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Rename(staged, in.folder(c.Name)); err != nil {
			return errors.Join(err, os.Rename(staged+".old", in.folder(c.Name)))
		}
		lock.put(c.Installed)
	}
	return nil
}
