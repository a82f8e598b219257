package script_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/natural/script"
	"github.com/belay/belay/provider/replay"
)

// A model answers each request with what a function makes of it.
type model func(*belay.Request) (replay.Turn, error)

func (model) Info() belay.ModelInfo { return belay.ModelInfo{Name: "test/model"} }

func (m model) Generate(ctx context.Context, req *belay.Request, emit func(belay.Delta)) (*belay.Reply, error) {
	turn, err := m(req)
	if err != nil {
		return nil, err
	}
	turn.Usage = belay.Usage{InputTokens: 90, OutputTokens: 10}
	return replay.New(turn).Generate(ctx, new(belay.Request), emit)
}

var errNoTurn = &belay.Error{Code: belay.InputInvalid, Reason: "the model has no more to say"}

// turnOf reads a reply in the notation of the test scripts.
func turnOf(line string) (turn replay.Turn) {
	for call := range strings.SplitSeq(line, " && ") {
		tool, rest, _ := strings.Cut(call, " ")
		args := map[string]string{}
		switch tool {
		case "say":
			return replay.Say(rest)
		case "fail":
			return replay.Turn{ErrorCode: belay.ErrorCode(rest)}
		case "eval":
			args["expression"] = rest
		case "assign":
			args["target"], args["expression"], _ = strings.Cut(rest, " ")
		case "return":
			tool, args["kind"], args["expression"] = "finish", tool, rest
		case "raise":
			if kind, message, typed := strings.Cut(rest, ": "); typed {
				args["error_type"], rest = kind, message
			}
			tool, args["kind"], args["message"] = "finish", tool, rest
		case "pass", "break", "continue":
			tool, args["kind"] = "finish", tool
		default:
			args["text"] = rest
		}
		data, _ := json.Marshal(args)
		turn.ToolCalls = append(turn.ToolCalls, belay.ToolCall{Name: tool, Args: data})
	}
	return turn
}

// A host runs scripts in one session. Its tool "note" has an effect, "guarded" is the
// same but needs approval, and "denied" is blocked.
type host struct {
	testing.TB
	store belay.Store
	model model

	mu      sync.Mutex
	notes   []string
	printed []string
	events  []belay.Event
}

func newHost(t testing.TB) *host { return &host{TB: t, store: belay.NewMemoryStore()} }

func (h *host) agent() *belay.Agent {
	var tools []*belay.Tool
	for _, name := range []string{"note", "guarded", "denied"} {
		tools = append(tools, belay.NewTool(name, "Keep a note.", func(_ context.Context, in struct {
			Text string `json:"text"`
		}) (string, error) {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.notes = append(h.notes, in.Text)
			return fmt.Sprint(len(h.notes), ":", in.Text), nil
		}))
	}
	agent, err := belay.New(belay.Config{Model: h.model, Store: h.store, Tools: tools, Instructions: "The host's own.",
		Policy: func(_ context.Context, c belay.Call) belay.Verdict {
			if c.Name == "denied" {
				return belay.Verdict{Code: belay.CodePolicyBlocked}
			}
			return belay.Verdict{Ask: c.Name == "guarded"}
		}})
	if err != nil {
		h.Fatal(err)
	}
	return agent
}

func (h *host) run(ctx context.Context, source string, args ...string) (belay.Outcome, error) {
	h.printed, h.events = nil, nil
	s, err := script.Compile("t.star", []byte(source))
	if err != nil {
		return belay.Outcome{}, err
	}
	return s.Run(ctx, h.agent(), script.Config{
		Session: "s", Args: args, Print: func(line string) { h.printed = append(h.printed, line) },
		OpenModel: func(string) (belay.Model, error) {
			return model(func(*belay.Request) (replay.Turn, error) { return turnOf("return 'from the other model'"), nil }), nil
		},
		Observe: func(e belay.Event, replayed bool) {
			if !replayed && (e.Result != nil || e.Type == "script.progress") {
				h.events = append(h.events, e)
			}
		},
	})
}

// runApproving grants what the script waits for, and runs it again, until it ends.
func (h *host) runApproving(source string, args ...string) (approvals int, results []belay.Event, err error) {
	for {
		outcome, err := h.run(h.Context(), source, args...)
		results = append(results, h.events...)
		if !errors.Is(err, belay.ErrWaiting) {
			return approvals, results, err
		}
		for _, a := range outcome.Waiting {
			if err := h.agent().Session("s").Settle(h.Context(), belay.Decision{CallID: a.CallID, Approved: true}); err != nil {
				h.Fatal(err)
			}
			approvals++
		}
		if len(outcome.Waiting) == 0 {
			h.Fatalf("it waits for nothing: %v", err)
		}
	}
}
