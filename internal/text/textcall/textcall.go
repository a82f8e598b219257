// Package textcall recognises a tool call that is written
// as text, as local models write one when their server does not parse it.
package textcall

import (
	"encoding/json"
	"slices"
	"strings"
)

// Is reports whether text makes a call, alone or among prose, for a model that has the named tools.
// Prose that mentions or quotes a call is an answer like any other.
func Is(text string, tools []string) bool {
	if len(tools) == 0 {
		return false
	}
	text = unfence(strings.TrimSpace(text))
	if isJSONCall([]byte(text), tools, 0) {
		return true
	}
	if !mayHaveCall(text, tools) {
		return false
	}
	// A call that comes first can have anything in its arguments, such as a code block.
	if at := opener.FindStringIndex(text); at != nil && at[0] == 0 && hasMarkup(text, tools) {
		return true
	}
	text = strings.TrimSpace(quotation.ReplaceAllString(text, " … "))
	return hasJSONCall(text, tools) || hasMarkup(text, tools) || endsInBareCall(text, tools)
}

// mayHaveCall spares most answers the regular expressions, which take 0.25 s a megabyte.
func mayHaveCall(text string, tools []string) bool {
	has := func(piece string) bool { return strings.Contains(text, piece) }
	return slices.ContainsFunc(openerPieces, has) || strings.HasSuffix(text, ")]") || strings.HasSuffix(text, ">") ||
		slices.ContainsFunc(tools, func(tool string) bool { return has(`"` + tool + `"`) })
}

// hasJSONCall looks at each JSON value that follows a sentence and ends its line.
func hasJSONCall(text string, tools []string) bool {
	at := 0
	for range maxOpeners {
		next := strings.IndexAny(text[at:], "{[")
		if next < 0 {
			break
		}
		at += next
		var value json.RawMessage
		if json.NewDecoder(strings.NewReader(text[at:])).Decode(&value) != nil {
			at++
			continue
		}
		restOfLine, _, _ := strings.Cut(text[at+len(value):], "\n")
		if endsSentence(text[:at]) && strings.TrimSpace(restOfLine) == "" && isJSONCall(value, tools, 0) {
			return true
		}
		at += len(value)
	}
	return false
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
