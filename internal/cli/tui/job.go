package tui

import (
	"context"
	"errors"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/tui/styled"
)

// A job is the one slow thing that is going on: a run, or a command.
type job struct {
	label    string
	started  time.Time
	cancel   context.CancelFunc
	ended    chan struct{}
	stopping bool
	// steerable is set while a turn is in progress that can take a message.
	steerable bool
}

// start runs work on a goroutine of its own, where it must not touch the chat.
// What it returns is applied afterwards, also with an error.
func (c *chat) start(label string, work func(context.Context) (func(*chat), error)) {
	ctx, cancel := context.WithCancel(c.keeper.With(c.ctx))
	j := &job{label: label, started: time.Now(), cancel: cancel, ended: make(chan struct{})}
	c.job = j
	go func() {
		then, err := work(ctx)
		stopped := ctx.Err() != nil
		cancel()
		close(j.ended)
		c.send(action(func(c *chat) tea.Cmd {
			c.job, c.question = nil, nil
			c.endRun()
			if then != nil {
				then(c)
			}
			if err != nil && stopped {
				c.note(styled.Yellow, "Interrupted.")
			} else if err != nil {
				c.note(styled.Red, errorText(err))
			}
			if err != nil || stopped {
				c.restoreUnsent()
			}
			return nil
		}))
	}()
}

func (c *chat) interrupt() {
	c.job.stopping, c.job.steerable = true, false
	c.job.cancel()
}

func errorText(err error) string {
	failure, typed := errors.AsType[*belay.Error](err)
	switch {
	case errors.Is(err, belay.ErrBusy):
		return "Another process is running this session. Wait for it, or start a new one with /new."
	case errors.Is(err, belay.ErrWaiting):
		return "A call is waiting for approval. /resume asks about it."
	case typed:
		return failure.Reason
	}
	return strings.TrimPrefix(err.Error(), "belay: ")
}
