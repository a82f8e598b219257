package mockllm

import (
	"cmp"
	"encoding/json"
	"net/http"
)

// ollamaShown is the answer to /api/show.
func (s *Server) ollamaShown() response {
	return response{status: http.StatusOK, chunks: []string{encode(object{
		"capabilities": []string{"completion", "tools", "vision", "thinking"},
		"model_info":   object{"general.architecture": "llama", "llama.context_length": cmp.Or(s.Window, 32768)},
	})}}
}

func parseOllama(_ *Server, r *Request) error {
	var body struct {
		Model    string
		Messages []struct {
			Role, Content, Thinking string
			Images                  []string
			ToolName                string `json:"tool_name"`
			ToolCallID              string `json:"tool_call_id"`
			ToolCalls               []struct {
				ID       string
				Function struct {
					Name      string
					Arguments json.RawMessage
				}
			} `json:"tool_calls"`
		}
		Tools []struct {
			Type     string
			Function struct {
				Name, Description string
				Parameters        json.RawMessage
			}
		}
		Stream          bool
		Truncate, Shift *bool
		Think, Format   any
		Options         struct {
			Temperature float64
			NumCtx      int `json:"num_ctx"`
			NumPredict  int `json:"num_predict"`
		}
	}
	if err := strict(r.Body, &body); err != nil {
		return err
	}
	r.Model, r.OutputLimit = body.Model, body.Options.NumPredict
	if body.Options.NumCtx < 1 || body.Truncate == nil || *body.Truncate || body.Shift == nil || *body.Shift {
		return refuse("the real server would drop input without a word")
	}
	for _, t := range body.Tools {
		if err := r.addTool(`.`, t.Function.Name, t.Function.Parameters); err != nil {
			return err
		}
	}
	for _, in := range body.Messages {
		switch in.Role {
		case "system":
			r.Instructions += in.Content
			continue
		case "tool":
			m := r.open("tool")
			m.Results = append(m.Results, Result{CallID: in.ToolCallID, Text: in.Content})
		default:
			r.Messages = append(r.Messages, Message{Role: in.Role, Text: in.Content, Reasoned: in.Thinking != ""})
		}
		m := r.open(in.Role)
		for _, image := range in.Images {
			if err := m.addFile("image/png", image, imageTypes...); err != nil {
				return err
			}
		}
		for _, c := range in.ToolCalls {
			if err := m.addCall(c.ID, c.Function.Name, string(c.Function.Arguments)); err != nil {
				return err
			}
		}
	}
	return r.checkRounds(``, "calls and results do not pair")
}

// ollamaCalls sends arguments that are not JSON as a string, though the real server has
// parsed them and never would.
func ollamaCalls(reply Reply) (calls []object) {
	for _, c := range reply.Calls {
		var args any = json.RawMessage(c.Args)
		if !json.Valid([]byte(c.Args)) {
			args = c.Args
		}
		calls = append(calls, object{"id": c.ID, "function": object{"name": c.Name, "arguments": args}})
	}
	return calls
}

func ollamaEvents(r *Request, reply Reply) (body, end []string) {
	add := func(key string, value any) {
		body = append(body, encode(object{"message": object{"role": "assistant", "content": "", key: value}, "done": false})+"\n")
	}
	for _, piece := range pieces(reply.Reasoning) {
		add("thinking", piece)
	}
	for _, piece := range pieces(reply.Text) {
		add("content", piece)
	}
	for _, call := range ollamaCalls(reply) {
		add("tool_calls", []object{call})
	}
	reply.Reasoning, reply.Text, reply.Calls = "", "", nil
	return body, []string{encode(ollamaDocument(r, reply)) + "\n"}
}

func ollamaDocument(_ *Request, reply Reply) object {
	return object{
		"message": object{"role": "assistant", "content": reply.Text, "thinking": reply.Reasoning, "tool_calls": ollamaCalls(reply)},
		"done":    true, "done_reason": reply.ending("stop", "stop", "length", "stop"),
		"prompt_eval_count": reply.InputTokens, "eval_count": OutputTokens,
	}
}

func ollamaError(_ int, message string) object { return object{"error": message} }

func ollamaOverflow(*Request, int) object {
	return object{"error": "the input length exceeds the context length"}
}
