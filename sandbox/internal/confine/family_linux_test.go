//go:build amd64 || arm64

package confine

import (
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"
)

func TestBothViewsFindAChild(t *testing.T) {
	child := exec.Command("sleep", "100")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = child.Process.Kill(); _ = child.Wait() }()
	for _, f := range []family{newFamily(), scanFamily()} {
		if got, want := f.tree(os.Getpid()), []int{os.Getpid(), child.Process.Pid}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func FuzzStatIgnoresTheName(f *testing.F) {
	f.Add("a) S 1 2 (b\n")
	want := stat{parent: 7, cpu: 100 * time.Millisecond, threads: 5, resident: 9 * int64(os.Getpagesize())}
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(name)
		if got := parseStat("8 (" + name + ") S 7 8 8 0 -1 0 0 0 0 0 1 2 3 4 20 0 5 0 100 4096 9 0\n"); got != want {
			t.Errorf("got %+v", got)
		}
	})
}
