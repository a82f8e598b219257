package skill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/credential"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/sandbox"
)

const (
	workflowScript = "run-workflow.sh"
	initScript     = "init-artifact.sh"
	bundleScript   = "bundle-artifact.sh"
	bundleFile     = "bundle.html"

	keptOutput = 16 << 10
)

// scripts says which kinds of workflow a skill has.
type scripts struct{ workflow, builder bool }

func scriptsOf(dir string) scripts {
	has := func(name string) bool {
		info, err := os.Stat(filepath.Join(dir, "scripts", name))
		return dir != "" && err == nil && info.Mode().IsRegular()
	}
	return scripts{has(workflowScript), has(initScript) && has(bundleScript)}
}

func (s scripts) any() bool { return s.workflow || s.builder }

// builds reports whether the builder runs. In a skill that has both kinds, the prompt decides.
func (s scripts) builds(prompt string) bool {
	prompt = strings.ToLower(prompt)
	asked := slices.ContainsFunc([]string{"artifact", "bundle", "html", "react"}, func(word string) bool { return strings.Contains(prompt, word) })
	return s.builder && (asked || !s.workflow)
}

// commandLine is what rules about commands judge. A package that has not been
// opened may hold any of the scripts.
func (s *Skill) commandLine(prompt string) string {
	const workflow, builder = "bash scripts/" + workflowScript, "bash scripts/" + initScript + " && bash scripts/" + bundleScript
	switch has := scriptsOf(s.Dir); {
	case s.pkg != nil:
		return workflow + "; " + builder
	case has.builds(prompt):
		return builder
	case has.workflow:
		return workflow
	}
	return ""
}

// execute runs the skill's scripts in a folder and a sandbox of their own.
func (e *execution) execute(ctx context.Context, o *opened) {
	rd, err := e.prepare(ctx, o)
	if rd != nil {
		defer e.cleanUp(rd)
	}
	if err != nil {
		e.failWith(ctx, err)
		e.finish()
		return
	}
	e.start()
	if scriptsOf(rd.root).builds(e.in.Prompt) {
		e.build(ctx, rd)
	} else {
		e.script(ctx, rd, ".", workflowScript)
	}
	// Once the sandbox is closed, nothing is left that could change a file.
	rd.closeErr = rd.box.Close()
	e.collect(context.WithoutCancel(ctx), rd)
	e.finish()
}

// build makes a project with one script, and bundles it with another.
func (e *execution) build(ctx context.Context, rd *runDir) {
	project := cmp.Or(slug(e.Project), "ksadk-artifact")
	if !e.script(ctx, rd, ".", initScript, project) {
		return
	}
	switch info, err := os.Lstat(filepath.Join(rd.work, project)); {
	case err != nil:
		e.fail(belay.CodeArtifactError, "", fmt.Sprintf("%s did not make the folder %s", initScript, project))
	case !info.IsDir():
		e.fail(belay.CodePathBlocked, CategorySafetyPolicy, fmt.Sprintf("the project %s must be a folder in the work folder, and no link", project))
	case e.script(ctx, rd, project, bundleScript):
		rd.bundle = filepath.Join(project, bundleFile)
	}
}

// slug makes a safe name for a folder.
func slug(given string) string {
	name := strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' {
			return r
		}
		return '-'
	}, given)
	return clip.Head(strings.Trim(name, "-_"), 80)
}

// script runs one script, and reports whether it succeeded.
func (e *execution) script(ctx context.Context, rd *runDir, dir, name string, args ...string) bool {
	running, kill := context.WithCancel(ctx)
	defer kill()
	limit := &outputLimiter{limit: cmp.Or(e.MaxOutput, 64<<20), exceeded: kill}
	masker := credential.NewMasker(credential.FromEnv(e.Sandbox.Env))
	stdout, stderr := masker.VerbatimOutput(keptOutput), masker.VerbatimOutput(keptOutput)
	process, err := rd.box.Run(running, sandbox.Command{
		Args: append([]string{"bash", filepath.Join(rd.root, "scripts", name)}, args...), Dir: dir, Env: rd.env(e.in.Prompt),
		Stdout: io.MultiWriter(stdout, &rd.named, limit), Stderr: io.MultiWriter(stderr, limit),
	})
	rd.named.endLine()
	c := Command{Command: strings.Join(append([]string{"bash", "scripts/" + name}, args...), " "), Dir: dir, Process: process}
	c.Stdout, _ = stdout.Take(false)
	c.Stderr, _ = stderr.Take(false)
	c.OutputLimitExceeded = limit.written.Load() > limit.limit
	e.report.Commands = append(e.report.Commands, c)

	switch {
	case err != nil:
		e.failWith(ctx, err)
	case process.TimedOut:
		e.fail(belay.CodeToolTimeout, CategoryTimeout, fmt.Sprintf("%s was killed at the deadline of %v", name, belay.CallFrom(ctx).Timeout))
	case c.OutputLimitExceeded:
		e.fail(belay.CodeToolError, CategoryOutputLimit, fmt.Sprintf("%s printed more than the limit of %d bytes", name, limit.limit))
	case process.ResourceLimit != "":
		e.fail(belay.CodeNonZeroExit, CategoryResourceLimit, fmt.Sprintf("%s hit the limit on %s", name, process.ResourceLimit))
	case process.ExitCode == nil || process.KilledByHost:
		e.failWith(ctx, errors.New(name+" was stopped"))
	case *process.ExitCode != 0:
		e.fail(belay.CodeNonZeroExit, "", fmt.Sprintf("%s ended with %s", name, cmp.Or(process.Signal, fmt.Sprint("exit code ", *process.ExitCode))))
	default:
		return true
	}
	for _, hint := range rd.box.Hints(process, c.Stdout+"\n"+c.Stderr) {
		// Hints about these folders are useless: no flag makes the first writable, and the second is temporary.
		if !strings.Contains(hint, rd.root) && !strings.Contains(hint, rd.dir) {
			e.warn("%s", hint)
		}
	}
	return false
}

// An outputLimiter counts what a script prints on both streams.
type outputLimiter struct {
	limit    int64
	written  atomic.Int64
	exceeded func()
}

func (m *outputLimiter) Write(p []byte) (int, error) {
	if m.written.Add(int64(len(p))) > m.limit {
		m.exceeded()
	}
	return len(p), nil
}
