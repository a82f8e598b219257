// Package textcall recognises an answer that is nothing but a tool call written
// as text, as local models write one when their server does not parse it.
package textcall

import (
	"encoding/json"
	"slices"
	"strings"
)

// markup opens a call in the chat templates of common models. Full-width bars are written
// as "|".
var markup = []string{
	"<tool_call>", "<tool_calls>", "<function_call>", "<function_calls>", "<function=", "<invoke ",
	"<|tool_call", "<|tool▁call", "<|python_tag|>", "<|DSML|", "[TOOL_CALLS]", "[TOOL_REQUEST]",
}

// Is reports whether text is only a call to one of the named tools. Prose that
// mentions or quotes a call is an answer like any other.
func Is(text string, tools []string) bool {
	text = unfence(strings.TrimSpace(text))
	head := strings.ReplaceAll(text[:min(len(text), 64)], "｜", "|")
	if slices.ContainsFunc(markup, func(open string) bool { return strings.HasPrefix(head, open) }) {
		return strings.ContainsAny(text[len(text)-1:], ">]})") &&
			slices.ContainsFunc(tools, func(tool string) bool { return strings.Contains(text, tool) })
	}
	return isJSONCall([]byte(text), tools, 0)
}

func unfence(text string) string {
	inner, ok := strings.CutPrefix(text, "```")
	if !ok || !strings.HasSuffix(inner, "```") {
		return text
	}
	_, inner, _ = strings.Cut(strings.TrimSuffix(inner, "```"), "\n")
	return strings.TrimSpace(inner)
}

func isJSONCall(data []byte, tools []string, depth int) bool {
	if len(data) == 0 || depth > 3 {
		return false
	}
	var list []json.RawMessage
	if data[0] == '[' {
		return json.Unmarshal(data, &list) == nil && len(list) > 0 && isJSONCall(list[0], tools, depth+1)
	}
	var call struct {
		Name, Tool                         string
		Arguments, Parameters, Args, Input json.RawMessage
		Function                           json.RawMessage
		ToolCalls                          json.RawMessage `json:"tool_calls"`
	}
	if data[0] != '{' || json.Unmarshal(data, &call) != nil {
		return false
	}
	named := slices.Contains(tools, call.Name) || slices.Contains(tools, call.Tool)
	return named && len(call.Arguments)+len(call.Parameters)+len(call.Args)+len(call.Input) > 0 ||
		isJSONCall(call.Function, tools, depth+1) || isJSONCall(call.ToolCalls, tools, depth+1)
}
