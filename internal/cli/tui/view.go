package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/text/clip"
)

// View draws the live rows: what is in progress, the editor, and a footer. They
// never outgrow the screen, since what scrolls off it could not be taken back.
func (c *chat) View() tea.View {
	c.frame = (frame{})
	if c.blank || c.first != nil {
		return tea.NewView("")
	}
	room := max(1, c.height-1)
	input, y, before := c.input(max(1, min(12, room/2)))
	below := c.footer(max(1, min(12, room/2)))
	below = below[:min(len(below), room-len(input))]
	above := slices.Concat(c.progress(), c.status(), []styled.Line{nil})
	above = above[max(0, len(above)-(room-len(input)-len(below))):]

	var rows []string
	for _, row := range slices.Concat(above, input, below) {
		row = row.Cut(c.width)
		if len(rows) < len(above)+y {
			c.frame.widths = append(c.frame.widths, c.method.StringWidth(strings.TrimRight(row.String(), " ")))
		}
		rows = append(rows, row.Render(c.colour))
	}
	c.frame.column = min(c.width-1, indent+c.method.StringWidth(before.String()))
	view := tea.NewView(strings.Join(rows, "\n"))
	view.Cursor = tea.NewCursor(c.frame.column, len(above)+y)
	return view
}

func spinner() styled.Line {
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	return styled.Text(styled.Cyan, string(frames[time.Now().UnixMilli()/frameTime.Milliseconds()%int64(len(frames))]))
}

func since(t time.Time) string { return max(0, time.Since(t)).Truncate(time.Second).String() }

// progress is the part of the transcript that is not finished, as it will look.
func (c *chat) progress() (rows []styled.Line) {
	p := replyPart
	rows = indented(c.reply.Pending())
	if c.reasoning != "" && rows == nil {
		reasoning := c.paragraph(styled.Spaces(indent), styled.Dim|styled.Italic, strings.Join(strings.Fields(c.reasoning), " "))
		rows = reasoning[max(0, len(reasoning)-3):]
	}
	for _, call := range c.calls {
		if !call.started.IsZero() {
			p, rows = callsPart, append(rows, c.heading(spinner(), call, styled.Text(styled.Dim, " · "+since(call.started)))...)
		}
	}
	if len(rows) > 0 && c.needsGap(p) {
		rows = slices.Insert(rows, 0, nil)
	}
	return rows
}

func (c *chat) status() (rows []styled.Line) {
	for _, p := range c.queue {
		row := styled.Text(styled.Dim, "> "+clip.Line(clip.Head(p.text, 4*c.width), c.width))
		if p.state != promptStarting {
			fact := " · queued"
			if c.job == nil {
				fact = " · goes with /resume or your next prompt"
			}
			row = row.Cut(max(c.width/3, c.width-len(fact))).Add(styled.Cyan, fact)
		}
		rows = append(rows, row)
	}
	switch j, q := c.job, c.question; {
	case q != nil:
		rows = append(rows, c.choices(q)...)
	case j != nil && j.stopping:
		rows = append(rows, spinner().Add(styled.Yellow, " Stopping"))
	case j != nil:
		label := j.label
		if c.reasoning != "" {
			label = "Thinking"
		}
		rows = append(rows, spinner().Add(styled.Plain, " "+label).Add(styled.Dim, " · "+since(j.started)+" · Esc interrupts"))
	}
	if len(rows) > 0 {
		rows = slices.Insert(rows, 0, nil)
	}
	return rows
}

// liveRows are those around a question: two gaps, the editor and the footer.
const liveRows = 4

func (c *chat) choices(q *question) []styled.Line {
	line := styled.Text(styled.Yellow|styled.Bold, "Allow "+q.Tool+"?")
	if q.armed {
		line = line.Add(styled.Bold, "  y").Add(styled.Plain, " yes · ")
		if !q.Explicit {
			line = line.Add(styled.Bold, "a").Add(styled.Plain, " always, in this session · ")
		}
		line = line.Add(styled.Bold, "n").Add(styled.Plain, " [reason] no").Add(styled.Dim, " · then Enter")
	}
	rows := line.Wrap(c.width, styled.Margin{})
	// A long call could scroll its own start out of sight, so the user is told.
	if q.rows+len(rows)+len(c.queue)+liveRows > c.height {
		rows = append(rows, c.paragraph(nil, styled.Yellow, fmt.Sprintf("Scroll up to read all %d rows of this call.", q.rows))...)
	}
	if q.armed && !c.editor.empty() && c.editor.answers != q {
		rows = append(rows, c.paragraph(nil, styled.Dim, "To answer, first send this line, or clear it with Ctrl-U.")...)
	}
	return rows
}

func (c *chat) input(height int) (rows []styled.Line, y int, before styled.Line) {
	rows, y, before = c.editor.view(c.width-indent, height)
	mark, placeholder := styled.Cyan, "Ask for something, or type / for commands"
	switch {
	case c.question != nil:
		mark, placeholder = styled.Yellow, ""
	case c.picker != nil:
		placeholder = "Type to search · Up and Down choose · Enter " + c.picker.verb + " · Esc closes"
	case c.job != nil && c.job.steerable:
		placeholder = "Type to steer"
	case c.job != nil:
		placeholder = ""
	}
	if c.editor.empty() {
		rows[0] = styled.Text(styled.Dim, placeholder)
	}
	margin := styled.Text(mark|styled.Bold, "› ")
	for i, row := range rows {
		rows[i], margin = slices.Concat(margin, row), styled.Spaces(indent)
	}
	return rows, y, before
}

func (c *chat) footer(height int) (rows []styled.Line) {
	menu := c.menu()
	switch {
	case c.hint != nil:
		return c.hint.Wrap(c.width, styled.Hanging(styled.Spaces(indent)))
	case c.picker != nil:
		return c.picker.view(c.editor.text(), height)
	case len(menu) > 0:
		for _, each := range menu[:min(height, len(menu))] {
			rows = append(rows, styled.Text(styled.Cyan, fmt.Sprintf("  %-28s", each.usage())).Add(styled.Dim, each.about))
		}
		return rows
	}
	facts := []string{c.Model.Name}
	if window := c.Model.ContextWindow; c.context > 0 && window > 0 {
		facts = append(facts, fmt.Sprintf("context %d%% full", 100*c.context/window))
	} else if c.context > 0 {
		facts = append(facts, "context "+shortCount(c.context))
	}
	if c.keeper.Busy() {
		facts = append(facts, "jobs running")
	}
	return []styled.Line{styled.Text(styled.Dim, "  "+strings.Join(append(facts, usageFacts(c.used)...), " · "))}
}
