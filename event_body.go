package belay

import (
	"encoding/json"

	"github.com/belay/belay/internal/jsonx"
)

// The bodies of the events that carry theirs in Event.Data. They are part of the
// stored format.

// runStart opens every run. The first of a turn has the turn's terms.
type runStart struct {
	Resumed  bool            `json:"resumed,omitempty"`
	Caller   Caller          `json:"caller,omitzero"`
	Parent   string          `json:"parent,omitempty"`
	Key      string          `json:"key,omitempty"`
	Digest   string          `json:"digest,omitempty"` // of input that has a key
	Language string          `json:"language,omitempty"`
	Schema   json.RawMessage `json:"schema,omitempty"`
	// Redacted says that the model was sent other text than the stored prompt.
	Redacted bool `json:"redacted,omitempty"`

	// Detached says that any host may take the turn up, Queued that this run left
	// all the work to another, and Automatic that nobody asked for this resume.
	Detached  bool `json:"detached,omitempty"`
	Queued    bool `json:"queued,omitempty"`
	Automatic bool `json:"automatic,omitempty"`
}

// setup is what an agent offers its model.
type setup struct {
	Model         string   `json:"model"`
	ContextWindow int      `json:"context_window,omitempty"`
	Instructions  string   `json:"instructions"`
	Tools         []string `json:"tools"`
	// Digest covers the instructions and the tools' whole definitions.
	Digest string `json:"digest"`
}

func (s setup) sameModel(t setup) bool {
	return s.Model == t.Model && s.ContextWindow == t.ContextWindow
}

// intent is on disk before a tool runs.
type intent struct {
	callBody
	Access     Access `json:"access,omitzero"`
	TimeoutMS  int64  `json:"timeout_ms"`
	Repeatable bool   `json:"repeatable,omitempty"`
	Final      bool   `json:"final,omitempty"`
}

type noticeKind string

const (
	noticeCutAnswer  noticeKind = "cut_answer"
	noticeLoop       noticeKind = "loop"
	noticeRoundLimit noticeKind = "round_limit"
	noticeSchema     noticeKind = "schema"
	noticeTextCall   noticeKind = "text_call"
)

type notice struct {
	Kind noticeKind `json:"kind"`
	Text string     `json:"text"`
}

// compaction replaces the oldest messages of the history with Text.
type compaction struct {
	Text    string `json:"text"`
	Dropped int    `json:"dropped"`
	// Remaining counts the messages that did not fit this summary's request and
	// are for the next.
	Remaining int    `json:"remaining,omitempty"`
	Usage     *Usage `json:"usage,omitempty"`
}

type forkPoint struct {
	From string `json:"from"`
	At   int64  `json:"at"`
}

// dataEvent makes an event of one of the bodies above, which always encode.
func dataEvent[Body any](t EventType, body Body) Event {
	data, err := jsonx.Marshal(body)
	if err != nil {
		panic("belay: " + err.Error())
	}
	return Event{Type: t, Data: data}
}

func noticeEvent(kind noticeKind, text string) Event {
	e := dataEvent(EventNotice, notice{kind, text})
	e.Text = text
	return e
}

func resultEvent(call ToolCall, result Result) Event {
	return Event{Type: EventToolResult, Call: &ToolCall{ID: call.ID, Name: call.Name}, Result: &result}
}
