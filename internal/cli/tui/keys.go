package tui

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/internal/cli/tui/styled"
)

var keyHelp = [][2]string{
	{"Enter", "send; during a run, steer it"},
	{"Alt-Enter, Ctrl-J", `a new line; so is Enter after a \`},
	{"Up, Down", "earlier prompts"},
	{"Ctrl-R", "earlier prompts that contain what is typed"},
	{"Tab", "complete a command or a path; open a paste for editing"},
	{"Esc, Ctrl-C", "interrupt the run"},
	{"Esc Esc", "/rewind"},
	{"Ctrl-D", "leave"},
}

// maxPromptSize is the agent's own limit.
const maxPromptSize = 8 << 20

func (c *chat) press(msg tea.KeyPressMsg) tea.Cmd {
	key, e := msg.Keystroke(), &c.editor
	again := key == c.pressed
	c.pressed, c.hint = key, nil
	if e.empty() {
		e.answers = nil
		if c.question != nil && c.question.armed {
			e.answers = c.question
		}
	}
	if c.picker != nil && c.pick(key) {
		return nil
	}
	switch key {
	case "enter", "ctrl+m":
		return c.submit()
	case "alt+enter", "shift+enter", "ctrl+enter", "ctrl+j":
		e.insert("\n")
	case "tab":
		c.complete()
	case "up", "ctrl+p":
		c.moveRow(-1)
	case "down", "ctrl+n":
		c.moveRow(+1)
	case "ctrl+r":
		if !again {
			c.history.query, c.history.at = e.text(), len(c.history.entries)
		}
		if !c.history.recall(e, -1, c.history.query) {
			c.hint = styled.Text(styled.Dim, "No earlier prompt has that.")
		}
	case "esc":
		if c.job != nil {
			c.interrupt()
			c.pressed = ""
		} else if again && e.empty() {
			c.rewind("")
		}
	case "ctrl+c":
		c.cancel(again)
	case "ctrl+z":
		if !canSuspend() {
			c.hint = styled.Text(styled.Dim, "There is no shell to go back to.")
		} else {
			c.after = tea.Suspend
		}
	case "ctrl+l":
		return c.clearScreen()
	default:
		switch {
		case msg.Text != "":
			e.insert(msg.Text)
		case key == "ctrl+d" && e.empty():
			c.leave("")
		default:
			e.edit(key)
		}
	}
	return nil
}

// cancel handles Ctrl-C: it interrupts the job, or else clears the line, or else leaves when pressed again.
func (c *chat) cancel(again bool) {
	switch {
	case c.job != nil && !c.job.stopping:
		c.interrupt()
		c.pressed = ""
	case !c.editor.empty():
		c.history.add(c.editor.text(), "")
		c.editor.set("")
		c.pressed = ""
	case again:
		c.leave("")
		c.abandoned = true
	default:
		c.hint = styled.Text(styled.Yellow, "Press Ctrl-C again to leave.")
	}
}

func (c *chat) leave(string) {
	c.leaving = true
	if c.job != nil {
		c.interrupt()
	}
}

func (c *chat) moveRow(step int) {
	if !c.editor.moveRow(c.width-indent, step) {
		c.history.recall(&c.editor, step, "")
	}
}

func (c *chat) paste(text string) {
	c.hint, c.pressed = nil, ""
	if len(c.editor.text())+len(text) > maxPromptSize {
		c.hint = styled.Text(styled.Red, fmt.Sprintf("Not pasted: a prompt has at most %d MiB. Put it in a file.", maxPromptSize>>20))
		return
	}
	c.editor.paste(text)
}

func (c *chat) submit() tea.Cmd {
	e := &c.editor
	if e.cursor > 0 && e.cells[e.cursor-1].text == `\` {
		e.replace(e.cursor-1, e.cursor, cell{text: "\n"})
		return nil
	}
	line := e.text()
	text := strings.TrimSpace(line)
	if cmd, ok := c.answer(text); ok || text == "" {
		e.set("")
		return cmd
	}
	if !isCommand(line) {
		c.queue = append(c.queue, &prompt{text: strings.Trim(strings.TrimRight(line, " \t\n"), "\n")})
	} else if !c.command(text) {
		return nil
	}
	c.history.add(line, c.Session.ID())
	e.set("")
	return nil
}
