//go:build linux

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/store/sqlite"
)

func TestRetentionCoversAllTenants(t *testing.T) {
	d := newDesk(t)
	store, err := sqlite.Open(filepath.Join(d.home, "belay.db"))
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	for _, tenant := range []string{"", "acme", "shop"} {
		key := belay.SessionKey{Tenant: tenant, ID: "old"}
		claim, err := store.Claim(t.Context(), key, false)
		if err != nil {
			t.Fatal(err)
		}
		record := belay.Record{Time: time.Now().AddDate(-1, 0, 0), Type: belay.EventReset, Data: []byte("{}")}
		if _, err := store.Append(t.Context(), key, belay.Batch{Records: []belay.Record{record}}); err != nil {
			t.Fatal(err)
		}
		claim.Release()
	}
	d.exits(0, "sessions", "fork", "--tenant", "acme", "old", "new")
	d.exits(0, "sessions", "rm", "--all-tenants", "--older-than", "90d")
	if out, _ := d.exits(0, "sessions", "list", "--all-tenants"); !regexp.MustCompile(`^TENANT.*\nacme +new .*\n$`).MatchString(out) {
		t.Errorf("want only the fork left, and got:\n%s", out)
	}
}

// runLarge runs a session that leaves a megabyte in the store, and one in the snapshots.
func (d *desk) runLarge(id string) {
	turns := filepath.Join(d.TempDir(), "turns.jsonl")
	d.write(turns, fmt.Sprintf(`{"tool_calls": [{"name": "shell", "args": {"command": "head -c 1000000 /dev/urandom >%s", "outputs": [%[1]q]}}]}
{"text": "done"}`, id))
	d.exits(0, "run", "--session", id, "--model", "replay/"+turns, "Go")
}

func TestSessionsAreRemovedFromAFullDisk(t *testing.T) {
	testenv.WithMounts(t, func() {
		d, disk := newDesk(t), testenv.NewDisk(t, 12)
		d.env = append(d.env, "BELAY_HOME="+disk.Path("home"), "TMPDIR="+string(disk))
		for _, id := range []string{"a", "b", "c"} {
			d.runLarge(id)
		}
		disk.Fill(t)
		if out, _ := d.exits(1, "doctor"); !strings.Contains(out, "check that its disk has room") {
			t.Errorf("the doctor says:\n%s", out)
		}
		d.exits(0, "sessions", "rm", "b")
		if free := disk.Free(t); free < 1_900_000 {
			t.Errorf("one session gave back %d bytes", free)
		}
		if patch, _ := d.exits(0, "sessions", "diff", "c"); len(patch) < 1_000_000 {
			t.Errorf("another's patch is down to %d bytes", len(patch))
		}
		disk.Fill(t)
		d.exits(0, "sessions", "rm", "--all")
		if free := disk.Free(t); free < 3_900_000 {
			t.Errorf("two sessions gave back %d bytes", free)
		}
	})
}

func TestSessionsAreReadFromAReadOnlyDisk(t *testing.T) {
	testenv.WithMounts(t, func() {
		d, disk := newDesk(t), testenv.NewDisk(t, 8)
		d.env = append(d.env, "BELAY_HOME="+disk.Path("home"))
		d.runLarge("s")
		read := func() (all string) {
			for _, args := range [][]string{{"list"}, {"waiting"}, {"show", "s"}, {"diff", "s"}, {"artifact", "s", "s"}, {"export", "s", "--blobs", t.TempDir()}} {
				out, _ := d.exits(0, append([]string{"sessions"}, args...)...)
				all += out
			}
			return all
		}
		want := read()
		disk.MakeReadOnly(t)
		if read() != want {
			t.Error("it reads differently from a read-only disk")
		}
		if _, stderr := d.exits(1, "sessions", "rm", "s"); !strings.Contains(stderr, "cannot be written here") {
			t.Errorf("rm says: %s", stderr)
		}
	})
}

func TestTheDoctorFindsAZeroedPage(t *testing.T) {
	d := newDesk(t)
	d.runLarge("s")
	snapshots, _ := filepath.Glob(filepath.Join(d.home, "changes", "*", "changes.db"))
	for path, remedy := range map[string]string{filepath.Join(d.home, "belay.db"): "restore it from a copy", snapshots[0]: "delete its folder"} {
		sound, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		damaged := slices.Clone(sound)
		clear(damaged[100*4096:][:4096])
		d.write(path, string(damaged))
		if out, _ := d.exits(1, "doctor"); !strings.Contains(out, "✗ store") || !strings.Contains(out, remedy) {
			t.Errorf("with %s damaged, the doctor says:\n%s", path, out)
		}
		d.write(path, string(sound))
	}
	d.exits(0, "doctor")

	// SQLite itself reads on where bytes within a page are zeroed.
	path := filepath.Join(d.home, "belay.db")
	data, _ := os.ReadFile(path)
	clear(data[100*4096+512:][:512])
	d.write(path, string(data))
	if out, _ := d.exits(1, "doctor"); !strings.Contains(out, `a blob of the session "s"`) {
		t.Errorf("the doctor says:\n%s", out)
	}
	if _, stderr := d.exits(1, "sessions", "export", "s", "--blobs", t.TempDir()); !strings.Contains(stderr, "is damaged") {
		t.Errorf("the export says: %s", stderr)
	}
}
