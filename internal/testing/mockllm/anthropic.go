package mockllm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
)

type anthropicBlock struct {
	Type, Text, Thinking, Signature, Data string
	ID, Name                              string
	Content                               textOrParts[anthropicBlock]
	Input                                 json.RawMessage
	ToolUseID                             string `json:"tool_use_id"`
	IsError                               bool   `json:"is_error"`
	CacheControl                          object `json:"cache_control"`
	Source                                struct {
		Type, Data string
		MediaType  string `json:"media_type"`
	}
}

type anthropicRequest struct {
	Version  string `json:"anthropic_version"`
	Model    string
	System   []anthropicBlock
	Messages []struct {
		Role    string
		Content []anthropicBlock
	}
	Tools []struct {
		Type, Name, Description string
		Eager                   bool            `json:"eager_input_streaming"`
		InputSchema             json.RawMessage `json:"input_schema"`
	}
	Stream      bool
	Temperature float64
	Thinking    struct {
		Type, Display string
		Budget        int `json:"budget_tokens"`
	}
	TopP         float64 `json:"top_p"`
	MaxTokens    int     `json:"max_tokens"`
	CacheControl object  `json:"cache_control"`
	OutputConfig struct {
		Effort string
		Format object
	} `json:"output_config"`
	ToolChoice struct{ Type string } `json:"tool_choice"`
}

// signature binds thinking to all that came before the message at index.
func (body *anthropicRequest) signature(index int, thinking string) string {
	return sign(body.System, body.Tools, body.Messages[:index], thinking)
}

func parseAnthropic(_ *Server, r *Request) error {
	var body anthropicRequest
	if err := strict(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.NoTools, r.OutputLimit = cmp.Or(r.Model, body.Model), body.ToolChoice.Type == "none", body.MaxTokens
	switch {
	case r.Wire == Vertex && (body.Model != "" || body.Version != "vertex-2023-10-16"), r.Wire != Vertex && body.Version != "":
		return refuse("the model and anthropic_version: one is required, and the other is not permitted")
	case !body.Stream:
		return refuse("this server only streams")
	case r.Header.Get("Anthropic-Version") != "2023-06-01":
		return refuse("anthropic-version: header is required")
	case body.MaxTokens < 1:
		return refuse("max_tokens: Field required")
	case strings.Count(string(r.Body), `"cache_control":`) > 4:
		return refuse("A maximum of 4 blocks with cache_control may be provided.")
	case len(body.Messages) > 0 && body.Messages[0].Role != "user":
		return refuse(`messages: first message must use the "user" role`)
	}
	for _, block := range body.System {
		r.Instructions += block.Text
		if strings.TrimSpace(block.Text) == "" {
			return refuse("system: text content blocks must contain non-whitespace text")
		}
	}
	for _, t := range body.Tools {
		if t.Type == "web_search_20250305" {
			continue
		}
		var schema struct{ Properties object }
		_ = json.Unmarshal(t.InputSchema, &schema) // addTool checks the rest
		for name := range schema.Properties {
			if !matches(`^[a-zA-Z0-9_.-]{1,64}$`, name) {
				return refuse("input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")
			}
		}
		if err := r.addTool(`^[a-zA-Z0-9_-]{1,128}$`, t.Name, t.InputSchema); err != nil {
			return err
		}
	}
	for i, in := range body.Messages {
		if len(in.Content) == 0 {
			return refuse("messages.%d: all messages must have non-empty content", i)
		}
		m := Message{Role: in.Role}
		for _, block := range in.Content {
			if block.Type == "thinking" && block.Signature != body.signature(i, block.Thinking) {
				return refuse("messages.%d: Invalid `signature` in `thinking` block. The block is bound to a different conversation.", i)
			}
			if err := m.addBlock(in.Role, block); err != nil {
				return err
			}
		}
		r.Messages = append(r.Messages, m)
	}
	return r.checkRounds(`^[a-zA-Z0-9_-]+$`, "`tool_use` ids were found without `tool_result` blocks immediately after.")
}

func (m *Message) addBlock(role string, b anthropicBlock) error {
	switch role + " " + b.Type {
	case "user text", "assistant text":
		m.Text += b.Text
		if strings.TrimSpace(b.Text) == "" {
			return refuse("messages: text content blocks must contain non-whitespace text")
		}
	case "user image":
		return m.addFile(b.Source.MediaType, b.Source.Data, imageTypes...)
	case "user document":
		return m.addFile(b.Source.MediaType, b.Source.Data, pdfType)
	case "user tool_result":
		if m.Text != "" || m.Files != nil && m.Results == nil {
			return refuse("`tool_result` blocks must come first in their message")
		}
		content := Message{Text: b.Content.Text}
		for _, inner := range b.Content.Parts {
			if err := content.addBlock(role, inner); err != nil {
				return err
			}
		}
		m.Role, m.Results, m.Files = "tool", append(m.Results, Result{b.ToolUseID, content.Text}), append(m.Files, content.Files...)
	case "assistant tool_use":
		return m.addCall(b.ID, b.Name, string(b.Input))
	case "assistant thinking", "assistant redacted_thinking":
		m.Reasoned = true
	default:
		return refuse("a block of type %q is not valid for the role %q", b.Type, role)
	}
	return nil
}

func anthropicContent(r *Request, reply Reply) []object {
	blocks := []object{}
	if reply.Reasoning != "" {
		var body anthropicRequest
		_ = json.Unmarshal(r.Body, &body) // it has been parsed before
		blocks = append(blocks, object{"type": "thinking", "thinking": reply.Reasoning, "signature": body.signature(len(body.Messages), reply.Reasoning)})
	}
	if reply.Text != "" {
		blocks = append(blocks, object{"type": "text", "text": reply.Text})
	}
	for _, c := range reply.Calls {
		blocks = append(blocks, object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": json.RawMessage(c.Args)})
	}
	return blocks
}

func anthropicEvents(r *Request, reply Reply) (body, end []string) {
	usage := anthropicUsage(reply)
	usage["output_tokens"] = 1
	body = append(body,
		named("message_start", object{"message": object{"type": "message", "role": "assistant", "content": []object{}, "usage": usage}}),
		named("ping", object{}))
	for i, block := range anthropicContent(r, reply) {
		body, end = append(body, end...), nil
		begun, deltas := maps.Clone(block), []string{}
		add := func(kind, key string, pieces ...string) {
			for _, piece := range pieces {
				deltas = append(deltas, named("content_block_delta", object{"index": i, "delta": object{"type": kind, key: piece}}))
			}
		}
		switch block["type"] {
		case "thinking":
			begun["thinking"], begun["signature"] = "", ""
			add("thinking_delta", "thinking", pieces(reply.Reasoning)...)
			add("signature_delta", "signature", block["signature"].(string))
		case "text":
			begun["text"] = ""
			add("text_delta", "text", pieces(reply.Text)...)
		default:
			begun["input"] = object{}
			add("input_json_delta", "partial_json", pieces(string(block["input"].(json.RawMessage)))...)
		}
		body = append(append(body, named("content_block_start", object{"index": i, "content_block": begun})), deltas...)
		end = append(end, named("content_block_stop", object{"index": i}))
	}
	return body, append(end,
		named("message_delta", object{"delta": object{"stop_reason": anthropicStop(reply)}, "usage": object{"output_tokens": OutputTokens}}),
		named("message_stop", object{}))
}

func anthropicDocument(r *Request, reply Reply) object {
	return object{
		"type": "message", "role": "assistant", "content": anthropicContent(r, reply),
		"stop_reason": anthropicStop(reply), "usage": anthropicUsage(reply),
	}
}

func anthropicStop(reply Reply) string {
	return reply.ending("end_turn", "tool_use", "max_tokens", "refusal")
}

func anthropicUsage(reply Reply) object {
	return object{
		"input_tokens": reply.InputTokens - reply.CachedTokens, "cache_read_input_tokens": reply.CachedTokens,
		"output_tokens": OutputTokens, "output_tokens_details": object{"thinking_tokens": ReasoningTokens},
	}
}

func anthropicError(status int, message string) object {
	kind := map[int]string{
		400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
		404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
	}[status]
	return object{"type": "error", "request_id": "req_401", "error": object{"type": cmp.Or(kind, "api_error"), "message": message}}
}

func anthropicOverflow(r *Request, window int) object {
	if r.Tokens() > window {
		return anthropicError(http.StatusBadRequest, fmt.Sprintf("prompt is too long: %d tokens > %d maximum", r.Tokens(), window))
	}
	return anthropicError(http.StatusBadRequest,
		fmt.Sprintf("input length and `max_tokens` exceed context limit: %d + %d > %d", r.Tokens(), r.OutputLimit, window))
}
