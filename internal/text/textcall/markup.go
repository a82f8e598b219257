package textcall

import (
	"regexp"
	"slices"
	"strings"
)

// opener matches what opens a call in the chat templates of common models.
var opener = regexp.MustCompile(`<(?:\w+:)?(?:tool_calls?|tool_use|function_calls?)>|<function[= ]|<invoke ` +
	`|<[|｜](?:tool[_▁]calls?[^>]{0,24}>|python_tag\|>|DSML[|｜]|channel\|>\w+ to=functions\.)|\[TOOL_(?:CALLS|REQUEST)\]`)

// hasMarkup reports whether text, which has no quotations left, has a call in a template's markup.
func hasMarkup(text string, tools []string) bool {
	closed := strings.ContainsAny(text[max(0, len(text)-1):], ">]})")
	for _, at := range opener.FindAllStringIndex(text, maxOpeners) {
		before, rest := strings.TrimRight(text[:at[0]], " \t"), text[at[1]:]
		// Markup in the middle of a sentence is only mentioned.
		apart := before == "" || strings.ContainsAny(before[len(before)-1:], "\n.:!?>")
		if namesTool(rest, tools) && (apart && (closed || strings.Contains(rest, "\n")) || closed && strings.Contains(rest, "</")) {
			return true
		}
	}
	return false
}

// maxOpeners keeps the work in step with the text.
const maxOpeners = 64

// namesTool reports whether what follows an opener is the body of a call, and no prose.
func namesTool(body string, tools []string) bool {
	body = strings.TrimLeft(body, " \t\r\n")
	structured := strings.IndexAny(body, `{[<"`) == 0 || strings.HasPrefix(body, "name=") ||
		strings.HasPrefix(body, "function") // as in functions.read, or a separator's function_calls
	return slices.ContainsFunc(tools, func(tool string) bool {
		after, first := strings.CutPrefix(body, tool)
		return structured && strings.Contains(body, tool) || first && strings.IndexAny(strings.TrimLeft(after, " "), ">{([<\r\n.") == 0
	})
}

// quotation matches a code block, a code span, a block quote, or markup in quotation marks.
var quotation = regexp.MustCompile("(?ms)^[ \t]*```.*?(?:```|\\z)|^[ \t]*~~~.*?(?:~~~|\\z)|``[^\n]+?``|`[^`\n]+`|^>[^\n]*|(?:^|\\s)[\"“'][<\\[][^\n]*[>\\]}][\"”']")
