package belay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/textcall"
)

// RunAs is [Session.Run] for an answer of type T, whose schema is derived as for
// [NewTool] unless the input has one.
func RunAs[T any](ctx context.Context, s *Session, in Input) (T, error) {
	var answer T
	if in.Schema == nil {
		var err error
		if in.Schema, err = schema.For[T](); err != nil {
			return answer, invalidInput("no schema can be derived from %T: %v", answer, err)
		}
	}
	outcome, err := s.Run(ctx, in)
	if err != nil {
		return answer, err
	}
	if err := schema.Decode([]byte(outcome.Text), &answer); err != nil {
		return answer, fmt.Errorf("the answer fits the schema but not %T: %w", answer, err)
	}
	return answer, nil
}

// conclude ends the turn with its answer, or sends that back to the model.
func (r *run) conclude() error {
	t := &r.state.turn
	answer := *t.answer
	if t.answerer == nil {
		if t.notices[noticeTextCall] == 0 && !r.atRoundLimit() && textcall.Is(answer, r.tools.names()) {
			return r.record(noticeEvent(noticeTextCall, "You wrote a tool call as text, so nothing ran. "+
				"Make the call through the tool-calling interface, or give your answer."))
		}
		if t.start.Schema != nil {
			var err error
			if answer, err = fitSchema(answer, t.start.Schema); err != nil {
				return r.repairAnswer(err)
			}
		}
	}
	outcome := r.state.outcome(nil)
	if outcome.Text = answer; t.answerer != nil {
		outcome.CallID, outcome.Code = t.answerer.ID, t.answerer.result.Code
	}
	if t.direct {
		return r.finish(outcome)
	}
	return r.finish(outcome, Event{Type: EventAttemptSucceeded, Attempt: r.state.attempt(AttemptSuccess, t.model)})
}

func (r *run) repairAnswer(misfit error) error {
	reason := clip.Middle(misfit.Error(), 1000)
	if tries := r.state.turn.notices[noticeSchema] + 1; tries >= r.config.MaxAttempts {
		return &Error{Code: RuntimeUnknown, Reason: fmt.Sprintf(
			"the answer did not fit its schema in %d tries (%s): simplify the schema, or try another model", tries, reason)}
	}
	return r.record(noticeEvent(noticeSchema, "Your answer was not accepted: "+reason+". Answer again with JSON alone that fits the schema."))
}

// fitSchema returns the JSON of an answer, which models like to put in a code fence.
func fitSchema(answer string, raw json.RawMessage) (string, error) {
	answer = strings.TrimSpace(answer)
	if !json.Valid([]byte(answer)) {
		if _, fenced, ok := strings.Cut(answer, "```"); ok && strings.Contains(fenced, "```") {
			fenced = fenced[:strings.LastIndex(fenced, "```")]
			answer = strings.TrimSpace(strings.TrimPrefix(strings.TrimPrefix(fenced, "json"), "JSON"))
		}
	}
	var value any
	if err := json.Unmarshal([]byte(answer), &value); err != nil {
		return "", errors.New("it is not JSON: " + err.Error())
	}
	compiled, err := schema.Compile(raw)
	if err != nil {
		return "", err
	}
	return answer, compiled.Check(value)
}
