package provider_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

func streamOf(events ...string) string { return "data: " + strings.Join(events, "\n\ndata: ") + "\n\n" }

func chunk(delta, finish string) string {
	return fmt.Sprintf(`{"choices":[{"index":0,"delta":%s,"finish_reason":%q}]}`, delta, finish)
}

// chatStream returns a stream of deltas that ends with the finish reason "stop".
func chatStream(deltas ...string) string {
	var events []string
	for _, delta := range deltas {
		events = append(events, chunk(delta, ""))
	}
	return streamOf(append(events, chunk("{}", "stop"), "[DONE]")...)
}

// callStream returns a stream with one fragment of a call in each delta.
func callStream(fragments ...string) string {
	for i, f := range fragments {
		fragments[i] = `{"tool_calls":[` + f + `]}`
	}
	return chatStream(fragments...)
}

// describe tells a reply in one line.
func describe(reply *belay.Reply, err error) string {
	if err != nil {
		code, _, _ := strings.Cut(err.Error(), ":")
		return code
	}
	m := reply.Message
	text := m.Text
	if m.Reasoning != "" {
		text = "(" + m.Reasoning + ")" + text
	}
	for _, c := range m.ToolCalls {
		text += fmt.Sprintf("[%s %s %s]", c.ID, c.Name, c.Args)
	}
	if reply.Cut {
		text += "..."
	}
	return text
}

func checkStreams(t *testing.T, wire provider.Wire, cases [][3]string) {
	for _, c := range cases {
		name, stream, want := c[0], c[1], c[2]
		for _, body := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			if got := describe(streaming(t, wire, body).Generate(t.Context(), ask("Hi"), nil)); got != want {
				t.Errorf("%s: got %.200q, want %.200q", name, got, want)
			}
		}
	}
}

func TestChatDeviations(t *testing.T) {
	big, hi := strings.Repeat("x", 2<<20), `{"content":"Hi"}`
	checkStreams(t, provider.ChatCompletions, [][3]string{
		{"no index", callStream(`{"id":"a","function":{"name":"f","arguments":"{\"x\""}}`, `{"function":{"arguments":":1}"}}`, `{"id":"b","function":{"name":"g"}}`), `[a f {"x":1}][b g {}]`},
		{"no index, interleaved", callStream(`{"id":"a","function":{"name":"f","arguments":"{"}}`, `{"id":"b","function":{"name":"g","arguments":"{"}}`, `{"id":"a","function":{"arguments":"}"}}`, `{"id":"b","function":{"arguments":"}"}}`), `[a f {}][b g {}]`},
		{"interleaved by index", callStream(`{"index":1,"id":"a","function":{"name":"f"}}`, `{"index":2,"id":"b","function":{"name":"g"}}`, `{"index":1,"function":{"arguments":"{\"x\":1}"}}`), `[a f {"x":1}][b g {}]`},
		{"one index, two ids", callStream(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":1}"}}`, `{"index":0,"id":"b","function":{"name":"f","arguments":"{\"x\":"}}`, `{"index":0,"function":{"arguments":"2}"}}`), `[a f {"x":1}][b f {"x":2}]`},
		{"one id, two indexes", callStream(`{"index":0,"id":"a","function":{"name":"f"}}`, `{"index":1,"id":"a","function":{"name":"g"}}`), `[a f {}][a g {}]`},
		{"one index, no ids", callStream(`{"index":0,"id":"","function":{"name":"f","arguments":"{\"x\":1}"}}`, `{"index":0,"id":"","function":{"name":"f","arguments":"{\"x\":2}"}}`), `[ f {"x":1}][ f {"x":2}]`},
		{"no index or ids, in pieces", callStream(`{"function":{"name":"f"}}`, `{"function":{"arguments":"{\"x\":1}"}}`, `{"function":{"name":"f"}}`, `{"function":{"arguments":"{\"x\""}}`, `{"function":{"arguments":":2}"}}`, `{"function":{"name":"f"}}`), `[ f {"x":1}][ f {"x":2}]`},
		{"two in one delta, no ids or arguments", callStream(`{"function":{"name":"f","arguments":""}},{"function":{"name":"g","arguments":""}}`), `[ f {}][ g {}]`},
		{"a new id on each piece", callStream(`{"index":0,"id":"a","function":{"name":"f"}}`, `{"index":0,"id":"b","function":{"arguments":"{\"x\""}}`, `{"index":0,"id":"c","function":{"arguments":":1}"}}`), `[a f {"x":1}]`},
		{"empty id and name later", callStream(`{"index":0,"id":"a","function":{"name":"f"}}`, `{"index":0,"id":"","function":{"name":"","arguments":"{}"}}`, `{"index":null,"id":null,"function":null}`), `[a f {}]`},
		{"the name in every piece", callStream(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":"}}`, `{"index":0,"function":{"name":"f","arguments":"{}"}}`, `{"index":0,"function":{"name":"f","arguments":"}"}}`), `[a f {"x":{}}]`},
		{"the name in pieces", callStream(`{"index":0,"id":"a","function":{"name":""}}`, `{"index":0,"function":{"name":"read_"}}`, `{"index":0,"function":{"name":"file"}}`), `[a read_file {}]`},
		{"the name last", callStream(`{"index":0,"function":{"arguments":"{}"}}`, `{"index":0,"id":"a","function":{"name":"f"}}`), `[a f {}]`},
		{"the call repeated", callStream(`{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":1}"}}`, `{"index":0,"id":"a","function":{"name":"f","arguments":"{\"x\":1}"}}`), `[a f {"x":1}]`},
		{"a placeholder first", callStream(`{"index":0,"id":"a","function":{"name":"f","arguments":"{}"}}`, `{"index":0,"function":{"arguments":"{\"x\":1}"}}`), `[a f {"x":1}]`},
		{"arguments as an object", callStream(`{"id":"a","function":{"name":"f","arguments":{"z":1,"a":2}}}`), `[a f {"z":1,"a":2}]`},
		{"cut arguments stay cut", callStream(`{"id":"a","function":{"name":"f","arguments":"{\"x\":\"ab"}}`), `[a f {"x":"ab]`},
		{"cut before the arguments", streamOf(chunk(`{"tool_calls":[{"id":"a","function":{"name":"f"}}]}`, "length")), `[a f ]...`},
		{"text, then a call", chatStream(hi, `{"tool_calls":[{"id":"a","function":{"name":"f"}}]}`), `Hi[a f {}]`},
		{"tool_calls with none", streamOf(chunk(`{"content":"Hi","tool_calls":[]}`, "tool_calls")), "Hi"},
		{"usage after the finish", streamOf(chunk(hi, "length"), `{"choices":[],"usage":{"prompt_tokens":1}}`), "Hi..."},
		{"[DONE] alone", streamOf(chunk(hi, ""), "[DONE]"), "Hi"},
		{"neither marker", streamOf(chunk(hi, "")), "provider_temporary_error"},
		{"no last blank line", "data:" + chunk(hi, "stop"), "Hi"},
		{"data over several lines", "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"Hi\"},\"finish_reason\":\"stop\"}]}\n\n", "Hi"},
		{"BOM, CRLF and heartbeats", "\uFEFF: ping\r\n\r\n:\r\n\r\ndata:\r\n\r\ndata: ping\r\n\r\nid: 1\r\ndata: " + chunk(hi, "stop") + "\r\n\r\n", "Hi"},
		{"a long line", chatStream(`{"content":"` + big + `"}`), big},
		{"a broken event", streamOf(`{"choices":[{"delta":{"content":"Hi`, chunk(hi, "stop")), "provider_temporary_error"},
		{"an empty error member", streamOf(`{"error":null,"choices":[{"delta":{"content":"Hi"},"error":{},"finish_reason":"stop"}]}`), "Hi"},
		{"an error after the finish", streamOf(chunk(hi, "stop"), `{"error":{"message":"no"}}`), "provider_temporary_error"},
		{"the finish reason error", streamOf(chunk(hi, "error"), "[DONE]"), "provider_temporary_error"},
		{"a refusal", chatStream(`{"refusal":"I cannot."}`), "content_filtered"},
		{"reasoning under two names", chatStream(`{"reasoning":"Hm","reasoning_content":"Hm"}`, hi), "(Hm)Hi"},
		{"think tags", chatStream(`{"content":"\n<thi"}`, `{"content":"nk>a<b</th"}`, `{"content":"ink>\n"}`, `{"content":"\nHi <think>"}`), "(a<b)Hi <think>"},
		{"a document", `{"choices":[{"message":{"content":"Hi"}}]}`, "Hi"},
		{"a cut document", `{"choices":[{"message":{"content":"Hi`, "provider_temporary_error"},
		{"another API's document", `{"status":"ok"}`, "input_invalid_request"},
		{"plain text", "Ollama is running", "input_invalid_request"},
		{"another wire's stream", streamOf(`{"type":"message_start"}`), "provider_temporary_error"},
		{"nothing", "", "provider_temporary_error"},
	})
}

func TestResponsesDeviations(t *testing.T) {
	const completed = `{"type":"response.completed","response":{"output":[]}}`
	added := `{"type":"response.output_item.added","output_index":0,"item":{"type":"function_call","id":"fc_1","call_id":"a","name":"f","arguments":""}}`
	delta := `{"type":"response.function_call_arguments.delta","item_id":"fc_1","delta":"{\"x\""}`
	call := `{"type":"function_call","id":"fc_other","call_id":"a","name":"f","arguments":"{\"x\":1}"}`
	message := `{"type":"message","content":[{"type":"output_text","text":"Hello"}]}`
	done := func(item string) string {
		return `{"type":"response.output_item.done","output_index":0,"item":` + item + `}`
	}
	whole := func(item string) string { return `{"type":"response.completed","response":{"output":[` + item + `]}}` }
	checkStreams(t, provider.Responses, [][3]string{
		{"the finished item is the truth", streamOf(added, delta, done(call), whole(call)), `[a f {"x":1}]`},
		{"no item is finished", streamOf(added, delta, whole(call)), `[a f {"x":1}]`},
		{"an item finished twice", streamOf(added, done(call), done(call), completed), `[a f {"x":1}]`},
		{"only the whole response", streamOf(whole(message + "," + call)), `Hello[a f {"x":1}]`},
		{"a lost delta", streamOf(`{"type":"response.output_text.delta","delta":"Hlo"}`, done(message), completed), "Hello"},
		{"only deltas", streamOf(`{"type":"response.output_text.delta","delta":"Hi"}`, completed), "Hi"},
		{"cut inside a call", streamOf(added, delta, `{"type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"}}}`), `[a f {"x"]...`},
		{"incomplete for no reason", streamOf(done(message), `{"type":"response.incomplete","response":{}}`), "provider_temporary_error"},
		{"failed for no reason", streamOf(done(message), `{"type":"response.failed"}`), "provider_temporary_error"},
		{"[DONE] is no end here", streamOf(done(message), "[DONE]"), "provider_temporary_error"},
		{"a refusal", streamOf(whole(`{"type":"message","content":[{"type":"refusal","refusal":"No."}]}`)), "content_filtered"},
	})
}

func TestAnthropicDeviations(t *testing.T) {
	start := func(block string) string {
		return `{"type":"content_block_start","index":0,"content_block":` + block + `}`
	}
	stop := func(reason string) string { return `{"type":"message_delta","delta":{"stop_reason":"` + reason + `"}}` }
	checkStreams(t, provider.Anthropic, [][3]string{
		{"input at the start", streamOf(start(`{"type":"tool_use","id":"a","name":"f","input":{"x":1}}`), stop("tool_use")), `[a f {"x":1}]`},
		{"no input", streamOf(start(`{"type":"tool_use","id":"a","name":"f","input":{}}`), stop("tool_use")), `[a f {}]`},
		{"cut before the input", streamOf(start(`{"type":"tool_use","id":"a","name":"f","input":{}}`), stop("max_tokens")), `[a f ]...`},
		{"a server's tool", streamOf(start(`{"type":"server_tool_use","id":"a","name":"f","input":{}}`),
			start(`{"content":[{"type":"text","text":"result"}],"type":"mcp_tool_result"}`), start(`{"type":"text","text":"Hi"}`), stop("end_turn")), "Hi"},
		{"an unknown reason and no reply", streamOf(stop("novel")), "provider_temporary_error"},
	})
}

func TestGeminiDeviations(t *testing.T) {
	checkStreams(t, provider.Gemini, [][3]string{
		{"a list of chunks", `[{"candidates":[{"content":{"parts":[{"text":"H"}]}}]},{"candidates":[{"content":{"parts":[{"text":"i"}]},"finishReason":"STOP"}]}]`, "Hi"},
		{"a list without an end", `[{"candidates":[{"content":{"parts":[{"text":"H"}]}}]}]`, "provider_temporary_error"},
		{"no id or arguments", streamOf(`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f"}}]},"finishReason":"STOP"}]}`), "[ f {}]"},
		{"a blocked prompt", streamOf(`{"promptFeedback":{"blockReason":"SAFETY"}}`), "content_filtered"},
		{"an unknown reason", streamOf(`{"candidates":[{"content":{"parts":[{"text":"H"}]},"finishReason":"NOVEL"}]}`), "provider_temporary_error"},
	})
}

// Wherever a real stream is cut, the result is a retryable failure or the whole reply.
func TestCutStreamIsNeverAShortReply(t *testing.T) {
	for name, r := range loadRecordings(t) {
		want := describe(streaming(t, r.wire, bytes.NewReader(r.stream)).Generate(t.Context(), ask("Hi"), nil))
		for size := 0; size < len(r.stream); size += 1 + len(r.stream)/11 {
			got := describe(streaming(t, r.wire, bytes.NewReader(r.stream[:size])).Generate(t.Context(), ask("Hi"), nil))
			if got != want && got != string(belay.ProviderTemporary) {
				t.Fatalf("%s cut at %d: %s", name, size, got)
			}
		}
	}
}

func TestUnknownFinishReasonIsLogged(t *testing.T) {
	var log bytes.Buffer
	s := mockllm.New(t, status(200, streamOf(chunk(`{"content":"Hi"}`, "novel")))...)
	m := connect(t, s, mockllm.Chat, provider.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	equal(t, "reply", describe(m.Generate(t.Context(), ask("Hi"), nil)), "Hi")
	contain(t, log.String(), "WARN", "novel")
}

func TestTrustEOF(t *testing.T) {
	eachWire(t, func(t *testing.T, w mockllm.Wire) {
		s := mockllm.New(t, mockllm.Reply{Text: "Hi", End: mockllm.EOF}, mockllm.Reply{Text: "Hi", End: mockllm.Reset})
		m := connect(t, s, w, provider.Config{TrustEOF: true})
		equal(t, "at EOF", describe(m.Generate(t.Context(), ask("Hi"), nil)), "Hi")
		equal(t, "at a reset", describe(m.Generate(t.Context(), ask("Hi"), nil)), "provider_unavailable")
	})
}

func TestWholeReplySurvivesWhatFollows(t *testing.T) {
	for _, end := range list(mockllm.Hang, mockllm.Reset) {
		for _, body := range list(chatStream(`{"content":"Hi"}`), streamOf(chunk(`{"content":"Hi"}`, "stop"))) {
			synctest.Test(t, func(t *testing.T) {
				m, start := connect(t, mockllm.New(t, mockllm.Reply{Body: body, End: end}), mockllm.Chat, provider.Config{}), time.Now()
				equal(t, "reply", describe(m.Generate(t.Context(), ask("Hi"), nil)), "Hi")
				if waited := time.Since(start); waited > 5*time.Second {
					t.Errorf("waited %v for a server that had finished", waited)
				}
			})
		}
	}
}

func TestOversizedEvent(t *testing.T) {
	body := strings.NewReader("data: " + strings.Repeat("x", 33<<20))
	_, err := streaming(t, provider.ChatCompletions, body).Generate(t.Context(), ask("Hi"), nil)
	contain(t, failure(t, err, belay.ProviderTemporary).Reason, "32 MiB")
}

// Any response gives a typed error, or a reply that can be sent back.
func FuzzResponse(f *testing.F) {
	for i, w := range mockllm.AllWires {
		for _, plain := range list(false, true) {
			s := mockllm.New(f, mockllm.Reply{Reasoning: "Hm", Text: "Hi", Calls: list(mockllm.Call{Name: "f", Args: "{}"}), Plain: plain})
			f.Add(uint8(i), recordBody(f, s, w))
		}
	}
	f.Add(uint8(0), []byte(chatStream(`{"reasoning_details":[{"type":"reasoning.text","text":"a","signature":"b"}],"tool_calls":[{"id":"a","extra_content":{"a":1}}]}`)))
	f.Add(uint8(3), []byte(streamOf(`{"candidates":[{"content":{"parts":[{"text":"a","thoughtSignature":"`+"\x88"+`"}]},"finishReason":"STOP"}]}`)))
	f.Fuzz(func(t *testing.T, wire uint8, body []byte) {
		var sent []byte
		client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			sent, _ = io.ReadAll(r.Body)
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
		})}
		m := openAt(t, mockllm.AllWires[int(wire)%len(mockllm.AllWires)], "http://model.test", provider.Config{Client: client, Logger: slog.New(slog.DiscardHandler)})
		k := newTalk(t)
		reply, err := m.Generate(k.ctx, &k.Request, nil)
		if e, typed := errors.AsType[*belay.Error](err); typed && e.Code != "" && utf8.ValidString(e.Reason) {
			return
		}
		check(t, err)
		k.add(reply.Message)
		k.user("More").round(m)
		if !json.Valid(sent) || !utf8.Valid(sent) {
			t.Fatalf("sent %q", sent)
		}
	})
}

// recordBody returns the bytes of the next response of s.
func recordBody(t testing.TB, s *mockllm.Server, w mockllm.Wire) (body []byte) {
	client := &http.Client{Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
		resp, err := s.Client().Transport.RoundTrip(r)
		check(t, err)
		body, err = io.ReadAll(resp.Body)
		resp.Body = io.NopCloser(bytes.NewReader(body))
		return resp, err
	})}
	_, err := openAt(t, w, "http://model.test", provider.Config{Client: client}).Generate(t.Context(), ask("Hi"), nil)
	check(t, err)
	return body
}
