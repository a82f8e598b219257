package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/mcp/internal/lines"
)

// ServeConfig says what [Serve] offers.
type ServeConfig struct {
	// Agent has the tools, the policy and the store. If it has a model, it is
	// itself offered, as the tool run_agent.
	Agent *belay.Agent
	// Tools, unless nil, selects among the agent's tools by name or glob.
	Tools []string
	// Instructions tell the client's model how to use the tools.
	Instructions string
	// Caller is whom the calls are made for.
	Caller belay.Caller
	// Decide, if set, settles the calls that need approval. Otherwise the client's
	// user is asked. Where the client cannot ask, the call waits in its session
	// until someone settles it and the client sends it again.
	Decide func(context.Context, belay.Approval) belay.Decision
}

const (
	agentTool    = "run_agent"
	agentTimeout = time.Hour
	// heartbeat is well within the minute after which clients give up on a silent call.
	heartbeat = 10 * time.Second
)

// A host serves one client.
type host struct {
	ServeConfig
	life     context.Context
	sessions *sessions
}

// Serve answers one MCP client until in ends or ctx does. Each call is a
// [belay.Session.CallTool] in a session whose id starts with "mcp-". The tools are
// those that the agent has at the start.
func Serve(ctx context.Context, s ServeConfig, in io.Reader, out io.Writer) error {
	if s.Agent == nil {
		return errors.New("mcp: there is nothing to serve: set ServeConfig.Agent")
	} else if err := checkGlobs(s.Tools); err != nil {
		return fmt.Errorf("mcp: %w", err)
	}
	// The agent's own tool is on a second agent, so that no model can call it.
	var config belay.Config
	task := taskTool(s.Agent)
	front, err := s.Agent.With(func(c *belay.Config) { config, c.Tools, c.Roles = *c, []*belay.Tool{task}, nil })
	if err != nil {
		return err
	}
	if offer, ok := config.Roles[s.Caller.Role]; ok {
		config.Tools = offer.Tools
	}

	h := &host{ServeConfig: s, life: ctx, sessions: &sessions{prefix: "mcp-" + strings.ToLower(rand.Text()[:8])}}
	server := sdk.NewServer(implementation(), &sdk.ServerOptions{
		Instructions: s.Instructions, Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	for _, t := range config.Tools {
		if (s.Tools == nil || matches(s.Tools, t.Name)) && !slices.Contains(config.Disabled, t.Name) {
			server.AddTool(describe(t), h.handler(s.Agent))
		}
	}
	if config.Model != nil {
		server.AddTool(describe(task), h.handler(front))
	}
	logger := cmp.Or(config.Logger, slog.Default())
	conn := lines.New(in, out, func(line []byte) {
		logger.Warn("mcp: a line from the client is not a JSON-RPC message, and was skipped", "bytes", len(line))
	})
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := server.Run(ctx, lines.Linger(conn, 2*grace)); ctx.Err() != nil || !errors.Is(conn.Err(), io.EOF) {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

type taskArgs struct {
	Prompt string `json:"prompt" jsonschema:"the whole task, since the agent sees nothing of this conversation"`
}

func taskTool(agent *belay.Agent) *belay.Tool {
	t := belay.NewTool(agentTool, "Hand a task to an agent that has its own model and tools, and get its answer.",
		func(ctx context.Context, in taskArgs) (belay.Result, error) {
			outcome, err := agent.Child(ctx, agentTool).Run(ctx, belay.Text(in.Prompt))
			return belay.Result{Code: belay.CodeOK, Text: outcome.Text}, err
		})
	t.Repeatable, t.Delegates, t.Timeout = true, true, agentTimeout // a child goes on where it stopped
	return t
}

func describe(t *belay.Tool) *sdk.Tool {
	// MCP wants the type spelt out, and the SDK panics without it.
	inputs := []byte(`{"type":"object"}`)
	if t.Schema != nil {
		inputs = jsonx.Merge(inputs, jsonx.Without(jsonx.Compact(t.Schema), func(name string, _ []byte) bool { return name == "type" }))
	}
	return &sdk.Tool{Name: t.Name, Description: t.Description, InputSchema: json.RawMessage(inputs), Annotations: &sdk.ToolAnnotations{ReadOnlyHint: t.ReadOnly}}
}

func (h *host) handler(agent *belay.Agent) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(h.life, cancel)()
		if token := request.Params.GetProgressToken(); token != nil {
			go beat(ctx, request.Session, token)
		}
		answer, err := h.call(ctx, agent, request)
		if err != nil {
			return failed("The call failed: %v", err), nil
		}
		return answer, nil
	}
}

func beat(ctx context.Context, session *sdk.ServerSession, token any) {
	for beats := 1; ; beats++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
			_ = session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: float64(beats)}) // the call finds a broken stream too
		}
	}
}

// call takes a call through the gate, or on from where it has been waiting.
func (h *host) call(ctx context.Context, agent *belay.Agent, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
	tool, args := request.Params.Name, request.Params.Arguments
	if len(args) == 0 || string(args) == "null" {
		args = json.RawMessage("{}")
	}
	var task taskArgs
	if agent != h.Agent && json.Unmarshal(args, &task) == nil && task.Prompt != "" { // the call is stored, and not only the child's prompt
		args, _ = jsonx.Marshal(taskArgs{agent.Masker(ctx)(task.Prompt)}) // a string always encodes
	}
	lease := h.sessions.take(tool, args)
	defer h.sessions.giveBack(lease)
	session := agent.Session(lease.id).As(h.Caller)
	events := session.CallTool(ctx, tool, args)
	if lease.waiting {
		if err := h.takeAnswers(ctx, session, request); err != nil {
			return nil, err
		}
		events = session.Resume(ctx)
	}
	for ; ; events = session.Resume(ctx) {
		var result *belay.Result
		var outcome belay.Outcome
		var failure error
		for e, err := range events {
			switch {
			case err != nil:
				failure = err
			case e.Type == belay.EventToolResult:
				result = e.Result
			case e.Outcome != nil:
				outcome = *e.Outcome
			}
		}
		lease.waiting, lease.spoilt = outcome.Status == belay.RunWaiting, result == nil
		switch {
		case lease.waiting:
			if answer, err := h.ask(ctx, session, request, outcome.Waiting); answer != nil || err != nil {
				return answer, err
			}
		case result != nil:
			return present(ctx, session, result), nil
		default:
			return nil, cmp.Or(failure, errors.New("it ended with no result"))
		}
	}
}
