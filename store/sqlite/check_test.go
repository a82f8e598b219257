package sqlite

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestCheckFindsAnyPageThatIsOverwritten(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "belay.db")
	s := mustOpen(t, path)
	check(t, errors.Join(addSession(ctx, s, "a", 10), addSession(ctx, s, "b", 20_000), s.Check(ctx), s.Close()))
	sound, err := os.ReadFile(path)
	check(t, err)

	const pageSize = 4096
	for start := 0; start < len(sound); start += pageSize {
		before, after := sound[:start], sound[start+pageSize:]
		damage := map[string][]byte{
			"zeroed":  slices.Concat(before, make([]byte, pageSize), after),
			"garbled": slices.Concat(before, bytes.Repeat([]byte{0x07, 0xff}, pageSize/2), after),
			"cut":     sound[:start+pageSize/2],
		}
		for how, data := range damage {
			path := filepath.Join(t.TempDir(), "belay.db")
			check(t, os.WriteFile(path, data, 0o600))
			s, err := Open(path)
			if err == nil {
				err = errors.Join(s.Check(ctx), s.Close())
			}
			if err == nil || !strings.Contains(err.Error(), "restore it from a copy") {
				t.Errorf("page %d %s: got %v", start/pageSize+1, how, err)
			}
		}
	}
}
