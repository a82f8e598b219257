package skill

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/belay/belay/skill/internal/archive"
)

// Path returns the skills at a path that the user trusts: one Markdown file, a
// skill's folder, or a folder with skills up to six levels below. Links are followed.
func Path(path string) Set { return (&finder{}).open(path) }

// Project returns the skills in a workspace's .belay/skills, .agents/skills and
// .claude/skills, in that order. The workspace may be a stranger's, so no link
// is followed out of it, and the search is bounded at 2,000 folders and 32 MiB.
func Project(workspace string) Set {
	dirs := standardFolders(workspace)
	if dirs == nil {
		return Set{}
	}
	within, err := resolve(workspace)
	if err != nil {
		return Set{problems: []Problem{{workspace, err}}}
	}
	return (&finder{within: within}).open(dirs...)
}

// Home returns the skills in the same three folders of the user's home.
func Home() Set {
	home, err := os.UserHomeDir()
	if err != nil {
		return Set{}
	}
	return (&finder{}).open(standardFolders(home)...)
}

func standardFolders(parent string) (dirs []string) {
	for _, client := range []string{".belay", ".agents", ".claude"} {
		dir := filepath.Join(parent, client, "skills")
		if _, err := os.Lstat(dir); err == nil || errors.Is(err, fs.ErrPermission) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// FS returns the skills in a file system, such as an [embed.FS]. A skill's folder
// is copied to the cache when it is first used, so that commands can reach it.
func FS(fsys fs.FS, cache Cache) Set {
	set := (&finder{fsys: fsys}).walk(folder{path: ".", real: "."})
	for _, s := range set.skills {
		s.Dir, s.pkg = "", nil
		if isSkillFile(path.Base(s.Path)) {
			dir := path.Dir(s.Path)
			s.pkg = &packaged{cache: cache, local: true, download: func(context.Context) ([]byte, error) {
				sub, err := fs.Sub(fsys, dir)
				if err != nil {
					return nil, err
				}
				return archive.Authored(sub).Zip()
			}}
		}
	}
	return Join(set)
}

func isSkillFile(name string) bool { return strings.EqualFold(name, skillFile) }

// resolve returns an absolute path with no link in it.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	return path, withoutPath(err)
}

// withoutPath drops the system call and the path from an error that is shown beside its path.
func withoutPath(err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}
