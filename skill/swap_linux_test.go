package skill_test

import (
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/skill"
)

// A job can swap a skill's folder for a link between a check and its use.
func TestASwappedFolderLeadsNowhere(t *testing.T) {
	dir := tree(t, files{"project/.agents/skills/s/SKILL.md": md("s"), "outside/SKILL.md": md("SECRET"), "outside/SECRET.txt": ""})
	folder, link := dir+"/project/.agents/skills/s", dir+"/project/link"
	must(t, os.Symlink(dir+"/outside", link))
	load := skill.Project(dir + "/project").Offer(skill.Config{}).Tools[0]

	var stop atomic.Bool
	var swapping sync.WaitGroup
	defer swapping.Wait()
	defer stop.Store(true)
	swapping.Go(func() {
		for !stop.Load() {
			_ = unix.Renameat2(unix.AT_FDCWD, folder, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE)
		}
	})
	for range 700 {
		loaded, _ := load.Handler(t.Context(), []byte(`{"name": "s"}`))
		if got := names(skill.Project(dir+"/project")) + loaded.Text; strings.Contains(got, "SECRET") {
			t.Fatalf("got %s", got)
		}
	}
}
