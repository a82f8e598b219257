package belay

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/media"
	"github.com/belay/belay/internal/text/clip"
)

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
	// Citations are the pages that a provider's own web search gave the text.
	Citations []Citation `json:"citations,omitempty"`
	// Opaque is absent from a request where the history before it has changed.
	Opaque *Opaque `json:"opaque,omitempty"`

	// ToolOutputs answers the calls of the message before, in their order.
	ToolOutputs []ToolOutput `json:"tool_outputs,omitempty"`
}

// A Citation names a source. Its URL is http or https.
type Citation struct {
	URL   string `json:"url"`
	Title string `json:"title,omitempty"`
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
	// Files counts those of the message's attachments that are this result's. They are in the results' order.
	Files int `json:"files,omitempty"`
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

// argsBody shows arguments as a JSON value, or as a string where they are not
// JSON. RawArgs has the model's bytes where Args would not give them back.
type argsBody struct {
	Args    json.RawMessage `json:"args,omitempty"`
	RawArgs string          `json:"raw_args,omitempty"`
}

func newArgsBody(raw []byte) argsBody {
	if !jsonx.Valid(raw) || !utf8.Valid(raw) {
		return argsBody{Args: jsonx.Quote(string(raw))}
	}
	if raw[0] == '"' || len(bytes.TrimSpace(raw)) < len(raw) || bytes.ContainsAny(raw, "\r\n") {
		return argsBody{Args: jsonx.Compact(raw), RawArgs: string(raw)}
	}
	return argsBody{Args: raw}
}

func (b argsBody) raw() json.RawMessage {
	if b.RawArgs != "" {
		return json.RawMessage(b.RawArgs)
	}
	var text string
	if bytes.HasPrefix(b.Args, []byte(`"`)) && json.Unmarshal(b.Args, &text) == nil {
		return json.RawMessage(text)
	}
	return b.Args
}

// MarshalJSON writes {id, name, args}, where args is a JSON value, or the raw
// text as a string if that is not JSON.
func (c ToolCall) MarshalJSON() ([]byte, error) { return c.appendJSON(nil), nil }

func (c ToolCall) appendJSON(b []byte) []byte {
	args := newArgsBody(c.Args)
	b = append(append(b, `{"id":`...), jsonx.Quote(c.ID)...)
	b = append(append(b, `,"name":`...), jsonx.Quote(c.Name)...)
	b = append(append(b, `,"args":`...), args.Args...)
	if args.RawArgs != "" {
		b = append(append(b, `,"raw_args":`...), jsonx.Quote(args.RawArgs)...)
	}
	return append(b, '}')
}

// UnmarshalJSON reads what [ToolCall.MarshalJSON] writes.
func (c *ToolCall) UnmarshalJSON(data []byte) error {
	var b struct {
		ID   string `json:"id"`
		Name string `json:"name"`
		argsBody
	}
	err := json.Unmarshal(data, &b)
	*c = ToolCall{ID: b.ID, Name: b.Name, Args: b.raw()}
	return err
}

// callBody is a call in an event about it. Its arguments are valid and compact,
// or left out.
type callBody struct {
	CallID string          `json:"call_id"`
	Tool   string          `json:"tool"`
	Args   json.RawMessage `json:"args,omitempty"`
}

func newCallBody(c ToolCall) callBody { return callBody{c.ID, c.Name, c.Args} }

func (b callBody) toolCall() *ToolCall { return &ToolCall{b.CallID, b.Tool, b.Args} }

// storeAttachments checks and stores attachments, and returns them as the log has them.
func (s *Session) storeAttachments(ctx context.Context, offered []Attachment) ([]Attachment, error) {
	if len(offered) > media.MaxCount {
		return nil, invalidInput("there are %d attachments, and the limit is %d", len(offered), media.MaxCount)
	}
	var kept []Attachment
	for _, a := range offered {
		name := clip.Line(validText(a.Name), maxLabelSize)
		mediaType, data, err := media.Prepare(a.Data)
		if err != nil {
			return nil, invalidInput("%q cannot be attached: %v", name, err)
		}
		blob, err := s.store.PutBlob(ctx, s.key, bytes.NewReader(data))
		if err != nil {
			return nil, s.wrap(err)
		}
		kept = append(kept, Attachment{Name: name, MediaType: mediaType, Size: blob.Size, SHA256: blob.SHA256})
	}
	return kept, nil
}

// loadAttachments reads the data of those that are about to be sent for the first time.
func (r *run) loadAttachments() error {
	h := &r.state.history
	for ; h.loaded < len(h.entries); h.loaded++ {
		e := h.entries[h.loaded]
		for i, a := range e.message.Attachments {
			if a.Data != nil {
				continue
			}
			blob, err := r.session.Open(r.log.ctx, a.SHA256)
			if err != nil {
				return err
			}
			data, err := io.ReadAll(blob)
			blob.Close()
			if err != nil {
				return r.session.wrap(err)
			}
			e.message.Attachments[i].Data = data
		}
	}
	return nil
}

// validText cleans text before it is used, so that what a model reads now is
// what it reads after a resume.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

const maxNameSize = 128

// isName reports whether s is safe to show and to type as a command's argument.
func isName(s string) bool {
	return s != "" && len(s) <= maxNameSize && s[0] != '-' && !strings.ContainsFunc(s, func(r rune) bool {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		return !letter && (r < '0' || r > '9') && !strings.ContainsRune("_-.:@+=", r)
	})
}

// digest names a list of strings with 128 bits.
func digest[Part string | []byte](parts ...Part) string {
	h := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(h, "%d:", len(part))
		h.Write([]byte(part))
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}
