package cli

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/workspace"
)

// --check is a [belay.Check] on the tool "check", which is the shell under another name.

const (
	checkTool    = "check"
	checkTimeout = 30 * time.Minute
)

type checkOptions struct {
	Command string `json:"command"`
	Tries   int    `json:"tries,omitempty"`
}

func (c *checkOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().Func("check", "a shell `COMMAND` that must pass, in the sandbox, for the run to succeed", func(text string) error {
		c.Command = text
		if strings.TrimSpace(text) == "" {
			return errors.New("it is empty")
		}
		return nil
	})
	cmd.Flags().Func("max-checks", "give up once the check has failed `N` times (default 3)", func(text string) (err error) {
		c.Tries, err = strconv.Atoi(text)
		if err != nil || c.Tries < 1 {
			return errors.New("it is not a whole number above 0")
		}
		return nil
	})
}

func (c *checkOptions) validate() error {
	if c.Tries > 0 && c.Command == "" {
		return errors.New("--max-checks does nothing without --check COMMAND")
	}
	return nil
}

// check returns nil if there is no command.
func (c checkOptions) check() *belay.Check {
	if c.Command == "" {
		return nil
	}
	args, _ := jsonx.Marshal(checkOptions{Command: c.Command}) // a string always encodes
	return &belay.Check{Tool: checkTool, Args: args, Tries: c.Tries}
}

// checkOf returns the --check of a turn. The first release stored it in the caller's metadata.
func checkOf(t belay.Turn) (c checkOptions) {
	if t.Check != nil && t.Check.Tool == checkTool {
		_ = json.Unmarshal(t.Check.Args, &c) // the tool's schema has passed them
		c.Tries = t.Check.Tries
		return c
	}
	_ = json.Unmarshal([]byte(t.Caller.Metadata["check"]), &c) // most turns have none
	return c
}

// addCheck gives the agent the tool of --check. The command is the user's own, so no
// policy judges it. The sandbox is the model's.
func (a *assembly) addCheck(context.Context) error {
	if !a.checking {
		return nil
	}
	cfg := a.workspace
	cfg.RequireOutputs = false
	tools, err := workspace.Tools(cfg)
	if err != nil {
		return err
	}
	tool := tools[slices.IndexFunc(tools, func(t *belay.Tool) bool { return t.Name == "shell" })]
	shell := tool.Handler
	tool.Name, tool.Timeout = checkTool, checkTimeout
	tool.Secrets = nil // the model's tools search the same folders
	tool.Handler = func(ctx context.Context, args json.RawMessage) (belay.Result, error) {
		result, err := shell(ctx, args)
		if result.Code == belay.CodeNoMatch { // which is no failure for a model's grep
			result.Code = belay.CodeNonZeroExit
		}
		return result, err
	}
	a.config.Checks = []*belay.Tool{tool}

	policy := a.config.Policy
	a.config.Policy = func(ctx context.Context, call belay.Call) belay.Verdict {
		if policy == nil || call.Direct && call.Name == checkTool {
			return belay.Verdict{}
		}
		return policy(ctx, call)
	}
	return nil
}
