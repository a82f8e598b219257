package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/styled"
)

// A loadedSession is a scene with its session's stored events.
type loadedSession struct {
	Scene
	events []belay.Event
}

func open(ctx context.Context, host Host, id string) (*loadedSession, error) {
	scene, err := host.Open(ctx, id)
	if err != nil {
		return nil, err
	}
	events, err := read(ctx, scene.Session, 0)
	return &loadedSession{scene, events}, err
}

func read(ctx context.Context, s *belay.Session, after int64) (events []belay.Event, _ error) {
	for e, err := range s.Events(ctx, after) {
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
		list = slices.DeleteFunc(list, func(s belay.SessionInfo) bool { return s.ID == current })
		return func(c *chat) {
			if len(list) > 0 {
				c.picker = &picker{sessions: list}
			} else if err == nil {
				c.note(styled.Dim, "There is no other session in this workspace.")
			}
		}, err
	})
}

// A picker offers the sessions whose titles or ids have what is in the editor.
type picker struct {
	sessions []belay.SessionInfo
	chosen   int
}

func (p *picker) matches(filter string) []belay.SessionInfo {
	list := slices.DeleteFunc(slices.Clone(p.sessions), func(s belay.SessionInfo) bool {
		return !strings.Contains(strings.ToLower(s.Title+" "+s.ID), strings.ToLower(strings.TrimSpace(filter)))
	})
	p.chosen = max(0, min(p.chosen, len(list)-1))
	return list
}

// pick reports whether the key was for the picker.
func (c *chat) pick(key string) bool {
	p := c.picker
	switch key {
	case "up", "ctrl+p":
		p.chosen--
	case "down", "ctrl+n", "tab":
		p.chosen++
	case "enter":
		list := p.matches(c.editor.text())
		if len(list) == 0 || c.job != nil {
			break
		}
		c.openSession(list[p.chosen].ID)
		fallthrough
	case "esc", "ctrl+c":
		c.picker, c.pressed = nil, ""
		c.editor.set("")
	default:
		return false
	}
	return true
}

func (p *picker) view(filter string, height int) (rows []styled.Line) {
	list := p.matches(filter)
	top := max(0, min(p.chosen-height/2, len(list)-height))
	for i, s := range list[top:min(len(list), top+height)] {
		mark, style := "  ", styled.Plain
		if top+i == p.chosen {
			mark, style = "→ ", styled.Cyan|styled.Bold
		}
		row := styled.Text(style, mark).Add(styled.Dim, fmt.Sprintf("%-8s ", age(s.Updated))).Add(style, cmp.Or(s.Title, "(no prompt)"))
		if s.Claimed {
			row = row.Add(styled.Yellow, " · running")
		} else if s.Status != belay.RunSuccess && s.Status != "" {
			row = row.Add(styled.Yellow, " · "+string(s.Status))
		}
		rows = append(rows, row.Add(styled.Dim, " · "+s.ID))
	}
	return rows
}

func age(t time.Time) string {
	switch d := time.Since(t); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh ago", int(d.Hours()))
	default:
		return fmt.Sprintf("%dd ago", int(d.Hours()/24))
	}
}
