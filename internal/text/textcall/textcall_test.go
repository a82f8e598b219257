package textcall

import (
	"strings"
	"testing"
)

var cases = map[string]bool{
	`{"name": "shell", "arguments": {"command": "ls"}}`:                     true,
	"```json\n{\"name\": \"shell\", \"parameters\": {}}\n```":               true,
	`[{"type":"function","function":{"name":"shell","arguments":"{}"}}]`:    true,
	`{"tool_calls":[{"function":{"name":"shell","arguments":{}}}]}`:         true,
	"<tool_call>\n{\"name\": \"shell\", \"arguments\": {}}\n</tool_call>\n": true,
	"<function=shell><parameter=command>ls</parameter></function>":          true,
	`<｜DSML｜function_calls><｜DSML｜invoke name="shell"></｜DSML｜invoke>`:      true,
	`[TOOL_CALLS]shell{"command": "ls"}`:                                    true,

	"First I will look at the file.\n\n<function=read>\n<parameter=path>a.go</parameter>\n</function>":           true,
	"First I will look at the file.<function=read><parameter=path>a.go</parameter></function>":                   true,
	"Let me check <tool_call>{\"arguments\": {}, \"name\": \"read\"}</tool_call>":                                true,
	"I'll run `ls` now:\n<tool_call>\n{\"name\": \"shell\"}\n</tool_call>\nThen I will report back.":             true,
	"Looking.\n<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>":                 true,
	"Looking.\n<function_calls>\n<invoke name=\"read\">\n</invoke>\n</function_calls>":                           true,
	"Looking. [TOOL_CALLS]read[ARGS]{\"path\": \"a\"}":                                                           true,
	"Looking.<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_end|>":                   true,
	"Looking.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{}<｜tool▁call▁end｜>":                         true,
	"<|channel|>commentary to=functions.read <|constrain|>json<|message|>{}":                                     true,
	"I will look.\n{\"name\": \"read\", \"arguments\": {\"path\": \"a\"}}":                                       true,
	"Writing it.\n<function=shell>\n<parameter=command>cat >a.md <<E\n```go\nx\n```\nE</parameter>\n</function>": true,
	"Looking.\n<function=bash>\n<parameter=command>ls</parameter>\n</function>":                                  true,
	"Looking.\n<tool_call>\n{\"name\": \"list_files\", \"arguments\": {}}\n</tool_call>":                         true,
	"Looking.\n<function_calls>\n<invoke name=\"Read\">\n</invoke>\n</function_calls>":                           true,
	"Looking.<|tool_call>call:read{path:<|\"|>a<|\"|>}<tool_call|>":                                              true,
	"Looking.\n<TOOLCALL>[{\"name\": \"read\", \"arguments\": {}}]</TOOLCALL>":                                   true,
	"I will look. {\"name\": \"read\", \"arguments\": {}}":                                                       true,
	"I will look.\n[{\"name\": \"read\", \"arguments\": {}}]":                                                    true,
	"{\"name\": \"read\", \"arguments\": {}}\n{\"name\": \"shell\", \"arguments\": {}}\nThen I report.":          true,
	"I will look.\n[read(path=\"a\")]":                                                                           true,
	"I will look.\n<read>\n<path>a</path>\n</read>":                                                              true,

	"Qwen writes:\n```xml\n<function=read>\n</function>\n```":            false,
	"Qwen writes `<function=read></function>`":                           false,
	"The log has:\n> <tool_call>{\"name\": \"read\"}</tool_call>":        false,
	"The parser fails on \"<function=read></function>\"":                 false,
	"It emits <function=read></function> where it should call the tool.": false,
	"Use <tool_call> tags to call read (see the docs)":                   false,
	"Qwen writes:\n\n    <function=read>\n    </function>":               false,
	"The request is:\n{\"name\": \"other\", \"arguments\": {}}":          false,
	"A call looks like {\"name\": \"read\", \"arguments\": {}}":          false,
	"[read(2)](https://example.com/read) is the system call.":            false,
	"Use read(path=\"a\")":                                             false,
	"The tag is:\n<tool_call>\nand it has no body (yet)":               false,
	`{"name": "shell", "price": 3}`:                                    false,
	`{"name": "Oslo", "arguments": ["cold", "wet"]}`:                   false,
	`The API has tool_calls, such as {"name":"shell","args":{}}.`:      false,
	"<tool_call> is the tag that Qwen uses to call shell, I think.":    false,
	"The plan:\n{\"steps\": [\n{\"name\": \"read\", \"args\": {}}\n]}": false,
	"<ul>\n<li>read</li>\n</ul>":                                       false,
	"```":                                                              false,
	"":                                                                 false,
}

func TestIs(t *testing.T) {
	for text, want := range cases {
		if got := Is(text, []string{"read", "shell"}); got != want {
			t.Errorf("%q: got %t", text, got)
		}
	}
}

func FuzzIs(f *testing.F) {
	for text := range cases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if (opener.MatchString(text) || bare.MatchString(text)) && !mayHaveCall(text, nil) {
			t.Fatalf("%q is passed over", text)
		}
		if Is(text, nil) || !strings.Contains(text, "```") && Is("I would write:\n```\n"+text+"\n```", []string{"shell"}) {
			t.Fatalf("%q is taken for a call with no tool, or in a code block", text)
		}
	})
}

func BenchmarkIs(b *testing.B) {
	text := strings.Repeat("The function reads `a[i]` while i < n, and returns {}.\n", 20_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		Is(text, []string{"read", "shell"})
	}
}
