package confine

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// ErrGone means that a command's facts were lost.
var ErrGone = errors.New("the command's result was lost")

// A Helper starts commands. Windows has no confinement here, and needs no helper
// process: a job object ends a command's descendants, even when the host is killed.
type Helper struct {
	ABI int
}

// Launch refuses every tier but Off.
func Launch(tier string, _ bool) (*Helper, error) {
	if tier != Off {
		return nil, errors.New("it does not exist on Windows")
	}
	return &Helper{}, nil
}

// Build does nothing.
func (*Helper) Build(context.Context, *Spec) error { return nil }

// Gone reports false: there is no process to lose.
func (*Helper) Gone() bool { return false }

// Listen is not needed without confinement.
func (*Helper) Listen(int) (*os.File, error) { return nil, errors.ErrUnsupported }

// Connect is not needed without confinement.
func (*Helper) Connect(int) (*os.File, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Helper) Close() {}

// A Process is a command that has started.
type Process struct {
	cmd *exec.Cmd

	mu     sync.Mutex
	job    windows.Handle // zero once closed
	killed bool
}

// Start starts a command on the given standard streams, where nil is the null device.
func (*Helper) Start(_ context.Context, request *Request, streams [3]*os.File) (*Process, error) {
	cmd := exec.Command(request.Args[0], request.Args[1:]...)
	cmd.Dir, cmd.Env = request.Dir, request.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	if streams[0] != nil {
		cmd.Stdin = streams[0]
	}
	if streams[1] != nil {
		cmd.Stdout = streams[1]
	}
	if streams[2] != nil {
		cmd.Stderr = streams[2]
	}
	job, err := newJob()
	if err != nil {
		return nil, failed("create a job object", err)
	}
	if err := cmd.Start(); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	var assigned error
	err = cmd.Process.WithHandle(func(process uintptr) { assigned = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	if err = errors.Join(err, assigned); err != nil && !errors.Is(err, windows.ERROR_ACCESS_DENIED) { // denied once it has exited
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = windows.CloseHandle(job)
		return nil, failed("put the command in a job object", err)
	}
	return &Process{cmd: cmd, job: job}, nil
}

func newJob() (windows.Handle, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return 0, err
	}
	info := new(windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION)
	info.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	var pin runtime.Pinner // the call takes the address as a number
	pin.Pin(info)
	defer pin.Unpin()
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)))
	if err != nil {
		_ = windows.CloseHandle(job)
	}
	return job, err
}

// Terminate is Kill, since there are no signals.
func (p *Process) Terminate() { p.Kill() }

// Kill ends the command and all that it started.
func (p *Process) Kill() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.job != 0 {
		p.killed = p.cmd.Process.Kill() == nil || p.killed
	}
}

// Wait returns when the command has ended, and kills what it left behind.
func (p *Process) Wait() (Exit, error) {
	_ = p.cmd.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = windows.CloseHandle(p.job)
	p.job = 0
	if p.cmd.ProcessState == nil {
		return Exit{}, ErrGone
	}
	return Exit{Code: p.cmd.ProcessState.ExitCode(), Killed: p.killed}, nil
}
