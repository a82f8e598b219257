package term

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/timeline"
)

// A View turns a session's events into lines.
type View struct {
	*Console
	// Whole shows a stored session: prompts, answers and results in full.
	// Otherwise it is the progress of a run, whose answer goes elsewhere.
	Whole bool
	// Stream shows text as it arrives.
	Stream bool

	calls    map[string]*call
	failed   map[string]string // what each failed call was, by its id
	since    time.Time         // of the last stored event
	direct   bool              // the turn is a program's own call
	failure  string            // of the last attempt
	streamed belay.EventType   // what the line in progress holds
	// Said is the text of the last message, if it was shown.
	Said string
}

type call struct {
	belay.ToolCall
	started time.Time
	// latest is set while nothing has been written since the call's own line.
	latest bool
}

const failureLines = 6

// Show writes what there is to say of an event.
func (v *View) Show(e belay.Event) {
	if !e.Time.IsZero() {
		v.since = e.Time
	}
	switch e.Type {
	case belay.EventTextDelta:
		v.delta(e, Plain)
	case belay.EventReasoningDelta:
		v.delta(e, Dim)
	case belay.EventMessage:
		v.direct = false
		v.message(e.Message)
	case belay.EventRunStarted:
		v.direct = v.direct || e.Caller != nil // a new turn is, until it has a prompt
	case belay.EventToolStarted:
		v.Remember(*e.Call)
		c := v.calls[e.Call.ID]
		v.heading(c)
		c.started = e.Time
	case belay.EventToolResult:
		v.result(e)
	case belay.EventToolLate:
		if e.Result == nil {
			v.aside(Yellow, "%s is past its deadline, and must finish", e.Call.Name)
		} else {
			v.aside(Yellow, "%s, which was given up on, has ended: %s", e.Call.Name, e.Result.Code)
		}
	case belay.EventApprovalRequested:
		if v.Whole {
			v.aside(Yellow, "%s (%s) needs approval: %s", e.Approval.Tool, e.Approval.CallID, e.Approval.Reason)
		}
	case belay.EventApprovalSettled:
		v.decision(e.Decision)
	case belay.EventAttemptFailed:
		v.attempt(e.Attempt)
	case belay.EventCompacted:
		v.aside(Dim, "compacted the history")
	case belay.EventNotice:
		if !v.Whole && IsSituation(e) {
			break
		}
		text := e.Text
		if !v.Whole { // what follows a failed check's first line has just been shown
			text, _, _ = strings.Cut(text, ":\n")
		}
		v.aside(Yellow, "told the model: %s", text)
	case belay.EventWarning:
		v.aside(Yellow, "warning: %s", e.Text)
	case belay.EventRunFinished:
		// Such a turn succeeds whatever its call does.
		v.EndLine()
		if v.Whole && (!v.direct || e.Outcome.Status != belay.RunSuccess) {
			v.Outcome(e.Outcome)
		}
	case belay.EventRewound:
		var rewind timeline.Rewind
		_ = json.Unmarshal(e.Data, &rewind) // the session checks it
		v.aside(Yellow, "rewound: the session goes on from event %d, without what came since", rewind.To)
	case belay.EventReset, belay.EventForked:
		v.aside(Dim, "%s", e.Type)
	}
}

func (v *View) delta(e belay.Event, style Style) {
	if !v.Stream {
		return
	}
	if v.streamed != e.Type {
		v.interject()
	}
	v.streamed = e.Type
	v.Write(style, e.Text)
}

// interject starts a line that is not about the call before it.
func (v *View) interject() {
	v.EndLine()
	v.streamed = ""
	for _, c := range v.calls {
		c.latest = false
	}
}

func (v *View) aside(style Style, format string, args ...any) {
	v.interject()
	v.Line(style, "  %s", clip.Line(fmt.Sprintf(format, args...), 600))
}

func (v *View) message(m *belay.Message) {
	for _, c := range m.ToolCalls {
		v.Remember(c)
	}
	v.interject()
	v.Said = ""
	switch {
	case m.Role == belay.RoleUser && v.Whole:
		v.Line(Bold, "> %s", strings.ReplaceAll(strings.TrimSpace(m.Text), "\n", "\n> "))
		for _, a := range m.Attachments {
			v.Line(Dim, "> attached %s (%s, %s)", a.Name, a.MediaType, a.SHA256[:min(12, len(a.SHA256))])
		}
	case m.Role == belay.RoleUser || strings.TrimSpace(m.Text) == "":
	case v.Stream:
		v.Said = m.Text
	case v.Whole || len(m.ToolCalls) > 0:
		v.quote("", Plain, strings.TrimSpace(m.Text))
	}
	for _, c := range m.Citations {
		v.Line(Dim, "  %s", Source(c))
	}
}

// Source describes a cited page on one line. The address comes first, so that a title cannot pass for it.
func Source(c belay.Citation) string {
	return strings.TrimSpace("source: " + c.URL + "  " + c.Title)
}

// quote sets others' words off with a bar, so that they cannot pass for the view's own.
func (c *Console) quote(indent string, style Style, text string) {
	for line := range strings.Lines(text) {
		c.EndLine().Write(Dim, indent+"│ ").Write(style, strings.TrimRight(line, "\r\n")).EndLine()
	}
}

// Remember notes a call, for when its result comes.
func (v *View) Remember(c belay.ToolCall) {
	if v.calls == nil {
		v.calls = map[string]*call{}
	}
	v.calls[c.ID] = &call{ToolCall: c}
}

func (v *View) heading(c *call) {
	v.interject()
	name := clip.Line(c.Name, 40)
	v.Write(Cyan, "● "+name).Write(Plain, " "+Brief(c.Args, max(20, v.width-len(name)-4))+"\n")
	c.latest = true
}

func (v *View) result(e belay.Event) {
	c, r := v.calls[e.Call.ID], e.Result
	if c == nil {
		c = &call{ToolCall: *e.Call}
	}
	delete(v.calls, c.ID)
	if !c.latest && c.started.IsZero() {
		v.heading(c)
	}
	mark, style := "✓", Green
	if r.Process != nil && r.Process.StageExitCode != 0 {
		mark, style = "!", Yellow
	}
	if r.Code.Status() != belay.StatusOK {
		mark, style = "✗", Red
		if v.failed == nil {
			v.failed = map[string]string{}
		}
		v.failed[c.ID] = clip.Line(c.Name, 40) + " " + Brief(c.Args, 40)
	}
	facts := facts(r)
	if !c.started.IsZero() {
		facts = append(facts, Duration(e.Time.Sub(c.started)))
	}
	if !c.latest {
		facts = append(facts, clip.Line(c.Name, 40)+" "+Brief(c.Args, 40))
	}
	v.interject()
	v.Write(style, "  "+mark+" "+string(r.Code))
	for _, fact := range facts {
		v.Write(Dim, " · "+fact)
	}
	v.EndLine()
	v.detail(r)
}

func (v *View) detail(r *belay.Result) {
	text := strings.TrimRight(r.Text, "\r\n")
	if text != "" && (v.Whole || r.Code.Status() != belay.StatusOK) {
		lines := strings.Split(text, "\n")
		if !v.Whole {
			lines = lines[max(0, len(lines)-failureLines):]
		}
		for _, line := range lines {
			if !v.Whole {
				line = clip.Chars(line, 3*v.width)
			}
			v.quote("    ", Dim, line+"\n")
		}
	}
	for _, a := range r.Artifacts {
		v.Line(Plain, "    artifact %s (%d bytes, %s)", a.Path, a.Size, a.SHA256[:min(12, len(a.SHA256))])
	}
	for _, note := range r.Notes {
		v.Line(Yellow, "    note: %s", clip.Line(note, 600))
	}
}

func (v *View) decision(d *belay.Decision) {
	verb := "denied"
	if d.Approved {
		verb = "approved"
	}
	v.aside(Dim, "%s by %s", verb, strings.TrimSuffix(d.By+": "+d.Reason, ": "))
}

func (v *View) attempt(a *belay.Attempt) {
	if a.Status != "retry" {
		return // the outcome says it
	}
	void := ""
	if v.streamed != "" {
		void = " The reply above is void."
	}
	reason, _, _ := strings.Cut(a.Reason, "\n")
	repeated := reason == v.failure
	v.failure = reason
	reason = strings.TrimRight(clip.Line(reason, 300), ".")
	if repeated {
		reason = "as before"
	}
	v.aside(Yellow, "attempt %d failed (%s): %s.%s Trying again in %s.", a.Number, a.ErrorCode, reason, void, Duration(time.Duration(a.RetryInMS)*time.Millisecond))
}

// Outcome writes how a run ended.
func (v *View) Outcome(o *belay.Outcome) {
	v.interject()
	for _, row := range ChangeRows(o.Changes) {
		v.Line(Plain, "  %s", row)
	}
	facts := []string{string(o.Status)}
	if o.RoundLimit {
		facts = append(facts, "round limit hit")
	}
	if used := Usage(o.Usage); used != "" {
		facts = append(facts, used)
	}
	if len(o.Unrecovered) > 0 {
		facts = append(facts, "failed and not recovered: "+v.nameCalls(o.Unrecovered))
	}
	if o.Status == belay.RunFailed {
		reason := o.Reason
		if !v.Whole { // what follows is a server's answer, verbatim
			reason, _, _ = strings.Cut(reason, "\n\n")
		}
		v.Line(Red, "%s: %s", o.ErrorCode, clip.Middle(reason, 2000))
	}
	v.Line(Dim, "%s", strings.Join(facts, " · "))
}

// nameCalls names the last few of some failed calls. Those of an earlier run have only their ids.
func (v *View) nameCalls(ids []string) string {
	const most = 3
	var names []string
	for _, id := range ids[max(0, len(ids)-most):] {
		names = append(names, strings.TrimSpace(cmp.Or(v.failed[id], id)))
	}
	if len(ids) > most {
		names = append(names, fmt.Sprint(len(ids)-most, " more"))
	}
	return strings.Join(names, "; ")
}

// Usage says what was used and what it cost, or nothing.
func Usage(u belay.Usage) string {
	var facts []string
	if u.InputTokens+u.OutputTokens > 0 {
		facts = append(facts, fmt.Sprintf("%d tokens in (%d cached), %d out", u.InputTokens, u.CachedTokens, u.OutputTokens))
	}
	if u.Cost > 0 {
		facts = append(facts, fmt.Sprintf("%s$%.4f", u.CostBound.Prefix(), u.Cost))
	}
	if u.Estimated {
		facts = append(facts, "usage estimated")
	}
	return strings.Join(facts, " · ")
}
