package fault

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Sizes are the token counts that an error states. Zero means not stated.
type Sizes struct {
	Window int
	Input  int
	// InputIsFloor reports that the server stopped counting at Input.
	InputIsFloor bool
	// Output is what the request reserved for its reply.
	Output int
	// MaxOutput is the most that the model can write, whatever the input.
	MaxOutput int
	// MaxTools is how many tools a request can have.
	MaxTools int
}

var sizePatterns = sync.OnceValue(func() (p struct{ window, input, output, maxOutput, maxTools *regexp.Regexp }) {
	compile := func(forms ...string) *regexp.Regexp {
		return regexp.MustCompile(strings.ReplaceAll(strings.Join(forms, "|"), "#", `(\d+(?:,\d{3})*)`))
	}
	p.window = compile(`(?:context|prompt|model) (?:length|size|window)(?: is| of)?(?: only)? \(?#`, `> # maximum`,
		`\+ \d+ > #`, `tokens allowed \(?#`, `limit:? #,? \(?requested`, `# maximum context length`,
		`range of input length should be \[\d+, ?#`, `exceeds the limit of #`, `configured limit of #`, `max(?:imum)? input (?:length|tokens)(?: is| of)? \(?#`)
	p.input = compile(`# in the messages`, `resulted in # tokens`, `too long: #`, `context limit: #`, `token count \(#`,
		`# input tokens`, `# of text input`, `request \(# tokens`, `token count of #`)
	p.output = compile(`# in the completion`, `# in the output`, `\+ # >`, `# output tokens`, `is too large: #`)
	p.maxOutput = compile(`> #, which is the maximum allowed number of output`, `at most # completion tokens`,
		`valid range of max_tokens is \[1, #`, "max_(?:completion_)?tokens` must be less than or equal to `#",
		`range of max_tokens should be \[1, ?#`, `maximum tokens you requested exceeds the model limit of #`)
	p.maxTools = compile(`tools'?: array too long\D*#`, `tools'? ?: maximum number of items is #`, `at most # (?:tools|function)`,
		`tools have been provided but the maximum is #`, `(?:more than|maximum of) # (?:tools|functions)`)
	return p
})

// readSizes completes the sizes that the body had as fields from its message.
func readSizes(said string, s Sizes) Sizes {
	if !slices.ContainsFunc([]string{"token", "context", "length", "tools", "function"}, func(word string) bool { return strings.Contains(said, word) }) {
		return s
	}
	said = said[:min(len(said), 4096)]
	find := func(pattern *regexp.Regexp) int {
		match := pattern.FindStringSubmatch(said)
		if match == nil {
			return 0
		}
		n, err := strconv.ParseInt(strings.ReplaceAll(strings.Join(match[1:], ""), ",", ""), 10, 32)
		if err != nil {
			return 0
		}
		return int(n)
	}
	p := sizePatterns()
	return Sizes{
		Window:       cmp.Or(s.Window, find(p.window)),
		Input:        cmp.Or(s.Input, find(p.input)),
		InputIsFloor: strings.Contains(said, "at least") || strings.Contains(said, "of tool input"),
		Output:       find(p.output),
		MaxOutput:    find(p.maxOutput),
		MaxTools:     find(p.maxTools),
	}
}
