package pinned

import (
	"os"
	"path/filepath"
	"testing"
)

type tally struct {
	testing.TB
	errors int
}

func (t *tally) Errorf(string, ...any) { t.errors++ }

func TestAListOnlyGrows(t *testing.T) {
	list := filepath.Join(t.TempDir(), "list.txt")
	if err := os.WriteFile(list, []byte("a\r\nc\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		pin     string
		present []string
		errors  int
	}{
		{"", []string{"c", "a"}, 0},
		{"", []string{"a", "b", "c"}, 1},
		{"", []string{"a", "C"}, 2},
		{"1", []string{"a", "b"}, 1},
		{"", []string{"a", "b", "c"}, 0},
	} {
		t.Setenv("BELAY_PIN", step.pin)
		got := &tally{TB: t}
		if Check(got, list, step.present); got.errors != step.errors {
			t.Errorf("%+v: got %d errors", step, got.errors)
		}
	}
}
