// Package manual reads the README and docs/, for the tests that try their examples.
package manual

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// Pages returns the text of each page, by its path from the repository's root.
func Pages(t testing.TB, root string) map[string]string {
	t.Helper()
	repository := os.DirFS(root)
	paths, err := fs.Glob(repository, "docs/*/*.md")
	if err != nil || len(paths) == 0 {
		t.Fatalf("%s has no manual: %v", root, err)
	}
	pages := map[string]string{}
	for _, path := range append(paths, "README.md", "docs/architecture.md", "docs/performance.md") {
		text, err := fs.ReadFile(repository, path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return pages
}

// A Block is a fenced example.
type Block struct {
	Page           string
	Line           int // of the opening fence
	Language, Text string
}

func (b Block) String() string { return fmt.Sprintf("%s:%d", b.Page, b.Line) }

// Blocks returns every example of the manual.
func Blocks(t testing.TB, root string) (blocks []Block) {
	t.Helper()
	pages := Pages(t, root)
	for _, page := range slices.Sorted(maps.Keys(pages)) {
		var open *Block
		var indent string
		for i, line := range strings.Split(pages[page], "\n") {
			before, language, fence := strings.Cut(line, "```")
			fence = fence && strings.TrimSpace(before) == ""
			switch {
			case fence && open == nil:
				open, indent = &Block{Page: page, Line: i + 1, Language: language}, before
			case fence:
				blocks, open = append(blocks, *open), nil
			case open != nil:
				open.Text += strings.TrimPrefix(line, indent) + "\n"
			}
		}
	}
	return blocks
}
