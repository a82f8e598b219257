package mockllm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
)

type geminiContent struct {
	Role  string
	Parts []struct {
		Text             *string
		Thought          bool
		ThoughtSignature string
		InlineData       *struct{ MimeType, Data string }
		FunctionCall     *struct {
			ID, Name string
			Args     json.RawMessage
		}
		FunctionResponse *struct {
			ID, Name string
			Response struct{ Output, Error string }
			Parts    []struct {
				InlineData struct{ MimeType, Data string }
			}
		}
	}
}

func parseGemini(_ *Server, r *Request) error {
	var body struct {
		SystemInstruction geminiContent
		Contents          []geminiContent
		Tools             []struct {
			GoogleSearch         object
			FunctionDeclarations []struct {
				Name, Description    string
				ParametersJSONSchema json.RawMessage
			}
		}
		ToolConfig struct {
			FunctionCallingConfig            struct{ Mode string }
			IncludeServerSideToolInvocations bool
		}
		GenerationConfig struct {
			Temperature, TopP  float64
			MaxOutputTokens    int
			ResponseMimeType   string
			ResponseJSONSchema object
			ThinkingConfig     struct {
				ThinkingLevel   string
				ThinkingBudget  *int
				IncludeThoughts bool
			}
		}
	}
	if err := strict(r.Body, &body); err != nil {
		return err
	}
	r.NoTools, r.OutputLimit = body.ToolConfig.FunctionCallingConfig.Mode == "NONE", body.GenerationConfig.MaxOutputTokens
	if r.URL.Query().Get("alt") != "sse" {
		return refuse("this server only streams events")
	}
	for _, p := range body.SystemInstruction.Parts {
		r.Instructions += *cmp.Or(p.Text, new(""))
	}
	for _, group := range body.Tools {
		for _, t := range group.FunctionDeclarations {
			if err := r.addTool(`^[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}$`, t.Name, t.ParametersJSONSchema); err != nil {
				return err
			}
		}
	}
	for _, content := range body.Contents {
		if err := r.addContent(content); err != nil {
			return err
		}
	}
	// This server's ids start with "call_", and it refuses any other.
	return r.checkRounds(`^(call_.*)?$`,
		"Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.")
}

func (r *Request) addContent(in geminiContent) (err error) {
	m := Message{Role: map[string]string{"user": "user", "model": "assistant"}[in.Role]}
	if m.Role == "" || len(in.Parts) == 0 {
		return refuse("contents.parts must not be empty, and the role must be user or model")
	}
	var previous Message
	if len(r.Messages) > 0 {
		previous = r.Last()
	}
	for _, p := range in.Parts {
		signed := "text"
		switch call, result := p.FunctionCall, p.FunctionResponse; {
		case call != nil:
			if previous.Role != "user" && previous.Role != "tool" {
				return refuse("Please ensure that function call turn comes immediately after a user turn or after a function response turn.")
			}
			if m.Calls == nil && p.ThoughtSignature == "" {
				return refuse("Function call is missing a thought_signature in functionCall parts.")
			}
			signed, err = call.Name, cmp.Or(err, m.addCall(call.ID, call.Name, string(call.Args)))
		case result != nil:
			if i := len(m.Results); i < len(previous.Calls) && previous.Calls[i].Name != result.Name {
				return refuse("function response parts must be named after their calls")
			}
			m.Role, m.Results = "tool", append(m.Results, Result{result.ID, result.Response.Output + result.Response.Error})
			for _, file := range result.Parts {
				err = cmp.Or(err, m.addFile(file.InlineData.MimeType, file.InlineData.Data, append([]string{pdfType}, imageTypes...)...))
			}
		case p.InlineData != nil:
			err = cmp.Or(err, m.addFile(p.InlineData.MimeType, p.InlineData.Data, append([]string{pdfType}, imageTypes...)...))
		case p.Text == nil || *p.Text == "" && p.ThoughtSignature == "":
			return refuse("Unable to submit request because it must have a text parameter.")
		case !p.Thought:
			m.Text += *p.Text
		}
		switch p.ThoughtSignature {
		case "", "skip_thought_signature_validator":
		case sign(signed):
			m.Reasoned = true
		default:
			return refuse("Corrupted thought signature.")
		}
	}
	r.Messages = append(r.Messages, m)
	return err
}

func geminiParts(reply Reply) (parts []object) {
	for _, piece := range pieces(reply.Reasoning) {
		parts = append(parts, object{"text": piece, "thought": true})
	}
	for _, piece := range pieces(reply.Text) {
		parts = append(parts, object{"text": piece})
	}
	for i, c := range reply.Calls {
		var args any = json.RawMessage(c.Args)
		if !json.Valid([]byte(c.Args)) {
			args = c.Args
		}
		part := object{"functionCall": object{"id": c.ID, "name": c.Name, "args": args}}
		if i == 0 && reply.Reasoning != "" {
			part["thoughtSignature"] = sign(c.Name)
		}
		parts = append(parts, part)
	}
	last := object{"text": ""}
	if reply.Reasoning != "" && reply.Calls == nil {
		last["thoughtSignature"] = sign("text")
	}
	return append(parts, last)
}

func geminiEvents(_ *Request, reply Reply) (body, end []string) {
	parts := geminiParts(reply)
	for _, part := range parts[:len(parts)-1] {
		body = append(body, event(object{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}}}}))
	}
	return body, []string{event(geminiLast(reply, parts[len(parts)-1:]))}
}

func geminiDocument(_ *Request, reply Reply) object { return geminiLast(reply, geminiParts(reply)) }

func geminiLast(reply Reply, parts []object) object {
	return object{
		"candidates": []object{{
			"content": object{"role": "model", "parts": parts}, "finishReason": reply.ending("STOP", "STOP", "MAX_TOKENS", "SAFETY"),
		}},
		"usageMetadata": object{
			"promptTokenCount": reply.InputTokens, "cachedContentTokenCount": reply.CachedTokens,
			"candidatesTokenCount": OutputTokens - ReasoningTokens, "thoughtsTokenCount": ReasoningTokens,
		},
	}
}

func geminiError(status int, message string) object {
	name := map[int]string{
		400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND",
		429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE", 504: "DEADLINE_EXCEEDED",
	}[status]
	return object{"error": object{"code": status, "status": cmp.Or(name, "INTERNAL"), "message": message}}
}

func geminiOverflow(r *Request, window int) object {
	return geminiError(http.StatusBadRequest,
		fmt.Sprintf("The input token count (%d) exceeds the maximum number of tokens allowed (%d).", r.Tokens(), window))
}
