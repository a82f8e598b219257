package mockllm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type responsesItem struct {
	Type, ID, Role, Status, Phase string
	Name, Arguments               string
	CallID                        string `json:"call_id"`
	Encrypted                     string `json:"encrypted_content"`
	Summary                       []object
	Content                       []responsesPart
	Output                        textOrParts[responsesPart]
}

type responsesPart struct {
	Type, Text, Detail, Filename string
	Annotations                  []object
	ImageURL                     string `json:"image_url"`
	FileData                     string `json:"file_data"`
}

type responsesRequest struct {
	Model, Instructions string
	Input               []responsesItem
	Tools               []struct {
		Type, Name, Description string
		Parameters              json.RawMessage
		Strict                  *bool
	}
	Stream          bool
	Text            struct{ Format object }
	Store           *bool
	Include         []string
	Temperature     float64
	Reasoning       struct{ Effort, Summary string }
	TopP            float64 `json:"top_p"`
	CacheKey        string  `json:"prompt_cache_key"`
	MaxOutputTokens int     `json:"max_output_tokens"`
	ToolChoice      string  `json:"tool_choice"`
}

func parseResponses(_ *Server, r *Request) error {
	var body responsesRequest
	if err := strict(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.Instructions, r.NoTools, r.OutputLimit = body.Model, body.Instructions, body.ToolChoice == "none", body.MaxOutputTokens
	switch {
	case !body.Stream || body.Store == nil || *body.Store:
		return refuse("this server only streams, and stores nothing")
	case len(body.CacheKey) > 64:
		return refuse("Invalid 'prompt_cache_key': string too long")
	case r.OutputLimit != 0 && r.OutputLimit < 16:
		return refuse("Invalid 'max_output_tokens': integer below minimum value")
	}
	for _, t := range body.Tools {
		if t.Type == "web_search" {
			continue
		}
		if t.Strict == nil || *t.Strict {
			return refuse("tool %q is strict, so all of its properties must be required", t.Name)
		}
		if err := r.addTool(`^[a-zA-Z0-9_-]{1,64}$`, t.Name, t.Parameters); err != nil {
			return err
		}
	}
	for i, item := range body.Input {
		if err := cmp.Or(checkLinks(body.Input, i), r.addItem(item)); err != nil {
			return err
		}
	}
	return r.checkRounds(`^.{1,64}$`, "No tool output found for function call.")
}

// checkLinks requires reasoning to come with the items that it led to. Their ids share a
// number: rs_7 leads to msg_7 or fc_7_0.
func checkLinks(items []responsesItem, i int) error {
	number := func(id string) string { return append(strings.Split(id, "_"), "")[1] }
	item := items[i]
	switch {
	case item.ID == "":
	case item.Type != "reasoning":
		reasoning := "rs_" + number(item.ID)
		if !slices.ContainsFunc(items[:i], func(other responsesItem) bool { return other.ID == reasoning }) {
			return refuse("Item '%s' of type '%s' was provided without its required 'reasoning' item: '%s'.", item.ID, item.Type, reasoning)
		}
	case item.Encrypted == "":
		return refuse("Item with id '%s' not found. Items are not persisted when `store` is set to false.", item.ID)
	case item.Encrypted != sign(item.ID):
		return refuse("The encrypted content for item %s could not be verified.", item.ID)
	case item.Summary == nil:
		return refuse("Missing required parameter: 'input[%d].summary'.", i)
	case i+1 == len(items) || number(items[i+1].ID) != number(item.ID):
		return refuse("Item '%s' of type 'reasoning' was provided without its required following item.", item.ID)
	}
	return nil
}

func (r *Request) addItem(item responsesItem) error {
	switch {
	case item.Type == "reasoning":
		r.open("assistant").Reasoned = true
		return nil
	case item.Type == "function_call":
		return r.open("assistant").addCall(item.CallID, item.Name, item.Arguments)
	case item.Type == "function_call_output":
		round := r.open("tool")
		output := Message{Role: "user", Text: item.Output.Text}
		err := output.addParts(item.Output.Parts)
		round.Results, round.Files = append(round.Results, Result{item.CallID, output.Text}), append(round.Files, output.Files...)
		return err
	case item.Type != "message" || len(item.Content) == 0:
		return refuse("an item of type %q is empty or not valid", item.Type)
	case item.Role == "user":
		r.Messages = append(r.Messages, Message{Role: "user"})
	}
	return r.open(item.Role).addParts(item.Content)
}

func (m *Message) addParts(parts []responsesPart) (err error) {
	for _, p := range parts {
		switch m.Role + " " + p.Type {
		case "user input_text", "assistant output_text":
			m.Text += p.Text
		case "user input_image":
			err = cmp.Or(err, m.addDataURL(p.ImageURL, imageTypes...))
		case "user input_file":
			err = cmp.Or(err, m.addDataURL(p.FileData, pdfType))
		default:
			return refuse("Invalid value: '%s' for the role '%s'.", p.Type, m.Role)
		}
	}
	return err
}

func responsesOutput(r *Request, reply Reply) (items []object) {
	if reply.Reasoning != "" {
		id := fmt.Sprintf("rs_%d", r.serial)
		item := object{"type": "reasoning", "id": id, "summary": []object{{"type": "summary_text", "text": reply.Reasoning}}}
		var body responsesRequest
		if json.Unmarshal(r.Body, &body) == nil && slices.Contains(body.Include, "reasoning.encrypted_content") {
			item["encrypted_content"] = sign(id)
		}
		items = append(items, item)
	}
	if reply.Text != "" {
		items = append(items, object{
			"type": "message", "id": fmt.Sprintf("msg_%d", r.serial), "role": "assistant", "status": "completed",
			"phase":   reply.ending("final_answer", "commentary", "final_answer", "final_answer"),
			"content": []object{{"type": "output_text", "text": reply.Text, "annotations": []object{}}},
		})
	}
	for i, c := range reply.Calls {
		items = append(items, object{
			"type": "function_call", "id": fmt.Sprintf("fc_%d_%d", r.serial, i), "call_id": c.ID, "name": c.Name, "arguments": c.Args,
		})
	}
	return items
}

func responsesEvents(r *Request, reply Reply) (body, end []string) {
	body = append(body, named("response.created", object{"response": object{"status": "in_progress", "output": []object{}}}))
	for i, item := range responsesOutput(r, reply) {
		body, end = append(body, end...), nil
		begun := maps.Clone(item)
		var kind, text string
		switch item["type"] {
		case "reasoning":
			kind, text, begun["summary"], begun["encrypted_content"] = "reasoning_summary_text", reply.Reasoning, []object{}, "partial"
		case "message":
			kind, text, begun["content"] = "output_text", reply.Text, []object{}
		default:
			kind, text, begun["arguments"] = "function_call_arguments", item["arguments"].(string), ""
		}
		body = append(body, named("response.output_item.added", object{"output_index": i, "item": begun}))
		for _, piece := range pieces(text) {
			body = append(body, named("response."+kind+".delta", object{"output_index": i, "item_id": item["id"], "delta": piece}))
		}
		end = append(end, named("response.output_item.done", object{"output_index": i, "item": item}))
	}
	whole := responsesDocument(r, reply)
	return body, append(end, named("response."+whole["status"].(string), object{"response": whole}))
}

func responsesDocument(r *Request, reply Reply) object {
	whole := object{
		"object": "response", "status": "completed", "error": nil, "output": append([]object{}, responsesOutput(r, reply)...),
		"usage": object{
			"input_tokens": reply.InputTokens, "input_tokens_details": object{"cached_tokens": reply.CachedTokens},
			"output_tokens": OutputTokens, "output_tokens_details": object{"reasoning_tokens": ReasoningTokens},
		},
	}
	if reason := reply.ending("", "", "max_output_tokens", "content_filter"); reason != "" {
		whole["status"], whole["incomplete_details"] = "incomplete", object{"reason": reason}
	}
	return whole
}

func responsesOverflow(*Request, int) object {
	return object{"error": object{
		"type": "invalid_request_error", "param": "input", "code": "context_length_exceeded",
		"message": "Your input exceeds the context window of this model.",
	}}
}
