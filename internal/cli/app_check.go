package cli

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/workspace"
)

// checker returns an agent whose one tool is the shell, under another name. The
// command is the user's own, so no policy judges it. The sandbox is the model's.
func (a *assembly) checker() (*belay.Agent, error) {
	cfg := a.workspace
	cfg.RequireOutputs = false
	tools, err := workspace.Tools(cfg)
	if err != nil {
		return nil, err
	}
	tool := tools[slices.IndexFunc(tools, func(t *belay.Tool) bool { return t.Name == "shell" })]
	shell := tool.Handler
	tool.Name, tool.Repeatable, tool.Timeout = checkTool, true, checkTimeout
	tool.Handler = func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
		result, err := shell(ctx, args)
		if result.Code == belay.CodeNoMatch { // which is no failure for a model's grep
			result.Code = belay.CodeNonZeroExit
		}
		return result, err
	}
	c := belay.Config{Store: a.config.Store, Tools: []*belay.Tool{tool}, Trace: a.config.Trace}
	a.track(&c)
	return belay.New(c)
}
