package tui

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/styled"
)

// A loadedSession is a scene with its session's stored events.
type loadedSession struct {
	Scene
	events []belay.Event
	// used is also of what rewinds have taken back, which was paid for.
	used belay.Usage
}

func open(ctx context.Context, host Host, id string) (*loadedSession, error) {
	scene, err := host.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	return load(ctx, scene)
}

func load(ctx context.Context, scene Scene) (*loadedSession, error) {
	events, err := read(scene.Session.History(ctx))
	o := &loadedSession{Scene: scene, events: events}
	if err == nil && slices.ContainsFunc(events, isRewind) {
		events, err = read(scene.Session.Events(ctx, 0))
	}
	for _, e := range events {
		if e.Usage != nil {
			o.used.Add(*e.Usage)
		}
	}
	return o, err
}

func isRewind(e belay.Event) bool { return e.Type == belay.EventRewound }

// read finds no events in a session that has yet to be made.
func read(all iter.Seq2[belay.Event, error]) (events []belay.Event, _ error) {
	for e, err := range all {
		if errors.Is(err, belay.ErrNotFound) {
			break
		} else if err != nil {
			return events, err
		}
		events = append(events, e)
	}
	return events, nil
}

// openSession switches to a session, or to a new one if id is empty.
func (c *chat) openSession(id string) {
	if c.keeper.Busy() {
		c.note(styled.Dim, "This session's jobs are stopped.")
	}
	c.start("Opening", func(ctx context.Context) (func(*chat), error) {
		_ = c.keeper.Close() // a later sandbox removes what this cannot
		o, err := open(ctx, c.host, id)
		if o == nil {
			return nil, err
		}
		return func(c *chat) { c.enter(o) }, err
	})
}

// replayedEvents is about how many of a session's last events are shown again.
const replayedEvents = 80

func (c *chat) enter(o *loadedSession) {
	c.Scene, c.tally, c.calls, c.sandbox = o.Scene, tally{}, nil, ""
	c.queue = slices.DeleteFunc(c.queue, func(p *prompt) bool { return p.state == promptQueued }) // they stay with their session
	facts := strings.Join([]string{"", c.Model.Name, abbreviateHome(c.Workspace), "session " + c.Session.ID()}, " · ")
	c.print(blockPart, styled.Text(styled.Bold, "belay").Add(styled.Dim, facts).Wrap(c.width, styled.Margin{Rest: styled.Spaces(indent)})...)
	if c.Recalled != "" {
		c.note(styled.Dim, "With the flags of its last turn: "+c.Recalled)
	}

	from := max(0, len(o.events)-replayedEvents)
	for from > 0 && o.events[from].Message == nil {
		from--
	}
	if from > 0 {
		c.note(styled.Dim, "For what came before: belay sessions show "+term.Quote(c.Session.ID()))
	}
	for i, e := range o.events {
		c.count(e)
		// Advice on how to resume applies only to the last outcome.
		stale := e.Outcome != nil && e.Outcome.Status != belay.RunSuccess && i < len(o.events)-1
		if i >= from && !stale || e.Type == belay.EventRunStarted {
			c.show(e)
		}
	}
	c.used = o.used
	c.endRun()
	if c.resumable && o.events[len(o.events)-1].Outcome == nil {
		c.note(styled.Yellow, "This turn is unfinished. /resume goes on with it.")
	}
}

func abbreviateHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+string(filepath.Separator), home+string(filepath.Separator)) {
		return "~" + path[len(home):]
	}
	return path
}

func (c *chat) sessions(id string) {
	current := c.Session.ID()
	c.start("Looking for sessions", func(ctx context.Context) (func(*chat), error) {
		if id != "" {
			if err := c.host.Find(ctx, id); err != nil {
				return nil, err
			}
			return func(c *chat) { c.openSession(id) }, nil
		}
		list, err := c.host.Sessions(ctx)
		var choices []choice
		for _, s := range list {
			if s.ID != current {
				choices = append(choices, sessionChoice(s))
			}
		}
		return func(c *chat) {
			if len(choices) > 0 {
				c.picker = &picker{verb: "opens", choices: choices}
			} else if err == nil {
				c.note(styled.Dim, "There is no other session in this workspace.")
			}
		}, err
	})
}

func sessionChoice(s belay.SessionInfo) choice {
	c := choice{time: s.Updated, title: cmp.Or(s.Title, "(no prompt)"), id: s.ID, take: func(c *chat) { c.openSession(s.ID) }}
	if s.Claimed {
		c.warning = "running"
	} else if s.Status != belay.RunSuccess {
		c.warning = string(s.Status)
	}
	return c
}
