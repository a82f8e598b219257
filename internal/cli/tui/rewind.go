package tui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/checkpoint"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/styled"
)

func (c *chat) undo(argument string) {
	if o, ok := c.moveOptions("undo", argument); ok {
		c.move("undo", "", func(ctx context.Context, s Scene) (checkpoint.Report, error) {
			return s.Archive.Undo(ctx, s.Session, o)
		})
	}
}

func (c *chat) redo(argument string) {
	if o, ok := c.moveOptions("redo", argument); ok {
		c.move("redo", "", func(ctx context.Context, s Scene) (checkpoint.Report, error) {
			return s.Archive.Redo(ctx, s.Session, o)
		})
	}
}

// rewind offers the session's prompts and calls, the latest first. A prompt that is chosen goes back into the editor.
func (c *chat) rewind(argument string) {
	o, ok := c.moveOptions("rewind", argument)
	if !ok {
		return
	}
	session := c.Session
	c.start("Reading the session", func(ctx context.Context) (func(*chat), error) {
		events, err := read(session.History(ctx))
		var choices []choice
		for _, p := range slices.Backward(term.Points(events)) {
			var prompt string
			if p.Prompt != nil {
				prompt = p.Prompt.Text
			}
			choices = append(choices, choice{time: p.Time, title: p.Describe(), take: func(c *chat) {
				c.move("rewind", prompt, func(ctx context.Context, s Scene) (checkpoint.Report, error) {
					return s.Archive.Rewind(ctx, s.Session, p.Seq, o)
				})
			}})
		}
		return func(c *chat) {
			if len(choices) > 0 {
				c.picker = &picker{verb: "rewinds", choices: choices}
			} else if err == nil {
				c.note(styled.Dim, "There is no turn to rewind.")
			}
		}, err
	})
}

func (c *chat) moveOptions(verb, argument string) (o checkpoint.Options, ok bool) {
	flags := strings.Fields(argument)
	switch {
	case slices.ContainsFunc(flags, func(flag string) bool { return flag != "--skip" && flag != "--force" }):
		c.note(styled.Yellow, fmt.Sprintf("/%s takes only --skip, which leaves the files that are in the way, and --force, which takes back those in doubt.", verb))
	case !c.stored:
		c.note(styled.Dim, fmt.Sprintf("There is no turn to %s.", verb))
	default:
		return checkpoint.Options{Skip: slices.Contains(flags, "--skip"), Force: slices.Contains(flags, "--force")}, true
	}
	return o, false
}

// move shows the conversation anew if that has gone back, with prompt in the editor.
func (c *chat) move(verb, prompt string, f func(context.Context, Scene) (checkpoint.Report, error)) {
	r := runner{c.Scene, c.send}
	c.start("Putting files back", func(ctx context.Context) (func(*chat), error) {
		last, err := lastSeq(ctx, r.Session)
		if err == nil && verb != "rewind" {
			err = r.denyWaiting(ctx, fmt.Sprintf("the user asked to %s instead", verb))
		}
		if err != nil {
			return nil, err
		}
		report, err := f(ctx, r.Scene)
		ctx = context.WithoutCancel(ctx)
		added, readErr := read(r.Session.Events(ctx, last))
		var rewound *loadedSession
		if slices.ContainsFunc(added, isRewind) {
			rewound, readErr = load(ctx, r.Scene)
		}
		return func(c *chat) {
			if rewound != nil {
				c.enter(rewound)
			} else {
				for _, e := range added {
					c.count(e)
				}
			}
			if err == nil {
				c.note(styled.Dim, report.String())
			}
			if err == nil && prompt != "" {
				c.editor.set(prompt + c.editor.text())
			}
		}, errors.Join(term.WithRemedy(err, "/"+verb, ""), readErr)
	})
}
