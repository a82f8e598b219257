//go:build amd64 || arm64

package confine

import (
	"os"
	"strconv"
	"sync"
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
	args  [6]uint64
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

// serveNotifications answers each call in a goroutine, since some block. It closes the
// queue, which must not block, once no process is left that could call.
func serveNotifications(queue int, answer func(*notification) response) {
	file := os.NewFile(uintptr(queue), "seccomp")
	defer file.Close()
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	_ = conn.Read(func(uintptr) (done bool) {
		for {
			// Receiving ignores O_NONBLOCK.
			state := []unix.PollFd{{Fd: int32(queue), Events: unix.POLLIN}}
			_ = uninterrupted(func() error { _, err := unix.Poll(state, 0); return err })
			if state[0].Revents == unix.POLLERR {
				continue // a signal interrupted the kernel's wait for the queue's lock
			}
			if state[0].Revents&unix.POLLIN == 0 {
				return state[0].Revents != 0
			}
			n := &notification{queue: queue}
			if _, err := ioctl(queue, unix.SECCOMP_IOCTL_NOTIF_RECV, n); err == nil { // or else it was interrupted
				calls.Go(func() { n.respond(answer(n)) })
			}
		}
	})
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

func (n *notification) read(address uint64, data []byte) error {
	return n.transfer(unix.Pread, address, data)
}

func (n *notification) write(address uint64, data []byte) error {
	return n.transfer(unix.Pwrite, address, data)
}

// transfer goes through /proc, whose file stays with the process that it was opened for.
func (n *notification) transfer(move func(int, []byte, int64) (int, error), address uint64, data []byte) error {
	memory, err := openMemory(int(n.tid))
	if err != nil {
		return err
	}
	defer closeAll(memory)
	if err := n.waiting(); err != nil {
		return err
	}
	if moved, err := move(memory, data, int64(address)); err != nil || moved != len(data) {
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
