package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// restoreUnstaged puts back the changes that pre-commit set aside since began, if it then crashed.
// In a subfolder it does so whenever a file outside has unstaged changes: it cannot revert
// that file, and so its patch no longer applies.
func (s *Sandbox) restoreUnstaged(ctx context.Context, began time.Time) {
	s.mu.Lock()
	in := s.warm
	s.mu.Unlock()
	if in == nil {
		return
	}
	isNew := func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && began.Sub(info.ModTime()) < 20*time.Millisecond // a file's clock is coarser
	}
	dir := filepath.Join(in.scratch.cache(s.paths.cache), "pre-commit")
	crashLog := filepath.Join(dir, "pre-commit.log")
	if !isNew(crashLog) || s.Checkout() == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if patch := filepath.Join(dir, entry.Name()); strings.HasPrefix(entry.Name(), "patch") && isNew(patch) {
			// From a subfolder, git leaves out the other files. It applies all of the rest or nothing.
			const restore = `grep -q "'checkout'" "$0" && git apply --whitespace=nowarn "$1"`
			if job, err := s.Start(ctx, Command{Args: []string{"sh", "-c", restore, crashLog, patch}, awaited: true}); err == nil {
				job.Wait()
			}
		}
	}
}
