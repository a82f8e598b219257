// Package tui is a conversation with an agent in a terminal.
//
// What is finished goes to the terminal's own scrollback, and only the few rows
// below it are redrawn. All state belongs to the one goroutine that runs
// [chat.Update]. Slow work is a job, which reports back in messages.
package tui

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/claude"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/skill"
)

// A Host builds agents for a chat, which calls one method at a time. A method that
// fails leaves the current scene in place.
type Host interface {
	// Open moves to a session, or to a new one if id is empty.
	Open(ctx context.Context, id string) (Scene, error)
	// Find fails unless a session exists.
	Find(ctx context.Context, id string) error
	UseModel(ctx context.Context, name string) (Scene, error)
	// Sessions lists those of the workspace, the most recently used first.
	Sessions(ctx context.Context) ([]belay.SessionInfo, error)
	Close() error
}

// A Scene is the session, model and workspace that a chat works with.
type Scene struct {
	// Session is already bound to the caller.
	Session   *belay.Session
	Model     belay.ModelInfo
	Workspace string
	// Recalled are the flags that came with the session, as they would be typed.
	Recalled string
	Approve  config.Approve
	Skills   []skill.Skill
	// Commands are prompts that can be sent by name.
	Commands []claude.Command
	// Situation, if set, gives each prompt its [belay.Input.Situation].
	Situation func() string
	// Tools are asked for the diffs of their calls.
	Tools   []*belay.Tool
	Archive *checkpoint.Archive
	// Diff can be called at any time.
	Diff func(context.Context) (patch string, err error)
	// History is the file that keeps what was typed.
	History string
}

// stopTime is how long a cancelled job may take to store its outcome after the screen has closed.
const stopTime = 10 * time.Second

// Run holds a chat on standard input and output until the person leaves, which is
// no error, or ctx ends, or the terminal closes. It closes host.
func Run(ctx context.Context, host Host, session string) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP)
	defer stop()
	stderr := new(stderrRedirect)
	if term.New(os.Stderr).IsTerminal() {
		if err := stderr.begin(); err != nil {
			return err
		}
		defer stderr.restore()
	}
	first, err := open(ctx, host, session)
	if err != nil {
		return errors.Join(err, host.Close())
	}

	c := newChat(ctx, host, first)
	defer c.keeper.Close()
	program := tea.NewProgram(c, tea.WithoutSignalHandler())
	c.send = program.Send
	stderr.to(func(line string) { program.Send(logged(line)) })
	defer context.AfterFunc(ctx, program.Quit)()
	_, err = program.Run()
	stderr.to(nil)

	if c.job != nil {
		c.job.cancel()
		if c.abandoned {
			return context.Canceled
		}
		select {
		case <-c.job.ended:
		case <-time.After(stopTime):
			return context.Canceled
		}
	}
	if c.stored {
		term.New(os.Stdout).Line(term.Dim, "\nTo come back: belay --session %s", term.Quote(c.Session.ID()))
	}
	return errors.Join(ctx.Err(), err, host.Close())
}
