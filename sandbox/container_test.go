//go:build linux

package sandbox

import (
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// refuseAsDockerDoes makes the calling thread, and what it starts, fail the calls for namespaces,
// mounts, other processes and the kernel's state that Docker's default profile leaves out.
func refuseAsDockerDoes() error {
	const load, equal, anyBit, answer = unix.BPF_LD | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_JMP | unix.BPF_JSET, unix.BPF_RET
	fail := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	filter := []unix.SockFilter{{Code: load}, {Code: equal, K: unix.SYS_CLONE3, Jf: 1}, fail(unix.ENOSYS)}
	for _, call := range []uint32{
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_PIDFD_GETFD, unix.SYS_KCMP, unix.SYS_PROCESS_MADVISE, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_SYSLOG, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
	} {
		filter = append(filter, unix.SockFilter{Code: equal, K: call, Jf: 1}, fail(unix.EPERM))
	}
	const firstArgument = 16
	filter = append(filter, []unix.SockFilter{
		{Code: equal, K: unix.SYS_CLONE, Jf: 3}, {Code: load, K: firstArgument},
		{Code: anyBit, K: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC, Jf: 1}, fail(unix.EPERM),
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}...)
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&program))); errno != 0 {
		return errno
	}
	return nil
}

func TestUnderDockersSystemCalls(t *testing.T) {
	landlock.require(t)
	t.Parallel()
	runtime.LockOSThread() // the filter ends with this test's thread
	if err := refuseAsDockerDoes(); err != nil {
		t.Fatal(err)
	}
	auto := exec.Command(self(t), "probe", "host", "auto", "0", "echo $HTTPS_PROXY", "registry.test")
	auto.Dir = t.TempDir()
	out, _ := auto.CombinedOutput()
	contains(t, string(out), "http://127.0.0.1:", "tier=landlock skipped=The namespaces tier cannot start")

	table := exec.Command(self(t), "-test.v", "-test.run=^Test(Confinement|Supervisor.*|AllowNet)$/^landlock(-abi4)?$")
	out, err := table.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: TestConfinement/landlock ") {
		t.Fatalf("%v\n%s", err, out)
	}
}
