package provider_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/mockllm"
	"github.com/belay/belay/provider"
)

// A fault strikes a turn after its first tool call has run.
type fault struct {
	name    string
	wires   []mockllm.Wire // all, if nil
	replies []mockllm.Reply
	forever bool // the last reply repeats

	failures []belay.ErrorCode // of attempts, in order
	end      belay.ErrorCode   // of the run; none is success
	results  []belay.Code      // of the calls after the first
	window   int               // that the failure states
	wait     time.Duration     // at least, and less than twice that
}

var (
	onChat      = []mockllm.Wire{mockllm.Chat}
	onResponses = []mockllm.Wire{mockllm.Responses}
	onOpenAI    = []mockllm.Wire{mockllm.Chat, mockllm.Responses}
	onAnthropic = []mockllm.Wire{mockllm.Anthropic, mockllm.Vertex}
	onOllama    = []mockllm.Wire{mockllm.Ollama}
	onBedrock   = []mockllm.Wire{mockllm.Bedrock}
	onFiltering = slices.Concat(mockllm.Wires, list(mockllm.Bedrock, mockllm.Vertex))
	onGemini    = []mockllm.Wire{mockllm.Gemini}
)

func list[T any](items ...T) []T { return items }

func status(code int, body string, header ...string) []mockllm.Reply {
	reply := mockllm.Reply{Status: code, Body: body, Header: http.Header{}}
	for pair := range slices.Chunk(header, 2) {
		reply.Header.Set(pair[0], pair[1])
	}
	return list(reply)
}

func retried(name string, wires []mockllm.Wire, code belay.ErrorCode, wait time.Duration, replies []mockllm.Reply) fault {
	return fault{name: name, wires: wires, replies: replies, failures: list(code), wait: wait}
}

func fatal(name string, wires []mockllm.Wire, code belay.ErrorCode, replies []mockllm.Reply) fault {
	return fault{name: name, wires: wires, replies: replies, failures: list(code), end: code}
}

func overflow(name string, wires []mockllm.Wire, window int, replies []mockllm.Reply) fault {
	return fault{name: "overflow " + name, wires: wires, replies: replies, failures: list(belay.ContextOverflow), window: window}
}

func badCall(name string, code belay.Code, reply mockllm.Reply) fault {
	return fault{name: name, replies: list(reply), results: list(code)}
}

func midStream(body string) []mockllm.Reply {
	return list(mockllm.Reply{Text: "Half an ans", StreamError: body})
}

func overflows() []fault {
	return []fault{
		overflow("OpenAI", onChat, 128000, status(400, `{"error":{"message":"This model's maximum context length is 128000 tokens. However, your messages resulted in 130401 tokens.","type":"invalid_request_error","param":"messages","code":"context_length_exceeded"}}`)),
		overflow("in a stream", onResponses, 0, midStream(`{"type":"error","error":{"type":"invalid_request_error","code":"context_length_exceeded","message":"Your input exceeds the context window of this model.","param":"input"}}`)),
		overflow("as a failed response", onResponses, 0, status(200, streamOf(`{"type":"response.failed","response":{"status":"failed","error":{"code":"context_length_exceeded","message":"Too much."}}}`))),
		overflow("of the prompt", onAnthropic, 200000, status(400, `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 214031 tokens > 200000 maximum"},"request_id":"req_1"}`, "X-Should-Retry", "false")),
		overflow("with no room to answer", onAnthropic, 200000, status(400, `{"type":"error","error":{"type":"invalid_request_error","message":"input length and max_tokens exceed context limit: 199500 + 32000 > 200000"}}`)),
		overflow("in bytes", onAnthropic, 0, status(413, `{"type":"error","error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}`)),
		overflow("as a stop reason", onAnthropic, 0, status(200, streamOf(`{"type":"message_delta","delta":{"stop_reason":"model_context_window_exceeded"}}`, `{"type":"message_stop"}`))),
		overflow("in an array", onGemini, 1048576, status(400, `[{"error":{"code":400,"message":"The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).","status":"INVALID_ARGUMENT"}}]`)),
		overflow("DeepSeek", onChat, 65536, status(400, `{"error":{"message":"This model's maximum context length is 65536 tokens. However, you requested 78192 tokens (70000 in the messages, 8192 in the completion).","type":"invalid_request_error","param":null,"code":"invalid_request_error"}}`)),
		overflow("OpenRouter", onChat, 131072, status(400, `{"error":{"message":"This endpoint's maximum context length is 131072 tokens. However, you requested about 145000 tokens (140000 of text input, 1000 of tool input, 4000 in the output).","code":400,"metadata":{"provider_name":null}}}`)),
		overflow("wrapped as 502", onChat, 200000, status(502, `{"error":{"message":"Provider returned error","code":502,"metadata":{"provider_name":"A","raw":"{\"type\":\"error\",\"error\":{\"message\":\"prompt is too long: 210000 tokens \\u003e 200000 maximum\"}}"}}}`)),
		overflow("Groq", onChat, 0, status(400, `{"error":{"message":"Please reduce the length of the messages or completion.","type":"invalid_request_error","param":"messages"}}`)),
		overflow("of a minute's tokens", onChat, 60000, status(413, `{"error":{"message":"Request too large for model m on tokens per minute (TPM): Limit 60000, Requested 70338.","type":"tokens","code":"rate_limit_exceeded"}}`)),
		overflow("of a minute's tokens as 429", onOpenAI, 30000, status(429, `{"error":{"message":"Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000.","type":"tokens","code":"rate_limit_exceeded"}}`)),
		overflow("vLLM", onChat, 32768, status(400, `{"error":{"message":"This model's maximum context length is 32768 tokens. However, you requested 0 output tokens and your prompt contains at least 32769 input tokens.","type":"BadRequestError","param":"input_tokens","code":400}}`)),
		overflow("flat", onChat, 32768, status(400, `{"object":"error","message":"This model's maximum context length is 32768 tokens.","type":"BadRequestError","code":400}`)),
		overflow("llama.cpp", nil, 32768, status(400, `{"error":{"code":400,"message":"the request exceeds the available context size","type":"exceed_context_size_error","n_prompt_tokens":40000,"n_ctx":32768}}`)),
		overflow("llama.cpp as 500", nil, 32768, status(500, `{"error":{"code":500,"message":"too big","type":"exceed_context_size_error","n_prompt_tokens":40000,"n_ctx":32768}}`)),
		overflow("llama.cpp as 200", nil, 32768, status(200, `error: {"code":400,"message":"too big","type":"exceed_context_size_error","n_ctx":32768}`+"\n\n")),
		overflow("Ollama Cloud", onChat, 0, status(400, `{"error":"prompt too long; exceeded max context length by 120 tokens"}`)),
		overflow("Ollama", onOllama, 0, status(400, `{"error":"the input length exceeds the context length"}`)),
		overflow("cut to fit by an older Ollama", onOllama, 0, list(mockllm.Reply{Text: "done", InputTokens: 32768})),
		overflow("Bedrock", onBedrock, 0, status(400, `{"message":"Input is too long for requested model."}`)),
		overflow("as an exception", onBedrock, 200000, midStream(`{"type":"validationException","message":"prompt is too long: 214031 tokens > 200000 maximum"}`)),
		overflow("in plain text", nil, 0, status(400, `prompt too long; exceeded max context length`)),
		{name: "silent truncation", replies: slices.Repeat(list(mockllm.Reply{Text: "half read", InputTokens: 1024}), 2), failures: list(belay.ContextOverflow), window: 1024},
		{name: "room reserved for the reply", wires: onChat, replies: status(400, `{"error":{"message":"This model's maximum context length is 262144 tokens. However, you requested 272000 tokens (72000 in the messages, 200000 in the completion)."}}`)},
	}
}

func limitsAndOutages() []fault {
	const quota, limited, down, passing = belay.ProviderQuotaExhausted, belay.ProviderRateLimited, belay.ProviderUnavailable, belay.ProviderTemporary
	gemini429 := func(id string) []mockllm.Reply {
		return status(429, `{"error":{"code":429,"message":"You exceeded your current quota, please check your plan and billing details.","status":"RESOURCE_EXHAUSTED",`+
			`"details":[{"@type":"QuotaFailure","violations":[{"quotaId":"`+id+`"}]},{"@type":"RetryInfo","retryDelay":"38s"}]}}`)
	}
	return []fault{
		fatal("no quota", onOpenAI, quota, status(429, `{"error":{"message":"You exceeded your current quota.","type":"insufficient_quota","code":"insufficient_quota"}}`)),
		fatal("no quota by type", onOpenAI, quota, status(429, `{"error":{"message":"No.","type":"insufficient_quota","code":null}}`)),
		fatal("no credit", onOpenAI, quota, status(429, `{"error":{"message":"No.","code":"credit_balance_exhausted"}}`)),
		fatal("monthly cap", onAnthropic, quota, status(429, `{"type":"error","error":{"type":"rate_limit_error","message":"No.","details":{"error_code":"enforced_spend_limit_reached"}}}`)),
		fatal("own spend limit", onAnthropic, quota, status(400, `{"type":"error","error":{"type":"invalid_request_error","message":"You have reached your specified API usage limits."}}`)),
		fatal("low balance", onAnthropic, quota, status(400, `{"type":"error","error":{"type":"invalid_request_error","message":"Your credit balance is too low to access the API."}}`)),
		fatal("402", nil, quota, status(402, "")),
		fatal("a day's quota", onGemini, quota, gemini429("GenerateRequestsPerDayPerProjectPerModel-FreeTier")),
		fatal("Z.ai", onChat, quota, status(429, `{"error":{"code":"1113","message":"余额不足"}}`)),
		fatal("xAI", onChat, quota, status(403, `{"code":"The caller does not have permission","error":"Your team has reached its monthly spending limit."}`)),
		fatal("bad key", nil, belay.AuthInvalid, status(401, "")),
		fatal("bad key as 400", onGemini, belay.AuthInvalid, status(400, `{"error":{"code":400,"message":"No.","status":"INVALID_ARGUMENT","details":[{"reason":"API_KEY_INVALID"}]}}`)),
		{name: "bad request", replies: status(400, ""), forever: true, failures: list(belay.InputInvalid), end: belay.InputInvalid},
		fatal("a web page", nil, belay.InputInvalid, status(200, "<!doctype html><title>Welcome</title>")),
		fatal("filter", onFiltering, belay.ContentFiltered, list(mockllm.Reply{Text: "Well", Filtered: true})),
		fatal("told not to retry", nil, passing, status(500, "", "X-Should-Retry", "false")),

		retried("told to retry", nil, passing, 0, status(400, "", "X-Should-Retry", "true")),
		retried("Retry-After", nil, limited, 2*time.Second, status(429, "", "Retry-After", "2")),
		retried("Retry-After-Ms", nil, limited, 1500*time.Millisecond, status(429, "", "Retry-After-Ms", "1500", "Retry-After", "9")),
		retried("Retry-After as a date", nil, limited, 20*time.Second, status(429, "", "Retry-After", "Sat, 01 Jan 2000 00:00:20 GMT")), // synctest's day
		retried("retryDelay", onGemini, limited, 38*time.Second, gemini429("GenerateRequestsPerMinutePerProjectPerModel")),
		retried("429 that speaks of tokens", nil, limited, time.Second, status(429, `{"error":{"message":"Limit of 40000 input tokens a minute. Reduce the length of the messages."}}`)),
		retried("408", nil, belay.ProviderTimeout, 0, status(408, "")),
		retried("409", nil, passing, 0, status(409, "")),
		retried("500", nil, passing, 0, status(500, "")),
		retried("502 page", nil, down, 0, status(502, "<html>Bad gateway, request 401</html>")),
		retried("529", nil, down, 0, status(529, "")),
		{name: "an outage that lasts", replies: status(503, ""), forever: true, failures: slices.Repeat(list(down), 5), end: down},
		retried("badly paired", onAnthropic, belay.ToolReplayMismatch, 0, status(400, `{"type":"error","error":{"type":"invalid_request_error","message":"unexpected tool_use_id found in tool_result blocks"}}`)),

		retried("overloaded in a stream", onAnthropic, down, 0, midStream(`{"type":"error","error":{"type":"overloaded_error"}}`)),
		retried("throttled in a stream", onBedrock, limited, 0, midStream(`{"type":"throttlingException","message":"Too many tokens, please wait before trying again."}`)),
		retried("unavailable in a stream", onBedrock, down, 0, midStream(`{"type":"serviceUnavailableException","message":"Try again."}`)),
		retried("424", onBedrock, passing, 0, status(424, `{"Message":"The model failed."}`)),
		retried("bad checksum", onBedrock, down, 0, status(200, strings.Replace(mockllm.Frame("event", "messageStop", `{"stopReason":"end_turn"}`), "end_", "End_", 1))),
		retried("half a frame", onBedrock, down, 0, status(200, mockllm.Frame("event", "messageStop", `{"stopReason":"end_turn"}`)[:40])),
		retried("malformed tool use", onBedrock, passing, 0, status(200, mockllm.Frame("event", "messageStop", `{"stopReason":"malformed_tool_use"}`))),
		{name: "no cache for this model", wires: onBedrock, replies: status(403, `{"message":"You invoked an unsupported model or your request did not allow prompt caching."}`)},
		retried("the runner died", onOllama, passing, 0, midStream(`{"error":"an error was encountered while running the model: unexpected EOF"}`)),
		retried("error chunk", onChat, down, 0, midStream(`{"error":{"code":502,"message":"Provider disconnected"},"choices":[{"delta":{},"finish_reason":"error"}]}`)),
		retried("flat error event", onResponses, limited, 0, midStream(`{"type":"error","code":"rate_limit_exceeded","message":"Slow down.","param":null}`)),
		retried("error in a stream", nil, passing, 0, midStream(`{"error":{"message":"Something broke."}}`)),
		retried("bare error after events", onGemini, down, 0, status(200, streamOf(`{"candidates":[{"content":{"parts":[{"text":"Half"}]}}]}`)+"{\n  \"error\": {\n    \"code\": 503\n  }\n}\n")),
		retried("error with status 200", nil, limited, 0, status(200, `{"error":{"code":429,"message":"Slow down."}}`)),
		retried("malformed call", onGemini, passing, 0, status(200, streamOf(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]}`))),
		retried("paused turn", onAnthropic, passing, 0, status(200, streamOf(`{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`))),
	}
}

func brokenRepliesAndTools() []fault {
	half := list(mockllm.Call{Name: "save", Args: `{"key":"/data/pro`})
	whole := list(mockllm.Call{Name: "save", Args: `{"key":"again"}`})
	return []fault{
		retried("reset mid-call", nil, belay.ProviderUnavailable, 0, list(mockllm.Reply{Calls: half, End: mockllm.Reset})),
		retried("EOF mid-call", nil, belay.ProviderTemporary, 0, list(mockllm.Reply{Calls: half, End: mockllm.EOF})),
		retried("EOF after a whole call", nil, belay.ProviderTemporary, 0, list(mockllm.Reply{Calls: whole, End: mockllm.EOF})),
		retried("no finish reason", nil, belay.ProviderTemporary, 0, list(mockllm.Reply{Text: "Half an ans", End: mockllm.EOF})),
		retried("empty reply", nil, belay.ProviderTemporary, 0, list(mockllm.Reply{})),
		retried("answer at the output limit", nil, belay.ProviderTemporary, 0, list(mockllm.Reply{Text: "Half an ans", Cut: true})),
		retried("silent stream", nil, belay.ProviderTimeout, 5*time.Minute, list(mockllm.Reply{Text: "Half", End: mockllm.Hang})),
		retried("no headers", nil, belay.ProviderTimeout, 5*time.Minute, list(mockllm.Reply{Text: "Late", Delay: time.Hour})),
		{name: "comments", replies: list(mockllm.Reply{Text: "done", Noisy: true})},
		{name: "no index or id", wires: onChat, results: list(belay.CodeOK, belay.CodeOK), replies: status(200, chatStream(
			`{"tool_calls":[{"function":{"name":"look","arguments":"{}"}}]}`, `{"tool_calls":[{"function":{"name":"look","arguments":"{}"}}]}`))},
		badCall("an id used before", belay.CodeOK, mockllm.Reply{Calls: list(mockllm.Call{ID: "call_1_0", Name: "look", Args: "{}"})}),
		badCall("output limit mid-call", belay.CodeArgumentError, mockllm.Reply{Calls: half, Cut: true}),
		badCall("malformed arguments", belay.CodeArgumentError, mockllm.Reply{Calls: half}),
		badCall("missing argument", belay.CodeArgumentError, mockllm.Use("save", "{}")),
		badCall("unknown tool", belay.CodeUnknownTool, mockllm.Use("no such tool", "{}")),
		badCall("tool error", belay.CodeToolError, mockllm.Use("fail", "{}")),
		badCall("tool panic", belay.CodeToolError, mockllm.Use("panic", "{}")),
		badCall("tool hangs", belay.CodeToolTimeout, mockllm.Use("hang", "{}")),
		badCall("tool ignores its context", belay.CodeToolTimeout, mockllm.Use("sleep", "{}")),
		{name: "the same call for ever", replies: list(mockllm.Use("look", "{}")), forever: true, end: belay.ToolLoopGuard},
	}
}

// With default settings, an agent comes through each fault or stops with its code.
func TestFaults(t *testing.T) {
	for _, f := range slices.Concat(overflows(), limitsAndOutages(), brokenRepliesAndTools()) {
		for _, w := range mockllm.AllWires {
			if f.wires == nil || slices.Contains(f.wires, w) {
				t.Run(f.name+"/"+string(w), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { f.strike(t, w) })
				})
			}
		}
	}
}

func (f fault) strike(t *testing.T, w mockllm.Wire) {
	s := mockllm.New(t, append(list(mockllm.Reply{Reasoning: "First save.", Calls: list(mockllm.Call{Name: "save", Args: `{"key":"a"}`})}), f.replies...)...)
	s.Respond = func(*mockllm.Request) mockllm.Reply {
		if f.forever {
			return f.replies[len(f.replies)-1]
		}
		return mockllm.Say("done")
	}
	var saves atomic.Int32
	session := newAgent(t, belay.Config{Model: connect(t, s, w, provider.Config{}), Tools: faultyTools(&saves)}).Session("s")
	check(t, session.Seed(t.Context(),
		belay.Message{Role: belay.RoleUser, Text: strings.Repeat("An old question. ", 800)},
		belay.Message{Role: belay.RoleAssistant, Text: "An old answer."}))

	got := play(t, session, "Save it.")
	time.Sleep(time.Hour) // for the tool that sleeps

	equal(t, "effects", saves.Load(), 1)
	equal(t, "failed attempts", got.failures, f.failures)
	equal(t, "stated window", got.window, f.window)
	equal(t, "warned", got.warned, false)
	equal(t, "compacted", got.compacted, slices.Contains(f.failures, belay.ContextOverflow))
	if f.end != "" {
		failure(t, got.err, f.end)
		return
	}
	check(t, got.err)
	equal(t, "answer", got.outcome.Text, "done")
	equal(t, "results", got.results, append(list(belay.CodeOK), f.results...))
	if f.wait > 0 {
		requests := s.Requests()
		if waited := requests[2].Time.Sub(requests[1].Time); waited < f.wait || waited >= 2*f.wait {
			t.Errorf("waited %v, want about %v", waited, f.wait)
		}
	}
}

func faultyTools(saves *atomic.Int32) []*belay.Tool {
	tool := func(name string, run func(context.Context) error) *belay.Tool {
		return belay.NewTool(name, "", func(ctx context.Context, _ struct{}) (string, error) { return "ok", run(ctx) })
	}
	return list(
		belay.NewTool("save", "", func(context.Context, struct {
			Key string `json:"key"`
		}) (string, error) {
			return fmt.Sprint("saved ", saves.Add(1)), nil
		}),
		tool("look", func(context.Context) error { return nil }),
		tool("fail", func(context.Context) error { return errors.New("no") }),
		tool("panic", func(context.Context) error { panic("no") }),
		tool("hang", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }),
		tool("sleep", func(context.Context) error { time.Sleep(time.Hour); return nil }),
	)
}

func newAgent(t testing.TB, c belay.Config) *belay.Agent {
	c.Logger = slog.New(slog.DiscardHandler)
	agent, err := belay.New(c)
	check(t, err)
	return agent
}

// A turn is what the events of one said.
type turn struct {
	outcome           belay.Outcome
	err               error
	failures          []belay.ErrorCode
	results           []belay.Code
	window            int
	warned, compacted bool
}

func play(t testing.TB, session *belay.Session, prompt string) (got turn) {
	for e, err := range session.Send(t.Context(), belay.Text(prompt)) {
		got.err = err
		switch e.Type {
		case belay.EventAttemptFailed:
			got.failures, got.window = append(got.failures, e.Attempt.ErrorCode), e.Attempt.ContextWindow
		case belay.EventToolResult:
			got.results = append(got.results, e.Result.Code)
		case belay.EventWarning:
			got.warned = true
		case belay.EventCompacted:
			got.compacted = true
		case belay.EventRunFinished:
			got.outcome = *e.Outcome
		}
	}
	return got
}

func failure(t testing.TB, err error, code belay.ErrorCode) belay.Error {
	t.Helper()
	e, ok := errors.AsType[*belay.Error](err)
	if !ok || e.Code != code {
		t.Fatalf("got the error %v, want %s", err, code)
	}
	return *e
}
