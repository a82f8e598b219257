package server

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belay/belay"
)

const (
	maxChatMessages = 10_000
	// maxChatFiles is the most that one turn takes.
	maxChatFiles = 32
)

// A chatRequest has the fields of OpenAI's request that mean something to an
// agent. The model, its sampling and its tools are the agent's own.
type chatRequest struct {
	Messages      []chatMessage `json:"messages"`
	Stream        bool          `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ResponseFormat struct {
		Type       string `json:"type"`
		JSONSchema struct {
			Schema *json.RawMessage `json:"schema"`
		} `json:"json_schema"`
	} `json:"response_format"`
	N          int             `json:"n"`
	ToolChoice json.RawMessage `json:"tool_choice"`
}

type chatMessage struct {
	Role    string      `json:"role"`
	Content chatContent `json:"content"`
}

// chatContent is a string, or a list of parts.
type chatContent []chatPart

type chatPart struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	Refusal  string `json:"refusal"`
	ImageURL struct {
		URL string `json:"url"`
	} `json:"image_url"`
	File struct {
		Name string `json:"filename"`
		Data string `json:"file_data"`
	} `json:"file"`
}

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]chatPart)(c))
	}
	*c = chatContent{{Type: "text"}}
	return json.Unmarshal(data, &(*c)[0].Text)
}

// A chat is a request in the agent's terms.
type chat struct {
	history []belay.Message
	input   belay.Input

	stream, includeUsage bool
}

func parseChat(data []byte) (*chat, error) {
	var req chatRequest
	if err := json.Unmarshal(data, &req); err != nil {
		return nil, badJSON(err)
	}
	switch choice := string(req.ToolChoice); {
	case req.N > 1:
		return nil, invalid("n must be 1: an agent's run has effects, and is made once")
	case choice != "" && choice != "null" && choice != `"auto"` && choice != `"none"`:
		return nil, invalid("tool_choice must be auto or none: the agent calls its own tools, and never the client's")
	case len(req.Messages) > maxChatMessages:
		return nil, invalid("there are %d messages, and the limit is %d", len(req.Messages), maxChatMessages)
	}
	c := &chat{stream: req.Stream, includeUsage: req.StreamOptions.IncludeUsage}
	switch format := req.ResponseFormat; {
	case format.Type == "json_schema" && format.JSONSchema.Schema != nil:
		c.input.Schema = *format.JSONSchema.Schema
	case format.Type == "json_schema" || format.Type == "json_object":
		c.input.Schema = json.RawMessage(`{"type":"object"}`)
	case format.Type != "" && format.Type != "text":
		return nil, invalid("response_format.type must be text, json_object or json_schema")
	}
	return c, c.read(req.Messages)
}

// read makes the last message the prompt, and those before it the history. That
// holds only text, so files go with the prompt: the latest, if there are too many.
func (c *chat) read(messages []chatMessage) error {
	var said []belay.Message
	var system []string
	for i, m := range messages {
		text, err := c.flatten(m.Content)
		if err != nil {
			return invalid("messages[%d]: %v", i, err)
		}
		role := belay.RoleUser
		switch m.Role {
		case "user":
		case "assistant":
			role = belay.RoleAssistant
		case "tool", "function":
			text = "A tool of the application returned:\n" + text
		case "system", "developer":
			system = append(system, text)
			continue
		default:
			return invalid("messages[%d].role must be system, developer, user, assistant or tool", i)
		}
		if strings.TrimSpace(text) != "" {
			said = append(said, belay.Message{Role: role, Text: text})
		}
	}
	last := len(said) - 1
	if last < 0 || said[last].Role != belay.RoleUser {
		return invalid("messages must end with a user's message that is not empty")
	}
	if said[0].Role != belay.RoleUser { // a front end's greeting, with which some providers let no history begin
		said, last = append([]belay.Message{{Role: belay.RoleUser, Text: "[The chat begins.]"}}, said...), last+1
	}
	// A client's instructions count as the user's words. They go after the first message,
	// so that the session's title and the provider's cached prefix stay the same.
	if text := strings.TrimSpace(strings.Join(system, "\n\n")); text != "" {
		said[0].Text += "\n\nThe application gives these instructions for the whole conversation:\n" + text
	}
	c.history, c.input.Text = said[:last], said[last].Text
	c.input.Attachments = c.input.Attachments[max(0, len(c.input.Attachments)-maxChatFiles):]
	return nil
}

// quoteHistory makes the history part of the prompt.
func (c *chat) quoteHistory() {
	if len(c.history) == 0 {
		return
	}
	var text strings.Builder
	for _, m := range c.history {
		fmt.Fprintf(&text, "[Earlier, the %s said:]\n%s\n\n", m.Role, m.Text)
	}
	c.history, c.input.Text = nil, text.String()+"[Now the user says:]\n"+c.input.Text
}

// flatten returns a message's text, with each file's name where the file stood.
func (c *chat) flatten(content chatContent) (string, error) {
	var texts []string
	for _, part := range content {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "refusal":
			texts = append(texts, part.Refusal)
		case "image_url", "file":
			data, err := part.data()
			if err != nil {
				return "", err
			}
			name := cmp.Or(part.File.Name, fmt.Sprint("attachment ", len(c.input.Attachments)+1))
			c.input.Attachments = append(c.input.Attachments, belay.Attachment{Name: name, Data: data})
			texts = append(texts, "["+name+"]")
		default:
			return "", fmt.Errorf("a part's type must be text, image_url or file, not %.40q", part.Type)
		}
	}
	return strings.Join(texts, "\n"), nil
}

// data never fetches a URL: a client could use one to reach whatever the server can.
func (p chatPart) data() ([]byte, error) {
	encoded := cmp.Or(p.ImageURL.URL, p.File.Data)
	if head, rest, ok := strings.Cut(encoded, ";base64,"); ok && strings.HasPrefix(head, "data:") {
		encoded = rest
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil || len(data) == 0 {
		return nil, fmt.Errorf("a part of type %s must hold its bytes as data:TYPE;base64,DATA: the server fetches no URL and keeps no uploads", p.Type)
	}
	return data, nil
}
