//go:build amd64 || arm64

package confine

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// terminals are the pseudo-terminals that commands have made, by their paths. Each is held
// by a descriptor that opens nothing, so that it is not confused with a later one of the user's.
type terminals struct {
	mu   sync.Mutex
	held map[string]int
}

func terminalPath(number uint32) string { return "/dev/pts/" + strconv.Itoa(int(number)) }

// openTerminal makes a pseudo-terminal.
func (w *walk) openTerminal(multiplexer *place, flags int) response {
	master, err := w.openAt(multiplexer, flags&^unix.O_CREAT)
	if err != nil {
		return result(err)
	}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		err = w.terminals.add(terminalPath(number))
	}
	if err != nil {
		closeAll(master)
		return result(err)
	}
	return w.handOver(master, flags)
}

func (t *terminals) add(path string) error {
	fd, err := openPath(path)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, ok := t.held[path]; ok {
		closeAll(old)
	} else if t.held == nil {
		t.held = map[string]int{}
	}
	t.held[path] = fd
	return nil
}

// ownTerminal reports whether a place is one of the sandbox's terminals, and ties it to that very one.
func (w *walk) ownTerminal(p *place) bool {
	w.terminals.mu.Lock()
	defer w.terminals.mu.Unlock()
	held, ok := w.terminals.held[p.path]
	var stat unix.Stat_t
	if !ok || unix.Fstat(held, &stat) != nil || stat.Nlink == 0 {
		return false
	}
	fd, err := w.hold(unix.FcntlInt(uintptr(held), unix.F_DUPFD_CLOEXEC, 0))
	if err == nil {
		p.fd, p.name = fd, ""
	}
	return err == nil
}

// openControllingTerminal opens what /dev/tty means to the caller.
func (w *walk) openControllingTerminal(flags int) response {
	const ptsMajor = 136
	device := statOf(int(w.tid)).terminal
	p := &place{path: terminalPath(unix.Minor(device))}
	if unix.Major(device) != ptsMajor || !w.ownTerminal(p) {
		return result(unix.ENXIO)
	}
	return w.grant(p, flags&^unix.O_CREAT)
}
