//go:build amd64 || arm64

package confine

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTheTreeAgreesWithTheRules(t *testing.T) {
	paths := rapid.Custom(func(t *rapid.T) string {
		return "/absent/" + strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a.b"}), 1, 4).Draw(t, "names"), "/")
	})
	rapid.Check(t, func(t *rapid.T) {
		var rules []Rule
		for _, path := range slices.Compact(slices.Sorted(slices.Values(rapid.SliceOf(paths).Draw(t, "paths")))) {
			rules = append(rules, Rule{path, Access(rapid.IntRange(int(Read), int(Hide)).Draw(t, "access"))})
		}
		path := paths.Draw(t, "path")
		got := newRuleTree(rules).judge(path)
		if got.access != AccessTo(rules, path) || got.pinned != holds(rules, path, Read, Write, Pin, ReadOnly, Hide) ||
			got.direct && (got.access != Write || holds(rules, path, ReadOnly, Hide)) {
			t.Errorf("got %+v", got)
		}
	})
}

// Root owns "/", and could make a file there that is named as /proc names one in memory.
func TestANameInAFolderIsNotAnonymous(t *testing.T) {
	f := &files{rules: newRuleTree(nil), shared: &place{path: "/absent/shm"}}
	for p, want := range map[place]Access{
		{path: "/memfd:a (deleted)"}: Write,
		{path: "pipe:[1]"}:           Write,
		{path: "/memfd:a"}:           Hide,
		{path: "/memfd:a (deleted)", name: "memfd:a (deleted)"}: Hide,
		{path: "/memfd:a/b", name: "b"}:                         Hide,
	} {
		if got := f.judge(&p).access; got != want {
			t.Errorf("%q: got %v, want %v", p.path, got, want)
		}
	}
}
