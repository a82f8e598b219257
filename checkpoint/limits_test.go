//go:build linux

package checkpoint

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/sqlitefile"
	"github.com/belay/belay/internal/testing/testenv"
)

// fillTree makes files of a size in dir, fifty to a folder.
func fillTree(t testing.TB, dir string, files, size int) {
	for i := range files {
		folder := filepath.Join(dir, fmt.Sprint(i/2500), fmt.Sprint(i/50))
		if i%50 == 0 {
			must(t, os.MkdirAll(folder, 0o755))
		}
		line := fmt.Sprintln("this is a line of the file", i)
		must(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(i, ".txt")), []byte(strings.Repeat(line, size/len(line))), 0o644))
	}
}

func TestASmallDiskKeepsTheSmallFiles(t *testing.T) {
	testenv.WithMounts(t, func() {
		b, disk := newBench(t, "echo 0 >small; for i in 1 2 3 4; do head -c 3000000 /dev/urandom >big$i; done"), testenv.NewDisk(t, 8)
		b.useArchive(disk.Path("changes"))
		b.turn("echo 1 >small; echo >>big1")
		if free := disk.Free(t); free < 7<<20 {
			t.Errorf("%d bytes are free", free)
		}
		b.refuses("no copy: big1.")
		b.mustUndo(Options{Skip: true})
		b.sh(`test "$(cat small)" = 0`)

		// With no room at all the call still runs, and is known to lack a checkpoint.
		must(t, b.archive.Close())
		disk.Fill(t)
		b.turn("echo 2 >small")
		if _, report := b.diff(); len(report.Missing) != 1 {
			t.Errorf("the report is %q", report)
		}
		must(t, b.archive.Close())
	})
}

func TestOverAHundredThousandPaths(t *testing.T) {
	testenv.WithMounts(t, func() {
		b := newBench(t, "")
		b.dir = testenv.NewDisk(t, 512).Path("")
		fillTree(t, b.dir, 101_000, 0)
		b.turn("echo 1 >0/0/0.txt")
		if report := b.mustUndo(Options{}); fmt.Sprint(report.Written) != "[0/0/0.txt]" {
			t.Error(report)
		}
	})
}

// largeTree tracks the first files of Go's source, and ignores nineteen times as many of 1 KiB.
func largeTree(t *testing.B, tracked int) *bench {
	b := newBench(t, fmt.Sprintf(`(cd $(go env GOROOT)/src; find . -type f | sort | head -n %d | tar c -T -) | tar x
		chmod -R u+w .; git init -qb main; echo node_modules >>.gitignore; mkdir -p 0/0`, tracked))
	fillTree(t, b.dir+"/node_modules", 19*tracked, 1<<10)
	b.sh(commitAll + "; git gc -q; sync")
	time.Sleep(racy)
	return b
}

// BenchmarkCheckpoint times each of the two checkpoints of a call that changes one file, and as many
// synced commits of one row to a database beside the archive.
func BenchmarkCheckpoint(t *testing.B) {
	for _, tracked := range []int{100, 10_000} {
		b := largeTree(t, tracked)
		t.Run(fmt.Sprint(tracked, "/first"), func(t *testing.B) {
			for t.Loop() {
				b.useArchive(b.TempDir())
				b.call("write", writing("file", "0"))
			}
		})
		t.Run(fmt.Sprint(tracked, "/resumed"), func(t *testing.B) {
			for t.Loop() {
				must(t, b.archive.Close())
				b.call("write", writing("file", "0"))
			}
		})
		t.Run(fmt.Sprint(tracked, "/later"), func(t *testing.B) {
			pool, err := sqlitefile.Open(filepath.Join(t.TempDir(), "floor.db"), "journal_mode(WAL)")
			must(t, err)
			defer pool.Close()
			_, err = pool.Exec(`CREATE TABLE log (data BLOB)`)
			must(t, err)
			tracker, err := b.archive.tracker(Workspace{Dir: b.dir, Hide: []string{"secret"}})
			must(t, err)
			var before, after, commit time.Duration
			timed := func(sum *time.Duration, f func()) { began := time.Now(); f(); *sum += time.Since(began) }
			measure := belay.NewTool("measure", "", func(ctx context.Context, _ struct{}) (string, error) {
				for i := 0; t.Loop(); i++ {
					var end func() *belay.Changes
					timed(&before, func() { end = tracker.measure(ctx) })
					must(t, os.WriteFile(b.dir+"/0/0/file", fmt.Append(nil, i, time.Now()), 0o644))
					timed(&after, func() {
						if end() == nil {
							t.Error("it saw no change")
						}
					})
					timed(&commit, func() { _, err = pool.Exec(`INSERT INTO log VALUES (?)`, i) })
				}
				return "", err
			})
			agent, err := belay.New(belay.Config{Tools: []*belay.Tool{measure}})
			must(t, err)
			_, err = belay.Finish(agent.Session("timed").CallTool(t.Context(), "measure", nil))
			must(t, err)
			t.ReportMetric(float64(commit.Microseconds())/float64(t.N), "µs/commit")
			t.ReportMetric(float64(before)/float64(commit), "before/commit")
			t.ReportMetric(float64(after)/float64(commit), "after/commit")
		})
	}
}

// BenchmarkEightBranches makes them all at once, as tries do, and likewise the worktrees.
func BenchmarkEightBranches(t *testing.B) {
	b := largeTree(t, 10_000)
	b.turn("true")
	eight := func(name string, f func(i int, dir string) (cleanUp func())) {
		t.Run(name, func(t *testing.B) {
			for t.Loop() {
				var all sync.WaitGroup
				dir, cleanUps := t.TempDir(), make([]func(), 8)
				for i := range cleanUps {
					all.Go(func() { cleanUps[i] = f(i, dir) })
				}
				all.Wait()
				t.StopTimer()
				for _, f := range cleanUps {
					f()
				}
				b.sh("sync")
				t.StartTimer()
			}
		})
	}
	eight("git worktree add", func(i int, dir string) func() {
		b.sh(fmt.Sprintf("git worktree add -q --detach %s/%d", dir, i))
		return func() { b.sh(fmt.Sprintf("git worktree remove %s/%d", dir, i)) }
	})
	for name, fill := range map[string]bool{"branch": false, "branch with its ignored files": true} {
		eight(name, func(i int, _ string) func() {
			made, err := b.archive.MakeBranch(t.Context(), belay.SessionKey{ID: fmt.Sprint(i)}, Workspace{Dir: b.dir, Hide: []string{"secret"}})
			if must(t, err); fill {
				must(t, made.Fill(t.Context()))
			}
			return func() { must(t, made.Drop(t.Context())) }
		})
	}
}
