package server

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/media"
)

// maxChatParts counts the parts of all of a request's messages.
const maxChatParts = 50_000

const toolHeading = "A tool of the application returned:"

// A nesting says what holds a piece of content.
type nesting int

const (
	inMessage nesting = iota
	inToolMessage
	inResultPart
)

// appendContent appends the texts of a message's content, with each file's name where the file
// stood. Content is a string, a part, or a list of either. It is answered if a reply follows it.
func (c *chat) appendContent(texts []string, name string, content value, answered bool, in nesting) ([]string, error) {
	parts := []value{content}
	if content.kind() == "array" {
		var err error
		if parts, err = content.items(name, maxChatParts); err != nil {
			return nil, err
		}
	}
	c.parts += len(parts)
	if c.parts > maxChatParts {
		return nil, invalid("the messages can have at most %d parts in all", maxChatParts)
	}
	for _, v := range parts {
		p, err := parsePart(name, v, in != inMessage)
		if err != nil {
			return nil, err
		}
		var problem string
		switch p.kind {
		case "text", "input_text", "output_text", "refusal":
			var text longText
			if err := p.text.decode(name+"[].text", &text); err != nil {
				return nil, err
			}
			texts = append(texts, string(text))
		case jsonPart:
			texts = append(texts, string(v))
		case "tool_result":
			// Each level of nesting reads its bytes once more, so there is only one.
			if in == inResultPart {
				return nil, invalid("%s has a tool_result inside another", name)
			}
			if texts, err = c.appendContent(append(texts, toolHeading), name, p.content, answered, inResultPart); err != nil {
				return nil, err
			}
		case "thinking", "redacted_thinking", "reasoning", "tool_use":
			// Another model's reasoning and calls, which front ends keep with its reply.
		case "image_url", "input_image", "image", "file", "input_file", "document":
			data, err := p.file()
			if err != nil {
				problem = err.Error()
				break
			}
			texts = append(texts, c.attach(p.filename, data))
			if !answered {
				c.unanswered++
			}
		default:
			problem = fmt.Sprintf("a part's type must be text, image_url or file, not %.40q", p.kind)
		}
		switch {
		case c.unanswered > maxAttachments:
			return nil, invalid("%s: at most %d files can follow the assistant's last message", name, maxAttachments)
		case problem == "":
		case answered:
			// A chat that began with another model comes back whole each time, so a refusal would end it for good.
			texts = append(texts, fmt.Sprintf("[A part of type %.40q is left out.]", p.kind))
		default:
			return nil, invalid("%s: %s", name, problem)
		}
	}
	return texts, nil
}

// attach keeps the latest files that a turn can take, and returns what stands for this one in the text.
func (c *chat) attach(name string, data []byte) string {
	c.files++
	name = cmp.Or(name, fmt.Sprint("attachment ", c.files))
	if len(c.input.Attachments) == maxAttachments {
		c.input.Attachments = slices.Delete(c.input.Attachments, 0, 1)
	}
	c.input.Attachments = append(c.input.Attachments, belay.Attachment{Name: name, Data: data})
	return "[" + name + "]"
}

// A chatPart is a piece of content. Front ends that speak to several vendors also send those vendors' forms of it.
type chatPart struct {
	kind, filename string
	encoding       string // of data, where a source names one
	data           longText
	text, content  value
}

// jsonPart is the kind of a tool's result that is bare JSON, and no part.
const jsonPart = "json"

func parsePart(name string, v value, inResult bool) (p chatPart, err error) {
	switch {
	case inResult && !isPart(v):
		return chatPart{kind: jsonPart}, nil
	case v.kind() != "object":
		return chatPart{kind: "text", text: v}, nil
	}
	var file value
	path := name + "[]."
	if _, err := (fields{
		{"type", &p.kind}, {"filename", &p.filename}, {"text", &p.text}, {"refusal", &p.text}, {"content", &p.content},
		{"image_url", &file}, {"image", &file}, {"file", &file}, {"file_data", &file}, {"source", &file},
	}).read(path, v); err != nil {
		return p, err
	}
	if p.kind == "" && p.text != nil {
		p.kind = "text"
	}
	if file.kind() == "object" {
		if _, err := (fields{{"type", &p.encoding}, {"filename", &p.filename}, {"url", &file}, {"file_data", &file}, {"data", &file}}).read(path, file); err != nil {
			return p, err
		}
	}
	if file.kind() == "string" {
		err = file.decode(path+"url", &p.data)
	}
	return p, err
}

// isPart tells content from a tool's own JSON, which has no type.
func isPart(v value) bool {
	if v.kind() != "object" {
		return v == nil || v.kind() == "string"
	}
	var partType value
	_, _ = fields{{"type", &partType}}.read("", v) // any value fits
	return partType.kind() == "string"
}

// file returns the bytes of a part, or why they cannot be attached.
func (p chatPart) file() ([]byte, error) {
	var data []byte
	if p.encoding == "text" {
		data = []byte(p.data)
	} else if data = decodeDataURL(string(p.data)); data == nil {
		return nil, fmt.Errorf("a part of type %s must hold its bytes as data:TYPE;base64,DATA: the server fetches no URL and keeps no uploads", p.kind)
	}
	if _, _, err := media.Sniff(data); err != nil {
		return nil, fmt.Errorf("%.80q cannot be attached: %w", cmp.Or(p.filename, p.kind), err)
	}
	return data, nil
}

// decodeDataURL also takes bare base64, and returns nil for anything else. No URL is
// fetched: a client could use one to reach whatever the server can.
func decodeDataURL(url string) []byte {
	if head, rest, ok := strings.Cut(url, ";base64,"); ok && strings.HasPrefix(head, "data:") {
		url = rest
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(url, "=\r\n"))
	if err != nil || len(data) == 0 {
		return nil
	}
	return data
}
