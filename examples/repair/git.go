package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/belay/belay/sandbox"
)

// git runs git in a sandbox, since a repository's config can name programs to run.
func git(ctx context.Context, config sandbox.Config, stdin string, args ...string) (string, error) {
	var stdout, stderr capped
	process, err := confined(ctx, config, sandbox.Command{
		Args: append([]string{"git"}, args...), Stdin: strings.NewReader(stdin), Stdout: &stdout, Stderr: &stderr,
	})
	switch {
	case err != nil:
		return "", err
	case !process.Succeeded():
		return "", fmt.Errorf("git %s failed: %q", args[0], stderr.text.String())
	case stdout.cut:
		return "", fmt.Errorf("git %s printed more than 4 MiB: remove the files that are no part of the fix", args[0])
	}
	return stdout.text.String(), nil
}

// head returns the commit that the repository has checked out.
func (j job) head(ctx context.Context) (string, error) {
	dir, err := os.MkdirTemp("", "repair-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	refs, err := git(ctx, sandbox.Config{Workspace: dir, Read: []string{j.repo}}, "", "ls-remote", "--exit-code", j.repo, "HEAD")
	commit, _, _ := strings.Cut(refs, "\t")
	return commit, err
}

// clone fills an empty folder with the job's commit. It shares no file with the repository.
func (j job) clone(ctx context.Context, dir string) error {
	config := sandbox.Config{Workspace: dir, Read: []string{j.repo}}
	if _, err := git(ctx, config, "", "clone", "--no-local", "--no-checkout", j.repo, "."); err != nil {
		return err
	}
	_, err := git(ctx, config, "", "checkout", "--detach", j.commit)
	return err
}

// keptClone returns the model's clone, which appears whole or not at all.
func (j job) keptClone(ctx context.Context, id string) (string, error) {
	dir := filepath.Join(j.state, id)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	partial, err := os.MkdirTemp(j.state, "partial-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := j.clone(ctx, partial); err != nil {
		return "", err
	}
	return dir, os.Rename(partial, dir)
}

// diff returns the changes in the model's clone. They are only a claim until verified.
func (j job) diff(ctx context.Context, dir string) (string, error) {
	if _, err := git(ctx, sandbox.Config{Workspace: dir}, "", "add", "--all"); err != nil {
		return "", err
	}
	return git(ctx, sandbox.Config{Workspace: dir}, "", "diff", "--cached", "--binary", j.commit)
}
