//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/sandbox/internal/confine"
)

func drawPath(t *rapid.T) string {
	return "/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a-b", "b"}), 1, 4).Draw(t, "path"), "/")
}

func TestRulesNeverOpenMoreThanWasWanted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		y := policy{}
		for range rapid.IntRange(0, 12).Draw(t, "rules") {
			access := rapid.SampledFrom([]confine.Access{confine.Read, confine.Write, confine.ReadOnly, confine.Hide}).Draw(t, "access")
			y.wanted = append(y.wanted, confine.Rule{Path: drawPath(t), Access: access})
		}
		rules := y.rules()
		for range 20 {
			path := drawPath(t)
			got, wanted := confine.AccessTo(rules, path), confine.AccessTo(y.wanted, path)
			granted := slices.ContainsFunc(y.wanted, func(r confine.Rule) bool { return r.Access.Grants() && confine.Within(path, r.Path) })
			if (wanted == confine.Hide || !granted) && got != confine.Hide ||
				wanted == confine.ReadOnly && got == confine.Write ||
				wanted == confine.Write && got != confine.Write ||
				wanted == confine.Read && got == confine.Hide {
				t.Fatalf("%s: got %d, wanted %d, from %v", path, got, wanted, rules)
			}
		}
		for i, r := range rules {
			if slices.ContainsFunc(rules[:i], func(earlier confine.Rule) bool { return confine.Within(earlier.Path, r.Path) }) {
				t.Fatalf("%v comes after a path that it holds: %v", r, rules)
			}
			// A folder that is a mount point cannot be renamed.
			for dir := filepath.Dir(r.Path); r.Access >= confine.ReadOnly && confine.AccessTo(rules, dir) == confine.Write; dir = filepath.Dir(dir) {
				if !slices.ContainsFunc(rules, func(r confine.Rule) bool { return r.Path == dir }) {
					t.Fatalf("%s, which holds %v, is not pinned: %v", dir, r, rules)
				}
			}
		}
	})
}

func TestLocateAgreesWithTheStandardLibrary(t *testing.T) {
	base := must(filepath.EvalSymlinks(t.TempDir()))(t)
	rapid.Check(t, func(t *rapid.T) {
		root, _ := os.MkdirTemp(base, "")
		_ = os.MkdirAll(root+"/a/b", 0o755)
		for range 4 {
			target := rapid.SampledFrom([]string{root, "../a/.", "."}).Draw(t, "start") + drawPath(t)
			if link := root + drawPath(t); confine.Within(locate(link).path, root) {
				_ = os.Symlink(target, link)
			}
		}
		path := root + drawPath(t)
		want, err := filepath.EvalSymlinks(path)
		if got := locate(path); got.exists != (err == nil) || got.exists && got.path != want {
			t.Fatalf("got %+v, want %s, %v", got, want, err)
		}
	})
}
