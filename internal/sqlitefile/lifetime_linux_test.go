package sqlitefile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/belay/belay/internal/testing/testenv"
)

func TestACopyOutlastsWhatItsOriginalDoes(t *testing.T) {
	testenv.WithMounts(t, func() {
		here, err := os.Getwd()
		check(t, err)
		if isInMemory(here) {
			testenv.Skip(t, "the source is on no disk")
		}
		memory := testenv.NewDisk(t, 1)
		t.Setenv("TMPDIR", string(memory))
		if got := LastingFolders(filepath.Join(here, "a.db")); slices.ContainsFunc(got, isInMemory) || slices.Contains(got, string(memory)) {
			t.Errorf("a file on a disk may be copied to %q", got)
		}
		if got := LastingFolders(memory.Path("a.db")); !slices.Contains(got, string(memory)) {
			t.Errorf("a file in memory may be copied only to %q", got)
		}
	})
}
