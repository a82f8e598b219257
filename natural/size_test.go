package natural_test

import (
	"fmt"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/natural"
)

func rowsOf(n int) []item {
	rows := make([]item, n)
	for i := range rows {
		rows[i] = item{Name: fmt.Sprint("item ", i), Qty: uint8(i)}
	}
	return rows
}

func TestALargerValueCostsNoMorePrompt(t *testing.T) {
	for name, of := range map[string]func(int) any{
		"numbers": func(n int) any { return make([]int, n) },
		"rows":    func(n int) any { return rowsOf(min(n, 10_000)) },
		"nested":  func(n int) any { return map[string][]int{"a": make([]int, n)} },
	} {
		var sizes []int
		for _, n := range []int{100, 100_000} {
			r := newRig(t, belay.Config{}, pass)
			r.must(natural.Step{Text: "Read <v>.", Vars: natural.Vars{"v": of(n), "other": make([]int, n)}})
			sizes = append(sizes, len(r.prompt()))
		}
		if sizes[1] > sizes[0] {
			t.Errorf("%s: %v", name, sizes)
		}
	}
}

// BenchmarkStep reads all of a list of structs, changes it in place, and commits it.
func BenchmarkStep(b *testing.B) {
	for _, n := range []int{100, 1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			given, size := rowsOf(n), 0
			for b.Loop() {
				r := newRig(b, belay.Config{}, assign("total", "sum([r.qty for r in rows])"), eval("rows.pop()"), pass)
				rows, total := given, 0
				r.must(natural.Step{Text: "Add up <:rows> into <:total>, and drop the last.", Vars: natural.Vars{"rows": &rows, "total": &total}})
				size = len(r.prompt())
				if len(rows) != n-1 || total == 0 {
					b.Fatal(r.results())
				}
			}
			b.ReportMetric(float64(size), "prompt-bytes")
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/item")
		})
	}
}
