package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const mountsVariable = "BELAY_TEST_MOUNTS"

// WithMounts runs f, which is all of a top-level test, in a process that has a
// mount namespace of its own.
func WithMounts(t *testing.T, f func()) {
	t.Helper()
	if os.Getenv(mountsVariable) != "" {
		f()
		return
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	cmd.Env = append(os.Environ(), mountsVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWUSER,
		Unshareflags: syscall.CLONE_NEWNS,
		UidMappings:  []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings:  []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); ran {
		t.Fatalf("%s", out)
	}
	if err != nil || strings.Contains(string(out), "--- SKIP") {
		Skip(t, "a small file system needs user namespaces: %v\n%s", err, out)
	}
}

// A Disk is the folder of a real, small file system.
type Disk string

// NewDisk mounts a disk, within [WithMounts].
func NewDisk(t *testing.T, mebibytes int) Disk {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", mebibytes)); err != nil {
		Skip(t, "mounting a tmpfs: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return Disk(dir)
}

// Path returns the path of a file on the disk.
func (d Disk) Path(name string) string { return filepath.Join(string(d), name) }

// Fill gives all the room that is left to the file "ballast".
func (d Disk) Fill(t *testing.T) {
	t.Helper()
	file, err := os.OpenFile(d.Path("ballast"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for err == nil {
		_, err = file.Write(make([]byte, 1<<16))
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
}

// Free returns how many bytes the disk has room for.
func (d Disk) Free(t *testing.T) int {
	t.Helper()
	var stat syscall.Statfs_t
	if err := syscall.Statfs(string(d), &stat); err != nil {
		t.Fatal(err)
	}
	return int(stat.Bavail) * int(stat.Bsize)
}

// MakeReadOnly remounts the disk. No file on it may be open for writing.
func (d Disk) MakeReadOnly(t *testing.T) {
	t.Helper()
	if err := syscall.Mount("", string(d), "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""); err != nil {
		t.Fatal(err)
	}
}
