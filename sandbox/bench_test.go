//go:build linux

package sandbox

import (
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/belay/belay/internal/testing/testenv"
)

type contender struct {
	name string
	run  func() error
}

// compare runs the contenders in a new order each round, so that all meet the same load.
// It reports each one's median, and its ratio to the first's.
func compare(b *testing.B, contenders ...contender) {
	times := make([][]time.Duration, len(contenders))
	for b.Loop() {
		for _, i := range rand.Perm(len(contenders)) {
			start := time.Now()
			if err := contenders[i].run(); err != nil {
				b.Fatalf("%s: %v", contenders[i].name, err)
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(i int) float64 { slices.Sort(times[i]); return times[i][len(times[i])/2].Seconds() * 1000 }
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.ReportMetric(median(i), c.name+"-ms")
		if i > 0 {
			b.ReportMetric(median(i)/median(0), c.name+"-x")
		}
	}
}

func program(name, dir string, env []string, args ...string) contender {
	return contender{name, func() error {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, env, io.Discard, io.Discard
		return cmd.Run()
	}}
}

// BenchmarkWarm is the cost of a command in a live session, with its output captured.
func BenchmarkWarm(b *testing.B) {
	args := []string{testenv.Program(b, "bash"), "-c", "true"}
	contenders := []contender{program("bare", b.TempDir(), inheritedEnv(false), args...)}
	for _, v := range allTiers {
		dir := b.TempDir()
		onHost(b, dir, "git init -q")
		box := v.open(b, Config{Workspace: dir})
		contenders = append(contenders, contender{v.name, func() error {
			_, err := box.Run(b.Context(), Command{Args: args, Stdout: io.Discard, Stderr: io.Discard})
			return err
		}})
	}
	compare(b, contenders...)
}

// BenchmarkCold is the whole life of "belay exec", against bubblewrap's.
func BenchmarkCold(b *testing.B) {
	bwrap, dir, state := testenv.Program(b, "bwrap"), b.TempDir(), b.TempDir()
	binary := b.TempDir() + "/belay"
	onHost(b, ".", "CGO_ENABLED=0 go build -o '"+binary+"' ../cmd/belay")
	onHost(b, dir, "git init -q")
	env := append(os.Environ(), "BELAY_HOME="+state)
	contenders := []contender{program("bwrap", dir, env, bwrap, "--ro-bind", "/", "/", "--bind", dir, dir, "--dev", "/dev", "--proc", "/proc",
		"--unshare-all", "--die-with-parent", "bash", "-c", "true")}
	for _, v := range bothTiers {
		contenders = append(contenders, program(v.name, dir, env, binary, "exec", "--sandbox", v.name, "--", "bash", "-c", "true"))
	}
	compare(b, contenders...)
}

// BenchmarkSupervisor compares the landlock tier with landlock-only, at Ubuntu 24.04's
// version of Landlock, where it has most to do.
func BenchmarkSupervisor(b *testing.B) {
	for _, work := range []struct{ name, setup, script string }{
		{"true", "true", "true"},
		{"commit", "git init -q", "for i in {1..20}; do echo $RANDOM > $i; done; git add .; git -c user.name=a -c user.email=a@example.com commit -qm next"},
		{"unpack", "mkdir a; (cd a; for d in {1..50}; do mkdir $d; for f in {1..100}; do echo $f > $d/$f; done; done); tar cf a.tar a", "tar xf a.tar -C $(mktemp -dp .)"},
		{"search", "for d in {1..50}; do mkdir $d; for f in {1..100}; do echo $f > $d/$f; done; done", "! grep -r absent ."},
		{"build", "echo 'module m' > go.mod; echo 'package main; func main() {}' > main.go; go build", "rm m; go build"},
	} {
		b.Run(work.name, func(b *testing.B) {
			var contenders []contender
			cache := b.TempDir()
			for _, v := range []variant{unsupervised, landlockABI4, landlockHiding} {
				box := v.open(b, Config{Cache: cache})
				box.succeeds(work.setup)
				contenders = append(contenders, contender{v.name, func() error { box.succeeds(work.script); return nil }})
			}
			compare(b, contenders...)
		})
	}
}
