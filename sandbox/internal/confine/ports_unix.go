//go:build unix

package confine

import (
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// These mark a line to the helper that asks for a socket, in place of a command's streams.
const (
	listenNote byte = 1 << (3 + iota)
	connectNote
)

// Listen opens a port of the sandbox's loopback, or any for zero, for the host to serve.
// In the Seatbelt tier, whose loopback is the host's, it returns nil for a given port, and
// lets commands reach that.
func (h *Helper) Listen(port int) (*os.File, error) { return h.requestSocket(listenNote, port) }

// Connect connects to a command's server.
func (h *Helper) Connect(port int) (*os.File, error) { return h.requestSocket(connectNote, port) }

func (h *Helper) requestSocket(note byte, port int) (*os.File, error) {
	line, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer line.Close()
	err = h.control.sendFiles(note, theirs)
	closeAll(theirs)
	var answer reply
	if err != nil || send(line, &portRequest{port}) != nil || receive(line, &answer) != nil {
		return nil, ErrGone
	}
	if answer.reason != "" {
		return nil, &answer
	}
	if answer.noSocket {
		return nil, nil
	}
	_, fds, err := line.receiveFiles()
	if err != nil {
		return nil, ErrGone
	}
	return os.NewFile(uintptr(fds[0]), "socket"), nil
}

// noSocket stands for a descriptor where none is needed.
const noSocket = -1

// serveSocket is the helper's side of [Helper.requestSocket].
func serveSocket(line socket, note byte, cell *cell) {
	defer line.Close()
	var request portRequest
	if receive(line, &request) != nil {
		return
	}
	open, verb := cell.listen, "listen on"
	if note == connectNote {
		open, verb = cell.connect, "connect to"
	}
	fd, err := open(request.port)
	answer := replyTo(failed(verb+" port "+strconv.Itoa(request.port), err))
	answer.noSocket = err != nil || fd == noSocket
	_ = send(line, answer)
	if !answer.noSocket {
		_ = line.sendFiles(0, fd)
		closeAll(fd)
	}
}

func listen(port int) (int, error) {
	return withSocket(unix.AF_INET, func(fd int) error {
		if err := unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err != nil {
			return err
		}
		return unix.Listen(fd, unix.SOMAXCONN)
	})
}

// connect tries both of the addresses that a server may take "localhost" for.
func connect(port int) (int, error) {
	fd, err := withSocket(unix.AF_INET, func(fd int) error {
		return unix.Connect(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
	})
	if err == nil {
		return fd, nil
	}
	return withSocket(unix.AF_INET6, func(fd int) error { return unix.Connect(fd, &unix.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}) })
}

// withSocket returns a TCP socket that setUp has succeeded on.
func withSocket(family int, setUp func(fd int) error) (int, error) {
	syscall.ForkLock.RLock() // so that no command inherits it
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return 0, err
	}
	if err := setUp(fd); err != nil {
		closeAll(fd)
		return 0, err
	}
	return fd, nil
}
