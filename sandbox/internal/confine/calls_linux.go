//go:build amd64 || arm64

package confine

import "golang.org/x/sys/unix"

// A fileCall is a system call that the broker's [files] answer.
type fileCall struct {
	number uint32
	answer func(*walk) response
	// spread, if set, rearranges the arguments as those of the call's most general kin.
	spread func(a arguments) arguments
}

type arguments = [6]uint64

// cwd is AT_FDCWD as an argument.
const cwd = 1<<32 + unix.AT_FDCWD

// byPath and byDescriptor put a descriptor and a path first, where a call has only one of them.
func byPath(a arguments) arguments       { return arguments{cwd, a[0], a[1], a[2], a[3], a[4]} }
func byDescriptor(a arguments) arguments { return arguments{a[0], 0, a[1], a[2], a[3], a[4]} }

// fileCalls are those that every processor has.
func fileCalls() []fileCall {
	with := func(answer func(*walk, int) response, flags int) func(*walk) response {
		return func(w *walk) response { return answer(w, flags) }
	}
	return []fileCall{
		{unix.SYS_OPENAT, (*walk).open, nil},
		{unix.SYS_MKDIRAT, (*walk).mkdir, nil},
		{unix.SYS_MKNODAT, (*walk).mknod, nil},
		{unix.SYS_UNLINKAT, (*walk).unlink, nil},
		{unix.SYS_SYMLINKAT, (*walk).symlink, nil},
		{unix.SYS_LINKAT, (*walk).link, nil},
		{unix.SYS_RENAMEAT2, (*walk).rename, nil},
		{unix.SYS_RENAMEAT, (*walk).rename, func(a arguments) arguments { return arguments{a[0], a[1], a[2], a[3]} }},
		{unix.SYS_TRUNCATE, (*walk).truncate, byPath},
		{unix.SYS_FCHMODAT, (*walk).chmod, nil},
		{unix.SYS_FCHMOD, (*walk).chmod, byDescriptor},
		{unix.SYS_FCHOWNAT, (*walk).chown, nil},
		{unix.SYS_FCHOWN, (*walk).chown, byDescriptor},
		{unix.SYS_UTIMENSAT, func(w *walk) response { return w.setTimes(1) }, nil},
		{unix.SYS_SETXATTR, with((*walk).setAttribute, 0), byPath},
		{unix.SYS_LSETXATTR, with((*walk).setAttribute, unix.AT_SYMLINK_NOFOLLOW), byPath},
		{unix.SYS_FSETXATTR, with((*walk).setAttribute, 0), byDescriptor},
		{unix.SYS_REMOVEXATTR, with((*walk).removeAttribute, 0), byPath},
		{unix.SYS_LREMOVEXATTR, with((*walk).removeAttribute, unix.AT_SYMLINK_NOFOLLOW), byPath},
		{unix.SYS_FREMOVEXATTR, with((*walk).removeAttribute, 0), byDescriptor},
	}
}
