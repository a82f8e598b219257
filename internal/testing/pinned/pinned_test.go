package pinned

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type recorder struct {
	testing.TB
	message string
}

func (r *recorder) Errorf(format string, args ...any) { r.message += fmt.Sprintf(format, args...) }

func TestAListChangesOnlyOnRequest(t *testing.T) {
	list := filepath.Join(t.TempDir(), "list.txt")
	if err := os.WriteFile(list, []byte("a\r\nc\r\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		pin   string
		lines []string
		diff  string
	}{
		{"", []string{"c", "a", "c"}, ""},
		{"", []string{"a", "b", "c"}, "+ b\n"},
		{"", []string{"a", "C"}, "- c\n+ C\n"},
		{"1", []string{"a", "b"}, ""},
		{"", []string{"a", "b"}, ""},
		{"", []string{"a"}, "- b\n"},
	} {
		t.Setenv("BELAY_PIN", step.pin)
		got := &recorder{TB: t}
		Check(got, list, step.lines)
		advice := strings.Contains(got.message, "CHANGELOG.md") && strings.Contains(got.message, updateCommand)
		if !strings.Contains(got.message, step.diff) || advice != (step.diff != "") {
			t.Errorf("%+v: got %q", step, got.message)
		}
	}
}
