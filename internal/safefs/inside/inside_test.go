//go:build unix

package inside_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/belay/belay/internal/safefs/inside"
)

func TestReadFollowsNoLinkMadeAfterResolve(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	err := errors.Join(os.Mkdir(at("hidden"), 0o700), os.WriteFile(at("hidden/key"), []byte("SECRET"), 0o600), syscall.Mkfifo(at("pipe"), 0o600))
	folder, bad := inside.New(dir, []string{"hidden", ".."})
	if err = errors.Join(err, bad); err != nil {
		t.Fatal(err)
	}
	for name, link := range map[string][2]string{"file": {"hidden/key", "file"}, "sub/key": {"hidden", "sub"}, "pipe": {"pipe", "unused"}} {
		path, err := folder.Resolve(name)
		if err = errors.Join(err, os.Symlink(link[0], at(link[1]))); err != nil {
			t.Fatal(err)
		}
		if data, err := folder.Read(path, 100); err == nil {
			t.Errorf("%s gave %q", name, data)
		}
	}
}
