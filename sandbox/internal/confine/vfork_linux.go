//go:build amd64 || arm64

package confine

import (
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A script is the system calls with which a new process becomes a command.
//
// The standard library has no step between fork and exec for limits or Landlock. Applying
// them to a thread of the helper and forking from that would put the thread in the
// command's Landlock domain, from where the command could kill it. No Go code can safely
// run in a forked child, so a few lines of assembly play the script.
type script struct {
	calls []call
	// purposes name the calls, for errors.
	purposes []string
	pinner   runtime.Pinner
}

// A call's layout is known to the assembly.
type call struct {
	trap uintptr
	args [4]uintptr
	// errno is set by the child, which shares the helper's memory until its exec.
	errno uintptr
}

// vfork starts a child that makes the calls in turn, and exits with 127 at the first
// that fails. It returns the child's id, or minus an errno, once the child has made an
// exec or has exited. The last call must do one of the two. Meanwhile the id is in child,
// and other goroutines run.
func vfork(calls *call, child *int32) int

// watchedVfork kills a child that is stopped before its exec, or the helper would wait for it for
// ever. Where Landlock has no scope for signals, any command can stop one.
func watchedVfork(calls *call) int {
	const interval = 100 * time.Millisecond
	var child int32
	var mu sync.Mutex
	var watch *time.Timer
	mu.Lock()
	watch = time.AfterFunc(interval, func() {
		mu.Lock()
		defer mu.Unlock()
		if watch == nil {
			return
		}
		var stop unix.Siginfo
		pid := int(atomic.LoadInt32(&child))
		if pid > 0 && unix.Waitid(unix.P_PID, pid, &stop, unix.WSTOPPED|unix.WNOHANG|unix.WNOWAIT, nil) == nil && stop.Signo != 0 {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		watch.Reset(interval)
	})
	mu.Unlock()
	pid := vfork(calls, &child)
	mu.Lock()
	defer mu.Unlock()
	watch.Stop()
	watch = nil
	return pid
}

func (s *script) add(purpose string, trap uintptr, args ...uintptr) {
	c := call{trap: trap}
	copy(c.args[:], args)
	s.calls, s.purposes = append(s.calls, c), append(s.purposes, purpose)
}

// address returns an argument that stays valid until the script has run.
func address[T any](s *script, p *T) uintptr {
	s.pinner.Pin(p)
	return uintptr(unsafe.Pointer(p))
}

// resetSignals undoes the helper's handlers and mask, and what the host was told to ignore.
func (s *script) resetSignals() {
	const signals, setSize = 64, 8
	zeros := address(s, new([4]uint64)) // the default action, and an empty set
	for signal := syscall.Signal(1); signal <= signals; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			s.add("reset signals", unix.SYS_RT_SIGACTION, uintptr(signal), zeros, 0, setSize)
		}
	}
	s.add("reset signals", unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, zeros, 0, setSize)
}

// run plays the script in a new process. The caller must be locked to its thread.
func (s *script) run() (pid int, err error) {
	defer s.pinner.Unpin()
	// The child must not run one of the helper's signal handlers.
	all, saved := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, unix.Sigset_t{}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &saved); err != nil {
		return 0, failed("block signals", err)
	}
	// The lock keeps out descriptors that have arrived but are not yet close-on-exec.
	syscall.ForkLock.Lock()
	pid = watchedVfork(&s.calls[0])
	syscall.ForkLock.Unlock()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &saved, nil)
	if pid < 0 {
		return 0, failed("fork", syscall.Errno(-pid))
	}
	for i, c := range s.calls {
		if c.errno != 0 && s.purposes[i] == "" {
			return 0, syscall.Errno(c.errno)
		} else if c.errno != 0 {
			return 0, failed(s.purposes[i], syscall.Errno(c.errno))
		}
	}
	return pid, nil
}
