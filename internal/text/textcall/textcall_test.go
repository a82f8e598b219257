package textcall

import "testing"

var cases = map[string]bool{
	`{"name": "shell", "arguments": {"command": "ls"}}`:                     true,
	"```json\n{\"name\": \"shell\", \"parameters\": {}}\n```":               true,
	`[{"type":"function","function":{"name":"shell","arguments":"{}"}}]`:    true,
	`{"tool_calls":[{"function":{"name":"shell","arguments":{}}}]}`:         true,
	"<tool_call>\n{\"name\": \"shell\", \"arguments\": {}}\n</tool_call>\n": true,
	"<function=shell><parameter=command>ls</parameter></function>":          true,
	`<｜DSML｜function_calls><｜DSML｜invoke name="shell"></｜DSML｜invoke>`:      true,
	`[TOOL_CALLS]shell{"command": "ls"}`:                                    true,

	`{"name": "shell", "price": 3}`:                                 false,
	`{"name": "Oslo", "arguments": ["cold", "wet"]}`:                false,
	`The API has tool_calls, such as {"name":"shell","args":{}}.`:   false,
	"<tool_call> is the tag that Qwen uses to call shell, I think.": false,
	"```": false,
	"":    false,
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
		if Is(text, nil) || Is("I would write: "+text, []string{"shell"}) {
			t.Fatalf("%q is taken for a call with no tool, or after prose", text)
		}
	})
}
