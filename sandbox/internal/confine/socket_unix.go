//go:build unix

package confine

import (
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A socket joins the host and the helper. It is served by the runtime's poller, so
// that waiting on it takes no thread and closing it ends the wait.
type socket struct{ *os.File }

func newSocket(fd int) socket {
	_ = unix.SetNonblock(fd, true) // fails only for a closed descriptor
	return socket{os.NewFile(uintptr(fd), "sandbox")}
}

// socketPair returns our end, and the descriptor of the other.
func socketPair() (socket, int, error) {
	syscall.ForkLock.RLock() // not every system can ask for close-on-exec at once
	defer syscall.ForkLock.RUnlock()
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return socket{}, 0, failed("socketpair", err)
	}
	unix.CloseOnExec(fds[0])
	unix.CloseOnExec(fds[1])
	return newSocket(fds[0]), fds[1], nil
}

// sendFiles passes up to four descriptors, with one byte to describe them.
func (s socket) sendFiles(note byte, fds ...int) error {
	conn, err := s.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Write(func(fd uintptr) bool {
		err = uninterrupted(func() error { return unix.Sendmsg(int(fd), []byte{note}, unix.UnixRights(fds...), nil, 0) })
		return err != unix.EAGAIN //nolint:errorlint // a bare errno
	}); closed != nil {
		return closed
	}
	return err
}

func (s socket) receiveFiles() (note byte, fds []int, err error) {
	conn, err := s.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	var data [1]byte
	var n, used int
	rights := make([]byte, unix.CmsgSpace(4*4))
	if closed := conn.Read(func(fd uintptr) bool {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		err = uninterrupted(func() (err error) {
			n, used, _, _, err = unix.Recvmsg(int(fd), data[:], rights, 0)
			return err
		})
		if err != nil {
			return err != unix.EAGAIN //nolint:errorlint // a bare errno
		}
		if messages, _ := unix.ParseSocketControlMessage(rights[:used]); len(messages) == 1 {
			fds, err = unix.ParseUnixRights(&messages[0])
		}
		for _, fd := range fds {
			unix.CloseOnExec(fd)
		}
		return true
	}); closed != nil {
		return 0, nil, closed
	}
	if err == nil && (n == 0 || len(fds) == 0) {
		err = io.EOF
	}
	return data[0], fds, err
}

// hangUp shows the other end the end of its input, as the death of this process would.
func (s socket) hangUp() {
	if conn, err := s.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	}
}

func uninterrupted(call func() error) error {
	for {
		if err := call(); err != unix.EINTR { //nolint:errorlint // a bare errno
			return err
		}
	}
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
