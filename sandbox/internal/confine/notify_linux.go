//go:build amd64 || arm64

package confine

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A notification is a system call that waits for the broker. It starts with the kernel's
// struct seccomp_notif.
type notification struct {
	id    uint64
	tid   uint32
	_     uint32
	call  uint32
	_     uint32
	_     uint64
	args  arguments
	queue int // the seccomp listener that it came from
}

// A response is the end of the kernel's struct seccomp_notif_resp.
type response struct {
	value int64
	errno int32 // negated
	flags uint32
}

// proceed lets the kernel make the call. Other threads can change the caller's memory and
// descriptors first, so it is only for a call that is harmless whatever those hold.
var proceed = response{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}

// result makes the call return zero, or fail.
func result(err error) response {
	if err == nil {
		return response{}
	}
	errno := replyTo(err).errno
	if errno == 0 {
		errno = int(unix.EIO)
	}
	return response{errno: -int32(errno)}
}

func ioctl[T any](fd int, request uintptr, arg *T) (n int, err error) {
	err = uninterrupted(func() error {
		r, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg)))
		if errno != 0 {
			return errno
		}
		n = int(r)
		return nil
	})
	return n, err
}

// serveNotifications answers one call after another, until no process is left that could call.
func serveNotifications(queue int, answer func(*notification)) {
	// From Linux 6.6, the caller and the broker can take turns on one processor.
	_ = unix.IoctlSetInt(queue, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	// Before Linux 6.11, receiving would go on waiting after the last process has gone.
	abi, _ := landlockABI()
	for received := false; received && abi >= ABIScopes || awaitNotification(queue); {
		n := &notification{queue: queue}
		_, err := ioctl(queue, unix.SECCOMP_IOCTL_NOTIF_RECV, n)
		if received = err == nil; received {
			answer(n)
		}
	}
}

func awaitNotification(queue int) bool {
	state := []unix.PollFd{{Fd: int32(queue), Events: unix.POLLIN}}
	for {
		err := uninterrupted(func() error { _, err := unix.Poll(state, -1); return err })
		if state[0].Revents != unix.POLLERR { // for which a signal interrupted the kernel's wait for the queue's lock
			return err == nil && state[0].Revents&unix.POLLIN != 0
		}
	}
}

func (n *notification) respond(r response) {
	// This fails only if the caller has been killed.
	_, _ = ioctl(n.queue, unix.SECCOMP_IOCTL_NOTIF_SEND, &struct {
		id uint64
		response
	}{n.id, r})
}

// integer returns an argument as the kernel reads an int.
func (n *notification) integer(index int) int { return int(int32(n.args[index])) }

// waiting fails unless the caller still waits, which shows that its id has not been reused.
func (n *notification) waiting() error {
	_, err := ioctl(n.queue, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &n.id)
	return err
}

// descriptor names what an argument refers to, as /proc does: "socket:[123]".
func (n *notification) descriptor(index int) (string, error) {
	name, err := os.Readlink(procPath(int(n.tid), "fd/"+strconv.Itoa(n.integer(index))))
	if err != nil {
		return "", unix.EBADF
	}
	return name, n.waiting()
}

// errUnreadable is for a caller whose memory is closed to the broker.
var errUnreadable = failed("read a command's memory", unix.EACCES)

func readMemory(pid int, address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	count, err := unix.ProcessVMReadv(pid, []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}},
		[]unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}, 0)
	switch {
	case errors.Is(err, unix.EPERM):
		return errUnreadable
	case err != nil || count != len(data):
		return unix.EFAULT
	}
	return nil
}

func (n *notification) read(address uint64, data []byte) error {
	if err := readMemory(int(n.tid), address, data); err != nil {
		return err
	}
	return n.waiting()
}

// text reads a path or a name. What is done with it must wait for [notification.waiting].
func (n *notification) text(address uint64) (string, error) {
	const piece = 512 // no piece then crosses into a page that may be absent
	var text []byte
	for len(text) < unix.PathMax {
		data := make([]byte, piece-address%piece)
		if err := readMemory(int(n.tid), address, data); err != nil {
			return "", err
		}
		before, _, ended := bytes.Cut(data, []byte{0})
		if text = append(text, before...); ended {
			return string(text), nil
		}
		address += uint64(len(data))
	}
	return "", unix.ENAMETOOLONG
}

// write goes through /proc, whose file stays with the process that it was opened for.
func (n *notification) write(address uint64, data []byte) error {
	memory, err := openMemory(int(n.tid))
	if err != nil {
		return err
	}
	defer closeAll(memory)
	if err := n.waiting(); err != nil {
		return err
	}
	if count, err := unix.Pwrite(memory, data, int64(address)); err != nil || count != len(data) {
		return unix.EFAULT
	}
	return nil
}

func openMemory(pid int) (int, error) {
	return unix.Open(procPath(pid, "mem"), unix.O_RDWR|unix.O_CLOEXEC, 0)
}

// give copies a descriptor to the caller, and returns its number there.
func (n *notification) give(fd int, flags uint32) (int, error) {
	return ioctl(n.queue, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &struct {
		id                     uint64
		_, source, _, newFlags uint32
	}{id: n.id, source: uint32(fd), newFlags: flags})
}

// handOver makes a file the result of an open. The broker's descriptor is closed before the
// caller goes on, or it could keep a lock, a pipe or a new program busy.
func (n *notification) handOver(fd, flags int) response {
	defer closeAll(fd)
	theirs, err := n.give(fd, uint32(flags&unix.O_CLOEXEC))
	if err != nil {
		return result(err)
	}
	return response{value: int64(theirs)}
}
