package belay

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/text/clip"
)

// The bodies of the events that carry theirs in Event.Data. They are part of the
// stored format.

// runStart opens every run. The first of a turn has the turn's terms.
type runStart struct {
	Resumed  bool            `json:"resumed,omitempty"`
	Caller   Caller          `json:"caller,omitzero"`
	Agent    identity        `json:"agent,omitzero"` // that began the turn, or was asked to resume it
	Parent   string          `json:"parent,omitempty"`
	Key      string          `json:"key,omitempty"`
	Digest   string          `json:"digest,omitempty"` // of input that has a key
	Language string          `json:"language,omitempty"`
	Schema   json.RawMessage `json:"schema,omitempty"`
	// Check, in a resumed run, takes the place of the turn's.
	Check        *Check `json:"check,omitempty"`
	RequireFinal bool   `json:"require_final,omitempty"`
	// Compaction marks the run of a Session.Compact, which only Trace hears of.
	Compaction bool `json:"compaction,omitempty"`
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
	noticeCheck      noticeKind = "check"
	noticeFinal      noticeKind = "final"
	noticeProgram    noticeKind = "program" // from Session.Notify
	noticeSituation  noticeKind = "situation"
	noticeLeftOut    noticeKind = "left_out"
	noticeBadReply   noticeKind = "bad_reply"
	noticeLoop       noticeKind = "loop"
	noticeRoundLimit noticeKind = "round_limit"
	noticeSchema     noticeKind = "schema"
	noticeTextCall   noticeKind = "text_call"
)

// noticePrefix tells a model that a user message is the runtime's. No code reads it.
const noticePrefix = "[Notice from the runtime] "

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
	Remaining int `json:"remaining,omitempty"`
	// UserBytes is how much of the user's own dropped messages is put back, word for word.
	UserBytes int    `json:"user_bytes,omitempty"`
	Usage     *Usage `json:"usage,omitempty"`
}

// steering is a message for the turn in progress.
type steering struct {
	Text   string `json:"text"`
	Key    string `json:"key,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// An omission is parts that a model's server refuses, and that no later request has.
type omission struct {
	Model string `json:"model"`
	Parts []part `json:"parts"`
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

// requestedCall is the body of a call that the program asks for.
type requestedCall struct {
	callBody
	Check bool `json:"check,omitempty"`
}

func callEvent(call ToolCall, check bool) Event {
	e := dataEvent(EventCallRequested, requestedCall{newCallBody(call), check})
	e.Call = &call
	return e
}

func warningEvent(text string) Event {
	return Event{Type: EventWarning, Text: clip.Chars(validText(text), maxNoteChars)}
}

func noticeEvent(kind noticeKind, text string) Event {
	e := dataEvent(EventNotice, notice{kind, text})
	e.Text = text
	return e
}

func resultEvent(call ToolCall, result Result) Event {
	return Event{Type: EventToolResult, Call: &ToolCall{ID: call.ID, Name: call.Name}, Result: &result}
}

// This file is the one projection of an event: the log, the JSON stream and
// exports all hold the body that it makes.

type eventHeader struct {
	Type    EventType `json:"type"`
	Tenant  string    `json:"tenant,omitempty"`
	Session string    `json:"session"`
	Turn    string    `json:"turn,omitempty"`
	Seq     int64     `json:"seq,omitempty"`
	Time    time.Time `json:"time,omitzero"`
}

type textBody struct {
	Text  string `json:"text"`
	Usage *Usage `json:"usage,omitempty"`
}

type usageBody struct {
	Usage *Usage `json:"usage,omitempty"`
}

type messageBody struct {
	*Message
	Usage *Usage `json:"usage,omitempty"`
}

type attemptBody struct {
	*Attempt
	Usage *Usage `json:"usage,omitempty"`
}

type resultBody struct {
	callBody
	Status ResultStatus `json:"status,omitempty"`
	*Result
}

// MarshalJSON returns the event as one flat object on one line.
func (e Event) MarshalJSON() ([]byte, error) {
	header, err := jsonx.Marshal(eventHeader{e.Type, e.Tenant, e.Session, e.Turn, e.Seq, e.Time})
	if err != nil {
		return nil, err
	}
	body, err := e.encodeBody()
	return jsonx.Merge(header, body), err
}

// UnmarshalJSON reads what [Event.MarshalJSON] writes.
func (e *Event) UnmarshalJSON(data []byte) error {
	var h eventHeader
	if err := json.Unmarshal(data, &h); err != nil {
		return err
	}
	*e = Event{Type: h.Type, Tenant: h.Tenant, Session: h.Session, Turn: h.Turn, Seq: h.Seq, Time: h.Time}
	return e.decodeBody(jsonx.Without(data, func(name string, _ []byte) bool { return isHeaderField(name) }))
}

func isHeaderField(name string) bool {
	switch name {
	case "type", "tenant", "session", "turn", "seq", "time":
		return true
	}
	return false
}

func (e *Event) encodeBody() ([]byte, error) {
	switch {
	case e.Data != nil:
		return e.Data, nil
	case e.Message != nil:
		return encodeMessage(*e.Message, e.Usage)
	case e.Call != nil:
		body := resultBody{callBody: newCallBody(*e.Call), Result: e.Result}
		if e.Result != nil {
			body.Status = e.Result.Code.Status()
		}
		return jsonx.Marshal(body)
	case e.Approval != nil:
		return jsonx.Marshal(e.Approval)
	case e.Decision != nil:
		return jsonx.Marshal(e.Decision)
	case e.Attempt != nil:
		return jsonx.Marshal(attemptBody{e.Attempt, e.Usage})
	case e.Outcome != nil:
		return jsonx.Marshal(e.Outcome)
	case e.Text != "":
		return jsonx.Marshal(textBody{Text: e.Text})
	}
	return jsonx.Marshal(usageBody{e.Usage})
}

// encodeMessage writes the calls itself, because encoding/json would take the
// spaces out of their arguments.
func encodeMessage(m Message, usage *Usage) ([]byte, error) {
	calls := m.ToolCalls
	m.ToolCalls = nil
	b, err := jsonx.Marshal(messageBody{&m, usage})
	if err != nil {
		return nil, err
	}
	b = append(b[:len(b)-1], `,"tool_calls":[`...)
	for i, call := range calls {
		if i > 0 {
			b = append(b, ',')
		}
		b = call.appendJSON(b)
	}
	return append(b, "]}"...), nil
}

func (e *Event) decodeBody(data []byte) (err error) {
	switch e.Type {
	case EventSteered:
		var b steering
		err = json.Unmarshal(data, &b)
		e.Text, e.Data = b.Text, data
	case EventTextDelta, EventReasoningDelta, EventWarning:
		var b textBody
		err = json.Unmarshal(data, &b)
		e.Text = b.Text
	case EventRunStarted:
		var b runStart
		if err = json.Unmarshal(data, &b); !b.Resumed {
			e.Caller = &b.Caller
		}
		e.Data = data
	case EventNotice, EventCompacted:
		var b textBody
		err = json.Unmarshal(data, &b)
		e.Text, e.Usage, e.Data = b.Text, b.Usage, data
	case EventChildUsage, EventProbed:
		b := usageBody{new(Usage)}
		err = json.Unmarshal(data, &b)
		e.Usage = b.Usage
	case EventMessage:
		b := messageBody{Message: new(Message)}
		err = json.Unmarshal(data, &b)
		if e.Message, e.Usage = b.Message, b.Usage; len(b.ToolCalls) == 0 {
			e.Message.ToolCalls = nil
		}
	case EventToolStarted, EventCallRequested:
		var b callBody
		err = json.Unmarshal(data, &b)
		e.Call, e.Data = b.toolCall(), data
	case EventToolResult, EventToolLate, EventToolParked:
		var b resultBody
		if e.Type == EventToolResult {
			b.Result = new(Result)
		}
		err = json.Unmarshal(data, &b)
		e.Call, e.Result = b.toolCall(), b.Result
	case EventApprovalRequested:
		e.Approval = new(Approval)
		err = json.Unmarshal(data, e.Approval)
	case EventApprovalSettled:
		e.Decision = new(Decision)
		err = json.Unmarshal(data, e.Decision)
	case EventAttemptFailed, EventAttemptSucceeded:
		b := attemptBody{Attempt: new(Attempt)}
		err = json.Unmarshal(data, &b)
		e.Attempt, e.Usage = b.Attempt, b.Usage
	case EventRunFinished:
		e.Outcome = new(Outcome)
		err = json.Unmarshal(data, e.Outcome)
	default:
		e.Data = data
	}
	return err
}

func decodeRecord(key SessionKey, r Record) (Event, error) {
	e := Event{Type: r.Type, Tenant: key.Tenant, Session: key.ID, Turn: r.Turn, Seq: r.Seq, Time: r.Time}
	if err := e.decodeBody(r.Data); err != nil {
		return e, damaged(e, err)
	}
	return e, nil
}

func damaged(e Event, err error) error {
	return fmt.Errorf("event %d (%s) of session %q is damaged: %w", e.Seq, e.Type, e.Session, err)
}
