package cli

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/config"
	"github.com/belay/belay/internal/cli/term"
	"github.com/belay/belay/internal/text/capture"
	"github.com/belay/belay/sandbox"
)

// These are the codes that shells and timeout(1) use.
const (
	exitTimedOut   = 124
	exitNotStarted = 127
	exitSignalled  = 128
)

type execOptions struct {
	options
	timeout time.Duration
}

func execCommand(p process) *cobra.Command {
	o := execOptions{options: options{process: p}}
	cmd := &cobra.Command{
		Use:   "exec [flags] -- CMD...",
		Short: "Run one command in the sandbox",
		Long: `Run one command in the sandbox, with its own streams and exit code. It can write
the workspace, read the system and its toolchains, and reach no network.`,
		Example: `  belay exec -- go test ./...
  belay exec --allow-net example.com --env TOKEN -- ./fetch.sh`,
		Args: arguments(1, math.MaxInt),
		RunE: func(cmd *cobra.Command, args []string) error { return o.exec(cmd.Context(), args) },
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().BoolVar(&o.json, "json", false, "print a tool_result in place of the command's output")
	cmd.Flags().Func("timeout", "kill the command after a `DURATION`", func(text string) (err error) {
		o.timeout, err = config.ParseDuration(text)
		return err
	})
	o.addFlags(cmd, sandboxKeys)
	return cmd
}

func (o *execOptions) exec(ctx context.Context, args []string) error {
	s, err := o.load()
	if err != nil {
		return err
	}
	box, err := sandbox.New(s.Sandbox)
	if err != nil {
		return err
	}
	defer box.Close()
	for _, port := range s.Publish() {
		if _, err := box.Publish(ctx, port); err != nil {
			return err
		}
	}

	stderr := term.New(o.stderr)
	command, out := o.command(args, stderr.IsTerminal())
	bounded, cancel := ctx, func() {}
	if o.timeout > 0 {
		bounded, cancel = context.WithTimeout(ctx, o.timeout)
	}
	defer cancel()
	process, err := box.Run(bounded, command)
	result := belay.Result{Code: belay.CodeOK, Process: &process}
	result.Text, result.Notes = out.Take(false)
	hints := box.Hints(process, result.Text)

	exit := &exitError{cause: err}
	switch {
	case process.TimedOut:
		result.Code, exit.code = belay.CodeToolTimeout, exitTimedOut
	case ctx.Err() != nil:
		result.Code, exit = belay.CodeInterrupted, &exitError{code: exitInterrupted}
	case err != nil:
		result.Code, result.Text, exit.code = belay.CodeToolError, err.Error(), exitNotStarted
		if _, refusal := box.Check(ctx); refusal != nil {
			result.Code, exit.code = belay.CodeToolUnavailable, exitUsage
		}
	case process.ExitCode == nil:
		result.Code, exit = belay.CodeToolError, &exitError{exitFailed, errors.New("the command's end was not seen")}
	case *process.ExitCode < 0:
		result.Code, exit.code = belay.CodeNonZeroExit, exitSignalled-*process.ExitCode
	case *process.ExitCode > 0:
		result.Code, exit.code = belay.CodeNonZeroExit, *process.ExitCode
	}
	if o.json {
		result.Notes = append(result.Notes, hints...)
		e := belay.Event{Type: belay.EventToolResult, Call: &belay.ToolCall{ID: "exec", Name: "exec"}, Result: &result}
		exit.cause = printEvent(o.stdout, e)
		return exit
	}
	for _, hint := range hints {
		stderr.Line(term.Yellow, "belay: %s", hint)
	}
	if hints == nil && stderr.IsTerminal() && result.Code == belay.CodeNonZeroExit && process.Sandbox != string(sandbox.Off) {
		stderr.Line(term.Dim, "belay: if the sandbox was the cause, --allow-read, --allow-write or --allow-net can open it")
	}
	return exit
}

const (
	maxExecResult = 1 << 20
	maxHintSource = 32 << 10
)

// command also returns a buffer that captures all output for --json, and otherwise
// stderr, for hints. A terminal is passed on as it is, and nothing is captured.
func (o *execOptions) command(args []string, terminal bool) (sandbox.Command, *capture.Buffer) {
	c, out := sandbox.Command{Args: args, Stdin: o.stdin, Stdout: o.stdout, Stderr: o.stderr}, capture.New(maxHintSource)
	switch {
	case o.json:
		out = capture.New(maxExecResult)
		c.Stdout, c.Stderr = out, out
	case !terminal:
		c.Stderr = io.MultiWriter(o.stderr, out)
		a, errA := o.stdout.Stat()
		b, errB := o.stderr.Stat()
		if errA == nil && errB == nil && os.SameFile(a, b) {
			c.Stdout = c.Stderr // one pipe keeps their order
		}
	}
	return c, out
}
