//go:build amd64 || arm64

package confine

import (
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// maxAttribute is the kernel's XATTR_SIZE_MAX.
const maxAttribute = 64 << 10

// metadataFilter refuses the ways to change a file's metadata that the broker does not serve.
func metadataFilter() program {
	const fiemap, writesAndType, writes = 0xc020660b, 0x4000ff00, 0x40000000
	const xfs, btrfs, fat, f2fs = 'X', 0x94, 'r', 0xf5
	return slices.Concat(
		// Callers fall back from these, and a call that is newer than this list may be another such way.
		among([]uint32{unix.SYS_OPENAT2, unix.SYS_FCHMODAT2}, refuse(unix.ENOSYS)),
		when(bpf.JumpGreaterOrEqual, unix.SYS_SETXATTRAT, refuse(unix.ENOSYS)),
		// File systems take these kinds of ioctl on a file that is open only for reading.
		is(unix.SYS_IOCTL, argument(1),
			among([]uint32{unix.FICLONE, unix.FICLONERANGE, fiemap}, allow()),
			is(unix.FS_IOC_SET_ENCRYPTION_POLICY, refuse(unix.EOPNOTSUPP)),
			mask(writesAndType), among([]uint32{writes | 'f'<<8, writes | 'v'<<8, writes | xfs<<8, writes | btrfs<<8, writes | fat<<8, writes | f2fs<<8}, refuse(unix.EOPNOTSUPP)),
			load(offsetCall)),
	)
}

// change makes a call on a writable file. Landlock has no say in these, so none may proceed.
func (w *walk) change(p *place, err error, call func(fd int) error) response {
	if err != nil {
		return result(err)
	}
	if w.judge(p).access != Write && !w.ownTerminal(p) {
		if p.name != "" && p.stat.Mode == 0 {
			return result(unix.ENOENT)
		}
		return result(unix.EROFS)
	}
	fd, err := w.pin(p)
	if err != nil {
		return result(err)
	}
	return result(call(fd))
}

// pathTo returns a path that leads to an open file, and no further if that is a link.
func pathTo(fd int) string { return descriptorFolder + "/" + strconv.Itoa(fd) }

func (w *walk) chmod() response {
	p, err := w.target(0)
	return w.change(p, err, func(fd int) error { return unix.Fchmodat(w.descriptors, strconv.Itoa(fd), uint32(w.args[2]), 0) })
}

func (w *walk) chown() response {
	p, err := w.target(w.integer(4))
	return w.change(p, err, func(fd int) error { return unix.Fchownat(fd, "", w.integer(2), w.integer(3), unix.AT_EMPTY_PATH) })
}

// target finds the file of a call that names it by a descriptor, or with a path as well.
func (w *walk) target(flags int) (*place, error) {
	switch {
	case w.args[1] != 0:
		return w.fileAt(flags)
	case w.integer(0) == unix.AT_FDCWD:
		return nil, unix.EFAULT
	}
	return w.descriptorAt()
}

// setTimes takes two times of seconds and, if unit is not zero, a fraction in that many nanoseconds.
func (w *walk) setTimes(unit int64) response {
	times := []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
	if w.args[2] != 0 {
		var given [4]int64
		raw := (*[32]byte)(unsafe.Pointer(&given))[:]
		if unit == 0 {
			raw = raw[:16]
		}
		if err := readMemory(int(w.tid), w.args[2], raw); err != nil {
			return result(err)
		}
		if unit == 0 {
			given[1], given[2] = 0, given[1]
		}
		times = []unix.Timespec{{Sec: given[0], Nsec: given[1] * unit}, {Sec: given[2], Nsec: given[3] * unit}}
	}
	p, err := w.target(w.integer(3))
	return w.change(p, err, func(fd int) error { return unix.UtimesNanoAt(fd, "", times, unix.AT_EMPTY_PATH) })
}

func (w *walk) truncate() response {
	p, err := w.target(0)
	return w.change(p, err, func(fd int) error {
		size := int64(w.args[2])
		if w.maxFileSize > 0 && size > w.maxFileSize {
			return unix.EFBIG
		}
		return unix.Truncate(pathTo(fd), size)
	})
}

func (w *walk) setAttribute(flags int) response {
	p, err := w.target(flags)
	return w.change(p, err, func(fd int) error {
		name, err := w.text(w.args[2])
		if err != nil {
			return err
		}
		if w.args[4] > maxAttribute {
			return unix.E2BIG
		}
		value := make([]byte, w.args[4])
		if err := w.read(w.args[3], value); err != nil {
			return err
		}
		return unix.Setxattr(pathTo(fd), name, value, w.integer(5))
	})
}

func (w *walk) removeAttribute(flags int) response {
	p, err := w.target(flags)
	return w.change(p, err, func(fd int) error {
		name, err := w.text(w.args[2])
		if err != nil {
			return err
		}
		return unix.Removexattr(pathTo(fd), name)
	})
}
