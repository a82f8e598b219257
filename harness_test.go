package belay_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testing/pairing"
	"github.com/belay/belay/provider/replay"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is an agent with a stored session, whose every request must be well paired.
type rig struct {
	*testing.T
	config  belay.Config
	model   *replay.Model
	agent   *belay.Agent
	session *belay.Session
}

// newRig scripts the model with turns, unless config has one.
func newRig(t *testing.T, config belay.Config, turns ...replay.Turn) *rig {
	t.Helper()
	r := &rig{T: t, config: config, model: replay.New(turns...)}
	if config.Model == nil {
		r.config.Model = r.model
	}
	if config.Store == nil {
		r.config.Store = belay.NewMemoryStore()
	}
	r.config.Logger = slog.New(slog.DiscardHandler)
	t.Cleanup(func() {
		for i, req := range r.model.Requests() {
			if err := pairing.Check(req.Messages); err != nil {
				t.Errorf("request %d: %v", i, err)
			}
		}
	})
	return r.restart(nil)
}

// restart makes a new agent on the same store, as another process would.
func (r *rig) restart(change func(*belay.Config)) *rig {
	r.Helper()
	if change != nil {
		change(&r.config)
	}
	var err error
	r.agent, err = belay.New(r.config)
	r.must(err)
	r.session = r.agent.Session("s")
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) send(prompt string) trace {
	return collect(r.session.Send(r.Context(), belay.Text(prompt)))
}

func (r *rig) resume() trace { return collect(r.session.Resume(r.Context())) }

func (r *rig) stored() trace { return collect(r.session.Events(r.Context(), 0)) }

// succeeds checks that a run gave an answer.
func (r *rig) succeeds(tr trace, answer string) trace {
	r.Helper()
	if o := tr.outcome(); tr.err != nil || o.Status != belay.RunSuccess || o.Text != answer {
		r.Fatalf("got %#v, %v; want the answer %q", o, tr.err, answer)
	}
	return tr
}

// fails checks that the outcome and the error agree on a code.
func (r *rig) fails(tr trace, code belay.ErrorCode, reason string) trace {
	r.Helper()
	failure, _ := errors.AsType[*belay.Error](tr.err)
	if o := tr.outcome(); failure == nil || failure.Code != code || o.ErrorCode != code || o.Text != "" || !strings.Contains(o.Reason, reason) {
		r.Fatalf("got %#v, %v; want %s because of %q", o, tr.err, code, reason)
	}
	return tr
}

func (r *rig) lastRequest() *belay.Request {
	requests := r.model.Requests()
	return requests[len(requests)-1]
}

// A trace is what a run yielded.
type trace struct {
	events []belay.Event
	err    error
}

func collect(events iter.Seq2[belay.Event, error]) (tr trace) {
	for e, err := range events {
		if tr.err = err; err == nil {
			tr.events = append(tr.events, e)
		}
	}
	return tr
}

func (tr trace) of(t belay.EventType) []belay.Event {
	return slices.DeleteFunc(slices.Clone(tr.events), func(e belay.Event) bool { return e.Type != t })
}

func (tr trace) outcome() belay.Outcome {
	if n := len(tr.events); n > 0 && tr.events[n-1].Outcome != nil {
		return *tr.events[n-1].Outcome
	}
	return belay.Outcome{}
}

func (tr trace) results() (results []*belay.Result) {
	for _, e := range tr.of(belay.EventToolResult) {
		results = append(results, e.Result)
	}
	return results
}

func (tr trace) codes() (codes []belay.Code) {
	for _, r := range tr.results() {
		codes = append(codes, r.Code)
	}
	return codes
}

func (tr trace) joined(t belay.EventType) (text string) {
	for _, e := range tr.of(t) {
		text += e.Text
	}
	return text
}

// retell returns a request's messages as one text to search.
func retell(req *belay.Request) string {
	var b strings.Builder
	for _, m := range req.Messages {
		fmt.Fprintf(&b, "%s: %s\n", m.Role, m.Text)
		for _, c := range m.ToolCalls {
			fmt.Fprintf(&b, "call %s %s\n", c.Name, c.Args)
		}
		for _, o := range m.ToolOutputs {
			fmt.Fprintf(&b, "output %s\n", o.Text)
		}
	}
	return b.String()
}

// calls returns the turn that makes several calls, each "name args" or just "name".
func calls(specs ...string) (turn replay.Turn) {
	for _, spec := range specs {
		name, args, _ := strings.Cut(spec, " ")
		turn.ToolCalls = append(turn.ToolCalls, belay.ToolCall{Name: name, Args: json.RawMessage(args)})
	}
	return turn
}

func fault(code belay.ErrorCode) replay.Turn { return replay.Turn{ErrorCode: code} }

var done = replay.Say("done")

func tools(t ...*belay.Tool) belay.Config { return belay.Config{Tools: t} }

func rawTool(name string, f func(context.Context, json.RawMessage) (belay.Result, error)) *belay.Tool {
	return &belay.Tool{Name: name, Handler: f}
}

func returning(name string, result belay.Result) *belay.Tool {
	return rawTool(name, func(context.Context, json.RawMessage) (belay.Result, error) { return result, nil })
}

// A ledger is a tool with effects, which notes the arguments of each.
type ledger struct {
	mu      sync.Mutex
	entries []string
}

func (l *ledger) note(entry string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = append(l.entries, entry)
}

func (l *ledger) tool(name string) *belay.Tool {
	return rawTool(name, func(_ context.Context, args json.RawMessage) (belay.Result, error) {
		l.note(string(args))
		return belay.Result{Text: "did " + string(args)}, nil
	})
}

func (l *ledger) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.entries, " ")
}

// modelFunc is a model that a test writes out.
type modelFunc struct {
	info     belay.ModelInfo
	generate func(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error)
}

func (m *modelFunc) Info() belay.ModelInfo { return m.info }

func (m *modelFunc) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	return m.generate(ctx, req, emit)
}

// thinking signs each reply of a model, as providers sign reasoning.
func thinking(m belay.Model) belay.Model {
	return &modelFunc{m.Info(), func(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
		reply, err := m.Generate(ctx, req, emit)
		if err == nil {
			reply.Message.Opaque = &belay.Opaque{Origin: "test", Data: json.RawMessage(`"signed"`)}
		}
		return reply, err
	}}
}

func signatures(req *belay.Request) (n int) {
	for _, m := range req.Messages {
		if m.Opaque != nil {
			n++
		}
	}
	return n
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Errorf("%s: got %s, want %s", what, g, w)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.2000s", part, text)
		}
	}
}

func lacks(t testing.TB, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q is in:\n%.2000s", part, text)
	}
}

func (tr trace) json() string {
	var b strings.Builder
	for _, e := range tr.events {
		line, _ := e.MarshalJSON()
		b.Write(append(line, '\n'))
	}
	return b.String()
}
