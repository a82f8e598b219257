package tui

import (
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/cli/tui/styled"
)

// complete is Tab. It opens a paste, completes a command or a path, or indents.
func (c *chat) complete() {
	e := &c.editor
	word := join(e.cells[e.skip(e.cursor, -1, func(c cell) bool { return c.label == "" && c.nonSpace() }):e.cursor])
	switch menu := c.menu(); {
	case e.empty():
	case len(menu) > 0:
		if !strings.Contains(e.text(), " ") {
			e.set(menu[0].name + " ")
		}
	case e.cursor > 0 && e.cells[e.cursor-1].label != "":
		if !e.openPaste() {
			c.hint = styled.Text(styled.Dim, "That is too long to edit here.")
		}
	case word != "":
		c.completePath(strings.TrimLeft(word, "@`'\"("))
	default:
		e.insert("\t")
	}
}

const maxOffered = 30

// completePath adds what all the names that could follow have in common.
func (c *chat) completePath(typed string) {
	dir, start := filepath.Split(typed)
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(c.Workspace, dir)
	}
	entries, _ := os.ReadDir(dir) // one that cannot be read has nothing to offer
	var names []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, start) && (start != "" || name[0] != '.') && utf8.ValidString(name) {
			if entry.IsDir() {
				name += "/"
			}
			names = append(names, name)
		}
	}
	if names == nil {
		c.hint = styled.Text(styled.Dim, "No file's name starts so.")
		return
	}
	common := names[0]
	for _, name := range names {
		for !strings.HasPrefix(name, common) || !utf8.ValidString(common) {
			common = common[:len(common)-1]
		}
	}
	c.editor.answers = nil // a completion is not typed, so it cannot answer a question
	c.editor.insert(common[min(len(start), len(common)):])
	if len(names) > maxOffered {
		names = append(names[:maxOffered], "…")
	}
	if len(names) > 1 {
		c.hint = styled.Text(styled.Dim, strings.Join(names, "  "))
	}
}
