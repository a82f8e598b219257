package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// A log is events in the order of storing, for a table to fold.
type log []Event

func (l log) then(events ...Event) log { return slices.Concat(l, events) }

func (l log) fold(t *testing.T) *state {
	t.Helper()
	s := newState()
	for i, e := range l {
		e.Seq, e.Time, e.Turn = int64(i+1), noon, "turn"
		if err := s.apply(e); err != nil {
			t.Fatal(err)
		}
	}
	return s
}

func prompted(start runStart) log {
	return log{dataEvent(EventRunStarted, start), {Type: EventMessage, Message: &Message{Role: RoleUser, Text: "task"}}}
}

func said(text string, calls ...ToolCall) Event {
	return Event{Type: EventMessage, Message: &Message{Role: RoleAssistant, Text: text, ToolCalls: calls}}
}

func ran(call ToolCall, code Code) []Event {
	return []Event{dataEvent(EventToolStarted, intent{callBody: newCallBody(call)}), resultEvent(call, Result{Code: code})}
}

func ended(status RunStatus) Event {
	return Event{Type: EventRunFinished, Outcome: &Outcome{Status: status}}
}

func retried(code ErrorCode, ms int64) Event {
	return Event{Type: EventAttemptFailed, Attempt: &Attempt{Status: AttemptRetry, ErrorCode: code, RetryInMS: ms}}
}

func (s step) String() string {
	words := []string{string(s.action)}
	for _, e := range s.events {
		var n notice
		switch {
		case e.Outcome != nil:
			words = append(words, string(e.Outcome.Status))
		case e.Type == EventNotice && json.Unmarshal(e.Data, &n) == nil:
			words = append(words, "notice", string(n.Kind))
		case e.Type != EventAttemptSucceeded:
			words = append(words, string(e.Type))
		}
	}
	if s.failure != nil {
		words = append(words, string(s.failure.Code))
	}
	return strings.Join(words, " ")
}

func TestNext(t *testing.T) {
	handler := func(context.Context, json.RawMessage) (Result, error) { return Result{}, nil }
	agent, err := New(Config{MaxRounds: 4, Budget: Budget{Tokens: 100}, Tools: []*Tool{
		{Name: "read", Handler: handler}, {Name: "finish", Final: true, Handler: handler},
	}})
	if err != nil {
		t.Fatal(err)
	}
	call := func(id, name string) ToolCall { return ToolCall{id, name, json.RawMessage("{}")} }
	rounds := func(n int, same bool) (events []Event) {
		for i := range n {
			c := call(fmt.Sprint("r", i), "read")
			if !same {
				c.Args = fmt.Appendf(nil, `{"n":%d}`, i)
			}
			events = append(append(events, said("", c)), ran(c, CodeOK)...)
		}
		return events
	}
	check := func(id string, code Code) []Event {
		return append([]Event{said("done"), callEvent(call(id, "read"), true)}, ran(call(id, "read"), code)...)
	}

	read, steered := call("c1", "read"), dataEvent(EventSteered, steering{Text: "also"})
	fresh := prompted(runStart{})
	calling := fresh.then(said("", read))
	asking := calling.then(Event{Type: EventApprovalRequested, Approval: &Approval{CallID: "c1", Digest: "d", Expires: noon.Add(time.Hour)}})
	approved := asking.then(Event{Type: EventApprovalSettled, Decision: &Decision{CallID: "c1", Digest: "d", Approved: true}})
	checked := prompted(runStart{Check: &Check{Tool: "read", Tries: 2}})
	failedOnce := checked.then(check("k1", CodeNonZeroExit)...)
	final := prompted(runStart{RequireFinal: true})
	reminded := []Event{said("words"), noticeEvent(noticeFinal, "")}
	stalled := fresh.then(slices.Repeat([]Event{dataEvent(EventRunStarted, runStart{Resumed: true, Automatic: true})}, maxStalledResumes+1)...)
	gated, stop := step{action: doCallTools}, errorf(ControlInterrupted, "stop")

	for _, test := range []struct {
		name string
		log  log
		when conditions
		want string
	}{
		{"a prompt", fresh, conditions{}, "call the model"},
		{"an answer", fresh.then(said("done")), conditions{}, "finish success"},
		{"an answer outlasts a stop", fresh.then(said("done")), conditions{stopped: stop}, "finish success"},
		{"steering comes before an answer", fresh.then(said("done"), steered), conditions{}, "append message"},
		{"steering waits for open calls", calling.then(steered), conditions{}, "call tools"},
		{"a result", calling.then(ran(read, CodeOK)...), conditions{}, "call the model"},
		{"a stop", calling, conditions{stopped: stop}, "fail control_interrupted"},
		{"a pause", calling, conditions{pausing: true}, "suspend"},
		{"an update", fresh, conditions{updated: true}, "reconfigure"},
		{"an update waits for open calls", calling, conditions{updated: true}, "call tools"},
		{"resumes that get nowhere", stalled, conditions{}, "fail runtime_unknown_error"},

		{"a resumed request passes the gate again", asking, conditions{}, "call tools"},
		{"a request", asking, conditions{previous: gated}, "finish waiting"},
		{"a request that has expired", asking, conditions{previous: gated, now: noon.Add(2 * time.Hour)}, "call tools"},
		{"a decision during the round", approved, conditions{previous: gated}, "call tools"},

		{"a backoff", fresh.then(retried(ProviderTemporary, 500)), conditions{}, "sleep"},
		{"a backoff that is over", fresh.then(retried(ProviderTemporary, 500)), conditions{now: noon.Add(time.Second)}, "call the model"},
		{"badly paired calls", fresh.then(retried(ToolReplayMismatch, 0)), conditions{}, "append history_repaired"},
		{"an overflow", fresh.then(rounds(2, false)...).then(retried(ContextOverflow, 0)), conditions{}, "summarise"},
		{"a spent budget", fresh.then(Event{Type: EventChildUsage, Usage: &Usage{InputTokens: 100}}), conditions{}, "fail budget_exceeded"},
		{"a parent's spent budget", fresh, conditions{parentBudget: overBudget("spent")}, "fail budget_exceeded"},
		{"a loop", fresh.then(rounds(3, true)...), conditions{}, "append notice loop"},
		{"a loop that goes on", fresh.then(rounds(5, true)...), conditions{}, "fail tool_loop_guard"},
		{"the last round", fresh.then(rounds(4, false)...), conditions{}, "append notice round_limit"},
		{"an answer that misses its schema", prompted(runStart{Schema: []byte(`{"type":"object"}`)}).then(said("[]")), conditions{}, "append notice schema"},

		{"an answer to check", checked.then(said("done")), conditions{}, "append call_requested"},
		{"a stop before the check", checked.then(said("done")), conditions{stopped: stop}, "fail control_interrupted"},
		{"a check that passes", checked.then(check("k1", CodeOK)...), conditions{}, "finish success"},
		{"a check that fails", failedOnce, conditions{}, "append notice check"},
		{"the last check that fails", failedOnce.then(noticeEvent(noticeCheck, "")).then(check("k2", CodeNonZeroExit)...), conditions{}, "append notice check"},
		{"no try left", failedOnce.then(noticeEvent(noticeCheck, "")).then(check("k2", CodeNonZeroExit)...).then(noticeEvent(noticeCheck, "")), conditions{}, "fail tool_execution_failed"},
		{"a failed check comes before steering", failedOnce.then(steered), conditions{}, "append notice check"},
		{"a check that is open", checked.then(said("done"), callEvent(read, true)), conditions{}, "check"},
		{"a check that is blocked", checked.then(check("k1", CodePolicyBlocked)...), conditions{}, "fail tool_execution_failed"},

		{"words for a final call", final.then(said("words")), conditions{}, "append notice final"},
		{"words for the third time", final.then(reminded...).then(reminded...).then(said("words")), conditions{}, "fail tool_execution_failed"},
		{"words with no round left", final.then(rounds(4, false)...).then(said("words")), conditions{}, "fail tool_loop_guard"},

		{"Compact", fresh.then(rounds(2, false)...).then(said("done"), ended(RunSuccess)), conditions{compactOnly: true}, "summarise"},
		{"Compact with nothing to gain", fresh.then(said("done"), ended(RunSuccess)), conditions{compactOnly: true}, "finish"},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := test.when
			c.profile = agent.revision.Load().profiles[""]
			if c.now.IsZero() {
				c.now = noon
			}
			if got := test.log.fold(t).next(c).String(); got != test.want {
				t.Errorf("the next step is %q, want %q", got, test.want)
			}
		})
	}
}

func TestPlan(t *testing.T) {
	keyed := runStart{Key: "k", Digest: "d"}
	cut, queued := prompted(keyed), prompted(runStart{Key: "k", Digest: "d", Detached: true})
	succeeded, failed := cut.then(said("done"), ended(RunSuccess)), queued.then(ended(RunFailed))
	detach := func(start runStart, runner Runner) request {
		start.Detached = true
		return request{start: start, runner: &runner}
	}
	resume, work := runStart{Resumed: true}, runStart{Resumed: true, Automatic: true}

	for _, test := range []struct {
		name string
		log  log
		req  request
		want string
	}{
		{"a first prompt", nil, request{}, "new"},
		{"a resume of nothing", nil, request{start: resume}, ErrNotFound.Error()},
		{"a prompt replaces a turn that was cut off", cut, request{}, "new"},
		{"a resume", cut, request{start: resume}, "resume"},
		{"a resume after success", succeeded, request{start: resume}, "existing"},
		{"a check after success", succeeded, request{start: runStart{Resumed: true, Check: new(Check)}}, "resume"},
		{"a key of the unfinished turn", cut, request{start: keyed}, "resume"},
		{"a key of the finished turn", succeeded, request{start: keyed}, "existing"},
		{"a key of an earlier turn", failed.then(prompted(runStart{})...), request{start: keyed}, "existing"},
		{"a key with other input", cut, request{start: runStart{Key: "k", Digest: "other"}}, ErrMismatch.Error()},

		{"a detached prompt while one is due", queued, detach(runStart{}, Runner{}), ErrBusy.Error()},
		{"a detached key that is due", queued, detach(keyed, Runner{}), "existing"},
		{"a detached resume of what is due", queued, detach(resume, Runner{}), "existing"},
		{"a detached resume of a failure", failed, detach(resume, Runner{}), "resume"},
		{"work that is due", queued, detach(work, Runner{}), "resume"},
		{"work leaves a failure", failed, detach(work, Runner{}), "existing"},
		{"work leaves a caller's own turn", cut, detach(work, Runner{}), "existing"},
		{"a queue runs nothing", queued, detach(work, Runner{Queue: true}), "existing"},
		{"a queue ends what was interrupted", queued.then(Event{Type: EventInterruptRequested}), detach(work, Runner{Queue: true}), "resume"},
	} {
		t.Run(test.name, func(t *testing.T) {
			p, err := test.log.fold(t).plan(test.req, noon)
			got := "new"
			switch {
			case errors.Unwrap(err) != nil:
				got = errors.Unwrap(err).Error()
			case err != nil:
				got = err.Error()
			case p.existing != nil:
				got = "existing"
			case p.resume:
				got = "resume"
			}
			if got != test.want {
				t.Errorf("the plan is %q, want %q", got, test.want)
			}
		})
	}
}
