//go:build unix

package confine

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"
)

// killTimeout is how long the host waits for a helper that was told to end something.
const killTimeout = 10 * time.Second

// ErrGone means that the helper has died, so how its commands ended is unknown.
var ErrGone = errors.New("the sandbox's helper process has ended")

// A Helper is the host's handle on a running sandbox. It is safe for concurrent use.
type Helper struct {
	// ABI is the version of Landlock in force, or zero.
	ABI int

	control socket
	process *os.Process
	gone    chan struct{}
}

// Build has the helper build the sandbox. The Spec's tier and owner are those of Launch.
func (h *Helper) Build(ctx context.Context, spec *Spec) error {
	stop := context.AfterFunc(ctx, func() { _ = h.process.Kill() })
	err := h.greet(spec)
	if !stop() {
		err = ctx.Err()
	}
	return err
}

func (h *Helper) greet(spec *Spec) error {
	var answer reply
	if send(h.control, spec) != nil || receive(h.control, &answer) != nil {
		return ErrGone
	}
	if answer.reason != "" {
		return &answer
	}
	h.ABI = answer.abi
	return nil
}

// Gone reports whether the helper has ended.
func (h *Helper) Gone() bool {
	select {
	case <-h.gone:
		return true
	default:
		return false
	}
}

// Close ends every command, and waits for the helper to clean up. It may be called again.
func (h *Helper) Close() {
	h.control.hangUp()
	select {
	case <-h.gone:
	case <-time.After(killTimeout):
		_ = h.process.Kill()
	}
	h.control.Close()
}

// A Process is a command that has started.
type Process struct{ line socket }

// Start starts a command on the given standard streams, where nil is the null device.
func (h *Helper) Start(ctx context.Context, request *Request, streams [3]*os.File) (*Process, error) {
	line, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	fds, present := []int{theirs}, byte(0)
	for i, f := range streams {
		if f != nil {
			fds, present = append(fds, int(f.Fd())), present|1<<i
		}
	}
	err = h.control.sendFiles(present, fds...)
	runtime.KeepAlive(streams)
	closeAll(theirs)
	if err != nil {
		line.Close()
		return nil, failed("pass the standard streams to the sandbox", err)
	}

	p := &Process{line}
	defer context.AfterFunc(ctx, p.Kill)()
	var answer reply
	if err = send(line, request); err == nil {
		err = receive(line, &answer)
	}
	switch {
	case err == nil && answer.reason == "":
		return p, nil
	case err == nil:
		err = &answer
	case ctx.Err() != nil:
		err = ctx.Err()
	case !errors.Is(err, errTooLarge):
		err = ErrGone
	}
	line.Close()
	return nil, err
}

// Terminate sends SIGTERM to the command's process group.
func (p *Process) Terminate() { _, _ = p.line.Write([]byte{0}) }

// Kill ends the command and all that it started.
func (p *Process) Kill() {
	p.line.hangUp()
	_ = p.line.SetDeadline(time.Now().Add(killTimeout))
}

// Wait returns when the command has ended, and what it left behind has been killed.
func (p *Process) Wait() (Exit, error) {
	defer p.line.Close()
	var exit Exit
	if receive(p.line, &exit) != nil {
		return Exit{}, ErrGone
	}
	return exit, nil
}
