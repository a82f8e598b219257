package sqlite

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/testenv"
	"github.com/belay/belay/store/internal/chunked"
)

func init() { roles["fill"] = fillDisk }

func TestAFullDiskLosesNothingAcknowledged(t *testing.T) {
	cmd := command(t, "fill", t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.Output()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran || string(out) == "no mount\n" {
		testenv.Skip(t, "a small file system needs user namespaces: %v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// fillDisk appends to a store on a real, small file system until that is full.
func fillDisk(dir string) error {
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"); err != nil {
		fmt.Println("no mount")
		return nil
	}
	ctx, path, key := context.Background(), filepath.Join(dir, "belay.db"), belay.SessionKey{ID: "s"}
	ballast := filepath.Join(dir, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 1<<20), 0o600); err != nil {
		return err
	}
	s, err := Open(path)
	acknowledged := 0
	for err == nil {
		if err = appendOne(ctx, s, key, 20_000); err == nil {
			acknowledged++
		}
	}
	if acknowledged == 0 || !strings.Contains(err.Error(), "check that its disk has room") {
		return fmt.Errorf("after %d appends: %w", acknowledged, err)
	}
	if _, err := s.PutBlob(ctx, key, bytes.NewReader(make([]byte, chunked.Size))); err == nil {
		return errors.New("a blob fitted on a full disk")
	}

	// With room again, the same store goes on, and so does one opened afresh.
	if err := errors.Join(os.Remove(ballast), appendOne(ctx, s, key, 10), s.Close()); err != nil {
		return err
	}
	if s, err = Open(path); err != nil {
		return err
	}
	stored, integrity := 0, ""
	for _, err := range s.Read(ctx, key, 0) {
		stored++
		if err != nil {
			return err
		}
	}
	if err := s.reader.row("PRAGMA integrity_check").scan(&integrity); err != nil || integrity != "ok" || stored != acknowledged+1 {
		return errors.Join(err, fmt.Errorf("%d records are stored of %d acknowledged, and the check says %q", stored, acknowledged+1, integrity))
	}
	return s.Close()
}
