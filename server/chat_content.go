package server

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
)

// maxChatParts counts the parts of all of a request's messages.
const maxChatParts = 50_000

const toolHeading = "A tool of the application returned:"

// appendContent appends the texts of a message's content, with each file's name where the file
// stood. Content is a string, a part, or a list of either. It is answered if a reply follows it.
func (c *chat) appendContent(texts []string, name string, content value, answered, inResult bool) ([]string, error) {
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
		p, err := parsePart(name, v)
		if err != nil {
			return nil, err
		}
		var problem string
		switch p.kind {
		case "text", "input_text", "output_text", "refusal":
			texts = append(texts, string(p.text))
		case "tool_result":
			// Each level of nesting reads its bytes once more, so there is only one.
			if inResult {
				return nil, invalid("%s has a tool_result inside another", name)
			}
			if texts, err = c.appendContent(append(texts, toolHeading), name, p.content, answered, true); err != nil {
				return nil, err
			}
		case "thinking", "redacted_thinking", "reasoning", "tool_use":
			// Another model's reasoning and calls, which front ends keep with its reply.
		case "image_url", "input_image", "image", "file", "input_file", "document":
			if data := decodeDataURL(string(p.data)); data != nil {
				texts = append(texts, c.attach(p.filename, data))
				if !answered {
					c.unanswered++
				}
			} else {
				problem = fmt.Sprintf("a part of type %s must hold its bytes as data:TYPE;base64,DATA: the server fetches no URL and keeps no uploads", p.kind)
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
	text, data     longText
	content        value
}

func parsePart(name string, v value) (p chatPart, err error) {
	if v.kind() != "object" {
		p.kind = "text"
		return p, v.decode(name, &p.text)
	}
	var text, file value
	path := name + "[]."
	if _, err := (fields{
		{"type", &p.kind}, {"filename", &p.filename}, {"text", &text}, {"refusal", &text}, {"content", &p.content},
		{"image_url", &file}, {"image", &file}, {"file", &file}, {"file_data", &file}, {"source", &file},
	}).read(path, v); err != nil {
		return p, err
	}
	if p.kind == "" && text != nil {
		p.kind = "text"
	}
	if file.kind() == "object" {
		if _, err := (fields{{"filename", &p.filename}, {"url", &file}, {"file_data", &file}, {"data", &file}}).read(path, file); err != nil {
			return p, err
		}
	}
	if file.kind() == "string" {
		err = file.decode(path+"url", &p.data)
	}
	return p, cmp.Or(err, text.decode(path+"text", &p.text))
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
