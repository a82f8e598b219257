package tui

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/claude"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/suggest"
)

type command struct {
	name, argument, about string
	run                   func(c *chat, argument string)
	// anytime commands need not wait for a job.
	anytime bool
}

func ownCommands() []command {
	return []command{
		{"/model", "[PROVIDER/NAME]", "go on with another model", (*chat).model, false},
		{"/allow", "HOST|PATH [--write]", "open a host or a path for this session", (*chat).allow, false},
		{"/diff", "", "show what this session has changed", (*chat).diff, true},
		{"/undo", "[--skip]", "take back the last turn that changed files", (*chat).undo, false},
		{"/rewind", "[--skip]", "go back to before a call, or edit an earlier prompt", (*chat).rewind, false},
		{"/redo", "[--skip]", "take back the last undo or rewind", (*chat).redo, false},
		{"/compact", "", "summarise the history, to make room", (*chat).compact, false},
		{"/resume", "", "go on with a turn that was stopped or has failed", (*chat).resume, false},
		{"/sessions", "[ID]", "take up an earlier session", (*chat).sessions, false},
		{"/new", "", "start a new session", (*chat).openSession, false},
		{"/skills", "", "list the skills", (*chat).skills, true},
		{"/help", "", "list the commands and keys", (*chat).help, true},
		{"/quit", "", "leave", (*chat).leave, true},
	}
}

func (c command) usage() string { return strings.TrimSpace(c.name + " " + c.argument) }

// HasCommand reports whether the chat has a command of its own with a name, given without the slash.
func HasCommand(name string) bool {
	return name == "exit" || slices.ContainsFunc(ownCommands(), func(c command) bool { return c.name == "/"+name })
}

func (c *chat) commands() []command {
	all := ownCommands()
	for _, each := range c.Commands {
		send := func(c *chat, argument string) { c.queue = append(c.queue, &prompt{text: each.Prompt(argument)}) }
		all = append(all, command{"/" + each.Name, cmp.Or(each.Hint, "[TEXT]"), each.Description, send, true})
	}
	return all
}

// cutWord splits a line at its first space or line break.
func cutWord(line string) (word, rest string) {
	if i := strings.IndexFunc(line, unicode.IsSpace); i >= 0 {
		return line[:i], strings.TrimSpace(line[i:])
	}
	return line, ""
}

// isCommand tells a command from a prompt that starts with a path or a comment.
func isCommand(line string) bool {
	word, _ := cutWord(line)
	name, ok := strings.CutPrefix(word, "/")
	return ok && (name == "" || claude.IsCommandName(name))
}

// matching returns the commands whose names begin with word, the one that is named so first.
func (c *chat) matching(word string) (found []command) {
	word = strings.ToLower(word)
	if word == "/exit" {
		word = "/quit"
	}
	for _, each := range c.commands() {
		if each.name == word {
			found = slices.Insert(found, 0, each)
		} else if strings.HasPrefix(each.name, word) {
			found = append(found, each)
		}
	}
	return found
}

// menu returns the commands that what is typed could become.
func (c *chat) menu() []command {
	if e := &c.editor; c.picker == nil && !e.empty() && e.cells[0].text == "/" {
		if word, _ := cutWord(e.text()); isCommand(word) {
			return c.matching(word)
		}
	}
	return nil
}

// command runs the command in line, and reports whether it could. If not, the hint says why.
func (c *chat) command(line string) bool {
	word, argument := cutWord(line)
	var problem string
	switch found := c.matching(word); {
	case len(found) == 0:
		var names []string
		for _, each := range c.commands() {
			names = append(names, each.name)
		}
		problem = "No such command: see /help, or start with a space to send it as text."
		if near := suggest.Nearest(word, names); near != "" {
			problem = "No such command. Did you mean " + near + "?"
		}
	case len(found) > 1 && !strings.EqualFold(found[0].name, word):
		return false // the menu shows them
	case argument != "" && found[0].argument == "":
		problem = found[0].name + " takes nothing after it."
	case c.job != nil && !found[0].anytime:
		problem = found[0].name + " has to wait until this ends. Esc interrupts it."
	default:
		c.prompt(found[0].name + " " + argument)
		found[0].run(c, argument)
		return true
	}
	c.hint = styled.Text(styled.Yellow, problem)
	return false
}

func (c *chat) help(string) {
	var entries [][2]string
	for _, each := range c.commands() {
		entries = append(entries, [2]string{each.usage(), each.about})
	}
	c.table(slices.Concat(entries, [][2]string{{}}, keyHelp))
}

func (c *chat) model(name string) {
	if name == "" {
		c.note(styled.Dim, "The model is "+c.Model.Name+". To change it: /model PROVIDER/NAME")
		return
	}
	c.start("Changing the model", func(ctx context.Context) (func(*chat), error) {
		scene, err := c.host.UseModel(ctx, name)
		if err != nil {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "--model: "))
		}
		return func(c *chat) {
			c.Scene = scene
			c.note(styled.Dim, "The model is now "+c.Model.Name+".")
		}, nil
	})
}

// startLogged starts a job that appends to the log outside a run, and reports on its events.
func (c *chat) startLogged(label string, work func(context.Context) error, report func(added []belay.Event) string) {
	session := c.Session
	c.start(label, func(ctx context.Context) (func(*chat), error) {
		last, err := lastSeq(ctx, session)
		if err != nil {
			return nil, err
		}
		err = work(ctx)
		added, _ := read(session.Events(context.WithoutCancel(ctx), last)) // even a failure can have used tokens
		return func(c *chat) {
			for _, e := range added {
				c.count(e)
			}
			if err == nil {
				c.note(styled.Dim, report(added))
			}
		}, err
	})
}

func (c *chat) compact(string) {
	const nothing = "There is nothing to summarise."
	if !c.stored {
		c.note(styled.Dim, nothing)
		return
	}
	c.startLogged("Summarising", c.Session.Compact, func(added []belay.Event) string {
		if slices.ContainsFunc(added, func(e belay.Event) bool { return e.Type == belay.EventCompacted }) {
			return summarised
		}
		return nothing
	})
}

func (c *chat) skills(string) {
	var entries [][2]string
	for _, s := range c.Skills {
		entries = append(entries, [2]string{s.Name, clip.Line(s.Description, 200)})
	}
	c.table(entries)
	if entries == nil {
		c.note(styled.Dim, "There are no skills. To add one: belay skills install")
	}
}

const patchRows = 2000

// withoutBinary puts a line in place of each binary file's bytes, which are for git alone.
func withoutBinary(patch string) string {
	const start, next = "\nGIT binary patch\n", "\ndiff --git "
	parts := strings.Split(patch, start)
	for i := 1; i < len(parts); i++ {
		if end := strings.Index(parts[i], next); end >= 0 {
			parts[i] = parts[i][end:]
		} else {
			parts[i] = "\n"
		}
	}
	return strings.Join(parts, "\n(a binary file)")
}

func (c *chat) diff(string) {
	scene := c.Scene
	compare := func(ctx context.Context) (func(*chat), error) {
		patch, err := scene.Diff(ctx)
		return func(c *chat) {
			rows := c.quote(withoutBinary(patch), styled.DiffStyle, patchRows)
			c.print(blockPart, rows...)
			if patch == "" && err == nil {
				c.note(styled.Dim, "This session has changed nothing.")
			} else if len(rows) > patchRows {
				c.note(styled.Dim, "For all of it: belay sessions diff "+term.Quote(scene.Session.ID()))
			}
		}, err
	}
	if c.job == nil {
		c.start("Comparing", compare)
		return
	}
	go func() {
		show, err := compare(c.ctx)
		c.send(action(func(c *chat) tea.Cmd {
			show(c)
			if err != nil {
				c.note(styled.Red, errorText(err))
			}
			return nil
		}))
	}()
}
