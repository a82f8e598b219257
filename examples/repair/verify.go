package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/sandbox"
)

// verify tests a patch in a clone, and with build caches, that the model has never
// touched. The result's code is ok only if the patch is a fix.
func (j job) verify(ctx context.Context, patch string) (belay.Result, error) {
	dir, err := os.MkdirTemp("", "repair-")
	if err != nil {
		return belay.Result{}, err
	}
	defer os.RemoveAll(dir)
	if err := j.clone(ctx, dir); err != nil {
		return belay.Result{}, err
	}
	if patch != "" {
		if _, err := git(ctx, sandbox.Config{Workspace: dir}, patch, "apply", "--index"); err != nil {
			return belay.Result{}, err
		}
	}
	touched, err := git(ctx, sandbox.Config{Workspace: dir}, "", append([]string{"diff", "--cached", "--name-only", "--no-renames", "--"}, j.protect...)...)
	if err != nil {
		return belay.Result{}, err
	}
	if touched != "" {
		return belay.Result{Code: belay.CodePathProtected, Text: "Refused. Undo your changes to these files, and fix the code:\n" + touched}, nil
	}

	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var output capped
	process, err := confined(ctx, sandbox.Config{Workspace: dir}, sandbox.Command{Args: j.test, Stdout: &output, Stderr: &output})
	if err != nil {
		return belay.Result{}, err
	}
	result := belay.Result{Code: belay.CodeNonZeroExit, Text: output.text.String(), Process: &process}
	if process.Succeeded() {
		result.Code = belay.CodeOK
	}
	return result, nil
}

// confined runs one command in a sandbox of its own.
func confined(ctx context.Context, config sandbox.Config, command sandbox.Command) (belay.Process, error) {
	box, err := sandbox.New(config)
	if err != nil {
		return belay.Process{}, err
	}
	process, err := box.Run(ctx, command)
	return process, errors.Join(err, box.Close())
}

// capped keeps the first 4 MiB of a command's output.
type capped struct {
	text strings.Builder
	cut  bool
}

func (c *capped) Write(p []byte) (int, error) {
	room := 4<<20 - c.text.Len()
	c.text.Write(p[:min(len(p), room)])
	c.cut = c.cut || len(p) > room
	return len(p), nil
}
