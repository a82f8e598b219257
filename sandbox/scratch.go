package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/safefs"
)

const (
	scratchPrefix = "belay-scratch-"
	// staleAfter leaves another process time to lock the folder that it has just made.
	staleAfter = time.Minute
)

// A scratch folder holds a sandbox's home, its temporary files, and its /tmp.
// The helper removes it, even after the host is killed. If both are killed, the next
// sandbox does: a folder that nobody holds a lock on is stale.
type scratch struct {
	path     string
	lock     io.Closer
	sweeping sync.WaitGroup
}

// own is the part that commands are granted.
func (s *scratch) own() string  { return filepath.Join(s.path, "own") }
func (s *scratch) home() string { return filepath.Join(s.own(), "home") }
func (s *scratch) temp() string { return filepath.Join(s.own(), "tmp") }

// cache returns the folder for caches, which is in the scratch folder unless one is kept.
func (s *scratch) cache(kept string) string { return cmp.Or(kept, filepath.Join(s.own(), "cache")) }

func newScratch() (*scratch, error) {
	temp, err := filepath.Abs(os.TempDir())
	if err == nil {
		temp, err = filepath.EvalSymlinks(temp)
	}
	if err != nil {
		return nil, err
	}
	s := &scratch{}
	if s.path, err = os.MkdirTemp(temp, scratchPrefix); err != nil {
		return nil, err
	}
	s.lock, _ = lockFolder(s.path) // where there are no locks, no folder is taken for stale either
	for _, dir := range []string{filepath.Join(s.path, "tmp"), s.own(), s.home(), s.temp()} {
		err = errors.Join(err, os.Mkdir(dir, 0o700))
	}
	if err != nil {
		_ = s.remove()
		return nil, err
	}
	s.sweeping.Go(func() { removeStale(temp) })
	return s, nil
}

func (s *scratch) remove() error {
	s.sweeping.Wait()
	if s.lock != nil {
		s.lock.Close()
	}
	if err := safefs.RemoveAll(s.path); err != nil {
		return fmt.Errorf("remove the sandbox's scratch folder %s: %w", s.path, err)
	}
	return nil
}

func removeStale(temp string) {
	dir, err := os.Open(temp)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if !strings.HasPrefix(name, scratchPrefix) {
			continue
		}
		path := filepath.Join(temp, name)
		if info, err := os.Lstat(path); err != nil || !info.IsDir() || time.Since(info.ModTime()) < staleAfter || !ownedByUs(path) {
			continue
		}
		if lock, err := lockFolder(path); err == nil {
			lock.Close()
			_ = safefs.RemoveAll(path)
		}
	}
}
