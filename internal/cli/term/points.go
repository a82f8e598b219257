package term

import (
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// A Point is a prompt or a call, to just before which a session can be rewound.
type Point struct {
	// ID is the turn's or the call's.
	ID   string
	Seq  int64
	Time time.Time
	// Prompt is nil for a call.
	Prompt *belay.Message
	Call   belay.ToolCall
	// Changes are the call's.
	Changes *belay.Changes
}

// Points returns those among events, in order.
func Points(events []belay.Event) (points []*Point) {
	prompted, asked, calls := map[string]bool{}, map[string]belay.ToolCall{}, map[string]*Point{}
	for _, e := range events {
		var id string
		switch {
		case e.Message != nil && e.Message.Role == belay.RoleUser && e.Turn != "" && !prompted[e.Turn]:
			prompted[e.Turn] = true
			points = append(points, &Point{ID: e.Turn, Seq: e.Seq, Time: e.Time, Prompt: e.Message})
		case e.Message != nil:
			for _, c := range e.Message.ToolCalls {
				asked[c.ID] = c
			}
		case e.Type == belay.EventCallRequested:
			asked[e.Call.ID] = *e.Call
		case e.Call != nil:
			id = e.Call.ID
		case e.Approval != nil:
			id = e.Approval.CallID
		}
		if call, ok := asked[id]; ok && calls[id] == nil {
			calls[id] = &Point{ID: id, Seq: e.Seq, Time: e.Time, Call: call}
			points = append(points, calls[id])
		}
		if e.Type == belay.EventToolResult && calls[id] != nil {
			calls[id].Changes = e.Result.Changes
		}
	}
	return points
}

// Describe says what the point is, on one line.
func (p *Point) Describe() string {
	if p.Prompt != nil {
		return "> " + clip.Line(clip.Head(p.Prompt.Text, 1<<10), 70)
	}
	text := clip.Line(p.Call.Name, 40) + " " + Brief(p.Call.Args, 60)
	if c := p.Changes; c != nil && len(c.Files) > 0 {
		text += " · " + Count(len(c.Files)+c.More, "file") + " changed"
	}
	return text
}
