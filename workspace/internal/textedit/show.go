package textedit

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/internal/text/clip"
)

const (
	shownContext = 2
	maxShown     = 2 << 10
	maxShownLine = 300
)

// Show returns the lines of after that are new, with their neighbours, so that
// a model sees what its edit came to without reading the file again.
func Show(before, after string) string {
	before, after = toLF(before), toLF(after)
	diff, err := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), shownContext)
	if err != nil {
		return ""
	}
	var out strings.Builder
	for _, hunk := range diff.Hunks {
		fmt.Fprintf(&out, "\nFrom line %d it now reads:", hunk.ToLine)
		for _, line := range hunk.Lines {
			if out.Len() > maxShown {
				return out.String() + "\n..."
			}
			if line.Kind != udiff.Delete {
				out.WriteString("\n" + clip.Chars(Clean(strings.TrimSuffix(line.Content, "\n")), maxShownLine))
			}
		}
	}
	return out.String()
}
