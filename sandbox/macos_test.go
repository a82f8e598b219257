//go:build linux

package sandbox

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestXcodeOfAnyName(t *testing.T) {
	dir := t.TempDir()
	onHost(t, dir, "mkdir -p 'Xcode 26 beta.app/Contents/Developer'; ln -s 'Xcode 26 beta.app/Contents/Developer' link")
	if got := xcodePaths("", dir+"/link"); !slices.Contains(got, dir+"/Xcode 26 beta.app") || slices.Contains(got, "") {
		t.Errorf("got %q", got)
	}
}

func TestMktempWrapper(t *testing.T) {
	s := must(newScratch())(t)
	t.Cleanup(func() { _ = s.remove() })
	t.Setenv("PATH", strings.TrimPrefix(must(macOSEnv(s))(t)[0], "PATH="))
	t.Setenv("TMPDIR", s.temp())
	for options, prefix := range map[string]string{"": "/tmp.", "-d": "/tmp.", "-dt name": "/name.", "$TMPDIR/ownXXXX": "/own"} {
		path := onHost(t, "/", "mktemp "+options)
		if info := must(os.Stat(path))(t); !strings.HasPrefix(path, s.temp()+prefix) || info.IsDir() != strings.HasPrefix(options, "-d") {
			t.Errorf("mktemp %s made %s", options, path)
		}
	}
}
