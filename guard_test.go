package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

func TestTheLoopGuardWarnsOnceAndThenEnds(t *testing.T) {
	for name, test := range map[string]struct {
		cycle  []replay.Turn
		rounds int
	}{
		"a repeat":           {[]replay.Turn{calls("same")}, 5},
		"a long result":      {[]replay.Turn{calls("long")}, 5},
		"keys in any order":  {[]replay.Turn{calls(`same {"a":1,"b":2}`), calls(`same { "b":2, "a":1 }`)}, 5},
		"calls in any order": {[]replay.Turn{calls("same", "long"), calls("long", "same")}, 5},
		"a cycle of three":   {[]replay.Turn{calls(`same {"n":1}`), calls(`same {"n":2}`), calls(`same {"n":3}`)}, 15},
	} {
		t.Run(name, func(t *testing.T) {
			long := returning("long", belay.Result{Text: strings.Repeat("x", 40_000)})
			r := newRig(t, tools(returning("same", belay.Result{Text: "as before"}), long), slices.Repeat(test.cycle, 20)...)
			r.fails(r.send("Go"), belay.ToolLoopGuard, "same calls")
			equal(t, "rounds", len(r.model.Requests()), test.rounds)
			equal(t, "warnings", strings.Count(retell(r.lastRequest()), "You keep making the same calls"), 1)
		})
	}
}

func TestPollingThatMakesProgressIsNoLoop(t *testing.T) {
	n := 0
	poll := rawTool("poll", func(context.Context, json.RawMessage) (belay.Result, error) {
		n++
		return belay.Result{Text: fmt.Sprint(n/2, "% done")}, nil
	})
	r := newRig(t, tools(poll), append(slices.Repeat([]replay.Turn{calls("poll")}, 30), done)...)
	equal(t, "notices", len(r.succeeds(r.send("Go"), "done").of(belay.EventNotice)), 0)
}

func TestFiveRoundsInWhichNoCallCouldRunEndTheRun(t *testing.T) {
	bad := []replay.Turn{calls("missing"), calls("pay {"), calls("other", "pay ["), calls("gone")}
	r := newRig(t, tools(new(ledger).tool("pay")), slices.Concat(bad, []replay.Turn{calls("missing", "pay")}, bad, bad, []replay.Turn{done})...)
	r.fails(r.send("Go"), belay.ToolExecutionFailed, "unknown_tool")
	equal(t, "rounds", len(r.model.Requests()), 10)
	r.succeeds(r.resume(), "done")
}

func TestTheOutcomeSaysWhichFailuresWereRecovered(t *testing.T) {
	type args struct {
		Path string
		Fail bool `json:",omitempty"`
	}
	writer := func(name string) *belay.Tool {
		tool := belay.NewTool(name, "", func(_ context.Context, in args) (string, error) {
			if in.Fail {
				return "", errors.New("no")
			}
			return "", nil
		})
		tool.Access = func(_ context.Context, raw json.RawMessage) belay.Access {
			var in args
			_ = json.Unmarshal(raw, &in)
			return belay.Access{Writes: []string{in.Path}}
		}
		return tool
	}
	r := newRig(t, tools(writer("edit"), writer("write")),
		calls(`write {"Path":"/b"}`, `edit {"Path":"/a","Fail":true}`, `edit {"Path":"/b","Fail":true}`, `write {}`, `edit {}`),
		calls(`write {"Path":"/a"}`), done)
	o := r.succeeds(r.send("Go"), "done").outcome()
	equal(t, "recovered", o.Recovered, []string{"call_1_2", "call_1_4"})
	equal(t, "not recovered", o.Unrecovered, []string{"call_1_3", "call_1_5"})
}

func TestACallWrittenAsTextIsNeverTheAnswer(t *testing.T) {
	var l ledger
	bare := replay.Say(`{"name": "pay", "arguments": {"n": 1}}`)
	amongProse := replay.Say("First I will pay.\n<function=pay><parameter=n>1</parameter></function>")
	r := newRig(t, tools(l.tool("pay")), bare, amongProse, calls(`pay {"n":1}`), amongProse, bare, amongProse, done)
	equal(t, "notices", len(r.fails(r.send("Go"), belay.ToolExecutionFailed, "as text 3 times").of(belay.EventNotice)), 4)
	equal(t, "effects", l.String(), `{"n":1}`)
	r.succeeds(r.resume(), "done")

	const quoted = "Qwen writes `<function=pay></function>`"
	r = newRig(t, tools(l.tool("pay")), replay.Say(quoted))
	r.succeeds(r.send("How?"), quoted)
}

func TestWaitingOnPurposeIsNoLoopForHalfAnHour(t *testing.T) {
	for name, test := range map[string]struct {
		command string
		takes   time.Duration
		code    belay.Code
		rounds  []string
		stopsAt int
	}{
		"a short sleep":          {"sleep 0.1; grep done status", 100 * time.Millisecond, belay.CodeNonZeroExit, []string{"shell"}, 0},
		"a tool that waits":      {"", 2 * time.Second, belay.CodeOK, []string{"shell"}, 0},
		"a sleep between looks":  {"sleep 1", time.Second, belay.CodeOK, []string{"shell", "look"}, 0},
		"a slow test that fails": {"go test", time.Minute, belay.CodeNonZeroExit, []string{"shell"}, 5},
		"a search for the word":  {"grep -n sleep main.go", time.Millisecond, belay.CodeOK, []string{"shell"}, 5},
		"a sleep of no time":     {"sleep 0; cat status", time.Millisecond, belay.CodeOK, []string{"shell"}, 5},
		"a sleep in a script":    {"python3 -c 'time.sleep(.5); exit(1)'", time.Second / 2, belay.CodeNonZeroExit, []string{"shell"}, 0},
		"a wait without end":     {"sleep 300; cat status", 5 * time.Minute, belay.CodeOK, []string{"shell"}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				shell := rawTool("shell", func(context.Context, json.RawMessage) (belay.Result, error) {
					time.Sleep(test.takes)
					return belay.Result{Code: test.code, Text: "pending"}, nil
				})
				shell.Access = func(context.Context, json.RawMessage) belay.Access { return belay.Access{Command: test.command} }
				var turns []replay.Turn
				for _, tool := range slices.Repeat(test.rounds, 20) {
					turns = append(turns, calls(tool))
				}
				r := newRig(t, tools(shell, returning("look", belay.Result{Text: "pending"})), append(turns, done)...)
				tr := r.send("Wait for it")
				if test.stopsAt == 0 {
					equal(t, "notices", len(r.succeeds(tr, "done").of(belay.EventNotice)), 0)
					return
				}
				equal(t, "calls", len(r.fails(tr, belay.ToolLoopGuard, "").results()), test.stopsAt)
			})
		})
	}
}

func TestStructuredOutputIsValidatedAndRepaired(t *testing.T) {
	r := newRig(t, belay.Config{}, replay.Say("Two ropes."), replay.Say(`{"item": "rope", "count": "two"}`),
		replay.Say("Here:\n```json\n{\"item\": \"rope\", \"count\": 2.0}\n```"))
	got, err := belay.RunAs[orderArgs](t.Context(), r.session, belay.Text("What do I need?"))
	equal(t, "answer", fmt.Sprint(got, err), "{rope 2} <nil>")
	contains(t, retell(r.lastRequest()), `"description":"what to order"`, "it is not JSON", "count: type")

	r = newRig(t, belay.Config{MaxAttempts: 2}, replay.Say("[]"), replay.Say("{}"))
	_, err = belay.RunAs[orderArgs](t.Context(), r.session, belay.Text("What do I need?"))
	contains(t, fmt.Sprint(err), "did not fit its schema in 2 tries")
}
