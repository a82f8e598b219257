package confine

import "golang.org/x/sys/unix"

// openCalls take their flags in a register.
var openCalls = []flagged{{unix.SYS_OPEN, 1}, {unix.SYS_OPENAT, 2}}

// olderFileCalls are those that newer processors do without.
func olderFileCalls() []fileCall {
	twoPaths := func(a arguments) arguments { return arguments{cwd, a[0], cwd, a[1]} }
	oneMore := func(a arguments) arguments { return arguments{cwd, a[0], a[1]} }
	setMicroseconds := func(w *walk) response { return w.setTimes(1000) }
	return []fileCall{
		{unix.SYS_OPEN, (*walk).open, byPath},
		{unix.SYS_CREAT, (*walk).open, func(a arguments) arguments {
			return arguments{cwd, a[0], unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC, a[1]}
		}},
		{unix.SYS_MKDIR, (*walk).mkdir, byPath},
		{unix.SYS_MKNOD, (*walk).mknod, byPath},
		{unix.SYS_UNLINK, (*walk).unlink, func(a arguments) arguments { return arguments{cwd, a[0]} }},
		{unix.SYS_RMDIR, (*walk).unlink, func(a arguments) arguments { return arguments{cwd, a[0], unix.AT_REMOVEDIR} }},
		{unix.SYS_SYMLINK, (*walk).symlink, func(a arguments) arguments { return arguments{a[0], cwd, a[1]} }},
		{unix.SYS_LINK, (*walk).link, twoPaths},
		{unix.SYS_RENAME, (*walk).rename, twoPaths},
		{unix.SYS_CHMOD, (*walk).chmod, byPath},
		{unix.SYS_CHOWN, (*walk).chown, func(a arguments) arguments { return arguments{cwd, a[0], a[1], a[2]} }},
		{unix.SYS_LCHOWN, (*walk).chown, func(a arguments) arguments { return arguments{cwd, a[0], a[1], a[2], unix.AT_SYMLINK_NOFOLLOW} }},
		{unix.SYS_UTIME, func(w *walk) response { return w.setTimes(0) }, oneMore},
		{unix.SYS_UTIMES, setMicroseconds, oneMore},
		{unix.SYS_FUTIMESAT, setMicroseconds, func(a arguments) arguments { return arguments{a[0], a[1], a[2]} }},
	}
}
