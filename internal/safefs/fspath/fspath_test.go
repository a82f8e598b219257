package fspath_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/belay/belay/internal/safefs/fspath"
)

// Whatever links there are, a file that the kernel makes is where Resolve said.
func TestResolveAgreesWithTheKernel(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "l", "m", "f", ".", ".."}), 1, 3), func(names []string) string {
		return strings.Join(names, "/")
	})
	made := 0
	rapid.Check(t, func(t *rapid.T) {
		base, _ := os.MkdirTemp(top, "")
		dir := base + strings.Repeat("/a", 16) // deeper than the links can climb
		if err := os.MkdirAll(dir+"/a/a", 0o755); err != nil {
			t.Fatal(err)
		}
		for _, link := range []string{"l", "m", "a/l"} {
			_ = os.Symlink(rapid.SampledFrom([]string{"", dir + "/"}).Draw(t, "from")+paths.Draw(t, link), filepath.Join(dir, link))
		}
		for _, path := range rapid.SliceOfN(paths, 5, 5).Draw(t, "paths") {
			got, resolveErr := fspath.Resolve(dir, path)
			if os.WriteFile(dir+"/"+path, nil, 0o644) != nil {
				continue
			}
			made++
			if want, _ := filepath.EvalSymlinks(dir + "/" + path); got != want {
				t.Fatalf("%s: got %s (%v), want %s", path, got, resolveErr, want)
			}
		}
	})
	if made == 0 {
		t.Error("no path could be written")
	}
}

func TestLoop(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("l", filepath.Join(dir, "l")); err != nil {
		t.Fatal(err)
	}
	if _, err := fspath.Resolve(dir, "l/f"); !errors.Is(err, fspath.ErrLoop) {
		t.Errorf("got %v", err)
	}
}

func TestWithin(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"/a", "/a"}: true, {"/a", "/a/b"}: true, {"/", "/a"}: true, {"/a", "/ab"}: false, {"/a/b", "/a"}: false,
	} {
		if fspath.Within(filepath.FromSlash(pair[0]), filepath.FromSlash(pair[1])) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}
