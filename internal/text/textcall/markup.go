package textcall

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// opener matches what opens a call in the chat templates of common models.
var opener = regexp.MustCompile(`<(?:\w+:)?(?:tool_calls?|tool_use|function_calls?|TOOLCALL)>|<function[= ]|<invoke ` +
	`|<[|｜](?:tool[_▁]calls?[^>]{0,24}>|python_tag\|>|DSML[|｜]|channel\|>\w+ to=functions\.)|\[TOOL_(?:CALLS|REQUEST)\]`)

// Whatever opener matches has one of openerPieces.
var openerPieces = []string{"tool_call", "tool_use", "function_call", "TOOL", "<function", "<invoke", "<|", "<｜"}

// hasMarkup reports whether text, which has no quotations left, has a call in a template's markup.
func hasMarkup(text string, tools []string) bool {
	closed := strings.ContainsAny(text[max(0, len(text)-1):], ">]})")
	for _, at := range opener.FindAllStringIndex(text, maxOpeners) {
		rest, apart := text[at[1]:], endsSentence(text[:at[0]])
		isCall := namesTool(rest, tools) || apart && closed && namesAny.MatchString(rest)
		if isCall && (apart && (closed || strings.Contains(rest, "\n")) || closed && strings.Contains(rest, "</")) {
			return true
		}
	}
	return false
}

// endsSentence reports whether what follows text stands apart. In the middle of a sentence, a call is only mentioned.
func endsSentence(text string) bool {
	text = strings.TrimRight(text, " \t")
	last, _ := utf8.DecodeLastRuneInString(text)
	return text == "" || strings.ContainsRune("\n.:!?>。：！？", last)
}

// namesAny matches the start of a call's body whatever its tool, since models also make names up.
var namesAny = regexp.MustCompile(`^\s*(?:[\w.-]+>\s*[<{]|name="|\[?\{\s*"name"|call:[\w.-]+\{)`)

// bare matches a last call that has no opener: a Python list, or an element that is named after its tool.
var bare = regexp.MustCompile(`(?ms)^\[([\w.-]+)\((?:\w+ ?=[^\n]*)?\)\]\z|>\s*</([\w.-]+)>\z`)

func endsInBareCall(text string, tools []string) bool {
	m := bare.FindStringSubmatch(text)
	return m != nil && (slices.Contains(tools, m[1]) || slices.Contains(tools, m[2]) && strings.Contains("\n"+text, "\n<"+m[2]+">"))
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
var quotation = regexp.MustCompile("(?ms)^[ \t]*```.*?(?:```|\\z)|^[ \t]*~~~.*?(?:~~~|\\z)|``[^\n]+?``|`[^`\n]+`|^>[^\n]*|\n(?:\n(?:    |\t)[^\n]*)+|(?:^|\\s)[\"“'][<\\[][^\n]*[>\\]}][\"”']")
