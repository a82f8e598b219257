package belay

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// These lines are the contract that scripts are written against.
func TestEventsAsJSON(t *testing.T) {
	call := &ToolCall{ID: "c1", Name: "shell"}
	for want, e := range map[string]Event{
		`{"type":"text_delta","session":"s","text":"<a>"}`: {Type: EventTextDelta, Text: "<a>"},
		`{"type":"message","session":"s","seq":3,"time":"2026-01-02T03:04:05Z","role":"user","text":"","tool_calls":[]}`: {
			Type: EventMessage, Seq: 3, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Message: &Message{Role: RoleUser},
		},
		`{"type":"message","session":"s","role":"assistant","text":"","tool_calls":[{"id":"a","name":"t","args":{"z": 1}},{"id":"b","name":"t","args":"{\"cut"}]}`: {
			Type: EventMessage, Message: &Message{Role: RoleAssistant, ToolCalls: []ToolCall{{"a", "t", []byte(`{"z": 1}`)}, {"b", "t", []byte(`{"cut`)}}},
		},
		`{"type":"tool_late","session":"s","call_id":"c1","tool":"shell"}`: {Type: EventToolLate, Call: call},
		`{"type":"tool_result","session":"s","call_id":"c1","tool":"shell","status":"timeout","code":"tool_timeout","text":"",` +
			`"process":{"exit_code":-9,"signal":"SIGKILL","duration_ms":5,"timed_out":true,"killed_by_host":true,"sandbox":"off"},"notes":["n"]}`: {
			Type: EventToolResult, Call: call, Result: &Result{Code: CodeToolTimeout, Notes: []string{"n"}, Process: &Process{
				ExitCode: new(-9), Signal: "SIGKILL", DurationMS: 5, TimedOut: true, KilledByHost: true, Sandbox: "off",
			}},
		},
		`{"type":"approval_requested","session":"s","call_id":"c1","tool":"shell","args":{},"reason":"r","digest":"d"}`: {
			Type: EventApprovalRequested, Approval: &Approval{CallID: "c1", Tool: "shell", Args: []byte("{}"), Reason: "r", Digest: "d"},
		},
		`{"type":"attempt_failed","session":"s","attempt":1,"status":"retry","error_code":"provider_timeout","reason":"r","tool_count":0,"compacted":false}`: {
			Type: EventAttemptFailed, Attempt: &Attempt{Number: 1, Status: AttemptRetry, ErrorCode: ProviderTimeout, Reason: "r"},
		},
		`{"type":"run_finished","session":"s","status":"success","text":"a","usage":{"input_tokens":2,"cached_tokens":1,"output_tokens":0,"reasoning_tokens":0}}`: {
			Type: EventRunFinished, Outcome: &Outcome{Status: RunSuccess, Text: "a", Usage: Usage{InputTokens: 2, CachedTokens: 1}},
		},
		`{"type":"of_a_later_release","session":"s","new":[1]}`: {Type: "of_a_later_release", Data: []byte(`{"new":[1]}`)},
	} {
		e.Session = "s"
		if got, err := e.MarshalJSON(); err != nil || string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
		var back Event
		if err := json.Unmarshal([]byte(want), &back); err != nil || !reflect.DeepEqual(back, e) {
			t.Errorf("%s was read as %+v, %v", want, back, err)
		}
	}
}

func TestArgumentsKeepTheirBytes(t *testing.T) {
	piece := rapid.SampledFrom([]string{"{", "}", `"a"`, ":", " ", "\n", "1.50", "9007199254740993", `"\u00e9<"`, ",", "[", "]", `"`, "null", `{"a": 1}`, "\u2028"})
	rapid.Check(t, func(t *rapid.T) {
		args := []byte{}
		for _, p := range rapid.SliceOfN(piece, 0, 6).Draw(t, "pieces") {
			args = append(args, p...)
		}
		line, err := Event{Type: EventMessage, Message: &Message{ToolCalls: []ToolCall{{"a", "t", args}}}}.MarshalJSON()
		var back Event
		if err != nil || bytes.ContainsRune(line, '\n') || json.Unmarshal(line, &back) != nil || !bytes.Equal(back.Message.ToolCalls[0].Args, args) {
			t.Fatalf("%q became %s, %v", args, line, err)
		}
	})
}

// FuzzLog folds any lines that read as events. A damaged log is an error, never a panic.
func FuzzLog(f *testing.F) {
	f.Add([]byte(`{"type":"run_started","turn":"t","key":"k"}
{"type":"message","turn":"t","role":"user","text":"Go"}
{"type":"message","turn":"t","role":"assistant","tool_calls":[{"id":"a","name":"t","args":{}}]}
{"type":"approval_requested","call_id":"a","digest":"d"}
{"type":"approval_settled","call_id":"a","digest":"d","approved":true,"always":true}
{"type":"tool_started","call_id":"a","tool":"t"}
{"type":"tool_parked","call_id":"a"}
{"type":"tool_result","call_id":"a","code":"ok"}
{"type":"attempt_failed","status":"retry","error_code":"context_overflow"}
{"type":"history_repaired"}
{"type":"compacted","dropped":1,"remaining":1}
{"type":"notice","kind":"loop"}
{"type":"run_finished","status":"failed"}
{"type":"run_started","resumed":true}
{"type":"reset"}`))
	f.Add([]byte(`{"type":"message","role":"tool","tool_outputs":[{}]}` + "\n" + `{"type":"history_repaired"}`))
	f.Fuzz(func(t *testing.T, log []byte) {
		s := newState()
		for line := range bytes.Lines(log) {
			var e Event
			if json.Unmarshal(line, &e) != nil || s.apply(e) != nil {
				return
			}
			if again, err := e.MarshalJSON(); err != nil || !json.Valid(again) {
				t.Fatalf("%s was written again as %s, %v", line, again, err)
			}
		}
		s.closeTurn("")
	})
}
