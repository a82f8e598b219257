// Package pinned compares what users can see with the lists in api/, so that
// none of it changes by accident.
package pinned

import (
	"os"
	"slices"
	"strings"
	"testing"
)

const updateCommand = "BELAY_PIN=1 go test -run ArePinned . ./api ./internal/cli"

// Check fails unless the file at path lists exactly these lines. With BELAY_PIN=1
// it rewrites the file instead.
func Check(t testing.TB, path string, lines []string) {
	t.Helper()
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	diff := missing("- ", listed, lines) + missing("+ ", lines, listed)
	switch {
	case diff == "":
	case os.Getenv("BELAY_PIN") == "":
		t.Errorf("%s is out of date:\n%sIf the change is meant, tell users of it in CHANGELOG.md, with an upgrade step for what is gone, and run:\n\t%s",
			path, diff, updateCommand)
	default:
		if err := os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// missing returns the lines that are not among others, each after a mark.
func missing(mark string, lines, others []string) string {
	var text strings.Builder
	for _, line := range lines {
		if !slices.Contains(others, line) {
			text.WriteString(mark + line + "\n")
		}
	}
	return text.String()
}
