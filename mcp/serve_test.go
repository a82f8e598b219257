//go:build linux

package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/provider/replay"
)

// A shop is an agent that is being served, and its client.
type shop struct {
	*testing.T
	agent   *belay.Agent
	client  *sdk.ClientSession
	deploys atomic.Int32
	// held is signalled as a call to hold starts, and as it ends.
	held chan struct{}
}

func openShop(t *testing.T, model belay.Model, config ServeConfig, protocol string, options *sdk.ClientOptions) *shop {
	s := &shop{T: t, held: make(chan struct{}, 2)}
	answering := func(name string, f func(context.Context) belay.Result) *belay.Tool {
		return &belay.Tool{Name: name, Handler: func(ctx context.Context, _ json.RawMessage) (belay.Result, error) { return f(ctx), nil }}
	}
	show := answering("show", func(ctx context.Context) belay.Result {
		return belay.Result{Text: belay.CallFrom(ctx).Caller.User + strings.Repeat(".", 1<<20), Attachments: []belay.Attachment{{Data: pngOfOnePixel()}}, Notes: []string{"cropped"}}
	})
	show.ReadOnly, show.Schema = true, json.RawMessage(`{"properties": {"n": {"type": "integer"}}}`)
	s.agent = must(belay.New(belay.Config{
		Model: model,
		Tools: []*belay.Tool{
			show, answering("drop", nil), answering("unlisted", nil),
			answering("deploy", func(context.Context) belay.Result { return belay.Result{Text: fmt.Sprint("deploy ", s.deploys.Add(1))} }),
			answering("hold", func(ctx context.Context) belay.Result {
				s.held <- struct{}{}
				<-ctx.Done()
				s.held <- struct{}{}
				return belay.Result{}
			}),
		},
		Policy: func(_ context.Context, call belay.Call) belay.Verdict {
			return map[string]belay.Verdict{"deploy": belay.Ask("it is live"), "drop": {Code: belay.CodePolicyBlocked}}[call.Name]
		},
	}))(t)

	config.Agent, config.Tools, config.Caller = s.agent, []string{"show", "d*", "hold"}, belay.Caller{User: "operator"}
	in, toServer := io.Pipe()
	fromServer, out := io.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := Serve(context.Background(), config, in, out); err != nil {
			t.Error(err)
		}
	})
	client := sdk.NewClient(&sdk.Implementation{Name: "test"}, options)
	s.client = must(client.Connect(t.Context(), &sdk.IOTransport{Reader: fromServer, Writer: toServer}, &sdk.ClientSessionOptions{ProtocolVersion: protocol}))(t)
	t.Cleanup(func() { s.client.Close(); serving.Wait() })
	return s
}

func (s *shop) expect(tool, args string, isError bool, want ...string) *sdk.CallToolResult {
	s.Helper()
	answer := must(s.client.CallTool(s.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}))(s)
	data := must(json.Marshal(answer))(s)
	if contains(s.T, string(data), want...); answer.IsError != isError {
		s.Errorf("%s gave %.2000s", tool, data)
	}
	return answer
}

func (s *shop) tools() (names []string) {
	for _, tool := range must(s.client.ListTools(s.Context(), nil))(s).Tools {
		names = append(names, fmt.Sprint(tool.Name, " ", tool.Annotations.ReadOnlyHint))
	}
	return names
}

func bothEras(t *testing.T, test func(t *testing.T, protocol string)) {
	t.Parallel()
	for _, protocol := range []string{lastOldProtocol, firstNewProtocol} {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func TestServedCallsPassTheGateAndAreLogged(t *testing.T) {
	bothEras(t, func(t *testing.T, protocol string) {
		s := openShop(t, nil, ServeConfig{}, protocol, nil)
		if diff := cmp.Diff([]string{"deploy false", "drop false", "hold false", "show true"}, s.tools()); diff != "" {
			t.Error(diff)
		}
		answer := s.expect("show", `null`, false, "operator...", "bytes left out", `"mimeType":"image/png"`, "[note: cropped]")
		s.expect("show", `{"n":"x"}`, true, "[error: argument_error]")
		s.expect("drop", `{}`, true, `"code":"policy_blocked"`)
		if _, err := s.client.CallTool(t.Context(), &sdk.CallToolParams{Name: "unlisted"}); err == nil {
			t.Error("a tool that is not offered was called")
		}
		var codes []belay.Code
		for e, err := range s.agent.Session(answer.Meta["belay/session"].(string)).Events(t.Context(), 0) {
			if must(e, err)(t).Type == belay.EventToolResult {
				codes = append(codes, e.Result.Code)
			}
		}
		if diff := cmp.Diff([]belay.Code{belay.CodeOK, belay.CodeArgumentError, belay.CodePolicyBlocked}, codes); diff != "" {
			t.Error(diff)
		}
	})
}

func TestASlowCallHoldsUpNoOtherAndCanBeCancelled(t *testing.T) {
	bothEras(t, func(t *testing.T, protocol string) {
		s := openShop(t, nil, ServeConfig{}, protocol, nil)
		ctx, cancel := context.WithCancel(t.Context())
		go func() { _, _ = s.client.CallTool(ctx, &sdk.CallToolParams{Name: "hold"}) }()
		<-s.held
		s.expect("show", `{}`, false)
		cancel()
		<-s.held
	})
}

func TestAServedCallWaitsUntilItIsSettledElsewhere(t *testing.T) {
	bothEras(t, func(t *testing.T, protocol string) {
		s := openShop(t, nil, ServeConfig{}, protocol, nil)
		s.expect("deploy", `{"a":1,"b":2}`, true, "belay approve mcp-", "it is live")
		s.expect("deploy", `{"a":1,"b":2}`, true, "waiting for approval")
		s.expect("show", `{}`, false)
		waiting := must(s.agent.Waiting(t.Context(), belay.Filter{}))(t)
		if len(waiting) != 1 {
			t.Fatalf("these wait: %+v", waiting)
		}
		if err := s.agent.Session(waiting[0].Session).Settle(t.Context(), belay.Decision{CallID: waiting[0].CallID, Approved: true}); err != nil {
			t.Fatal(err)
		}
		s.expect("deploy", `{"a":1,"b":3}`, true, "waiting for approval")
		s.expect("deploy", `{"b":2,"a":1}`, false, "deploy 1")
		s.expect("deploy", `{"a":1,"b":2}`, true, "waiting for approval") // the approval is spent
	})
}

func TestTheClientsUserIsAskedAlsoForTheAgentsCalls(t *testing.T) {
	bothEras(t, func(t *testing.T, protocol string) {
		yes := &sdk.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}
		answers := make(chan *sdk.ElicitResult, 8)
		for _, answer := range []*sdk.ElicitResult{{Action: "decline"}, {Action: "accept", Content: map[string]any{"approve": false}}, yes, yes, yes} {
			answers <- answer
		}
		model := replay.New(replay.Call("deploy", `{}`), replay.Call("deploy", `{"again":1}`), replay.Say("shipped"))
		s := openShop(t, model, ServeConfig{}, protocol, &sdk.ClientOptions{ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			contains(t, r.Params.Message, "Run deploy?", "it is live")
			return <-answers, nil
		}})
		s.expect("deploy", `{}`, true, "approval_denied")
		s.expect("deploy", `{}`, true, "approval_denied")
		s.expect("deploy", `{}`, false, "deploy 1")
		s.expect(agentTool, `{"prompt":"ship it"}`, false, "shipped")
		if s.deploys.Load() != 3 || len(answers) != 0 || len(model.Requests()) != 3 {
			t.Errorf("%d deploys, %d answers left, %d requests", s.deploys.Load(), len(answers), len(model.Requests()))
		}
		for _, tool := range model.Requests()[0].Tools {
			if tool.Name == agentTool {
				t.Error("the agent can call itself")
			}
		}
	})
}

func TestTheHostCanDecideAndAFailedRunIsAnError(t *testing.T) {
	t.Parallel()
	model := replay.New(replay.Turn{ErrorCode: belay.AuthInvalid, Reason: "the key has expired"})
	s := openShop(t, model, ServeConfig{Decide: func(_ context.Context, a belay.Approval) belay.Decision {
		return belay.Decision{Approved: string(a.Args) == `{"safe":true}`, Reason: "not today"}
	}}, firstNewProtocol, nil)
	s.expect("deploy", `{}`, true, "not today")
	s.expect("deploy", `{"safe":true}`, false, "deploy 1")
	s.expect(agentTool, `{"prompt":"go"}`, true, "the key has expired")
}

func TestWhatWasAskedBeforeTheInputEndedIsAnswered(t *testing.T) {
	var out strings.Builder
	in := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18"}}
{"jsonrpc":"2.0","id":"last","method":"tools/list"}`)
	if err := Serve(t.Context(), ServeConfig{Agent: must(belay.New(belay.Config{}))(t)}, in, &out); err != nil {
		t.Error(err)
	}
	contains(t, out.String(), `"id":"last","result"`)
}

func TestSessionsAreSharedUntilTheyAreLong(t *testing.T) {
	s, calls := &sessions{prefix: "p"}, map[string]int{}
	for range callsPerSession + 1 {
		l := s.take("read", []byte("{}"))
		calls[l.id]++
		s.giveBack(l)
	}
	if diff := cmp.Diff(map[string]int{"p-1": callsPerSession, "p-2": 1}, calls); diff != "" {
		t.Error(diff)
	}
}
