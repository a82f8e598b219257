//go:build unix && !(linux && (amd64 || arm64))

package confine

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	descriptorFolder = "/dev/fd"
	sandboxExec      = "/usr/bin/sandbox-exec"
)

func helperProcess(tier string, _ bool) (string, *syscall.SysProcAttr, error) {
	if tier != Off && (tier != Seatbelt || runtime.GOOS != "darwin") {
		return "", nil, errors.New("it does not exist on " + runtime.GOOS + "/" + runtime.GOARCH)
	}
	path, err := os.Executable()
	return path, &syscall.SysProcAttr{Setsid: true}, err
}

// A cell is the part of the sandbox that depends on the operating system.
type cell struct {
	spec *Spec
	abi  int
	// limiter goes before each command's arguments.
	limiter []string

	mu sync.Mutex
	// ports are those of the host's loopback that commands may reach.
	ports []int
}

// build has the shell set each command's limits, which the helper could not set on
// itself without being bound by them.
func build(spec *Spec) (*cell, error) {
	script := "ulimit -c 0; "
	limit := func(option string, value int64) {
		script += "ulimit -" + option + " " + strconv.FormatInt(value, 10) + " 2>/dev/null; "
	}
	if n := spec.Limits.CPUTime; n > 0 {
		limit("t", int64(n/time.Second)+1)
	}
	if n := spec.Limits.FileSize; n > 0 {
		limit("f", (n+511)/512)
	}
	if n := spec.Limits.OpenFiles; n > 0 {
		limit("n", n)
	}
	return &cell{spec: spec, limiter: []string{"/bin/sh", "-c", script + `exec "$@"`, "sh"}}, nil
}

// wrapper returns what goes before each command's arguments.
func (c *cell) wrapper() []string {
	if c.spec.Tier == Off {
		return c.limiter
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Concat([]string{sandboxExec}, SeatbeltArgs(c.spec.Rules, c.ports), c.limiter)
}

// prepare tries the profile out.
func (c *cell) prepare() error {
	if c.spec.Tier == Off {
		return nil
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	trial, err := os.StartProcess(sandboxExec, slices.Concat(c.wrapper(), trialArgs(c.spec)), &os.ProcAttr{Dir: "/", Files: []*os.File{null, null, null}})
	if err != nil {
		return err
	}
	state, err := trial.Wait()
	if err == nil && !state.Success() {
		err = errors.New(sandboxExec + ": " + trialFailure(state.ExitCode()))
	}
	return err
}

func (c *cell) spawn(path string, cmd *command) (err error) {
	args := slices.Concat(c.wrapper(), []string{path}, cmd.Args[1:])
	cmd.pid, err = syscall.ForkExec(args[0], args, &syscall.ProcAttr{
		Dir: cmd.Dir, Env: cmd.Env, Sys: &syscall.SysProcAttr{Setsid: true},
		Files: []uintptr{uintptr(cmd.streams[0]), uintptr(cmd.streams[1]), uintptr(cmd.streams[2])},
	})
	return err
}

// sweep kills the process groups of commands that have ended. A process that has left
// its group is lost: only Linux hands orphans to the helper.
func (*cell) sweep(_ map[int]*command, ending []*command, _ bool) bool {
	for _, c := range ending {
		_ = unix.Kill(-c.pid, unix.SIGKILL)
	}
	return false
}

func (*cell) measure(map[int]*command) []*command { return nil }

func (*cell) release() {}

// listen opens a port to later commands. A given one is the host's already, and needs no socket.
func (c *cell) listen(port int) (fd int, err error) {
	fd = noSocket
	if port == 0 {
		if fd, err = listen(0); err != nil {
			return 0, err
		}
		address, err := unix.Getsockname(fd)
		if err != nil {
			closeAll(fd)
			return 0, err
		}
		port = address.(*unix.SockaddrInet4).Port
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ports = append(c.ports, port)
	return fd, nil
}

func (*cell) connect(port int) (int, error) { return connect(port) }

func (c *cell) greeting() *reply { return &reply{abi: c.abi} }
