package belay

import "encoding/json"

// A MessageRole says who a [Message] is from.
type MessageRole string

// The roles. Instructions are not a message: see [Config].
const (
	RoleUser      MessageRole = "user"
	RoleAssistant MessageRole = "assistant"
	RoleTool      MessageRole = "tool"
)

// A Message is one entry of a conversation.
type Message struct {
	Role MessageRole `json:"role"`
	Text string      `json:"text"`
	// Attachments belong to a user message, or to a tool message, where they
	// follow all of its results.
	Attachments []Attachment `json:"attachments,omitempty"`

	// Model names the model that wrote an assistant message.
	Model string `json:"model,omitempty"`
	// Reasoning is for people to read. What goes back to a provider is in Opaque.
	Reasoning string     `json:"reasoning,omitempty"`
	ToolCalls []ToolCall `json:"tool_calls,omitempty"`
	// Opaque is absent from a request where the history before it has changed.
	Opaque *Opaque `json:"opaque,omitempty"`

	// ToolOutputs answers the calls of the message before, in their order.
	ToolOutputs []ToolOutput `json:"tool_outputs,omitempty"`
}

// A ToolCall is a model's request to run a tool.
type ToolCall struct {
	// ID is unique within its session.
	ID   string
	Name string
	// Args holds the very bytes that the model sent, which may not be JSON.
	Args json.RawMessage
}

// A ToolOutput is a [Result] as the model reads it.
type ToolOutput struct {
	CallID string `json:"call_id"`
	Tool   string `json:"tool"`
	// Text is never empty.
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
}

// An Attachment is an image, a PDF or a text file for the model to read. It is
// stored once, by its hash.
type Attachment struct {
	Name string `json:"name,omitempty"`
	// Data is set by the sender and in a [Request], but not in a stored event:
	// read it with [Session.Open].
	Data []byte `json:"-"`

	// The agent measures the rest from Data. MediaType is image/png, image/jpeg,
	// image/gif, image/webp, application/pdf or text/plain.
	MediaType string `json:"media_type"`
	Size      int64  `json:"size"`
	SHA256    string `json:"sha256"`
}
