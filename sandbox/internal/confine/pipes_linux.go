//go:build amd64 || arm64

package confine

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// pipeReaders are the calls for which the broker holds a named pipe open, until it has a writer.
type pipeReaders struct {
	mu    sync.Mutex
	calls map[*notification]bool
}

func (r *pipeReaders) add(n *notification) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.calls == nil {
		r.calls = map[*notification]bool{}
	}
	r.calls[n] = true
}

func (r *pipeReaders) remove(n *notification) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, n)
}

// outwaitKilled returns once no pipe is held for a caller that has gone, which takes at most
// [longestPause]. A writer would take that for a reader, and what it wrote would be lost.
func (r *pipeReaders) outwaitKilled() {
	killed := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for n := range r.calls {
			if n.waiting() != nil {
				return true
			}
		}
		return false
	}
	for killed() {
		time.Sleep(time.Millisecond)
	}
}

// awaitPipe opens a named pipe once its other end is open. It polls, since an open that
// blocked would outlive a caller that is killed.
func (w *walk) awaitPipe(p *place, flags int) response {
	file, err := w.pin(p)
	if err != nil {
		return result(err)
	}
	pipe := &place{fd: file, stat: p.stat}
	flags &^= unix.O_CREAT
	fd, err := w.openAt(pipe, flags)
	if err == nil {
		w.pipeReaders.add(w.notification)
	}
	return w.later(func() response {
		defer w.pipeReaders.remove(w.notification)
		alone := func() bool {
			return errors.Is(err, unix.ENXIO) || err == nil && flags&unix.O_ACCMODE == unix.O_RDONLY && !hadWriter(fd)
		}
		for pause := 50 * time.Microsecond; alone(); pause = min(2*pause, longestPause) {
			time.Sleep(pause)
			switch stop := w.interrupted(); {
			case stop == nil && err != nil:
				fd, err = w.openAt(pipe, flags)
			case stop != nil && alone(): // or what a writer has sent would be lost
				if err == nil {
					closeAll(fd)
				}
				err = stop
			}
		}
		if err != nil {
			return result(err)
		}
		return w.handOver(fd, flags)
	})
}

func hadWriter(fd int) bool {
	var spare [2]int
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); ready > 0 || unix.Pipe2(spare[:], unix.O_CLOEXEC) != nil {
		return true
	}
	defer closeAll(spare[:]...)
	copied, err := unix.Tee(fd, spare[1], 1, unix.SPLICE_F_NONBLOCK) // which takes nothing out
	return copied > 0 || err != nil
}
