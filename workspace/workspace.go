// Package workspace gives a model a folder to work in: the tools read, write,
// edit, grep, glob, shell and job, and on request apply_patch and request_access.
//
// Commands run in a [sandbox]. The file tools run in this process, and hold
// themselves to the sandbox's paths, with or without a policy.
//
// An agent that has any of the tools masks the secrets in the workspace's credential
// files and in the sandbox's Env: see [belay.SecretSource]. Commands get the real values.
package workspace

import (
	"context"
	"fmt"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/sandbox"
)

// Config says where the tools work. A relative path in its lists starts at Dir,
// and "~/" at the user's home.
type Config struct {
	// Dir is the workspace. The default is the sandbox's, or else the current folder.
	Dir string
	// Sandbox confines commands. Its Workspace is set from Dir, and its Read,
	// Write, ReadOnly, Protect and Hide bind the file tools too, whatever the tier.
	Sandbox sandbox.Config
	// AskRead and AskWrite are the wider boundary: the file tools can reach these
	// paths once a call is approved. They need no policy to ask. Commands cannot
	// reach them.
	AskRead, AskWrite []string
	// Opened, if set, returns more folders that the session of a call may read, with
	// the file tools and with commands, even within a hidden path. They are absolute
	// and free of links: any other is ignored. skill.Set.Folders is such a function.
	Opened func(ctx context.Context) []string
	// RequestAccess adds the tool request_access, with which the model asks for one more host
	// or path. Whoever settles approvals can then open anything that is not hidden, so a
	// guest never gets it.
	RequestAccess bool
	// ApplyPatch adds the tool apply_patch, on which OpenAI's models are trained. A policy
	// judges its calls also as those of write and edit, but a hook sees only its own name.
	ApplyPatch bool
	// Publish lists ports of the host's 127.0.0.1 that lead to the same ports in the sandbox,
	// from the first background job of a run to its end.
	Publish []int
	// RequireOutputs blocks the result of a command that makes or changes files
	// that it did not declare as outputs. It rules out background jobs.
	RequireOutputs bool
}

// A workspace is what the tools share, across runs.
type workspace struct {
	zones
	sandbox        sandbox.Config
	requireOutputs bool
	mayRequest     bool
	publish        []int
	opened         func(context.Context) []string
	secrets        *secrets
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
	w.mayRequest, w.publish = config.RequestAccess && !config.Sandbox.Guest, config.Publish
	w.changing = &sync.Mutex{}
	w.sandbox.Workspace, w.secrets = z.dir, &secrets{zones: z, values: credential.FromEnv(config.Sandbox.Env)}
	box, err := sandbox.New(w.sandbox) // so that a bad setting is an error now
	if err != nil {
		return nil, err
	}
	w.checkout = box.Checkout()
	if w.checkout != "" {
		w.readable = append(w.readable, w.checkout)
		w.secrets.zones = w.zones
	}
	if err := box.Close(); err != nil {
		return nil, err
	}
	tools := []*belay.Tool{w.readTool(), w.writeTool(), w.editTool(), w.grepTool(), w.globTool(), w.shellTool(), w.jobTool()}
	if config.ApplyPatch {
		tools = append(tools, w.patchTool())
	}
	if w.mayRequest {
		tools = append(tools, w.accessTool())
	}
	for _, t := range tools {
		t.Secrets, t.Prepare = w.secrets, habits[t.Name].convert
	}
	return tools, nil
}
