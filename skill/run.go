package skill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/jsonx"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

// maxPrompt fits in an environment variable, which Linux limits to 128 KiB.
const maxPrompt = 120 << 10

type runArgs struct {
	Name       string   `json:"name"`
	Prompt     string   `json:"prompt" jsonschema:"the request, which the workflow gets as it is"`
	Inputs     []string `json:"inputs,omitempty" jsonschema:"files or folders of the workspace, to copy into its inputs folder"`
	TimeoutSec float64  `json:"timeout_sec,omitempty"` // read by the agent
}

// A runner is the tool run_skill.
type runner struct {
	Config
	set Set
}

func (r *runner) tool() *belay.Tool {
	t := belay.NewTool("run_skill", "Run a skill's workflow in a fresh folder, and get the files that it makes. It cannot see the workspace, only its inputs. "+
		"A skill with no workflow returns its instructions.", r.run)
	t.Timeout = cmp.Or(r.Timeout, 900*time.Second)
	t.Secrets = credential.FromEnv(r.Sandbox.Env)
	t.Access = func(_ context.Context, args json.RawMessage) (access belay.Access) {
		var in runArgs
		if schema.Decode(args, &in) != nil {
			return access
		}
		access.Reads, _ = r.locateInputs(in.Inputs) // the handler refuses what is wrong with them
		if s := r.set.find(in.Name); s != nil {
			access.Command = s.commandLine(in.Prompt)
		}
		return access
	}
	t.Blocked = r.set.reportBlocked("skill.execution.failed")
	return t
}

// An execution is one call of run_skill.
type execution struct {
	*runner
	in        runArgs
	trace     *trace
	report    Report
	code      belay.Code
	artifacts []belay.Artifact
	// began is when the execution started, and is zero until it has.
	began time.Time
}

func (r *runner) run(ctx context.Context, in runArgs) (belay.Result, error) {
	e := &execution{runner: r, in: in, code: belay.CodeOK}
	e.report = Report{Status: StatusOK, OutputFiles: []string{}, Commands: []Command{}, Warnings: []string{}}
	s, err := r.set.Get(in.Name)
	if err == nil && (len(in.Prompt) > maxPrompt || strings.Contains(in.Prompt, "\x00")) {
		err = fmt.Errorf("the prompt must have at most %d KiB, and no NUL: pass more as an input file", maxPrompt>>10)
	}
	if err != nil {
		e.fail(belay.CodeArgumentError, "", err.Error())
		return e.result(e.report.Error)
	}
	e.trace = newTrace(ctx, &s)
	e.report.Skill, e.report.InvocationID = s.Name, e.trace.common.InvocationID
	o, err := s.load(ctx, e.trace)
	if err != nil {
		e.failWith(ctx, err)
		return e.result(e.report.prose())
	}
	defer o.Close()
	e.report.Warnings = append(e.report.Warnings, o.userWarnings()...)

	switch {
	case scriptsOf(o.Dir).any():
		e.execute(ctx, o)
		return e.result(e.report.prose())
	case o.Body == "":
		e.report.Status, e.code = StatusSkipped, belay.CodeToolError
		e.warn("Nothing ran: the skill has neither scripts/%s nor any instructions.", workflowScript)
		e.finish()
		return e.result("The skill " + s.Name + " was skipped.")
	}
	if err := o.share(ctx); err != nil {
		return belay.Result{}, err
	}
	e.report.Status, e.report.Instructions = StatusInstructions, o.Body
	e.warn("Nothing ran: the skill has no workflow. Follow its instructions yourself.")
	e.finish()
	return e.result(o.instructions())
}

func (e *execution) warn(format string, args ...any) {
	const most = 20
	if n := len(e.report.Warnings); n < most {
		e.report.Warnings = append(e.report.Warnings, fmt.Sprintf(format, args...))
	} else if n == most {
		e.report.Warnings = append(e.report.Warnings, "Further warnings are left out.")
	}
}

func (e *execution) fail(code belay.Code, category Category, reason string) {
	e.code, e.report.Status, e.report.Category, e.report.Error = code, StatusFailed, category, reason
}

func (e *execution) failWith(ctx context.Context, err error) {
	code, category := classify(ctx, err)
	if errors.Is(err, sandbox.ErrUnavailable) {
		code = belay.CodeToolUnavailable
	}
	e.fail(code, category, err.Error())
}

func (e *execution) start() {
	if e.began.IsZero() {
		e.began = time.Now()
		e.trace.emit("skill.execution.started", event{Status: "running"})
	}
}

// finish stores how the execution ended, and what it made.
func (e *execution) finish() {
	e.start()
	switch e.report.Status {
	case StatusFailed:
		e.trace.emit("skill.execution.failed", event{
			began: e.began, Status: "failed", Code: e.code, Category: e.report.Category, Attributes: attributes{Reason: clip.Line(e.report.Error, 500)},
		})
	case StatusSkipped:
		e.trace.emit("skill.execution.completed", event{began: e.began, Status: "skipped"})
	default:
		e.trace.emit("skill.execution.completed", event{began: e.began})
	}
	for i, a := range e.artifacts {
		e.trace.emit("skill.artifact.created", event{Attributes: attributes{
			ArtifactRef: fmt.Sprintf("%s:%d", e.report.InvocationID, i), ArtifactName: a.Path, SizeBytes: &a.Size,
		}})
	}
	if p := e.set.find(e.in.Name).plan; p != nil && p.AgentStepID+p.SelectionReceiptID != "" && e.code == belay.CodeOK {
		e.trace.emit("skill.result.consumed", event{Attributes: attributes{AgentStepID: p.AgentStepID, SelectionReceiptID: p.SelectionReceiptID}})
	}
}

func (e *execution) result(prose string) (belay.Result, error) {
	result := belay.Result{Code: e.code, Text: prose, Artifacts: e.artifacts, Notes: e.report.Warnings, Keep: e.report.Status == StatusInstructions}
	if n := len(e.report.Commands); n > 0 {
		result.Process = &e.report.Commands[n-1].Process
	}
	if !e.JSON {
		return result, nil
	}
	text, err := jsonx.Marshal(e.report)
	result.Text, result.Notes = string(text), nil
	return result, err
}
