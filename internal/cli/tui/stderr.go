package tui

import (
	"bufio"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/cli/term"
)

// A stderrRedirect takes the lines of [os.Stderr] and of the default logger, which would
// otherwise land in the middle of what is being drawn. The descriptor stays as it
// is, so a crash is still reported.
type stderrRedirect struct {
	sink    atomic.Pointer[func(string)]
	restore func()
}

// begin must be called before anything saves a reference to os.Stderr or the default logger.
func (d *stderrRedirect) begin() error {
	terminal, logger := os.Stderr, slog.Default()
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	os.Stderr = w
	slog.SetDefault(term.PlainLogger(w))
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		defer r.Close()
		for lines := bufio.NewReader(r); ; {
			line, _, err := lines.ReadLine() // a long one comes in parts
			if err != nil {
				return
			}
			if sink := d.sink.Load(); sink != nil && *sink != nil {
				(*sink)(string(line))
			} else {
				fmt.Fprintln(terminal, term.Safe(string(line)))
			}
		}
	}()
	d.restore = func() {
		os.Stderr = terminal
		slog.SetDefault(logger)
		w.Close()
		select {
		case <-drained:
		case <-time.After(time.Second): // a child process still holds the pipe
		}
	}
	return nil
}

// to sends lines to a function, or if that is nil, to the terminal.
func (d *stderrRedirect) to(sink func(string)) { d.sink.Store(&sink) }
