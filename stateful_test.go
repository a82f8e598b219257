package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// A repl is a stateful tool that writes down what is done with each state, and fails
// its test if one is touched by two goroutines.
type repl struct {
	belay.Stateful[int]
	t       *testing.T
	release chan struct{}

	mu     sync.Mutex
	diary  []string
	owners []string
}

func newREPL(t *testing.T) *repl {
	r := &repl{t: t, release: make(chan struct{})}
	r.Open = func(context.Context) (int, error) {
		r.mu.Lock()
		r.owners = append(r.owners, goroutineName())
		state := len(r.owners)
		r.mu.Unlock()
		r.note("open", state)
		return state, nil
	}
	r.Close = func(state int) { r.note("close", state) }
	return r
}

func goroutineName() string {
	stack := make([]byte, 64)
	return strings.Fields(string(stack[:runtime.Stack(stack, false)]))[1]
}

func (r *repl) note(what string, state int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.diary = append(r.diary, fmt.Sprint(what, state)); r.owners[state-1] != goroutineName() {
		r.t.Errorf("%s%d ran on another goroutine than its state's owner", what, state)
	}
}

func (r *repl) expect(diary string) {
	r.t.Helper()
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.diary, " "); got != diary {
		r.t.Errorf("got  %s\nwant %s", got, diary)
	}
}

// run plays one reply for each of rounds, whose words are calls. A call starts as many
// seconds late as it has dashes.
func (r *repl) run(rounds ...string) (*belay.Session, []*belay.Result) {
	tool := belay.NewTool("repl", "", func(ctx context.Context, in struct {
		Do string
		N  int
	}) (belay.Result, error) {
		time.Sleep(time.Duration(strings.Count(in.Do, "-")) * time.Second)
		return r.Do(ctx, func(ctx context.Context, state int) (belay.Result, error) {
			what := strings.Trim(in.Do, "-")
			switch r.note(what, state); what {
			case "slow":
				time.Sleep(10 * time.Second)
			case "wait":
				<-ctx.Done()
			case "hang":
				<-r.release
				r.note("unhung", state)
			case "panic":
				panic("oh")
			case "exit":
				runtime.Goexit()
			case "broken":
				return belay.Result{Code: belay.CodeToolUnavailable}, nil
			case "fail":
				return belay.Result{}, errors.New("no")
			}
			return belay.Result{}, nil
		})
	})
	tool.Parallel, tool.Timeout = true, time.Minute
	patient := *tool
	patient.Name, patient.Timeout = "patient", time.Hour
	model := replay.New()
	for i, round := range rounds {
		var turn replay.Turn
		for k, word := range strings.Fields(round) {
			turn.ToolCalls = append(turn.ToolCalls, belay.ToolCall{Name: []string{"repl", "patient"}[min(k, 1)], Args: fmt.Appendf(nil, `{"Do": %q, "N": %d}`, word, i)})
		}
		model.Turns = append(model.Turns, turn)
	}
	model.Turns = append(model.Turns, replay.Say("done"))
	agent, err := belay.New(belay.Config{Model: model, Tools: []*belay.Tool{tool, &patient}})
	if err != nil {
		r.t.Fatal(err)
	}
	session := agent.Session("s")
	var results []*belay.Result
	for e, err := range session.Send(r.t.Context(), belay.Text("Go")) {
		if err != nil {
			r.t.Fatal(err)
		} else if e.Type == belay.EventToolResult {
			results = append(results, e.Result)
		}
	}
	return session, results
}

func (r *repl) gives(want string, rounds ...string) *belay.Session {
	r.t.Helper()
	session, results := r.run(rounds...)
	var got []string
	for _, result := range results {
		if got = append(got, string(result.Code)); strings.Contains(strings.Join(result.Notes, ""), "fresh state") {
			got[len(got)-1] += "+fresh"
		}
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("got %v, want %s", got, want)
	}
	return session
}

func TestStatefulCallsRunInOrderOnOneOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newREPL(t)
		r.gives("ok ok ok tool_error ok", "slow -slow --slow", "fail", "a")
		r.gives("ok", "b")
		r.expect("open1 slow1 slow1 slow1 fail1 a1 close1 open2 b2 close2")
		r.run("slow -c --d ---e")
		r.expect("open1 slow1 slow1 slow1 fail1 a1 close1 open2 b2 close2 open3 slow3 c3 d3 e3 close3")
	})
}

func TestStatefulTimeoutRetiresAndCleansUpBehindTheHungCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newREPL(t)
		session := r.gives("tool_unavailable tool_timeout ok+fresh ok", "hang -late", "a", "b")
		r.expect("open1 hang1 open2 a2 b2 close2")
		close(r.release)
		r.expect("open1 hang1 open2 a2 b2 close2 unhung1 close1")
		var last belay.Event
		for e, err := range session.Events(t.Context(), 0) {
			if last = e; err != nil {
				t.Fatal(err)
			}
		}
		if last.Type != belay.EventToolLate {
			t.Errorf("the log ends with %s", last.Type)
		}
	})
}

func TestStatefulRetiresAStateThatMayBeUnsound(t *testing.T) {
	for call, code := range map[string]string{"wait": "tool_timeout", "panic": "tool_error", "exit": "tool_error", "broken": "tool_unavailable"} {
		synctest.Test(t, func(t *testing.T) {
			r := newREPL(t)
			r.gives(code+" ok+fresh", call, "a")
			r.expect("open1 " + call + "1 close1 open2 a2 close2")
		})
	}
}

func TestStatefulBoundsStuckGenerationsAcrossRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newREPL(t)
		r.gives("tool_timeout tool_timeout", "hang", "hang")
		r.gives("tool_timeout tool_unavailable", "hang", "a")
		r.release <- struct{}{}
		synctest.Wait()
		r.gives("ok", "a")
		r.expect("open1 hang1 open2 hang2 open3 hang3 unhung1 close1 open4 a4 close4")
		close(r.release)
	})
}

func TestStatefulClosesWhatOpenedLateAndNothingThatFailedTo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newREPL(t)
		open := r.Open
		r.Open = func(context.Context) (int, error) { return 0, errors.New("no program") }
		r.gives("tool_unavailable tool_unavailable", "a", "b")
		r.Open = func(ctx context.Context) (int, error) { <-r.release; return open(ctx) }
		r.gives("tool_timeout", "c")
		close(r.release)
		r.expect("open1 close1")
	})
}

func ExampleStateful() {
	stack := &belay.Stateful[*[]int]{Open: func(context.Context) (*[]int, error) { return new([]int), nil }}
	push := belay.NewTool("push", "Push a number.", func(ctx context.Context, in struct{ N int }) (belay.Result, error) {
		return stack.Do(ctx, func(_ context.Context, numbers *[]int) (belay.Result, error) {
			*numbers = append(*numbers, in.N)
			fmt.Println(*numbers)
			return belay.Result{Text: "Pushed."}, nil
		})
	})
	model := replay.New(replay.Call("push", `{"N": 1}`), replay.Call("push", `{"N": 2}`), replay.Say("Done."))
	agent, err := belay.New(belay.Config{Model: model, Tools: []*belay.Tool{push}})
	if err == nil {
		_, err = agent.Run(context.Background(), "Push 1 and 2")
	}
	fmt.Println(err)
	// Output:
	// [1]
	// [1 2]
	// <nil>
}

func TestAnErrorWithACodeRetiresTheStateToo(t *testing.T) {
	for code, want := range map[belay.Code]int{belay.CodeToolUnavailable: 2, belay.CodeToolTimeout: 2, belay.CodeArgumentError: 1} {
		opened := 0
		state := &belay.Stateful[int]{Open: func(context.Context) (int, error) { opened++; return opened, nil }}
		use := rawTool("use", func(ctx context.Context, _ json.RawMessage) (belay.Result, error) {
			return state.Do(ctx, func(context.Context, int) (belay.Result, error) {
				return belay.Result{}, fmt.Errorf("the page: %w", code.Errorf("it has gone"))
			})
		})
		r := newRig(t, tools(use), calls("use"), calls("use"), done)
		r.succeeds(r.send("Go"), "done")
		equal(t, "states after "+string(code), opened, want)
	}
}
