//go:build amd64 || arm64

package confine

import (
	"errors"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAScriptStopsAtItsFirstFailure(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for dir, want := range map[string]int{"/": 7, "/no/such/folder": 127} {
		argv, _ := syscall.SlicePtrFromStrings([]string{"/bin/sh", "-c", "exit 7", dir})
		var s script
		s.add("enter", unix.SYS_CHDIR, address(&s, argv[3]))
		s.resetSignals()
		s.add("", unix.SYS_EXECVE, address(&s, argv[0]), address(&s, &argv[0]))
		_, err := s.run()
		var status unix.WaitStatus
		_ = uninterrupted(func() error { _, err := unix.Wait4(-1, &status, 0, nil); return err })
		if status.ExitStatus() != want {
			t.Errorf("%s: exit code %d", dir, status.ExitStatus())
		}
		if errors.Is(err, unix.ENOENT) != (want == 127) {
			t.Errorf("%s: error %v", dir, err)
		}
	}
}
