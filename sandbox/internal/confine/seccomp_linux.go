//go:build amd64 || arm64

package confine

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// A program is classic BPF over struct seccomp_data. It is written here because the
// libraries for it build tables of every system call at each start of the binary.
type program []unix.SockFilter

const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16 // eight bytes each, with the low half first

	x32Calls = 0x40000000

	namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

func statement(code uint16, k uint32) program { return program{{Code: code, K: k}} }

func load(offset uint32) program { return statement(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset) }

// argument loads the low half of an argument, which is all of it that the kernel
// reads in the calls that are filtered here.
func argument(n uint32) program { return load(offsetArgs + 8*n) }

func allow() program { return statement(unix.BPF_RET|unix.BPF_K, unix.SECCOMP_RET_ALLOW) }

func refuse(errno unix.Errno) program {
	return statement(unix.BPF_RET|unix.BPF_K, unix.SECCOMP_RET_ERRNO|uint32(errno))
}

func join(parts ...program) (p program) {
	for _, part := range parts {
		p = append(p, part...)
	}
	return p
}

// when runs the body if the loaded value passes the test against any of the values.
// The body must return.
func when(test uint16, values []uint32, body ...program) (p program) {
	then := join(body...)
	for i, value := range values {
		p = append(p, unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: uint8(len(values) - 1 - i)})
	}
	p[len(p)-1].Jf = uint8(len(then))
	return append(p, then...)
}

func is(value uint32, body ...program) program { return among([]uint32{value}, body...) }

func among(values []uint32, body ...program) program { return when(unix.BPF_JEQ, values, body...) }

// seccompFilter closes the ways round the rest of the sandbox, and the parts of the
// kernel that development work does not need and exploits do.
func seccompFilter(tier string, abi int) program {
	arch := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		arch = unix.AUDIT_ARCH_AARCH64
	}
	calls := join(
		load(offsetCall),
		when(unix.BPF_JGE, []uint32{x32Calls}, refuse(unix.ENOSYS)),
		// Callers fall back from these two: to clone, whose flags can be read, and to plain I/O.
		among([]uint32{unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP}, refuse(unix.ENOSYS)),
		among([]uint32{
			unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
			unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
			unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
			unix.SYS_FSOPEN, unix.SYS_FSPICK, unix.SYS_MOUNT_SETATTR, unix.SYS_SETNS, unix.SYS_OPEN_BY_HANDLE_AT,
		}, refuse(unix.EPERM)),
		among([]uint32{unix.SYS_CLONE, unix.SYS_UNSHARE},
			argument(0), when(unix.BPF_JSET, []uint32{namespaceFlags}, refuse(unix.EPERM)), allow()),
		// These type into a terminal that the command was handed.
		is(unix.SYS_IOCTL, argument(1), among([]uint32{unix.TIOCSTI, unix.TIOCLINUX}, refuse(unix.EPERM)), allow()),
		is(unix.SYS_PRLIMIT64, argument(0), is(0, allow()), refuse(unix.EPERM)),
	)
	if tier == Namespaces {
		calls = join(calls, privateSockets())
	} else {
		calls = join(calls, sharedMachine(abi))
	}
	return join(
		load(offsetArch),
		program{{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: arch, Jt: 1}},
		statement(unix.BPF_RET|unix.BPF_K, unix.SECCOMP_RET_KILL_PROCESS),
		calls, allow(),
	)
}

// privateSockets allows the sockets that a network namespace contains. It does not
// contain all: vsock, for one, reaches the hypervisor.
func privateSockets() program {
	return among([]uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR},
		argument(0),
		is(unix.AF_UNIX, allow()),
		is(unix.AF_NETLINK, argument(2), among([]uint32{unix.NETLINK_ROUTE, unix.NETLINK_SOCK_DIAG}, allow()), refuse(unix.EPROTONOSUPPORT)),
		among([]uint32{unix.AF_INET, unix.AF_INET6},
			argument(2), among([]uint32{0, unix.IPPROTO_TCP, unix.IPPROTO_UDP}, allow()), refuse(unix.EPROTONOSUPPORT)),
		refuse(unix.EAFNOSUPPORT))
}

// sharedMachine stands in for the namespaces that the Landlock tier lacks.
func sharedMachine(abi int) program {
	p := among([]uint32{
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
	}, refuse(unix.EPERM))
	if abi < ABITruncate {
		p = join(p, is(unix.SYS_TRUNCATE, refuse(unix.EPERM)))
	}
	if abi >= ABIUnixSockets {
		return join(p, among([]uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, argument(0), is(unix.AF_UNIX, allow()), refuse(unix.EACCES)))
	}
	// Landlock cannot yet say which sockets may be reached, so there are none but pairs
	// that stay joined. One of a datagram pair could send to any address.
	const typeMask = 0xf
	return join(p,
		is(unix.SYS_SOCKET, refuse(unix.EACCES)),
		is(unix.SYS_SOCKETPAIR, argument(0), is(unix.AF_UNIX,
			argument(1), statement(unix.BPF_ALU|unix.BPF_AND|unix.BPF_K, typeMask),
			among([]uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET}, allow()), refuse(unix.EACCES),
		), refuse(unix.EACCES)))
}
