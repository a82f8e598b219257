package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/clip"
)

const (
	maxGuideFile = 8 << 20
	maxGuideText = 64 << 10
	restOfGuide  = "\n[The rest is in the file.]"
)

// A guide is a folder's AGENTS.md, or else its CLAUDE.md.
type guide struct {
	// path is where it lies, and target where that leads.
	path, target string
	text         string
}

// guideName returns the name of the folder's guide, in whatever case it has, or "".
func (d projectDir) guideName() string {
	entries, _ := d.list(".") // a folder that is hidden has no guide
	for _, name := range []string{"AGENTS.md", "CLAUDE.md"} {
		// Capitals sort first, so the usual spelling wins.
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), name) }); i >= 0 {
			return entries[i].Name()
		}
	}
	return ""
}

// guide returns one with no text if the folder has none.
func (d projectDir) guide() (g guide, err error) {
	name := d.guideName()
	if name == "" {
		return g, nil
	}
	g.path = filepath.Join(d.path, name)
	g.text, g.target, err = d.read(name, maxGuideFile)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return g, err
}

// guides returns the instructions that the project's guides add, the nearest last.
// A file that cannot be used is only a warning.
func (a *assembly) guides() (parts []string) {
	var given []string
	for _, dir := range a.dirs {
		g, err := dir.guide()
		if slices.ContainsFunc(given, func(target string) bool { return sameFile(target, g.path) }) {
			continue // a link to one further up
		}
		if len(g.text) > maxGuideText {
			g.text = clip.Head(g.text, maxGuideText) + restOfGuide
			err = fmt.Errorf("the model is given only the first %d KiB of %s", maxGuideText>>10, g.path)
		}
		if err != nil {
			a.warnOfFile("%v", err)
		}
		if g.text != "" {
			name, _ := filepath.Rel(a.Workspace, g.path)
			parts = append(parts, "The project's "+filepath.ToSlash(name)+" says how to work in it:\n\n"+g.text)
			given = append(given, g.target)
		}
	}
	return parts
}
