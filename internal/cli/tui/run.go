package tui

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/styled"
)

// A prompt has been entered, and the model has yet to read it.
type prompt struct {
	text  string
	state promptState
}

type promptState int

const (
	promptHeld     promptState = iota
	promptStarting             // it is the prompt of the turn that is starting
	promptSteering             // on its way to the log
	promptQueued               // in the log
)

func (c *chat) find(state promptState) *prompt {
	if i := slices.IndexFunc(c.queue, func(p *prompt) bool { return p.state == state }); i >= 0 {
		return c.queue[i]
	}
	return nil
}

// deliver sends the next prompt: to the turn in progress, or else to a new one.
func (c *chat) deliver() tea.Cmd {
	p := c.find(promptHeld)
	switch {
	case p == nil || c.leaving || c.first != nil || c.find(promptSteering) != nil:
		return nil
	case c.job == nil:
		c.begin(p)
		return nil
	case !c.job.steerable:
		return nil
	}
	p.state = promptSteering
	j, session := c.job, c.Session
	return func() tea.Msg {
		err := session.Steer(c.ctx, p.text)
		return action(func(c *chat) tea.Cmd {
			p.state = promptQueued
			if err != nil { // the turn has just ended, so this starts the next
				p.state, j.steerable = promptHeld, false
			}
			return nil
		})
	}
}

func (c *chat) begin(p *prompt) {
	p.state = promptStarting
	r := runner{c.Scene, c.send}
	c.start("Working", func(ctx context.Context) (func(*chat), error) {
		in := belay.Text(p.text)
		if r.Situation != nil {
			in.Situation = r.Situation()
		}
		err := r.follow(ctx, r.Session.Send(ctx, in))
		if errors.Is(err, belay.ErrWaiting) {
			if err = r.denyWaiting(ctx, "the user sent a new message instead"); err == nil {
				err = r.follow(ctx, r.Session.Send(ctx, in))
			}
		}
		return nil, err
	})
}

func (c *chat) resume(string) {
	if !c.resumable {
		c.note(styled.Dim, "No turn is unfinished. To take up an earlier session: /sessions")
		return
	}
	if c.direct { // this agent may lack the call's tool, and resuming would then lose the work
		c.note(styled.Yellow, "This turn is a program's own call. To go on: belay resume "+term.Quote(c.Session.ID()))
		return
	}
	r := runner{c.Scene, c.send}
	c.start("Working", func(ctx context.Context) (func(*chat), error) { return nil, r.resume(ctx) })
}

// delivered takes off the queue the prompt that has become a message.
func (c *chat) delivered(text string) {
	i := slices.IndexFunc(c.queue, func(p *prompt) bool { return p.state == promptStarting })
	if i >= 0 {
		// The model first reads the steering that a stopped turn left. No event announces that.
		for _, earlier := range c.queue[:i] {
			c.prompt(earlier.text)
		}
		c.queue = c.queue[i+1:]
	} else if i := slices.IndexFunc(c.queue, func(p *prompt) bool { return p.text == text }); i >= 0 {
		c.queue = slices.Delete(c.queue, i, i+1)
	}
}

// restoreUnsent returns to the editor what was not sent, after a failure or an interrupt.
func (c *chat) restoreUnsent() {
	var texts []string
	c.queue = slices.DeleteFunc(c.queue, func(p *prompt) bool {
		unsent := p.state == promptHeld || p.state == promptStarting
		if unsent {
			texts = append(texts, p.text)
		}
		return unsent
	})
	if texts != nil {
		c.editor.set(strings.TrimSpace(strings.Join(append(texts, c.editor.text()), "\n")))
	}
}

// observe takes an event of the run in progress.
func (c *chat) observe(e belay.Event) {
	switch {
	case e.Type == belay.EventRunStarted:
		c.job.steerable = !c.job.stopping
	case e.Message != nil && e.Message.Role == belay.RoleUser:
		c.delivered(e.Message.Text)
	case e.Outcome != nil:
		c.job.steerable = false
		if e.Outcome.Status != belay.RunSuccess {
			c.restoreUnsent()
		}
	}
	c.count(e)
	c.show(e)
}

// A runner is the part of a run that is on the job's goroutine.
type runner struct {
	Scene
	send func(tea.Msg)
}

func (r runner) follow(ctx context.Context, events iter.Seq2[belay.Event, error]) error {
	finished := false
	for e, err := range events {
		if err != nil && !finished { // after an outcome, the error only repeats it
			return err
		}
		if err != nil {
			break
		}
		finished = e.Outcome != nil
		r.send(e)
		switch {
		case e.Approval != nil:
			r.awaitDecision(ctx, *e.Approval, e.Seq)
		case e.Type == belay.EventToolStarted:
			r.preview(ctx, *e.Call)
		}
	}
	return nil
}

func (r runner) resume(ctx context.Context) error {
	for ctx.Err() == nil {
		last, err := lastSeq(ctx, r.Session)
		if err != nil {
			return err
		}
		waiting, err := r.Session.Waiting(ctx)
		if err != nil {
			return err
		}
		if len(waiting) == 0 || !r.awaitDecision(ctx, waiting[0], last) {
			break
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return r.follow(ctx, r.Session.Resume(ctx))
}

func lastSeq(ctx context.Context, s *belay.Session) (int64, error) {
	info, err := s.Info(ctx)
	if errors.Is(err, belay.ErrNotFound) {
		return 0, nil
	}
	return info.Events, err
}

// preview gets a call's diff, which its result does not carry. A call does not begin until its
// start has been yielded, so the file is still as it was.
func (r runner) preview(ctx context.Context, call belay.ToolCall) {
	i := slices.IndexFunc(r.Tools, func(t *belay.Tool) bool { return t.Name == call.Name })
	if i < 0 || r.Tools[i].Preview == nil {
		return
	}
	if diff := r.Tools[i].Preview(ctx, call.Args); isDiff(diff) {
		r.send(action(func(c *chat) tea.Cmd { c.call(call).diff = diff; return nil }))
	}
}
