// Package memory gives an agent a wiki of Markdown pages for each tenant and user,
// with tools to search, read, write and lint it.
//
// Only the model's own call writes a page: nothing is captured behind its back.
// The pages are plain files, which several processes can share.
package memory

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/textfile"
)

// The limits of one user's wiki, which is read whole for each search.
const (
	maxPageSize = 256 << 10
	maxPages    = 2000
	maxWikiSize = 16 << 20
	maxPathSize = 200
)

// A Wiki is a folder with a folder of pages for each tenant and user. It is safe
// for concurrent use.
type Wiki struct{ dir string }

// Open returns the wiki in a folder, which the first write makes. Keep it where no
// other tool can reach it, or one user's commands could read and write all pages.
func Open(dir string) (*Wiki, error) {
	if dir == "" {
		return nil, errors.New("memory: name a folder for the wiki")
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("memory: %w", err)
	}
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("memory: %s is not a folder", dir)
	}
	return &Wiki{dir}, nil
}

// Dir returns the folder of a caller's pages, for people to read and edit.
func (w *Wiki) Dir(caller belay.Caller) string {
	return filepath.Join(w.dir, folderName(caller.Tenant), folderName(caller.User))
}

// folderName is readable, and differs for any two labels, also where case is ignored.
func folderName(label string) string {
	readable := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(label))
	return strings.TrimPrefix(clip.Head(readable, 24)+"-"+hash(label)[:32], "-")
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// Erase removes all of a caller's pages. What was read or recalled stays in the logs
// of their sessions, until [belay.Agent.DeleteSessions] removes those.
func (w *Wiki) Erase(ctx context.Context, caller belay.Caller) error {
	unlock, err := w.lock(ctx, caller)
	if err != nil {
		return err
	}
	defer unlock()
	return os.RemoveAll(w.Dir(caller))
}

// A pageSet is one caller's pages. It has no root until the first is written.
type pageSet struct {
	root    *os.Root
	entries []entry // in the order of their paths
}

type entry struct {
	path string
	size int64
}

// open lists a caller's pages. It skips links and hidden files.
func (w *Wiki) open(caller belay.Caller) (*pageSet, error) {
	root, err := os.OpenRoot(w.Dir(caller))
	if errors.Is(err, fs.ErrNotExist) {
		return &pageSet{}, nil
	} else if err != nil {
		return nil, err
	}
	s := &pageSet{root: root}
	err = fs.WalkDir(root.FS(), ".", func(name string, d fs.DirEntry, err error) error {
		switch hidden := err == nil && name != "." && strings.HasPrefix(d.Name(), "."); {
		case errors.Is(err, fs.ErrNotExist): // removed meanwhile
		case err != nil:
			return err
		case hidden && d.IsDir():
			return fs.SkipDir
		case !hidden && d.Type().IsRegular() && isPage(name):
			if info, err := d.Info(); err == nil {
				s.entries = append(s.entries, entry{name, info.Size()})
			}
		}
		return nil
	})
	if err != nil {
		root.Close()
		return nil, err
	}
	return s, nil
}

func (s *pageSet) close() {
	if s.root != nil {
		s.root.Close()
	}
}

func isPage(name string) bool { return strings.EqualFold(path.Ext(name), ".md") }

// find returns a page's path as it is on disk. Case is ignored, so that a wiki is
// the same on every file system.
func (s *pageSet) find(name string) (found entry, ok bool) {
	for _, e := range s.entries {
		if e.path == name || !ok && strings.EqualFold(e.path, name) {
			found, ok = e, true
		}
	}
	return found, ok
}

func (s *pageSet) size() (total int64) {
	for _, e := range s.entries {
		total += e.size
	}
	return total
}

// read returns a page as UTF-8 with line feeds, however an editor saved it.
func (s *pageSet) read(name string) (string, error) {
	file, err := s.root.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := textfile.ReadFrom(file, name, maxPageSize)
	return lineFeeds(string(data)), err
}

func lineFeeds(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// version changes whenever a page does.
func version(text string) string { return hash(text)[:12] }

// cleanPath returns the one spelling of a page's path.
func cleanPath(name string) (string, error) {
	clean := strings.TrimPrefix(strings.TrimSpace(name), "./")
	invalid := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(`\:*?"<>|`, r) }
	if len(clean) > maxPathSize || !fs.ValidPath(clean) || !isPage(clean) || strings.Contains("/"+clean, "/.") || strings.ContainsFunc(clean, invalid) {
		return "", belay.CodeArgumentError.Errorf("%q is not a page's path. Give a relative one of at most %d bytes that ends in .md, such as people/ada.md.",
			clip.Chars(name, maxPathSize), maxPathSize)
	}
	return clean, nil
}
