// Package workspace gives a model a folder to work in: the tools read, write,
// edit, grep, glob, shell and job.
//
// Commands run in a [sandbox]. The file tools run in this process, and hold
// themselves to the sandbox's paths, with or without a policy.
package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/schema"
	"github.com/belay/belay/sandbox"
)

// Config says where the tools work. A relative path in its lists starts at Dir,
// and "~/" at the user's home.
type Config struct {
	// Dir is the workspace. The default is the sandbox's, or else the current folder.
	Dir string
	// Sandbox confines commands. Its Workspace is set from Dir, and its Read,
	// Write, ReadOnly and Hide bind the file tools too, whatever the tier.
	Sandbox sandbox.Config
	// AskRead and AskWrite are the wider boundary: the file tools can reach these
	// paths once a call is approved. They need no policy to ask. Commands cannot
	// reach them.
	AskRead, AskWrite []string
	// Opened, if set, returns more folders that the session of a call may read, with
	// the file tools and with commands, even within a hidden path. They are absolute
	// and free of links: any other is ignored. skill.Set.Folders is such a function.
	Opened func(ctx context.Context) []string
	// RequireOutputs blocks the result of a command that makes or changes files
	// that it did not declare as outputs. It rules out background jobs.
	RequireOutputs bool
}

// A workspace is what the tools share, across runs.
type workspace struct {
	zones
	sandbox        sandbox.Config
	requireOutputs bool
	opened         func(context.Context) []string
	sessions       *sessions
	// changing is held from reading a file to writing it, since sessions that
	// share the tools run at once.
	changing *sync.Mutex
}

// Tools returns the tools. They start nothing until they are called, and agents
// and sessions can share them.
func Tools(config Config) ([]*belay.Tool, error) {
	z, err := newZones(config)
	if err != nil {
		return nil, fmt.Errorf("workspace: %w", err)
	}
	w := &workspace{zones: z, sandbox: config.Sandbox, requireOutputs: config.RequireOutputs, opened: config.Opened}
	w.sessions, w.changing = &sessions{}, &sync.Mutex{}
	w.sandbox.Workspace = z.dir
	box, err := sandbox.New(w.sandbox) // so that a bad setting is an error now
	if err != nil {
		return nil, err
	}
	if err := box.Close(); err != nil {
		return nil, err
	}
	return []*belay.Tool{w.readTool(), w.writeTool(), w.editTool(), w.grepTool(), w.globTool(), w.shellTool(), w.jobTool()}, nil
}

// A refusal is an error that has a code of its own.
type refusal struct {
	code belay.Code
	text string
}

func (r *refusal) Error() string { return r.text }

func refuse(code belay.Code, format string, args ...any) error {
	return &refusal{code, fmt.Sprintf(format, args...)}
}

// failed says that verb could not be done to the path that the model named.
func failed(verb, name string, err error) error {
	if _, ok := errors.AsType[*refusal](err); ok {
		return err
	}
	// These repeat a system call's name, and a path that the model never gave.
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	} else if inner, ok := errors.AsType[*os.LinkError](err); ok {
		err = inner.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return refuse(belay.CodeToolTimeout, "Cannot %s %s in the time allowed.", verb, name)
	}
	if errors.Is(err, context.Canceled) {
		return refuse(belay.CodeInterrupted, "Interrupted before it could %s %s.", verb, name)
	}
	return refuse(belay.CodeToolError, "Cannot %s %s: %v", verb, name, err)
}

// newTool makes a tool whose every result has a code, so that the contents of a
// file are never taken for a report.
func newTool[In any](name, description string, run func(context.Context, In) (belay.Result, error)) *belay.Tool {
	return belay.NewTool(name, description, func(ctx context.Context, in In) (belay.Result, error) {
		result, err := run(ctx, in)
		if r, ok := errors.AsType[*refusal](err); ok {
			return belay.Result{Code: r.code, Text: r.text}, nil
		}
		if result.Code == "" {
			result.Code = belay.CodeOK
		}
		return result, err
	})
}

// trait adapts a function of typed arguments to a tool's Access or Preview.
func trait[In, Out any](fn func(context.Context, In) Out) func(context.Context, json.RawMessage) Out {
	return func(ctx context.Context, args json.RawMessage) (out Out) {
		var in In
		if schema.Decode(args, &in) != nil {
			return out // the handler refuses them too
		}
		return fn(ctx, in)
	}
}

// count returns, for example, "1 file" or "2 files".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
