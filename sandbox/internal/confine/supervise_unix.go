//go:build unix

package confine

import (
	"errors"
	"os"
	"os/signal"
	slash "path"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Commands are measured soon after they start, and then less and less often.
	minPollInterval, maxPollInterval = 10 * time.Millisecond, 160 * time.Millisecond
	// orphanTimeout is how long a process that will not die may delay its command's result.
	orphanTimeout = 2 * time.Second
)

// A command is the helper's record of one request.
type command struct {
	Request
	line    socket
	streams [3]int
	// received are the descriptors among streams that the host sent.
	received []int

	pid int
	// tag marks all its descendants, wherever they are moved to.
	tag   uint64 //nolint:unused,nolintlint // only Linux has tags
	exit  Exit
	ended time.Time
	// seen is a limit that the command has touched. It is reported only if the command then
	// fails.
	seen string
}

// A supervisor owns every process in the sandbox. It runs on one goroutine.
type supervisor struct {
	spec    *Spec
	cell    *cell
	running map[int]*command
	// ending commands have exited, and are reported once their strays are dead.
	ending []*command
}

// supervise runs commands until the host hangs up, and then ends them all.
func supervise(control socket, spec *Spec, cell *cell, null int) {
	s := supervisor{spec: spec, cell: cell, running: map[int]*command{}}
	deaths, terminate := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	signal.Notify(terminate, unix.SIGTERM)
	requests, terminations, hangups := make(chan *command), make(chan *command), make(chan *command)
	go accept(control, cell, null, requests, terminations, hangups)

	poll, interval := time.NewTimer(maxPollInterval), maxPollInterval
	var closing time.Time
	shutDown := func() {
		closing, requests, terminate = time.Now(), nil, nil
		for _, c := range s.running {
			s.kill(c)
		}
	}
	for closing.IsZero() || s.busy() && time.Since(closing) < 2*orphanTimeout {
		select {
		case c, ok := <-requests:
			if !ok {
				shutDown()
				break
			}
			s.start(c)
			interval = minPollInterval
			poll.Reset(interval)
		case <-terminate:
			shutDown()
		case c := <-terminations:
			if s.running[c.pid] == c {
				_ = unix.Kill(-c.pid, unix.SIGTERM)
			}
		case c := <-hangups:
			s.kill(c)
		case <-deaths:
			s.reap()
		case <-poll.C:
			s.reap()
			s.evict()
			for _, c := range cell.measure(s.running) {
				s.kill(c)
			}
			interval = min(2*interval, maxPollInterval)
			if s.busy() {
				poll.Reset(interval)
			}
		}
	}
}

func (s *supervisor) busy() bool { return len(s.running)+len(s.ending) > 0 }

// accept reads commands. Each comes with a socket of its own, which carries its
// request and its result, and whose end is the order to kill it. A byte before
// that asks for SIGTERM.
func accept(control socket, cell *cell, null int, requests, terminations, hangups chan<- *command) {
	defer close(requests)
	for {
		present, fds, err := control.receiveFiles()
		if err != nil {
			return
		}
		if present == listenNote || present == connectNote {
			go serveSocket(newSocket(fds[0]), present, cell)
			continue
		}
		c := &command{line: newSocket(fds[0]), received: fds[1:], streams: [3]int{null, null, null}}
		rest := c.received
		for i := range c.streams {
			if present&(1<<i) != 0 && len(rest) > 0 {
				c.streams[i], rest = rest[0], rest[1:]
			}
		}
		if receive(c.line, &c.Request) != nil || len(c.Args) == 0 {
			closeAll(c.received...)
			c.line.Close()
			continue
		}
		requests <- c
		go func() {
			note := make([]byte, 1)
			for {
				if _, err := c.line.Read(note); err != nil {
					hangups <- c
					return
				}
				terminations <- c
			}
		}()
	}
}

func (s *supervisor) start(c *command) {
	path, err := lookPath(&c.Request)
	if err == nil {
		err = s.cell.spawn(path, c)
	}
	closeAll(c.received...)
	_ = send(c.line, replyTo(err))
	if err != nil {
		c.line.Close()
		return
	}
	s.running[c.pid] = c
}

func (s *supervisor) kill(c *command) {
	if s.running[c.pid] == c {
		c.exit.Killed = true
		_ = unix.Kill(-c.pid, unix.SIGKILL) // it leads a session, so it cannot leave the group
	}
}

// reap waits for processes that have exited, kills their orphans, and reports the commands
// that have no process left.
func (s *supervisor) reap() {
	var err error
	for {
		var status unix.WaitStatus
		var usage unix.Rusage
		var pid int
		pid, err = unix.Wait4(-1, &status, unix.WNOHANG, &usage)
		if pid <= 0 {
			break
		}
		if c := s.running[pid]; c != nil {
			delete(s.running, pid)
			c.record(status, &usage, s.spec.Limits)
			s.ending = append(s.ending, c)
		}
	}
	if len(s.ending) == 0 {
		return
	}
	childless := errors.Is(err, unix.ECHILD)
	strays := s.cell.sweep(s.running, s.ending, childless)
	last := s.ending[len(s.ending)-1]
	last.exit.Orphans = last.exit.Orphans || strays
	for len(s.ending) > 0 && (!strays || time.Since(s.ending[0].ended) > orphanTimeout) {
		s.evict()
		c := s.ending[0]
		s.ending = s.ending[1:]
		_ = send(c.line, &c.exit)
		c.line.Close()
	}
}

func (c *command) record(status unix.WaitStatus, usage *unix.Rusage, limits Limits) {
	c.ended = time.Now()
	c.exit.Code = status.ExitStatus()
	if status.Signaled() {
		c.exit.Code, c.exit.Signal = -int(status.Signal()), unix.SignalName(status.Signal())
	}
	c.exit.Written = int64(usage.Oublock) * 512 //nolint:unconvert // narrower on some processors
	// It may have ended by itself just before the kill arrived.
	c.exit.Killed = c.exit.Killed && c.exit.Code == -int(unix.SIGKILL)
	switch cpu := time.Duration(usage.Utime.Nano() + usage.Stime.Nano()); {
	case c.exit.Code == 0 || c.exit.Limit != "":
	case limits.CPUTime > 0 && cpu >= limits.CPUTime:
		c.exit.Limit = LimitCPUTime
	default:
		c.exit.Limit = c.seen
	}
}

// evict sets aside the files that must not be left behind. They are renamed and not
// removed, in case one was the user's.
func (s *supervisor) evict() {
	for _, path := range s.spec.Evict {
		if _, err := os.Lstat(path); os.IsNotExist(err) {
			continue
		}
		// A command may have taken away the folder's permissions, or put a link in its place.
		folder := slash.Dir(path)
		if info, err := os.Lstat(folder); err == nil && info.IsDir() && info.Mode()&0o700 != 0o700 {
			_ = os.Chmod(folder, info.Mode()|0o700)
		}
		dir, err := unix.Open(folder, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			continue
		}
		name := slash.Base(path)
		_ = unix.Renameat(dir, name, dir, name+".refused-"+time.Now().Format("20060102T150405.000000000"))
		closeAll(dir)
	}
}
