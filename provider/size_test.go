package provider_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/flood"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

const mib = 1 << 20

func TestEndlessReplyIsRefusedAsItArrives(t *testing.T) {
	const calls, args, text, held = "limit of 1024", "limit of 16 MiB", "limit of 32 MiB", "limit of 64 MiB"
	chat := func(delta string) string { return chunk(delta, "") }
	block := func(b string) string { return `{"type":"content_block_start","index":#,"content_block":` + b + `}` }
	delta := func(d string) string { return `{"type":"content_block_delta","index":0,"delta":` + d + `}` }
	part := func(p string) string { return `{"candidates":[{"content":{"parts":[` + p + `]}}]}` }
	item := func(stage, it string) string {
		return `{"type":"response.output_item.` + stage + `","output_index":#,"item":` + it + `}`
	}
	toolUse, functionCall := block(`{"type":"tool_use","id":"c#","name":"f","input":{}}`), `{"type":"function_call","call_id":"c#","name":"f"}`

	// In an event, # is its number and @ is 64 KiB of text.
	for _, c := range []struct {
		wire               mockllm.Wire
		name, first, event string
		want               string
		readMiB            int
	}{
		{mockllm.Chat, "calls", "", chat(`{"tool_calls":[{"index":#,"id":"c#","function":{"name":"f","arguments":"{}"}}]}`), calls, 1},
		{mockllm.Chat, "empty calls", "", chat(`{"tool_calls":[{"index":#}]}`), calls, 1},
		{mockllm.Chat, "arguments", "", chat(`{"tool_calls":[{"index":0,"function":{"arguments":"{@}"}}]}`), args, 17},
		{mockllm.Chat, "name", "", chat(`{"tool_calls":[{"index":0,"function":{"name":"#@"}}]}`), held, 65},
		{mockllm.Chat, "text", "", chat(`{"content":"@"}`), text, 33},
		{mockllm.Chat, "text after the end", "", chunk(`{"content":"@"}`, "stop"), text, 33},
		{mockllm.Chat, "reasoning", "", chat(`{"reasoning_content":"@"}`), text, 33},
		{mockllm.Chat, "refusal", "", chat(`{"refusal":"@"}`), held, 65},
		{mockllm.Chat, "reasoning blocks", "", chat(`{"reasoning_details":[{"data":"x"}]}`), held, 8},
		{mockllm.Chat, "a block's members", "", chat(`{"reasoning_details":[{"text":"x","k#":1}]}`), "limit of 64.", 1},
		{mockllm.Anthropic, "calls", "", toolUse, calls, 1},
		{mockllm.Anthropic, "arguments", toolUse, delta(`{"partial_json":"@"}`), args, 17},
		{mockllm.Anthropic, "text", "", delta(`{"text":"@"}`), text, 33},
		{mockllm.Anthropic, "reasoning", "", delta(`{"thinking":"@"}`), text, 33},
		{mockllm.Anthropic, "signature", "", delta(`{"signature":"@"}`), held, 65},
		{mockllm.Anthropic, "blocks", "", block(`{"type":"text"}`), held, 8},
		{mockllm.Responses, "calls", "", item("added", functionCall), calls, 1},
		{mockllm.Responses, "finished calls", "", item("done", functionCall), calls, 1},
		{mockllm.Responses, "arguments", item("added", functionCall), `{"type":"response.function_call_arguments.delta","output_index":0,"delta":"@"}`, args, 17},
		{mockllm.Responses, "text", "", `{"type":"response.output_text.delta","delta":"@"}`, text, 33},
		{mockllm.Responses, "reasoning", "", `{"type":"response.reasoning_text.delta","delta":"@"}`, text, 33},
		{mockllm.Responses, "items", "", item("added", `{}`), "limit of 4096", 1},
		{mockllm.Responses, "large items", "", item("done", `{"type":"reasoning","encrypted_content":"@"}`), held, 65},
		{mockllm.Gemini, "calls", "", part(`{"functionCall":{"name":"f"}}`), calls, 1},
		{mockllm.Gemini, "large calls", "", part(`{"functionCall":{"name":"f","args":{"a":"@@"}}}`), held, 65},
		{mockllm.Gemini, "text", "", part(`{"text":"@"}`), text, 33},
		{mockllm.Gemini, "reasoning", "", part(`{"text":"@","thought":true}`), text, 33},
		{mockllm.Gemini, "signatures", "", part(`{"thoughtSignature":"x"}`), held, 8},
	} {
		t.Run(string(c.wire)+"/"+c.name, func(t *testing.T) {
			event := streamOf(strings.ReplaceAll(c.event, "@", strings.Repeat("x", 64<<10)))
			body := &flood.Reader{
				Head:  streamOf(strings.ReplaceAll(c.first, "#", "0")),
				Piece: func(i int) string { return strings.ReplaceAll(event, "#", strconv.Itoa(i)) },
			}
			flood.AllocatesAtMost(t, 10*c.readMiB*mib, func() {
				_, err := streaming(t, provider.Wire(c.wire), body).Generate(t.Context(), ask("Hi"), nil)
				contain(t, failure(t, err, belay.ProviderTemporary).Reason, c.want)
			})
			if body.Size > c.readMiB*mib {
				t.Errorf("read %d bytes, want at most %d MiB", body.Size, c.readMiB)
			}
		})
	}
}

func TestReplyAtItsLimits(t *testing.T) {
	argsOf := func(size int) []mockllm.Call {
		return list(mockllm.Call{Name: "f", Args: `{"a":"` + strings.Repeat("x", size-len(`{"a":""}`)) + `"}`})
	}
	callsOf := func(n int) (calls []mockllm.Call) {
		for i := range n {
			calls = append(calls, mockllm.Call{Name: "f", Args: fmt.Sprintf(`{"n":%d}`, i)})
		}
		return calls
	}
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		generate := func(calls []mockllm.Call, plain bool) (*belay.Reply, error) {
			s := mockllm.New(t, mockllm.Reply{Calls: calls, Plain: plain})
			return connect(t, s, w, provider.Config{}).Generate(t.Context(), ask("Hi"), nil)
		}
		for _, plain := range list(false, true) {
			reply, err := generate(callsOf(1024), plain)
			check(t, err)
			equal(t, "calls", len(reply.Message.ToolCalls), 1024)
			_, err = generate(callsOf(1025), plain)
			contain(t, failure(t, err, belay.ProviderTemporary).Reason, "limit of 1024")
		}
		reply, err := generate(argsOf(16*mib), true)
		check(t, err)
		equal(t, "arguments", len(reply.Message.ToolCalls[0].Args), 16*mib)
		_, err = generate(argsOf(16*mib+1), true)
		contain(t, failure(t, err, belay.ProviderTemporary).Reason, "limit of 16 MiB")
	})
}

// Tiny values must not each become a large one in memory.
func TestLargeDocumentCostsItsBytes(t *testing.T) {
	many := func(item string) string { return strings.Repeat(item+",", 16*mib/(len(item)+1)) + item }
	for _, c := range []struct {
		wire mockllm.Wire
		body string
	}{
		{mockllm.Chat, `{"choices":[{"message":{"tool_calls":[` + many(`{"function":{"name":"f"}}`) + `]}}]}`},
		{mockllm.Chat, `{"error":[` + many(`"a"`) + `]}`},
		{mockllm.Anthropic, `{"type":"message","content":[` + many(`{}`) + `]}`},
		{mockllm.Anthropic, `{` + many(`"":0`) + `}`},
		{mockllm.Responses, `{"output":[` + many(`{}`) + `]}`},
		{mockllm.Gemini, `{"candidates":[{"content":{"parts":[` + many(`{"functionCall":{}}`) + `]}}]}`},
	} {
		flood.AllocatesAtMost(t, 6*len(c.body), func() {
			if _, err := streaming(t, provider.Wire(c.wire), strings.NewReader(c.body)).Generate(t.Context(), ask("Hi"), nil); err == nil {
				t.Errorf("%.50s was accepted", c.body)
			}
		})
	}
}
