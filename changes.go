package belay

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/text/clip"
)

// Changes are what a call or a turn did to the workspace, as package checkpoint measures it.
type Changes struct {
	// Files are in the order of their paths. More counts those that are not listed.
	Files []FileChange `json:"files,omitempty"`
	More  int          `json:"more,omitempty"`
	// Refs names the git refs that a call made, moved or deleted, such as "refs/heads/main".
	Refs []string `json:"refs,omitempty"`
}

// A FileChange is what became of one file or link.
type FileChange struct {
	// Path starts at the workspace, and has forward slashes.
	Path string     `json:"path"`
	Kind ChangeKind `json:"kind"`
	// Added and Removed count the lines of a text file, in an [Outcome].
	Added   int `json:"added,omitempty"`
	Removed int `json:"removed,omitempty"`
	// Ignored reports that git ignores the file, so that no patch has it.
	Ignored bool `json:"ignored,omitempty"`
	// Doubtful reports that someone else may have made the change.
	Doubtful bool `json:"doubtful,omitempty"`
}

// A ChangeKind says how a file changed.
type ChangeKind string

// The kinds of change.
const (
	FileAdded    ChangeKind = "added"
	FileModified ChangeKind = "modified"
	FileDeleted  ChangeKind = "deleted"
)

// maxNamed is how many files and refs a model is told of.
const maxNamed = 8

// facts leaves out what git ignores, which is mostly a build's.
func (c *Changes) facts() (facts []string) {
	var paths []string
	for _, f := range c.Files {
		if !f.Ignored && !f.Doubtful {
			paths = append(paths, f.Path)
		}
	}
	if len(paths) > 0 {
		facts = append(facts, "changed "+nameSome(paths, c.More))
	}
	if len(c.Refs) > 0 {
		facts = append(facts, "moved git's "+nameSome(c.Refs, 0))
	}
	return facts
}

// nameSome quotes each name, since a command chose it.
func nameSome(names []string, more int) string {
	quoted := make([]string, min(len(names), maxNamed))
	for i := range quoted {
		quoted[i] = strconv.Quote(clip.Chars(names[i], 200))
	}
	if more += len(names) - len(quoted); more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), more)
	}
	return strings.Join(quoted, ", ")
}

// masked returns a copy that is fit to store.
func (c *Changes) masked(m *credential.Masker) *Changes {
	if c == nil {
		return nil
	}
	copied := &Changes{slices.Clone(c.Files), c.More, slices.Clone(c.Refs)}
	for i, f := range c.Files {
		copied.Files[i].Path = validText(m.Mask(f.Path))
	}
	for i, ref := range c.Refs {
		copied.Refs[i] = validText(m.Mask(ref))
	}
	return copied
}

// measure tells the hooks that a call is about to run. The function that it returns tells them of its end.
func (r *run) measure(ctx context.Context) (end func() *Changes) {
	var ends []func() *Changes
	for _, h := range r.config.Hooks {
		if h.Measure != nil {
			r.session.contain(func() { ends = append(ends, h.Measure(ctx)) })
		}
	}
	return func() (changes *Changes) {
		for _, end := range ends {
			r.session.contain(func() { changes = changes.and(end()) })
		}
		return changes
	}
}

// total adds what the turn has changed to an outcome.
func (r *run) total(ctx context.Context, outcome *Outcome) {
	for _, h := range r.config.Hooks {
		if h.Total != nil {
			r.session.contain(func() { outcome.Changes = outcome.Changes.and(h.Total(context.WithoutCancel(ctx))) })
		}
	}
	outcome.Changes = outcome.Changes.masked(r.session.lastMasker())
}

func (c *Changes) and(other *Changes) *Changes {
	switch {
	case c == nil:
		return other
	case other == nil:
		return c
	}
	return &Changes{slices.Concat(c.Files, other.Files), c.More + other.More, slices.Concat(c.Refs, other.Refs)}
}
