//go:build amd64 || arm64

package confine

import (
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// A program is classic BPF over struct seccomp_data. It names calls by number: libraries
// that take names build tables of every system call at each start of the binary.
type program []bpf.Instruction

const (
	offsetCall = 0
	offsetArch = 4
	offsetArgs = 16 // eight bytes each, with the low half first

	x32Calls = 0x40000000

	namespaceFlags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

func load(offset uint32) program { return program{bpf.LoadAbsolute{Off: offset, Size: 4}} }

// argument loads the low half of an argument, which is all of it that the kernel
// reads in the calls that are filtered here.
func argument(n uint32) program { return load(offsetArgs + 8*n) }

func action(value uint32) program { return program{bpf.RetConstant{Val: value}} }

func allow() program { return action(unix.SECCOMP_RET_ALLOW) }

func refuse(errno unix.Errno) program { return action(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs the body if the loaded value passes the test. The body must return.
func when(test bpf.JumpTest, value uint32, body ...program) program {
	then := slices.Concat(body...)
	return append(program{bpf.JumpIf{Cond: test, Val: value, SkipFalse: uint8(len(then))}}, then...)
}

func is(value uint32, body ...program) program { return when(bpf.JumpEqual, value, body...) }

// among runs the body if the loaded value is any of the values.
func among(values []uint32, body ...program) (p program) {
	last := len(values) - 1
	for i, value := range values[:last] {
		p = append(p, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(last - i)})
	}
	return append(p, is(values[last], body...)...)
}

func compile(filter program) (*unix.SockFprog, error) {
	code, err := bpf.Assemble(filter)
	if err != nil {
		return nil, err
	}
	// A RawInstruction is laid out as the kernel's struct sock_filter.
	return &unix.SockFprog{Len: uint16(len(code)), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0]))}, nil
}

// applySeccomp puts the filter on the calling thread.
func applySeccomp(filter program) error {
	header, err := compile(filter)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(header))); errno != 0 {
		return errno
	}
	return nil
}

// seccompFilter closes the ways round the rest of the sandbox, and the parts of the
// kernel that development work does not need and exploits do.
func seccompFilter(tier string, abi int, brokered bool) program {
	arch := uint32(unix.AUDIT_ARCH_X86_64)
	if runtime.GOARCH == "arm64" {
		arch = unix.AUDIT_ARCH_AARCH64
	}
	calls := slices.Concat(
		load(offsetCall),
		when(bpf.JumpGreaterOrEqual, x32Calls, refuse(unix.ENOSYS)),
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
			argument(0), when(bpf.JumpBitsSet, namespaceFlags, refuse(unix.EPERM)), allow()),
		// These two ioctls type into a terminal that the command was handed.
		is(unix.SYS_IOCTL, argument(1), among([]uint32{unix.TIOCSTI, unix.TIOCLINUX}, refuse(unix.EPERM)), allow()),
		is(unix.SYS_PRLIMIT64, argument(0), is(0, allow()), refuse(unix.EPERM)),
	)
	if tier == Namespaces {
		calls = slices.Concat(calls, privateSockets())
	} else {
		calls = slices.Concat(calls, sharedMachine(abi, brokered))
	}
	return slices.Concat(
		load(offsetArch),
		when(bpf.JumpNotEqual, arch, action(unix.SECCOMP_RET_KILL_PROCESS)),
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

// A flagged call has its flags in the argument of this index.
type flagged struct{ call, flags uint32 }

func mask(bits uint32) program { return program{bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: bits}} }

// openNeedsAccess refuses the opens that get past Landlock's check of the access mode. The mode
// O_ACCMODE asks for neither reading nor writing, so it opens any file or device, for ioctls. Early
// versions also let a file be truncated that is opened for reading.
func openNeedsAccess(abi int) (p program) {
	refused := []uint32{unix.O_ACCMODE, unix.O_TRUNC | unix.O_ACCMODE}
	if abi < ABITruncate {
		refused = append(refused, unix.O_TRUNC|unix.O_RDONLY)
	}
	if abi < ABIDeviceIoctl { // its flags cannot be read, and callers fall back from it
		p = is(unix.SYS_OPENAT2, refuse(unix.ENOSYS))
	}
	for _, open := range openCalls {
		p = slices.Concat(p, is(open.call, argument(open.flags), mask(unix.O_TRUNC|unix.O_ACCMODE), among(refused, refuse(unix.EACCES)), allow()))
	}
	return p
}

// sharedMachine stands in for the namespaces that the Landlock tier lacks.
func sharedMachine(abi int, brokered bool) program {
	p := among([]uint32{
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
	}, refuse(unix.EPERM))
	p = slices.Concat(p, openNeedsAccess(abi))
	if abi < ABITruncate && !brokered {
		p = slices.Concat(p, is(unix.SYS_TRUNCATE, refuse(unix.EPERM)))
	}
	const typeMask = 0xf
	var sockets program
	if brokered { // the broker's own filter takes these from here
		sockets = among([]uint32{unix.AF_INET, unix.AF_INET6},
			argument(1), mask(typeMask), is(unix.SOCK_STREAM,
				argument(2), among([]uint32{0, unix.IPPROTO_TCP}, allow()), refuse(unix.EPROTONOSUPPORT),
			), refuse(unix.EACCES))
		// Dev servers list the machine's addresses as they start, and Node throws if it cannot.
		sockets = slices.Concat(sockets, is(unix.AF_NETLINK, argument(2), is(unix.NETLINK_ROUTE, allow()), refuse(unix.EACCES)))
	}
	if abi >= ABIUnixSockets {
		local := slices.Concat(is(unix.AF_UNIX, allow()), refuse(unix.EACCES))
		return slices.Concat(p, is(unix.SYS_SOCKET, argument(0), sockets, local), is(unix.SYS_SOCKETPAIR, argument(0), local))
	}
	// This Landlock cannot restrict Unix sockets by path, so without the broker only connected
	// pairs are allowed. Datagrams are refused, because each could be sent to any address.
	streams := is(unix.AF_UNIX, argument(1), mask(typeMask), among([]uint32{unix.SOCK_STREAM, unix.SOCK_SEQPACKET}, allow()), refuse(unix.EACCES))
	if brokered {
		sockets = slices.Concat(sockets, streams)
	}
	return slices.Concat(p,
		is(unix.SYS_SOCKET, argument(0), sockets, refuse(unix.EACCES)),
		is(unix.SYS_SOCKETPAIR, argument(0), streams, refuse(unix.EACCES)))
}
