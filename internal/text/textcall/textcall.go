// Package textcall recognises a tool call that is written
// as text, as local models write one when their server does not parse it.
package textcall

import (
	"encoding/json"
	"slices"
	"strings"
)

// Is reports whether text makes a call to one of the named tools, alone or among prose.
// Prose that mentions or quotes a call is an answer like any other.
func Is(text string, tools []string) bool {
	text = unfence(strings.TrimSpace(text))
	if isJSONCall([]byte(text), tools, 0) {
		return true
	}
	// A call that comes first can have anything in its arguments, such as a code block.
	if at := opener.FindStringIndex(text); at != nil && at[0] == 0 && hasMarkup(text, tools) {
		return true
	}
	text = strings.TrimSpace(quotation.ReplaceAllString(text, " … "))
	if i := strings.Index(text, "\n{"); i >= 0 && isJSONCall([]byte(text[i+1:]), tools, 0) {
		return true
	}
	return hasMarkup(text, tools)
}

// unfence returns the inside of text that is one code block.
func unfence(text string) string {
	inner, ok := strings.CutPrefix(text, "```")
	if !ok || !strings.HasSuffix(inner, "```") || strings.Count(inner, "\n```") > 1 {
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
