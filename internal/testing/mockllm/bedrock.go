package mockllm

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"slices"
	"strings"
)

type bedrockBlock struct {
	Text       *string
	CachePoint *struct{ Type string }
	Image      *bedrockFile
	Document   *bedrockFile
	ToolUse    *struct {
		ToolUseID, Name string
		Input           json.RawMessage
	}
	ToolResult *struct {
		ToolUseID, Status string
		Content           []bedrockBlock
	}
	ReasoningContent *struct {
		ReasoningText   struct{ Text, Signature string }
		RedactedContent []byte
	}
}

type bedrockFile struct {
	Format, Name string
	Source       struct{ Bytes string }
}

type bedrockRequest struct {
	System   []bedrockBlock
	Messages []struct {
		Role    string
		Content []bedrockBlock
	}
	ToolConfig struct {
		Tools []struct {
			ToolSpec struct {
				Name        string
				Description *string
				InputSchema struct{ JSON json.RawMessage }
			}
		}
		ToolChoice struct{ Any *struct{} }
	}
	InferenceConfig struct {
		MaxTokens   int
		Temperature float64
	}
	OutputConfig struct {
		Effort     string
		TextFormat struct {
			Type      string
			Structure struct{ JSONSchema struct{ Name, Schema string } }
		}
	}
	AdditionalModelRequestFields object
}

func parseBedrock(_ *Server, r *Request) error {
	var body bedrockRequest
	if err := strict(r.Body, &body); err != nil {
		return err
	}
	r.OutputLimit = body.InferenceConfig.MaxTokens
	var system Message
	documents := map[string]bool{}
	if err := system.addBedrockBlocks("system", body.System, documents); err != nil {
		return err
	}
	r.Instructions = system.Text
	for _, t := range body.ToolConfig.Tools {
		if d := t.ToolSpec.Description; d != nil && *d == "" {
			return refuse("toolSpec.description: Member must have length greater than or equal to 1")
		}
		if err := r.addTool(`^[a-zA-Z0-9_-]{1,64}$`, t.ToolSpec.Name, t.ToolSpec.InputSchema.JSON); err != nil {
			return err
		}
	}
	for i, in := range body.Messages {
		m := Message{Role: in.Role}
		if err := m.addBedrockBlocks(in.Role, in.Content, documents); err != nil {
			return err
		}
		has := func(is func(bedrockBlock) bool) bool { return slices.ContainsFunc(in.Content, is) }
		switch {
		case in.Role != [...]string{"user", "assistant"}[i%2]:
			return refuse("A conversation must start with a user message, and alternate between user and assistant roles.")
		case !has(func(b bedrockBlock) bool { return b.CachePoint == nil }):
			return refuse("The content field in the Message object at messages.%d is empty.", i)
		case has(func(b bedrockBlock) bool { return b.Document != nil }) && !has(func(b bedrockBlock) bool { return b.Text != nil }):
			return refuse("A text block must be included when using documents.")
		case len(m.Calls)+len(m.Results) > 0 && len(r.Tools) == 0:
			return refuse("The toolConfig field must be defined when using toolUse and toolResult content blocks.")
		}
		r.Messages = append(r.Messages, m)
	}
	return r.checkRounds(`^[a-zA-Z0-9_-]{1,64}$`, "Expected toolResult blocks for the ids of the toolUse blocks before them.")
}

func (m *Message) addBedrockBlocks(role string, blocks []bedrockBlock, documents map[string]bool) (err error) {
	for _, b := range blocks {
		switch {
		case b.CachePoint != nil:
		case b.Text != nil && strings.TrimSpace(*b.Text) != "":
			m.Text += *b.Text
		case b.Image != nil && role == "user":
			err = m.addFile("image/"+b.Image.Format, b.Image.Source.Bytes, imageTypes...)
		case b.Document != nil && role == "user":
			if name := b.Document.Name; documents[name] || !matches(`^[a-zA-Z0-9()\[\]-]{1,200}$`, name) {
				return refuse("The document name %q is a duplicate or is not valid.", name)
			}
			documents[b.Document.Name] = true
			err = m.addFile("application/"+b.Document.Format, b.Document.Source.Bytes, pdfType)
		case b.ToolUse != nil && role == "assistant":
			err = m.addCall(b.ToolUse.ToolUseID, b.ToolUse.Name, string(b.ToolUse.Input))
		case b.ToolResult != nil && role == "user" && m.Text == "":
			var inner Message
			err = inner.addBedrockBlocks(role, b.ToolResult.Content, documents)
			m.Role, m.Files = "tool", append(m.Files, inner.Files...)
			m.Results = append(m.Results, Result{CallID: b.ToolResult.ToolUseID, Text: inner.Text})
		case b.ReasoningContent != nil && role == "assistant":
			m.Reasoned = true
			if reasoning := b.ReasoningContent.ReasoningText; reasoning.Signature != sign(reasoning.Text) {
				return refuse("Invalid `signature` in `thinking` block")
			}
		default:
			return refuse("A content block is blank, misplaced, or not valid for the role %q.", role)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Frame returns a message of AWS's event stream. The kind is "event" or "exception".
func Frame(kind, name, payload string) string {
	var headers []byte
	for _, h := range [][2]string{{":" + kind + "-type", name}, {":content-type", "application/json"}, {":message-type", kind}} {
		const stringType = 7
		headers = append(append(append(headers, byte(len(h[0]))), h[0]...), stringType)
		headers = append(binary.BigEndian.AppendUint16(headers, uint16(len(h[1]))), h[1]...)
	}
	summed := func(data []byte) []byte { return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)) }
	prelude := binary.BigEndian.AppendUint32(nil, uint32(16+len(headers)+len(payload)))
	prelude = summed(binary.BigEndian.AppendUint32(prelude, uint32(len(headers))))
	return string(summed(slices.Concat(prelude, headers, []byte(payload))))
}

func bedrockEvents(_ *Request, reply Reply) (body, end []string) {
	frame := func(name string, data object) string { return Frame("event", name, encode(data)) }
	body = append(body, frame("messageStart", object{"role": "assistant"}))
	index := 0
	add := func(name, key string, value object) {
		body = append(body, frame(name, object{"contentBlockIndex": index, key: value}))
	}
	stop := func() {
		body = append(body, frame("contentBlockStop", object{"contentBlockIndex": index}))
		index++
	}
	if reply.Reasoning != "" {
		for _, piece := range pieces(reply.Reasoning) {
			add("contentBlockDelta", "delta", object{"reasoningContent": object{"text": piece}})
		}
		add("contentBlockDelta", "delta", object{"reasoningContent": object{"signature": sign(reply.Reasoning)}})
		stop()
	}
	if reply.Text != "" {
		for _, piece := range pieces(reply.Text) {
			add("contentBlockDelta", "delta", object{"text": piece})
		}
		stop()
	}
	for _, c := range reply.Calls {
		add("contentBlockStart", "start", object{"toolUse": object{"toolUseId": c.ID, "name": c.Name}})
		for _, piece := range pieces(c.Args) {
			add("contentBlockDelta", "delta", object{"toolUse": object{"input": piece}})
		}
		stop()
	}
	return body, []string{frame("messageStop", object{"stopReason": bedrockStop(reply)}), frame("metadata", object{"usage": bedrockUsage(reply)})}
}

func bedrockDocument(_ *Request, reply Reply) object {
	content := []object{}
	if reply.Reasoning != "" {
		content = append(content, object{"reasoningContent": object{"reasoningText": object{"text": reply.Reasoning, "signature": sign(reply.Reasoning)}}})
	}
	if reply.Text != "" {
		content = append(content, object{"text": reply.Text})
	}
	for _, c := range reply.Calls {
		content = append(content, object{"toolUse": object{"toolUseId": c.ID, "name": c.Name, "input": json.RawMessage(c.Args)}})
	}
	return object{"output": object{"message": object{"role": "assistant", "content": content}}, "stopReason": bedrockStop(reply), "usage": bedrockUsage(reply)}
}

func bedrockStop(reply Reply) string {
	return reply.ending("end_turn", "tool_use", "max_tokens", "guardrail_intervened")
}

func bedrockUsage(reply Reply) object {
	return object{"inputTokens": reply.InputTokens - reply.CachedTokens, "cacheReadInputTokens": reply.CachedTokens, "outputTokens": OutputTokens}
}

func bedrockError(_ int, message string) object { return object{"message": message} }

func bedrockOverflow(*Request, int) object {
	return object{"message": "Input is too long for requested model."}
}

// bedrockException frames an error whose member "type" names the exception.
func bedrockException(body string) string {
	var e struct{ Type string }
	_ = json.Unmarshal([]byte(body), &e) // any other body is a fault of the stream
	return Frame("exception", cmp.Or(e.Type, "modelStreamErrorException"), body)
}
