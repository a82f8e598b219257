// Package replay is a model that says what it is told to. It plays scripted or
// recorded turns, so that an agent's loop and tools can be tested for real with
// no network and no key.
package replay

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay"
)

// A Turn is the outcome of one model call: a reply, or a failure if ErrorCode is set.
type Turn struct {
	Text      string           `json:"text,omitempty"`
	Reasoning string           `json:"reasoning,omitempty"`
	ToolCalls []belay.ToolCall `json:"tool_calls,omitempty"`
	// Cut ends the reply as if at the output limit.
	Cut   bool        `json:"cut,omitempty"`
	Usage belay.Usage `json:"usage,omitzero"`

	ErrorCode belay.ErrorCode `json:"error_code,omitempty"`
	Reason    string          `json:"reason,omitempty"`
}

// Say returns the turn that answers with text.
func Say(text string) Turn { return Turn{Text: text} }

// Call returns the turn that calls one tool. Args is JSON, or anything else to
// test how an agent takes it.
func Call(tool, args string) Turn {
	return Turn{ToolCalls: []belay.ToolCall{{Name: tool, Args: json.RawMessage(args)}}}
}

// kept reports whether an agent stores the turn as a message.
func (t Turn) kept() bool {
	return t.ErrorCode == "" && (len(t.ToolCalls) > 0 || !t.Cut && strings.TrimSpace(t.Text) != "")
}

// A Model plays its turns in order, to each session separately. A session that
// was resumed, in another process even, goes on after the replies that its
// history holds.
type Model struct {
	Turns []Turn
	// Respond, if set, answers once a session's Turns have run out, for a test in which
	// the reply depends on the request. It is called concurrently.
	Respond func(*belay.Request) Turn
	// ModelInfo is what Info returns. The default name is "replay/script".
	belay.ModelInfo

	mu       sync.Mutex
	places   map[string]*place
	requests []*belay.Request
}

// A place is how far a session has come.
type place struct {
	next int
	last fingerprint
}

type fingerprint struct {
	messages     int
	text, callID string
}

// New returns a model that plays turns.
func New(turns ...Turn) *Model { return &Model{Turns: turns} }

// Info implements [belay.Model].
func (m *Model) Info() belay.ModelInfo {
	info := m.ModelInfo
	info.Name, info.Scripted = cmp.Or(info.Name, "replay/script"), true
	return info
}

// Requests returns the requests so far, for a test to look at.
func (m *Model) Requests() []*belay.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Generate implements [belay.Model]. It streams a word at a time.
func (m *Model) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	i := m.advance(req)
	var turn Turn
	switch {
	case i < len(m.Turns):
		turn = m.Turns[i]
	case m.Respond != nil:
		turn = m.Respond(req)
	default:
		return nil, &belay.Error{Code: belay.InputInvalid, Reason: fmt.Sprintf(
			"%s has %d turns and was asked for another: add one to the script", m.Info().Name, len(m.Turns))}
	}
	for word := range strings.SplitAfterSeq(turn.Reasoning, " ") {
		emit(belay.Delta{Reasoning: word})
	}
	for word := range strings.SplitAfterSeq(turn.Text, " ") {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		emit(belay.Delta{Text: word})
	}
	if turn.ErrorCode != "" {
		return nil, &belay.Error{Code: turn.ErrorCode, Reason: cmp.Or(turn.Reason, "a scripted failure"), Usage: turn.Usage}
	}
	calls := slices.Clone(turn.ToolCalls)
	for k := range calls {
		calls[k].ID = cmp.Or(calls[k].ID, fmt.Sprintf("call_%d_%d", i+1, k+1))
	}
	return &belay.Reply{Message: belay.Message{Text: turn.Text, Reasoning: turn.Reasoning, ToolCalls: calls}, Cut: turn.Cut, Usage: turn.Usage}, nil
}

// advance returns the index of the turn that answers req.
func (m *Model) advance(req *belay.Request) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests = append(m.requests, req)
	now := fingerprintOf(req)
	p := m.places[req.Session]
	switch {
	case p == nil:
		p = &place{next: m.after(req)}
		if m.places == nil {
			m.places = map[string]*place{}
		}
		m.places[req.Session] = p
	case now == p.last && p.next <= len(m.Turns) && m.Turns[p.next-1].kept():
		p.next-- // the reply was lost before it was stored
	}
	p.last = now
	p.next++
	return p.next - 1
}

// after returns the index that follows the replies in a request's history.
func (m *Model) after(req *belay.Request) (i int) {
	for _, message := range req.Messages {
		if message.Model == m.Info().Name {
			for i < len(m.Turns) && !m.Turns[i].kept() {
				i++
			}
			i++
		}
	}
	return i
}

func fingerprintOf(req *belay.Request) fingerprint {
	f := fingerprint{messages: len(req.Messages)}
	if f.messages > 0 {
		last := req.Messages[f.messages-1]
		f.text = last.Text
		if len(last.ToolOutputs) > 0 {
			f.callID = last.ToolOutputs[0].CallID
		}
	}
	return f
}
