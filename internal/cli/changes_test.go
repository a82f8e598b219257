//go:build linux

package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// killAt runs belay until a file appears, and kills it.
func (d *desk) killAt(name string, args ...string) {
	d.Helper()
	cmd := d.command(args...)
	if err := cmd.Start(); err != nil {
		d.Fatal(err)
	}
	defer func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }()
	for deadline := time.Now().Add(time.Minute); d.read(name) == ""; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatalf("%s never appeared", name)
		}
	}
}

func TestChangesOutliveACrash(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write(filepath.Join(d.dir, "mine"), "0\n")
	d.script("echo 1 >first", "echo 1 >second; sleep 600", "echo 1 >third")
	d.killAt("second", "run", "--session", "s", "Go")
	// However late the last sign of life was, it came before the user's edit and after the session's.
	marks, _ := filepath.Glob(filepath.Join(d.home, "changes", "*", "*.mark"))
	if len(marks) != 1 || os.Chtimes(marks[0], time.Time{}, time.Now()) != nil {
		t.Fatal(marks)
	}
	time.Sleep(50 * time.Millisecond) // a file's clock is coarser
	d.write(filepath.Join(d.dir, "mine"), "edited\n")
	if patch, _ := d.exits(0, "sessions", "diff", "s"); strings.Count(patch, "new file") != 2 {
		t.Errorf("after the crash, the patch is\n%s", patch)
	}
	d.exits(0, "resume", "s")

	if patch, said := d.exits(0, "sessions", "diff", "s"); strings.Count(patch, "new file") != 3 || !strings.HasSuffix(said, "not the session's in: mine\n") {
		t.Errorf("after the resume: %s\n%s", said, patch)
	}
	if _, said := d.exits(1, "sessions", "undo", "s"); !strings.Contains(said, ": mine.") || d.read("first") == "" {
		t.Error(said)
	}
	if said, _ := d.exits(0, "sessions", "undo", "--skip", "s"); !strings.Contains(said, "Removed: first, second, third.") || d.read("mine") != "edited\n" {
		t.Error(said)
	}
}

func TestACheckOutlivesACrash(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.script()
	d.killAt("began", "run", "--session", "s", "--check", "test -e began || { echo 1 >began; sleep 600; }; echo 1 >passed", "Go")
	if answer, _ := d.exits(0, "resume", "s"); answer != "done\n" || d.read("passed") == "" {
		t.Errorf("the answer is %q, and the check left %q", answer, d.read("passed"))
	}
}
