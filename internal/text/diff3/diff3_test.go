package diff3

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestMerge(t *testing.T) {
	const conflict = "conflict"
	for _, c := range []struct{ name, base, ours, theirs, want string }{
		{"all empty", "", "", "", ""},
		{"one side", "a\n", "a\n", "b\n", "b\n"},
		{"apart", "a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n", "A\nb\nC\n"},
		{"adjacent", "a\nb\n", "A\nb\n", "a\nB\n", conflict},
		{"same line", "a\n", "b\n", "c\n", conflict},
		{"same place", "a\nb\n", "a\nx\nb\n", "a\ny\nb\n", conflict},
		{"insertion beside a change", "a\nb\n", "a\nx\nb\n", "a\nB\n", conflict},
		{"both ends", "a\n", "x\na\n", "a\ny\n", "x\na\ny\n"},
		{"shared change", "a\nb\nc\n", "A\nb\nc\n", "A\nb\nC\n", "A\nb\nC\n"},
		{"shared removal", "a\nb\nc\n", "b\nc\n", "b\nC\n", "b\nC\n"},
		{"nested removals", "a\nb\nc\nd\n", "a\nd\n", "a\nc\nd\n", conflict},
		{"both fill an empty file", "", "a\n", "b\n", conflict},
		{"emptied and edited", "a\nb\n", "", "a\nB\n", conflict},
		{"repeat slides away", "a\nx\nb\n", "a\nx\nx\nb\n", "A\nx\nb\n", "A\nx\nx\nb\n"},
		{"repeat slides into a change", "a\nx\nb\n", "a\nx\nx\nb\n", "a\nx\nB\n", conflict},
		{"no final newline", "a\nb\nc", "A\nb\nc", "a\nb\nC", "A\nb\nC"},
		{"final newline added", "a\nb\nc", "A\nb\nc", "a\nb\nc\n", "A\nb\nc\n"},
		{"final newline dropped and appended to", "a\n", "a", "a\nb\n", conflict},
		{"CRLF", "a\r\nb\r\nc\r\n", "a\nb\r\nc\r\n", "a\r\nb\r\nC\r\n", "a\nb\r\nC\r\n"},
		{"CR ends no line", "a\rb\rc\r", "A\rb\rc\r", "a\rb\rC\r", conflict},
		{"not UTF-8", "\xff\n\x00\n\xc3\n", "\xfe\n\x00\n\xc3\n", "\xff\n\x00\n", "\xfe\n\x00\n"},
	} {
		for _, sides := range [][2]string{{c.ours, c.theirs}, {c.theirs, c.ours}} {
			got, ok := Merge(c.base, sides[0], sides[1])
			if !ok {
				got = conflict
			}
			if got != c.want {
				t.Errorf("%s: Merge(%q, %q, %q) = %q, want %q", c.name, c.base, sides[0], sides[1], got, c.want)
			}
		}
	}
}

func TestCount(t *testing.T) {
	for _, c := range []struct {
		old, now       string
		added, removed int
	}{
		{"", "", 0, 0},
		{"a", "a", 0, 0},
		{"", "a\nb", 2, 0},
		{"a\nb\n", "", 0, 2},
		{"a", "a\n", 1, 1},
		{"a\r\n", "a\n", 1, 1},
		{"ab\n", "b\n", 1, 1},
		{"x\nx\n", "x\nx\nx\n", 1, 0},
		{"a\nb\nc\n", "b\nc\na\n", 1, 1},
		{"a\nb\nc\n", "A\nb\nC\nd\n", 3, 2},
	} {
		if added, removed := Count(c.old, c.now); added != c.added || removed != c.removed {
			t.Errorf("Count(%q, %q) = +%d -%d, want +%d -%d", c.old, c.now, added, removed, c.added, c.removed)
		}
	}
}

func numbered(n int, line func(i int) int) string {
	var b []byte
	for i := range n {
		b = fmt.Appendf(b, "%d\n", line(i))
	}
	return string(b)
}

func noise(seed uint64, n, kinds int) string {
	r := rand.New(rand.NewPCG(seed, 0))
	return numbered(n, func(int) int { return r.IntN(kinds) })
}

func TestLongTexts(t *testing.T) {
	const n = 40_000
	base := numbered(n, func(i int) int { return i })
	const end = "gap\nend\n"
	merges := func(base, ours string) bool {
		got, ok := Merge(base+end, ours+end, base+end+"more\n")
		if ok && got != ours+end+"more\n" {
			t.Error("the merge lost a change")
		}
		return ok
	}
	if !merges(base, numbered(n, func(i int) int { return i + i%2*n })) {
		t.Error("lines that only one side has counted against the bound")
	}
	if merges(base, numbered(n, func(i int) int { return i ^ 1 })) {
		t.Error("a merge that git may diff otherwise was clean")
	}
	old, now := noise(1, 2*n, 50), noise(2, 2*n, 50)
	if merges(old, now) {
		t.Error("a merge past the budget was clean")
	}
	if added, removed := Count(old, now); added != removed || added < n || added > 2*n {
		t.Errorf("past the budget, Count = +%d -%d", added, removed)
	}
}

func FuzzMerge(f *testing.F) {
	f.Add("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC")
	f.Add("x\nx\ny\nx\n", "x\ny\nx\nx\n", "y\nx\r\n\xff")
	f.Add("", "\n", "\n\n")
	f.Fuzz(func(t *testing.T, base, x, y string) {
		for _, sides := range [][2]string{{base, x}, {x, base}, {x, x}} {
			if got, ok := Merge(base, sides[0], sides[1]); !ok || got != x {
				t.Errorf("Merge(%q, %q, %q) = %q, %v", base, sides[0], sides[1], got, ok)
			}
		}
		got, ok := Merge(base, x, y)
		if swapped, swappedOK := Merge(base, y, x); got != swapped || ok != swappedOK {
			t.Errorf("Merge = %q, %v, but swapped = %q, %v", got, ok, swapped, swappedOK)
		}
		// Those shortcuts skip the diff. A change on the far side of a unique line does not.
		if fence := strings.Repeat("=", len(base)+len(x)+1) + "\n"; len(fence) < 2000 {
			if got, _ := Merge("a\n"+fence+base, "a\n"+fence+x, "b\n"+fence+base); got != "b\n"+fence+x {
				t.Errorf("changes apart merged as %q", got)
			}
		}
		added, removed := Count(base, x)
		if min(added, removed) < 0 || added-removed != countLines(x)-countLines(base) || (added+removed == 0) != (base == x) {
			t.Errorf("Count(%q, %q) = +%d -%d", base, x, added, removed)
		}
	})
}

func Benchmark(b *testing.B) {
	const size = 16 << 20
	g := generator{rand.New(rand.NewPCG(1, 0)), 0}
	code := g.lines(2000)
	source, blank := strings.Join(code, ""), strings.Repeat("\n", size)
	distinct := numbered(size/8, func(i int) int { return 1e6 + i })
	for _, c := range []struct{ name, old, now string }{
		{"one edit", source, strings.Join(code[:1000], "") + "new\n" + strings.Join(code[1001:], "")},
		{"five edits", source, strings.Join(g.edit(code, 5), "")},
		{"100 edits", source, strings.Join(g.edit(code, 100), "")},
		{"16 MiB all different", distinct, numbered(size/8, func(i int) int { return 4e6 + i })},
		{"16 MiB reversed", distinct, numbered(size/8, func(i int) int { return 1e6 + size/8 - i })},
		{"16 MiB all equal", blank, "a\n" + blank[9:] + "b\n"},
		{"16 MiB sparse", blank, strings.Repeat(blank[:99]+"a\n", size/101)},
		{"a million short", noise(1, 1e6, 4), noise(2, 1e6, 4)},
	} {
		b.Run("Count/"+c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				Count(c.old, c.now)
			}
		})
		b.Run("Merge/"+c.name, func(b *testing.B) {
			b.ReportAllocs()
			theirs := c.old + "end\n"
			for b.Loop() {
				Merge(c.old, c.now, theirs)
			}
		})
	}
}
