package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/skill/internal/archive"
)

const verbatim = "* -filter -text -ident -working-tree-encoding -export-subst -export-ignore\n"

const lfsPointer = "version https://git-lfs.github.com/spec/v1\n"

// A Repository is one commit, fetched by the user's own git. Nothing is checked
// out, so none of its hooks, filters or submodules comes into play.
type Repository struct {
	Commit string
	dir    string
}

// Fetch gets a branch, tag or commit, or else the default branch, into the empty folder dir.
func Fetch(ctx context.Context, dir, address, ref string) (*Repository, error) {
	if strings.HasPrefix(ref, "-") || strings.HasPrefix(address, "-") || strings.ContainsAny(ref, ": ") {
		return nil, errors.New("that is not a repository and a branch, tag or commit")
	}
	r := &Repository{dir: dir}
	if _, err := r.git(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return nil, err
	}
	// These outrank the repository's own attributes, so files come out as they were committed.
	info := filepath.Join(dir, "info")
	if err := errors.Join(os.MkdirAll(info, 0o700), os.WriteFile(filepath.Join(info, "attributes"), []byte(verbatim), 0o600)); err != nil {
		return nil, err
	}
	ref = cmp.Or(ref, "HEAD")
	fetch := func(args ...string) error {
		_, err := r.git(ctx, append([]string{"fetch", "--quiet", "--no-tags"}, args...)...)
		return err
	}
	name := "FETCH_HEAD"
	err := fetch("--depth=1", "--", address, ref)
	// Not every server gives a shallow copy, or a commit by its id.
	if err != nil && fetch("--", address, ref) != nil {
		if strings.Trim(ref, "0123456789abcdef") != "" || fetch("--", address, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*") != nil {
			return nil, errors.New(strings.ReplaceAll(err.Error(), address, Shown(address)))
		}
		name = ref
	}
	commit, err := r.git(ctx, "rev-parse", "--verify", name+"^{commit}")
	r.Commit = strings.TrimSpace(string(commit))
	return r, err
}

// Folders returns the outermost folders that hold a file of a name, in any case. The top is ".".
func (r *Repository) Folders(ctx context.Context, file string) ([]string, error) {
	listing, err := r.git(ctx, "ls-tree", "-r", "-z", "--name-only", r.Commit)
	holds := map[string]bool{}
	for name := range strings.SplitSeq(string(listing), "\x00") {
		// Git does not check the names in a tree that it fetches, and one could be absolute.
		if !path.IsAbs(name) && strings.EqualFold(path.Base(name), file) && !strings.Contains("/"+name, "/node_modules/") {
			holds[path.Dir(name)] = true
		}
	}
	var folders []string
	for folder := range holds {
		nested := false
		for parent := folder; parent != "." && !nested; {
			parent = path.Dir(parent)
			nested = holds[parent]
		}
		if !nested {
			folders = append(folders, folder)
		}
	}
	slices.Sort(folders)
	return folders, err
}

// Archive returns a folder as a tar.gz.
func (r *Repository) Archive(ctx context.Context, folder string) ([]byte, error) {
	return r.git(ctx, "archive", "--format=tar.gz", r.tree(folder))
}

// CheckWhole returns an error if the files of a folder lack what git keeps elsewhere.
func (r *Repository) CheckWhole(ctx context.Context, folder string, files archive.Files) error {
	const remedy = "which is not fetched: clone the repository, and install from that folder"
	listing, err := r.git(ctx, "ls-tree", "-r", "-z", r.tree(folder))
	if err != nil {
		return err
	}
	for entry := range strings.SplitSeq(string(listing), "\x00") {
		if mode, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(mode, "160000 ") {
			return fmt.Errorf("%q is a submodule, %s", name, remedy)
		}
	}
	// A package that cannot be read is refused when it is unpacked.
	name, _ := files.Find(func(_ string, head []byte) bool { return bytes.HasPrefix(head, []byte(lfsPointer)) })
	if name != "" {
		return fmt.Errorf("%q is in Git LFS, %s", name, remedy)
	}
	return nil
}

func (r *Repository) tree(folder string) string {
	if folder == "." {
		folder = ""
	}
	return r.Commit + ":" + folder
}

func (r *Repository) git(ctx context.Context, args ...string) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, "git", append([]string{"--git-dir=" + r.dir}, args...)...)
	// An address may come from a stranger's lock file, and some of git's protocols run commands.
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isKey), "GIT_ALLOW_PROTOCOL=https:http:ssh:git:file", "GIT_TERMINAL_PROMPT=0")
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("installing from a repository takes git: %w", err)
	}
	out, err := archive.ReadAll(stdout)
	if err != nil {
		cancel()
	}
	if failure := cmd.Wait(); err == nil && failure != nil {
		err = fmt.Errorf("git: %s", cmp.Or(clip.Line(stderr.String(), 500), failure.Error()))
	}
	return out, err
}

// isKey reports whether a variable is a model's key or Belay's own, for which git has no use.
func isKey(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	switch name {
	case "ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN", "AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_ENDPOINT", "OLLAMA_HOST":
		return true
	}
	// A gateway's URL can hold its key.
	return strings.HasSuffix(name, "_API_KEY") || strings.HasSuffix(name, "_BASE_URL") || strings.HasPrefix(name, "BELAY_") || strings.HasPrefix(name, "KSADK_")
}
