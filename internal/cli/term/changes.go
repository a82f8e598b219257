package term

import (
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/text/clip"
)

// maxChangeRows is how many files are named at the end of a run.
const maxChangeRows = 12

// ChangeRows describes each file that a turn has changed, such as "M main.go +3 -1", and ends with their sum.
// Ignored files, which are mostly a build's, are only counted.
func ChangeRows(c *belay.Changes) (rows []string) {
	if c == nil {
		return nil
	}
	files, ignored, added, removed := c.More, 0, 0, 0
	for _, f := range c.Files {
		if f.Ignored {
			ignored++
			continue
		}
		files, added, removed = files+1, added+f.Added, removed+f.Removed
		row := strings.ToUpper(string(f.Kind[:min(len(f.Kind), 1)])) + " " + clip.Line(f.Path, 200) + lineCounts(f.Added, f.Removed)
		if f.Doubtful {
			row += " (perhaps by someone else)"
		}
		if len(rows) < maxChangeRows {
			rows = append(rows, row)
		}
	}
	var sum []string
	switch {
	case c.More > 0: // of which the lines are not counted
		sum = append(sum, Count(files, "file")+" changed")
	case files > 1:
		sum = append(sum, Count(files, "file")+" changed"+lineCounts(added, removed))
	}
	if ignored > 0 {
		sum = append(sum, Count(ignored, "ignored file")+" changed")
	}
	if len(c.Refs) > 0 {
		sum = append(sum, "moved "+clip.Line(strings.Join(c.Refs, ", "), 200))
	}
	if sum != nil {
		rows = append(rows, strings.Join(sum, " · "))
	}
	return rows
}

func lineCounts(added, removed int) string {
	if added+removed == 0 {
		return ""
	}
	return fmt.Sprintf(" +%d -%d", added, removed)
}

// Count returns, for example, "1 file" or "2 files".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// WithRemedy adds to a conflict the commands that get past it. Their flag goes between command and rest.
func WithRemedy(err error, command, rest string) error {
	conflict, ok := errors.AsType[*checkpoint.Conflict](err)
	if !ok {
		return err
	}
	err = fmt.Errorf("%w\nTo leave that as it is and do the rest: %s --skip%s", err, command, rest)
	if conflict.Forcible {
		err = fmt.Errorf("%w\nTo take back what is in doubt too, which redo brings back: %s --force%s", err, command, rest)
	}
	return err
}
