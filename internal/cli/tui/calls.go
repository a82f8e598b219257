package tui

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/text/clip"
)

// A call is a tool call that has no result yet.
type call struct {
	belay.ToolCall
	started time.Time
	diff    string
	// asked is set once a question has shown all of it.
	asked bool
}

// How much of a result is shown.
const (
	outputRows  = 4
	failureRows = 10
	diffRows    = 40
)

var fileHeading = regexp.MustCompile(`(?m)^--- .*\n\+\+\+ .*\n`)

func (t *transcript) call(c belay.ToolCall) *call {
	i := slices.IndexFunc(t.calls, func(known *call) bool { return known.ID == c.ID })
	if i < 0 {
		i, t.calls = len(t.calls), append(t.calls, &call{ToolCall: c})
	}
	return t.calls[i]
}

// heading shows a call in about two rows. It cuts the arguments to leave room for the facts.
func (t *transcript) heading(mark styled.Line, c *call, facts styled.Line) []styled.Line {
	name := mark.Add(styled.Bold, " "+clip.Line(c.Name, 60))
	if len(c.Args) > 0 && string(c.Args) != "{}" {
		room := max(16, t.width*3/2-name.Width()-facts.Width())
		name = slices.Concat(name, styled.Text(styled.Plain, " "+term.Brief(c.Args, room)).Cut(room))
	}
	return slices.Concat(name, facts).Wrap(t.width, styled.Margin{Rest: styled.Spaces(indent)})
}

func (t *transcript) result(e belay.Event) {
	c, r := t.call(*e.Call), e.Result
	t.calls = slices.DeleteFunc(t.calls, func(other *call) bool { return other == c })

	mark, output := styled.Text(styled.Green, "✓"), strings.TrimRight(r.Text, "\r\n")
	var body []styled.Line
	switch {
	case r.Code.Status() != belay.StatusOK:
		mark = styled.Text(styled.Red, "✗")
		if r.Code != belay.CodeApprovalDenied {
			body = t.tail(output, failureRows)
		}
	case r.Process != nil && r.Process.StageExitCode != 0:
		mark, body = styled.Text(styled.Yellow, "!"), t.tail(output, failureRows)
	case r.Process != nil:
		body = t.tail(output, outputRows)
	case c.diff != "" && !c.asked:
		hunks := c.diff
		if len(fileHeading.FindAllString(hunks, 2)) == 1 { // the heading names the file
			hunks = fileHeading.ReplaceAllString(hunks, "")
		}
		body = t.quote(hunks, styled.DiffStyle, diffRows)
	}
	rows := append(t.heading(mark, c, t.facts(c, e)), body...)
	for _, a := range r.Artifacts {
		rows = append(rows, t.paragraph(styled.Spaces(indent), styled.Dim, fmt.Sprintf("kept %s (%d bytes)", a.Path, a.Size))...)
	}
	for _, note := range r.Notes {
		rows = append(rows, t.paragraph(styled.Spaces(indent), styled.Yellow, clip.Line(note, 600))...)
	}
	t.print(callsPart, rows...)
}

func (t *transcript) facts(c *call, e belay.Event) (line styled.Line) {
	r := e.Result
	add := func(style styled.Style, fact string) { line = line.Add(styled.Dim, " · ").Add(style, fact) }
	p := cmp.Or(r.Process, &belay.Process{})
	switch {
	case r.Code == belay.CodeNonZeroExit && p.Signal != "":
		add(styled.Red, p.Signal)
	case r.Code == belay.CodeNonZeroExit && p.ExitCode != nil:
		add(styled.Red, fmt.Sprint("exit ", *p.ExitCode))
	case r.Code.Status() != belay.StatusOK:
		add(styled.Red, string(r.Code))
	case r.Code != belay.CodeOK:
		add(styled.Dim, string(r.Code))
	case c.diff != "" && r.Process == nil:
		hunks := fileHeading.ReplaceAllString(c.diff, "")
		add(styled.Green, fmt.Sprint("+", strings.Count(hunks, "\n+")))
		line = line.Add(styled.Red, fmt.Sprint(" -", strings.Count(hunks, "\n-")))
	}
	if p.StageExitCode != 0 {
		add(styled.Yellow, fmt.Sprint("earlier stage: exit ", p.StageExitCode))
	}
	if p.ResourceLimit != "" {
		add(styled.Red, "hit the "+p.ResourceLimit+" limit")
	}
	// The tier is shown when it changes, and a missing sandbox every time.
	if p.Sandbox == "off" {
		add(styled.Yellow, "no sandbox")
	} else if p.Sandbox != "" && p.Sandbox != t.sandbox {
		t.sandbox = p.Sandbox
		add(styled.Dim, "sandbox: "+p.Sandbox)
	}
	if !c.started.IsZero() {
		add(styled.Dim, term.Duration(e.Time.Sub(c.started)))
	}
	return line
}

func bar() styled.Margin {
	margin := styled.Text(styled.Dim, "  │ ")
	return styled.Margin{First: margin, Rest: margin}
}

// tail quotes the last lines of output, one a row.
func (t *transcript) tail(output string, n int) (rows []styled.Line) {
	if strings.TrimSpace(output) == "" {
		return nil
	}
	lines := strings.Split(output, "\n")
	if skipped := len(lines) - n; skipped > 1 {
		lines = lines[skipped:]
		rows = append(rows, bar().First.Add(styled.Dim, fmt.Sprintf("… %d earlier lines", skipped)).Cut(t.width))
	}
	// A short output may use several rows a line, so that an error can be read whole.
	each := max(1, n/len(lines))
	for _, line := range lines {
		text := styled.Text(styled.Dim, clip.Chars(strings.TrimSuffix(line, "\r"), each*t.width))
		rows = append(rows, text.Cut(each*max(1, t.width-bar().First.Width())).Wrap(t.width, bar())...)
	}
	return rows
}

// quote sets text off with a bar, whole if there is no limit of rows.
func (t *transcript) quote(text string, style func(line string) styled.Style, limit int) (rows []styled.Line) {
	wrapped := styled.Margin{First: bar().First, Rest: styled.Text(styled.Dim, "  ┆ ")}
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		if limit > 0 && len(rows)+len(line)/t.width >= limit {
			return append(rows, bar().First.Add(styled.Dim, "… "+describeSize(text)+" more").Cut(t.width))
		}
		rows, text = append(rows, styled.Text(style(line), strings.TrimSuffix(line, "\r")).Break(t.width, wrapped)...), rest
	}
	return rows
}

func isDiff(text string) bool {
	_, second, _ := strings.Cut(text, "\n")
	return strings.HasPrefix(text, "--- ") && strings.HasPrefix(second, "+++ ")
}

// ask shows all that an approval would cover, and returns how many rows that is.
func (t *transcript) ask(a belay.Approval) int {
	shown, style := cmp.Or(a.Preview, string(a.Args)), func(string) styled.Style { return styled.Plain }
	if isDiff(shown) {
		style = styled.DiffStyle
	}
	t.call(belay.ToolCall{ID: a.CallID, Name: a.Tool, Args: a.Args}).asked = true
	heading := styled.Text(styled.Yellow|styled.Bold, a.Tool).Add(styled.Dim, " · "+a.Reason)
	rows := append(heading.Wrap(t.width, styled.Hanging(styled.Text(styled.Yellow|styled.Bold, "? "))), t.quote(shown, style, 0)...)
	t.print(blockPart, rows...)
	return len(rows)
}

func (t *transcript) decided(d *belay.Decision) {
	verb, style := "denied", styled.Red
	if d.Approved {
		verb, style = "approved", styled.Green
	}
	if d.Approved && d.Always {
		verb += " for the rest of the session"
	}
	text := strings.TrimSuffix(verb+" by "+d.By+": "+d.Reason, ": ")
	t.finished = append(t.finished, t.paragraph(styled.Spaces(indent), style, text)...)
}
