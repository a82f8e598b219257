package belay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/textcall"
)

// An Input starts a turn.
type Input struct {
	// Text is the prompt, of 8 MiB at most.
	Text string
	// Attachments need only Data, of 20 MiB at most, and a Name.
	Attachments []Attachment
	// Stored, if not nil, is kept in the log instead of Text: a redacted prompt,
	// or "" for none. The model reads Text until this run ends, and after that
	// what was stored.
	Stored *string
	// Language names the language of the reply, such as "French".
	Language string
	// Schema is a JSON Schema that the answer must fit. An answer that does not
	// goes back to the model for repair. See also [RunAs].
	Schema json.RawMessage
	// Key makes sending idempotent. Input with the key of an earlier turn starts
	// no second one: that turn goes on, or its outcome is repeated. Other
	// input under the same key is [ErrMismatch].
	Key string
}

// Text returns the input that is just a prompt.
func Text(prompt string) Input { return Input{Text: prompt} }

const (
	maxPromptSize = 8 << 20
	maxLabelSize  = 256
)

// check refuses what cannot be sent, and cleans the rest as storing it would.
func (in *Input) check() error {
	in.Text = validText(in.Text)
	switch {
	case strings.TrimSpace(in.Text) == "" && len(in.Attachments) == 0:
		return invalidInput("the prompt is empty")
	case len(in.Text) > maxPromptSize || len(in.storedText()) > maxPromptSize:
		return invalidInput("the prompt is over the limit of %d MiB: put the text in a file that a tool can read", maxPromptSize>>20)
	case len(in.Language) > maxLabelSize || len(in.Key) > maxLabelSize:
		return invalidInput("the language and the key can have at most %d bytes each", maxLabelSize)
	}
	if in.Schema != nil {
		if _, err := schema.Compile(in.Schema); err != nil {
			return invalidInput("the answer's schema cannot be used: %v", err)
		}
		in.Schema = jsonx.Compact(in.Schema)
	}
	return nil
}

// digest tells keyed input from other input, by no more than may be stored.
func (in *Input) digest() string {
	if in.Key == "" {
		return ""
	}
	parts := []string{in.storedText(), in.Language, string(in.Schema)}
	for _, a := range in.Attachments {
		parts = append(parts, string(a.Data))
	}
	return digest(parts...)
}

func (in *Input) storedText() string {
	if in.Stored != nil {
		return validText(*in.Stored)
	}
	return in.Text
}

func invalidInput(format string, args ...any) *Error {
	return &Error{Code: InputInvalid, Reason: fmt.Sprintf(format, args...)}
}

// prompt puts a turn's terms after its text. In the instructions, they would
// break the prefix at every turn that had others.
func (t runStart) prompt(text string) string {
	if t.Redacted {
		text = cmp.Or(text, "[This prompt was not stored.]")
	}
	if t.Language != "" {
		text += "\n\nReply in " + t.Language + "."
	}
	if t.Schema != nil {
		text += "\n\nGive your final answer as JSON alone, with no other text. It must fit this JSON Schema:\n" + string(t.Schema)
	}
	return text
}

// title has no NUL, which databases refuse in text.
func title(prompt string) string {
	return clip.Line(strings.ReplaceAll(clip.Head(prompt, 4<<10), "\x00", " "), 80)
}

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
