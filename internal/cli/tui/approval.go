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

// A question is a call that waits for the user's approval. Only a line that is begun after
// the question is armed can answer it, so that keys typed ahead never approve a call.
type question struct {
	belay.Approval
	rows          int
	arming, armed bool
}

// armingDelay is how long a question is on the screen before it is armed.
const armingDelay = 500 * time.Millisecond

// arm starts the delay. Call it only once the question has been printed.
func (q *question) arm() tea.Cmd {
	if q == nil || q.arming {
		return nil
	}
	q.arming = true
	return later(armingDelay, func(*chat) { q.armed = true })
}

// parseAnswer reads "y", "a", and "n" with any reason. "a bad idea" approves nothing.
func parseAnswer(line string) (d belay.Decision, ok bool) {
	word, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
	switch strings.ToLower(strings.TrimRight(word, ",:")) {
	case "n", "no":
		return belay.Decision{Reason: strings.TrimSpace(reason)}, true
	case "y", "yes":
		return belay.Decision{Approved: true}, reason == ""
	case "a", "always":
		return belay.Decision{Approved: true, Always: true}, reason == ""
	}
	return d, false
}

// answer reports whether it consumed the line as an answer. One that came too early is dropped.
func (c *chat) answer(line string) (tea.Cmd, bool) {
	d, ok := parseAnswer(line)
	q, session := c.question, c.Session
	switch {
	case q == nil || !ok || c.editor.answers != q && d.Reason != "":
		return nil, false
	case c.editor.answers != q:
		c.hint = styled.Text(styled.Yellow, "That was not typed after the question appeared, so it answers nothing.")
		return nil, true
	}
	c.question, d.CallID, d.Digest = nil, q.CallID, q.Digest
	return func() tea.Msg {
		err := session.Settle(c.ctx, d)
		return action(func(c *chat) tea.Cmd {
			if err != nil && !errors.Is(err, belay.ErrSettled) && c.job != nil {
				c.note(styled.Red, errorText(err))
				c.question = q
			}
			return nil
		})
	}, true
}

// awaitDecision returns when the call is settled, here or by another process, or has
// expired. It reports false if the call was left waiting.
func (r runner) awaitDecision(ctx context.Context, a belay.Approval, after int64) bool {
	if d, decided := r.Approve.Decide(a); decided {
		return r.Session.Settle(ctx, d) == nil
	}
	if ctx.Err() != nil {
		return false
	}
	if !a.Expires.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, a.Expires)
		defer cancel()
	}
	r.send(action(func(c *chat) tea.Cmd { c.question = &question{Approval: a, rows: c.ask(a)}; return nil }))
	defer r.send(action(func(c *chat) tea.Cmd { c.question = nil; return nil }))
	for e, err := range r.Session.Follow(ctx, after) {
		switch {
		case err != nil || e.Type == belay.EventInterruptRequested:
			return errors.Is(ctx.Err(), context.DeadlineExceeded)
		case e.Decision != nil && e.Decision.CallID == a.CallID:
			r.send(action(func(c *chat) tea.Cmd { c.decided(e.Decision); return nil }))
			return true
		}
	}
	return false
}

// denyWaiting denies the calls that still wait, since the user has asked for something else.
func (r runner) denyWaiting(ctx context.Context, reason string) error {
	waiting, err := r.Session.Waiting(ctx)
	for _, a := range waiting {
		d := belay.Decision{CallID: a.CallID, Digest: a.Digest, Reason: reason}
		if e := r.Session.Settle(ctx, d); !errors.Is(e, belay.ErrSettled) {
			err = errors.Join(err, e)
		}
	}
	return err
}
