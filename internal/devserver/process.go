// Package devserver runs throwaway PostgreSQL and Temporal servers, for a local
// cluster and for tests. Neither can be reached from another machine.
package devserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/belay/belay/internal/text/clip"
)

// A Process is a child that does not hear the terminal's Ctrl-C, so that its parent
// can stop things in order. On Linux it ends when that parent dies.
type Process struct {
	PID int
	// Done is closed when it has ended.
	Done <-chan struct{}

	cmd *exec.Cmd
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	setApart(cmd)
	started, done := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // the parent-death signal fires when the thread that forked ends
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the process reports its failure on its own output
			close(done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return &Process{PID: cmd.Process.Pid, Done: done, cmd: cmd}, nil
}

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = time.Minute
)

// Stop sends a signal, and kills the process if it has not ended after a minute.
func (p *Process) Stop(signal os.Signal) {
	if p.cmd.Process.Signal(signal) == nil {
		select {
		case <-p.Done:
		case <-time.After(stopTimeout):
		}
	}
	_ = p.cmd.Process.Kill()
	<-p.Done
}

// serve starts a server, and returns once answers succeeds.
func serve(ctx context.Context, cmd *exec.Cmd, quit os.Signal, answers func(context.Context) error) (*Process, error) {
	var output clip.Last
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	p, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		if err = answers(ctx); err == nil {
			return p, nil
		}
		select {
		case <-time.After(25 * time.Millisecond):
			continue
		case <-p.Done:
		case <-ctx.Done():
		}
		p.Stop(quit)
		return nil, fmt.Errorf("%s did not start: %w: %s", cmd.Path, err, clip.Tail(output.String(), 2000))
	}
}
