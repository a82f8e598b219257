package script_test

import (
	"fmt"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/belay/belay/natural/script"
	"github.com/belay/belay/store/sqlite"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // which cannot fail for these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkMap runs a step for each item on SQLite, and then replays them all. Its
// figures are of CPU time, which other work on the machine disturbs less.
func BenchmarkMap(b *testing.B) {
	s, err := script.Compile("t.star", []byte(doubling))
	if err != nil {
		b.Fatal(err)
	}
	for _, n := range []int{500, 5000, 50_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var took [2]time.Duration
			var atEnd runtime.MemStats
			options := script.Config{Session: "s", Args: []string{fmt.Sprint(n)}, Print: func(line string) {
				runtime.GC()
				runtime.ReadMemStats(&atEnd)
				if line != "True" {
					b.Error("the results are wrong")
				}
			}}
			for b.Loop() {
				store, err := sqlite.Open(filepath.Join(b.TempDir(), "belay.db"))
				if err != nil {
					b.Fatal(err)
				}
				agent := (&host{TB: b, store: store, model: always("return 2 * n")}).agent()
				for pass := range took {
					began := cpuTime()
					if _, err := s.Run(b.Context(), agent, options); err != nil {
						b.Fatal(err)
					}
					took[pass] += cpuTime() - began
				}
				store.Close()
			}
			b.ReportMetric(float64(took[0].Microseconds())/float64(b.N*n), "µs/item")
			b.ReportMetric(float64(took[1].Microseconds())/float64(b.N*n), "µs/replayed")
			b.ReportMetric(float64(atEnd.HeapAlloc)/1e6, "live-MB")
		})
	}
}
