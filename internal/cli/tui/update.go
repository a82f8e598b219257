package tui

import (
	"context"
	"os"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/scope"
)

type chat struct {
	Scene
	ctx  context.Context
	host Host
	send func(tea.Msg)
	// keeper holds the session's background jobs between turns.
	keeper scope.Keeper

	transcript
	editor   editor
	history  *history
	job      *job
	queue    []*prompt
	question *question
	picker   *picker
	// hint replaces the footer until the next key.
	hint styled.Line

	height int
	method ansi.Method
	frame  frame
	// first is shown once the terminal's size is known.
	first *loadedSession
	// printing is set while rows are on their way to the scrollback.
	printing bool
	printed  time.Time
	ticking  bool
	// pressed is the last key, for those that must be pressed twice.
	pressed string
	// after is what to do once all is printed and the live rows are gone.
	after tea.Cmd
	// leaving quits once the job has ended, or at once if abandoned is set too.
	leaving, abandoned bool
	// blank hides the live rows while the chat is suspended or quitting.
	blank bool
}

// The chat's own messages.
type (
	// An action changes the chat on behalf of another goroutine.
	action func(*chat) tea.Cmd
	// logged is a line of standard error.
	logged string
)

func newChat(ctx context.Context, host Host, first *loadedSession) *chat {
	c := &chat{Scene: first.Scene, ctx: ctx, host: host, keeper: scope.NewKeeper(), first: first, history: loadHistory(first.History)}
	c.colour = os.Getenv("NO_COLOR") == ""
	c.resize(80)
	return c
}

func (c *chat) Init() tea.Cmd { return nil }

func (c *chat) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		c.followReflow(msg.Width)
		c.height = msg.Height
		c.resize(msg.Width)
		if c.first != nil {
			c.enter(c.first)
			c.first = nil
		}
	case tea.ModeReportMsg:
		if msg.Mode == ansi.ModeUnicodeCore && !msg.Value.IsNotRecognized() && !msg.Value.IsPermanentlyReset() {
			c.method = ansi.GraphemeWidth // as the renderer then does
		}
	case tea.KeyPressMsg:
		cmd = c.press(msg)
	case tea.PasteMsg:
		c.paste(msg.Content)
	case tea.ResumeMsg:
		c.blank = false
	case belay.Event:
		c.observe(msg)
	case logged:
		c.note(styled.Yellow, string(msg))
	case action:
		cmd = msg(c)
	}
	return c, tea.Batch(cmd, c.deliver(), c.flush(), c.tick())
}

// flush prints the finished rows, one batch at a time, since commands run in any
// order. Once all are printed, it quits, suspends or arms the question, as is due.
func (c *chat) flush() tea.Cmd {
	switch {
	case c.printing || c.blank || c.first != nil:
		return nil
	case len(c.finished) > 0:
		var text strings.Builder
		for i, row := range c.finished {
			if i > 0 {
				text.WriteByte('\n')
			}
			text.WriteString(row.Render(c.colour))
		}
		if text.Len() == 0 {
			text.WriteByte(' ') // Println skips an empty string
		}
		c.finished, c.printing, c.printed = nil, true, time.Now()
		return tea.Sequence(tea.Println(text.String()), func() tea.Msg {
			return action(func(c *chat) tea.Cmd { c.printing, c.printed = false, time.Now(); return nil })
		})
	case c.leaving && (c.job == nil || c.abandoned):
		c.blank = true
		return tea.Quit
	case c.after != nil:
		cmd := c.after
		c.after, c.blank = nil, true
		return cmd
	}
	return c.question.arm()
}

const frameTime = 100 * time.Millisecond

// tick keeps the spinners turning, and lets an idle chat sleep.
func (c *chat) tick() tea.Cmd {
	if c.job == nil || c.question != nil || c.ticking {
		return nil
	}
	c.ticking = true
	return later(frameTime, func(c *chat) { c.ticking = false })
}

func later(d time.Duration, f func(*chat)) tea.Cmd {
	return tea.Tick(d, func(time.Time) tea.Msg {
		return action(func(c *chat) tea.Cmd { f(c); return nil })
	})
}
