package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/cli/tui/markdown"
	"github.com/belay/belay/internal/cli/tui/styled"
	"github.com/belay/belay/internal/text/clip"
)

// A transcript turns a session's events into rows. Only the chat's own marks stand
// in the first column, so that nobody's text can pass for a fact or a question.
type transcript struct {
	tally
	width  int
	colour bool
	// finished are the rows that have yet to be printed.
	finished []styled.Line
	last     part

	reply     markdown.Stream
	streamed  bool   // some of the reply has come
	reasoning string // the end of the reasoning in progress
	calls     []*call
	sandbox   string // the tier that was last named
	began     time.Time
}

// A part is a kind of row. A blank row separates different kinds, and each block from the next.
type part int

const (
	noPart part = iota
	blockPart
	replyPart
	callsPart
	notesPart
)

const indent = 2

func (t *transcript) resize(width int) {
	t.width = max(width, 2*indent)
	t.reply.Width, t.reply.Marks = t.width-indent, !t.colour
}

func (t *transcript) needsGap(p part) bool {
	return t.last != noPart && (p != t.last || p == blockPart)
}

func (t *transcript) print(p part, rows ...styled.Line) {
	if len(rows) == 0 {
		return
	}
	if t.needsGap(p) {
		t.finished = append(t.finished, nil)
	}
	t.finished, t.last = append(t.finished, rows...), p
}

// paragraph wraps text after a mark, keeping its line breaks.
func (t *transcript) paragraph(mark styled.Line, style styled.Style, text string) (rows []styled.Line) {
	margin := styled.Hanging(mark)
	for line := range strings.Lines(strings.TrimSpace(text)) {
		rows = append(rows, styled.Text(style, strings.TrimRight(line, "\r\n")).Wrap(t.width, margin)...)
		margin.First = margin.Rest
	}
	return rows
}

func (t *transcript) note(style styled.Style, text string) {
	mark := "· "
	if style == styled.Red || style == styled.Yellow {
		mark = "! "
	}
	t.print(notesPart, t.paragraph(styled.Text(style, mark), style, clip.Middle(text, 4000))...)
}

const promptRows = 16

func (t *transcript) prompt(text string) {
	head := clip.Head(text, promptRows*t.width*4)
	rows := t.paragraph(styled.Text(styled.Cyan|styled.Bold, "> "), styled.Bold, head)
	if len(rows) > promptRows || head != text {
		rows = append(rows[:min(len(rows), promptRows/2)], styled.Text(styled.Dim, "  … "+describeSize(text)+" in all").Cut(t.width))
	}
	t.print(blockPart, rows...)
}

func indented(rows []styled.Line) []styled.Line {
	for i, row := range rows {
		if len(row) > 0 {
			rows[i] = slices.Concat(styled.Spaces(indent), row)
		}
	}
	return rows
}

const summarised = "Summarised the history so far."

func (t *transcript) show(e belay.Event) {
	switch e.Type {
	case belay.EventRunStarted:
		t.began = e.Time
	case belay.EventReasoningDelta:
		t.reasoning = clip.Tail(t.reasoning+e.Text, 2000)
	case belay.EventTextDelta:
		t.streamed, t.reasoning = true, ""
		t.print(replyPart, indented(t.reply.Write(e.Text))...)
	case belay.EventMessage:
		t.message(e.Message)
	case belay.EventToolStarted:
		c := t.call(*e.Call)
		c.ToolCall, c.started = *e.Call, e.Time
	case belay.EventToolResult:
		t.result(e)
	case belay.EventToolLate:
		if e.Result == nil {
			t.note(styled.Yellow, e.Call.Name+" is past its deadline, and must finish.")
		} else {
			t.note(styled.Yellow, fmt.Sprintf("%s, which was given up on, has ended: %s.", e.Call.Name, e.Result.Code))
		}
	case belay.EventAttemptFailed:
		t.attempt(e.Attempt)
	case belay.EventCompacted:
		t.note(styled.Dim, summarised)
	case belay.EventNotice:
		if !term.IsSituation(e) {
			t.note(styled.Yellow, "Told the model: "+clip.Line(e.Text, 400))
		}
	case belay.EventWarning:
		t.note(styled.Yellow, e.Text)
	case belay.EventRunFinished:
		t.outcome(e)
	case belay.EventReset:
		t.note(styled.Dim, "The model was made to forget all of the above.")
	}
}

func (t *transcript) message(m *belay.Message) {
	if m.Role == belay.RoleUser {
		t.prompt(m.Text)
		return
	}
	if !t.streamed {
		t.print(replyPart, indented(t.reply.Write(m.Text))...)
	}
	t.endReply()
	for _, c := range m.Citations {
		t.note(styled.Dim, term.Source(c))
	}
	for _, c := range m.ToolCalls {
		t.call(c)
	}
}

func (t *transcript) endReply() {
	t.print(replyPart, indented(t.reply.End())...)
	t.streamed, t.reasoning = false, ""
}

// endRun finishes the reply and stops the calls' spinners, however the run ended.
func (t *transcript) endRun() {
	t.endReply()
	for _, c := range t.calls {
		c.started = time.Time{}
	}
}

func (t *transcript) attempt(a *belay.Attempt) {
	void := ""
	if t.streamed {
		void = " The reply above is void."
	}
	t.endReply()
	if a.Status == "retry" { // the outcome reports a final failure
		reason, _, _ := strings.Cut(a.Reason, "\n")
		t.note(styled.Yellow, fmt.Sprintf("Attempt %d failed (%s): %s.%s Trying again in %s.", a.Number, a.ErrorCode,
			strings.TrimRight(clip.Line(reason, 300), "."), void, term.Duration(time.Duration(a.RetryInMS)*time.Millisecond)))
	}
}

func (t *transcript) outcome(e belay.Event) {
	t.endRun()
	for _, row := range term.ChangeRows(e.Outcome.Changes) {
		t.note(styled.Dim, row)
	}
	switch o := e.Outcome; o.Status {
	case belay.RunInterrupted:
		t.note(styled.Yellow, "Interrupted. Say what to do instead, or go on with /resume.")
	case belay.RunWaiting:
		t.note(styled.Yellow, "A call is waiting for approval. /resume asks about it, and a new prompt denies it.")
	case belay.RunFailed:
		reason, detail, _ := strings.Cut(o.Reason, "\n")
		t.note(styled.Red, fmt.Sprintf("%s: %s", o.ErrorCode, reason))
		t.print(notesPart, t.paragraph(styled.Spaces(indent), styled.Dim, clip.Middle(detail, 1000))...)
		t.note(styled.Dim, "/resume tries again, also after a change of /model.")
	default:
		facts := append([]string{term.Duration(e.Time.Sub(t.began))}, usageFacts(o.Usage)...)
		if o.RoundLimit {
			facts = append(facts, "round limit hit")
		}
		t.note(styled.Dim, strings.Join(facts, " · "))
	}
}

// table prints names and their descriptions in two columns.
func (t *transcript) table(entries [][2]string) {
	widest := 0
	for _, e := range entries {
		widest = max(widest, styled.Text(styled.Plain, e[0]).Width())
	}
	var rows []styled.Line
	for _, e := range entries {
		name := styled.Text(styled.Cyan, "  "+e[0])
		if indent+widest > t.width/2 {
			rows, name = append(rows, name.Cut(t.width)), styled.Spaces(2*indent)
		} else {
			name = slices.Concat(name, styled.Spaces(widest+2*indent-name.Width()))
		}
		rows = append(rows, styled.Text(styled.Plain, e[1]).Wrap(t.width, styled.Hanging(name))...)
	}
	t.print(blockPart, rows...)
}
