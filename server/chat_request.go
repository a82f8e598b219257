package server

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/schema"
)

const maxChatMessages = 10_000

// continuePrompt stands for a front end's Continue button, which adds the reply to the message that it has.
const continuePrompt = "[Continue your last message from exactly where it ends, and repeat none of it.]"

// A chat is what an agent can use of OpenAI's request. The model, its sampling and its tools are the agent's own.
type chat struct {
	history []belay.Message
	input   belay.Input

	stream, includeUsage bool

	parts, files int // how many have been read
	unanswered   int // the files that no reply follows
}

func parseChat(data []byte) (*chat, error) {
	body, err := parseBody(data)
	if err != nil {
		return nil, err
	}
	c, n := new(chat), 1
	var messages, options, format, toolChoice value
	_, err = fields{
		{"messages", &messages}, {"stream", &c.stream}, {"stream_options", &options},
		{"response_format", &format}, {"n", &n}, {"tool_choice", &toolChoice},
	}.read("", body)
	switch {
	case err != nil:
		return nil, err
	case n > 1:
		return nil, invalid("n must be 1: an agent's run has effects, and is made once")
	case forcesCall(toolChoice):
		return nil, invalid("tool_choice must be auto or none: the agent calls its own tools, and never the client's")
	}
	if _, err := (fields{{"include_usage", &c.includeUsage}}).read("stream_options.", options); err != nil {
		return nil, err
	}
	if c.input.Schema, err = parseFormat(format); err != nil {
		return nil, err
	}
	said, err := c.readMessages(messages)
	if err != nil {
		return nil, err
	}
	return c, c.arrange(said)
}

// forcesCall reads a tool_choice, which is a word, or an object with the word as its type.
func forcesCall(choice value) bool {
	var word string
	err := choice.decode("", &word)
	if choice.kind() == "object" {
		_, err = fields{{"type", &word}}.read("", choice)
	}
	return err != nil || word != "" && word != "auto" && word != "none"
}

func parseFormat(format value) (json.RawMessage, error) {
	var kind string
	var named value
	if _, err := (fields{{"type", &kind}, {"json_schema", &named}}).read("response_format.", format); err != nil {
		return nil, err
	}
	answer := json.RawMessage(`{"type":"object"}`)
	switch kind {
	case "", "text":
		return nil, nil
	case "json_object":
		return answer, nil
	case "json_schema":
		if _, err := (fields{{"schema", &answer}}).read("response_format.json_schema.", named); err != nil {
			return nil, err
		}
		if err := checkSchemaSize(answer); err != nil {
			return nil, err
		}
		// The turn would refuse it too, but only after the history was stored.
		if _, err := schema.Compile(answer); err != nil {
			return nil, invalid("response_format's schema cannot be used: %v", err)
		}
		return answer, nil
	}
	return nil, invalid("response_format.type must be text, json_object or json_schema")
}

// roleSystem marks a client's instructions until [chat.arrange] has found them a place.
const roleSystem belay.MessageRole = "system"

// readMessages returns those that have any text. A history holds only text, so all files go with the prompt.
func (c *chat) readMessages(list value) (said []belay.Message, _ error) {
	messages, err := list.items("messages", maxChatMessages)
	if err != nil {
		return nil, err
	}
	roles, contents, lastReply := make([]string, len(messages)), make([]value, len(messages)), -1
	for i, m := range messages {
		if _, err := (fields{{"role", &roles[i]}, {"content", &contents[i]}}).read(fmt.Sprintf("messages[%d].", i), m); err != nil {
			return nil, err
		}
		roles[i] = strings.ToLower(roles[i])
		if roles[i] == "assistant" && len(contents[i]) > len(`""`) { // and not a place for the coming reply
			lastReply = i
		}
	}
	for i, content := range contents {
		role := belay.MessageRole(roles[i])
		var texts []string
		in := inMessage
		switch role {
		case belay.RoleUser, belay.RoleAssistant, roleSystem:
		case "developer":
			role = roleSystem
		case "tool", "function":
			role, texts, in = belay.RoleUser, []string{toolHeading}, inToolMessage
		default:
			return nil, invalid("messages[%d].role must be system, developer, user, assistant or tool", i)
		}
		name := fmt.Sprintf("messages[%d].content", i)
		if texts, err = c.appendContent(texts, name, content, i <= lastReply, in); err != nil {
			return nil, err
		}
		text, err := join(name, texts, "\n")
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(text) != "" {
			said = append(said, belay.Message{Role: role, Text: text})
		}
	}
	return said, nil
}

// arrange makes a prompt, and a history that begins with the user.
func (c *chat) arrange(said []belay.Message) (err error) {
	if len(said) == 0 {
		return invalid("messages has no text and no file: send at least one message that is not empty")
	}
	isSystem := func(m belay.Message) bool { return m.Role == roleSystem }
	end := len(said)
	for end > 0 && isSystem(said[end-1]) {
		end--
	}
	// With no user's message to answer, the instructions at the end are the prompt.
	if end == 0 || said[end-1].Role == belay.RoleAssistant {
		prompt := continuePrompt
		if end < len(said) {
			if prompt, err = join("the system messages", textsOf(said[end:]), "\n\n"); err != nil {
				return err
			}
		}
		said = append(said[:end], belay.Message{Role: belay.RoleUser, Text: prompt})
	}
	system := slices.DeleteFunc(slices.Clone(said), func(m belay.Message) bool { return !isSystem(m) })
	said = slices.DeleteFunc(said, isSystem)
	if said[0].Role != belay.RoleUser { // a front end's greeting, with which some providers let no history begin
		said = slices.Insert(said, 0, belay.Message{Role: belay.RoleUser, Text: "[The chat begins.]"})
	}
	// A client's instructions count as the user's words. They go after the first message,
	// so that the session's title and the provider's cached prefix stay the same.
	if len(system) > 0 {
		texts := append([]string{said[0].Text}, textsOf(system)...)
		texts[1] = "The application gives these instructions for the whole conversation:\n" + texts[1]
		if said[0].Text, err = join("the first message, with the system messages,", texts, "\n\n"); err != nil {
			return err
		}
	}
	last := len(said) - 1
	c.history, c.input.Text = said[:last], said[last].Text
	return nil
}

func textsOf(messages []belay.Message) []string {
	texts := make([]string, len(messages))
	for i, m := range messages {
		texts[i] = m.Text
	}
	return texts
}

// join refuses a text that is too long before it makes it.
func join(what string, texts []string, separator string) (string, error) {
	size := -len(separator)
	for _, text := range texts {
		size += len(separator) + len(text)
	}
	if size > maxText {
		return "", textTooLong(what)
	}
	return strings.Join(texts, separator), nil
}

// quoteHistory makes the history part of the prompt.
func (c *chat) quoteHistory() (err error) {
	if len(c.history) == 0 {
		return nil
	}
	var texts []string
	for _, m := range c.history {
		texts = append(texts, fmt.Sprintf("[Earlier, the %s said:]\n", m.Role), m.Text, "\n\n")
	}
	c.history = nil
	c.input.Text, err = join("the conversation", append(texts, "[Now the user says:]\n", c.input.Text), "")
	return err
}
