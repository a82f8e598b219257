package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/runbox"
	"github.com/belay/belay/internal/safefs/fspath"
	"github.com/belay/belay/internal/scope"
	"github.com/belay/belay/internal/shellcmd"
	"github.com/belay/belay/sandbox"
)

// maxOutput is what is kept of a command's output. It is copied a few times on
// its way to the store, and the whole process should stay under 100 MB.
const maxOutput = 8 << 20

type shellArgs struct {
	Command    string   `json:"command"`
	Workdir    string   `json:"workdir,omitempty" jsonschema:"default: the workspace"`
	TimeoutSec float64  `json:"timeout_sec,omitempty" jsonschema:"default 360, at most 1800"` // read by the agent
	Outputs    []string `json:"outputs,omitempty" jsonschema:"files or folders that the command makes, to keep as artifacts"`
	Background bool     `json:"background,omitempty" jsonschema:"start a server or watcher, and return a job id"`
}

// shellProgram is bash where there is one.
func shellProgram() string {
	if _, err := exec.LookPath("bash"); err == nil {
		return "bash"
	}
	return "sh"
}

func (w *workspace) shellTool() *belay.Tool {
	program := shellProgram()
	description := "Run a " + program + " command and return its output. Each call starts afresh, with no input, and whatever it leaves running is killed"
	if w.requireOutputs {
		description += ". Every file that it makes or changes must be listed in outputs."
	} else {
		description += " unless background is set."
	}
	t := newTool("shell", description, func(ctx context.Context, in shellArgs) (belay.Result, error) {
		return w.shell(ctx, program, in)
	})
	t.Access = withArgs(func(_ context.Context, in shellArgs) belay.Access {
		access := belay.Access{Command: in.Command}
		access.Dir, _ = w.resolve(cmp.Or(in.Workdir, "."))
		for _, name := range in.Outputs[:min(len(in.Outputs), maxArtifacts)] {
			if path, err := w.resolveFrom(access.Dir, name); err == nil {
				access.Reads, access.Writes = append(access.Reads, path), append(access.Writes, path)
			}
		}
		return access
	})
	t.Preview = withArgs(func(_ context.Context, in shellArgs) string {
		var about string
		if in.Workdir != "" {
			about += "# in " + oneLine(in.Workdir) + "\n"
		}
		if in.Background {
			about += "# in the background\n"
		}
		return about + in.Command
	})
	return t
}

func (w *workspace) shell(ctx context.Context, program string, in shellArgs) (result belay.Result, _ error) {
	if err := w.checkShell(ctx, in); err != nil {
		return belay.Result{}, err
	}
	dir, err := w.forCall(ctx, reading).workdir(ctx, cmp.Or(in.Workdir, "."))
	if err != nil {
		return belay.Result{}, err
	}
	outputs, err := w.prepareOutputs(ctx, dir, in.Outputs)
	if err != nil {
		return belay.Result{}, err
	}
	r, err := w.runner(ctx)
	if errors.Is(err, scope.ErrNoRun) && !in.Background { // a handler called by hand
		r, err = w.newRunner(), nil
		defer r.Close()
	}
	var box *box
	var notes []string
	if err == nil {
		box, notes, err = r.boxFor(ctx, w.openedTo(ctx), in.Command, dir)
	}
	if err != nil {
		return belay.Result{}, belay.CodeToolUnavailable.Errorf("The command cannot be run: %v", err)
	}
	if w.mayRequest {
		notes = append(notes, runbox.AllowHosts(ctx, box.Sandbox)...)
	}
	defer func() { result.Notes = append(result.Notes, notes...) }()
	if in.Background {
		return r.startJob(ctx, box, []string{program, "-c", "--", in.Command}, dir, w.secrets.known().Output(maxJobOutput)), nil
	}

	out := w.secrets.known().Output(maxOutput)
	line, stageExitCode := box.watchStages(ctx, program, in.Command)
	command := sandbox.Command{Args: []string{program, "-c", "--", line}, Dir: dir, Stdout: out, Stderr: out}
	// One pipe keeps the order of the output. Only a search needs the streams apart.
	stderr, search := &outputDetector{to: out}, shellcmd.EndsInSearch(in.Command)
	if search {
		command.Stderr = stderr
	}
	process, err := box.Run(ctx, command)
	if err != nil {
		return box.notStarted(ctx, process, err), nil
	}
	process.StageExitCode = stageExitCode()
	result = box.ended(process, out)
	if process.Sandbox != string(sandbox.Off) && strings.Contains(in.Command, "-fsanitize=") {
		notes = append(notes, "Sanitizers work in the sandbox, but do not look for leaks: that needs ptrace.")
	}
	if search && result.Code == belay.CodeNonZeroExit && process.ExitCode != nil && *process.ExitCode == 1 && !stderr.wrote.Load() {
		result.Code = belay.CodeNoMatch
	}
	if missing := box.missing(w.grantedPaths(ctx)); len(missing) > 0 && result.Code == belay.CodeNonZeroExit {
		notes = append(notes, fmt.Sprintf("This command ran beside the jobs, which started before %s was opened. To reach that, name it in the command or stop them.", missing[0].Path))
	}
	outputs.collect(ctx, &result)
	return result, nil
}

func (w *workspace) checkShell(ctx context.Context, in shellArgs) error {
	switch {
	case strings.TrimSpace(in.Command) == "":
		return belay.CodeArgumentError.Errorf("The command is empty.")
	case len(in.Command) > shellcmd.MaxLen:
		return belay.CodeArgumentError.Errorf("The command has %d bytes, and must stay under 128 KiB. Write it to a file, and run that.", len(in.Command))
	case strings.ContainsRune(in.Command, 0):
		return belay.CodeArgumentError.Errorf(`A command cannot hold a NUL byte. Use printf '\0'.`)
	case credential.FirstMask(in.Command) != "" && !belay.CallFrom(ctx).Direct:
		return belay.CodeArgumentError.Errorf("The command did not run: %s is a mask, and would be used in place of the secret. "+
			"Commands see the real values, so use the variable or read its file. To change that file, use edit.", credential.FirstMask(in.Command))
	case in.Background && belay.CallFrom(ctx).Direct:
		return belay.CodeArgumentError.Errorf("Here a job would end with the call that starts it. Run the command without background.")
	case in.Background && len(in.Outputs) > 0:
		return belay.CodeArgumentError.Errorf("A background job cannot have outputs. Declare them in a later command.")
	case in.Background && w.requireOutputs:
		return belay.CodeUndeclaredOutput.Errorf("This host requires outputs to be declared, which a background job cannot do. Run the command in the foreground.")
	}
	return nil
}

// workdir returns the folder in which a command may start.
func (w *workspace) workdir(ctx context.Context, name string) (string, error) {
	path, err := w.resolve(name)
	if err != nil {
		return "", err
	}
	switch declared := belay.CallFrom(ctx).Access.Dir; {
	case w.hides(path):
		return "", belay.CodeWorkdirBlocked.Errorf("%s is hidden from the tools.", name)
	case !fspath.WithinAny(w.readable, path):
		return "", belay.CodeWorkdirBlocked.Errorf("%s is outside the workspace (%s). The user can allow it with --allow-read or --allow-write.", path, w.dir)
	case declared != "" && declared != path:
		return "", belay.CodeWorkdirBlocked.Errorf("%s now leads elsewhere than when the call was checked. Try again.", name)
	}
	dir, err := w.openDir(path)
	if err != nil {
		return "", failed("work in", name, err)
	}
	dir.Close()
	return path, nil
}

// notStarted returns the result of a command that never ran.
func (b *box) notStarted(ctx context.Context, process belay.Process, err error) belay.Result {
	process.PreExecFailure = cmp.Or(process.PreExecFailure, err.Error())
	result := belay.Result{Code: belay.CodeToolError, Text: fmt.Sprintf("The command did not start: %v", err), Process: &process}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		result.Code = belay.CodeToolTimeout
	} else if ctx.Err() != nil {
		result.Code = belay.CodeInterrupted
	} else if _, err := b.Check(ctx); err != nil {
		result.Code = belay.CodeToolUnavailable
	}
	return result
}

// ended returns the result of a command that ran.
func (b *box) ended(process belay.Process, out *credential.Output) belay.Result {
	result := belay.Result{Code: belay.CodeNonZeroExit, Process: &process}
	result.Text, result.Notes = out.Take(false)
	switch {
	case process.TimedOut:
		result.Code = belay.CodeToolTimeout
		result.Notes = append(result.Notes, "The command was killed at its deadline. Raise timeout_sec, or use background for one that never ends.")
	case process.KilledByHost && process.ResourceLimit == "":
		result.Code = belay.CodeInterrupted
	case process.ExitCode != nil && *process.ExitCode == 0:
		result.Code = belay.CodeOK
	}
	result.Notes = append(result.Notes, b.Hints(process, result.Text)...)
	return result
}

// An outputDetector passes output on to a capture, and notes that there was some.
type outputDetector struct {
	to    *credential.Output
	wrote atomic.Bool
}

func (w *outputDetector) Write(p []byte) (int, error) {
	if len(bytes.TrimSpace(p)) > 0 {
		w.wrote.Store(true)
	}
	return w.to.Write(p)
}
