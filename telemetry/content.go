package telemetry

import (
	"encoding/json"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/text/clip"
)

// A message and its parts have the JSON form that the conventions give them.
type message struct {
	Role         belay.MessageRole `json:"role"`
	Parts        []part            `json:"parts"`
	FinishReason string            `json:"finish_reason,omitempty"`
}

type part struct {
	Type      string          `json:"type"`
	Content   *string         `json:"content,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	Response  *string         `json:"response,omitempty"`
}

// maxText keeps a batch of spans within what collectors accept.
const maxText = 16 << 10

func capped(text string) string { return clip.Middle(text, maxText) }

func textPart(kind, text string) part { return part{Type: kind, Content: new(capped(text))} }

func textMessage(role belay.MessageRole, text string) message {
	return message{Role: role, Parts: []part{textPart("text", text)}}
}

func toolMessage(id, text string) message {
	return message{Role: belay.RoleTool, Parts: []part{{Type: "tool_call_response", ID: id, Response: new(capped(text))}}}
}

func reply(from *belay.Message) message {
	m := message{Role: belay.RoleAssistant}
	if from.Reasoning != "" {
		m.Parts = append(m.Parts, textPart("reasoning", from.Reasoning))
	}
	if from.Text != "" {
		m.Parts = append(m.Parts, textPart("text", from.Text))
	}
	for _, c := range from.ToolCalls {
		args := c.Args
		if len(args) > maxText || !json.Valid(args) {
			args, _ = json.Marshal(capped(string(args))) // a string always encodes
		}
		m.Parts = append(m.Parts, part{Type: "tool_call", ID: c.ID, Name: c.Name, Arguments: args})
	}
	return m
}

func output(m message, reason string) attribute.KeyValue {
	m.FinishReason = reason
	return encoded(semconv.GenAIOutputMessagesKey, []message{m})
}

func encoded[T message | part](key attribute.Key, list []T) attribute.KeyValue {
	if len(list) == 0 {
		return key.String("[]")
	}
	data, _ := json.Marshal(list) // only arguments could fail, and they have been checked
	return key.String(string(data))
}
