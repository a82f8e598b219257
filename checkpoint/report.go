package checkpoint

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Report says what became of the files. Its paths start at the workspace.
type Report struct {
	// Written and Removed are the files and links that changed.
	Written, Removed []string
	// Left are the paths that stay as they were: those of a [Conflict] that was skipped,
	// and ignored ones, which never make one.
	Left []string
	// Stays is what no checkpoint covers.
	Stays Uncovered

	// did and left are sentences.
	did    string
	left   []string
	merged bool
	// built are the ignored files that a merge passes over.
	built []string
}

// Uncovered is what may have been done by the calls that were taken back, and is still so.
type Uncovered struct {
	// Refs are those of git that they moved, as a commit does.
	Refs []string
	// Folders are the ignored ones in which something has changed since.
	Folders []string
	// Calls may have had effects outside the workspace. Each is a tool's name and the id of a call.
	Calls []string
}

// String says it all in sentences, and names up to twenty of each kind.
func (r Report) String() string {
	written, stay := "Restored", "stay"
	if r.merged {
		written, stay = "Written", "were not merged"
	}
	said := slices.Concat(sentence(written, r.Written), sentence("Removed", r.Removed))
	if len(r.left) > 0 {
		said = slices.Concat(said, []string{"The rest stays as it is."}, r.left)
	} else if len(said) == 0 {
		said = []string{"No file had to change."}
	}
	said = slices.Concat([]string{r.did}, said, sentence("Commits and other moves of git's refs "+stay, r.Stays.Refs),
		sentence("Changes in ignored folders "+stay, r.Stays.Folders), sentence("Ignored files were not merged", r.built))
	if calls := r.Stays.Calls; len(calls) > 0 {
		said = append(said, "What these calls did outside the workspace stays: "+some(calls)+".")
	}
	return strings.TrimSpace(strings.Join(said, " "))
}

// A Conflict is why no file was touched. With [Options.Skip], the rest goes through.
type Conflict struct {
	// Paths start at the workspace.
	Paths []string
	// Forcible reports that [Options.Force] would settle some of them.
	Forcible bool

	reasons []string
}

func (c *Conflict) Error() string { return "no file was touched. " + strings.Join(c.reasons, " ") }

// remains returns what taking the spans back leaves undone.
func remains(ctx context.Context, db *database, p *place, back []*span) Uncovered {
	u := Uncovered{Refs: movedRefs(back)}
	since := time.Now()
	for _, s := range back {
		if call := s.outside + " (" + s.call + ")"; s.outside != "" && !slices.Contains(u.Calls, call) {
			u.Calls = append(u.Calls, call)
		}
		if s.reach != declaredPaths && s.turn != "" && s.began.Before(since) {
			since = s.began
		}
	}
	if slices.ContainsFunc(back, func(s *span) bool { return !s.began.After(since) }) {
		for _, name := range db.ignoredFolders(p) {
			if touchedSince(ctx, p.path(name), since) {
				u.Folders = append(u.Folders, name)
			}
		}
	}
	return u
}

// ignoredFolders only serves guesses, so an error shortens it.
func (db *database) ignoredFolders(p *place) (names []string) {
	var name string
	_ = db.each(`SELECT path FROM entry WHERE tree = ? AND kind = ? AND perm = ?`, []any{p.tree, ignoredFolder.kind, ignoredFolder.perm}, []any{&name},
		func() { names = append(names, name) })
	return names
}

func touchedSince(ctx context.Context, dir string, t time.Time) (found bool) {
	_ = filepath.WalkDir(dir, func(_ string, e fs.DirEntry, err error) error {
		if err == nil {
			info, err := e.Info()
			found = err == nil && !touched(info).Before(t)
		}
		if found {
			return fs.SkipAll
		}
		return ctx.Err()
	})
	return found
}

func sentence(what string, paths []string) []string {
	if len(paths) == 0 {
		return nil
	}
	return []string{what + ": " + list(slices.Sorted(slices.Values(paths))) + "."}
}

// list names paths in one line.
func list(paths []string) string {
	names := slices.Clone(paths)
	for i, path := range names[:min(len(names), maxListed)] {
		if quoted := strconv.Quote(path); quoted[1:len(quoted)-1] != path || strings.ContainsAny(path, " ,") {
			names[i] = quoted
		}
	}
	return some(names)
}

const maxListed = 20

func some(names []string) string {
	if more := len(names) - maxListed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxListed], ", "), more)
	}
	return strings.Join(names, ", ")
}
