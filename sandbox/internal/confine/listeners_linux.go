//go:build amd64 || arm64

package confine

import (
	"maps"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A listenerSet knows which of the sandbox's sockets still listen, without keeping them
// open. It watches them with epoll, which forgets a socket when its last descriptor closes,
// and reports a hang-up for one that has been shut down.
type listenerSet struct {
	epoll int
	// bindings are by the sockets' names in /proc.
	bindings map[string]binding
}

func newListenerSet() (*listenerSet, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	return &listenerSet{epoll: epoll, bindings: map[string]binding{}}, err
}

// add makes a bound socket listen.
func (l *listenerSet) add(s *heldSocket, backlog int) error {
	if _, taken := l.find(s.overlaps); taken {
		return unix.EADDRINUSE
	}
	if err := unix.Listen(s.fd, backlog); err != nil {
		return err
	}
	inode := inodeOf(s.fd)
	// The event's data, which a hang-up brings back, is the inode. A socket's has 32 bits.
	if err := unix.EpollCtl(l.epoll, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{Fd: int32(inode)}); err != nil {
		return err
	}
	l.bindings[socketName(inode)] = s.binding
	return nil
}

// find returns a binding that matches, and that is listened on at this moment.
func (l *listenerSet) find(matches func(binding) bool) (binding, bool) {
	open := map[string]bool{}
	for field := range strings.FieldsSeq(readProc("/proc/self/fdinfo/" + strconv.Itoa(l.epoll))) {
		if hex, ok := strings.CutPrefix(field, "ino:"); ok && hex != "" {
			inode, _ := strconv.ParseUint(hex, 16, 64)
			open[socketName(inode)] = true
		}
	}
	maps.DeleteFunc(l.bindings, func(name string, _ binding) bool { return !open[name] })

	hangups := make([]unix.EpollEvent, len(open)+1)
	count, err := unix.EpollWait(l.epoll, hangups, 0)
	if err != nil {
		return binding{}, false
	}
	for _, event := range hangups[:count] {
		delete(open, socketName(uint64(uint32(event.Fd))))
	}
	for name, b := range l.bindings {
		if open[name] && matches(b) {
			return b, true
		}
	}
	return binding{}, false
}
