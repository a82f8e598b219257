package mockllm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
)

type chatMessage struct {
	Role             string          `json:"role"`
	Content          json.RawMessage `json:"content"`
	ReasoningContent *string         `json:"reasoning_content"`
	Reasoning        *string         `json:"reasoning"`
	ReasoningDetails []object        `json:"reasoning_details"`
	ToolCallID       string          `json:"tool_call_id"`
	ToolCalls        []struct {
		ID, Type     string
		Function     struct{ Name, Arguments string }
		ExtraContent struct {
			Google struct {
				Signature string `json:"thought_signature"`
			}
		} `json:"extra_content"`
	} `json:"tool_calls"`
}

func parseChat(s *Server, r *Request) error {
	var body struct {
		Model    string
		Messages []chatMessage
		Tools    []struct {
			Type     string
			Function struct {
				Name, Description string
				Parameters        json.RawMessage
			}
		}
		Stream              bool
		Temperature         float64
		StreamOptions       object  `json:"stream_options"`
		CacheControl        object  `json:"cache_control"`
		TopP                float64 `json:"top_p"`
		MaxTokens           int     `json:"max_tokens"`
		MaxCompletionTokens int     `json:"max_completion_tokens"`
		Effort              string  `json:"reasoning_effort"`
		ToolChoice          string  `json:"tool_choice"`
		CacheKey            string  `json:"prompt_cache_key"`
		ResponseFormat      object  `json:"response_format"`
		SearchOptions       object  `json:"web_search_options"`
		Plugins             []object
	}
	if err := strict(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.NoTools, r.OutputLimit = body.Model, body.ToolChoice == "none", cmp.Or(body.MaxTokens, body.MaxCompletionTokens)
	switch {
	case !body.Stream:
		return refuse("this server only streams")
	case body.Tools != nil && len(body.Tools) == 0:
		return refuse("[] is too short - 'tools'")
	case s.Vendor == "groq" && len(body.Tools) > 128:
		return refuse("'tools' : maximum number of items is 128")
	case s.Vendor == "mistral" && body.StreamOptions != nil:
		return refuse("stream_options: Extra inputs are not permitted")
	}
	for _, t := range body.Tools {
		if err := r.addTool(`^[a-zA-Z0-9_-]{1,64}$`, t.Function.Name, t.Function.Parameters); err != nil {
			return err
		}
	}
	for i, m := range body.Messages {
		if err := cmp.Or(checkVendor(s.Vendor, r, m), r.addChatMessage(i, m)); err != nil {
			return err
		}
	}
	return r.checkRounds(`^.{1,40}$`,
		"An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'.")
}

func checkVendor(vendor string, r *Request, m chatMessage) error {
	switch {
	case vendor == "deepseek" && m.Role == "assistant" && m.ReasoningContent == nil:
		return refuse("The `reasoning_content` in the thinking mode must be passed back to the API.")
	case vendor == "groq" && m.ReasoningContent != nil:
		return refuse("for 'role:assistant' the following must be satisfied: property 'reasoning_content' is unsupported")
	case vendor == "mistral" && m.Role == "user" && len(r.Messages) > 0 && r.Last().Role == "tool":
		return refuse("Unexpected role 'user' after role 'tool'")
	case vendor == "google" && len(m.ToolCalls) > 0 && m.ToolCalls[0].ExtraContent.Google.Signature == "":
		return refuse("Function call is missing a thought_signature in functionCall parts.")
	}
	for _, c := range m.ToolCalls {
		if vendor == "mistral" && !matches(`^[a-zA-Z0-9]{9}$`, c.ID) {
			return refuse("Tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9.", c.ID)
		}
	}
	return nil
}

func (r *Request) addChatMessage(index int, in chatMessage) error {
	m := Message{Role: in.Role}
	if err := m.addChatContent(in.Content); err != nil {
		return err
	}
	switch {
	case m.Text == "" && m.Files == nil && len(in.ToolCalls) == 0:
		return refuse("messages[%d] has no content", index)
	case m.Files != nil && in.Role != "user":
		return refuse("files are only allowed in messages of the role 'user'")
	case in.Role == "system" && index == 0:
		r.Instructions = m.Text
		return nil
	case in.Role == "tool":
		round := r.open("tool")
		round.Results = append(round.Results, Result{in.ToolCallID, m.Text})
		return nil
	case in.Role != "user" && in.Role != "assistant":
		return refuse("messages[%d] has the role %q", index, in.Role)
	}
	m.Reasoned = *cmp.Or(in.ReasoningContent, in.Reasoning, new("")) != "" || in.ReasoningDetails != nil
	for _, c := range in.ToolCalls {
		if err := m.addCall(c.ID, c.Function.Name, c.Function.Arguments); err != nil {
			return err
		}
	}
	r.Messages = append(r.Messages, m)
	return nil
}

func (m *Message) addChatContent(content json.RawMessage) error {
	if content == nil || json.Unmarshal(content, &m.Text) == nil {
		return nil
	}
	var parts []struct {
		Type, Text string
		ImageURL   struct{ URL string } `json:"image_url"`
		File       struct {
			Filename string
			FileData string `json:"file_data"`
		}
	}
	err := strict(content, &parts)
	for _, p := range parts {
		switch {
		case p.Type == "text":
			m.Text += p.Text
		case p.Type == "image_url":
			err = cmp.Or(err, m.addDataURL(p.ImageURL.URL, imageTypes...))
		case p.Type == "file" && p.File.Filename != "":
			err = cmp.Or(err, m.addDataURL(p.File.FileData, pdfType))
		default:
			return refuse("a part of type %q is not valid", p.Type)
		}
	}
	return err
}

func chatEvents(_ *Request, reply Reply) (body, end []string) {
	chunk := func(delta object, finish any) string {
		return event(object{
			"id": "chatcmpl-mock", "object": "chat.completion.chunk", "created": 1790000000, "model": "mock",
			"choices": []object{{"index": 0, "delta": delta, "finish_reason": finish}},
		})
	}
	body = append(body, chunk(object{"role": "assistant", "content": ""}, nil))
	for _, piece := range pieces(reply.Reasoning) {
		body = append(body, chunk(object{"reasoning_content": piece}, nil))
	}
	for _, piece := range pieces(reply.Text) {
		body = append(body, chunk(object{"content": piece}, nil))
	}
	for i, c := range reply.Calls {
		first := object{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": ""}}
		body = append(body, chunk(object{"tool_calls": []object{first}}, nil))
		for _, piece := range pieces(c.Args) {
			body = append(body, chunk(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil))
		}
	}
	return body, []string{
		chunk(object{}, chatFinish(reply)),
		event(object{"choices": []object{}, "usage": chatUsage(reply)}),
		"data: [DONE]\n\n",
	}
}

func chatDocument(_ *Request, reply Reply) object {
	var calls []object
	for _, c := range reply.Calls {
		calls = append(calls, object{"id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": c.Args}})
	}
	message := object{"role": "assistant", "content": reply.Text, "reasoning_content": reply.Reasoning, "tool_calls": calls}
	return object{
		"object": "chat.completion", "usage": chatUsage(reply),
		"choices": []object{{"index": 0, "message": message, "finish_reason": chatFinish(reply)}},
	}
}

func chatFinish(reply Reply) string {
	return reply.ending("stop", "tool_calls", "length", "content_filter")
}

func chatUsage(reply Reply) object {
	return object{
		"prompt_tokens": reply.InputTokens, "completion_tokens": OutputTokens, "total_tokens": reply.InputTokens + OutputTokens,
		"prompt_tokens_details":     object{"cached_tokens": reply.CachedTokens},
		"completion_tokens_details": object{"reasoning_tokens": ReasoningTokens},
	}
}

func openAIError(status int, message string) object {
	e := object{"message": message, "type": "invalid_request_error", "param": nil, "code": nil}
	switch {
	case status == http.StatusUnauthorized:
		e["code"] = "invalid_api_key"
	case status == http.StatusTooManyRequests:
		e["type"], e["code"] = "requests", "rate_limit_exceeded"
	case status >= 500:
		e["type"] = "server_error"
	}
	return object{"error": e}
}

func chatOverflow(r *Request, window int) object {
	return object{"error": object{
		"type": "invalid_request_error", "param": "messages", "code": "context_length_exceeded",
		"message": fmt.Sprintf("This model's maximum context length is %d tokens. However, you requested %d tokens (%d in the messages, %d in the completion).",
			window, r.Tokens()+r.OutputLimit, r.Tokens(), r.OutputLimit),
	}}
}
