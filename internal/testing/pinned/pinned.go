// Package pinned holds what a release has promised against the lists in api/.
package pinned

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Check fails for each line of a list that is not among the present lines, and
// for each present line that the list lacks. With BELAY_PIN=1 it adds the latter
// to the list. It never takes a line out.
func Check(t testing.TB, list string, present []string) {
	t.Helper()
	data, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' || r == '\r' })
	gone, added := without(listed, present), without(present, listed)
	if len(gone) > 0 {
		t.Errorf("users rely on these lines of %s, which have been removed or changed:\n%s", list, strings.Join(gone, "\n"))
	}
	if len(added) == 0 {
		return
	}
	if os.Getenv("BELAY_PIN") == "" {
		t.Errorf("%s lacks these lines. If they can be kept for good, run this test with BELAY_PIN=1:\n%s", list, strings.Join(added, "\n"))
	} else if err := os.WriteFile(list, []byte(strings.Join(without(append(listed, added...), nil), "\n")+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
}

// without returns the lines that are not among others, sorted and once each.
func without(lines, others []string) []string {
	lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	return slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(others, line) })
}
