package belay

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// An EventType says what an [Event] reports. Later releases add types, so skip
// those that you do not know. Types with a dot in them come from [Call.Emit].
type EventType string

// The event types, each with the fields of [Event] that it sets. All but the
// first four are stored.
const (
	EventTextDelta      EventType = "text_delta"      // Text
	EventReasoningDelta EventType = "reasoning_delta" // Text
	// EventAgentUpdated goes to subscribers and observers, and belongs to no session.
	EventAgentUpdated EventType = "agent_updated" // Data
	// EventModelStarted goes to Config.Trace alone. The call ends with the next
	// message, compacted or attempt_failed.
	EventModelStarted EventType = "model_started" // Attempt, and Text: the instructions

	EventRunStarted  EventType = "run_started"  // Data, and Caller unless it is a resume
	EventConfigured  EventType = "configured"   // Data: the model, instructions or tools are new
	EventMessage     EventType = "message"      // Message, and Usage for a model's
	EventSteered     EventType = "steered"      // Text, queued to become a message
	EventNotice      EventType = "notice"       // Text, Data: the host told the model something
	EventWarning     EventType = "warning"      // Text, for the user
	EventCompacted   EventType = "compacted"    // Text, Usage, Data
	EventRunFinished EventType = "run_finished" // Outcome

	EventToolStarted EventType = "tool_started" // Call, as it really runs, and Data
	EventToolLate    EventType = "tool_late"    // Call, and Result once it has ended
	EventToolResult  EventType = "tool_result"  // Call without Args, Result

	EventApprovalRequested EventType = "approval_requested" // Approval
	EventApprovalSettled   EventType = "approval_settled"   // Decision

	// EventAttemptFailed voids the deltas since the last message.
	EventAttemptFailed    EventType = "attempt_failed"    // Attempt, Usage
	EventAttemptSucceeded EventType = "attempt_succeeded" // Attempt

	EventCallRequested      EventType = "call_requested" // Call, Data: a CallTool or a Check, which no model asked for
	EventToolParked         EventType = "tool_parked"    // Call without Args: its child waits for approval
	EventChildUsage         EventType = "child_usage"    // Usage
	EventProbed             EventType = "probed"         // Usage: of a request that only questioned the server
	EventLeftOut            EventType = "left_out"       // Data: what the server refuses
	EventInterruptRequested EventType = "interrupt_requested"
	EventHistoryRepaired    EventType = "history_repaired"
	EventReset              EventType = "reset"
	EventForked             EventType = "forked"  // Data
	EventRewound            EventType = "rewound" // Data: the session goes on from an earlier event
)

// An Event is one fact of a session. The live stream, the log and subscribers
// all carry the same value, so treat it as read-only. Its JSON form is one flat
// object.
type Event struct {
	Type    EventType
	Tenant  string
	Session string
	// Turn is shared by every attempt and every resume of one input.
	Turn string
	// Seq and Time are zero in an event that is not stored.
	Seq  int64
	Time time.Time

	Text     string
	Message  *Message
	Usage    *Usage
	Call     *ToolCall
	Result   *Result
	Approval *Approval
	Decision *Decision
	Attempt  *Attempt
	Outcome  *Outcome
	// Caller is whom a turn works for, in the run_started that opens it.
	Caller *Caller
	// Data is the whole JSON body of an event whose type is marked so, is a tool's
	// own, or is not known. docs/reference/events.md lists the fields.
	Data json.RawMessage
}

// Blobs returns what the event refers to by hash: attachments, artifacts, the whole
// of a cut result, and the "blobs" of a tool's own event. [Session.Open] reads them.
func (e Event) Blobs() []Artifact {
	var blobs []Artifact
	var attachments []Attachment
	if e.Message != nil {
		attachments = e.Message.Attachments
	}
	if r := e.Result; r != nil {
		attachments, blobs = r.Attachments, slices.Clone(r.Artifacts)
		if r.Full != nil {
			blobs = append(blobs, *r.Full)
		}
	}
	if e.Type.isEmitted() {
		var body struct{ Blobs []Artifact }
		_ = json.Unmarshal(e.Data, &body) // a member of another shape lists none
		blobs = slices.DeleteFunc(body.Blobs, func(a Artifact) bool { return a.SHA256 == "" })
	}
	for _, a := range attachments {
		blobs = append(blobs, Artifact{a.Name, a.Size, a.SHA256})
	}
	return blobs
}

// isEmitted reports whether t is a type for [Call.Emit].
func (t EventType) isEmitted() bool { return strings.Contains(string(t), ".") }

// A RunStatus says how a run ended.
type RunStatus string

// The statuses of a run.
const (
	RunSuccess     RunStatus = "success"
	RunFailed      RunStatus = "failed"
	RunWaiting     RunStatus = "waiting"
	RunInterrupted RunStatus = "interrupted"
	// RunUnfinished is only seen in a [Summary]: the turn has work to do.
	RunUnfinished RunStatus = "unfinished"
)

// An Outcome is how a run ended. After any status but success, the turn can go
// on with [Session.Resume].
type Outcome struct {
	Status RunStatus `json:"status"`
	// Text is the answer.
	Text string `json:"text"`
	// CallID and Code are those of the call whose result is the answer: a Final
	// tool's, or the host's own. They are empty where the answer is a model's words.
	CallID string `json:"call_id,omitempty"`
	Code   Code   `json:"code,omitempty"`

	ErrorCode ErrorCode `json:"error_code,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	// Usage covers the whole turn: failed attempts, summaries and children too.
	Usage Usage `json:"usage"`
	// RoundLimit reports that the model was made to answer before it was done.
	RoundLimit bool       `json:"round_limit,omitempty"`
	Waiting    []Approval `json:"waiting,omitempty"`
	// Recovered and Unrecovered hold the ids of the turn's failed calls. A call is
	// recovered by a later one that succeeds at the same thing.
	Recovered   []string `json:"recovered,omitempty"`
	Unrecovered []string `json:"unrecovered,omitempty"`
	// Changes sums up what the turn has done to files, if that is measured.
	Changes *Changes `json:"changes,omitempty"`
}

// String returns the answer.
func (o Outcome) String() string { return o.Text }

// An Attempt is a stretch of a turn that ends in a failed model call or in the
// answer. The next one goes on after the tools that already ran.
type Attempt struct {
	Number    int           `json:"attempt"`
	Status    AttemptStatus `json:"status"`
	Model     string        `json:"model,omitempty"`
	ErrorCode ErrorCode     `json:"error_code,omitempty"`
	Reason    string        `json:"reason,omitempty"`
	ToolCount int           `json:"tool_count"`
	Compacted bool          `json:"compacted"`
	// RetryInMS is the wait before the next attempt.
	RetryInMS int64 `json:"retry_in_ms,omitempty"`
	// ContextWindow is the limit that an overflow error stated.
	ContextWindow int `json:"context_window,omitempty"`
	// RefusedTokens is about the size of a request that overflowed, if the error stated no limit.
	RefusedTokens int `json:"refused_tokens,omitempty"`
}

// An AttemptStatus says how an attempt ended.
type AttemptStatus string

// The statuses of an attempt.
const (
	AttemptSuccess AttemptStatus = "success"
	AttemptRetry   AttemptStatus = "retry" // it failed, and another follows
	AttemptFailed  AttemptStatus = "failed"
)
